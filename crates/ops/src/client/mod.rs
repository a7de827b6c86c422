//! The operations for a channel's users: downloading a file, comparing two nights or commits, and bisecting.

mod bisect;

mod contents;
mod diff;
mod download;
mod error;
mod machine;
mod point;
mod summaries;
mod trial;
mod wanted;

pub use bisect::{Bisect, Bisection, bisect};
pub use diff::{Circumstances, Difference, FileDifference, diff};
pub use download::{fetch, unpack};
pub use error::Error;
pub use machine::Machine;
pub use machine::{depends_on_python, python_version};
pub use point::Point;
pub use wanted::Wanted;
