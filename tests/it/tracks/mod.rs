//! Release branches, pull requests and single commits.

mod expiry;
mod fixtures;
mod isolation;
mod lasting;
mod mixed_channels;
mod previews;
mod single_commits;
