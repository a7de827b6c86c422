//! Retries one request to S3, with the shared backoff and a limit that depends on the failure.
//!
//! The SDK's own retries are turned off. They do not cover a body that breaks off or fails its
//! checksum, and they stop when the SDK's retry quota runs out.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::Retryable;
use nightwheel_core::http::IDLE_TIMEOUT;
use nightwheel_core::retry;

use super::failure::Failure;
use super::idle::unless_idle;

const MAX_TRIES: u32 = 12;
/// For a failure that is more likely a wrong address than an outage.
const MAX_TRIES_IF_ADDRESS_UNSURE: u32 = 5;
/// The SDK renews the credentials or corrects its clock after one such response, if it can at all.
const MAX_TRIES_IF_EXPIRED: u32 = 3;

const MAX_IDLE_TIMEOUT: Duration = IDLE_TIMEOUT.saturating_mul(32);

/// How soon a healthy server responds to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Latency {
    Normal,
    /// Joining or copying parts can take minutes, and not every server sends keep-alives meanwhile.
    /// So the idle timeout doubles each time that it is reached.
    High,
}

/// The retry policy for one server.
#[derive(Default)]
pub(super) struct Retrier {
    has_responded: AtomicBool,
}

impl Retrier {
    /// Calls `request` until it succeeds or has used up its tries.
    pub(super) async fn run<T>(
        &self,
        latency: Latency,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let idle_timeout = Cell::new(IDLE_TIMEOUT);
        let mut tries = 0;
        // The SDK's futures are large, so they are boxed to spare the stack.
        (|| self.try_once(latency, &idle_timeout, Box::pin(request())))
            .retry(retry::delays(MAX_TRIES))
            .when(|failure| {
                tries += 1;
                tries < max_tries(failure, self.has_responded.load(Ordering::Relaxed))
            })
            .notify(|failure, delay| tracing::debug!(?failure, ?delay, "retrying"))
            .await
    }

    async fn try_once<T>(
        &self,
        latency: Latency,
        idle_timeout: &Cell<Duration>,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let timeout = idle_timeout.get();
        let Some(result) = unless_idle(timeout, request).await else {
            if latency == Latency::High {
                idle_timeout.set((timeout * 2).min(MAX_IDLE_TIMEOUT));
            }
            return Err(Failure::NoResponse(format!(
                "the connection was silent for {} seconds",
                timeout.as_secs()
            )));
        };
        if !matches!(result, Err(Failure::NoResponse(_))) {
            self.has_responded.store(true, Ordering::Relaxed);
        }
        result
    }
}

/// How often a request is tried if it fails like this. `has_responded` says whether the server has
/// ever responded to this process.
fn max_tries(failure: &Failure, has_responded: bool) -> u32 {
    match failure {
        Failure::NoResponse(_) if !has_responded => MAX_TRIES_IF_ADDRESS_UNSURE,
        Failure::NotFound(_) => MAX_TRIES_IF_ADDRESS_UNSURE,
        Failure::Transient(_)
        | Failure::Busy(_)
        | Failure::BadChecksum(_)
        | Failure::NoResponse(_) => MAX_TRIES,
        Failure::Expired(_) => MAX_TRIES_IF_EXPIRED,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often a request is sent if it always fails like this.
    fn tries(failure: fn(String) -> Failure) -> u32 {
        let count = Cell::new(0);
        let request = async || -> Result<(), Failure> {
            count.set(count.get() + 1);
            Err(failure(String::new()))
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap();
        let retrier = Retrier::default();
        let result = runtime.block_on(retrier.run(Latency::Normal, request));
        assert_eq!(result, Err(failure(String::new())));
        count.get()
    }

    #[test]
    fn the_number_of_tries_depends_on_the_failure() {
        assert_eq!(tries(Failure::Denied), 1);
        assert_eq!(tries(Failure::Expired), 3);
    }

    #[test]
    fn a_server_that_has_never_responded_gets_fewer_tries() {
        let silence = Failure::NoResponse(String::new());
        assert_eq!(max_tries(&silence, false), 5);
        assert_eq!(max_tries(&silence, true), 12);
    }
}
