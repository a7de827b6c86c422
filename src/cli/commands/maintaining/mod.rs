//! The commands that change or check what a channel has already.

pub(crate) mod keep;
pub(crate) mod prune;
pub(crate) mod recover;
pub(crate) mod remove;
pub(crate) mod retire;
pub(crate) mod settings;
pub(crate) mod verify;
pub(crate) mod yank;
