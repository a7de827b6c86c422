//! The commands that work on files, with no channel.

pub(crate) mod bundle;
pub(crate) mod inspect;
