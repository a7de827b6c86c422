//! Serves a channel over HTTP, read-only.

mod body;
mod request;
mod route;
mod server;

pub use server::{Server, serve};
