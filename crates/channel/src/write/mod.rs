//! Changes a channel. `commit` is the loop that every change goes through, `transaction` is one try of it,
//! and `pages` then brings the pages up to date. The other files are the changes that bring no files.

pub(crate) mod batches;
mod commit;
pub(crate) mod contention;
mod foreign;
pub(crate) mod lease;
pub(crate) mod nights;
pub(crate) mod pages;
pub(crate) mod preflight;
pub(crate) mod remove;
pub(crate) mod retire;
pub(crate) mod transaction;
pub(crate) mod upstream;
pub(crate) mod yank;
