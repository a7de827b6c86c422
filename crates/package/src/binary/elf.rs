//! Parses ELF files. Like the dynamic loader, it relies on the program headers and can do without section headers.
//!
//! The format is specified in <https://refspecs.linuxfoundation.org/elf/gabi4+/contents.html>.

use nightwheel_core::{Arch, Libc, Os};
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::cuda::GpuCode;
use super::elf_dynamic::{DynamicEntry, DynamicSection};
use super::image::{CpuLevel, Depth, Image, Role};
use super::input::{Error, View, malformed};

pub(super) const MAGIC: &[u8] = b"\x7fELF";
const MAX_DYNAMIC_ENTRIES: usize = 4096;
/// A larger segment of notes is not read.
const MAX_NOTE_BYTES: u64 = 1 << 20;

/// Parses an ELF file. Returns `None` if it is not code for the host, as GPU code, core dumps and debug files are not.
pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Error> {
    match view.bytes(4, 1)?[..] {
        [1] => read_as::<elf::FileHeader32<Endianness>>(view, depth),
        [2] => read_as::<elf::FileHeader64<Endianness>>(view, depth),
        _ => malformed("its ELF class is neither 32 nor 64 bits"),
    }
}

fn read_as<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    depth: Depth,
) -> Result<Option<Image>, Error> {
    let header: Elf = view.read(0)?;
    let endian = header.endian()?;
    match header.e_machine(endian) {
        elf::EM_CUDA => {
            view.gpu().add(cubin_architecture(&header, endian));
            return Ok(None);
        }
        // Code for an accelerator or for the kernel says nothing about the host.
        elf::EM_AMDGPU | elf::EM_BPF | elf::EM_HEXAGON | elf::EM_NONE => return Ok(None),
        _ => {}
    }
    let role = match header.e_type(endian) {
        elf::ET_DYN => Role::Library,
        elf::ET_EXEC => Role::Program,
        elf::ET_REL => Role::Object,
        elf::ET_CORE => return Ok(None),
        _ => return malformed("its ELF type is unknown"),
    };
    let mut image = Image::new(Os::Linux, architecture(&header, endian), role);
    let segments: Vec<Elf::ProgramHeader> =
        view.table(header.e_phoff(endian).into(), header.e_phnum(endian).into())?;
    if segments.is_empty() && role != Role::Object {
        return malformed("it has no program headers");
    }

    // Everything is read in file order, because going back can mean decompressing the file again.
    // The section headers usually come last, but patchelf puts segments after them.
    let mut in_order = segments.clone();
    in_order.sort_by_key(|segment| segment.file_range(endian));
    let section_headers: u64 = header.e_shoff(endian).into();
    let split = in_order.partition_point(|segment| segment.file_range(endian).0 <= section_headers);
    let (before, after) = in_order.split_at(split);
    let mut entries = Vec::new();
    let read_before = read_segments::<Elf>(view, endian, before, &mut image, &mut entries);
    if let Err(error @ Error::Io(_)) = read_before {
        return Err(error);
    }
    let sections = read_section_headers(view, &header, role)?;
    // A debug file keeps the program headers, but not the bytes that they describe.
    if role != Role::Object && is_debug_file::<Elf>(endian, &sections) {
        return Ok(None);
    }
    read_before?;
    image.details.stranded_payload = stranded_payload::<Elf>(view, endian, &segments, &sections)?;
    read_segments::<Elf>(view, endian, after, &mut image, &mut entries)?;

    locate_code::<Elf>(endian, &sections, &segments, &mut image);
    if !entries.is_empty() {
        let dynamic = DynamicSection::<Elf> {
            endian,
            segments: &segments,
            entries: &entries,
        };
        let symbol_count = count_dynamic_symbols::<Elf>(endian, &sections);
        dynamic.read(view, symbol_count, depth, &mut image)?;
    }
    Ok(Some(image))
}

/// Whether the file describes sections to load, and has the bytes of none but its notes.
fn is_debug_file<Elf: FileHeader>(endian: Elf::Endian, sections: &[Elf::SectionHeader]) -> bool {
    let mut loaded = sections
        .iter()
        .filter(|section| section.sh_flags(endian).contains(elf::SHF_ALLOC))
        .filter(|section| section.sh_type(endian) != elf::SHT_NOTE)
        .peekable();
    loaded.peek().is_some() && loaded.all(|section| section.sh_type(endian) == elf::SHT_NOBITS)
}

