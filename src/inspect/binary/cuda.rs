//! Finds CUDA fat binaries in a stream of bytes, whatever file format holds them.
//!
//! A fat binary is a 16-byte header (magic, version 1, header size, size) and then entries, each a header
//! and a payload. An entry's header has its kind at 0, its own size at 4, the payload's size at 8, the
//! architecture at 28 and flags at 40. Payloads may be compressed; headers never are.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::model::ParseError;

pub(super) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const SIGNATURE: [u8; 8] = [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], 1, 0, 16, 0];
const HEADER: usize = 16;
const ENTRY: usize = 48;
const PTX: u64 = 1;
const SASS: u64 = 2;
const ARCHITECTURE_SPECIFIC: u64 = 1 << 20;
const FAMILY_SPECIFIC: u64 = 1 << 21;

/// `sm_90a` (machine code) or `compute_90` (PTX, which the driver compiles).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuCode {
    pub ptx: bool,
    pub number: u32,
    /// `a`: this architecture only. `f`: this family only.
    pub suffix: Option<char>,
}

impl GpuCode {
    /// Whether a GPU of this compute capability can run the code.
    pub fn runs_on(self, gpu: u32) -> bool {
        match self.suffix {
            Some('a') => self.number == gpu,
            None if self.ptx => self.number <= gpu,
            _ => self.number <= gpu && self.number / 10 == gpu / 10,
        }
    }
}

impl FromStr for GpuCode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (ptx, rest) = text
                .strip_prefix("sm")
                .map(|rest| (false, rest))
                .or_else(|| Some((true, text.strip_prefix("compute")?)))?;
            let rest = rest.strip_prefix('_').unwrap_or(rest);
            let suffix = rest.chars().last().filter(|last| "af".contains(*last));
            Some(Self {
                ptx,
                number: rest.strip_suffix(['a', 'f']).unwrap_or(rest).parse().ok()?,
                suffix,
            })
        };
        parse().ok_or_else(|| {
            ParseError::new(
                text,
                "a GPU architecture",
                "write one like `sm_75` or `compute_90`",
            )
        })
    }
}

impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}_{}",
            if self.ptx { "compute" } else { "sm" },
            self.number
        )?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

pub(super) struct Scanner {
    size: u64,
    /// How many bytes have been fed.
    fed: u64,
    /// The last bytes fed, for a header that straddles two blocks.
    carry: Vec<u8>,
    /// The offset of the next byte to look at.
    cursor: u64,
    /// Where the fat binary being walked ends.
    end: u64,
    /// Each with an offset inside its entry.
    found: Vec<(GpuCode, u64)>,
    unused: Vec<std::ops::Range<u64>>,
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

impl Scanner {
    pub(super) fn new(size: u64) -> Self {
        Self {
            size,
            fed: 0,
            carry: Vec::new(),
            cursor: 0,
            end: 0,
            found: Vec::new(),
            unused: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, code: GpuCode) {
        // The cap is far above any real library, and bounds the memory that a crafted one can take.
        if self.found.len() < 1 << 20 {
            self.found.push((code, self.cursor.saturating_sub(1)));
        }
    }

    /// Leaves out a linked file's relocatable device code, which is input for a linker and never runs.
    pub(super) fn ignore(&mut self, start: u64, size: u64) {
        self.unused.push(start..start.saturating_add(size));
    }

    pub(super) fn finish(self) -> BTreeSet<GpuCode> {
        self.found
            .into_iter()
            .filter(|(_, offset)| !self.unused.iter().any(|range| range.contains(offset)))
            .map(|(code, _)| code)
            .collect()
    }

    /// Every block but the last is longer than a header.
    pub(super) fn feed(&mut self, block: &[u8]) {
        let mut seam = std::mem::take(&mut self.carry);
        let seam_start = self.fed - seam.len() as u64;
        seam.extend(&block[..block.len().min(ENTRY)]);
        self.walk(&seam, seam_start);
        self.walk(block, self.fed);
        self.fed += block.len() as u64;
        self.carry = block[block.len().saturating_sub(ENTRY)..].to_vec();
    }

    /// Moves the cursor as far as whole headers in `bytes`, which start at offset `start`, allow.
    fn walk(&mut self, bytes: &[u8], start: u64) {
        while let Some(rest) = self
            .cursor
            .checked_sub(start)
            .and_then(|at| bytes.get(usize::try_from(at).ok()?..))
        {
            if self.cursor < self.end {
                let Some(entry) = rest.get(..ENTRY) else {
                    return;
                };
                self.entry(entry);
                continue;
            }
            let Some(at) = memchr::memmem::find(rest, &SIGNATURE) else {
                self.cursor += rest.len().saturating_sub(SIGNATURE.len()) as u64;
                return;
            };
            self.cursor += at as u64;
            let Some(header) = rest.get(at..at + HEADER) else {
                return;
            };
            self.cursor += HEADER as u64;
            self.end = self
                .cursor
                .checked_add(number(&header[8..]))
                .filter(|end| *end <= self.size)
                .unwrap_or(0);
        }
    }

    fn entry(&mut self, entry: &[u8]) {
        let (kind, header, flags) = (
            number(&entry[..2]),
            number(&entry[4..8]),
            number(&entry[40..48]),
        );
        let next = self
            .cursor
            .checked_add(header)
            .and_then(|at| at.checked_add(number(&entry[8..16])));
        let Some(next) = next.filter(|next| header >= ENTRY as u64 && *next <= self.end) else {
            // The magic number was a coincidence.
            self.end = 0;
            return;
        };
        self.cursor = next;
        if let (PTX | SASS, Ok(architecture @ 10..1000)) =
            (kind, u32::try_from(number(&entry[28..32])))
        {
            let suffixes = [(ARCHITECTURE_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')];
            let suffix = suffixes
                .into_iter()
                .find(|(flag, _)| flags & flag != 0)
                .map(|(_, suffix)| suffix);
            self.add(GpuCode {
                ptx: kind == PTX,
                number: architecture,
                suffix,
            });
        }
    }
}
