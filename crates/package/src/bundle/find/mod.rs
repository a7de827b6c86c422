//! Finds the libraries that a package needs, on the machine that has them.

pub(crate) mod graph;
pub(crate) mod search;
pub(crate) mod suppliers;
