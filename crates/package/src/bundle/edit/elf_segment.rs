//! Adds tables to an ELF file, in a new loadable segment at its end.
//!
//! The segment needs one more program header. The table of those should stay at the start of the file, because
//! `strip` damages a file that has it elsewhere, and the build id should stay in the first page, where core dumps
//! look for it. So the notes after the table slide back a little, over a table that moves to the new segment.
//! If code comes there, which cannot move, the last segment grows instead.

use std::ops::Range;

use object::elf;
use object::write::elf::{ProgramHeader, SectionHeader};

use super::elf_file::{ElfFile, has_bytes};
use super::error::Error;
use super::patched::Patched;

/// The tables that the loader finds only through these entries, so that they can be anywhere.
const MOVABLE_TABLES: [elf::DynamicTag; 7] = [
    elf::DT_GNU_HASH,
    elf::DT_HASH,
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_VERSYM,
    elf::DT_VERNEED,
    elf::DT_VERDEF,
];
const TABLE_ALIGNMENT: u64 = 16;
/// A program whose uninitialised data needs more padding than this is refused.
const MAX_PADDING_BYTES: u64 = 4 << 30;
/// A segment that grows needs its uninitialised data in the file. With more than this, the program headers move instead.
const MAX_FILLED_BYTES: u64 = 16 << 20;

/// How the table of program headers can grow where it is.
struct Room {
    /// The bytes that move back by the size of one header.
    sliding: Range<u64>,
    /// The tables that those would overwrite.
    evicted: Vec<(elf::DynamicTag, SectionHeader)>,
}

impl Room {
    fn find(elf: &ElfFile) -> Option<Self> {
        let needed = elf.encoder.program_header_size();
        let table_end = elf.layout.e_phoff + needed * elf.segments.len() as u64;
        let mut following: Vec<_> = elf
            .sections
            .iter()
            .filter(|it| has_bytes(it) && it.sh_offset >= table_end)
            .collect();
        following.sort_by_key(|section| section.sh_offset);

        let mut room = Self {
            sliding: table_end..table_end,
            evicted: Vec::new(),
        };
        for section in &following {
            if section.sh_offset >= room.sliding.end + needed {
                break;
            }
            let is_interpreter = elf
                .segments
                .iter()
                .any(|it| it.p_type == elf::PT_INTERP && it.p_offset == section.sh_offset);
            let can_slide = (is_interpreter || section.sh_type == elf::SHT_NOTE)
                && needed.is_multiple_of(section.sh_addralign.max(1));
            if can_slide && room.evicted.is_empty() {
                room.sliding.end = section.sh_offset + section.sh_size;
            } else {
                let mut tags = MOVABLE_TABLES.into_iter();
                let tag = tags.find(|tag| elf.value_of(*tag) == Some(section.sh_addr))?;
                room.evicted.push((tag, (*section).clone()));
            }
        }

        let claimed = room.sliding.end..room.sliding.end + needed;
        let is_loaded = elf.loads().any(|it| {
            it.p_offset <= elf.layout.e_phoff && claimed.end <= it.p_offset + it.p_filesz
        });
        let starts = elf.segments.iter().map(|it| it.p_offset);
        let is_taken = starts
            .chain([elf.layout.e_shoff])
            .any(|start| claimed.contains(&start));
        (!following.is_empty() && is_loaded && !is_taken).then_some(room)
    }

    fn slide(&self, elf: &mut ElfFile, file: &mut Patched) -> Result<(), Error> {
        let distance = elf.encoder.program_header_size();
        let bytes = file.slice(self.sliding.start, self.sliding.end - self.sliding.start)?;
        file.replace(self.sliding.start + distance, bytes.len(), bytes)?;
        for section in &mut elf.sections {
            if has_bytes(section) && self.sliding.contains(&section.sh_offset) {
                section.sh_offset += distance;
                section.sh_addr += distance;
            }
        }
        for segment in &mut elf.segments {
            if self.sliding.contains(&segment.p_offset) {
                place(
                    segment,
                    segment.p_offset + distance,
                    segment.p_vaddr + distance,
                );
            }
        }
        Ok(())
    }
}

