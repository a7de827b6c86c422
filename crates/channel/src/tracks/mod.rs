//! A channel's tracks. Each is a whole channel of its own, in the folder `tracks/NAME/`.
//!
//! The main channel's ledger names the tracks that last, and its front page links to them. The previews are in
//! `tracks/previews.json` instead, so that writing one changes nothing of the main channel.
//!
//! `list` keeps those two lists, `expiry` finds and deletes the previews that have expired, and `erase` takes one channel down.
//! `pushes` has what a new commit does to a preview.

mod erase;
mod expiry;
mod list;
mod pushes;

pub use list::Tracks;
