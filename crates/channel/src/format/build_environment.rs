//! What a build has used that its recipe and source do not fix.

use std::collections::BTreeMap;

use nightwheel_core::Digest;
use serde::{Deserialize, Serialize};

/// The state of a build's machine, and of the builds that it needed. A build is reused only while this stays the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildEnvironment {
    /// The id of the container's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The digest of the tools' versions, of the programs' checksums, and of the variables that compilers read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Digest>,
    /// The digest of each bundled library from outside the job's folders, by the path at which it was found.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, Digest>,
    /// The digest of the environments of the jobs in `needs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Digest>,
}

impl BuildEnvironment {
    /// Says in a phrase how this differs from the `earlier` one, if it does.
    pub fn change_since(&self, earlier: &Self) -> Option<String> {
        let mut libraries = earlier.libraries.iter();
        if self.image != earlier.image {
            Some("its container's image has changed".to_owned())
        } else if self.tools != earlier.tools {
            Some("its machine's tools have changed".to_owned())
        } else if self.needs != earlier.needs {
            Some("a job that it needs was built with other tools or libraries".to_owned())
        } else {
            let (path, _) = libraries.find(|(path, old)| self.libraries.get(*path) != Some(old))?;
            Some(format!("`{path}`, which it bundles, has changed"))
        }
    }
}
