//! Integration tests: the real binary against real installers, compilers and servers, on loopback.
//!
//! `scripts/test` sets those programs up and runs everything. A test's name gives its tier:
//!
//! - `tools_..` needs outside programs, which it names with `need!(..)`.
//! - `wine_..` also needs this checkout's Windows build.
//! - `slow_..` needs no outside program, but takes well over a second.
//! - Any other test is quick, and `scripts/test --quick` runs it.
//!
//! Most tests make a [`support::Project`], run a command in it, and then state the exit code and
//! what it `prints` on standard output or `warns` on standard error.

// A stand-in server does not care whether its client has hung up.
#![allow(clippy::unused_result_ok)]

#[macro_use]
mod support;

mod audit;
mod bundle;
mod channel;
mod commands;
mod golden;
mod jobs;
mod manual;
mod moving_in;
mod nights;
mod recipes;
mod store_formats;
mod stores;
mod tracks;
mod windows;
