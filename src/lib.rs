//! nightwheel builds, proves and publishes nightly wheels and native library archives.
//!
//! ARCHITECTURE.md describes the modules and the order in which they may use each other.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]
// An error is handled, reported, or ignored with `best_effort` and a reason.
#![warn(clippy::unused_result_ok, clippy::let_underscore_must_use)]

pub mod archive;
pub mod audit;
pub mod binary;
pub mod channel;
pub mod cli;
pub mod client;
pub mod config;
pub mod daemon;
pub mod fetch;
pub mod http;
pub mod model;
pub mod notify;
pub mod package;
pub mod pipeline;
pub mod plan;
pub mod process;
pub mod render;
pub mod retention;
pub mod runner;
pub mod schedule;
pub mod serve;
pub mod sign;
pub mod source;
pub mod store;
pub mod survey;
pub mod verify;
