//! The one way to ignore an error. Clippy refuses a bare `.ok();`, so each use states its reason.

/// Lets a `Result` be dropped on purpose.
pub trait BestEffort {
    /// Ignores an error. `reason` says why that is safe.
    fn best_effort(self, reason: &'static str);
}

impl<T, E: std::fmt::Display> BestEffort for Result<T, E> {
    fn best_effort(self, reason: &'static str) {
        if let Err(error) = self {
            tracing::debug!(%error, reason, "ignored an error");
        }
    }
}
