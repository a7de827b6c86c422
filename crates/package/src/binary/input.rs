//! Bounds-checked random access to a stream that can only be read forwards, such as a compressed member.
//!
//! Linkers put a binary's tables at its start or near its end. So the first blocks and the most recent ones are
//! cached, and the stream is opened again only for a table that lies in neither.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;

use object::Pod;
use parking_lot::Mutex;

use super::cuda::{GpuCode, Scanner};

const BLOCK_BYTES: u64 = 1 << 18;
/// Parsing may read this many times the file's size. That bounds the time that a crafted file can take.
const MAX_WORK_PER_BYTE: u64 = 64;
/// What parsing may read on top of that, so that a very small file is not refused.
const EXTRA_WORK_BYTES: u64 = 1 << 20;

/// A file to parse, and the means to read part of it again.
pub struct Stream<'a> {
    /// The file's bytes, from the start.
    pub reader: &'a mut dyn Read,
    /// The file's size in bytes.
    pub size: u64,
    /// Opens the file again, and returns its bytes from the given offset on.
    pub reopen: &'a dyn Fn(u64) -> io::Result<Box<dyn Read>>,
    /// How many bytes may be cached. A smaller budget costs time, and never changes the result.
    pub budget: usize,
}

/// Buffers that one binary's cache has finished with, for the next one's. Fresh memory would cost a tenth of an audit's time.
/// Clones share the buffers.
#[derive(Clone, Default)]
pub struct SpareBlocks(Arc<Mutex<Vec<Vec<u8>>>>);

impl SpareBlocks {
    fn take(&self, size: u64) -> Vec<u8> {
        let spare = self.0.lock().pop();
        let mut buffer = spare.unwrap_or_else(|| Vec::with_capacity(to_usize(BLOCK_BYTES)));
        buffer.resize(to_usize(size), 0);
        buffer
    }

    fn give_back(&self, buffers: impl IntoIterator<Item = Vec<u8>>) {
        self.0.lock().extend(buffers);
    }
}

/// A stream with a cache of its blocks.
pub(super) struct Input<'a> {
    stream: Stream<'a>,
    /// The index of the next block of the first pass.
    next_block: u64,
    later_pass: Option<LaterPass>,
    /// How many more bytes later passes and table reads may cost.
    remaining_work: u64,
    cache: HashMap<u64, Vec<u8>>,
    /// The cached blocks that may be evicted, oldest first. The first blocks of the file are not among them.
    evictable: VecDeque<u64>,
    spares: SpareBlocks,
    /// It sees every block of the first pass, because GPU code can be anywhere in the file.
    pub(super) gpu: Scanner,
}

/// The stream, opened again to read a block that is no longer cached.
struct LaterPass {
    reader: Box<dyn Read>,
    next_block: u64,
}

impl<'a> Input<'a> {
    pub(super) fn new(stream: Stream<'a>, spares: SpareBlocks) -> Self {
        let work = stream.size.saturating_mul(MAX_WORK_PER_BYTE);
        Self {
            next_block: 0,
            later_pass: None,
            remaining_work: work.saturating_add(EXTRA_WORK_BYTES),
            cache: HashMap::new(),
            evictable: VecDeque::new(),
            spares,
            gpu: Scanner::new(stream.size),
            stream,
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.stream.size
    }

    /// Returns the bytes from `offset`, which must be inside the file, to the end of their block.
    pub(super) fn bytes_at(&mut self, offset: u64) -> Result<&[u8], Error> {
        let index = offset / BLOCK_BYTES;
        while self.next_block <= index {
            let block = self.read_next_block()?;
            self.add_to_cache(self.next_block - 1, block);
        }
        if !self.cache.contains_key(&index) {
            let block = self.read_block_again(index)?;
            self.add_to_cache(index, block);
        }
        Ok(&self.cache[&index][to_usize(offset % BLOCK_BYTES)..])
    }

    /// Counts `bytes` against the limit on work.
    pub(super) fn charge(&mut self, bytes: u64) -> Result<(), Error> {
        let Some(remaining) = self.remaining_work.checked_sub(bytes) else {
            return malformed("its tables overlap or loop");
        };
        self.remaining_work = remaining;
        Ok(())
    }

    /// Reads the rest of the stream, and returns the GPU code that was seen in all of it.
    pub(super) fn finish(mut self) -> io::Result<BTreeSet<GpuCode>> {
        self.spares
            .give_back(std::mem::take(&mut self.cache).into_values());
        while self.next_block * BLOCK_BYTES < self.stream.size {
            let block = self.read_next_block()?;
            self.spares.give_back([block]);
        }
        // A zip member verifies its checksum only when it is read past its last byte.
        io::copy(self.stream.reader, &mut io::sink())?;
        Ok(self.gpu.finish())
    }

    fn buffer_for(&self, index: u64) -> Vec<u8> {
        self.spares
            .take((self.stream.size - index * BLOCK_BYTES).min(BLOCK_BYTES))
    }

    fn read_next_block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = self.buffer_for(self.next_block);
        self.stream.reader.read_exact(&mut block)?;
        self.gpu.feed(&block);
        self.next_block += 1;
        Ok(block)
    }

    /// Caches a block. Half of the budget is for the first blocks of the file, and half for the most recent ones.
    fn add_to_cache(&mut self, index: u64, block: Vec<u8>) {
        let blocks_per_half = (self.stream.budget as u64 / BLOCK_BYTES / 2).max(2);
        self.cache.insert(index, block);
        if index >= blocks_per_half {
            self.evictable.push_back(index);
        }
        if self.evictable.len() as u64 > blocks_per_half
            && let Some(oldest) = self.evictable.pop_front()
        {
            self.spares.give_back(self.cache.remove(&oldest));
        }
    }

