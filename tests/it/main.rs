//! Integration tests: the real binary against real installers, compilers and servers, on loopback.
//!
//! `scripts/test` sets those programs up and runs everything. `scripts/test --quick` leaves out
//! each test that has a `need!(..)` line, for an outside program, or a `// Slow: ..` line.
//!
//! Most tests make a [`support::Project`], run a command in it, and then state the exit code and
//! what it `prints` on standard output or `warns` on standard error.

// A stand-in server does not care whether its client has hung up.
#![allow(clippy::unused_result_ok)]

#[macro_use]
mod support;

mod audit;
mod bisect;
mod build_cache;
mod build_outputs;
mod bundle;
mod channel_model;
mod commits;
mod complete_nights;
mod config;
mod containers;
mod daemon;
mod dependencies;
mod diff;
mod download;
mod example_recipes;
mod filesystem_faults;
mod github_workflow;
mod golden;
mod import;
mod init;
mod installed_suites;
mod installers;
mod large_channels;
mod manual;
mod names;
mod notifications;
mod offers_model;
mod on_call;
mod other_stores;
mod promote;
mod prune;
mod publish;
mod recipe_needs;
mod recover;
mod remove;
mod resolver_model;
mod runners;
mod s3;
mod sample;
mod schedule;
mod sdists;
mod secrets;
mod serve;
mod server_quirks;
mod services;
mod settings;
mod siblings;
mod signing;
mod site;
mod sources;
mod staging;
mod steps;
mod stopping;
mod store_contract;
mod store_faults;
mod store_formats;
mod store_responses;
mod suites;
mod trace_log;
mod upload;
mod verify;
mod versions;
mod windows;
mod work_folder;
mod yank;
