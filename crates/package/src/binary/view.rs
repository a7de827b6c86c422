//! Bounds-checked reads of structures, tables and strings from a part of a binary.

use object::Pod;

use super::cuda::Scanner;
use super::error::{Error, malformed};
use super::input::{Input, to_usize};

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
