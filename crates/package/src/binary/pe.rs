//! Parses the PE files of Windows, and the COFF objects in its static libraries.
//!
//! Both formats are specified in <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format>.

use std::collections::BTreeSet;

use nightwheel_core::{Arch, Os, OsVersion};
use object::{LittleEndian as LE, U16, U32, U64, pe};

use super::image::{Depth, Image, Needed, Role};
use super::input::{Error, View, malformed};

pub(super) const MAGIC: &[u8] = b"MZ";
const MAX_LIBRARIES: usize = 4096;
const MAX_DIRECTORIES: u32 = 16;

/// Parses a program or DLL. Returns `None` if it is not a PE file after all, or has no native code.
pub(super) fn read(view: &mut View, depth: Depth) -> Result<Option<Image>, Error> {
    let Some(header_offset) = find_file_header(view)? else {
        return Ok(None);
    };
    let header: pe::ImageFileHeader = view.read(header_offset)?;
    let file = PeFile::read(view, &header, header_offset)?;
    for section in &file.sections {
        let offset = section.pointer_to_raw_data.get(LE).into();
        let size = section.size_of_raw_data.get(LE).into();
        view.check_bounds(offset, size)?;
        // This is `__nv_relfatbin`, cut to the eight bytes that a section's name may have.
        if section.name == *b"__nv_rel" {
            view.gpu().ignore(offset, size);
        }
    }
    if file.is_portable_assembly(view)? {
        return Ok(None);
    }
    let is_dll = header.characteristics.get(LE).contains(pe::IMAGE_FILE_DLL);
    let role = if is_dll { Role::Library } else { Role::Program };
    let mut image = Image::new(Os::Windows, architecture(header.machine.get(LE).0), role);
    locate_code(&file.sections, &mut image);
    image.details.linker = Some(file.linker);
    let forwarded = file.forwarded_libraries(view)?;
    file.read_exports(view, depth, &mut image)?;
    file.read_imports(view, &mut image)?;
    image
        .needed
        .extend(forwarded.into_iter().map(|name| Needed {
            is_forwarded: true,
            ..Needed::new(name, false)
        }));
    Ok(Some(image))
}

/// Splits a forwarder such as `engine.run` into the file name of its DLL, `engine.dll`, and its symbol.
pub(crate) fn split_forwarder(forwarder: &str) -> Option<(String, &str)> {
    let (module, symbol) = forwarder.rsplit_once('.')?;
    let extension = if module.contains('.') { "" } else { ".dll" };
    Some((format!("{module}{extension}"), symbol))
}

/// Returns the offset of the header that follows the PE signature. Text can start with `MZ` too, so a file
/// without that signature is not malformed.
fn find_file_header(view: &mut View) -> Result<Option<u64>, Error> {
    const DOS_HEADER_BYTES: u64 = 64;
    const MAX_SIGNATURE_OFFSET: u64 = 1 << 16;
    if view.size() < DOS_HEADER_BYTES {
        return Ok(None);
    }
    // The last field of the DOS header is the offset of the signature.
    let signature = u64::from(read_u32(view, DOS_HEADER_BYTES - 4)?);
    if signature > MAX_SIGNATURE_OFFSET || view.bytes(signature, 4)? != b"PE\0\0" {
        return Ok(None);
    }
    Ok(Some(signature + 4))
}

/// The part of a COFF object's header that all of its forms have.
struct ObjectHeader {
    machine: u16,
    size: usize,
    section_count: u32,
}

/// Parses a member of a static or import library. COFF has no magic number, so an unknown machine is taken to
/// mean another format, and gives `None`.
pub(super) fn read_object(view: &mut View) -> Result<Option<Image>, Error> {
    if view.size() < size_of::<pe::ImageFileHeader>() as u64 {
        return Ok(None);
    }
    let words: [U16<LE>; 4] = view.read(0)?;
    let header = match words.map(|word| word.get(LE)) {
        // The object was compiled with `/bigobj`.
        [0, 0xffff, 2, machine] => {
            let header: pe::AnonObjectHeaderBigobj = view.read(0)?;
            ObjectHeader {
                machine,
                size: size_of_val(&header),
                section_count: header.number_of_sections.get(LE),
            }
        }
        // It is an import stub, or input for link-time code generation.
        [0, 0xffff, _, machine] => ObjectHeader {
            machine,
            size: 0,
            section_count: 0,
        },
        [machine, section_count, ..] => ObjectHeader {
            machine,
            size: size_of::<pe::ImageFileHeader>(),
            section_count: section_count.into(),
        },
    };
    let Ok(arch) = architecture(header.machine) else {
        return Ok(None);
    };
    let mut image = Image::new(Os::Windows, Ok(arch), Role::Object);
    let sections = view.table(header.size as u64, header.section_count.into())?;
    locate_code(&sections, &mut image);
    Ok(Some(image))
}

