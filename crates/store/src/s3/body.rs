//! Converts between the SDK's async bodies and blocking readers.

use std::io::{self, Read, Seek};

use aws_sdk_s3::primitives::ByteStream;
use bytes::{Buf, Bytes};
use nightwheel_core::http::IDLE_TIMEOUT;
use tokio::runtime::Handle;

use crate::spool::Storage;

const FILE_BUFFER_SIZE: usize = 256 << 10;

/// Returns a request body with a spool's bytes. It shares the position of the spool's file.
pub(super) async fn stream_of(storage: &Storage) -> io::Result<ByteStream> {
    match storage {
        Storage::Memory(bytes) => Ok(bytes.clone().into()),
        Storage::Disk(file) => {
            let mut file = file.try_clone()?;
            file.rewind()?;
            ByteStream::read_from()
                .file(file.into())
                .buffer_size(FILE_BUFFER_SIZE)
                .build()
                .await
                .map_err(io::Error::other)
        }
    }
}

/// A response body as a blocking reader. A read fails if no bytes arrive for [`IDLE_TIMEOUT`].
pub(super) struct BlockingBody {
    stream: ByteStream,
    /// What has arrived and has not been read yet.
    unread: Bytes,
    runtime: Handle,
}

impl BlockingBody {
    pub(super) fn new(stream: ByteStream, runtime: Handle) -> Self {
        Self {
            stream,
            unread: Bytes::new(),
            runtime,
        }
    }
}

impl Read for BlockingBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let next = async { tokio::time::timeout(IDLE_TIMEOUT, self.stream.next()).await };
            match self.runtime.block_on(next)? {
                Some(chunk) => self.unread = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
