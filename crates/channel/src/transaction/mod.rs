//! One attempt at a commit.
//!
//! A caller edits manifests and the ledger through a [`Transaction`] (`edit`). When it finishes
//! (`finish`), everything else is derived from those edits: the ledger's summary of each night
//! (`manifests`), the file lists and `latest/` (`lists`), and the pages to render (`pending`).

mod edit;
mod finish;
mod lists;
mod manifests;
mod pending;

pub(super) use edit::Transaction;
