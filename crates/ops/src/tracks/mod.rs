//! Tracks: further channels in one store. `open` turns a track's name into a [`Context`](crate::Context), with which every
//! operation works as it does on the main channel. `upkeep` is what a run does about tracks beside that.

mod open;
pub(crate) mod upkeep;

pub use open::{Lifetime, open_track, unknown_track};
pub use upkeep::{Preview, delete_expired_previews, recover_tracks, set_lifetime};
