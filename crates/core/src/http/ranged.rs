//! A file on a server that can be read like a local one, so that a zip reader fetches only what it needs.

use std::io::{self, Read, Seek, SeekFrom};

/// A seek this far forward reads on, because that is quicker than another request.
const MAX_SKIPPED_BYTES: u64 = 256 << 10;
/// The end of the file is read once and kept, because a zip reader goes back and forth in it.
const TAIL_BYTES: u64 = 1 << 20;

/// Streams the file from an offset on, or returns `None` if it does not exist.
pub type Open<'a> = &'a dyn Fn(u64) -> io::Result<Option<Box<dyn Read + Send>>>;

/// A file on a server. It works without ranges too, but then reads the file from its start.
pub struct RangedFile<'a> {
    open: Open<'a>,
    position: u64,
    tail_start: u64,
    tail: Vec<u8>,
    /// The response that is being read, and how far.
    stream: Option<(Box<dyn Read + Send>, u64)>,
}

impl<'a> RangedFile<'a> {
    pub fn new(open: Open<'a>, size: u64) -> io::Result<Self> {
        let mut file = Self {
            open,
            position: 0,
            tail_start: size.saturating_sub(TAIL_BYTES),
            tail: Vec::new(),
            stream: None,
        };
        file.open_at(file.tail_start)?
            .take(TAIL_BYTES)
            .read_to_end(&mut file.tail)?;
        Ok(file)
    }

    fn open_at(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        (self.open)(offset)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Read for RangedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if let Some(offset) = self.position.checked_sub(self.tail_start) {
            let rest = usize::try_from(offset)
                .ok()
                .and_then(|offset| self.tail.get(offset..));
            rest.unwrap_or_default().read(buffer)?
        } else {
            let (mut stream, at) = match self.stream.take() {
                Some((stream, at)) if (at..at + MAX_SKIPPED_BYTES).contains(&self.position) => {
                    (stream, at)
                }
                _ => (self.open_at(self.position)?, self.position),
            };
            io::copy(
                &mut stream.by_ref().take(self.position - at),
                &mut io::sink(),
            )?;
            let count = stream.read(buffer)?;
            self.stream = Some((stream, self.position + count as u64));
            count
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for RangedFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => {
                (self.tail_start + self.tail.len() as u64).checked_add_signed(offset)
            }
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
