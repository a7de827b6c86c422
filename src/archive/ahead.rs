//! Reads ahead on a thread of its own, so that one large member keeps two cores busy: one inflates, and one hashes.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

const BLOCK: usize = 1 << 18;
const BLOCKS_AHEAD: usize = 4;

struct Ahead {
    full: Receiver<io::Result<Vec<u8>>>,
    used: Sender<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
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
    Ok(Box::new(Ahead { full, used, block: io::Cursor::default() }))
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64
            && let Ok(next) = self.full.recv()
        {
            self.used.send(std::mem::replace(&mut self.block, io::Cursor::new(next?)).into_inner()).ok();
        }
        self.block.read(buffer)
    }
}
