//! Runs steps on another machine, through the system's OpenSSH and the user's own ssh config.

mod dialect;
mod host;

pub(super) use host::backend;
