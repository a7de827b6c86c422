//! Runs a job's steps: on this machine, on an ssh host, or on a Slurm cluster.
//!
//! A [`Fleet`] says which runners could run a step, from their settings and capabilities
//! alone. A [`RunnerPool`] connects to them and hands out their slots.
//!
//! # Adding a kind of runner
//!
//! 1. In `config/runner.rs`, add a variant to `RunnerKind`, and any keys of its own to `RunnerSettings`.
//!    Their doc comments are the manual: `nightwheel generate reference config` prints docs/config.md.
//! 2. Write `backends/KIND.rs`, with a `backend()` that states its capabilities and creates its [`Runner`].
//!    `script::prepare` spells a task out as files and commands, and `backends/local.rs` is the shortest example.
//! 3. In `backends/mod.rs`, declare that file and add its arm to `backend`.
//!
//! Other code asks for a runner's capabilities, and never for its kind.

mod backends;
mod fleet;
mod isolation;
mod log;
mod pool;
mod runner;
mod script;
mod workspace;

pub use backends::connect;
pub(crate) use fleet::RunnerId;
pub use fleet::{Fleet, NoRunner, PlatformNeed};
pub use log::Log;
pub use pool::{RunnerPool, Slot};
pub use runner::{Environment, Error, Task, Value};
pub(crate) use runner::{Runner, TaskOutput, TaskResult};
pub use script::quote;
pub(crate) use script::{MSVC_TARGET, MSVC_TOOLSET};
pub use workspace::{Workspace, remove_tree};
