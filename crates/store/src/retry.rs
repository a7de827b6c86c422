//! The one rule by which a request to any store is tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nightwheel_core::Cancel;
use nightwheel_core::retry::{MAX_TRIES, backoff};

use crate::error::Error;

/// The pauses between this many tries add up to about half a minute.
const MAX_TRIES_IN_AN_OUTAGE: u32 = 12;

/// Repeats requests to one server until they succeed or the run is cancelled.
#[derive(Clone, Default)]
pub(crate) struct Retry {
    pub(crate) cancel: Cancel,
    /// Whether any request has succeeded. Clones share this.
    has_succeeded: Arc<AtomicBool>,
}

impl Retry {
    pub(crate) fn cancelled_by(&self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            has_succeeded: self.has_succeeded.clone(),
        }
    }

    /// Calls `send` again after an [`Error::Transient`], up to [`MAX_TRIES`] times in all, or more if the server has worked before.
    ///
    /// The error that it returns is never transient, so retries cannot nest: an operation of several
    /// requests retries each of them with this, and the wrapper then leaves it alone.
    pub(crate) fn run<T>(&self, mut send: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        let mut failures = 0;
        loop {
            let error = match send() {
                Err(Error::Transient(error)) => *error,
                result => {
                    self.has_succeeded
                        .fetch_or(result.is_ok(), Ordering::Relaxed);
                    return result;
                }
            };
            // An outage is worth waiting for, but a server that has never worked may be a wrong address.
            let has_worked = self.has_succeeded.load(Ordering::Relaxed);
            let max_tries = if has_worked {
                MAX_TRIES_IN_AN_OUTAGE
            } else {
                MAX_TRIES
            };
            let delay = backoff(failures);
            failures += 1;
            if failures >= max_tries {
                return Err(error);
            }
            tracing::debug!(failure = error.kind(), ?delay, "retrying");
            if !self.cancel.wait(delay) {
                return Err(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how often a request is sent that always fails with `error`, inside two retry loops.
    fn tries(retry: &Retry, error: fn() -> Error) -> u32 {
        let mut count = 0;
        let mut send = || -> Result<(), Error> {
            count += 1;
            Err(error())
        };
        let result = retry.run(|| retry.run(&mut send));
        assert!(matches!(result, Err(Error::ReadOnly)));
        count
    }

    #[test]
    fn only_a_transient_failure_is_retried_and_retries_do_not_nest() {
        assert_eq!(tries(&Retry::default(), || Error::ReadOnly), 1);
        assert_eq!(tries(&Retry::default(), || Error::ReadOnly.transient()), 5);
    }

    #[test]
    fn nothing_is_retried_after_the_cancellation() {
        let retry = Retry::default();
        retry.cancel.cancel();
        assert_eq!(tries(&retry, || Error::ReadOnly.transient()), 1);
    }
}
