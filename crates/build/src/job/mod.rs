//! Runs one job: checkout, build, package, test and publish.
//!
//! Start reading at [`run_job`], which claims the job and makes attempts until one succeeds. `attempt.rs` is the list
//! of an attempt's steps:
//!
//! 1. `reuse` finds earlier work in the `cache`, and asks the planner's rules whether the job has to build.
//! 2. `builder` builds the packages, or restamps those of the cache.
//! 3. `suites` tests them, and the channel lists them.
//!
//! These call the `stages`, each of which takes values and returns values, and none of which imports another.
//! `steps` runs commands on a runner, and a `Recorder` keeps the log, the times and the outcome. The `checks` are
//! what a night runs before its jobs and after them.

mod attempt;
mod builder;
mod bundler;
mod cache;
mod checks;
mod error;
mod night_run;
mod recorder;
mod reuse;
mod run_job;
mod stages;
mod steps;
mod suites;
mod values;

pub use cache::staging::Staging;
pub use cache::{earlier_work, is_staged, last_build};
pub use checks::night_test::run_night_tests;
pub use checks::recipe_check::run_checks;
pub use error::{CheckFailure, JobError};
pub use night_run::{NightRun, ReadyJob, RunContext};
pub use recorder::JobReport;
pub use run_job::{fail_unstarted, run_job};
pub use steps::tools::ToolRegistry;
pub use values::PinnedSource;
