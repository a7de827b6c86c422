//! Folders and buckets: what each must do, and what happens when one misbehaves.

mod clouds;
mod filesystem_faults;
mod github;
mod github_faults;
mod other_stores;
mod s3;
mod server_quirks;
mod store_contract;
mod store_faults;
mod store_responses;
