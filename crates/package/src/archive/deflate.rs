//! Compresses with deflate on all cores, for gzip files and for the large members of zip files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytes::Bytes;
use gzp::deflate::Gzip;
use gzp::par::compress::{ParCompress, ParCompressBuilder};
use gzp::{Compression, FormatSpec, GzpError, ZWriter};

use super::member::Member;
use super::stream::BUFFER_BYTES;

/// Blocks are compressed in parallel. Their size is fixed, so the output does not depend on the number of cores.
const BLOCK_BYTES: usize = 1 << 20;
/// This bounds memory: each thread holds about 5 MiB of blocks.
const MAX_THREADS: usize = 16;

/// Gzip in which each block has the end of the block before as its dictionary, as in pigz. That makes the file
/// smaller, and `gzp` offers it only with a zlib written in C.
#[derive(Debug, Clone, Copy)]
pub(super) struct DictionaryGzip;

impl FormatSpec for DictionaryGzip {
    type C = <Gzip as FormatSpec>::C;
    type Compressor = ();

    fn new() -> Self {
        Self
    }

    fn needs_dict(&self) -> bool {
        true
    }

    fn create_compressor(&self, _: Compression) -> Result<(), GzpError> {
        Ok(())
    }

    /// Makes a new compressor for each block, so that the output does not depend on what the thread did before.
    fn encode(
        &self,
        input: &[u8],
        (): &mut (),
        level: Compression,
        dictionary: Option<&Bytes>,
        is_last: bool,
    ) -> Result<Vec<u8>, GzpError> {
        let mut compressor = Gzip::new().create_compressor(level)?;
        if let Some(dictionary) = dictionary {
            compressor.set_dictionary(dictionary)?;
        }
        Gzip::new().encode(input, &mut compressor, level, None, is_last)
    }

    fn header(&self, level: Compression) -> Vec<u8> {
        Gzip::new().header(level)
    }

    fn footer(&self, check: &Self::C) -> Vec<u8> {
        Gzip::new().footer(check)
    }
}

/// Returns a writer that compresses into `output` with gzip.
pub(super) fn gzip<W: Write + Send + 'static>(
    output: W,
) -> io::Result<ParCompress<'static, DictionaryGzip, W>> {
    let builder = ParCompressBuilder::<DictionaryGzip>::new()
        .compression_level(Compression::new(6))
        .buffer_size(BLOCK_BYTES)
        .and_then(|builder| builder.num_threads(rayon::current_num_threads().min(MAX_THREADS)));
    Ok(builder.map_err(io::Error::other)?.from_writer(output))
}

/// A deflate stream in a part of a file.
pub struct Deflated {
    pub file: File,
    pub range: Range<u64>,
    /// The checksum of the bytes before they were compressed.
    pub crc32: u32,
}

impl Deflated {
    /// Compresses into the empty file `scratch`, as gzip. The stream lies between gzip's header and its footer.
    pub(super) fn in_parallel(content: &mut impl Read, scratch: File) -> io::Result<Self> {
        const GZIP_HEADER_BYTES: u64 = 10;
        const GZIP_FOOTER_BYTES: i64 = 8;

        let mut writer = gzip(scratch)?;
        io::copy(content, &mut writer)?;
        let mut file = writer.finish().map_err(io::Error::other)?;
        let end = file.seek(SeekFrom::End(-GZIP_FOOTER_BYTES))?;
        let mut crc32 = [0; 4];
        file.read_exact(&mut crc32)?;
        Ok(Self {
            file,
            range: GZIP_HEADER_BYTES..end,
            crc32: u32::from_le_bytes(crc32),
        })
    }

    /// Returns a member of under 4 GiB as a zip file stores it: a local header, and then the stream.
    ///
    /// The `zip` crate takes bytes that are already compressed only as an entry to copy.
    pub(super) fn into_zip_entry(mut self, member: &Member) -> io::Result<impl Read + use<>> {
        /// The signature, version 2.0 on Unix, the flag for a UTF-8 name, the deflate method, and a placeholder time.
        const LOCAL_HEADER_START: [u8; 14] = [b'P', b'K', 3, 4, 20, 3, 0, 8, 8, 0, 0, 0, 0x21, 0];
        const NO_EXTRA_FIELD: [u8; 2] = [0, 0];

        let length = self.range.end - self.range.start;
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
        self.file.seek(SeekFrom::Start(self.range.start))?;
        let data = io::BufReader::with_capacity(BUFFER_BYTES, self.file.take(length));
        Ok(io::Cursor::new(header).chain(data))
    }
}
