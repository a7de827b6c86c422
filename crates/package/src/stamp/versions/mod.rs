//! The version that a package states inside itself, as in `__version__`, a `.pc` file or CMake's version file.
//!
//! `forms` reads such statements from a file, and `ownership` tells the package's own from those of other code that it
//! carries. `rewriter` changes the members as they are written: those that the user has named as a `file`, and for a
//! release all that `release` has planned. `leftovers` finds what is still wrong after that.

mod dated_text;
mod file;
mod forms;
mod layout;
mod leftovers;
mod names;
mod ownership;
mod release;
mod rewriter;
mod source;
mod spelling;
mod subject;

pub use file::{VersionFile, VersionPattern};
pub use forms::without_cmake_comments;
pub use leftovers::{OldVersion, WrongVersion};
pub(super) use leftovers::{members_with_old_version, wrong_versions};
pub use names::is_same_name;
pub(super) use release::Release;
pub use release::{ReleaseVersions, VersionDoubt};
pub(super) use rewriter::Rewriter;
pub(super) use subject::Subject;
