//! ELF files, read as the dynamic loader reads them: from the program headers.

use std::collections::{BTreeMap, HashMap};

use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, U16, U32, elf};

use super::input::View;
use super::{CpuLevel, Depth, Fault, GpuCode, Image, Needed, Role, VersionNeed, malformed};
use crate::model::{Arch, Libc, Os};

const MOST_NEEDS: usize = 4096;

pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Fault> {
    match view.bytes(4, 1)?[..] {
        [1] => read_as::<elf::FileHeader32<Endianness>>(view, depth),
        [2] => read_as::<elf::FileHeader64<Endianness>>(view, depth),
        _ => malformed("its ELF class is neither 32 nor 64 bits"),
    }
}

fn architecture<Elf: FileHeader>(header: &Elf, endian: Elf::Endian) -> Result<Arch, String> {
    const ARM_EABI_5_HARD_FLOAT: u32 = 0x0500_0400;
    let machine = header.e_machine(endian);
    let os_abi = header.e_ident().os_abi;
    if ![elf::ELFOSABI_NONE, elf::ELFOSABI_GNU].contains(&os_abi) {
        return Err(format!("ELF OS ABI {}", os_abi.0));
    }
    // An object file states its float convention in a section, not in these flags.
    let hard_float = header.e_flags(endian).0 & 0xff00_0400 == ARM_EABI_5_HARD_FLOAT
        || header.e_type(endian) == elf::ET_REL;
    Ok(
        match (machine, header.is_class_64(), header.is_little_endian()) {
            (elf::EM_X86_64, true, true) => Arch::X86_64,
            (elf::EM_386, false, true) => Arch::I686,
            (elf::EM_AARCH64, true, true) => Arch::Aarch64,
            (elf::EM_ARM, false, true) if hard_float => Arch::Armv7l,
            (elf::EM_ARM, ..) => return Err("soft-float Arm".into()),
            (elf::EM_PPC64, true, true) => Arch::Ppc64le,
            (elf::EM_PPC64, true, false) => Arch::Ppc64,
            (elf::EM_S390, true, false) => Arch::S390x,
            (elf::EM_RISCV, true, true) => Arch::Riscv64,
            (elf::EM_LOONGARCH, true, true) => Arch::Loongarch64,
            _ => return Err(format!("ELF machine {}", machine.0)),
        },
    )
}

