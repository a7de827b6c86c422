//! Judges a package's facts: which platform tag its binaries prove, and what is wrong with it. It reads no file.
//!
//! [`judge`] first works out which platforms the package has code for (`census`, `placement`). It proves a tag for
//! each of them (`linux`, `macos`, `windows`), and then runs the other checks, each of which has a file of its own.
//! To add a check, add a [`Code`] for it, push a [`Finding`] from the file that it belongs in, and generate
//! docs/findings.md again.

mod build_path;
mod census;
mod context;
mod cpu;
mod cuda;
mod cuda_claim;
mod finding;
mod glibc_symbols;
mod installable;
mod judge;
mod libraries;
mod linux;
mod linux_demands;
mod loader;
mod macos;
mod needs;
mod other_platform;
mod placement;
mod policy;
mod python;
mod record;
mod report;
mod require;
mod structure;
mod unit;
mod wheel;
mod windows;

pub use cuda_claim::CudaClaim;
pub use finding::{Code, Finding, Severity};
pub use judge::judge_as;
pub use judge::{Expected, judge};
pub use needs::{UnmetNeeds, is_platforms, runs_on, target_of};
pub use other_platform::OtherPlatform;
pub use report::{Cpu, Report};
pub use require::Require;
