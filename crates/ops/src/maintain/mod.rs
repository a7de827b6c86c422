//! What an operator does to a channel without publishing a file.

mod consequences;
pub(crate) mod remove;
pub(crate) mod settings;
pub(crate) mod yank;
