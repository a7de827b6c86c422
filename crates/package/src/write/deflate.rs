//! Compresses with deflate on all cores, for gzip files and for the large members of zip files.
//!
//! As in pigz, the input is cut into blocks, and each has the end of the block before as its dictionary.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::mpsc::{Receiver, TryRecvError, channel};

use flate2::{Compress, Compression, Crc, FlushCompress};

use crate::archive::{BUFFER_BYTES, Member};

/// The size is fixed, so that the output does not depend on the number of cores.
const BLOCK_BYTES: usize = 1 << 20;
/// How far back deflate can refer.
const DICTIONARY_BYTES: usize = 32 << 10;
/// This bounds memory: each thread has two blocks under way.
const MAX_THREADS: usize = 16;
const LEVEL: u32 = 6;

/// A writer that makes one deflate stream.
struct ParallelDeflate<W> {
    output: W,
    block: Vec<u8>,
    dictionary: Vec<u8>,
    /// The blocks that are being compressed, oldest first.
    under_way: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: Crc,
}

impl<W: Write> ParallelDeflate<W> {
    fn new(output: W) -> Self {
        Self {
            output,
            block: Vec::with_capacity(BLOCK_BYTES),
            dictionary: Vec::new(),
            under_way: VecDeque::new(),
            crc: Crc::new(),
        }
    }

    fn start_block(&mut self, flush: FlushCompress) -> io::Result<()> {
        if self.under_way.len() >= 2 * rayon::current_num_threads().min(MAX_THREADS) {
            self.write_oldest()?;
        }
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        let end = block[block.len().saturating_sub(DICTIONARY_BYTES)..].to_vec();
        let dictionary = std::mem::replace(&mut self.dictionary, end);
        self.crc.update(&block);
        let (sender, receiver) = channel();
        // Nobody receives the block if the writer has failed meanwhile.
        rayon::spawn_fifo(move || drop(sender.send(compress(&block, &dictionary, flush))));
        self.under_way.push_back(receiver);
        Ok(())
    }

    fn write_oldest(&mut self) -> io::Result<()> {
        let Some(receiver) = self.under_way.pop_front() else {
            return Ok(());
        };
        let compressed = loop {
            match receiver.try_recv() {
                Ok(compressed) => break compressed,
                // On one of rayon's own threads, waiting could block the very thread that has the block in its queue.
                Err(TryRecvError::Empty) if rayon::yield_now() == Some(rayon::Yield::Executed) => {}
                Err(_) => break receiver.recv().map_err(io::Error::other)?,
            }
        };
        self.output.write_all(&compressed?)
    }

    /// Ends the stream, and returns the checksum of the bytes before they were compressed.
    fn finish(mut self) -> io::Result<(W, Crc)> {
        self.start_block(FlushCompress::Finish)?;
        while !self.under_way.is_empty() {
            self.write_oldest()?;
        }
        Ok((self.output, self.crc))
    }
}

impl<W: Write> Write for ParallelDeflate<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full block waits for the next byte, because the last block is ended in another way.
        if self.block.len() == BLOCK_BYTES && !bytes.is_empty() {
            self.start_block(FlushCompress::Sync)?;
        }
        let count = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Does not end the block, which would change the output.
    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// Makes a new compressor for each block, so that the output does not depend on what the thread did before.
fn compress(block: &[u8], dictionary: &[u8], flush: FlushCompress) -> io::Result<Vec<u8>> {
    let mut compressor = Compress::new(Compression::new(LEVEL), false);
    if !dictionary.is_empty() {
        compressor.set_dictionary(dictionary)?;
    }
    // Deflate adds far less than this to bytes that it cannot compress.
    let mut output = Vec::with_capacity(block.len() + block.len() / 8 + 128);
    compressor.compress_vec(block, &mut output, flush)?;
    if output.len() == output.capacity() {
        return Err(io::Error::other("a compressed block outgrew its buffer"));
    }
    Ok(output)
}

/// A writer that makes a gzip file, as <https://www.rfc-editor.org/rfc/rfc1952> specifies it.
pub(super) struct ParallelGzip<W>(ParallelDeflate<W>);

impl<W: Write> ParallelGzip<W> {
    pub(super) fn new(mut output: W) -> io::Result<Self> {
        /// The signature, the deflate method, no flags, no time, and an unknown system.
        const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
        output.write_all(&HEADER)?;
        Ok(Self(ParallelDeflate::new(output)))
    }

    pub(super) fn finish(self) -> io::Result<W> {
        let (mut output, crc) = self.0.finish()?;
        output.write_all(&crc.sum().to_le_bytes())?;
        output.write_all(&crc.amount().to_le_bytes())?;
        Ok(output)
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A file that holds one deflate stream.
pub(crate) struct Deflated {
    pub(crate) file: File,
    /// The checksum of the bytes before they were compressed.
    pub(crate) crc32: u32,
}

impl Deflated {
    /// Compresses into the empty file `scratch`.
    pub(super) fn in_parallel(content: &mut impl Read, scratch: File) -> io::Result<Self> {
        let mut writer = ParallelDeflate::new(scratch);
        io::copy(content, &mut writer)?;
        let (file, crc) = writer.finish()?;
        Ok(Self {
            file,
            crc32: crc.sum(),
        })
    }

    /// Returns a member of under 4 GiB as a zip file stores it: a local header, and then the stream.
    ///
    /// The `zip` crate takes bytes that are already compressed only as an entry to copy.
    pub(super) fn into_zip_entry(mut self, member: &Member) -> io::Result<impl Read + use<>> {
        /// The signature, version 2.0 on Unix, the flag for a UTF-8 name, the deflate method, and a placeholder time.
        const LOCAL_HEADER_START: [u8; 14] = [b'P', b'K', 3, 4, 20, 3, 0, 8, 8, 0, 0, 0, 0x21, 0];
        const NO_EXTRA_FIELD: [u8; 2] = [0, 0];

        let length = self.file.seek(SeekFrom::End(0))?;
        let compressed_size = u32::try_from(length).map_err(io::Error::other)?;
        let size = u32::try_from(member.size).map_err(io::Error::other)?;
        let name_length = u16::try_from(member.name.len()).map_err(io::Error::other)?;
        let header = [
            &LOCAL_HEADER_START[..],
            &self.crc32.to_le_bytes(),
            &compressed_size.to_le_bytes(),
            &size.to_le_bytes(),
            &name_length.to_le_bytes(),
            &NO_EXTRA_FIELD,
            member.name.as_bytes(),
        ]
        .concat();
        self.file.rewind()?;
        let data = io::BufReader::with_capacity(BUFFER_BYTES, self.file.take(length));
        Ok(io::Cursor::new(header).chain(data))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gzip_on(threads: usize, bytes: &[u8]) -> Vec<u8> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut writer = ParallelGzip::new(Vec::new()).unwrap();
            writer.write_all(bytes).unwrap();
            writer.finish().unwrap()
        })
    }

    #[test]
    fn gzip_is_valid_and_the_same_on_any_number_of_threads() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 3 * BLOCK_BYTES + 1];
        random.fill(&mut bytes[..BLOCK_BYTES + 5000]);
        for size in [0, 1, BLOCK_BYTES, bytes.len()] {
            let compressed = gzip_on(1, &bytes[..size]);
            assert!(compressed == gzip_on(3, &bytes[..size]), "{size}");
            let mut inflated = Vec::new();
            flate2::read::GzDecoder::new(compressed.as_slice())
                .read_to_end(&mut inflated)
                .unwrap();
            assert!(inflated == bytes[..size], "{size}");
        }
    }
}
