//! Compresses with deflate on all cores, for gzip files and for the large members of zip files.

use std::io::{self, Read, Seek, SeekFrom, Write};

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

/// Returns a member of under 4 GiB as a zip file stores it: a local header, and then the deflated bytes.
///
/// The `zip` crate compresses on one core, but it can copy an entry that is already compressed. So the member is
/// written as gzip into the empty file `scratch`, and a zip header takes the place of gzip's header and footer.
pub(super) fn zip_entry(
    member: &Member,
    content: &mut impl Read,
    scratch: std::fs::File,
) -> io::Result<impl Read> {
    const GZIP_HEADER_BYTES: u64 = 10;
    const GZIP_FOOTER_BYTES: i64 = 8;
    /// The signature, version 2.0 on Unix, the flag for a UTF-8 name, the deflate method, and a placeholder time.
    const LOCAL_HEADER_START: [u8; 14] = [b'P', b'K', 3, 4, 20, 3, 0, 8, 8, 0, 0, 0, 0x21, 0];
    const NO_EXTRA_FIELD: [u8; 2] = [0, 0];

    let mut writer = gzip(scratch)?;
    io::copy(content, &mut writer)?;
    let mut file = writer.finish().map_err(io::Error::other)?;

    // The gzip footer holds the CRC-32 and the size, which the zip header needs too.
    let deflated_size = file.seek(SeekFrom::End(-GZIP_FOOTER_BYTES))? - GZIP_HEADER_BYTES;
    let mut crc = [0; 4];
    let mut size = [0; 4];
    file.read_exact(&mut crc)?;
    file.read_exact(&mut size)?;

    let compressed_size = u32::try_from(deflated_size).map_err(io::Error::other)?;
    let name_length = u16::try_from(member.name.len()).map_err(io::Error::other)?;
    let header = [
        &LOCAL_HEADER_START[..],
        &crc,
        &compressed_size.to_le_bytes(),
        &size,
        &name_length.to_le_bytes(),
        &NO_EXTRA_FIELD,
        member.name.as_bytes(),
    ]
    .concat();
    file.seek(SeekFrom::Start(GZIP_HEADER_BYTES))?;
    let data = io::BufReader::with_capacity(BUFFER_BYTES, file.take(deflated_size));
    Ok(io::Cursor::new(header).chain(data))
}
