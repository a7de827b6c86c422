//! The in-toto statement that is published beside each file. See <https://slsa.dev/provenance/v1>.

use nightwheel_core::Timestamp;
use serde_json::{Value, json};

use crate::format::Listed;
use crate::site;

/// How a set of files was built.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    /// The name of the runner that built them.
    pub runner: String,
    /// What the build was asked for: SLSA's `externalParameters`.
    pub parameters: Value,
    /// What it was built from, as in-toto resource descriptors.
    pub inputs: Vec<Value>,
    /// When the build started.
    pub started: Timestamp,
}

impl Provenance {
    /// Returns the statement for one of the files.
    pub(crate) fn statement(&self, file: &Listed) -> String {
        site::json(&json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{ "name": file.name, "digest": { "sha256": file.sha256 } }],
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {
                "buildDefinition": {
                    "buildType": "urn:nightwheel:build:1",
                    "externalParameters": self.parameters,
                    "resolvedDependencies": self.inputs,
                },
                "runDetails": {
                    "builder": {
                        "id": format!("urn:nightwheel:runner:{}", self.runner),
                        "version": { "nightwheel": env!("CARGO_PKG_VERSION") },
                    },
                    "metadata": { "startedOn": self.started },
                },
            },
        }))
    }
}
