//! Decides what a night does. It is pure: it runs nothing and reads no store.
//!
//! The recipes expand into a [`Plan`] of every job. A [`PublishRequest`] picks a [`Selection`] of them.
//! With what the channel already has and the pinned sources, that becomes an [`Agenda`].

mod agenda;
mod all_jobs;
mod cache_key;
mod collisions;
mod decision;
mod job;
mod job_names;
mod matrix;
mod parts;
mod recipe_jobs;
mod recipe_order;
mod request;
mod secrets;
mod selection;
mod warnings;

pub use agenda::{Agenda, PlannedJob};
pub use agenda::{ChannelState, LastBuild, SourcePins};
pub use all_jobs::Plan;
pub use cache_key::{CacheKey, SourceDigests, recipe_digest, suite_digest};
pub use decision::{Decision, Obstacle, Reason};
pub use job::{Job, Suite};
pub use job_names::numbered;
pub use parts::{Part, parts};
pub use recipe_jobs::night_suites;
pub use request::PublishRequest;
pub use request::{CommitChoice, RequestError};
pub use secrets::in_night_tests as secrets_in_night_tests;
pub use selection::Selection;
