//! Turns records into answers: a night's current files, its gaps and its state, and the newest file.
//!
//! Nothing here can reach a store, a clock or a config. The indexes, `latest/`, the pages, the commands,
//! retention and the build cache all ask this module, so that they agree.
//!
//! | question | file |
//! |---|---|
//! | Which files are current, and which is the newest? | `current`, and `records` across nights |
//! | Which files does a new one replace? | `replacement` |
//! | What keeps a night from being complete? | `gaps`, from `expected` and `unresolved` |
//! | Is it complete, failed or unfinished? | `state` |

mod current;
mod environment;
mod expected;
mod family;
mod gaps;
mod records;
mod replacement;
mod resolver;
mod state;
mod unresolved;

pub use current::Rank;
pub(crate) use current::pointed_at;
pub(crate) use environment::Python;
pub(crate) use expected::{Awaited, expect_regular_uploads};
pub(crate) use gaps::{gaps, unrecorded_gaps};
pub use records::{Records, files_of_night, installable_files};
pub(crate) use replacement::NewBuild;