/// Returns the offset of bytes that were appended to the file, if a tool such as patchelf then added segments after them and left those last.
///
/// A linker ends a file with the sections that are not loaded, and then the section headers. Such a tool may copy those, but leaves them there too.
fn stranded_payload<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    endian: Endianness,
    segments: &[Elf::ProgramHeader],
    sections: &[Elf::SectionHeader],
) -> Result<Option<u64>, Error> {
    const SAMPLE_BYTES: u64 = 4096;
    let end_of = |(offset, size): (u64, u64)| offset.saturating_add(size).min(view.size());
    let unloaded = sections
        .iter()
        .filter(|it| !it.sh_flags(endian).contains(elf::SHF_ALLOC));
    let Some(end) = unloaded
        .filter_map(|it| it.file_range(endian))
        .map(end_of)
        .max()
    else {
        return Ok(None);
    };
    let start = end.next_multiple_of(size_of::<Elf::Word>() as u64) + size_of_val(sections) as u64;
    let ranges = segments.iter().map(|segment| segment.file_range(endian));
    let added = Vec::from_iter(ranges.filter(|range| end_of(*range) > end));
    let next = added.iter().map(|(offset, _)| *offset).min().unwrap_or(0);
    // patchelf may write one more byte.
    let ends_with_them = added.iter().any(|range| end_of(*range) + 1 >= view.size());
    if !ends_with_them || next <= start || next > view.size() {
        return Ok(None);
    }
    let sample = view.bytes(start, (next - start).min(SAMPLE_BYTES))?;
    Ok(sample.iter().any(|byte| *byte != 0).then_some(start))
}

fn architecture<Elf: FileHeader>(header: &Elf, endian: Elf::Endian) -> Result<Arch, String> {
    const ARM_EABI_AND_FLOAT_MASK: u32 = 0xff00_0400;
    const ARM_EABI_5_HARD_FLOAT: u32 = 0x0500_0400;
    let os_abi = header.e_ident().os_abi;
    if ![elf::ELFOSABI_NONE, elf::ELFOSABI_GNU].contains(&os_abi) {
        return Err(format!("ELF OS ABI {}", os_abi.0));
    }
    // An object file states its float convention in a section and not in the flags, so it is assumed to be hard.
    let is_hard_float = header.e_flags(endian).0 & ARM_EABI_AND_FLOAT_MASK == ARM_EABI_5_HARD_FLOAT
        || header.e_type(endian) == elf::ET_REL;
    let machine = header.e_machine(endian);
    match (machine, header.is_class_64(), header.is_little_endian()) {
        (elf::EM_X86_64, true, true) => Ok(Arch::X86_64),
        (elf::EM_386, false, true) => Ok(Arch::I686),
        (elf::EM_AARCH64, true, true) => Ok(Arch::Aarch64),
        (elf::EM_ARM, false, true) if is_hard_float => Ok(Arch::Armv7l),
        (elf::EM_ARM, ..) => Err(SOFT_FLOAT_ARM.into()),
        (elf::EM_PPC64, true, true) => Ok(Arch::Ppc64le),
        (elf::EM_PPC64, true, false) => Ok(Arch::Ppc64),
        (elf::EM_S390, true, false) => Ok(Arch::S390x),
        (elf::EM_RISCV, true, true) => Ok(Arch::Riscv64),
        (elf::EM_LOONGARCH, true, true) => Ok(Arch::Loongarch64),
        _ => Err(format!("ELF machine {}", machine.0)),
    }
}

/// Stands in place of the architecture for 32-bit Arm code that passes no floats in registers, as on Android.
pub(crate) const SOFT_FLOAT_ARM: &str = "soft-float Arm";

/// Returns the GPU architecture of a cubin. It is in the first byte of the flags, or from ABI version 8 in the second.
fn cubin_architecture<Elf: FileHeader>(header: &Elf, endian: Elf::Endian) -> GpuCode {
    let shift = if header.e_ident().abi_version >= 8 {
        8
    } else {
        0
    };
    GpuCode {
        ptx: false,
        number: (header.e_flags(endian).0 >> shift) & 0xff,
        suffix: None,
    }
}

/// Returns the section headers, and tells the GPU scanner which sections hold code that never runs.
fn read_section_headers<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    header: &Elf,
    role: Role,
) -> Result<Vec<Elf::SectionHeader>, Error> {
    let endian = header.endian()?;
    let sections = view.table(header.e_shoff(endian).into(), header.e_shnum(endian).into());
    if role == Role::Object {
        return sections;
    }
    // The loader does not need section headers, so damaged ones count as absent.
    let sections: Vec<Elf::SectionHeader> = match sections {
        Err(Error::Malformed(_)) => Vec::new(),
        other => other?,
    };
    let Some(names) = sections.get(usize::from(header.e_shstrndx(endian).0)) else {
        return Ok(sections);
    };
    let names: u64 = names.sh_offset(endian).into();
    for section in &sections {
        if !section.sh_flags(endian).contains(elf::SHF_ALLOC) {
            continue;
        }
        match view.string(names.saturating_add(section.sh_name(endian).into())) {
            Ok(name) if name == "__nv_relfatbin" => {
                let offset = section.sh_offset(endian).into();
                view.gpu().ignore(offset, section.sh_size(endian).into());
            }
            Err(error @ Error::Io(_)) => return Err(error),
            Ok(_) | Err(Error::Malformed(_)) => {}
        }
    }
    Ok(sections)
}

