//! A buffer that spills to a temporary file, for objects that may be too large for memory, such as
//! an old project's file list or its index page.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use nightwheel_core::{Digest, Hashing};
use parking_lot::Mutex;

const BUFFER_SIZE: usize = 64 << 10;

/// Immutable bytes and their digest. Up to 1 MiB is held in memory, and more in an unnamed
/// temporary file. Clones share the bytes.
#[derive(Clone)]
pub struct Spool {
    storage: Arc<Mutex<Storage>>,
    /// The SHA-256 of the bytes.
    pub digest: Digest,
    /// Their number.
    pub size: u64,
    /// The `Content-Type` to store them with, if that is not the one that their key calls for.
    pub content_type: Option<&'static str>,
}

/// Where a spool's bytes are.
enum Storage {
    Memory(Vec<u8>),
    Disk(File),
}

impl Spool {
    pub const MAX_IN_MEMORY: usize = 1 << 20;

    /// Makes a spool of all that `write` writes.
    pub fn fill<E: From<io::Error>>(
        write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut storage = Storage::Memory(Vec::new());
        let mut writer = BufWriter::with_capacity(BUFFER_SIZE, Hashing::new(&mut storage));
        write(&mut writer)?;
        let (digest, size) = writer
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .finish();
        Ok(Self {
            storage: Arc::new(Mutex::new(storage)),
            digest,
            size,
            content_type: None,
        })
    }

    /// Returns a reader at the first byte. Each reader has a position of its own.
    pub fn reader(&self) -> io::BufReader<impl Read + Seek + Send + Sync + use<>> {
        let reader = Reader {
            spool: self.clone(),
            position: 0,
        };
        io::BufReader::with_capacity(BUFFER_SIZE, reader)
    }

    /// Copies all the bytes into memory.
    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader().read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl From<Vec<u8>> for Spool {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            content_type: None,
            storage: Arc::new(Mutex::new(Storage::Memory(bytes))),
        }
    }
}

impl From<String> for Spool {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl Write for Storage {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // If no temporary file can be made, as in a read-only container, the bytes stay in memory.
        if let Self::Memory(held) = self
            && held.len() + bytes.len() > Spool::MAX_IN_MEMORY
            && let Ok(mut file) = tempfile::tempfile()
        {
            file.write_all(held).map_err(|error| explain(&error))?;
            *self = Self::Disk(file);
        }
        match self {
            Self::Memory(held) => held.write(bytes),
            Self::Disk(file) => file.write(bytes).map_err(|error| explain(&error)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Names the temporary folder, so that the failure is not taken for the store's.
fn explain(error: &io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot write to `{}`, which `TMPDIR` can move: {error}",
        std::env::temp_dir().display()
    ))
}

struct Reader {
    spool: Spool,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut *self.spool.storage.lock() {
            Storage::Memory(held) => {
                let start = usize::try_from(self.position).unwrap_or(usize::MAX);
                held.get(start..).unwrap_or_default().read(buffer)?
            }
            Storage::Disk(file) => {
                file.seek(SeekFrom::Start(self.position))?;
                file.read(buffer)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.spool.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
