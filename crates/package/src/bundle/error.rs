//! Why a package cannot be bundled.

use std::{fmt, io};

use super::edit;
use crate::archive;

/// The most missing libraries that one message lists.
const MAX_LISTED: usize = 10;

/// Why a package cannot be bundled, or its debug information cannot be taken out.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(
        "`{file}` needs libraries that were not found:{}",
        MissingList(missing)
    )]
    #[diagnostic(help(
        "name a library's folder with `--search` (`bundle.search` in a recipe); if a driver or a required package \
         supplies it, name it with `--external` (`require.external`)"
    ))]
    NotFound { file: String, missing: Vec<Missing> },
    #[error("`{0}` needs more than the limit of 1,000 libraries")]
    #[diagnostic(help("name the ones that stay outside with `--external` (`require.external`)"))]
    TooManyLibraries(String),
    #[error("`{origin}` cannot be bundled as `{member}`, because another file has that name")]
    #[diagnostic(help("link everything in the archive to one build of that library"))]
    NameTaken { origin: String, member: String },
    #[error(
        "with `{root}`, `{binary}` loads `{before}`, but after bundling it would load `{after}`"
    )]
    #[diagnostic(help(
        "link everything to one build of that library, or choose one with `--search` (`bundle.search` in a recipe)"
    ))]
    LoadsAnother {
        root: String,
        binary: String,
        before: String,
        after: String,
    },
    #[error(
        "the program `{program}` needs `{library}`, and no run path can lead there on every machine"
    )]
    #[diagnostic(help(
        "put the program and its libraries all under the wheel's `.data` folder, or all outside it"
    ))]
    NoWay { program: String, library: String },
    #[error(
        "`{binary}` gets another `{library}` from each program that loads it, and none from `{program}`"
    )]
    #[diagnostic(help("link `{program}` with a run path to the one that it is to use"))]
    NoChoice {
        program: String,
        binary: String,
        library: String,
    },
    #[error("the program `{program}` needs `{library}`, which is part of Python")]
    #[diagnostic(help(
        "if its users have that Python, name the library with `--external` (`require.external`); \
         to bundle it without Python's standard library, name it with `--include` (`bundle.include`)"
    ))]
    ProgramNeedsPython { program: String, library: String },
    #[error("`{library}` cannot be included in `{file}`, which is for any platform")]
    #[diagnostic(help("give it the tag or the job of the library's platform"))]
    IncludedInPure { file: String, library: String },
    #[error("cannot change `{file}`: {cause}")]
    Edit {
        file: String,
        cause: edit::Error,
        #[help]
        hint: String,
    },
    #[error("the machine that built it did not answer")]
    Unanswered,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Read(#[from] archive::Error),
    #[error("cannot bundle: {0}")]
    #[diagnostic(help(
        "check the permissions and the free space of the work folder or the output folder"
    ))]
    Io(#[from] io::Error),
}

impl Error {
    /// Returns a function that says which file an edit failed on.
    pub(super) fn editing(file: &str) -> impl Fn(edit::Error) -> Self {
        move |cause| {
            let hint = miette::Diagnostic::help(&cause).map(|hint| hint.to_string());
            Self::Edit {
                file: file.to_owned(),
                hint: hint.unwrap_or_default(),
                cause,
            }
        }
    }
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Io(error.into())
    }
}

/// A library that is in none of the places where it was looked for.
#[derive(Debug)]
pub struct Missing {
    pub(super) library: String,
    /// `None` if the user has named it.
    pub(super) needed_by: Option<String>,
    pub(super) folders: Vec<String>,
    /// Why each file of that name was passed over.
    pub(super) rejected: Vec<String>,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.needed_by {
            Some(binary) => write!(f, "`{binary}` needs `{}`", self.library)?,
            None => write!(
                f,
                "`{}` is to be included",
                archive::base_name(&self.library)
            )?,
        }
        write!(f, "\n    looked in {}", self.folders.join(", "))?;
        self.rejected
            .iter()
            .try_for_each(|why| write!(f, "\n    {why}"))
    }
}

struct MissingList<'a>(&'a [Missing]);

impl fmt::Display for MissingList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for missing in self.0.iter().take(MAX_LISTED) {
            write!(f, "\n  {missing}")?;
        }
        match self.0.len().saturating_sub(MAX_LISTED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
