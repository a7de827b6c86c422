//! Turns a task into files and command lines. Start reading at `prepare.rs`.
//!
//! Each step is a file of its own, so no shell ever reads it as part of another command, and
//! values reach it only as environment variables. Whatever depends on the machine, such as which shells and
//! which container engine it has, is found out there, by `launch.sh`, `launch.cmd` and `container.sh`.

mod batch;
mod container;
mod layout;
mod posix;
mod prepare;
mod shell_syntax;
mod windows;

pub(super) use layout::{Layout, ScriptFile, input_path, task_name};
pub use posix::quote;
pub(super) use posix::{StatusFile, quote_all};
pub(super) use prepare::{Script, prepare};
pub(crate) use windows::{MSVC_TARGET, MSVC_TOOLSET};
