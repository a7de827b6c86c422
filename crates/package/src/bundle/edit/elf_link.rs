//! Changes the soname, the needed libraries and the run path of an ELF file.
//!
//! Tables that outgrow their places move to a new loadable segment at the end of the file.
//!
//! The new names go at the end of a copy of the dynamic string table, so every old index stays valid.
//!
//! The segment needs one more program header. The table of those should stay at the start of the file, because
//! `strip` damages a file that has it elsewhere, and the build id should stay in the first page, where core dumps
//! look for it. So the notes after the table slide back a little, over a table that moves to the new segment.

use std::collections::HashMap;
use std::ops::Range;

use object::write::elf::{ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::Relink;
use super::elf_file::{ElfFile, has_bytes};
use super::error::{Error, narrow};
use super::patched::Patched;

const MAX_VERSIONED_LIBRARIES: u64 = 4096;

pub(crate) fn relink(file: &mut Patched, changes: &Relink) -> Result<(), Error> {
    let mut elf = ElfFile::read(file)?;
    let mut strings = Strings::locate(&elf, file)?;

    for entry in &mut elf.dynamic {
        if entry.tag == elf::DT_NEEDED {
            entry.value = strings.renamed(file, entry.value, changes)?;
        }
    }
    rename_version_needs(&elf, file, &mut strings, changes)?;
    if let Some(name) = &changes.own_name {
        elf.set(elf::DT_SONAME, strings.add(name));
    }
    if let Some(paths) = &changes.run_paths {
        set_run_paths(&mut elf, &mut strings, paths);
    }
    strings.erase_old_folders(file)?;

    if strings.added.is_empty() {
        return write_dynamic_in_place(&elf, file);
    }
    let mut table = file.slice(strings.offset, strings.size)?;
    table.append(Patched::from_bytes(strings.added));
    elf.set(elf::DT_STRSZ, table.len());

    let mut segment = NewSegment::start(&mut elf, file)?;
    segment.add_table(&mut elf, elf::DT_STRTAB, table);
    // GNU ld leaves spare entries in the dynamic section, and lld leaves none.
    let size = elf.dynamic_bytes()?.len() as u64;
    if elf
        .segments
        .iter()
        .any(|it| it.p_type == elf::PT_DYNAMIC && it.p_filesz < size)
    {
        segment.add_dynamic_section(&mut elf)?;
    } else {
        write_dynamic_in_place(&elf, file)?;
    }
    segment.finish(&mut elf, file)
}

fn write_dynamic_in_place(elf: &ElfFile, file: &mut Patched) -> Result<(), Error> {
    let Some(segment) = elf.segments.iter().find(|it| it.p_type == elf::PT_DYNAMIC) else {
        return Err(Error::malformed("it has no dynamic section"));
    };
    file.slice(segment.p_offset, segment.p_filesz)?;
    let mut entries = Patched::from_bytes(elf.dynamic_bytes()?);
    entries.pad_to(segment.p_filesz);
    file.replace(segment.p_offset, entries.len(), entries)
}

/// A file keeps its kind of run path. A new one is a `DT_RPATH`, because `DT_RUNPATH` would stop the file from
/// searching the run paths of what loads it.
fn set_run_paths(elf: &mut ElfFile, strings: &mut Strings, paths: &[String]) {
    let tag = match elf.value_of(elf::DT_RUNPATH) {
        Some(_) => elf::DT_RUNPATH,
        None => elf::DT_RPATH,
    };
    let old = elf.dynamic.extract_if(.., |it| {
        it.tag == elf::DT_RPATH || it.tag == elf::DT_RUNPATH
    });
    strings.unused.extend(old.map(|entry| entry.value));
    if !paths.is_empty() {
        elf.set(tag, strings.add(&paths.join(":")));
    }
}

/// The loader looks for each library that `.gnu.version_r` names among those that it has loaded, and aborts if
/// there is none.
fn rename_version_needs(
    elf: &ElfFile,
    file: &mut Patched,
    strings: &mut Strings,
    changes: &Relink,
) -> Result<(), Error> {
    let Some(address) = elf.value_of(elf::DT_VERNEED) else {
        return Ok(());
    };
    let endian = elf.encoder.endian();
    let mut offset = elf.offset_of(address)?;
    for _ in 0..MAX_VERSIONED_LIBRARIES {
        let mut need: elf::Verneed<Endianness> = file.read(offset)?;
        let name = strings.renamed(file, need.vn_file.get(endian).into(), changes)?;
        need.vn_file.set(endian, narrow(name)?);
        file.write(offset, &need)?;
        match need.vn_next.get(endian) {
            0 => return Ok(()),
            next => offset += u64::from(next),
        }
    }
    Err(Error::malformed(
        "it needs versions from over 4,096 libraries",
    ))
}

/// The dynamic string table, and the changes to it.
struct Strings {
    offset: u64,
    size: u64,
    /// The bytes to append.
    added: Vec<u8>,
    index_of_added: HashMap<String, u64>,
    /// The indexes of the strings that have been replaced.
    unused: Vec<u64>,
}

impl Strings {
    fn locate(elf: &ElfFile, file: &Patched) -> Result<Self, Error> {
        let (Some(address), Some(size)) =
            (elf.value_of(elf::DT_STRTAB), elf.value_of(elf::DT_STRSZ))
        else {
            return Err(Error::malformed("it has no dynamic string table"));
        };
        let offset = elf.offset_of(address)?;
        file.slice(offset, size)?;
        Ok(Self {
            offset,
            size,
            added: Vec::new(),
            index_of_added: HashMap::new(),
            unused: Vec::new(),
        })
    }

    fn add(&mut self, text: &str) -> u64 {
        *self
            .index_of_added
            .entry(text.to_owned())
            .or_insert_with(|| {
                let index = self.size + self.added.len() as u64;
                self.added.extend(text.bytes().chain([0]));
                index
            })
    }

    /// Returns the index of the new name of the library at `index`, or `index` if it keeps its name.
    fn renamed(&mut self, file: &Patched, index: u64, changes: &Relink) -> Result<u64, Error> {
        let old = file.string(self.offset.saturating_add(index))?;
        let Some(new) = changes.renamed.get(&*String::from_utf8_lossy(&old)) else {
            return Ok(index);
        };
        self.unused.push(index);
        Ok(self.add(new))
    }

    /// Erases the replaced strings up to their last `/`, so that the file names no folder of the build machine.
    /// The rest stays, because a linker may have made a symbol's name the tail of a longer string.
    fn erase_old_folders(&self, file: &mut Patched) -> Result<(), Error> {
        for index in &self.unused {
            let offset = self.offset.saturating_add(*index);
            if let Some(last) = memchr::memrchr(b'/', &file.string(offset)?) {
                file.overwrite(offset, &vec![0; last + 1])?;
            }
        }
        Ok(())
    }
}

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
}

impl NewSegment {
    /// Chooses the segment's place, and makes room for its header.
    pub(super) fn start(elf: &mut ElfFile, file: &mut Patched) -> Result<Self, Error> {
        let Some(room) = Room::find(elf) else {
            return Self::start_with_program_headers(elf, file);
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
        }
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
        elf.write_headers(file)
    }
}
