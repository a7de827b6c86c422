//! Turns records into answers: a night's current files, its gaps and its state, and the newest file.
//!
//! Nothing here can reach a store, a clock or a config. The indexes, `latest/`, the pages, the commands,
//! retention and the build cache all ask this module, so that they agree.
//!
//! | question | file |
//! |---|---|
//! | Which files are current, and which is the newest? | `current`, and `records` across nights |
//! | Which files does a new one replace? | `replacement` |
//! | Which name does a new file get, and will installers prefer it? | `numbering`, `ranking` |
//! | Which files have expired? | `retention` |
//! | What keeps a night from being complete? | `completeness` |
//! | Is it complete, failed or unfinished? | `state` |

pub(crate) mod completeness;
mod current;
pub(crate) mod numbering;
pub(crate) mod ranking;
mod records;
mod replacement;
pub mod retention;
mod state;

pub(crate) use completeness::environment::Python;
pub(crate) use completeness::expected::{Awaited, expect_regular_uploads};
pub(crate) use completeness::gaps::{gaps, unrecorded_gaps};
pub use current::Rank;
pub(crate) use current::pointed_at;
pub use records::{Records, files_of_night, installable_files};
pub(crate) use replacement::NewBuild;