fn architecture(machine: u16) -> Result<Arch, String> {
    match pe::Machine(machine) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Ok(Arch::X86_64),
        pe::IMAGE_FILE_MACHINE_I386 => Ok(Arch::I686),
        pe::IMAGE_FILE_MACHINE_ARM64 | pe::IMAGE_FILE_MACHINE_ARM64X => Ok(Arch::Aarch64),
        _ => Err(format!("PE machine {machine:#x}")),
    }
}

fn locate_code(sections: &[pe::ImageSectionHeader], image: &mut Image) {
    for section in sections {
        let flags = section.characteristics.get(LE);
        if flags.contains(pe::IMAGE_SCN_MEM_EXECUTE) {
            let offset = section.pointer_to_raw_data.get(LE).into();
            image.add_code(offset, section.size_of_raw_data.get(LE).into());
        }
    }
}

fn read_u32(view: &mut View, offset: u64) -> Result<u32, Error> {
    Ok(view.read::<U32<LE>>(offset)?.get(LE))
}

/// The headers that are needed to find a PE file's tables.
struct PeFile {
    is_64_bit: bool,
    linker: OsVersion,
    directories: Vec<pe::ImageDataDirectory>,
    sections: Vec<pe::ImageSectionHeader>,
}

/// A row of the import table or the delay-load import table.
struct ImportedLibrary {
    name_address: u32,
    symbols_address: u32,
    is_delay_loaded: bool,
}

impl ImportedLibrary {
    /// Reads the row at `offset`, and moves `offset` to the next row.
    fn read(view: &mut View, offset: &mut u64, is_delay_loaded: bool) -> Result<Self, Error> {
        if is_delay_loaded {
            let row: pe::ImageDelayloadDescriptor = view.read(*offset)?;
            *offset += size_of_val(&row) as u64;
            return Ok(Self {
                name_address: row.dll_name_rva.get(LE),
                symbols_address: row.import_name_table_rva.get(LE),
                is_delay_loaded,
            });
        }
        let row: pe::ImageImportDescriptor = view.read(*offset)?;
        *offset += size_of_val(&row) as u64;
        // Some linkers write no lookup table. In the file, the address table has the same contents.
        let symbols_address = match row.original_first_thunk.get(LE) {
            0 => row.first_thunk.get(LE),
            lookup_table => lookup_table,
        };
        Ok(Self {
            name_address: row.name.get(LE),
            symbols_address,
            is_delay_loaded,
        })
    }
}

impl PeFile {
    fn read(
        view: &mut View,
        header: &pe::ImageFileHeader,
        header_offset: u64,
    ) -> Result<Self, Error> {
        let optional_header = header_offset + size_of_val(header) as u64;
        let is_64_bit = match view.read::<U16<LE>>(optional_header)?.get(LE) {
            0x10b => false,
            0x20b => true,
            _ => return malformed("its optional header is neither PE32 nor PE32+"),
        };
        let fixed_size = if is_64_bit {
            size_of::<pe::ImageOptionalHeader64>()
        } else {
            size_of::<pe::ImageOptionalHeader32>()
        };
        // The directories follow the fixed part of the optional header, whose last field counts them.
        let directories = optional_header + fixed_size as u64;
        let directory_count = read_u32(view, directories - 4)?.min(MAX_DIRECTORIES);
        let sections = optional_header + u64::from(header.size_of_optional_header.get(LE));
        let [major, minor]: [u8; 2] = view.read(optional_header + 2)?;
        Ok(Self {
            is_64_bit,
            linker: OsVersion(major.into(), minor.into()),
            directories: view.table(directories, directory_count.into())?,
            sections: view.table(sections, header.number_of_sections.get(LE).into())?,
        })
    }

    /// Converts a relative virtual address to an offset in the file.
    fn offset_of(&self, address: u32) -> Result<u64, Error> {
        for section in &self.sections {
            if let Some(distance) = address.checked_sub(section.virtual_address.get(LE))
                && distance < section.size_of_raw_data.get(LE)
            {
                return Ok(u64::from(section.pointer_to_raw_data.get(LE)) + u64::from(distance));
            }
        }
        malformed("a table lies in no section")
    }

    /// Returns the file offset of a data directory, if the file has it.
    fn directory_offset(&self, index: usize) -> Result<Option<u64>, Error> {
        let directory = self.directories.get(index);
        match directory.map(|directory| directory.virtual_address.get(LE)) {
            None | Some(0) => Ok(None),
            Some(address) => self.offset_of(address).map(Some),
        }
    }

