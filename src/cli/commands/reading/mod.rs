//! The commands that only read a channel.

pub(crate) mod bisect;
pub(crate) mod diff;
pub(crate) mod download;
pub(crate) mod logs;
pub(crate) mod serve;
pub(crate) mod status;
