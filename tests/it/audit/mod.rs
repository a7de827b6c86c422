//! The audit. Most tests compile a small binary that has a fault, and see `inspect` report it.

mod archives;
mod binary_reader;
mod fixtures;
mod hardware;
mod linux;
mod macos;
mod names;
mod ordinary;
mod python;
mod real_wheels;
mod windows;
