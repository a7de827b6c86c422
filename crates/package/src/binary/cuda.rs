//! Finds CUDA fat binaries in a stream of bytes, whatever file format holds them, and lists the GPU architectures
//! that they are compiled for.
//!
//! NVIDIA publishes no specification. A fat binary is a header followed by entries, each of which is a header
//! and a payload. Payloads may be compressed, but headers never are. All numbers are little-endian.
//!
//! | header | bytes | field |
//! |---|---|---|
//! | fat binary | 0..8 | the magic number, version 1 and the header's size, 16 |
//! | | 8..16 | the size of all entries |
//! | entry | 0..2 | the kind: 1 for PTX, 2 for machine code (SASS) |
//! | | 4..8 | the header's size |
//! | | 8..16 | the payload's size |
//! | | 28..32 | the GPU architecture |
//! | | 40..48 | flags |

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use nightwheel_core::ParseError;

pub(super) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const SIGNATURE: [u8; 8] = [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], 1, 0, 16, 0];
const HEADER_BYTES: usize = 16;
/// How much of an entry's header is read. No valid header is shorter.
const ENTRY_HEADER_BYTES: usize = 48;
const KIND_PTX: u64 = 1;
const KIND_SASS: u64 = 2;
const FLAG_ARCHITECTURE_SPECIFIC: u64 = 1 << 20;
const FLAG_FAMILY_SPECIFIC: u64 = 1 << 21;
/// This is far above any real library, and bounds the memory that a crafted one can take.
const MAX_ENTRIES: usize = 1 << 20;

/// Collects the GPU architectures in a file that it is fed block by block.
pub(super) struct Scanner {
    file_size: u64,
    bytes_fed: u64,
    /// The end of the previous block, for a header that lies across two blocks.
    previous_tail: Vec<u8>,
    /// The offset of the next byte to look at.
    cursor: u64,
    /// Where the current fat binary ends. While the cursor is before this, it points at an entry.
    fat_binary_end: u64,
    found: Vec<Found>,
    ignored: Vec<Range<u64>>,
}

struct Found {
    code: GpuCode,
    /// An offset inside the entry.
    offset: u64,
}

impl Scanner {
    pub(super) fn new(file_size: u64) -> Self {
        Self {
            file_size,
            bytes_fed: 0,
            previous_tail: Vec::new(),
            cursor: 0,
            fat_binary_end: 0,
            found: Vec::new(),
            ignored: Vec::new(),
        }
    }

    /// Records code that ends at the cursor.
    pub(super) fn add(&mut self, code: GpuCode) {
        if self.found.len() < MAX_ENTRIES {
            let offset = self.cursor.saturating_sub(1);
            self.found.push(Found { code, offset });
        }
    }

    /// Leaves out a section of relocatable device code. In a linked file, that is leftover input and never runs.
    pub(super) fn ignore(&mut self, start: u64, size: u64) {
        self.ignored.push(start..start.saturating_add(size));
    }

    /// Returns the architectures of all code that is not ignored.
    pub(super) fn finish(self) -> BTreeSet<GpuCode> {
        let is_ignored = |offset| self.ignored.iter().any(|range| range.contains(&offset));
        self.found
            .iter()
            .filter(|found| !is_ignored(found.offset))
            .map(|found| found.code)
            .collect()
    }

    /// Scans the next block of the file. Every block but the last must be longer than a header.
    pub(super) fn feed(&mut self, block: &[u8]) {
        let mut boundary = std::mem::take(&mut self.previous_tail);
        let boundary_start = self.bytes_fed - boundary.len() as u64;
        boundary.extend(&block[..block.len().min(ENTRY_HEADER_BYTES)]);
        self.scan(&boundary, boundary_start);
        self.scan(block, self.bytes_fed);
        self.bytes_fed += block.len() as u64;
        self.previous_tail = block[block.len().saturating_sub(ENTRY_HEADER_BYTES)..].to_vec();
    }

    /// Moves the cursor past every whole header in `bytes`, which start at the file offset `start`.
    fn scan(&mut self, bytes: &[u8], start: u64) {
        while let Some(rest) = self.bytes_from_cursor(bytes, start) {
            if self.cursor < self.fat_binary_end {
                let Some(header) = rest.get(..ENTRY_HEADER_BYTES) else {
                    return;
                };
                self.read_entry(header);
                continue;
            }
            let Some(index) = memchr::memmem::find(rest, &SIGNATURE) else {
                // The last few bytes may be the start of a signature.
                self.cursor += rest.len().saturating_sub(SIGNATURE.len()) as u64;
                return;
            };
            self.cursor += index as u64;
            let Some(header) = rest.get(index..index + HEADER_BYTES) else {
                return;
            };
            self.cursor += HEADER_BYTES as u64;
            self.fat_binary_end = match self.cursor.checked_add(little_endian(&header[8..])) {
                Some(end) if end <= self.file_size => end,
                _ => 0,
            };
        }
    }

