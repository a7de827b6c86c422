//! What happens to one job in a run, and why.

use std::fmt;
use std::sync::Arc;

use nightwheel_core::{Night, Outcome, first_line};

use super::{CacheKey, SameVersion};
use crate::runners::NoRunner;

/// What happens to one job. It prints as the reason for that.
#[derive(Debug, Clone)]
pub enum Decision {
    /// The job stays as the night already has it.
    Skip { outcome: Outcome, is_yanked: bool },
    /// The job runs. If the cache has its key, it builds nothing.
    Run { key: CacheKey, reason: Reason },
    /// The job will be built, but its source has not been pinned, so it has no key yet.
    Unpinned,
    /// The job cannot start.
    Fail(Obstacle),
}

/// Why a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// Its inputs are those of this earlier night, whose files are used again.
    Unchanged(Night),
    Forced,
    /// An earlier attempt on the same night ended like this.
    Retry(Outcome),
    /// An earlier attempt on the same night has left its files.
    Built,
    /// It has succeeded tonight with `publish = false`, and a job that needs its files cannot get them here.
    FilesElsewhere,
    SourceChanged {
        since: Night,
    },
    CacheOff,
    RecipeChanged {
        since: Night,
    },
    NeverBuilt,
}

/// Why a job cannot start.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Obstacle {
    #[error("its recipe is empty")]
    EmptyRecipe,
    #[error(transparent)]
    NoRunner(NoRunner),
    /// Its source could not be fetched. The error is shared by all the jobs of the recipe.
    #[error("{0}")]
    Source(Arc<dyn miette::Diagnostic + Send + Sync>),
    /// The recipe's `version` finds none in the source.
    #[error("its version cannot be found: {0}")]
    Version(Arc<dyn miette::Diagnostic + Send + Sync>),
    /// Another recipe would publish the same files.
    #[error(transparent)]
    Rival(Arc<SameVersion>),
}

impl miette::Diagnostic for Obstacle {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        match self {
            Self::EmptyRecipe => Some(Box::new(
                "a save may have failed; if the recipe is meant to do nothing, write `publish = false`",
            )),
            Self::NoRunner(_) => Some(Box::new("add a `[[runner]]` for it to publish.toml")),
            Self::Source(error) | Self::Version(error) => error.help(),
            Self::Rival(error) => error.help(),
        }
    }
}

impl Decision {
    /// Whether the job is going to be started.
    pub fn runs(&self) -> bool {
        matches!(self, Self::Run { .. } | Self::Unpinned)
    }

    /// The one word that `plan` shows.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Skip { .. } => "skip",
            Self::Run {
                reason: Reason::Unchanged(_),
                ..
            } => "reuse",
            Self::Run {
                reason: Reason::Built,
                ..
            } => "test",
            Self::Run { .. } | Self::Unpinned => "build",
            Self::Fail(_) => "fail",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skip { outcome, is_yanked } => {
                write!(f, "this night already has it as {outcome}")?;
                if *is_yanked {
                    f.write_str(", and a file of it is yanked or removed")?;
                }
                Ok(())
            }
            Self::Run { reason, .. } => reason.fmt(f),
            Self::Unpinned => f.write_str("it has not been built before"),
            Self::Fail(Obstacle::Source(error)) => {
                write!(f, "its source cannot be fetched: {}", first_line(error))
            }
            Self::Fail(obstacle) => f.write_str(&first_line(obstacle)),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchanged(night) => {
                write!(
                    f,
                    "its inputs are those of {night}, so it is built only if its tools have changed"
                )
            }
            Self::Built => f.write_str(
                "its last try tonight has left its files, so it is only tested and published",
            ),
            Self::FilesElsewhere => {
                f.write_str("another job needs its unpublished files, and this machine lacks them")
            }
            Self::Forced => f.write_str("`--force` was given"),
            Self::Retry(outcome) => write!(f, "its last try tonight ended as {outcome}"),
            Self::SourceChanged { since } => write!(f, "its source has changed since {since}"),
            Self::CacheOff => f.write_str("`build.cache` is off"),
            Self::RecipeChanged { since } => {
                write!(f, "its recipe or inputs have changed since {since}")
            }
            Self::NeverBuilt => f.write_str("it has no earlier build to use"),
        }
    }
}
