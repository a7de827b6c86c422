//! A channel: the ledger, the records that it points to, and the pages that are rendered from them.
//!
//! To read, take a [`Snapshot`] of the [`Channel`]. To write, call one of the channel's methods.
//! Each makes a commit, which is one compare-and-swap of the ledger, and [`Channel::render`] then
//! brings the pages up to date. docs/store.md gives the invariants and the order of writes.
//!
//! | to change | see |
//! |---|---|
//! | how the ledger and records are read | `snapshot`, `lists`, `ledger_file`, `list_record` |
//! | how a commit works | `commit`, `transaction`, `contention` |
//! | what is checked before a write | `preflight`, `freshness`, `rollback` |
//! | how files are published | `publisher`, `numbering`, `ranking`, `files`, `batch` |
//! | how files from elsewhere are listed | `adopt`, `mirror` |
//! | how dependencies are listed | `upstream` |
//! | how wheels come to require each other | `siblings`, `mend`, `required_wheels` |
//! | when a night is complete | `completeness` |
//! | what else a commit can do | `nights`, `yank`, `remove`, `roster`, `settings` |
//! | when pages are written, and what they say | `pages`, `renderer`, `site` |
//! | what is deleted | `retention`, `prune`, `garbage` |
//! | how damage is found and fixed | `verify`, `recover` |

pub mod answers;
mod batch;
mod cache;
mod commit;
mod contention;
mod error;
mod files;
pub mod format;
mod freshness;
mod garbage;
mod handle;
mod incoming;
mod lease;
mod ledger_file;
mod list_record;
mod lists;
mod mend;
mod mirror;
mod nights;
mod numbering;
mod pages;
mod preflight;
mod provenance;
mod prune;
pub mod publisher;
mod ranking;
mod recover;
mod remove;
mod renderer;
mod required_wheels;
pub mod retention;
mod retire;
mod rollback;
mod seen;
mod settings;
mod shared_night;
mod siblings;
pub mod sign;
pub mod site;
mod snapshot;
mod symbols;
mod transaction;
mod upstream;
mod usable;
pub mod verify;
mod yank;

pub use batch::{Builder, Delivery};
pub use error::Error;
pub use handle::Channel;
pub use incoming::{Batch, Incoming};
pub use lease::{Claim, Lease};
pub use mirror::ForeignNight;
pub use nights::ProposedPin;
pub use numbering::{Numbering, numbering};
pub use provenance::Provenance;
pub use prune::Pruned;
pub use ranking::OutrankedBy;
pub use recover::{Doubt, Fault, Recovery};
pub use remove::Takedown;
pub use renderer::{Rendered, Renderer};
pub use required_wheels::Installing;
pub use retire::ConfigRecipes;
pub use seen::SeenLedgers;
pub use shared_night::SharedNight;
pub use siblings::UpcomingSiblings;
pub use snapshot::Snapshot;
pub use transaction::Sent;
pub use upstream::Refresh;
