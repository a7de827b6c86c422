//! The one backoff policy, for everything that is retried after a transient failure.
//!
//! Retries must not nest, because their tries would multiply. So a retry loop only calls functions
//! that send a request once, and those have names that end in `_once` where both kinds exist.

use std::time::Duration;

/// How often an HTTP request is tried, counting the first try.
pub const MAX_TRIES: u32 = 5;

const FIRST_DELAY_MS: u64 = 100;
const MAX_DOUBLINGS: u32 = 6;

/// Returns how long to wait before a retry, given the number of `failures` before the latest one.
///
/// The limit starts at 100 ms and doubles up to 6.4 s. The delay is random, between half of the
/// limit and all of it, so that writers that conflicted do not all retry at once.
pub fn backoff(failures: u32) -> Duration {
    let limit = FIRST_DELAY_MS << failures.min(MAX_DOUBLINGS);
    Duration::from_millis(fastrand::u64(limit / 2..=limit))
}

/// Returns the delays between `max_tries` tries, which is what `backon` takes as a policy.
pub fn delays(max_tries: u32) -> impl backon::Backoff {
    (0..max_tries.saturating_sub(1)).map(backoff)
}

/// Logs a retry, for `backon`'s `notify`. The error is left out, because it may show a URL whose
/// path is a secret, as a webhook's is.
pub fn log<E>(_error: &E, delay: Duration) {
    tracing::debug!(?delay, "retrying after a transient failure");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_limit() {
        for (failures, limit) in [(0, 100), (1, 200), (6, 6400), (u32::MAX, 6400)] {
            for _ in 0..100 {
                assert!((limit / 2..=limit).contains(&backoff(failures).as_millis()));
            }
        }
    }

    #[test]
    fn there_is_no_delay_after_the_last_try() {
        assert_eq!(delays(5).count(), 4);
        assert_eq!(delays(1).count(), 0);
    }
}
