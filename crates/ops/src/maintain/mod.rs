//! What an operator does to a channel without publishing a file.

pub(crate) mod remove;
pub(crate) mod settings;
pub(crate) mod yank;
