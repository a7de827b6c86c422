//! Random access to a stream that can only be read forwards, such as a compressed member.
//!
//! Linkers put a binary's tables at its start or near its end. So the first blocks and the most recent ones are
//! cached, and the stream is opened again only for a table that lies in neither.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::Mutex;

use super::cuda::Scanner;
use super::error::{Error, malformed};
use super::gpu_code::GpuCode;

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
