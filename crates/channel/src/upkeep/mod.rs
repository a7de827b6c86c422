//! Deletes what has expired or was never listed, and rebuilds a ledger that is lost.

pub(crate) mod garbage;
pub(crate) mod prune;
pub(crate) mod recover;
