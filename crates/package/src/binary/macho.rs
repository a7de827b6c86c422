//! Parses Mach-O files, and lists the slices of a fat (universal) file.
//!
//! The format is defined in `loader.h`, `nlist.h` and `fat.h` of
//! <https://github.com/apple-oss-distributions/xnu/tree/main/EXTERNAL_HEADERS/mach-o>.

use nightwheel_core::{Arch, Os, OsVersion};
use object::read::macho::{FatArch, LoadCommandVariant, MachHeader, Nlist, Section, Segment};
use object::{Endianness, Pod, macho};

use super::image::{Depth, Image, IosTarget, Needed, Role};
use super::input::{Error, Extent, View};

const FAT_HEADER_BYTES: u64 = 8;

/// Whether `start` begins a Mach-O file, thin or fat.
pub(super) fn has_magic(start: &[u8]) -> bool {
    let is_thin = matches!(
        start,
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
    );
    is_thin || is_fat(start)
}

/// Whether `start` begins a fat file. A Java class has the same magic number, but where a fat file has its number
/// of slices, a class has a version of 45 or more.
pub(super) fn is_fat(start: &[u8]) -> bool {
    matches!(start, [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 1..45, ..])
}

/// Returns where the slices of a fat file are, in the order of their offsets.
pub(super) fn fat_slices(view: &mut View) -> Result<Vec<Extent>, Error> {
    let header = view.bytes(0, FAT_HEADER_BYTES)?;
    let is_64_bit = header[3] == 0xbf;
    let count = header[7].into();
    let mut slices = if is_64_bit {
        read_fat_table::<macho::FatArch64>(view, count)?
    } else {
        read_fat_table::<macho::FatArch32>(view, count)?
    };
    slices.sort_unstable();
    Ok(slices)
}

fn read_fat_table<Row: FatArch + Pod>(view: &mut View, count: u64) -> Result<Vec<Extent>, Error> {
    let rows: Vec<Row> = view.table(FAT_HEADER_BYTES, count)?;
    let ranges = rows.iter().map(FatArch::file_range);
    Ok(ranges
        .map(|(offset, size)| Extent { offset, size })
        .collect())
}

/// Parses a thin file. Returns `None` for debug symbols and core dumps, which are not code to run.
pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Error> {
    let is_64_bit = view.bytes(0, 4)?.contains(&0xcf);
    if is_64_bit {
        read_as::<macho::MachHeader64<Endianness>>(view, depth)
    } else {
        read_as::<macho::MachHeader32<Endianness>>(view, depth)
    }
}

fn read_as<Mach: MachHeader<Endian = Endianness>>(
    view: &mut View,
    depth: Depth,
) -> Result<Option<Image>, Error> {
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
    let symbol_table = read_load_commands(view, &header, &mut image)?;
    if let Some(table) = symbol_table
        && role != Role::Object
    {
        read_symbols::<Mach>(view, endian, &table, depth, &mut image)?;
    }
    Ok(Some(image))
}

