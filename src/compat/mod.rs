//! The paths, types and signatures of release 0.1.0, for the programs that were written against it.
//!
//! Nothing else in the crate imports this module, and nothing new is added to it.

pub mod archive;
mod channel;
mod model;
mod package;
mod site;
pub(crate) mod store;

pub use crate::inspect::{audit, binary, facts as survey};
pub use crate::ops::{client, daemon, notify, serve};
pub use crate::project::schedule;
pub use crate::support::{http, process};

/// publish.toml and recipes.
pub mod config {
    pub use crate::project::*;
}

/// Downloads that a recipe pins by digest.
pub mod fetch {
    pub use crate::source::fetch::*;
}

/// Publishing a night.
pub mod pipeline {
    pub use crate::ops::*;
}

/// The jobs of a config.
pub mod plan {
    pub use crate::planner::*;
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

/// Where steps run.
pub mod runner {
    pub use crate::runners::*;
}

/// minisign signatures.
pub mod sign {
    pub use crate::channel::sign::*;
}

/// Checking a channel.
pub mod verify {
    pub use crate::channel::verify::*;
}