fn read_as<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    depth: Depth,
) -> Result<Option<Image>, Fault> {
    let header: Elf = view.read(0)?;
    let endian = header.endian()?;
    match header.e_machine(endian) {
        elf::EM_CUDA => {
            let flags = header.e_flags(endian).0;
            let number = if header.e_ident().abi_version >= 8 {
                flags >> 8 & 0xff
            } else {
                flags & 0xff
            };
            view.gpu().add(GpuCode {
                ptx: false,
                number,
                suffix: None,
            });
            return Ok(None);
        }
        // Code for an accelerator or the kernel says nothing about the host.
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
    // Going back can mean inflating the file again, and patchelf puts segments after the section headers.
    let mut in_order = segments.clone();
    in_order.sort_by_key(|segment| segment.file_range(endian));
    let before_sections = |segment: &Elf::ProgramHeader| {
        segment.file_range(endian).0 <= header.e_shoff(endian).into()
    };
    let (early, late) = in_order.split_at(in_order.partition_point(before_sections));
    let mut dynamic = Vec::new();
    read_segments::<Elf>(view, endian, early, &mut image, &mut dynamic)?;
    let sections = read_sections(view, &header, role)?;
    read_segments::<Elf>(view, endian, late, &mut image, &mut dynamic)?;

    let is_code =
        |section: &&Elf::SectionHeader| section.sh_flags(endian).contains(elf::SHF_EXECINSTR);
    let mut code: Vec<_> = sections
        .iter()
        .filter(is_code)
        .filter_map(|section| section.file_range(endian))
        .collect();
    if sections.is_empty() {
        let executable = |segment: &&Elf::ProgramHeader| {
            segment.p_type(endian) == elf::PT_LOAD && segment.p_flags(endian).contains(elf::PF_X)
        };
        code = segments
            .iter()
            .filter(executable)
            .map(|segment| segment.file_range(endian))
            .collect();
    }
    image.code = code
        .into_iter()
        .map(|(start, size)| start..start.saturating_add(size))
        .collect();

    if !dynamic.is_empty() {
        let symbols = sections
            .iter()
            .find(|section| section.sh_type(endian) == elf::SHT_DYNSYM);
        let count =
            symbols.map(|section| section.sh_size(endian).into() / size_of::<Elf::Sym>() as u64);
        Dynamic::<Elf> {
            endian,
            segments: &segments,
            entries: &dynamic,
        }
        .read(view, count, depth, &mut image)?;
    }
    Ok(Some(image))
}

/// Gives the section headers, and tells the GPU scanner which sections never run.
fn read_sections<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    header: &Elf,
    role: Role,
) -> Result<Vec<Elf::SectionHeader>, Fault> {
    let endian = header.endian()?;
    // The loader does not need section headers, so damaged ones are taken as absent.
    let sections: Vec<Elf::SectionHeader> =
        match view.table(header.e_shoff(endian).into(), header.e_shnum(endian).into()) {
            Err(Fault::Malformed(_)) if role != Role::Object => Vec::new(),
            other => other?,
        };
    if let Some(names) = sections
        .get(usize::from(header.e_shstrndx(endian).0))
        .filter(|_| role != Role::Object)
    {
        for section in sections
            .iter()
            .filter(|section| section.sh_flags(endian).contains(elf::SHF_ALLOC))
        {
            match view.string(
                names
                    .sh_offset(endian)
                    .into()
                    .saturating_add(section.sh_name(endian).into()),
            ) {
                Ok(name) if name == "__nv_relfatbin" => {
                    view.gpu().ignore(
                        section.sh_offset(endian).into(),
                        section.sh_size(endian).into(),
                    );
                }
                Err(error @ Fault::Io(_)) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(sections)
}

/// Notes what the segments say, and the dynamic section's entries.
fn read_segments<Elf: FileHeader<Endian = Endianness>>(
    view: &mut View,
    endian: Endianness,
    segments: &[Elf::ProgramHeader],
    image: &mut Image,
    dynamic: &mut Vec<(elf::DynamicTag, u64)>,
) -> Result<(), Fault> {
    for segment in segments {
        let (offset, size) = segment.file_range(endian);
        match segment.p_type(endian) {
            elf::PT_GNU_STACK => {
                image.details.executable_stack = segment.p_flags(endian).contains(elf::PF_X)
            }
            // A file of debug information keeps the headers and drops their bytes.
            _ if size == 0 => {}
            elf::PT_LOAD => view.check(offset, size)?,
            elf::PT_INTERP => {
                image.role = Role::Program;
                let loader = view.string(offset)?;
                image.details.libc = Some(if loader.contains("ld-musl") {
                    Libc::Musl
                } else {
                    Libc::Glibc
                });
            }
            elf::PT_NOTE if size <= 1 << 20 => {
                read_notes::<Elf>(&view.bytes(offset, size)?, segment, endian, image)
            }
            elf::PT_DYNAMIC => {
                let entries: Vec<Elf::Dyn> =
                    view.table(offset, size / size_of::<Elf::Dyn>() as u64)?;
                let entries = entries
                    .iter()
                    .map(|entry| (entry.tag(endian), entry.val(endian)));
                *dynamic = entries
                    .take_while(|(tag, _)| *tag != elf::DT_NULL)
                    .collect();
            }
            _ => {}
        }
    }
    if dynamic.len() > MOST_NEEDS {
        return malformed("its dynamic section has over 4,096 entries");
    }
    Ok(())
}

fn read_notes<Elf: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    segment: &Elf::ProgramHeader,
    endian: Endianness,
    image: &mut Image,
) {
    // The loader ignores notes that it cannot parse, so such notes ask nothing of a machine.
    let Ok(mut notes) = NoteIterator::<Elf>::new(endian, segment.p_align(endian), bytes) else {
        return;
    };
    while let Ok(Some(note)) = notes.next() {
        if note.name() == b"Android" {
            image.arch = Err("Android".into());
        }
        let Some(mut properties) = note.gnu_properties(endian) else {
            continue;
        };
        while let Ok(Some(property)) = properties.next() {
            if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED
                && image.arch == Ok(Arch::X86_64)
            {
                let bits = property.data_u32(endian).unwrap_or(0);
                let levels = [(8, CpuLevel::V4), (4, CpuLevel::V3), (2, CpuLevel::V2)];
                image.details.isa_level = levels
                    .into_iter()
                    .find(|(bit, _)| bits & bit != 0)
                    .map(|(_, level)| level);
            }
        }
    }
}

struct Dynamic<'a, Elf: FileHeader> {
    endian: Endianness,
    segments: &'a [Elf::ProgramHeader],
    entries: &'a [(elf::DynamicTag, u64)],
}

/// A row of the version needs, with its names still as offsets.
struct RawNeed {
    library: u32,
    version: u32,
    index: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symbol {
    Export,
    Import { weak: bool, version: u16 },
}

impl<Elf: FileHeader<Endian = Endianness>> Dynamic<'_, Elf> {
    fn values(&self, wanted: elf::DynamicTag) -> impl Iterator<Item = u64> {
        self.entries
            .iter()
            .filter(move |(tag, _)| *tag == wanted)
            .map(|(_, value)| *value)
    }

    /// The file offset of the table whose address the entry holds.
    fn table(&self, tag: elf::DynamicTag) -> Result<Option<u64>, Fault> {
        let Some(address) = self.values(tag).next() else {
            return Ok(None);
        };
        let loaded = self
            .segments
            .iter()
            .filter(|segment| segment.p_type(self.endian) == elf::PT_LOAD);
        let offset = loaded.into_iter().find_map(|segment| {
            let (offset, size) = segment.file_range(self.endian);
            let inside = address
                .checked_sub(segment.p_vaddr(self.endian).into())
                .filter(|inside| *inside < size)?;
            offset.checked_add(inside)
        });
        offset.map_or_else(
            || malformed("a dynamic table lies in no segment"),
            |offset| Ok(Some(offset)),
        )
    }

    /// With no section headers, the count is in the hash table, or the symbols end where the next table starts.
    fn count_symbols(&self, view: &mut View) -> Result<u64, Fault> {
        if let Some(hash) = self.table(elf::DT_HASH)? {
            return Ok(view
                .read::<U32<Endianness>>(hash + 4)?
                .get(self.endian)
                .into());
        }
        let start = self.values(elf::DT_SYMTAB).next().unwrap_or(0);
        let others = [
            elf::DT_STRTAB,
            elf::DT_VERSYM,
            elf::DT_GNU_HASH,
            elf::DT_VERNEED,
            elf::DT_RELA,
            elf::DT_REL,
        ];
        let next = others
            .into_iter()
            .flat_map(|tag| self.values(tag))
            .filter(|address| *address > start)
            .min();
        Ok(next.map_or(0, |next| (next - start) / size_of::<Elf::Sym>() as u64))
    }

    fn symbols(&self, view: &mut View, count: Option<u64>) -> Result<Vec<(u32, Symbol)>, Fault> {
        let Some(table) = self.table(elf::DT_SYMTAB)? else {
            return Ok(Vec::new());
        };
        let count = count.map_or_else(|| self.count_symbols(view), Ok)?;
        let mut symbols = Vec::new();
        let mut imports = Vec::new();
        view.rows(table, count, |index, symbol: &Elf::Sym| {
            match symbol.st_name(self.endian) {
                0 => {}
                name if symbol.is_undefined(self.endian) => {
                    imports.push((index, name, symbol.is_weak()))
                }
                name if !symbol.is_local() => symbols.push((name, Symbol::Export)),
                _ => {}
            }
        })?;
        let versions = self.table(elf::DT_VERSYM)?;
        for (index, name, weak) in imports {
            let version = versions
                .map(|table| view.read::<U16<Endianness>>(table + index * 2))
                .transpose()?;
            symbols.push((
                name,
                Symbol::Import {
                    weak,
                    version: version.map_or(0, |v| v.get(self.endian) & 0x7fff),
                },
            ));
        }
        symbols.sort_unstable();
        Ok(symbols)
    }

    fn version_needs(&self, view: &mut View) -> Result<Vec<RawNeed>, Fault> {
        let mut needs = Vec::new();
        let mut next = self.table(elf::DT_VERNEED)?;
        while let Some(offset) = next {
            let file: elf::Verneed<Endianness> = view.read(offset)?;
            let mut at = offset + u64::from(file.vn_aux.get(self.endian));
            for _ in 0..file.vn_cnt.get(self.endian) {
                let need: elf::Vernaux<Endianness> = view.read(at)?;
                let (version, index) = (
                    need.vna_name.get(self.endian),
                    need.vna_other.get(self.endian).0,
                );
                needs.push(RawNeed {
                    library: file.vn_file.get(self.endian),
                    version,
                    index,
                });
                at += u64::from(need.vna_next.get(self.endian));
            }
            if needs.len() > MOST_NEEDS {
                return malformed("it needs over 4,096 symbol versions");
            }
            next = Some(file.vn_next.get(self.endian))
                .filter(|step| *step != 0)
                .map(|step| offset + u64::from(step));
        }
        Ok(needs)
    }

    fn read(
        &self,
        view: &mut View,
        count: Option<u64>,
        depth: Depth,
        image: &mut Image,
    ) -> Result<(), Fault> {
        let Some(strings) = self.table(elf::DT_STRTAB)? else {
            return Ok(());
        };
        let symbols = self.symbols(view, count)?;
        let needs = self.version_needs(view)?;

        // Every name is read in one sweep of the string table.
        let named = [
            elf::DT_NEEDED,
            elf::DT_SONAME,
            elf::DT_RPATH,
            elf::DT_RUNPATH,
        ]
        .into_iter()
        .flat_map(|tag| self.values(tag));
        let versioned = needs
            .iter()
            .flat_map(|need| [need.library, need.version])
            .map(u64::from);
        let mut names: BTreeMap<u64, String> = named
            .chain(versioned)
            .map(|offset| (offset, String::new()))
            .collect();
        let mut unread = names.iter_mut().peekable();
        let mut examples: HashMap<u16, String> = HashMap::new();
        for (offset, symbol) in symbols {
            while let Some((offset, name)) = unread.next_if(|(at, _)| **at <= offset.into()) {
                *name = view.string(strings.saturating_add(*offset))?;
            }
            let name = view.string(strings + u64::from(offset))?;
            match symbol {
                Symbol::Export => image.export(&name, depth),
                Symbol::Import { weak, version } => {
                    image.import(&name, weak, None);
                    examples.entry(version).or_insert(name);
                }
            }
        }
        for (offset, name) in unread {
            *name = view.string(strings.saturating_add(*offset))?;
        }

        let text = |offset: u64| names.get(&offset).cloned().unwrap_or_default();
        image.name = self.values(elf::DT_SONAME).next().map(text);
        image.needed = self
            .values(elf::DT_NEEDED)
            .map(|offset| Needed {
                name: text(offset),
                optional: false,
            })
            .collect();
        image.passes_on_paths = self.values(elf::DT_RUNPATH).next().is_none();
        for list in self.values(if image.passes_on_paths {
            elf::DT_RPATH
        } else {
            elf::DT_RUNPATH
        }) {
            image.run_paths.extend(
                text(list)
                    .split(':')
                    .filter(|path| !path.is_empty())
                    .map(str::to_owned),
            );
        }
        let need = |raw: &RawNeed| VersionNeed {
            library: text(raw.library.into()),
            version: text(raw.version.into()),
            symbol: examples.get(&raw.index).cloned(),
        };
        image.details.versions = needs.iter().map(need).collect();
        image.details.packed_relocations = self.values(elf::DT_RELR).next().is_some();
        image.details.libc = libc(image).or(image.details.libc);
        if self
            .values(elf::DT_FLAGS_1)
            .any(|flags| flags & elf::DF_1_PIE.0 != 0)
        {
            image.role = Role::Program;
        }
        Ok(())
    }
}

fn libc(image: &Image) -> Option<Libc> {
    let needs = |test: fn(&str) -> bool| image.needed.iter().any(|needed| test(&needed.name));
    if needs(|name| {
        name == "libc.so" || name.starts_with("libc.musl-") || name.starts_with("ld-musl-")
    }) {
        return Some(Libc::Musl);
    }
    // musl's libgcc has a version named GLIBC_2.0 of its own.
    let versioned = image
        .details
        .versions
        .iter()
        .any(|need| need.version.starts_with("GLIBC_") && !need.library.starts_with("libgcc"));
    (versioned || needs(|name| name == "libc.so.6")).then_some(Libc::Glibc)
}
