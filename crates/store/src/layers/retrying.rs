//! A layer that sends a request again after a transient failure.

use std::time::Duration;

use backon::BlockingRetryable;
use nightwheel_core::retry;

use super::layer::{Middleware, Request, Response};
use crate::Error;

/// Retries with the shared backoff. A body that breaks after [`open`](crate::Store::open)
/// has returned is the caller's to resume.
pub(crate) struct Retrying {
    /// Tests replace this, so that they do not wait.
    sleep: fn(Duration),
}

impl Default for Retrying {
    fn default() -> Self {
        Self {
            sleep: std::thread::sleep,
        }
    }
}

impl Middleware for Retrying {
    fn call<T: Response>(
        &self,
        request: &Request<'_>,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        send.retry(retry::delays(retry::MAX_TRIES))
            .sleep(self.sleep)
            .when(|error| error.is_transient() && request.is_repeatable())
            .notify(retry::log)
            .call()
    }
}

#[cfg(test)]
mod tests {
    use std::fmt;
    use std::io::Read;
    use std::path::Path;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;
    use crate::{Condition, ETag, Entry, Head, Layer, Store, Written};
    use nightwheel_core::{Digest, Key, Timestamp};

    /// An empty store whose first requests fail. Its listings fail after their first entry.
    struct Flaky {
        failures: u32,
        error: fn() -> Error,
        requests: AtomicU32,
    }

    impl Flaky {
        fn respond<T>(&self, value: T) -> Result<T, Error> {
            if self.requests.fetch_add(1, Ordering::SeqCst) < self.failures {
                return Err((self.error)());
            }
            Ok(value)
        }

        fn requests(&self) -> u32 {
            self.requests.load(Ordering::SeqCst)
        }
    }

    impl Store for Flaky {
        fn head(&self, _: &Key) -> Result<Option<Head>, Error> {
            self.respond(None)
        }

        fn get(&self, _: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
            self.respond(None)
        }

        fn open(&self, _: &Key, _: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
            self.respond(None)
        }

        fn put(&self, _: &Key, _: &[u8], _: &Condition) -> Result<Written, Error> {
            self.respond(Written::Done)
        }

        fn put_file(&self, _: &Key, _: &Path, _: Digest) -> Result<(), Error> {
            self.respond(())
        }

        fn copy(&self, _: &Key, _: &Key, _: &Condition) -> Result<Written, Error> {
            self.respond(Written::Done)
        }

        fn delete(&self, _: &Key) -> Result<(), Error> {
            self.respond(())
        }

        fn list(&self, _: &str) -> Result<Vec<Entry>, Error> {
            self.respond(Vec::new())
        }

        fn list_where(&self, _: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
            keep(&Entry {
                key: Key::ledger(),
                modified: Timestamp::UNIX_EPOCH,
            });
            self.respond(Vec::new())
        }

        fn sweep_unfinished(&self, _: Timestamp) -> Result<usize, Error> {
            self.respond(0)
        }
    }

    impl fmt::Display for Flaky {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("flaky")
        }
    }

    fn timeout() -> Error {
        Error::Unreachable {
            key: "key".into(),
            cause: "timeout".into(),
        }
    }

    fn flaky(failures: u32, error: fn() -> Error) -> Arc<Flaky> {
        Arc::new(Flaky {
            failures,
            error,
            requests: AtomicU32::new(0),
        })
    }

    fn retrying(backend: &Arc<Flaky>) -> Arc<dyn Store> {
        Retrying { sleep: drop }.wrap(backend.clone())
    }

    #[test]
    fn a_transient_failure_is_retried_until_the_request_succeeds() {
        let backend = flaky(2, timeout);
        let written = retrying(&backend).put(&Key::ledger(), b"{}", &Condition::Absent);
        assert_eq!(written.unwrap(), Written::Done);
        assert_eq!(backend.requests(), 3);
    }

    #[test]
    fn the_fifth_failure_is_returned() {
        let backend = flaky(u32::MAX, timeout);
        let result = retrying(&backend).list("files/");
        assert!(matches!(result, Err(Error::Unreachable { .. })));
        assert_eq!(backend.requests(), 5);
    }

    #[test]
    fn a_permanent_failure_is_not_retried() {
        let backend = flaky(1, || Error::ReadOnly);
        assert!(retrying(&backend).delete(&Key::ledger()).is_err());
        assert_eq!(backend.requests(), 1);
    }

    #[test]
    fn a_listing_never_shows_an_entry_twice() {
        let backend = flaky(1, timeout);
        assert!(retrying(&backend).list_where("", &|_| true).is_err());
        assert_eq!(backend.requests(), 1);
    }
}