fn place(segment: &mut ProgramHeader, offset: u64, address: u64) {
    segment.p_offset = offset;
    segment.p_vaddr = address;
    segment.p_paddr = address;
}

fn resize(segment: &mut ProgramHeader, size: u64) {
    segment.p_filesz = size;
    segment.p_memsz = size;
}

/// A segment that is being filled.
pub(super) struct NewSegment {
    offset: u64,
    address: u64,
    contents: Patched,
    is_writable: bool,
    /// The index of the segment that it is to become the end of, if it gets no header of its own.
    extends: Option<usize>,
}

impl NewSegment {
    /// Chooses the segment's place, and makes room for its header.
    pub(super) fn start(elf: &mut ElfFile, file: &mut Patched) -> Result<Self, Error> {
        let Some(room) = Room::find(elf) else {
            return match Self::start_in_last_segment(elf, file) {
                Some(segment) => Ok(segment),
                None => Self::start_with_program_headers(elf, file),
            };
        };
        let mut segment = Self::at(elf, file, file.len().next_multiple_of(TABLE_ALIGNMENT));
        // The caller adds the string table in any case.
        for (tag, section) in room
            .evicted
            .iter()
            .filter(|(tag, _)| *tag != elf::DT_STRTAB)
        {
            segment.add_table(elf, *tag, file.slice(section.sh_offset, section.sh_size)?);
        }
        room.slide(elf, file)?;
        Ok(segment)
    }

    fn at(elf: &ElfFile, file: &Patched, offset: u64) -> Self {
        let page = elf.page_size();
        Self {
            offset,
            address: elf.end_of_memory().next_multiple_of(page) + offset % page,
            contents: file.emptied(),
            is_writable: false,
            extends: None,
        }
    }

    /// Starts after the memory of the last segment. A file with no section headers cannot be stripped, and does without this.
    fn start_in_last_segment(elf: &ElfFile, file: &Patched) -> Option<Self> {
        let index = elf
            .segments
            .iter()
            .rposition(|it| it.p_type == elf::PT_LOAD)?;
        let last = &elf.segments[index];
        let address = elf.end_of_memory().next_multiple_of(TABLE_ALIGNMENT);
        let size = address.checked_sub(last.p_vaddr + last.p_filesz)?;
        let is_last_in_file = elf.loads().all(|it| it.p_offset <= last.p_offset);
        (is_last_in_file && size <= MAX_FILLED_BYTES && !elf.sections.is_empty()).then(|| Self {
            offset: last.p_offset + last.p_filesz + size,
            address,
            contents: file.emptied(),
            is_writable: false,
            extends: Some(index),
        })
    }

    /// Inserts the uninitialised data and the new tables after the bytes of the segment at `index`.
    fn extend(self, elf: &mut ElfFile, file: &mut Patched, index: usize) -> Result<(), Error> {
        /// No section that is not loaded needs a larger alignment.
        const ALIGNMENT: u64 = 64;
        let last = &mut elf.segments[index];
        let end = last.p_offset + last.p_filesz;
        resize(last, self.offset + self.contents.len() - last.p_offset);
        if self.is_writable {
            last.p_flags |= elf::PF_W;
        }
        let mut inserted = file.emptied();
        inserted.pad_to(self.offset - end);
        inserted.append(self.contents);
        let length = inserted.align(ALIGNMENT);
        file.replace(end, 0, inserted)?;

        for section in &mut elf.sections {
            if !section.sh_flags.contains(elf::SHF_ALLOC) && section.sh_offset >= end {
                section.sh_offset += length;
            }
        }
        if elf.layout.e_shoff >= end {
            elf.layout.e_shoff += length;
        }
        elf.write_headers(file)
    }

