//! Why a source could not be pinned or copied.

use nightwheel_core::{Name, Timestamp};
use nightwheel_package::archive;

/// A failure to pin or copy a source. No URL in it has credentials.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// A git command failed, or could not be started.
    #[error("`git {command}` failed: {output}")]
    #[diagnostic(help(
        "check `[source]` in the recipe, and that this user can read the repository with no prompt"
    ))]
    Git {
        /// The subcommand, such as `fetch`.
        command: String,
        /// What git printed, or how it ended.
        output: String,
    },
    /// The source is a checkout on this machine, and its remote cannot be asked for newer commits.
    #[error(
        "the checkout `{checkout}` may be out of date, and its upstream cannot be fetched: {output}"
    )]
    #[diagnostic(help(
        "let this user read that repository with no prompt, or fetch into the checkout just before the run; \
         to build the checkout as it stands, run `git branch --unset-upstream` in it"
    ))]
    Upstream {
        /// The checkout's path.
        checkout: String,
        /// Why the fetch failed.
        output: String,
    },
    /// The server can be reached, and has no such branch, tag or commit.
    #[error("{url} has no `{revision}`")]
    #[diagnostic(help("name a branch, tag or commit that has been pushed"))]
    NoRevision {
        /// The repository.
        url: String,
        /// What was asked for.
        revision: String,
    },
    /// The night is older than the branch's first commit.
    #[error("{url} has no commit before {time}")]
    #[diagnostic(help("choose a later date, or name a commit with `--commit`"))]
    TooEarly {
        /// The repository.
        url: String,
        /// The time before which a commit was looked for.
        time: Timestamp,
    },
    /// A commit was named for this recipe, whose source is a folder.
    #[error("the recipe `{0}` builds from a folder, which has no commits")]
    #[diagnostic(help("drop `--commit`, or give the recipe a `git` source"))]
    NotGit(Name),
    /// A preview's commit has a submodule at this path that the recipe's branch lacks.
    #[error("the submodule `{0}` is not one of the recipe's branch, so a preview may not fetch it")]
    #[diagnostic(help(
        "it would be fetched with this machine's credentials; merge the change to `.gitmodules` first"
    ))]
    UnreviewedSubmodule(String),
    /// One of the recipe's patches does not apply.
    #[error("the patch `{patch}` does not apply: {output}")]
    #[diagnostic(help("refresh it against this night's commit, or drop it if it was merged"))]
    Patch {
        /// The patch's file name.
        patch: String,
        /// What `git apply` printed.
        output: String,
    },
    /// A local file could not be read or written.
    #[error("cannot copy the source: {0}")]
    #[diagnostic(help("check the work folder's permissions and free space"))]
    Io(#[from] std::io::Error),
    /// A folder source could not be read.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Folder(#[from] archive::Error),
}
