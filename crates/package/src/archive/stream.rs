//! Readers for streams that can only be read forwards: skipping, cancelling, and reading ahead on another thread.

use std::io::{self, BufReader, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use nightwheel_core::{BestEffort, Cancel};

/// The size of the buffers and blocks in which members are read and written.
pub(crate) const BUFFER_BYTES: usize = 1 << 18;

/// Returns a buffer size of at least `minimum` for a stream of `size` bytes. Most members are small, and a
/// full-size buffer for each would waste time.
pub(crate) fn buffer_size(size: u64, minimum: usize) -> usize {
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

/// How many blocks the thread may read before they are needed.
const MAX_QUEUED_BLOCKS: usize = 4;

struct ReadAhead {
    /// Blocks from the thread. An empty one marks the end of the stream.
    filled: Receiver<io::Result<Vec<u8>>>,
    /// Returns blocks to the thread, so that it need not allocate new ones.
    recycle: Sender<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
    is_at_end: bool,
}

/// Returns a reader with the bytes of `source`, and then its error if it has one. Dropping it ends the thread.
pub(super) fn read_ahead(source: impl Read + Send + 'static) -> io::Result<Box<dyn Read>> {
    let (sender, filled) = sync_channel(MAX_QUEUED_BLOCKS);
    let (recycle, recycled) = channel();
    std::thread::Builder::new().spawn(move || fill_blocks(source, &recycled, &sender))?;
    Ok(Box::new(ReadAhead {
        filled,
        recycle,
        block: io::Cursor::default(),
        is_at_end: false,
    }))
}

/// Sends the blocks of `source` until it ends or fails, or until the reader is dropped.
fn fill_blocks(
    mut source: impl Read,
    recycled: &Receiver<Vec<u8>>,
    filled: &SyncSender<io::Result<Vec<u8>>>,
) {
    loop {
        let mut block = recycled.try_recv().unwrap_or_default();
        block.resize(BUFFER_BYTES, 0);
        let result = source.read(&mut block).map(|count| {
            block.truncate(count);
            block
        });
        let is_last = result.as_ref().map_or(true, Vec::is_empty);
        if filled.send(result).is_err() || is_last {
            return;
        }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && !self.is_at_end {
            // Only an empty block ends the stream. If the thread has gone without sending one, it failed or panicked.
            let next = self
                .filled
                .recv()
                .map_err(|_| io::Error::other("the thread that reads it has failed"))??;
            self.is_at_end = next.is_empty();
            let used = std::mem::replace(&mut self.block, io::Cursor::new(next)).into_inner();
            self.recycle
                .send(used)
                .best_effort("the thread ends once it has read everything");
        }
        self.block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Panics;

    impl Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a bug in a decompressor")
        }
    }

    #[test]
    fn a_panic_is_not_taken_for_the_end_of_the_stream() {
        let mut reader = read_ahead(b"start".as_slice().chain(Panics)).unwrap();
        assert!(reader.read_to_end(&mut Vec::new()).is_err());
    }
}
