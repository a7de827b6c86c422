//! Deflate on all cores, for gzip files and for the large members of zip files.

use std::io::{self, Read, Seek, SeekFrom, Write};

use bytes::Bytes;
use gzp::deflate::Gzip;
use gzp::par::compress::{ParCompress, ParCompressBuilder};
use gzp::{Compression, FormatSpec, GzpError, ZWriter};

use super::Member;

/// Blocks are compressed side by side. Their size is fixed, so the number of cores does not change the output.
const BLOCK: usize = 1 << 20;
/// Each thread has about 5 MiB of blocks in flight.
const MOST_THREADS: usize = 16;

/// Gzip in which each block may refer to the end of the one before. `gzp` offers that only with a C zlib.
#[derive(Debug, Clone, Copy)]
pub(super) struct PrimedGzip;

impl FormatSpec for PrimedGzip {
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

    /// A new compressor for each block, so that its bytes do not depend on what its thread did before.
    fn encode(
        &self,
        input: &[u8],
        (): &mut (),
        level: Compression,
        before: Option<&Bytes>,
        is_last: bool,
    ) -> Result<Vec<u8>, GzpError> {
        let mut compressor = Gzip::new().create_compressor(level)?;
        before
            .map(|before| compressor.set_dictionary(before))
            .transpose()?;
        Gzip::new().encode(input, &mut compressor, level, None, is_last)
    }

    fn header(&self, level: Compression) -> Vec<u8> {
        Gzip::new().header(level)
    }

    fn footer(&self, check: &Self::C) -> Vec<u8> {
        Gzip::new().footer(check)
    }
}

pub(super) fn gzip<W: Write + Send + 'static>(
    output: W,
) -> io::Result<ParCompress<'static, PrimedGzip, W>> {
    let builder = ParCompressBuilder::<PrimedGzip>::new()
        .compression_level(Compression::new(6))
        .buffer_size(BLOCK)
        .and_then(|builder| builder.num_threads(rayon::current_num_threads().min(MOST_THREADS)));
    Ok(builder.map_err(io::Error::other)?.from_writer(output))
}

/// A member of under 4 GiB as it stands in a zip file: its local header, then its deflated bytes.
/// The `zip` crate compresses on one core, but takes an entry that is ready. `scratch` is an empty file.
pub(super) fn zip_entry(
    member: &Member,
    content: &mut impl Read,
    scratch: std::fs::File,
) -> io::Result<impl Read> {
    const GZIP_HEADER: u64 = 10;
    /// Made on Unix for version 2.0, with a UTF-8 name, deflated, and with no time yet.
    const START: [u8; 14] = [b'P', b'K', 3, 4, 20, 3, 0, 8, 8, 0, 0, 0, 0x21, 0];
    let mut writer = gzip(scratch)?;
    io::copy(content, &mut writer)?;
    let mut file = writer.finish().map_err(io::Error::other)?;
    // A gzip file ends with the CRC-32 and the size that a zip header needs too.
    let deflated = file.seek(SeekFrom::End(-8))? - GZIP_HEADER;
    let (mut crc, mut size) = ([0; 4], [0; 4]);
    file.read_exact(&mut crc)
        .and_then(|()| file.read_exact(&mut size))?;
    file.seek(SeekFrom::Start(GZIP_HEADER))?;
    let stored = u32::try_from(deflated)
        .map_err(io::Error::other)?
        .to_le_bytes();
    let name = u16::try_from(member.name.len())
        .map_err(io::Error::other)?
        .to_le_bytes();
    let header = [
        &START[..],
        &crc,
        &stored,
        &size,
        &name,
        &[0, 0],
        member.name.as_bytes(),
    ]
    .concat();
    Ok(io::Cursor::new(header).chain(io::BufReader::with_capacity(1 << 18, file.take(deflated))))
}
