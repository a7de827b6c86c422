//! Why an operation stopped. A job that fails is not one of these: it is a result.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::channel::publisher::PublishError;
use crate::model::{ProjectName, Variant};
use crate::planner::RequestError;
use crate::{channel, package, project, source};

/// Why an operation stopped.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] project::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    /// A file to upload cannot be packaged.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Package(#[from] package::Error),
    /// `--commit` names something that the source does not have.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Revision(source::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Request(#[from] RequestError),
    /// Files cannot be published under the names that they would get.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Naming(PublishError),

    #[error("there is no `NAME/recipe.toml` in `{}`", .0.display())]
    #[diagnostic(help(
        "`nightwheel init` writes a recipe; `nightwheel upload` publishes files that were built elsewhere"
    ))]
    NoRecipes(PathBuf),
    #[error("there is no `{}`", path.display())]
    NoSuchPath {
        path: PathBuf,
        #[help]
        hint: &'static str,
    },
    #[error("`{file}` is not a wheel, and its name says no project and version")]
    UnnamedArchive {
        file: String,
        #[help]
        hint: String,
    },
    #[error("`{word}` in `{file}` may be a variant")]
    #[diagnostic(help("say so with `--variant`, or give `--name` to publish it with none"))]
    PossibleVariant { word: String, file: String },
    #[error("{loss}")]
    EmptiesIndex {
        loss: Box<IndexLoss>,
        #[help]
        hint: String,
    },
    #[error("the config has no schedule")]
    #[diagnostic(help("add `[schedule]` with `cron = \"0 2 * * *\"` to publish.toml"))]
    NoSchedule,
    #[error("cannot listen on {0}: {1}")]
    #[diagnostic(help("choose a free port"))]
    Listen(SocketAddr, #[source] std::io::Error),

    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space, or set `work_dir`"))]
    WorkFolder(#[from] std::io::Error),
    #[error("nightwheel itself failed")]
    #[diagnostic(help("please report this, with the message above"))]
    Bug,
}

impl From<PublishError> for Error {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Channel(error) => Self::Channel(error),
            PublishError::Package(error) => Self::Package(error),
            naming => Self::Naming(naming),
        }
    }
}

impl From<crate::store::Error> for Error {
    fn from(error: crate::store::Error) -> Self {
        Self::Channel(error.into())
    }
}

impl Error {
    /// Whether the command line, the config or an input is at fault, so that trying again cannot help.
    pub(crate) fn is_usage(&self) -> bool {
        match self {
            Self::Channel(error) => error.is_setup(),
            Self::WorkFolder(_) | Self::Package(package::Error::Io(_)) | Self::Bug => false,
            _ => true,
        }
    }

    /// Whether an unattended run could end like this, so that someone has to be notified.
    /// Whoever has typed a wrong command is there to read the error.
    pub(crate) fn needs_notice(&self) -> bool {
        matches!(
            self,
            Self::Config(_) | Self::Channel(_) | Self::Package(_) | Self::WorkFolder(_) | Self::Bug
        )
    }
}

/// A change of the default variant that would leave projects with no wheels in `simple/`.
#[derive(Debug)]
pub(crate) struct IndexLoss {
    pub(super) current: Variant,
    pub(super) wanted: Option<Variant>,
    pub(super) projects: Vec<ProjectName>,
}

impl std::fmt::Display for IndexLoss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let current = &self.current;
        match &self.wanted {
            Some(wanted) => write!(
                f,
                "changing `default_variant` from `{current}` to `{wanted}`"
            )?,
            None => f.write_str("unsetting `default_variant`")?,
        }
        let projects = backticked(&self.projects);
        write!(f, " would take every wheel of {projects} out of `simple/`")
    }
}

/// Lists names as messages show them: `` `a`, `b` ``.
pub(super) fn backticked(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}
