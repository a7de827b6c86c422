//! The tables of a recipe that run commands, and the types of their values.

mod path;
mod tables;
mod variable;

pub use path::{Inside, PathPattern};
pub use tables::{BuildSettings, CheckSettings, Resources, Shell, Steps, TestSettings};
pub(crate) use variable::VariableName;
