//! A team keeps its addresses, its bucket and its versions.

mod aliases;
mod in_place;
mod teams;
mod unchanged_siblings;
mod version_formats;
