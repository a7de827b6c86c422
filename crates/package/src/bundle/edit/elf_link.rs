//! Changes the soname, the needed libraries and the run path of an ELF file.
//!
//! The new names go at the end of a copy of the dynamic string table, so every old index stays valid.

use std::collections::HashMap;

use object::{Endianness, elf};

use super::elf_file::ElfFile;
use super::elf_segment::NewSegment;
use super::error::{Error, narrow};
use super::patched::Patched;
use super::relink::Relink;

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
