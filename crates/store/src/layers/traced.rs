//! A layer that reports each request to `tracing`, for `-vv` and `RUST_LOG`.

use std::time::Instant;

use super::layer::{Middleware, Request, Response};
use crate::Error;

/// Opens a debug span for each request, and ends it with an event for the outcome and duration.
pub(crate) struct Traced;

impl Middleware for Traced {
    fn call<T: Response>(
        &self,
        request: &Request<'_>,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let span = tracing::debug_span!("store", operation = %request.operation, key = request.key);
        if span.is_disabled() {
            return send();
        }
        let _entered = span.enter();
        let start = Instant::now();
        let result = send();
        let outcome = match &result {
            Ok(response) => response.outcome(),
            Err(error) => kind(error),
        };
        tracing::debug!(outcome, duration = ?start.elapsed(), "request finished");
        result
    }
}

/// Only the kind of an error is logged. Its text comes from a server, which could echo credentials.
fn kind(error: &Error) -> &'static str {
    match error {
        Error::Io(_) => "I/O error",
        Error::NoBucket { .. } => "no bucket",
        Error::Denied { .. } => "denied",
        Error::Rejected { .. } => "rejected",
        Error::Unreachable { .. } => "unreachable",
        Error::Damaged { .. } => "damaged",
        Error::Missing { .. } => "missing",
        Error::ReadOnly => "read-only",
        Error::Http(_) => "HTTP error",
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::{Condition, Location};
    use nightwheel_core::Key;

    #[test]
    fn a_request_is_logged_with_its_key_and_outcome_but_not_its_body() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_writer(Arc::new(std::fs::File::create(&log).unwrap()))
            .finish();
        // While there is only one subscriber, `tracing` lets another test's thread turn a span off for all threads.
        let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        let store = Location::Folder(folder.path().into()).open().unwrap();
        tracing::subscriber::with_default(subscriber, || {
            for body in [b"first body", b"other body"] {
                store.put(&Key::ledger(), body, &Condition::Absent).unwrap();
            }
        });
        let log = std::fs::read_to_string(log).unwrap();
        assert!(log.contains(r#"store{operation=put key="ledger.json"}"#));
        assert!(log.contains(r#"outcome="ok""#) && log.contains(r#"outcome="conflict""#));
        assert!(!log.contains("body"));
    }
}
