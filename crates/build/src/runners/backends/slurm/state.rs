//! What the controller says about a batch job.

/// The reasons for which a job waits for ever, because it asks for more than it may have.
const HOPELESS_REASONS: [&str; 7] = [
    "AccountNotAllowed",
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "PartitionConfig",
    "PartitionNodeLimit",
    "QOSNotAllowed",
];

pub(super) struct Status {
    pub(super) state: State,
    pub(super) partition: String,
    /// Why it waits, as squeue(1) names that.
    pub(super) reason: String,
}

impl Status {
    /// Whether the job asks for more time than its partition allows.
    pub(super) fn is_too_long(&self) -> bool {
        self.reason == "PartitionTimeLimit"
    }

    /// Whether waiting cannot help. Limits for one job have names such as `QOSMaxWallDurationPerJobLimit`.
    pub(super) fn can_never_start(&self) -> bool {
        HOPELESS_REASONS.contains(&self.reason.as_str()) || self.reason.contains("PerJob")
    }
}

/// The states of a batch job, as squeue(1) names them.
#[derive(Debug, Clone, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum State {
    Pending,
    Configuring,
    ResvDelHold,
    RequeueHold,
    Running,
    Completing,
    Suspended,
    Stopped,
    Resizing,
    Signaling,
    StageOut,
    Completed,
    Failed,
    Timeout,
    Deadline,
    NodeFail,
    Preempted,
    BootFail,
    Requeued,
    /// The controller no longer knows the job, as happens a few minutes after its end.
    #[strum(serialize = "")]
    Forgotten,
    /// Any other way to end, such as `CANCELLED` or `OUT_OF_MEMORY`.
    #[strum(default)]
    Other(String),
}

impl State {
    pub(super) fn is_queued(&self) -> bool {
        use State::{Configuring, Pending, RequeueHold, ResvDelHold};
        matches!(self, Pending | Configuring | ResvDelHold | RequeueHold)
    }

    pub(super) fn is_active(&self) -> bool {
        use State::{Completing, Resizing, Running, Signaling, StageOut, Stopped, Suspended};
        matches!(
            self,
            Running | Completing | Suspended | Stopped | Resizing | Signaling | StageOut
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_is_not_listed_ends_the_job_and_keeps_its_name() {
        assert!(State::from("RESV_DEL_HOLD").is_queued());
        assert!(State::from("STAGE_OUT").is_active());
        let unlisted = State::from("OUT_OF_MEMORY");
        assert!(!unlisted.is_queued() && !unlisted.is_active());
        assert_eq!(unlisted.to_string(), "OUT_OF_MEMORY");
    }
}
