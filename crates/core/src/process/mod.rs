//! Runs a program so that it ends together with every process that it starts: at a timeout, on
//! cancellation, or when nightwheel itself dies. Also masks secrets in what it prints.

mod capture;
mod git;
mod harmless;
mod limit;
mod mask;
mod run;
#[cfg(unix)]
mod unix;
mod url_secrets;
#[cfg(windows)]
mod windows;

pub use capture::capture_with_input;
pub use capture::{Captured, capture};
pub use git::git;
pub use harmless::{MIN_HIDDEN_LENGTH, has_secret_name, looks_secret, must_be_hidden};
pub use limit::{Exit, Limit};
pub use mask::{Masker, Secrets};
pub use run::run;
pub use url_secrets::secrets_in_urls;
