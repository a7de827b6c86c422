//! General utilities that know nothing about wheels or nights.

pub mod http;
pub(crate) mod parallel;
pub mod process;
pub(crate) mod retry;
pub(crate) mod text;
