//! Waits for async requests and bodies, on the one Tokio runtime that all buckets share.
//!
//! Tokio panics if this is called from async code. Use `tokio::task::spawn_blocking` there.

use std::fmt::Display;
use std::io::{self, Read};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::future::{Either, select};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use nightwheel_core::Cancel;
use nightwheel_core::http::IDLE_TIMEOUT;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::error::{CANCELLED, Error};
use crate::store::Body;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How long a thread that cannot be interrupted, as in a DNS lookup, may delay the shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

static RUNTIME: SharedRuntime = SharedRuntime::new();

pub(super) fn runtime() -> io::Result<Arc<Runtime>> {
    RUNTIME.get()
}

/// Closes every connection to a bucket, and waits for the threads that served them to end.
///
/// Call this before the process exits. Windows kills the remaining threads wherever they are, and
/// under Wine the exit hangs for ever if one of them was just closing a socket.
pub fn close_connections() {
    RUNTIME.shut_down();
}

/// A runtime that starts when it is first needed.
struct SharedRuntime(Mutex<Option<Arc<Runtime>>>);

impl SharedRuntime {
    const fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn get(&self) -> io::Result<Arc<Runtime>> {
        let mut running = self.0.lock();
        if let Some(runtime) = &*running {
            return Ok(runtime.clone());
        }
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_all().build()?;
        Ok(running.insert(Arc::new(runtime)).clone())
    }

    /// Leaves the runtime running if another thread still uses it, because Tokio would panic there.
    fn shut_down(&self) {
        let mut running = self.0.lock();
        match running.take().map(Arc::try_unwrap) {
            Some(Ok(unused)) => unused.shutdown_timeout(SHUTDOWN_TIMEOUT),
            Some(Err(in_use)) => *running = Some(in_use),
            None => {}
        }
    }
}

/// Runs `work` on this thread. If `cancel` is cancelled first, it is dropped and the result is `None`.
fn run<T>(cancel: &Cancel, work: impl Future<Output = T>) -> io::Result<Option<T>> {
    let cancelled = pin!(async {
        while !cancel.is_cancelled() {
            tokio::time::sleep(CANCEL_POLL_INTERVAL).await;
        }
    });
    // The libraries' futures are large, so they are boxed to spare the stack.
    match runtime()?.block_on(select(cancelled, Box::pin(work))) {
        Either::Left(_) => Ok(None),
        Either::Right((value, _)) => Ok(Some(value)),
    }
}

/// Waits for a request about `key`, or for the cancellation, which is an error.
pub(super) fn wait<T>(
    cancel: &Cancel,
    key: impl Display,
    request: impl Future<Output = T>,
) -> Result<T, Error> {
    run(cancel, request)?.ok_or_else(|| Error::unreachable(key, CANCELLED))
}

/// Turns a response's body into a blocking reader. A read fails if no bytes arrive for
/// [`IDLE_TIMEOUT`], or once `cancel` is cancelled.
pub(super) fn blocking_body<E: std::error::Error + Send + Sync + 'static>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    cancel: &Cancel,
) -> Body {
    Box::new(BlockingBody {
        chunks: chunks.map_err(io::Error::other).fuse().boxed(),
        unread: Bytes::new(),
        cancel: cancel.clone(),
        _runtime: RUNTIME.0.lock().clone(),
    })
}

struct BlockingBody {
    chunks: BoxStream<'static, io::Result<Bytes>>,
    /// What has arrived and has not been read yet.
    unread: Bytes,
    cancel: Cancel,
    /// Keeps the runtime that feeds `chunks` from being shut down between two reads.
    _runtime: Option<Arc<Runtime>>,
}

impl Read for BlockingBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let next = async { tokio::time::timeout(IDLE_TIMEOUT, self.chunks.next()).await };
            let in_time = run(&self.cancel, next)?.ok_or_else(|| io::Error::other(CANCELLED))?;
            match in_time? {
                Some(chunk) => self.unread = chunk?,
                None => return Ok(0),
            }
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;

    #[test]
    fn a_shutdown_drops_the_tasks_once_nobody_uses_the_runtime() {
        let shared = SharedRuntime::new();
        let connection = Arc::new(());
        let (runtime, held) = (shared.get().unwrap(), connection.clone());
        runtime.spawn(async move {
            std::future::pending::<()>().await;
            drop(held);
        });

        shared.shut_down();
        assert_eq!(Arc::strong_count(&connection), 2);

        drop(runtime);
        shared.shut_down();
        assert_eq!(Arc::strong_count(&connection), 1);
    }

    #[test]
    fn a_body_that_stalls_is_given_up_at_the_cancellation() {
        let first = stream::iter([Ok::<_, io::Error>(Bytes::from("abc"))]);
        let cancel = Cancel::default();
        let mut body = blocking_body(first.chain(stream::pending()), &cancel);
        assert_eq!(body.read(&mut [0; 8]).unwrap(), 3);
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            cancel.cancel();
        });
        assert_eq!(body.read(&mut [0; 8]).unwrap_err().to_string(), CANCELLED);
    }
}
