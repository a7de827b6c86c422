//! The paths, types and signatures of release 0.1.0, for the programs that were written against it.
//!
//! Nothing else in the crate imports this module, and nothing new is added to it.

pub mod archive;
mod channel;
pub mod config;
pub mod daemon;
mod model;
mod package;
pub mod pipeline;
pub mod plan;
mod recipe;
pub mod runner;
mod store;

pub use crate::inspect::{audit, binary, facts as survey};
pub use crate::ops::{client, notify, serve};
pub use crate::project::schedule;
pub use crate::support::{http, process};

/// Downloads that a recipe pins by digest.
pub mod fetch {
    pub use crate::source::fetch::*;
}

/// The pages of a channel.
pub mod render {
    pub use crate::channel::site::*;
}

/// Which files a channel keeps.
pub mod retention {
    pub use crate::channel::retention::*;
    pub use crate::model::retention::Retention;
}

/// minisign signatures.
pub mod sign {
    pub use crate::channel::sign::*;
}

/// Checking a channel.
pub mod verify {
    pub use crate::channel::verify::*;
}
