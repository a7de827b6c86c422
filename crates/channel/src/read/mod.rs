//! Reads a channel. Start at `snapshot`, which is the ledger at one instant and the records that it points to.

pub(crate) mod cache;
pub(crate) mod deployer;
mod freshness;
pub(crate) mod handle;
pub(crate) mod ledger_file;
pub(crate) mod list_record;
pub(crate) mod lists;
mod offers;
pub(crate) mod renderer;
pub(crate) mod rollback;
pub(crate) mod seen;
pub(crate) mod snapshot;
