//! Bytes that may be too many to hold in memory, such as an old project's file list or its index page.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::{Digest, Hashing};

/// Bytes and their digest: in memory if they are few, and else in a temporary file that has no name.
#[derive(Clone)]
pub struct Spool {
    place: Arc<Mutex<Place>>,
    pub digest: Digest,
    pub size: u64,
}

pub(super) enum Place {
    Memory(Vec<u8>),
    Disk(File),
}

impl Spool {
    pub const MOST_IN_MEMORY: usize = 1 << 20;

    pub fn fill<E: From<io::Error>>(
        write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut place = Place::Memory(Vec::new());
        let mut writer = BufWriter::with_capacity(1 << 16, Hashing::new(&mut place));
        write(&mut writer)?;
        let (digest, size) = writer
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .finish();
        Ok(Self {
            place: Arc::new(Mutex::new(place)),
            digest,
            size,
        })
    }

    /// Each reader has a position of its own.
    pub fn reader(&self) -> io::BufReader<impl Read + Seek + Send + use<>> {
        io::BufReader::with_capacity(
            1 << 16,
            Reader {
                spool: self.clone(),
                position: 0,
            },
        )
    }

    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader().read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(super) fn place(&self) -> MutexGuard<'_, Place> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Vec<u8>> for Spool {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            place: Arc::new(Mutex::new(Place::Memory(bytes))),
        }
    }
}

impl From<String> for Spool {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl Write for Place {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let explain = |error: io::Error| {
            let folder = std::env::temp_dir();
            io::Error::other(format!(
                "cannot write to `{}`, which `TMPDIR` can move: {error}",
                folder.display()
            ))
        };
        // Where no temporary file can be made, as in a read-only container, the bytes stay in memory.
        if let Self::Memory(held) = self
            && held.len() + bytes.len() > Spool::MOST_IN_MEMORY
            && let Ok(mut file) = tempfile::tempfile()
        {
            file.write_all(held).map_err(explain)?;
            *self = Self::Disk(file);
        }
        match self {
            Self::Memory(held) => held.write(bytes),
            Self::Disk(file) => file.write(bytes).map_err(explain),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader {
    spool: Spool,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut *self.spool.place() {
            Place::Memory(held) => usize::try_from(self.position)
                .ok()
                .and_then(|at| held.get(at..))
                .unwrap_or_default()
                .read(buffer)?,
            Place::Disk(file) => file
                .seek(SeekFrom::Start(self.position))
                .and_then(|_| file.read(buffer))?,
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
