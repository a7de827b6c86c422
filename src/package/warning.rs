//! What the gate has to say about a file that it lets through.

use std::fmt;

use super::error::FindingList;
use crate::inspect::audit::Finding;
use crate::model::PlatformTag;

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
    /// A wheel keeps its bare `linux_*` tag, because it needs outside libraries that are not declared.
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
                "`{file}` stays `{kept}`, and would be `{possible}` \
                 if its outside libraries were declared"
            ),
        }
    }
}
