//! For tests: a layer that acts as if its process were killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::layer::{Middleware, Request, Response};
use crate::Error;

/// Passes on this many requests, and fails every later one. The count is negative once one has failed.
pub struct Mortal(pub Arc<AtomicI64>);

impl Middleware for Mortal {
    fn call<T: Response>(
        &self,
        _: &Request<'_>,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.0.fetch_sub(1, Ordering::SeqCst) <= 0 {
            return Err(std::io::Error::other("killed").into());
        }
        send()
    }
}