    /// Moves the program headers into the segment, for a file that has no room for them at its start.
    fn start_with_program_headers(elf: &mut ElfFile, file: &Patched) -> Result<Self, Error> {
        let mut segment = Self::at(elf, file, file.len().next_multiple_of(elf.page_size()));
        // Linux before 5.18 takes a program's headers to be as far from its start in memory as in the file.
        if let Some(first) = elf.loads().next().filter(|_| elf.is_program()) {
            let base = first.p_vaddr.saturating_sub(first.p_offset);
            segment.address = segment.address.max(base + segment.offset);
            segment.offset = segment.address - base;
            if segment.offset - file.len() > MAX_PADDING_BYTES {
                return Err(Error::malformed(
                    "it has no room for another program header",
                ));
            }
        }
        let count = elf.segments.len() as u64 + 1;
        segment
            .contents
            .pad_to(count * elf.encoder.program_header_size());
        elf.layout.e_phoff = segment.offset;
        for header in elf
            .segments
            .iter_mut()
            .filter(|it| it.p_type == elf::PT_PHDR)
        {
            place(header, segment.offset, segment.address);
        }
        Ok(segment)
    }

    /// Appends `bytes`, moves the header of the section that `is_replaced` there, and returns their offset in the segment.
    fn add(
        &mut self,
        elf: &mut ElfFile,
        bytes: Patched,
        is_replaced: impl Fn(&SectionHeader) -> bool,
    ) -> u64 {
        let start = self.contents.align(TABLE_ALIGNMENT);
        if let Some(section) = elf
            .sections
            .iter_mut()
            .find(|it| has_bytes(it) && is_replaced(it))
        {
            section.sh_offset = self.offset + start;
            section.sh_addr = self.address + start;
            section.sh_size = bytes.len();
        }
        self.contents.append(bytes);
        start
    }

    /// Adds the table that the dynamic entry `tag` points to.
    pub(super) fn add_table(&mut self, elf: &mut ElfFile, tag: elf::DynamicTag, table: Patched) {
        let old = elf.value_of(tag);
        // A note may have slid to the table's old address.
        let is_old = |it: &SectionHeader| {
            Some(it.sh_addr) == old
                && it.sh_type != elf::SHT_NOTE
                && it.sh_type != elf::SHT_PROGBITS
        };
        let start = self.add(elf, table, is_old);
        elf.set(tag, self.address + start);
    }

    /// Adds the dynamic section, whose entries must be final.
    pub(super) fn add_dynamic_section(&mut self, elf: &mut ElfFile) -> Result<(), Error> {
        let entries = Patched::from_bytes(elf.dynamic_bytes()?);
        let size = entries.len();
        let start = self.add(elf, entries, |it| it.sh_type == elf::SHT_DYNAMIC);
        for header in elf
            .segments
            .iter_mut()
            .filter(|it| it.p_type == elf::PT_DYNAMIC)
        {
            place(header, self.offset + start, self.address + start);
            resize(header, size);
        }
        // The loader writes to the dynamic section.
        self.is_writable = true;
        Ok(())
    }

    /// Appends the segment to the file, and writes all the headers.
    pub(super) fn finish(self, elf: &mut ElfFile, file: &mut Patched) -> Result<(), Error> {
        if let Some(index) = self.extends {
            return self.extend(elf, file, index);
        }
        let header = ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags: if self.is_writable {
                elf::PF_R | elf::PF_W
            } else {
                elf::PF_R
            },
            p_offset: self.offset,
            p_vaddr: self.address,
            p_paddr: self.address,
            p_filesz: self.contents.len(),
            p_memsz: self.contents.len(),
            p_align: elf.page_size(),
        };
        // Loadable segments must be listed in the order of their addresses.
        let last_load = elf
            .segments
            .iter()
            .rposition(|it| it.p_type == elf::PT_LOAD);
        elf.segments
            .insert(last_load.map_or(0, |index| index + 1), header);
        let table_size = elf.segments.len() as u64 * elf.encoder.program_header_size();
        for header in elf
            .segments
            .iter_mut()
            .filter(|it| it.p_type == elf::PT_PHDR)
        {
            resize(header, table_size);
        }
        file.pad_to(self.offset);
        file.append(self.contents);
        // patchelf cannot change a program that is not position-independent if a table of the loader's is its last section.
        let is_fixed = elf.header.e_type == elf::ET_EXEC;
        let names = elf.sections.get_mut(elf.layout.shstrtab_index as usize);
        if let Some(names) = names.filter(|it| is_fixed && has_bytes(it)) {
            let bytes = file.slice(names.sh_offset, names.sh_size)?;
            names.sh_offset = file.len();
            file.append(bytes);
        }
        elf.write_headers(file)
    }
}
