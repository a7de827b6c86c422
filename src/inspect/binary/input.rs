//! Random access to a stream that can only be read forwards, such as a compressed member.
//!
//! Linkers put a binary's tables at its start or near its end. So the first blocks and the latest ones are
//! kept, and the stream is opened a second time only for a table that lies in neither.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, Read};

use object::Pod;

use super::cuda::{GpuCode, Scanner};
use super::{Fault, Stream, malformed};

const BLOCK: u64 = 1 << 18;
/// The most that one table may take. Longer ones are read in pieces.
const LONGEST_READ: u64 = 16 << 20;
const LONGEST_STRING: usize = 1 << 16;

pub(super) struct Input<'a> {
    stream: Stream<'a>,
    /// The next block of the first pass.
    next: u64,
    /// A later pass, and its next block.
    again: Option<(Box<dyn Read>, u64)>,
    /// What later passes and table reads may still cost, in bytes. It bounds the time that a crafted file can take.
    effort: u64,
    blocks: HashMap<u64, Vec<u8>>,
    recent: VecDeque<u64>,
    spare: Vec<u8>,
    gpu: Scanner,
}

impl<'a> Input<'a> {
    pub(super) fn new(stream: Stream<'a>) -> Self {
        let effort = stream.size.saturating_mul(64).saturating_add(1 << 20);
        let gpu = Scanner::new(stream.size);
        Self {
            stream,
            next: 0,
            again: None,
            effort,
            blocks: HashMap::new(),
            recent: VecDeque::new(),
            spare: Vec::new(),
            gpu,
        }
    }

    pub(super) fn view(&mut self) -> View<'_, 'a> {
        View {
            start: 0,
            size: self.stream.size,
            input: self,
        }
    }

    /// Reads what is left, and gives the GPU code seen on the way.
    pub(super) fn finish(mut self) -> io::Result<BTreeSet<GpuCode>> {
        self.blocks.clear();
        while self.next * BLOCK < self.stream.size {
            self.spare = self.advance()?;
        }
        // Reading the end is what makes a zip member check its checksum.
        io::copy(self.stream.reader, &mut io::sink())?;
        Ok(self.gpu.finish())
    }

    fn buffer(&mut self, index: u64) -> Vec<u8> {
        let mut block = std::mem::take(&mut self.spare);
        block.resize(narrow((self.stream.size - index * BLOCK).min(BLOCK)), 0);
        block
    }

    fn advance(&mut self) -> io::Result<Vec<u8>> {
        let mut block = self.buffer(self.next);
        self.stream.reader.read_exact(&mut block)?;
        self.gpu.feed(&block);
        self.next += 1;
        Ok(block)
    }

    fn keep(&mut self, index: u64, block: Vec<u8>) {
        let half = (self.stream.budget as u64 / BLOCK / 2).max(2);
        self.blocks.insert(index, block);
        if index >= half {
            self.recent.push_back(index);
        }
        if self.recent.len() as u64 > half {
            self.spare = self
                .recent
                .pop_front()
                .and_then(|oldest| self.blocks.remove(&oldest))
                .unwrap_or_default();
        }
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Fault> {
        let Some(left) = self.effort.checked_sub(bytes) else {
            return malformed("its tables overlap or loop");
        };
        self.effort = left;
        Ok(())
    }

    fn read_again(&mut self, index: u64) -> Result<Vec<u8>, Fault> {
        let (mut reader, next) = match self.again.take() {
            Some((reader, next)) if next <= index => (reader, next),
            _ => {
                self.spend(index * BLOCK)?;
                ((self.stream.reopen)(index * BLOCK)?, index)
            }
        };
        self.spend((index + 1 - next) * BLOCK)?;
        io::copy(
            &mut (&mut reader).take((index - next) * BLOCK),
            &mut io::sink(),
        )?;
        let mut block = self.buffer(index);
        reader.read_exact(&mut block)?;
        self.again = Some((reader, index + 1));
        Ok(block)
    }

    /// The bytes from `offset`, which is inside the file, to the end of their block.
    fn from(&mut self, offset: u64) -> Result<&[u8], Fault> {
        let index = offset / BLOCK;
        while self.next <= index {
            let block = self.advance()?;
            self.keep(self.next - 1, block);
        }
        if !self.blocks.contains_key(&index) {
            let block = self.read_again(index)?;
            self.keep(index, block);
        }
        Ok(&self.blocks[&index][narrow(offset % BLOCK)..])
    }
}

/// For a length that is known to be small.
fn narrow(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}

/// A range of the input: the whole file, a slice of a fat file, or an object in a static library.
pub(super) struct View<'v, 'a> {
    input: &'v mut Input<'a>,
    start: u64,
    size: u64,
}

impl<'a> View<'_, 'a> {
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Where the view starts in the file.
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn gpu(&mut self) -> &mut Scanner {
        &mut self.input.gpu
    }

    pub(super) fn check(&self, offset: u64, length: u64) -> Result<(), Fault> {
        if offset
            .checked_add(length)
            .is_some_and(|end| end <= self.size)
        {
            return Ok(());
        }
        malformed("it is cut short, or a table lies past its end")
    }

    pub(super) fn part(&mut self, offset: u64, size: u64) -> Result<View<'_, 'a>, Fault> {
        self.check(offset, size)?;
        Ok(View {
            input: self.input,
            start: self.start + offset,
            size,
        })
    }

    pub(super) fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Fault> {
        self.check(offset, length)?;
        if length > LONGEST_READ {
            return malformed("a table is longer than the limit of 16 MiB");
        }
        self.input.spend(length)?;
        let length = narrow(length);
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let block = self.input.from(self.start + offset + bytes.len() as u64)?;
            bytes.extend_from_slice(&block[..block.len().min(length - bytes.len())]);
        }
        Ok(bytes)
    }

    pub(super) fn table<T: Pod>(&mut self, offset: u64, count: u64) -> Result<Vec<T>, Fault> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        object::pod::slice_from_all_bytes(&bytes)
            .map(<[T]>::to_vec)
            .or_else(|()| malformed("a table is misaligned"))
    }

    pub(super) fn read<T: Pod>(&mut self, offset: u64) -> Result<T, Fault> {
        self.table(offset, 1)?
            .pop()
            .map_or_else(|| malformed("a table is empty"), Ok)
    }

    /// Visits a table of any length, with each row's index.
    pub(super) fn rows<T: Pod>(
        &mut self,
        offset: u64,
        count: u64,
        mut visit: impl FnMut(u64, &T),
    ) -> Result<(), Fault> {
        const STEP: u16 = 8192;
        let row = size_of::<T>() as u64;
        self.check(offset, count.saturating_mul(row))?;
        for first in (0..count).step_by(STEP.into()) {
            let rows = self.table::<T>(offset + first * row, (count - first).min(STEP.into()))?;
            (first..)
                .zip(&rows)
                .for_each(|(index, row)| visit(index, row));
        }
        Ok(())
    }

    /// A string that ends in NUL. Ask in order of offset: going back can cost a second pass.
    pub(super) fn string(&mut self, offset: u64) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        while bytes.len() < LONGEST_STRING {
            let at = offset.saturating_add(bytes.len() as u64);
            self.check(at, 1)?;
            let block = self.input.from(self.start + at)?;
            let block = &block[..block.len().min(LONGEST_STRING)];
            let end = memchr::memchr(0, block);
            bytes.extend_from_slice(&block[..end.unwrap_or(block.len())]);
            if end.is_some() {
                break;
            }
        }
        // Linkers let one name be the tail of another, so a table can give more text than it holds.
        self.input.spend(bytes.len() as u64 / 4)?;
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}
