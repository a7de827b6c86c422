//! The operations for a channel's users: downloading a file, comparing two nights, and bisecting.

mod bisect;
mod commits;
mod contents;
mod diff;
mod download;
mod error;
mod machine;
mod trial;
mod wanted;

pub use bisect::{Bisect, Bisection, bisect};
pub use diff::{Difference, FileDifference, diff};
pub use download::{fetch, unpack};
pub use error::Error;
pub use machine::Machine;
pub(crate) use machine::{depends_on_python, python_version};
pub use wanted::Wanted;
