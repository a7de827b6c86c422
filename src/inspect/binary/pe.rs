//! PE files, and the COFF objects in static libraries.

use object::{LittleEndian as LE, U16, U32, U64, pe};

use super::input::View;
use super::{Depth, Fault, Image, Needed, Role, malformed};
use crate::model::{Arch, Os};

const MOST_LIBRARIES: usize = 4096;

fn architecture(machine: u16) -> Result<Arch, String> {
    match pe::Machine(machine) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Ok(Arch::X86_64),
        pe::IMAGE_FILE_MACHINE_I386 => Ok(Arch::I686),
        pe::IMAGE_FILE_MACHINE_ARM64 | pe::IMAGE_FILE_MACHINE_ARM64X => Ok(Arch::Aarch64),
        _ => Err(format!("PE machine {machine:#x}")),
    }
}

fn code(sections: &[pe::ImageSectionHeader]) -> Vec<std::ops::Range<u64>> {
    let executable = sections.iter().filter(|section| {
        section
            .characteristics
            .get(LE)
            .contains(pe::IMAGE_SCN_MEM_EXECUTE)
    });
    let range = |section: &pe::ImageSectionHeader| {
        let start = u64::from(section.pointer_to_raw_data.get(LE));
        start..start + u64::from(section.size_of_raw_data.get(LE))
    };
    executable.map(range).collect()
}

/// A member of a static or import library. COFF has no magic number, so an unknown machine means another format.
pub(super) fn read_object(view: &mut View) -> Result<Option<Image>, Fault> {
    if view.size() < size_of::<pe::ImageFileHeader>() as u64 {
        return Ok(None);
    }
    let words: Vec<u16> = view
        .table::<U16<LE>>(0, 4)?
        .iter()
        .map(|word| word.get(LE))
        .collect();
    let (machine, table) = match words[..] {
        [0, 0xffff, 2, machine] => {
            let header: pe::AnonObjectHeaderBigobj = view.read(0)?;
            (
                machine,
                (size_of_val(&header), header.number_of_sections.get(LE)),
            )
        }
        // An import stub, or link-time code.
        [0, 0xffff, _, machine] => (machine, (0, 0)),
        _ => (
            words[0],
            (size_of::<pe::ImageFileHeader>(), words[1].into()),
        ),
    };
    let Ok(arch) = architecture(machine) else {
        return Ok(None);
    };
    let mut image = Image::new(Os::Windows, Ok(arch), Role::Object);
    image.code = code(&view.table(table.0 as u64, table.1.into())?);
    Ok(Some(image))
}

pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Fault> {
    // Two letters make a weak magic number: text can start with them.
    if view.size() < 64 {
        return Ok(None);
    }
    let start = u64::from(view.read::<U32<LE>>(60)?.get(LE));
    if start > 1 << 16 || view.bytes(start, 4)? != b"PE\0\0" {
        return Ok(None);
    }
    let header: pe::ImageFileHeader = view.read(start + 4)?;
    let optional = start + 4 + size_of_val(&header) as u64;
    let (wide, fixed_part) = match view.read::<U16<LE>>(optional)?.get(LE) {
        0x10b => (false, size_of::<pe::ImageOptionalHeader32>() as u64),
        0x20b => (true, size_of::<pe::ImageOptionalHeader64>() as u64),
        _ => return malformed("its optional header is neither PE32 nor PE32+"),
    };
    let count = view
        .read::<U32<LE>>(optional + fixed_part - 4)?
        .get(LE)
        .min(16);
    let file = File {
        wide,
        directories: view.table(optional + fixed_part, count.into())?,
        sections: view.table(
            optional + u64::from(header.size_of_optional_header.get(LE)),
            header.number_of_sections.get(LE).into(),
        )?,
    };
    for section in &file.sections {
        view.check(
            section.pointer_to_raw_data.get(LE).into(),
            section.size_of_raw_data.get(LE).into(),
        )?;
        if section.name == *b"__nv_rel" {
            view.gpu().ignore(
                section.pointer_to_raw_data.get(LE).into(),
                section.size_of_raw_data.get(LE).into(),
            );
        }
    }
    if let Some(runtime) = file.directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)? {
        // A .NET assembly of intermediate code alone says x86 and runs anywhere.
        if view.read::<U32<LE>>(runtime + 16)?.get(LE) & 3 == 1 && !wide {
            return Ok(None);
        }
    }
    let role = if header.characteristics.get(LE).contains(pe::IMAGE_FILE_DLL) {
        Role::Library
    } else {
        Role::Program
    };
    let mut image = Image::new(Os::Windows, architecture(header.machine.get(LE).0), role);
    image.code = code(&file.sections);
    file.read_exports(view, depth, &mut image)?;
    file.read_imports(view, &mut image)?;
    Ok(Some(image))
}

