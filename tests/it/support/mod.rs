//! What the tests share: a project folder to run commands in, servers, stores and fixtures.

#[macro_use]
pub(crate) mod programs;

mod browser;
pub(crate) mod buckets;
pub(crate) mod channels;
pub(crate) mod compilers;
pub(crate) mod fake_gcs;
pub(crate) mod fake_github;
pub(crate) mod fake_s3;
pub(crate) mod gitea;
pub(crate) mod indexes;
pub(crate) mod invariants;
pub(crate) mod memory_store;
pub(crate) mod minio;
mod output;
mod process;
mod project;
pub(crate) mod web;
pub(crate) mod wheels;
mod wine;
pub(crate) mod workflow;

pub(crate) use output::{Output, filter_snapshots};
pub(crate) use process::{Process, eventually, is_alive, kill_process_of, kill_processes_in};
pub(crate) use programs::{ROOT, test_size};
pub(crate) use project::{ARCHIVE_RECIPE, EMPTY_BUILD, PURE_WHEEL, Project, Server};
