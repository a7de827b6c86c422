//! A channel: the ledger, the records that it points to, and the pages that are rendered from them.
//!
//! To read, take a [`Snapshot`] of the [`Channel`]. To write, call one of the channel's methods.
//! Each makes a commit, which is one compare-and-swap of the ledger, and [`Channel::render`] then
//! brings the pages up to date. docs/store.md gives the invariants and the order of writes.
//!
//! | folder | what it is for |
//! |---|---|
//! | `format` | The stored types |
//! | `answers` | What the records mean: which file is current, and whether a night is complete. It does no I/O |
//! | `site` | What the pages say. It does no I/O either |
//! | `read` | Reading the ledger and the records, and checking that they are fresh and signed |
//! | `write` | Commits, and writing the pages |
//! | `publish` | Getting files into the channel |
//! | `tracks` | The main channel's lists of its tracks, and deleting the previews that have expired |
//! | `upkeep`, `verify` | Deleting what has expired, and finding and repairing damage |

pub mod answers;
mod error;
pub mod format;
mod publish;
mod read;
#[cfg(test)]
mod samples;
pub mod sign;
pub mod site;
mod tracks;
mod upkeep;
pub mod verify;
mod write;

pub use answers::aliases::StaleAlias;
pub use answers::ranking::{OutrankedBy, StaleDefaultIndex};
pub use error::Error;
pub use publish::batch::{Builder, Delivery};
pub use publish::incoming::{Batch, Incoming};
pub use publish::mend::Mended;
pub use publish::mirror::{ForeignNight, MirroredNight};
pub use publish::provenance::Provenance;
pub use publish::publisher::{
    Numbered, Origin, Packaged, PublishError, Publisher, check_not_removed,
};
pub use publish::required_wheels::Installing;
pub use publish::shared_night::SharedNight;
pub use publish::siblings::UpcomingSiblings;
pub use read::handle::{Channel, ChannelOptions};
pub use read::renderer::{Rendered, Renderer};
pub use read::snapshot::Snapshot;
pub use tracks::Tracks;
pub use upkeep::prune::Pruned;
pub use upkeep::recover::{Doubt, Fault, Recovery};
pub use write::lease::{Claim, Lease};
pub use write::nights::ProposedPin;
pub use write::remove::Takedown;
pub use write::retire::ConfigRecipes;
pub use write::transaction::Sent;
pub use write::upstream::Refresh;
