//! Rebuilds a ledger that is lost, is old, or names a lost record.
//!
//! `rebuild` runs the steps. `evidence` gathers the ledgers and records that survive, `merge` makes
//! one state of them, `objects` checks that state against the stored files, and `base` restores
//! what only a ledger holds. The state is then committed whole, as new records of a generation
//! above all others, so that no superseded record becomes current again.

mod base;
mod evidence;
mod merge;
mod objects;
mod rebuild;
mod report;

pub use report::{Doubt, Fault, Recovery};
