//! One file for each command: its options, and what it prints.

pub(super) mod generate;
pub(super) mod init;
pub(crate) mod maintaining;
pub(crate) mod packages;
pub(crate) mod publishing;
pub(crate) mod reading;
