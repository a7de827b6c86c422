//! Decides what a night does. It runs nothing and reads no store.

mod collisions;
mod job;
mod job_names;
mod matrix;
mod placement;
mod plan;
mod recipe_jobs;
mod recipe_order;
mod secrets;
mod warnings;

pub use job::{Job, Suite};
pub use job_names::numbered;
pub use placement::Fleet;
pub use plan::Plan;
