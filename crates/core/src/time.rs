//! Time as the code sees it: a clock that a test can replace, and the request to stop that a signal or a deadline makes.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};

use crate::BestEffort;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A cancellation token, shared by everything that waits.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<State>);

/// The reasons for which a token can be cancelled. The earliest one counts.
#[derive(Debug, Default)]
struct State {
    requested: OnceLock<Instant>,
    deadline: Option<Instant>,
    parent: Option<Cancel>,
    /// How long after its parent this token is cancelled.
    delay: Duration,
}

impl Cancel {
    /// Cancels this token, its clones, and the tokens that were derived from it.
    pub fn cancel(&self) {
        self.0.requested.get_or_init(Instant::now);
    }

    /// Whether the work should stop.
    pub fn is_cancelled(&self) -> bool {
        self.time().is_some_and(|time| time <= Instant::now())
    }

    /// Waits for `duration`. Returns false if cancelled first.
    pub fn wait(&self, duration: Duration) -> bool {
        let start = Instant::now();
        while !self.is_cancelled() {
            let left = duration.saturating_sub(start.elapsed());
            if left.is_zero() {
                return true;
            }
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
        false
    }

    /// Returns a token that is cancelled with this one, and also once `limit` has passed.
    pub fn with_deadline(&self, limit: Option<Duration>) -> Self {
        let deadline = limit.map(|limit| Instant::now() + limit);
        Self(Arc::new(State {
            deadline,
            parent: Some(self.clone()),
            ..State::default()
        }))
    }

    /// Returns a token that is cancelled `delay` after this one, for the work of shutting down.
    pub fn delayed(&self, delay: Duration) -> Self {
        Self(Arc::new(State {
            delay,
            parent: Some(self.clone()),
            ..State::default()
        }))
    }

    /// Whether this token's own deadline is what cancelled it.
    pub fn deadline_passed(&self) -> bool {
        self.is_cancelled() && self.time() == self.0.deadline
    }

    /// Runs a call that cannot be interrupted, on a thread of its own. Returns `None` if this token
    /// is cancelled first. The thread is then left to finish by itself.
    pub fn race<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        if self.is_cancelled() {
            return None;
        }
        let (sender, receiver) = channel();
        let span = tracing::Span::current();
        let thread = std::thread::spawn(move || {
            sender
                .send(span.in_scope(call))
                .best_effort("the caller has stopped waiting");
        });
        while !self.is_cancelled() {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(value) => return Some(value),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(thread.join().err()?);
                }
            }
        }
        None
    }

    /// When this token was or will be cancelled, as far as is known now.
    fn time(&self) -> Option<Instant> {
        let inherited = self
            .0
            .parent
            .as_ref()
            .and_then(Self::time)
            .map(|time| time + self.0.delay);
        [self.0.requested.get().copied(), self.0.deadline, inherited]
            .into_iter()
            .flatten()
            .min()
    }
}

/// A moment in UTC.
pub type Timestamp = DateTime<Utc>;

/// The wall clock, which can jump forwards or backwards.
pub trait Clock: Send + Sync {
    /// Returns the current time.
    fn now(&self) -> Timestamp;
    /// Blocks the calling thread for `duration`.
    fn sleep(&self, duration: Duration);
}

/// The real clock, to the millisecond.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Utc::now().trunc_subsecs(3)
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn a_deadline_is_told_from_a_request() {
        let signal = Cancel::default();
        let expired = signal.with_deadline(Some(Duration::ZERO));
        let distant = signal.with_deadline(Some(HOUR));
        assert!(expired.deadline_passed() && !distant.is_cancelled() && !signal.is_cancelled());
        signal.cancel();
        assert!(distant.is_cancelled() && !distant.deadline_passed());
        assert!(!signal.delayed(HOUR).is_cancelled());
    }

    #[test]
    fn a_race_gives_up_on_a_call_that_hangs() {
        let (_keep_open, never) = channel::<()>();
        let soon = Cancel::default().with_deadline(Some(Duration::from_millis(10)));
        assert_eq!(soon.race(move || never.recv()), None);
        assert_eq!(Cancel::default().race(|| 7), Some(7));
    }
}
