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
mod structure;
mod wheel;

pub use finding::{Code, Finding, Severity};
pub use judge::{Expected, TagInName, judge};
pub use platforms::needs::runs_on;
pub(crate) use platforms::needs::{UnmetNeeds, is_platforms, target_of};
pub(crate) use platforms::other::OtherPlatform;
pub use report::{Cpu, Report};
pub use require::{CudaClaim, Require};
