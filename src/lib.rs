//! nightwheel builds, proves and publishes nightly wheels and native library archives.
//!
//! ARCHITECTURE.md describes the modules and the order in which they may use each other.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]
// An error is handled, reported, or ignored with `best_effort` and a reason.
#![warn(clippy::unused_result_ok, clippy::let_underscore_must_use)]

pub mod channel;
pub mod cli;
mod compat;
mod inspect;
pub mod model;
mod ops;
pub mod package;
mod planner;
mod project;
mod runners;
pub mod source;
pub mod store;
mod support;

pub use compat::*;
