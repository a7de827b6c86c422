//! A recipe's source, which is a git repository or a folder: pinned to one revision for the night,
//! and copied for each job.

mod cache;
mod error;
pub mod fetch;
mod folder;
mod git;
mod pinned;

pub use cache::Cache;
pub use error::Error;
pub use folder::copy_project;
pub use folder::{digest_of, folder_without};
pub use pinned::{Choice, Source, branch_head};
