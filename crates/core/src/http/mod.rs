//! HTTP: requests that time out and retry, downloads that resume, and a minimal server.

mod client;
mod download;
mod error;
pub mod ranged;
mod server;

pub use client::Http;
pub use client::{IDLE_TIMEOUT, Throttle, header_text};
pub use client::{add_login_from_netrc, set_login};
pub use download::{Expected, download, download_if_matching};
pub use error::{Error, redact, with_causes};
pub use server::raise_file_limit;
pub use server::serve;

pub use crate::retry::backoff;
