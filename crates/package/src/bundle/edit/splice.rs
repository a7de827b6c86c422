//! Compresses an edited member by copying the deflate blocks that the edit has not touched.
//!
//! Relinking changes a few hundred bytes of a library that may have a gigabyte, and compressing that again would
//! take most of the time. A block refers to at most the 32 KiB before it, so it can be copied wherever those and its
//! own bytes are unchanged. The format is specified in <https://www.rfc-editor.org/rfc/rfc1951>.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY,
};
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};

use super::{Patched, Piece};

const WINDOW_BYTES: u64 = 32 << 10;
/// The inflater's ring buffer. Its size must be a power of two.
const BUFFER_BYTES: usize = 1 << 20;
/// Closer boundaries are not recorded, which bounds their number.
const MIN_DISTANCE_BYTES: u64 = 8 << 10;

/// The start of a block.
#[derive(Debug, Clone, Copy, Default)]
struct Boundary {
    /// In bits from the start of the compressed stream.
    bit: u64,
    /// In the inflated bytes.
    offset: u64,
}

/// A deflate stream in a file, and where its blocks are.
pub(crate) struct Blocks {
    path: PathBuf,
    start: u64,
    /// The last block ends the stream, so it lies after all of these and is never copied.
    boundaries: Vec<Boundary>,
}

/// A run of blocks to copy.
struct Run {
    from: Boundary,
    to: Boundary,
    /// Where its bytes are in the edited file.
    position: u64,
}

impl Run {
    fn len(&self) -> u64 {
        self.to.offset - self.from.offset
    }
}

impl Blocks {
    /// Inflates the stream that begins at byte `start` of the file into `output`.
    pub(crate) fn inflate(path: PathBuf, start: u64, output: &mut impl Write) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(1 << 18, fs_err::File::open(&path)?);
        input.seek(SeekFrom::Start(start))?;
        let mut inflater = Box::<DecompressorOxide>::default();
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut boundaries = vec![Boundary::default()];
        let (mut total_read, mut total_written, mut position, mut last_offset) = (0, 0, 0, 0);
        loop {
            let bytes = input.fill_buf()?;
            let more = if bytes.is_empty() {
                0
            } else {
                TINFL_FLAG_HAS_MORE_INPUT
            };
            let flags = TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY | more;
            let (status, read, written) =
                decompress(&mut inflater, bytes, &mut buffer, position, flags);
            input.consume(read);
            output.write_all(&buffer[position..position + written])?;
            position = (position + written) % BUFFER_BYTES;
            total_read += read as u64;
            total_written += written as u64;
            match status {
                TINFLStatus::Done => {
                    return Ok(Self {
                        path,
                        start,
                        boundaries,
                    });
                }
                TINFLStatus::BlockBoundary if total_written - last_offset >= MIN_DISTANCE_BYTES => {
                    boundaries.extend(inflater.block_boundary_state().map(|state| Boundary {
                        bit: total_read * 8 - u64::from(state.num_bits),
                        offset: total_written,
                    }));
                    last_offset = total_written;
                }
                TINFLStatus::BlockBoundary
                | TINFLStatus::NeedsMoreInput
                | TINFLStatus::HasMoreOutput => {}
                _ => return Err(io::Error::other("a member's compressed bytes are damaged")),
            }
        }
    }

    fn runs_for(&self, edited: &Patched) -> Vec<Run> {
        let mut runs = Vec::new();
        let mut position = 0;
        for piece in edited.pieces() {
            if let Piece::Original(range) = piece {
                let first = self
                    .boundaries
                    .partition_point(|it| it.offset < range.start + WINDOW_BYTES);
                let end = self.boundaries.partition_point(|it| it.offset <= range.end);
                if let Some(&[from, .., to]) = self.boundaries.get(first..end) {
                    let position = position + (from.offset - range.start);
                    runs.push(Run { from, to, position });
                }
            }
            position += piece.len();
        }
        runs
    }

    /// Whether copying blocks leaves so little to compress that one core does it sooner than all cores do the whole.
    pub(crate) fn cover_most_of(&self, edited: &Patched) -> bool {
        self.runs_for(edited).iter().map(Run::len).sum::<u64>() > edited.len() / 2
    }

    /// Writes `edited` as a deflate stream. Its original pieces must be ranges of what [`Self::inflate`] wrote.
    pub(crate) fn deflate(&self, edited: &Patched, output: &mut impl Write) -> io::Result<()> {
        let compress = |start: u64, end: u64, output: &mut dyn Write, is_last: bool| {
            let part = edited.slice(start, end - start).map_err(io::Error::other)?;
            let mut encoder = DeflateEncoder::new(output, Compression::default());
            io::copy(&mut part.reader(), &mut encoder)?;
            if is_last {
                encoder.finish().map(drop)
            } else {
                encoder.flush_finish().map(drop)
            }
        };
        let mut done = 0;
        for run in self.runs_for(edited) {
            compress(done, run.position, output, false)?;
            self.copy(&run, output)?;
            done = run.position + run.len();
        }
        compress(done, edited.len(), output, true)
    }

    /// Copies a run of blocks. The output ends on a byte boundary, both before and after.
    fn copy(&self, run: &Run, output: &mut impl Write) -> io::Result<()> {
        let mut input = BufReader::with_capacity(1 << 18, fs_err::File::open(&self.path)?);
        let (first_byte, last_byte) = (run.from.bit / 8, run.to.bit / 8);
        let (skipped_bits, last_bits) = (run.from.bit % 8, run.to.bit % 8);
        input.seek(SeekFrom::Start(self.start + first_byte))?;
        let mut byte = [0];

        // A stored block is padded to a byte boundary, so the run must start at the same bit of a byte as it did.
        let mut bits = Bits::empty_blocks(skipped_bits);
        input.read_exact(&mut byte)?;
        bits.push(u32::from(byte[0] >> skipped_bits), 8 - skipped_bits);
        output.write_all(&bits.bytes)?;
        io::copy(&mut (&mut input).take(last_byte - first_byte - 1), output)?;

        // An empty stored block leads back to a byte boundary.
        let mut bits = Bits::default();
        input.read_exact(&mut byte)?;
        bits.push(byte[0].into(), last_bits);
        bits.push(0, 3);
        output.write_all(&bits.bytes)?;
        output.write_all(&[0, 0, 0xff, 0xff])
    }
}

