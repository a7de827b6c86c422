//! Runs steps as Slurm batch jobs. The work folder must be on a file system that the nodes share.

mod controller;
mod runner;
mod state;

pub(super) use runner::backend;
