//! Mach-O files, thin and fat.

use object::read::macho::{FatArch, LoadCommandVariant, MachHeader, Nlist, Section, Segment};
use object::{Endianness, macho};

use super::input::View;
use super::{Depth, Fault, Image, Needed, Role, images};
use crate::model::{Arch, Os, OsVersion};

pub(super) fn has_magic(start: &[u8]) -> bool {
    match *start {
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => true,
        // A Java class starts the same way, and goes on with a version of 45 or more.
        [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, slices, ..] => (1..45).contains(&slices),
        _ => false,
    }
}

pub(super) fn read_fat(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Fault> {
    let header = view.bytes(0, 8)?;
    let count = header[7].into();
    let mut slices: Vec<(u64, u64)> = if header[3] == 0xbf {
        view.table::<macho::FatArch64>(8, count)?
            .iter()
            .map(FatArch::file_range)
            .collect()
    } else {
        view.table::<macho::FatArch32>(8, count)?
            .iter()
            .map(FatArch::file_range)
            .collect()
    };
    slices.sort_unstable();
    let mut all = Vec::new();
    for (offset, size) in slices {
        all.extend(images(&mut view.part(offset, size)?, depth, nesting + 1)?);
    }
    Ok(all)
}

pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Fault> {
    if view.bytes(0, 4)?.contains(&0xcf) {
        read_as::<macho::MachHeader64<Endianness>>(view, depth)
    } else {
        read_as::<macho::MachHeader32<Endianness>>(view, depth)
    }
}

fn version(packed: macho::Version) -> OsVersion {
    let [high, low, minor, _] = packed.0.to_be_bytes();
    OsVersion(u16::from_be_bytes([high, low]), minor.into())
}

fn read_as<Mach: MachHeader<Endian = Endianness>>(
    view: &mut View,
    depth: Depth,
) -> Result<Option<Image>, Fault> {
    let header: Mach = view.read(0)?;
    let endian = header.endian()?;
    let role = match header.filetype(endian) {
        macho::MH_OBJECT => Role::Object,
        macho::MH_EXECUTE => Role::Program,
        macho::MH_DSYM | macho::MH_CORE => return Ok(None),
        _ => Role::Library,
    };
    let arch = match header.cputype(endian) {
        macho::CPU_TYPE_X86_64 => Ok(Arch::X86_64),
        macho::CPU_TYPE_ARM64 => Ok(Arch::Aarch64),
        other => Err(format!("Mach-O CPU type {}", other.0)),
    };
    let mut image = Image::new(Os::MacOs, arch, role);
    let bytes = view.bytes(
        0,
        size_of::<Mach>() as u64 + u64::from(header.sizeofcmds(endian)),
    )?;
    let mut commands = header.load_commands(endian, &bytes[..], 0)?;
    let mut symbols = None;
    let mut other_system = false;
    while let Some(command) = commands.next()? {
        let text = |name| {
            command
                .string(endian, name)
                .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        match command.variant()? {
            LoadCommandVariant::Dylib(library) => {
                let optional = command.cmd() == macho::LC_LOAD_WEAK_DYLIB;
                image.needed.push(Needed {
                    name: text(library.dylib.name)?,
                    optional,
                });
            }
            LoadCommandVariant::IdDylib(library) => image.name = Some(text(library.dylib.name)?),
            LoadCommandVariant::Rpath(path) => image.run_paths.push(text(path.path)?),
            LoadCommandVariant::BuildVersion(build, _)
                if build.platform.get(endian) == macho::PLATFORM_MACOS =>
            {
                image.details.minimum_macos = Some(version(build.minos.get(endian)));
            }
            LoadCommandVariant::VersionMin(minimum)
                if command.cmd() == macho::LC_VERSION_MIN_MACOSX =>
            {
                image.details.minimum_macos = Some(version(minimum.version.get(endian)));
            }
            LoadCommandVariant::BuildVersion(..) | LoadCommandVariant::VersionMin(_) => {
                other_system = true
            }
            LoadCommandVariant::LinkeditData(data) if command.cmd() == macho::LC_CODE_SIGNATURE => {
                image.details.signed = data.datasize.get(endian) > 0;
            }
            LoadCommandVariant::Symtab(table) => symbols = Some(*table),
            LoadCommandVariant::Segment64(segment, sections) => {
                let (offset, size) = segment.file_range(endian);
                view.check(offset, size)?;
                let is_code = |section: &&macho::Section64<Endianness>| section.name() == b"__text";
                for section in segment.sections(endian, sections)?.iter().filter(is_code) {
                    let start = u64::from(section.offset.get(endian));
                    image
                        .code
                        .push(start..start.saturating_add(section.size.get(endian)));
                }
            }
            _ => {}
        }
    }
    if other_system && image.details.minimum_macos.is_none() {
        image.arch = Err("iOS or another Apple system".into());
    }
    if let Some(table) = symbols.filter(|_| role != Role::Object) {
        read_symbols::<Mach>(view, endian, &table, depth, &mut image)?;
    }
    Ok(Some(image))
}

fn read_symbols<Mach: MachHeader<Endian = Endianness>>(
    view: &mut View,
    endian: Endianness,
    table: &macho::SymtabCommand<Endianness>,
    depth: Depth,
    image: &mut Image,
) -> Result<(), Fault> {
    const DEBUGGING_OR_EXTERNAL: u8 = 0xe1;
    const EXTERNAL: u8 = 0x01;
    const WEAK_REFERENCE: u16 = 0x40;
    let mut symbols = Vec::new();
    view.rows(
        table.symoff.get(endian).into(),
        table.nsyms.get(endian).into(),
        |_, symbol: &Mach::Nlist| {
            if symbol.n_type().0 & DEBUGGING_OR_EXTERNAL == EXTERNAL {
                symbols.push((
                    symbol.n_strx(endian),
                    symbol.is_undefined(),
                    symbol.n_desc(endian).0 & WEAK_REFERENCE != 0,
                ));
            }
        },
    )?;
    symbols.sort_unstable();
    for (offset, undefined, weak) in symbols {
        let name = view.string(u64::from(table.stroff.get(endian)) + u64::from(offset))?;
        let name = name.strip_prefix('_').unwrap_or(&name);
        if undefined {
            image.import(name, weak, None);
        } else {
            image.export(name, depth);
        }
    }
    Ok(())
}
