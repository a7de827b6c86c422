//! Helpers for streams that can only be read forwards.

use std::io::{self, BufReader, Read};

use nightwheel_core::Cancel;

/// The size of the buffers and blocks in which members are read and written.
pub(super) const BUFFER_BYTES: usize = 1 << 18;

/// Returns a buffer size of at least `minimum` for a stream of `size` bytes. Most members are small, and a
/// full-size buffer for each would waste time.
pub fn buffer_size(size: u64, minimum: usize) -> usize {
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    size.clamp(minimum, BUFFER_BYTES)
}

/// Reads and discards the first `count` bytes of `reader`, and returns it.
pub(super) fn skip<R: Read>(mut reader: R, count: u64) -> io::Result<R> {
    let mut skipped = BufReader::with_capacity(BUFFER_BYTES, (&mut reader).take(count));
    io::copy(&mut skipped, &mut io::sink())?;
    Ok(reader)
}

/// A reader that fails once the run is cancelled.
pub(super) struct Cancellable<'a> {
    pub(super) reader: &'a mut dyn Read,
    pub(super) cancel: &'a Cancel,
}

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() {
            return Err(io::Error::other("the run was told to stop"));
        }
        self.reader.read(buffer)
    }
}
