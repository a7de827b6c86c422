//! A new file that another thread hashes as it is written.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use crate::model::{Digest, Hashing};

const BLOCK: usize = 1 << 18;
const BLOCKS_BEHIND: usize = 8;

/// It keeps its own position: a zip writer asks for that at each member, which would empty a plain buffer.
pub struct Output {
    file: BufWriter<Tee>,
    position: u64,
    hasher: JoinHandle<io::Result<(Digest, u64)>>,
}

struct Tee {
    file: fs_err::File,
    /// Gone once the writer has gone back, as a zip writer does to fill in a size. The file is then hashed at the end.
    to_hasher: Option<SyncSender<Vec<u8>>>,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<Self> {
        let (sender, blocks) = sync_channel::<Vec<u8>>(BLOCKS_BEHIND);
        let file = Tee {
            file: fs_err::File::create(path)?,
            to_hasher: Some(sender),
        };
        let hasher = std::thread::Builder::new().spawn(move || {
            let mut hashing = Hashing::new(io::sink());
            blocks
                .iter()
                .try_for_each(|block| hashing.write_all(&block))
                .map(|()| hashing.finish())
        })?;
        Ok(Self {
            file: BufWriter::with_capacity(BLOCK, file),
            position: 0,
            hasher,
        })
    }

    /// The file's digest and size.
    pub fn finish(self) -> io::Result<(Digest, u64)> {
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

impl Write for Tee {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.to_hasher
            .iter()
            .try_for_each(|sender| sender.send(bytes[..count].to_vec()))
            .map_err(io::Error::other)?;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .inspect(|count| self.position += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to != SeekFrom::Current(0) && to != SeekFrom::Start(self.position) {
            self.file.flush()?;
            let (tee, before) = (self.file.get_mut(), self.position);
            self.position = tee.file.seek(to)?;
            tee.to_hasher.take_if(|_| self.position != before);
        }
        Ok(self.position)
    }
}
