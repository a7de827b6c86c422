//! The bodies of the SDK's requests and responses: their source, their digest, and a timeout for when they stall.
//!
//! A request may take any time, as long as bytes keep moving. The SDK's read timeout includes the whole
//! upload, and its stall protection aborts one that is slow but making progress, so neither is used.

use std::io::{self, Read};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use aws_runtime::auth::PayloadSigningOverride;
use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use bytes::Bytes;
use futures::future::{Either, select};
use http_body::{Body, Frame, SizeHint};
use nightwheel_core::Digest;
use tokio::sync::Notify;

use crate::spool::Spool;

/// A body in memory is handed over in pieces of this size, so that its progress can be seen.
const MAX_FRAME: usize = 64 << 10;

tokio::task_local! {
    /// Notified whenever bytes of the current request or its response move.
    static PROGRESS: Arc<Notify>;
}

/// Runs `request`. Returns `None` if no bytes moved for `limit`.
pub(super) async fn unless_idle<T>(limit: Duration, request: impl Future<Output = T>) -> Option<T> {
    let progress = Arc::new(Notify::new());
    let went_idle = async {
        while tokio::time::timeout(limit, progress.notified())
            .await
            .is_ok()
        {}
    };
    let watched = PROGRESS.scope(progress.clone(), request);
    match select(pin!(watched), pin!(went_idle)).await {
        Either::Left((value, _)) => Some(value),
        Either::Right(_) => None,
    }
}

/// Makes every body report its progress to [`unless_idle`].
#[derive(Debug)]
pub(super) struct ReportProgress;

impl Intercept for ReportProgress {
    fn name(&self) -> &'static str {
        "ReportProgress"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        watch(context.request_mut().body_mut());
        Ok(())
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        watch(context.response_mut().body_mut());
        Ok(())
    }
}

/// Replaces `body` with one that reports its progress.
fn watch(body: &mut SdkBody) {
    if body.content_length() != Some(0)
        && let Ok(progress) = PROGRESS.try_with(Arc::clone)
    {
        let inner = std::mem::replace(body, SdkBody::taken());
        *body = SdkBody::from_body_1_x(Watched {
            inner,
            unsent: Bytes::new(),
            progress,
        });
    }
}

/// A body that reports each frame that is taken from it.
struct Watched {
    inner: SdkBody,
    /// The rest of a frame that was longer than [`MAX_FRAME`].
    unsent: Bytes,
    progress: Arc<Notify>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.inner).poll_frame(context)) {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(data) => self.unsent = data,
                    Err(trailers) => return Poll::Ready(Some(Ok(trailers))),
                },
                error_or_end => return Poll::Ready(error_or_end),
            }
        }
        self.progress.notify_one();
        let length = self.unsent.len().min(MAX_FRAME);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        match self.inner.size_hint().exact() {
            Some(rest) => SizeHint::with_exact(rest + self.unsent.len() as u64),
            None => SizeHint::default(),
        }
    }
}

/// Tells the request signer a body's digest, which it would otherwise compute again.
#[derive(Debug)]
pub(super) struct KnownDigest(pub(super) Digest);

impl Intercept for KnownDigest {
    fn name(&self) -> &'static str {
        "KnownDigest"
    }

    fn modify_before_signing(
        &self,
        _: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Self(digest) = self;
        bag.interceptor_state()
            .store_put(PayloadSigningOverride::Precomputed(digest.to_string()));
        Ok(())
    }
}

/// Returns a body with a spool's bytes, which are never all in memory unless they are already.
pub(super) fn stream_of(spool: &Spool) -> ByteStream {
    ByteStream::from_body_1_x(SpoolBody {
        reader: spool.reader(),
        unsent: spool.size,
    })
}

struct SpoolBody<R> {
    reader: R,
    unsent: u64,
}

impl<R: Read + Unpin> Body for SpoolBody<R> {
    type Data = Bytes;
    type Error = io::Error;

    /// The bytes have just been written to memory or to a temporary file, so reading them does not hold up the runtime.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.unsent == 0 {
            return Poll::Ready(None);
        }
        let mut frame = vec![0; MAX_FRAME.min(usize::try_from(self.unsent).unwrap_or(usize::MAX))];
        self.reader.read_exact(&mut frame)?;
        self.unsent -= frame.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(frame.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unsent)
    }
}
