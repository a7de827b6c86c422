//! The steps that nightwheel adds to a suite that has `install = true`, so that it tests what a user gets.
//!
//! They are Python scripts, because only the suite's own Python can say which wheel fits it. The first step
//! installs the wheels, with a guard that keeps their source from being imported. The last one imports them.

mod steps;

pub(super) use steps::{Harness, Remarks, Settings};
