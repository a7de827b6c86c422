//! The one rule by which a request to any store is tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nightwheel_core::retry::{MAX_TRIES, backoff};
use nightwheel_core::{Cancel, Events};

use parking_lot::Mutex;

use crate::error::Error;

/// The pauses between this many tries add up to about half a minute.
const MAX_TRIES_IN_AN_OUTAGE: u32 = 12;

/// How long a request waits in all for a server that throttles it. GitHub's limits last for an hour.
const MAX_WAIT_AS_ASKED: Duration = Duration::from_mins(75);
/// The same if the server does not say for how long.
const MAX_WAIT_UNASKED: Duration = Duration::from_mins(10);
/// The user is told of a pause that the server has asked for, if it is at least this long.
const LONG_PAUSE: Duration = Duration::from_secs(10);

/// The random part of the pause after a request has been throttled is at most two to this power, in seconds.
const MAX_CROWDING: u32 = 6;

/// Repeats requests to one server until they succeed or the run is cancelled.
#[derive(Clone, Default)]
pub(crate) struct Retry {
    pub(crate) cancel: Cancel,
    events: Events,
    /// Rises each time that a request is throttled, and falls when one succeeds after that. Clones share this.
    ///
    /// It outlasts a request, because a writer that loses a race comes back with a new one, to the same crowd.
    crowding: Arc<Mutex<u32>>,
    /// Whether any request has succeeded. Clones share this.
    has_succeeded: Arc<AtomicBool>,
}

impl Retry {
    pub(crate) fn reporting_to(events: Events) -> Self {
        Self {
            events,
            ..Self::default()
        }
    }

    pub(crate) fn cancelled_by(&self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            ..self.clone()
        }
    }

    /// Like [`Self::run`], for a call that may send no request, so that its success does not show that the server works.
    pub(crate) fn run_if_needed<T>(
        &self,
        call: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let has_succeeded = Arc::new(self.has_succeeded.load(Ordering::Relaxed).into());
        Self {
            has_succeeded,
            ..self.clone()
        }
        .run(call)
    }

    /// Returns the pause after a request has been throttled, given what the server has `asked` for.
    ///
    /// Google Cloud takes one write a second to a name, so a shorter pause is of no use. The random
    /// part spreads out the writers that were refused together.
    fn pause_when_throttled(&self, asked: Option<Duration>) -> Duration {
        let mut crowding = self.crowding.lock();
        let spread = Duration::from_secs(1 << *crowding);
        *crowding = (*crowding + 1).min(MAX_CROWDING);
        asked.unwrap_or(Duration::from_secs(1)) + spread.mul_f32(fastrand::f32())
    }

    /// Calls `send` again after an [`Error::Transient`], up to [`MAX_TRIES`] times in all, or more if the server has worked before.
    /// A request that is throttled is limited by time instead.
    ///
    /// The error that it returns is never transient, so retries cannot nest: an operation of several
    /// requests retries each of them with this, and the wrapper then leaves it alone.
    pub(crate) fn run<T>(&self, mut send: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        let (mut failures, mut waited) = (0, Duration::ZERO);
        loop {
            let error = match send() {
                Err(Error::Transient(error)) => *error,
                result => {
                    self.has_succeeded
                        .fetch_or(result.is_ok(), Ordering::Relaxed);
                    if !waited.is_zero() {
                        let mut crowding = self.crowding.lock();
                        *crowding = crowding.saturating_sub(1);
                    }
                    return result;
                }
            };
            if let Error::Throttled { cause, wait, .. } = &error {
                let pause = self.pause_when_throttled(*wait);
                waited += pause;
                if waited > wait.map_or(MAX_WAIT_UNASKED, |_| MAX_WAIT_AS_ASKED) {
                    return Err(error);
                }
                if wait.is_some_and(|wait| wait >= LONG_PAUSE) {
                    let seconds = pause.as_secs();
                    self.events
                        .note(format!("waiting {seconds} seconds for the store: {cause}"));
                }
                tracing::debug!(?pause, "throttled");
                if !self.cancel.wait(pause) {
                    return Err(error);
                }
                continue;
            }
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
