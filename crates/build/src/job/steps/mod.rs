//! Runs commands for a job on a runner: the recipe's own, the harness around a suite, and questions about the machine.

pub(crate) mod build_machine;
pub(crate) mod executor;
pub(crate) mod harness;
pub(crate) mod tools;
