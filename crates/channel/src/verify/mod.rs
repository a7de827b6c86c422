//! Checks a channel against its own ledger, either in its store or through the URL that users see.
//!
//! `run` has the entry point. It checks the records (`records`), the objects that they list
//! (`checker`, `headers`) and the pages (`pages`), and collects what it finds in a [`Verdict`].

mod checker;
mod headers;
mod pages;
mod records;
mod run;
mod verdict;

pub use headers::cache_age;
pub use run::recover;
pub use run::verify;
pub use verdict::{Problem, Verdict};
