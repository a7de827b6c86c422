//! Why a file cannot be packaged, and the warnings about one that can.

use std::fmt;

use nightwheel_core::{ParseError, PlatformTag};

use crate::archive;
use crate::audit::Finding;

/// The most findings that one message lists.
const MAX_LISTED: usize = 10;

/// Why a file cannot be packaged.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// The audit found errors that another tag would not fix.
    #[error("`{file}` cannot be published{}", FindingList(findings))]
    Refused {
        /// The file's name.
        file: String,
        /// The errors that the audit found.
        findings: Vec<Finding>,
        /// How to fix the first of them.
        #[help]
        hint: String,
    },
    /// The named folder or archive has no files in it.
    #[error("`{0}` holds no files")]
    #[diagnostic(help("check that the build installs into it, and any `include` and `exclude`"))]
    Empty(String),
    /// The named path is not the kind of package that it was given as.
    #[error("`{0}` is not a wheel, a folder, or a zip or tar archive")]
    #[diagnostic(help("put a single file in a folder, and give that"))]
    NotAPackage(String),
    /// The file's name, before or after stamping, is not valid.
    #[error(transparent)]
    Name(#[from] ParseError),
    /// The input cannot be read.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Read(#[from] archive::Error),
    /// The output cannot be written.
    #[error("cannot write a package: {0}")]
    #[diagnostic(help("check the work folder's free space"))]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Refuses `file` because of `findings`, with the fix for the first one as the hint.
    pub(super) fn refused(file: &str, findings: Vec<Finding>) -> Self {
        let hint = findings.first().map_or("", |finding| finding.fix);
        Self::Refused {
            file: file.to_owned(),
            hint: hint.to_owned(),
            findings,
        }
    }
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Io(error.into())
    }
}

/// Displays findings as indented lines that follow a message.
pub(super) struct FindingList<'a>(pub(super) &'a [Finding]);

impl fmt::Display for FindingList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(findings) = self;
        for finding in findings.iter().take(MAX_LISTED) {
            write!(f, "\n  {finding}")?;
        }
        if findings.len() > MAX_LISTED {
            let more = findings.len() - MAX_LISTED;
            write!(f, "\n  and {more} more, which `nightwheel inspect` lists")?;
        }
        Ok(())
    }
}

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
