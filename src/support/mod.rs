//! Plumbing that knows nothing about wheels or nights.

pub mod http;
pub(crate) mod parallel;
pub mod process;
pub(crate) mod text;
