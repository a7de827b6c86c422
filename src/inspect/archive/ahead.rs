//! Reads ahead on a thread of its own, so that one large member keeps two cores busy: one inflates, and one hashes.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use crate::model::BestEffort;

const BLOCK: usize = 1 << 18;
const BLOCKS_AHEAD: usize = 4;

struct Ahead {
    full: Receiver<io::Result<Vec<u8>>>,
    used: Sender<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
    is_at_end: bool,
}

/// The same bytes as `source`, and then its error if it has one. The thread ends when the result is dropped.
pub(super) fn read_ahead(mut source: impl Read + Send + 'static) -> io::Result<Box<dyn Read>> {
    let ((sender, full), (used, spare)) = (sync_channel(BLOCKS_AHEAD), channel());
    std::thread::Builder::new().spawn(move || {
        loop {
            let mut block: Vec<u8> = spare.try_recv().unwrap_or_default();
            block.resize(BLOCK, 0);
            let result = source.read(&mut block).map(|count| {
                block.truncate(count);
                block
            });
            let is_last = result.as_ref().map_or(true, Vec::is_empty);
            if sender.send(result).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(Box::new(Ahead {
        full,
        used,
        block: io::Cursor::default(),
        is_at_end: false,
    }))
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && !self.is_at_end {
            // Only an empty block ends the stream. A thread that is gone has failed or panicked.
            let next = self
                .full
                .recv()
                .map_err(|_| io::Error::other("the thread that reads it has failed"))??;
            self.is_at_end = next.is_empty();
            let used = std::mem::replace(&mut self.block, io::Cursor::new(next)).into_inner();
            self.used
                .send(used)
                .best_effort("the thread has read all there is");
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