    /// Returns the part of `bytes` from the cursor on, or `None` if the cursor is outside them.
    fn bytes_from_cursor<'b>(&self, bytes: &'b [u8], start: u64) -> Option<&'b [u8]> {
        let index = usize::try_from(self.cursor.checked_sub(start)?).ok()?;
        bytes.get(index..)
    }

    /// Records the entry at the cursor, and moves the cursor past its payload.
    fn read_entry(&mut self, header: &[u8]) {
        let Some(end) = self.entry_end(header) else {
            // The signature was a coincidence, so the search for one goes on from here.
            self.fat_binary_end = 0;
            return;
        };
        self.cursor = end;
        let kind = little_endian(&header[..2]);
        if matches!(kind, KIND_PTX | KIND_SASS)
            && let Ok(number @ 10..1000) = u32::try_from(little_endian(&header[28..32]))
        {
            self.add(GpuCode {
                ptx: kind == KIND_PTX,
                number,
                suffix: suffix(little_endian(&header[40..48])),
            });
        }
    }

    /// Returns where the entry at the cursor ends, or `None` if its sizes are impossible.
    fn entry_end(&self, header: &[u8]) -> Option<u64> {
        let header_size = little_endian(&header[4..8]);
        let payload_size = little_endian(&header[8..16]);
        let end = self
            .cursor
            .checked_add(header_size)?
            .checked_add(payload_size)?;
        if header_size < ENTRY_HEADER_BYTES as u64 || end > self.fat_binary_end {
            return None;
        }
        Some(end)
    }
}

fn suffix(flags: u64) -> Option<char> {
    if flags & FLAG_ARCHITECTURE_SPECIFIC != 0 {
        Some('a')
    } else if flags & FLAG_FAMILY_SPECIFIC != 0 {
        Some('f')
    } else {
        None
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// The target of a piece of CUDA code, such as `sm_90a` or `compute_90`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuCode {
    /// Whether it is PTX (`compute_90`), which the driver compiles on first use, and not machine code (`sm_90`).
    pub ptx: bool,
    /// The compute capability without its dot: `86` for 8.6.
    pub number: u32,
    /// `a` if the code is for this architecture only, or `f` if it is for this family only.
    pub suffix: Option<char>,
}

impl GpuCode {
    /// Whether a GPU of this compute capability, such as `86`, can run the code.
    ///
    /// PTX runs on every later GPU, and machine code only on later ones of the same major version.
    pub fn runs_on(self, gpu: u32) -> bool {
        match self.suffix {
            Some('a') => self.number == gpu,
            None if self.ptx => self.number <= gpu,
            _ => self.number <= gpu && self.number / 10 == gpu / 10,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let ptx = text.starts_with("compute");
        let rest = text.strip_prefix(if ptx { "compute" } else { "sm" })?;
        let rest = rest.strip_prefix('_').unwrap_or(rest);
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        Some(Self {
            ptx,
            number: digits.parse().ok()?,
            suffix: rest[digits.len()..].chars().next(),
        })
    }
}

impl FromStr for GpuCode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let fix = "write one like `sm_75` or `compute_90`";
        Self::parse(text).ok_or_else(|| ParseError::new(text, "a GPU architecture", fix))
    }
}

impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.ptx { "compute" } else { "sm" };
        write!(f, "{kind}_{}", self.number)?;
        if let Some(suffix) = self.suffix {
            write!(f, "{suffix}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_that_run(code: &str) -> Vec<u32> {
        let code: GpuCode = code.parse().unwrap();
        let mut gpus = vec![75, 80, 86, 90, 100, 103];
        gpus.retain(|gpu| code.runs_on(*gpu));
        gpus
    }

    #[test]
    fn machine_code_stays_in_its_major_version_and_ptx_does_not() {
        assert_eq!(gpus_that_run("sm_80"), [80, 86]);
        assert_eq!(gpus_that_run("compute_86"), [86, 90, 100, 103]);
    }

    #[test]
    fn a_suffix_limits_code_to_one_architecture_or_family() {
        assert_eq!(gpus_that_run("sm100a"), [100]);
        assert_eq!(gpus_that_run("compute_100f"), [100, 103]);
    }
}
