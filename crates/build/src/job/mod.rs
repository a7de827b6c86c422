//! Runs one job: checkout, build, package, test and publish.
//!
//! Start reading at `attempt.rs`, which calls the stages in order. Each stage takes values and
//! returns values, and none imports another. A `Recorder` keeps the log, the times and the
//! outcome, and the `BuildCache` holds whatever can stand in for a build.

mod attempt;
mod build_machine;
mod build_tree;
mod builder;
mod bundler;
mod cache;
mod check;
mod claim;
mod error;
mod executor;
mod harness;
mod job_libraries;
mod night_index;
mod night_test;
mod pinned_source;
mod probe;
mod recorder;
mod report;
mod retry;
mod reuse;
mod run;
mod stages;
mod staging;
mod suites;
mod tools;
mod values;

pub use cache::{earlier_work, is_staged, last_build};
pub use check::run_checks;
pub use error::{CheckFailure, JobError};
pub use night_test::run_night_tests;
pub use pinned_source::PinnedSource;
pub use report::JobReport;
pub use retry::{fail_unstarted, run_job};
pub use run::{NightRun, ReadyJob};
pub use staging::Staging;
pub use tools::ToolRegistry;
