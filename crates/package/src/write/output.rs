//! Writes a new file while another thread hashes it.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use nightwheel_core::{Digest, Hashing};

use crate::archive::BUFFER_BYTES;

/// How many blocks the hashing thread may fall behind the writer.
const MAX_QUEUED_BLOCKS: usize = 8;

/// A new file that is hashed while it is written, so that it need not be read again for its digest.
pub(crate) struct HashedFile {
    file: BufWriter<Tee>,
    /// A zip writer asks for the position at each member. Asking the `BufWriter` would flush it each time.
    position: u64,
    hasher: JoinHandle<io::Result<(Digest, u64)>>,
}

/// Writes each block to the file, and sends a copy to the hashing thread.
struct Tee {
    file: fs_err::File,
    /// `None` after a seek, which a zip writer makes to fill in a size. The file is then hashed once it is complete.
    to_hasher: Option<SyncSender<Vec<u8>>>,
}

impl HashedFile {
    /// Creates the file at `path`, replacing one that is there.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(MAX_QUEUED_BLOCKS);
        let tee = Tee {
            file: fs_err::File::create(path)?,
            to_hasher: Some(sender),
        };
        Ok(Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, tee),
            position: 0,
            hasher: std::thread::Builder::new().spawn(move || hash_blocks(blocks))?,
        })
    }

    /// Flushes the file, and returns its digest and size.
    pub(crate) fn finish(self) -> io::Result<(Digest, u64)> {
        let Tee { file, to_hasher } = self
            .file
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        let Some(sender) = to_hasher else {
            return Digest::of_file(file.path());
        };
        drop(sender);
        self.hasher
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn hash_blocks(blocks: Receiver<Vec<u8>>) -> io::Result<(Digest, u64)> {
    let mut hashing = Hashing::new(io::sink());
    for block in blocks {
        hashing.write_all(&block)?;
    }
    Ok(hashing.finish())
}

impl Write for Tee {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        if let Some(sender) = &self.to_hasher {
            let block = bytes[..count].to_vec();
            sender.send(block).map_err(io::Error::other)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Write for HashedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.position += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for HashedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to == SeekFrom::Current(0) || to == SeekFrom::Start(self.position) {
            return Ok(self.position);
        }
        self.file.flush()?;
        let tee = self.file.get_mut();
        let position = tee.file.seek(to)?;
        if position != self.position {
            tee.to_hasher = None;
        }
        self.position = position;
        Ok(position)
    }
}
