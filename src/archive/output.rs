//! A new file that is hashed as it is written.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use crate::model::{Digest, Hashing};

/// It keeps its own position: a zip writer asks for that at each member, which would empty a plain buffer.
pub struct Output {
    file: BufWriter<fs_err::File>,
    position: u64,
    /// Gone once the writer has gone back, as a zip writer does to fill in a size.
    hashing: Option<Hashing<io::Sink>>,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = BufWriter::with_capacity(1 << 20, fs_err::File::create(path)?);
        Ok(Self { file, position: 0, hashing: Some(Hashing::new(io::sink())) })
    }

    /// The file's digest and size.
    pub fn finish(mut self) -> io::Result<(Digest, u64)> {
        self.file.flush()?;
        self.hashing.map_or_else(|| Digest::of_file(self.file.get_ref().path()), |hashing| Ok(hashing.finish()))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.hashing.iter_mut().try_for_each(|hashing| hashing.write_all(&bytes[..count]))?;
        self.position += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to != SeekFrom::Current(0) {
            let before = self.position;
            if to != SeekFrom::Start(before) {
                self.position = self.file.seek(to)?;
            }
            self.hashing.take_if(|_| self.position != before);
        }
        Ok(self.position)
    }
}
