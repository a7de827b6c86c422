//! What a job builds from: a git repository or a folder, pinned to one revision for the night and copied for
//! each job, and the files that its recipe downloads.

pub mod download;
mod error;
mod folder;
mod git;
mod pinned;

pub use error::Error;
pub(crate) use folder::copy_project;
pub use folder::{SourceContext, digest_of, folder_without};
pub use pinned::{RevisionChoice, SourceTree, branch_head};
