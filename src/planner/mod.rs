//! Decides what a night does. It runs nothing and reads no store.

mod matrix;
mod placement;
mod plan;

pub use placement::Fleet;
pub use plan::{Job, Plan, Suite, numbered};