/// Adds what the load commands say to `image`, and returns the command that locates the symbol table.
fn read_load_commands<Mach: MachHeader<Endian = Endianness>>(
    view: &mut View,
    header: &Mach,
    image: &mut Image,
) -> Result<Option<macho::SymtabCommand<Endianness>>, Error> {
    let endian = header.endian()?;
    let size = size_of::<Mach>() as u64 + u64::from(header.sizeofcmds(endian));
    let bytes = view.bytes(0, size)?;
    let mut commands = header.load_commands(endian, &bytes[..], 0)?;
    let mut symbol_table = None;
    let mut names_other_system = false;
    while let Some(command) = commands.next()? {
        let text = |name| {
            command
                .string(endian, name)
                .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        match command.variant()? {
            LoadCommandVariant::Dylib(library) => {
                let is_weak = command.cmd() == macho::LC_LOAD_WEAK_DYLIB;
                let name = text(library.dylib.name)?;
                image.needed.push(Needed::new(name, is_weak));
            }
            LoadCommandVariant::IdDylib(library) => image.name = Some(text(library.dylib.name)?),
            LoadCommandVariant::Rpath(path) => image.run_paths.push(text(path.path)?),
            LoadCommandVariant::BuildVersion(build, _)
                if build.platform.get(endian) == macho::PLATFORM_MACOS =>
            {
                image.details.minimum_macos = Some(os_version(build.minos.get(endian)));
                image.details.macos_sdk = Some(os_version(build.sdk.get(endian)));
            }
            LoadCommandVariant::VersionMin(minimum)
                if command.cmd() == macho::LC_VERSION_MIN_MACOSX =>
            {
                image.details.minimum_macos = Some(os_version(minimum.version.get(endian)));
            }
            LoadCommandVariant::BuildVersion(build, _) => {
                names_other_system = true;
                let platform = build.platform.get(endian);
                if platform == macho::PLATFORM_IOS || platform == macho::PLATFORM_IOSSIMULATOR {
                    note_ios(
                        image,
                        platform == macho::PLATFORM_IOSSIMULATOR,
                        build.minos.get(endian),
                    );
                }
            }
            LoadCommandVariant::VersionMin(minimum) => {
                names_other_system = true;
                // This older command does not name the simulator, which then ran only on x86.
                if command.cmd() == macho::LC_VERSION_MIN_IPHONEOS {
                    note_ios(
                        image,
                        image.arch == Ok(Arch::X86_64),
                        minimum.version.get(endian),
                    );
                }
            }
            LoadCommandVariant::LinkeditData(data) if command.cmd() == macho::LC_CODE_SIGNATURE => {
                image.details.signed = data.datasize.get(endian) > 0;
            }
            LoadCommandVariant::Symtab(table) => symbol_table = Some(*table),
            LoadCommandVariant::Segment64(segment, sections) => {
                let (offset, size) = segment.file_range(endian);
                view.check_bounds(offset, size)?;
                for section in segment.sections(endian, sections)? {
                    if section.name() == b"__text" {
                        image.add_code(section.offset.get(endian).into(), section.size.get(endian));
                    }
                }
            }
            _ => {}
        }
    }
    // A library may name macOS and Mac Catalyst together, and is then still one for macOS.
    if names_other_system && image.details.minimum_macos.is_none() {
        image.arch = Err(match image.ios {
            Some(ios) if ios.is_simulator => format!("the iOS simulator on {}", ios.arch),
            Some(ios) => format!("iOS on {}", ios.arch),
            None => "another Apple system than macOS or iOS".into(),
        });
    }
    Ok(symbol_table)
}

fn note_ios(image: &mut Image, is_simulator: bool, minimum: macho::Version) {
    image.ios = image.arch.clone().ok().map(|arch| IosTarget {
        arch,
        is_simulator,
        minimum: os_version(minimum),
    });
}

/// Unpacks a version that has 16 bits for its major part, and 8 each for its minor and patch parts.
fn os_version(packed: macho::Version) -> OsVersion {
    let [major_high, major_low, minor, _patch] = packed.0.to_be_bytes();
    OsVersion(u16::from_be_bytes([major_high, major_low]), minor.into())
}

/// An external symbol whose name has not been read yet. Symbols sort by where their names are.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    name_offset: u32,
    is_import: bool,
    is_weak: bool,
}

fn read_symbols<Mach: MachHeader<Endian = Endianness>>(
    view: &mut View,
    endian: Endianness,
    table: &macho::SymtabCommand<Endianness>,
    depth: Depth,
    image: &mut Image,
) -> Result<(), Error> {
    const N_STAB: u8 = 0xe0;
    const N_EXT: u8 = 0x01;
    const N_WEAK_REF: u16 = 0x40;
    let offset = table.symoff.get(endian).into();
    let count = table.nsyms.get(endian).into();
    let mut symbols = Vec::new();
    view.for_each_row(offset, count, |_, row: &Mach::Nlist| {
        // The symbol must be external, and not a debugging entry.
        if row.n_type().0 & (N_STAB | N_EXT) == N_EXT {
            symbols.push(Symbol {
                name_offset: row.n_strx(endian),
                is_import: row.is_undefined(),
                is_weak: row.n_desc(endian).0 & N_WEAK_REF != 0,
            });
        }
    })?;
    symbols.sort_unstable();
    let strings = u64::from(table.stroff.get(endian));
    for symbol in symbols {
        let name = view.string(strings + u64::from(symbol.name_offset))?;
        let name = name.strip_prefix('_').unwrap_or(&name);
        if symbol.is_import {
            image.add_import(name, symbol.is_weak, None);
        } else {
            image.add_export(name, depth);
        }
    }
    Ok(())
}