/// Adds what `segments` say to `image`, and fills `dynamic` if the dynamic section is among them.
fn read_segments<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    endian: Endianness,
    segments: &[Elf::ProgramHeader],
    image: &mut Image,
    dynamic: &mut Vec<DynamicEntry>,
) -> Result<(), Error> {
    for segment in segments {
        let (offset, size) = segment.file_range(endian);
        match segment.p_type(endian) {
            elf::PT_GNU_STACK => {
                image.details.executable_stack = segment.p_flags(endian).contains(elf::PF_X);
            }
            _ if size == 0 => {}
            elf::PT_LOAD => view.check_bounds(offset, size)?,
            elf::PT_INTERP => {
                let is_musl = view.string(offset)?.contains("ld-musl");
                image.details.libc = Some(if is_musl { Libc::Musl } else { Libc::Glibc });
                image.role = Role::Program;
            }
            elf::PT_NOTE if size <= MAX_NOTE_BYTES => {
                read_notes::<Elf>(&view.bytes(offset, size)?, segment, endian, image);
            }
            elf::PT_DYNAMIC => {
                let rows: Vec<Elf::Dyn> =
                    view.table(offset, size / size_of::<Elf::Dyn>() as u64)?;
                let entries = rows.iter().map(|row| DynamicEntry {
                    tag: row.tag(endian),
                    value: row.val(endian),
                });
                *dynamic = entries
                    .take_while(|entry| entry.tag != elf::DT_NULL)
                    .collect();
            }
            _ => {}
        }
    }
    if dynamic.len() > MAX_DYNAMIC_ENTRIES {
        return malformed("its dynamic section has over 4,096 entries");
    }
    Ok(())
}

/// Looks for the note that marks an Android binary, and for the x86-64 level that the loader enforces.
fn read_notes<Elf: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    segment: &Elf::ProgramHeader,
    endian: Endianness,
    image: &mut Image,
) {
    // The loader ignores notes that it cannot parse, so such notes require nothing of a machine.
    let Ok(mut notes) = NoteIterator::<Elf>::new(endian, segment.p_align(endian), bytes) else {
        return;
    };
    while let Ok(Some(note)) = notes.next() {
        if note.name() == b"Android" && image.android.is_none() {
            image.android = match &image.arch {
                Err(machine) if machine == SOFT_FLOAT_ARM => Some(Arch::Armv7l),
                other => other.clone().ok(),
            };
            image.arch = Err("Android".into());
        }
        let Some(mut properties) = note.gnu_properties(endian) else {
            continue;
        };
        while let Ok(Some(property)) = properties.next() {
            if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED
                && image.arch == Ok(Arch::X86_64)
            {
                image.details.isa_level = isa_level(property.data_u32(endian).unwrap_or(0));
            }
        }
    }
}

/// Returns the highest level above the baseline whose bit is set in `GNU_PROPERTY_X86_ISA_1_NEEDED`.
fn isa_level(bits: u32) -> Option<CpuLevel> {
    match bits & 0b1111 {
        0b1000.. => Some(CpuLevel::V4),
        0b0100.. => Some(CpuLevel::V3),
        0b0010.. => Some(CpuLevel::V2),
        _ => None,
    }
}

/// Records where the machine code is. Sections are more exact than segments, which may hold data too.
fn locate_code<Elf: FileHeader<Endian = Endianness>>(
    endian: Endianness,
    sections: &[Elf::SectionHeader],
    segments: &[Elf::ProgramHeader],
    image: &mut Image,
) {
    for section in sections {
        if section.sh_flags(endian).contains(elf::SHF_EXECINSTR)
            && let Some((offset, size)) = section.file_range(endian)
        {
            image.add_code(offset, size);
        }
    }
    if !sections.is_empty() {
        return;
    }
    for segment in segments {
        if segment.p_type(endian) == elf::PT_LOAD && segment.p_flags(endian).contains(elf::PF_X) {
            let (offset, size) = segment.file_range(endian);
            image.add_code(offset, size);
        }
    }
}

fn count_dynamic_symbols<Elf: FileHeader<Endian = Endianness>>(
    endian: Endianness,
    sections: &[Elf::SectionHeader],
) -> Option<u64> {
    let table = sections
        .iter()
        .find(|section| section.sh_type(endian) == elf::SHT_DYNSYM)?;
    let size: u64 = table.sh_size(endian).into();
    Some(size / size_of::<Elf::Sym>() as u64)
}