    /// Whether this is a .NET assembly of intermediate code only. Its header says x86, but it runs anywhere.
    fn is_portable_assembly(&self, view: &mut View) -> Result<bool, Error> {
        const FLAGS_OFFSET: u64 = 16;
        const IL_ONLY: u32 = 1;
        const REQUIRES_32_BIT: u32 = 2;
        let Some(header) = self.directory_offset(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)? else {
            return Ok(false);
        };
        let flags = read_u32(view, header + FLAGS_OFFSET)?;
        Ok(flags & (IL_ONLY | REQUIRES_32_BIT) == IL_ONLY && !self.is_64_bit)
    }

    fn read_exports(&self, view: &mut View, depth: Depth, image: &mut Image) -> Result<(), Error> {
        let Some(offset) = self.directory_offset(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)? else {
            return Ok(());
        };
        let directory: pe::ImageExportDirectory = view.read(offset)?;
        let count = directory.number_of_names.get(LE);
        if count == 0 {
            return Ok(());
        }
        let table = self.offset_of(directory.address_of_names.get(LE))?;
        let mut addresses: Vec<U32<LE>> = view.table(table, count.into())?;
        addresses.sort_unstable_by_key(|address| address.get(LE));
        for address in addresses {
            let name = view.string(self.offset_of(address.get(LE))?)?;
            image.add_export(&name, depth);
        }
        Ok(())
    }

    /// Returns the DLLs that exports are forwarded to. A forwarder is an export whose address lies in the export directory.
    fn forwarded_libraries(&self, view: &mut View) -> Result<BTreeSet<String>, Error> {
        let mut libraries = BTreeSet::new();
        let Some(offset) = self.directory_offset(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)? else {
            return Ok(libraries);
        };
        let directory: pe::ImageExportDirectory = view.read(offset)?;
        let count = directory.number_of_functions.get(LE);
        if count == 0 {
            return Ok(libraries);
        }
        let (start, size) = self.directories[pe::IMAGE_DIRECTORY_ENTRY_EXPORT].address_range();
        let table = self.offset_of(directory.address_of_functions.get(LE))?;
        let addresses: Vec<U32<LE>> = view.table(table, count.into())?;
        let addresses = addresses.iter().map(|address| address.get(LE));
        let extent = start..start.saturating_add(size);
        for address in BTreeSet::from_iter(addresses.filter(|it| extent.contains(it))) {
            let forwarder = view.string(self.offset_of(address)?)?;
            libraries.extend(split_forwarder(&forwarder).map(|(library, _)| library));
            if libraries.len() > MAX_LIBRARIES {
                return malformed("it forwards to over 4,096 DLLs");
            }
        }
        Ok(libraries)
    }

    fn read_imports(&self, view: &mut View, image: &mut Image) -> Result<(), Error> {
        for library in self.imported_libraries(view)? {
            let name = view.string(self.offset_of(library.name_address)?)?;
            // Only Python's symbols are judged, and a large DLL imports tens of thousands of others.
            if name.to_ascii_lowercase().starts_with("python") {
                for symbol in self.imported_symbols(view, library.symbols_address)? {
                    image.add_import(&symbol, false, Some(&name));
                }
            }
            image
                .needed
                .push(Needed::new(name, library.is_delay_loaded));
        }
        Ok(())
    }

    fn imported_libraries(&self, view: &mut View) -> Result<Vec<ImportedLibrary>, Error> {
        let mut libraries = Vec::new();
        for directory in [
            pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
            pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT,
        ] {
            let Some(mut offset) = self.directory_offset(directory)? else {
                continue;
            };
            let is_delay_loaded = directory == pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT;
            loop {
                let library = ImportedLibrary::read(view, &mut offset, is_delay_loaded)?;
                if library.name_address == 0 {
                    break;
                }
                if libraries.len() == MAX_LIBRARIES {
                    return malformed("it imports from over 4,096 DLLs");
                }
                libraries.push(library);
            }
        }
        Ok(libraries)
    }

    /// Returns the names in the import lookup table at `address`.
    fn imported_symbols(&self, view: &mut View, address: u32) -> Result<Vec<String>, Error> {
        /// Each name follows a hint of two bytes.
        const HINT_BYTES: u64 = 2;
        let mut offset = self.offset_of(address)?;
        let mut names = Vec::new();
        loop {
            let entry = if self.is_64_bit {
                view.read::<U64<LE>>(offset)?.get(LE)
            } else {
                read_u32(view, offset)?.into()
            };
            offset += if self.is_64_bit { 8 } else { 4 };
            match u32::try_from(entry) {
                Ok(0) => return Ok(names),
                Ok(address) if address < 1 << 31 => {
                    names.push(view.string(self.offset_of(address)? + HINT_BYTES)?);
                }
                // The top bit marks an import by ordinal, which has no name.
                _ => {}
            }
        }
    }
}
