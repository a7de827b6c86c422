//! Time as a value, so that a test can run a year in a second.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};

pub type Timestamp = DateTime<Utc>;

/// The wall clock, which can step in either direction.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    fn sleep(&self, duration: Duration);
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Utc::now().trunc_subsecs(3)
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}
