//! Work on this machine that publishes nothing: bundling files, and trying a project out.

pub(crate) mod bundle;
pub(crate) mod check;
pub(crate) mod inputs;
pub(crate) mod next_versions;
