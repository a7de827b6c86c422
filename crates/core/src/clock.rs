//! The clock as a trait, so that a test can simulate a year in a second.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};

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
