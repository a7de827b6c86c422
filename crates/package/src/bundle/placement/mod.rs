//! Decides where each copy of a library goes, and how each binary is changed to find what it needs.
//!
//! `planner` places the copies, with the rules of `windows` for that system. `relink` works out each binary's new names
//! and run paths. `check` then loads the planned package, and refuses it unless it loads what the original did.

mod check;
mod plan;
mod planner;
mod relink;
mod windows;

pub(super) use plan::{Placed, Plan};
pub(super) use planner::plan;
