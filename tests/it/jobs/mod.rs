//! One job: its source, its steps, where they run, and the suites that test what it built.

mod build_cache;
mod build_outputs;
mod containers;
mod installed_suites;
mod recipe_needs;
mod runners;
mod secrets;
mod sources;
mod steps;
mod suites;
mod versions;
mod work_folder;