    fn read_block_again(&mut self, index: u64) -> Result<Vec<u8>, Error> {
        let mut pass = match self.later_pass.take() {
            Some(pass) if pass.next_block <= index => pass,
            _ => {
                self.charge(index * BLOCK_BYTES)?;
                LaterPass {
                    reader: (self.stream.reopen)(index * BLOCK_BYTES)?,
                    next_block: index,
                }
            }
        };
        let gap = (index - pass.next_block) * BLOCK_BYTES;
        self.charge(gap + BLOCK_BYTES)?;
        io::copy(&mut (&mut pass.reader).take(gap), &mut io::sink())?;
        let mut block = self.buffer_for(index);
        pass.reader.read_exact(&mut block)?;
        pass.next_block = index + 1;
        self.later_pass = Some(pass);
        Ok(block)
    }
}

/// Converts a length that is known to be small.
pub(super) fn to_usize(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}

/// The largest table that is read whole. [`View::for_each_row`] reads one of any size.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// Reading a string stops once it is this long.
const MAX_STRING_BYTES: usize = 1 << 16;

/// Where a part of a view is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) size: u64,
}

/// A part of the input: the whole file, a slice of a fat file, or an object in a static library.
/// The offsets that its methods take count from its own start.
pub(super) struct View<'v, 'a> {
    input: &'v mut Input<'a>,
    start: u64,
    size: u64,
}

impl<'v, 'a> View<'v, 'a> {
    /// Returns a view of the whole input.
    pub(super) fn of(input: &'v mut Input<'a>) -> Self {
        Self {
            start: 0,
            size: input.size(),
            input,
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Returns where the view starts in the file.
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn gpu(&mut self) -> &mut Scanner {
        &mut self.input.gpu
    }

    pub(super) fn check_bounds(&self, offset: u64, length: u64) -> Result<(), Error> {
        match offset.checked_add(length) {
            Some(end) if end <= self.size => Ok(()),
            _ => malformed("it is cut short, or a table lies past its end"),
        }
    }

    /// Returns a view of a part of this one.
    pub(super) fn part(&mut self, extent: Extent) -> Result<View<'_, 'a>, Error> {
        self.check_bounds(extent.offset, extent.size)?;
        Ok(View {
            input: self.input,
            start: self.start + extent.offset,
            size: extent.size,
        })
    }

    pub(super) fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        self.check_bounds(offset, length)?;
        if length > MAX_TABLE_BYTES {
            return malformed("a table is longer than the limit of 16 MiB");
        }
        self.input.charge(length)?;
        let length = to_usize(length);
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let position = self.start + offset + bytes.len() as u64;
            let block = self.input.bytes_at(position)?;
            bytes.extend_from_slice(&block[..block.len().min(length - bytes.len())]);
        }
        Ok(bytes)
    }

    /// Reads `count` structures.
    pub(super) fn table<T: Pod>(&mut self, offset: u64, count: u64) -> Result<Vec<T>, Error> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        match object::pod::slice_from_all_bytes::<T>(&bytes) {
            Ok(rows) => Ok(rows.to_vec()),
            Err(()) => malformed("a table is misaligned"),
        }
    }

    /// Reads one structure.
    pub(super) fn read<T: Pod>(&mut self, offset: u64) -> Result<T, Error> {
        match self.table(offset, 1)?.pop() {
            Some(value) => Ok(value),
            None => malformed("a table is empty"),
        }
    }

    /// Calls `visit` with each row of a table and the row's index. The table is read in batches, so it may have any size.
    pub(super) fn for_each_row<T: Pod>(
        &mut self,
        offset: u64,
        count: u64,
        mut visit: impl FnMut(u64, &T),
    ) -> Result<(), Error> {
        const BATCH_ROWS: u16 = 8192;
        let row_size = size_of::<T>() as u64;
        self.check_bounds(offset, count.saturating_mul(row_size))?;
        for first in (0..count).step_by(BATCH_ROWS.into()) {
            let batch_rows = (count - first).min(BATCH_ROWS.into());
            let batch = self.table::<T>(offset + first * row_size, batch_rows)?;
            for (index, row) in (first..).zip(&batch) {
                visit(index, row);
            }
        }
        Ok(())
    }

    /// Reads a NUL-terminated string. Read strings in order of their offsets, because going back can cost another pass.
    pub(super) fn string(&mut self, offset: u64) -> Result<String, Error> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_STRING_BYTES {
            let position = offset.saturating_add(bytes.len() as u64);
            self.check_bounds(position, 1)?;
            let block = self.input.bytes_at(self.start + position)?;
            let block = &block[..block.len().min(MAX_STRING_BYTES)];
            let end = memchr::memchr(0, block);
            bytes.extend_from_slice(&block[..end.unwrap_or(block.len())]);
            if end.is_some() {
                break;
            }
        }
        // Linkers let one name be the tail of another, so a valid table can yield more text than it holds.
        // Strings therefore count as only a quarter of their length.
        self.input.charge(bytes.len() as u64 / 4)?;
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

#[derive(Debug)]
pub(super) enum Error {
    /// The stream failed, which says nothing about the binary.
    Io(io::Error),
    /// The binary is damaged. The text says how, and follows "cannot be read:".
    Malformed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

pub(super) fn malformed<T>(what: &str) -> Result<T, Error> {
    Err(Error::Malformed(what.to_owned()))
}
