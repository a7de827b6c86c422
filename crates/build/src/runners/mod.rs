//! Runs a job's steps: on this machine, on an ssh host, or on a Slurm cluster.
//!
//! A [`Fleet`] says which runners could run a step, from their settings and [`Capabilities`]
//! alone. A [`RunnerPool`] connects to them and hands out their slots.

mod backends;
mod emulation;
mod environment;
mod error;
mod fleet;
mod log;
mod pool;
mod runner;
mod script;
mod slots;
mod task;
mod workspace;

pub use backends::connect;
pub use environment::Environment;
pub use error::Error;
pub use fleet::{Fleet, NoRunner, Target};
pub use log::Log;
pub use pool::{RunnerPool, Slot};
pub use runner::Runner;
pub use script::{MSVC_TARGET, MSVC_TOOLSET, quote};
pub use slots::{Permit, RunnerId, Slots};
pub use task::{Output, Task, TaskResult, Value};
pub use workspace::{Workspace, remove_tree};
