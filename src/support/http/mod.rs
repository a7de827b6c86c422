//! HTTP: requests that time out and retry, downloads that resume, and a minimal server.

mod client;
mod download;
mod error;
mod server;

pub use client::Http;
pub(crate) use client::{IDLE_TIMEOUT, Throttle, header_text};
pub use download::download;
pub use error::{Error, redact, with_causes};
pub use server::serve;

pub use super::retry::backoff;
