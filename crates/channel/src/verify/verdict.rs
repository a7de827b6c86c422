//! The result of verifying a channel.

use nightwheel_core::Key;
use nightwheel_package::audit::Severity;
use serde::Serialize;
use std::collections::BTreeSet;

/// Something that is wrong with one object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    /// Only an error makes the verification fail.
    pub severity: Severity,
    /// The object's key.
    pub path: Key,
    /// The rest of a sentence that starts with the path: "is missing".
    pub message: String,
}

/// What was checked, and what was found.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Verdict {
    /// Whether all the problems are only warnings.
    pub ok: bool,
    /// How many nights were checked.
    pub nights: usize,
    /// How many files were checked.
    pub files: usize,
    /// How many pages were checked.
    pub pages: usize,
    /// Everything that was found.
    pub problems: BTreeSet<Problem>,
}
