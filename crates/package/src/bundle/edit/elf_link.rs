//! Changes the soname, the needed libraries and the run path of an ELF file.
//!
//! The new names go at the end of a copy of the dynamic string table, so every old index stays valid. Tables that
//! outgrow their places move to a [`NewSegment`].

use std::collections::HashMap;

use object::{Endianness, elf};

use super::Relink;
use super::elf_file::ElfFile;
use super::elf_segment::NewSegment;
use super::error::{Error, narrow};
use super::patched::Patched;
use super::payload::{self, Payload};
use crate::binary::LIBRARY_TAGS;

const MAX_VERSIONED_LIBRARIES: u64 = 4096;

pub(crate) fn relink(file: &mut Patched, changes: &Relink) -> Result<Payload, Error> {
    let elf = ElfFile::read(file)?;
    let (old_length, payload) = (file.len(), payload::after(file, elf.end_of_tables())?);
    change_names(elf, file, changes)?;
    Ok(payload::keep_last(file, payload, old_length))
}

fn change_names(mut elf: ElfFile, file: &mut Patched, changes: &Relink) -> Result<(), Error> {
    let mut strings = Strings::locate(&elf, file)?;

    for entry in &mut elf.dynamic {
        if LIBRARY_TAGS.contains(&entry.tag) {
            entry.value = strings.renamed(file, entry.value, changes)?;
        }
    }
    rename_version_needs(&elf, file, &mut strings, changes)?;
    if let Some(name) = &changes.own_name {
        elf.set(elf::DT_SONAME, strings.add(name));
    }
    if let Some(paths) = &changes.run_paths {
        set_run_paths(&mut elf, file, &mut strings, paths)?;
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
fn set_run_paths(
    elf: &mut ElfFile,
    file: &mut Patched,
    strings: &mut Strings,
    paths: &[String],
) -> Result<(), Error> {
    let tag = match elf.value_of(elf::DT_RUNPATH) {
        Some(_) => elf::DT_RUNPATH,
        None => elf::DT_RPATH,
    };
    let old = elf.dynamic.extract_if(.., |it| {
        it.tag == elf::DT_RPATH || it.tag == elf::DT_RUNPATH
    });
    let old = Vec::from_iter(old.map(|entry| entry.value));
    let new = paths.join(":");
    if let ([index], false) = (&old[..], new.is_empty())
        && strings.overwrite_folders(file, *index, &new)?
    {
        elf.set(tag, *index);
        return Ok(());
    }
    strings.unused.extend(old);
    if !new.is_empty() {
        elf.set(tag, strings.add(&new));
    }
    Ok(())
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

    /// Erases the replaced strings, so that the file names no folder of the build machine.
    fn erase_old_folders(&self, file: &mut Patched) -> Result<(), Error> {
        for index in &self.unused {
            self.overwrite_folders(file, *index, "")?;
        }
        Ok(())
    }

    /// Puts `new` in the place of the string at `index` up to its last `/`, if it fits there. The file then need not grow.
    /// The rest stays, because a linker may have made a symbol's name the tail of a longer string.
    fn overwrite_folders(&self, file: &mut Patched, index: u64, new: &str) -> Result<bool, Error> {
        let offset = self.offset.saturating_add(index);
        let Some(last) =
            memchr::memrchr(b'/', &file.string(offset)?).filter(|last| *last >= new.len())
        else {
            return Ok(false);
        };
        let mut bytes = new.as_bytes().to_vec();
        bytes.resize(last + 1, 0);
        file.overwrite(offset, &bytes)?;
        Ok(true)
    }
}
