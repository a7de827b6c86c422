//! Config and recipes: reading them, and those that `init` writes or the repository ships.

mod config;
mod example_recipes;
mod init;
mod sample;
