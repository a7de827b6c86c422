//! Judges a package's facts: which platform tag its binaries prove, and what is wrong with it. It reads no file.
//!
//! [`judge`] first works out which platforms the package has code for, and proves a tag for each (`platforms`).
//! Then it runs the other checks.
//!
//! To add a check, add a [`Code`] for it, push a [`Finding`] from the file that it belongs in, and generate
//! docs/findings.md again.

mod context;
mod cpu;
mod cuda;
mod finding;
mod judge;
mod platforms;
mod policy;
mod python;
mod report;
mod require;
mod sdk;
mod structure;
mod wheel;

pub use finding::{Code, Finding, Severity};
pub use judge::{Expected, TagInName, judge};
pub use platforms::needs::runs_on;
pub(crate) use platforms::needs::{is_platforms, is_platforms_link_name, target_of};
pub(crate) use platforms::other::OtherPlatform;
pub(crate) use platforms::windows::{
    declares_namespace, is_debug_runtime, is_runtime_too_old, is_visual_cpp_runtime,
};
pub(crate) use policy::is_only_in_recent_windows;
pub use report::{Cpu, Report};
pub use require::{CudaClaim, Require};
