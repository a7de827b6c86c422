//! Turns a project's config and recipes into a night's jobs, and runs each of them.
//!
//! [`config`] reads the files, and [`plan`] expands them into jobs and decides which of those run. A [`job`] gets
//! its code from [`source`], and runs its steps on one of the [`runners`].

pub mod config;
pub mod job;
pub mod plan;
pub mod runners;
pub mod source;
mod work_folder;

pub use work_folder::WorkFolder;
