//! General utilities that know nothing about wheels or nights.

pub(crate) mod files;
pub mod http;
pub(crate) mod parallel;
pub mod process;
pub(crate) mod python;
pub(crate) mod ranged;
pub(crate) mod retry;
pub(crate) mod text;
