//! Builds the responses that carry an object's bytes, or a range of them.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use nightwheel_core::Key;
use nightwheel_store::{Error, Spool, Store};

use super::request::ByteRange;

/// A client that has stopped reading holds one chunk in memory.
const CHUNK_SIZE: usize = 64 << 10;

/// A mutable object of this size or more is streamed, unless it is HTML.
const MAX_SPOOLED_SIZE: u64 = 64 << 20;

/// An object that the store was found to have.
pub(super) struct Object<'a> {
    pub(super) store: &'a (dyn Store + 'static),
    pub(super) key: &'a Key,
    pub(super) size: u64,
}

impl Object<'_> {
    /// Returns the response with the whole object.
    pub(super) fn whole(&self, method: &Method) -> Result<Response, Error> {
        let is_page =
            self.key.content_type().starts_with("text/html") || self.size < MAX_SPOOLED_SIZE;
        if self.key.is_immutable() || !is_page {
            return self.slice(method, 0, self.size);
        }
        // A page may have been replaced since its size was read, so it is read first and measured again.
        Ok(match self.store.get_spool(self.key)? {
            Some(spool) => spooled(&spool),
            None => StatusCode::NOT_FOUND.into_response(),
        })
    }

    /// Returns the response with a range of the object.
    pub(super) fn range(&self, method: &Method, range: ByteRange) -> Result<Response, Error> {
        let ByteRange { first, last } = range;
        let size = self.size;
        if first >= size {
            let headers = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, headers).into_response());
        }
        let content_range = format!("bytes {first}-{last}/{size}");
        let headers = [(header::CONTENT_RANGE, content_range)];
        let body = self.slice(method, first, last + 1 - first)?;
        Ok((StatusCode::PARTIAL_CONTENT, headers, body).into_response())
    }

    fn slice(&self, method: &Method, offset: u64, length: u64) -> Result<Response, Error> {
        let mut body = Body::empty();
        if method != Method::HEAD
            && let Some(reader) = self.store.open(self.key, offset)?
        {
            body = stream(reader.take(length));
        }
        Ok(([(header::CONTENT_LENGTH, length)], body).into_response())
    }
}

/// Returns the response with a spool's bytes.
pub(super) fn spooled(spool: &Spool) -> Response {
    let headers = [(header::CONTENT_LENGTH, spool.size)];
    (headers, stream(spool.reader())).into_response()
}

/// Streams a reader as fast as the client reads, with no thread while it waits. If the reader fails, the
/// body falls short of its `Content-Length`, which closes the connection.
fn stream(reader: impl Read + Send + 'static) -> Body {
    Body::from_stream(futures::stream::try_unfold(reader, async |mut reader| {
        let read = move || -> io::Result<_> {
            let mut chunk = Vec::with_capacity(CHUNK_SIZE);
            (&mut reader)
                .take(CHUNK_SIZE as u64)
                .read_to_end(&mut chunk)?;
            Ok((!chunk.is_empty()).then_some((chunk, reader)))
        };
        tokio::task::spawn_blocking(read).await?
    }))
}
