//! What the gate has to say about a file that it lets through.

use std::fmt;

use nightwheel_core::PlatformTag;

use super::error::FindingList;
use crate::audit::Finding;

/// A problem that does not stop a file from being published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Warning {
    /// The audit found problems whose severity is only a warning.
    Findings {
        file: String,
        findings: Vec<Finding>,
    },
    /// The file's contents contradict its tag, so it is published under the tag that they prove.
    FalseTag {
        file: String,
        published_as: PlatformTag,
        findings: Vec<Finding>,
    },
    /// An imported file has errors, and keeps its bytes and its name all the same.
    KeptAsItIs {
        file: String,
        findings: Vec<Finding>,
    },
    /// A file has a bare `linux_*` tag, because it needs outside libraries that are not declared.
    BareLinuxTag {
        file: String,
        kept: PlatformTag,
        possible: PlatformTag,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Findings { file, findings } => write!(f, "in `{file}`:{}", FindingList(findings)),
            Self::KeptAsItIs { file, findings } => write!(
                f,
                "`{file}` is imported as it is, with these errors:{}",
                FindingList(findings)
            ),
            Self::FalseTag {
                file,
                published_as,
                findings,
            } => write!(
                f,
                "`{file}` is published as `{published_as}`, because its own tag is false:{}",
                FindingList(findings)
            ),
            Self::BareLinuxTag {
                file,
                kept,
                possible,
            } => write!(
                f,
                "`{file}` stays `{kept}`, because it runs only where its outside libraries are installed; \
                 with them bundled, it would be `{possible}`"
            ),
        }
    }
}
