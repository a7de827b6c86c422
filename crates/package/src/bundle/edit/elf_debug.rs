//! Splits the DWARF sections from an ELF file, as `objcopy --only-keep-debug` and `strip --strip-debug` do.
//!
//! The symbol table stays in both parts, so a backtrace names its functions even with no debugger.

use std::ops::Range;

use object::elf;

use super::elf_file::{ElfFile, has_bytes};
use super::error::Error;
use super::patched::Patched;
use super::payload;

/// No section that is not loaded needs a larger alignment.
const SECTION_ALIGNMENT: u64 = 64;
const MAX_DEBUG_SECTIONS: usize = 256;

/// What splitting a file came to.
pub(crate) enum Split {
    NoDebugInformation,
    /// The file is left as it is, because its payload would move.
    HasPayload,
    Done(Patched),
}

/// Takes the debug information out of `file`.
pub(crate) fn split_debug_information(file: &mut Patched) -> Result<Split, Error> {
    let mut elf = ElfFile::read(file)?;
    let debug_sections = debug_sections(&elf, file)?;
    if debug_sections.is_empty() {
        return Ok(Split::NoDebugInformation);
    }
    if payload::after(file, elf.end_of_tables())?.is_some() {
        return Ok(Split::HasPayload);
    }
    let debug_file = debug_file(elf.clone(), file)?;

    let mut extents = Vec::new();
    for index in debug_sections {
        // An inactive header keeps the indexes of the other sections, which symbols refer to.
        let section = std::mem::take(&mut elf.sections[index]);
        extents.push(section.sh_offset..section.sh_offset + section.sh_size);
    }
    for extent in merged(extents).into_iter().rev() {
        cut(&mut elf, file, extent)?;
    }
    elf.write_headers(file)?;
    Ok(Split::Done(debug_file))
}

/// Returns the indexes of the DWARF sections, or none if the one that describes the code is not among them.
fn debug_sections(elf: &ElfFile, file: &Patched) -> Result<Vec<usize>, Error> {
    const PREFIXES: [&str; 6] = [
        ".debug_",
        ".zdebug_",
        ".gdb_index",
        ".gnu_debugaltlink",
        ".rel.debug_",
        ".rela.debug_",
    ];
    let mut indexes = Vec::new();
    let mut describes_code = false;
    for (index, (name, section)) in elf.named_sections(file)?.into_iter().enumerate() {
        if has_bytes(section)
            && !section.sh_flags.contains(elf::SHF_ALLOC)
            && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        {
            describes_code |= name.ends_with("debug_info");
            indexes.push(index);
        }
    }
    if indexes.len() > MAX_DEBUG_SECTIONS {
        return Err(Error::malformed("it has over 256 debug sections"));
    }
    Ok(if describes_code { indexes } else { Vec::new() })
}

/// Returns a file with all the headers, but without the bytes that are loaded, other than the notes.
fn debug_file(mut elf: ElfFile, file: &Patched) -> Result<Patched, Error> {
    let mut debug = file.emptied();
    elf.layout.e_phoff = elf.encoder.file_header_size();
    debug
        .pad_to(elf.layout.e_phoff + elf.segments.len() as u64 * elf.encoder.program_header_size());
    for segment in &mut elf.segments {
        segment.p_offset = segment.p_vaddr % segment.p_align.max(1);
        segment.p_filesz = 0;
    }
    for section in elf
        .sections
        .iter_mut()
        .filter(|it| it.sh_type != elf::SHT_NULL)
    {
        let old_offset = section.sh_offset;
        section.sh_offset = debug.align(section.sh_addralign.min(SECTION_ALIGNMENT));
        if section.sh_flags.contains(elf::SHF_ALLOC) && section.sh_type != elf::SHT_NOTE {
            section.sh_type = elf::SHT_NOBITS;
        } else if has_bytes(section) {
            debug.append(file.slice(old_offset, section.sh_size)?);
        }
    }
    if debug.len() > 2 * file.len() {
        return Err(Error::malformed("its sections overlap"));
    }
    elf.layout.e_shoff = debug.align(elf.encoder.address_size());
    debug
        .pad_to(elf.layout.e_shoff + elf.sections.len() as u64 * elf.encoder.section_header_size());
    elf.write_headers(&mut debug)?;
    Ok(debug)
}

/// Sorts the extents, and joins those that touch.
fn merged(mut extents: Vec<Range<u64>>) -> Vec<Range<u64>> {
    extents.sort_by_key(|extent| extent.start);
    extents.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    extents
}

/// Removes as much of `extent` as keeps what follows aligned, and fills the rest with zeros.
fn cut(elf: &mut ElfFile, file: &mut Patched, extent: Range<u64>) -> Result<(), Error> {
    if elf
        .loads()
        .any(|it| it.p_offset < extent.end && extent.start < it.p_offset + it.p_filesz)
    {
        return Err(Error::malformed("a debug section overlaps a segment"));
    }
    let length = extent.end - extent.start;
    // A linker puts the debug sections after the segments, but patchelf may have added one since.
    let kept = if elf.is_program() && elf.layout.e_phoff >= extent.end {
        length
    } else if elf.loads().any(|it| it.p_offset >= extent.end) {
        length % elf.page_size()
    } else {
        length % SECTION_ALIGNMENT
    };
    file.replace(extent.start, length, Patched::zeros(kept))?;

    let segments = elf.segments.iter_mut().map(|it| &mut it.p_offset);
    let sections = elf.sections.iter_mut().map(|it| &mut it.sh_offset);
    for offset in segments
        .chain(sections)
        .chain([&mut elf.layout.e_phoff, &mut elf.layout.e_shoff])
    {
        if *offset >= extent.end {
            *offset -= length - kept;
        } else if *offset > extent.start {
            *offset = extent.start;
        }
    }
    Ok(())
}
