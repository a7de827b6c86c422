//! Reads what ties an ELF file to its debug information: its build id, and the other files that it names.
//!
//! gdb's manual specifies them, in <https://sourceware.org/gdb/current/onlinedocs/gdb.html/Separate-Debug-Files.html>.

use std::io::{self, Read};

use nightwheel_core::Digest;
use object::read::elf::NoteIterator;
use object::{Endianness, elf};

use super::elf_file::{ElfFile, has_bytes};
use super::error::Error;
use super::patched::Patched;

/// An id becomes the name of a folder.
const ID_BYTES: std::ops::RangeInclusive<usize> = 2..=64;
/// A file whose information is in `.dwo` files has little more than their names in its own table of strings.
const MAX_SKELETON_STRING_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct DebugLinks {
    pub build_id: Option<Vec<u8>>,
    /// Whether the file itself has DWARF that describes code.
    pub has_dwarf: bool,
    /// The name of the file that `objcopy --add-gnu-debuglink` or `eu-strip -f` has noted.
    pub debug_link: Option<String>,
    /// The path and the build id of the file into which `dwz -m` has moved what several files had in common.
    pub shared: Option<(String, Vec<u8>)>,
    /// Whether it was compiled with `-gsplit-dwarf`, which leaves most of the information in `.dwo` files.
    pub is_skeleton: bool,
}

impl DebugLinks {
    pub(crate) fn read(file: &Patched) -> Result<Self, Error> {
        let elf = ElfFile::read(file)?;
        let sections = elf.named_sections(file)?;
        let section = |wanted: &str| {
            let mut sections = sections.iter().filter(|(_, section)| has_bytes(section));
            sections
                .find(|(name, _)| name == wanted)
                .map(|(_, section)| *section)
        };
        let name_and_rest = |wanted: &str| -> Result<Option<(String, Vec<u8>)>, Error> {
            let Some(section) = section(wanted) else {
                return Ok(None);
            };
            let bytes = file.bytes(section.sh_offset, section.sh_size)?;
            let end = memchr::memchr(0, &bytes);
            Ok(end.map(|end| {
                (
                    String::from_utf8_lossy(&bytes[..end]).into_owned(),
                    bytes[end + 1..].to_vec(),
                )
            }))
        };
        let mut is_skeleton = false;
        if section(".debug_addr").is_some() {
            // Compilers add this index to a skeleton. It shows even where the strings are compressed.
            is_skeleton = section(".debug_gnu_pubnames").is_some();
            if let Some(strings) =
                section(".debug_str").filter(|it| it.sh_size <= MAX_SKELETON_STRING_BYTES)
            {
                let bytes = file.bytes(strings.sh_offset, strings.sh_size)?;
                is_skeleton |= memchr::memmem::find(&bytes, b".dwo\0").is_some();
            }
        }
        Ok(Self {
            build_id: build_id(&elf, file)?,
            has_dwarf: section(".debug_info").or(section(".zdebug_info")).is_some(),
            debug_link: name_and_rest(".gnu_debuglink")?.map(|(name, _checksum)| name),
            shared: name_and_rest(".gnu_debugaltlink")?
                .filter(|(_, id)| ID_BYTES.contains(&id.len())),
            is_skeleton,
        })
    }
}

fn build_id(elf: &ElfFile, file: &Patched) -> Result<Option<Vec<u8>>, Error> {
    let endian = elf.encoder.endian();
    for section in elf.sections.iter().filter(|it| it.sh_type == elf::SHT_NOTE) {
        let bytes = file.bytes(section.sh_offset, section.sh_size)?;
        // A note has the same layout in both classes.
        let Ok(mut notes) = NoteIterator::<elf::FileHeader64<Endianness>>::new(
            endian,
            section.sh_addralign,
            &bytes,
        ) else {
            continue;
        };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU
                && note.n_type(endian) == elf::NT_GNU_BUILD_ID
                && ID_BYTES.contains(&note.desc().len())
            {
                return Ok(Some(note.desc().to_vec()));
            }
        }
    }
    Ok(None)
}

/// Returns a digest of what a file's DWARF says about the code. Changing a run path or splitting the file leaves it as it is.
pub(crate) fn dwarf_digest(file: &Patched) -> Result<Digest, Error> {
    digest_of_sections(file, &["debug_info", "debug_line", "debug_str"])
}

/// Returns a digest of a file's machine code. Stripping it leaves that as it is.
pub(crate) fn code_digest(file: &Patched) -> Result<Digest, Error> {
    digest_of_sections(file, &[".text"])
}

fn digest_of_sections(file: &Patched, name_endings: &[&str]) -> Result<Digest, Error> {
    let elf = ElfFile::read(file)?;
    let sections = elf.named_sections(file)?;
    let mut all: Box<dyn Read> = Box::new(io::empty());
    for ending in name_endings {
        let mut sections = sections.iter().filter(|(_, section)| has_bytes(section));
        if let Some((_, section)) = sections.find(|(name, _)| name.ends_with(ending)) {
            all = Box::new(all.chain(file.slice(section.sh_offset, section.sh_size)?.reader()));
        }
    }
    Ok(Digest::of_reader(&mut all)?.0)
}
