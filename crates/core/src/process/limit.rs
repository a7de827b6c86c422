//! When a program must stop, and how it ended.

use std::fmt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use crate::Cancel;

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// It exited by itself, with this code.
    Code(i32),
    /// It was ended by a signal that nightwheel did not send.
    Killed,
    /// It was stopped at its deadline.
    TimedOut,
    /// It was stopped because the run was cancelled.
    Cancelled,
}

impl Exit {
    /// Whether the program exited with code 0.
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or(Self::Killed, Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Killed => f.write_str("was killed by a signal"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// When a program must stop.
#[derive(Debug, Clone)]
pub struct Limit {
    /// The time at which it times out.
    pub deadline: Instant,
    /// The token that stops it sooner.
    pub cancel: Cancel,
}

impl Limit {
    /// Returns a limit that is reached after `timeout`, or when `cancel` is cancelled.
    pub fn new(timeout: Duration, cancel: &Cancel) -> Self {
        Self {
            deadline: Instant::now() + timeout,
            cancel: cancel.clone(),
        }
    }

    /// Returns why the program must stop now, if it must.
    pub fn reached(&self) -> Option<Exit> {
        if self.cancel.is_cancelled() {
            Some(Exit::Cancelled)
        } else if Instant::now() >= self.deadline {
            Some(Exit::TimedOut)
        } else {
            None
        }
    }
}
