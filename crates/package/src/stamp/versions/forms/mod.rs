//! Reads the version that a file states, for each kind of file that usually does.

mod cmake;
mod pkg_config;
mod python;
mod reader;
mod statement;

pub(super) use cmake::is_project_version;
pub use cmake::without_comments as without_cmake_comments;
pub(super) use reader::Form;
pub(super) use statement::{Computed, Requirement, Role, Stated, Statement, pattern};
