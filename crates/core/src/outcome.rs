//! The stages of a job, and how it can end.

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// Planned, and not yet reported.
    Pending,
    /// Built, proved, tested where that was possible, and published.
    Ok,
    /// Its inputs were those of an earlier night, so nothing was built.
    Unchanged,
    Failed,
    /// Stopped by a signal.
    Cancelled,
}

impl Outcome {
    /// Whether the job needs no further attempt.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Unchanged)
    }
}

/// A part of an attempt that is timed on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Checking out the source.
    Source,
    /// Running a recipe's `[[check]]`.
    Check,
    /// Running the build's steps.
    Build,
    /// Auditing and packaging the build's outputs.
    Package,
    /// Running a test suite.
    Test,
    /// Uploading and committing the files.
    Upload,
}
