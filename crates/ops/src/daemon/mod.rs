//! Publishes on the schedule until it is stopped.

mod monitor;
mod run_loop;
mod service;
mod timetable;

pub use run_loop::{Host, Task, run_loop};
pub use service::{run, timetable};
pub use timetable::Timetable;
