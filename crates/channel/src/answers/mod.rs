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
//! | In which order were the commits made that have files? | `commit_order` |
//! | Which files have expired? | `retention` |
//! | What keeps a night from being complete? | `completeness` |
//! | Is it complete, failed or unfinished? | `state` |
//! | Which files does `complete/simple/` list? | `whole_versions` |
//! | Which pages does an alias have? | `aliases` |
//! | Which file does a page offer to which machine? | `offers` |

pub(crate) mod aliases;
mod commit_order;
mod completeness;
mod current;
pub(crate) mod numbering;
pub(crate) mod offers;
pub(crate) mod pinned_by_commit;
pub(crate) mod ranking;
mod records;
mod replacement;
pub mod retention;
mod state;
mod whole_versions;

pub use commit_order::in_commit_order;
pub(crate) use completeness::assess::{assess, unrecorded_gaps};
pub use completeness::environment::{Environment, Python};
pub(crate) use completeness::expected::{Awaited, expect_regular_uploads};
pub use completeness::family::Family;
pub(crate) use current::pointed_at;
pub use current::{Rank, main_line};
pub(crate) use records::carried_files;
pub use records::{Records, files_of_night, installable_files};
pub(crate) use replacement::{NewBuild, is_fix_of};
pub(crate) use whole_versions::WholeVersions;
