//! The tables of a recipe that run commands, and the types of their values.

mod tables;
mod variable;

pub use tables::{BuildSettings, CheckSettings, Resources, Shell, Steps, TestSettings};
pub use variable::VariableName;
