//! What a night runs apart from its jobs: each recipe's `[[check]]` before them, and the config's `[[test]]` after them.

pub(crate) mod night_test;
pub(crate) mod recipe_check;