/// Bits in deflate's order: the lowest of each byte comes first.
#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    count: u64,
}

impl Bits {
    fn push(&mut self, value: u32, width: u64) {
        for index in 0..width {
            if self.count.is_multiple_of(8) {
                self.bytes.push(0);
            }
            if let Some(last) = self.bytes.last_mut() {
                *last |= u8::from(value >> index & 1 == 1) << (self.count % 8);
            }
            self.count += 1;
        }
    }

    /// Returns blocks that inflate to nothing, and that end `remainder` bits into a byte.
    fn empty_blocks(remainder: u64) -> Self {
        let mut bits = Self::default();
        if remainder % 2 == 1 {
            bits.push_empty_dynamic_block();
        }
        while bits.count % 8 != remainder {
            // A block with the fixed codes: its header, and the code that ends it.
            bits.push(0b010, 3);
            bits.push(0, 7);
        }
        bits
    }

    /// This block has 95 bits, and no block with the fixed codes that is empty has an odd number.
    fn push_empty_dynamic_block(&mut self) {
        const LENGTH_ORDER: [u8; 19] = [
            16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
        ];
        // The header: 257 codes for literals, 2 for distances, and all 19 for the lengths of those codes.
        for (value, width) in [(0b100, 3), (0, 5), (1, 5), (15, 4)] {
            self.push(value, width);
        }
        // Bit 0 will stand for a length of 1, and bit 1 for a run of unused codes.
        for symbol in LENGTH_ORDER {
            self.push((symbol == 1 || symbol == 18).into(), 3);
        }
        // Literal 0 has a code, the next 138 and 117 have none, and the end of the block and both distances have one.
        for (value, width) in [(0, 1), (1, 1), (138 - 11, 7), (1, 1), (117 - 11, 7), (0, 3)] {
            self.push(value, width);
        }
        // The code that ends the block.
        self.push(1, 1);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// libdeflate shares no code with the compressor or with the inflater that finds the blocks.
    fn inflate_with_libdeflate(stream: &[u8], size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let written = libdeflater::Decompressor::new().deflate_decompress(stream, &mut bytes);
        bytes.truncate(written.unwrap());
        bytes
    }

    #[test]
    fn empty_blocks_end_at_any_bit_and_inflate_to_nothing() {
        for remainder in 0..8 {
            let mut bits = Bits::empty_blocks(remainder);
            assert_eq!(bits.count % 8, remainder);
            bits.push(0b011, 10);
            assert!(inflate_with_libdeflate(&bits.bytes, 9).is_empty());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]

        #[test]
        fn slow_a_spliced_stream_inflates_to_the_edited_bytes(
            seed: u64,
            // Level 1 writes a single block.
            level in prop::sample::select(&[0, 2, 6, 9]),
            cuts in prop::collection::vec((0..500_000u64, 0..9000u64), 0..3),
        ) {
            // Noise becomes stored blocks, and few distinct bytes become blocks that refer far back.
            let mut random = fastrand::Rng::with_seed(seed);
            let mut original = Vec::new();
            let mut encoder = DeflateEncoder::new(vec![7; 5], Compression::new(level));
            while original.len() < 600_000 {
                let highest = *random.choice(&[1, 40, 255]).unwrap();
                let part: Vec<u8> = (0..random.usize(..90_000)).map(|_| random.u8(..=highest)).collect();
                original.extend(part);
            }
            encoder.write_all(&original).unwrap();
            let folder = tempfile::tempdir().unwrap();
            let (packed, unpacked) = (folder.path().join("packed"), folder.path().join("unpacked"));
            std::fs::write(&packed, encoder.finish().unwrap()).unwrap();
            let blocks = Blocks::inflate(packed, 5, &mut std::fs::File::create(&unpacked).unwrap()).unwrap();

            let mut edited = Patched::open(&unpacked).unwrap();
            prop_assert!(blocks.cover_most_of(&edited));
            for (offset, length) in cuts {
                edited.replace(offset, length, Patched::from_bytes("new")).unwrap();
                let start = usize::try_from(offset).unwrap();
                original.splice(start..start + usize::try_from(length).unwrap(), *b"new");
            }
            let mut stream = Vec::new();
            blocks.deflate(&edited, &mut stream).unwrap();
            prop_assert!(inflate_with_libdeflate(&stream, original.len() + 1) == original);
        }
    }
}
