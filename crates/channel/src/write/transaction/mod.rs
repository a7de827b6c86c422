//! One attempt at a commit.
//!
//! A caller edits manifests and the ledger through a [`Transaction`] (`edit`), and lists files (`add`). When it finishes
//! (`finish`), everything else is derived from those edits: each night's gaps (`assessment`), the ledger's summary of it
//! (`manifests`, `history`), the file lists and `latest/` (`lists`), and the pages to render (`pending`, `aliases`).

mod add;
mod aliases;
mod assessment;
mod edit;
mod finish;
mod history;
mod lists;
mod manifests;
mod pending;

pub(crate) use edit::Transaction;

pub use add::Sent;
pub(crate) use add::{OnTaken, Replacing, SentFile};
