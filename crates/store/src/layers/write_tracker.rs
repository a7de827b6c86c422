//! A layer that remembers whether the store may have been changed, which decides the exit code.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nightwheel_core::Key;

use super::layer::{Middleware, Request, Response};
use crate::Error;

/// Records whether anything but a probe may have been written. Clones share the record.
#[derive(Clone, Default)]
pub struct WriteTracker(Arc<AtomicBool>);

impl Middleware for WriteTracker {
    fn may_have_written(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    fn call<T: Response>(
        &self,
        request: &Request<'_>,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = send();
        // After any other error, the write may have taken effect.
        let was_refused = matches!(
            result,
            Err(Error::Denied { .. } | Error::NoBucket { .. } | Error::ReadOnly)
        );
        if request.operation.is_write() && !was_refused && !request.key.starts_with(Key::PROBES) {
            self.0.store(true, Ordering::SeqCst);
        }
        result
    }
}