struct File {
    wide: bool,
    directories: Vec<pe::ImageDataDirectory>,
    sections: Vec<pe::ImageSectionHeader>,
}

impl File {
    fn offset(&self, address: u32) -> Result<u64, Fault> {
        let offset = self.sections.iter().find_map(|section| {
            let inside = address.checked_sub(section.virtual_address.get(LE))?;
            (inside < section.size_of_raw_data.get(LE))
                .then(|| u64::from(section.pointer_to_raw_data.get(LE)) + u64::from(inside))
        });
        offset.map_or_else(|| malformed("a table lies in no section"), Ok)
    }

    fn directory(&self, index: usize) -> Result<Option<u64>, Fault> {
        let address = self
            .directories
            .get(index)
            .map(|directory| directory.virtual_address.get(LE));
        address
            .filter(|address| *address != 0)
            .map(|address| self.offset(address))
            .transpose()
    }

    fn read_exports(&self, view: &mut View, depth: Depth, image: &mut Image) -> Result<(), Fault> {
        let Some(offset) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)? else {
            return Ok(());
        };
        let directory: pe::ImageExportDirectory = view.read(offset)?;
        let count = directory.number_of_names.get(LE);
        if count == 0 {
            return Ok(());
        }
        let names: Vec<U32<LE>> = view.table(
            self.offset(directory.address_of_names.get(LE))?,
            count.into(),
        )?;
        let mut names: Vec<u32> = names.iter().map(|name| name.get(LE)).collect();
        names.sort_unstable();
        for name in names {
            image.export(&view.string(self.offset(name)?)?, depth);
        }
        Ok(())
    }

    fn read_imports(&self, view: &mut View, image: &mut Image) -> Result<(), Fault> {
        // Each is the address of a name, the address of a symbol list, and whether it is delay-loaded.
        let mut libraries: Vec<(u32, u32, bool)> = Vec::new();
        for (index, delayed) in [
            (pe::IMAGE_DIRECTORY_ENTRY_IMPORT, false),
            (pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, true),
        ] {
            let Some(mut offset) = self.directory(index)? else {
                continue;
            };
            loop {
                let (name, symbols) = if delayed {
                    let row: pe::ImageDelayloadDescriptor = view.read(offset)?;
                    offset += size_of_val(&row) as u64;
                    (row.dll_name_rva.get(LE), row.import_name_table_rva.get(LE))
                } else {
                    let row: pe::ImageImportDescriptor = view.read(offset)?;
                    offset += size_of_val(&row) as u64;
                    let lookup = row.original_first_thunk.get(LE);
                    (
                        row.name.get(LE),
                        if lookup == 0 {
                            row.first_thunk.get(LE)
                        } else {
                            lookup
                        },
                    )
                };
                if name == 0 {
                    break;
                }
                if libraries.len() == MOST_LIBRARIES {
                    return malformed("it imports from over 4,096 DLLs");
                }
                libraries.push((name, symbols, delayed));
            }
        }
        for (name, symbols, delayed) in libraries {
            let name = view.string(self.offset(name)?)?;
            // Only Python's symbols are judged, and a large DLL has tens of thousands of others.
            if name.to_ascii_lowercase().starts_with("python") {
                for symbol in self.symbols(view, symbols)? {
                    image.import(&symbol, false, Some(&name));
                }
            }
            image.needed.push(Needed {
                name,
                optional: delayed,
            });
        }
        Ok(())
    }

    fn symbols(&self, view: &mut View, list: u32) -> Result<Vec<String>, Fault> {
        let mut offset = self.offset(list)?;
        let mut names = Vec::new();
        loop {
            let thunk = if self.wide {
                view.read::<U64<LE>>(offset)?.get(LE)
            } else {
                view.read::<U32<LE>>(offset)?.get(LE).into()
            };
            offset += if self.wide { 8 } else { 4 };
            match u32::try_from(thunk) {
                Ok(0) => return Ok(names),
                Ok(address) if address < 1 << 31 => {
                    names.push(view.string(self.offset(address)? + 2)?)
                }
                // Imported by number.
                _ => {}
            }
        }
    }
}
