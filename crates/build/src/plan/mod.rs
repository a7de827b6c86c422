//! Decides what a night does. It is pure: it runs nothing and reads no store.
//!
//! The recipes expand into a [`Plan`] of every job. A [`PublishRequest`] picks a [`Selection`] of them.
//! With what the channel already has and the pinned sources, that becomes an [`Agenda`], which says which jobs run.
//! Whether a job that runs has to build is for [`Reuse`] to say.

mod agenda;
mod all_jobs;
mod cache_key;
mod decision;
mod job;
mod matrix;
mod mistakes;
mod parts;
mod recipe_jobs;
mod request;
mod reuse;
mod rivals;
mod selection;

pub(crate) use agenda::LastBuild;
pub use agenda::{Agenda, ChannelState, PlannedJob, SourcePins};
pub use all_jobs::{Plan, secrets_in_night_tests};
pub use cache_key::suite_digest;
pub(crate) use cache_key::{CacheKey, SourceDigests, recipe_digest};
pub use decision::{Decision, Obstacle, Reason};
pub use job::Job;
pub(crate) use job::Suite;
pub use parts::{Part, parts};
pub use recipe_jobs::{night_suites, numbered};
pub use request::{CommitChoice, PublishRequest, RequestError};
pub use reuse::{Action, Reuse};
pub(crate) use reuse::{
    BuildTreeFacts, CachedBuild, Comparison, EarlierWork, MachineAnswer, Place, Remark, has_passed,
};
pub use rivals::{SameVersion, rivals};
pub use selection::Selection;
