//! `remove`: takes contents down under every name that they have.

mod copies;
mod duplicates;
mod flow;

pub(crate) use flow::take_down;
pub use flow::{RemoveReport, RemoveRequest, remove};
