//! Renames the DLLs that a PE file imports or forwards to, and reads which PDB belongs to it.
//!
//! The new names go in a section of their own. The format is specified in
//! <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format>.

use std::mem::offset_of;

use object::{LittleEndian as LE, U16, U32, pe};

use super::Relink;
use super::error::{Error, narrow};
use super::patched::Patched;
use super::payload::{self, Payload};
use crate::binary::split_forwarder;

const SECTION_NAME: [u8; 8] = *b".dllname";
const SECTION_HEADER_BYTES: u64 = size_of::<pe::ImageSectionHeader>() as u64;
const MAX_ROWS: u64 = 4096;

// These fields have the same offsets in the optional headers of both sizes.
const SECTION_ALIGNMENT: usize = offset_of!(pe::ImageOptionalHeader64, section_alignment);
const FILE_ALIGNMENT: usize = offset_of!(pe::ImageOptionalHeader64, file_alignment);
const SIZE_OF_IMAGE: usize = offset_of!(pe::ImageOptionalHeader64, size_of_image);
const SIZE_OF_HEADERS: usize = offset_of!(pe::ImageOptionalHeader64, size_of_headers);
const CHECKSUM: usize = offset_of!(pe::ImageOptionalHeader64, check_sum);

/// What a binary says about its PDB.
pub(crate) struct PdbReference {
    /// Where the linker wrote it.
    pub path: String,
    /// The GUID, with its first three fields in little-endian order.
    pub guid: [u8; 16],
    pub age: u32,
}

pub(crate) fn pdb_reference(file: &Patched) -> Result<Option<PdbReference>, Error> {
    for (_, entry) in PeFile::read(file)?.debug_entries(file)? {
        let start = u64::from(entry.pointer_to_raw_data.get(LE));
        if entry.typ.get(LE) == pe::IMAGE_DEBUG_TYPE_CODEVIEW && file.bytes(start, 4)? == b"RSDS" {
            return Ok(Some(PdbReference {
                guid: file.read(start + 4)?,
                age: read_u32(file, start + 20)?,
                path: String::from_utf8_lossy(&file.string(start + 24)?).into_owned(),
            }));
        }
    }
    Ok(None)
}

pub(crate) fn relink(file: &mut Patched, changes: &Relink) -> Result<Payload, Error> {
    let mut pe = PeFile::read(file)?;
    pe.remove_signature(file)?;
    let (old_length, payload) = (file.len(), payload::after(file, pe.end_of_tables(file)?)?);
    // Bound imports repeat the old names. They only save time, and lie where the section table grows.
    pe.clear_directory(file, pe::IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT)?;
    pe.make_room_for_section_header(file)?;

    let address = pe.next_address(file)?;
    let mut section = pe.rename_forwarders(file, address, changes)?;
    for field in pe.library_name_fields(file)? {
        let old = file.string(pe.offset_of(read_u32(file, field)?)?)?;
        if let Some(new) = changes.renamed.get(&*String::from_utf8_lossy(&old)) {
            write_u32(file, field, address + section.len())?;
            section.append(Patched::from_bytes(format!("{new}\0")));
        }
    }
    pe.add_section(file, address, section)?;
    pe.allow_every_folder(file)?;
    // Windows checks the sum only of drivers and system libraries, and zero means that there is none.
    write_u32(file, pe.field(CHECKSUM), 0)?;
    Ok(payload::keep_last(file, payload, old_length))
}

/// Returns the forwarder to `symbol` in a DLL. Before Windows 10, it could not have the DLL's extension.
fn forwarder_to(dll: &str, symbol: &str) -> String {
    let stem = dll.strip_suffix(".dll").filter(|stem| !stem.contains('.'));
    format!("{}.{symbol}\0", stem.unwrap_or(dll))
}

fn read_u32(file: &Patched, offset: u64) -> Result<u32, Error> {
    Ok(file.read::<U32<LE>>(offset)?.get(LE))
}

fn write_u32(file: &mut Patched, offset: u64, value: u64) -> Result<(), Error> {
    file.overwrite(offset, &narrow::<u32, _>(value)?.to_le_bytes())
}

/// The headers of a PE file, and where they are.
struct PeFile {
    header_offset: u64,
    header: pe::ImageFileHeader,
    is_64_bit: bool,
    directories_offset: u64,
    directories: Vec<pe::ImageDataDirectory>,
    sections_offset: u64,
    sections: Vec<pe::ImageSectionHeader>,
}

impl PeFile {
    fn read(file: &Patched) -> Result<Self, Error> {
        let dos: pe::ImageDosHeader = file.read(0)?;
        let header_offset = u64::from(dos.e_lfanew.get(LE)) + b"PE\0\0".len() as u64;
        let header: pe::ImageFileHeader = file.read(header_offset)?;
        let optional = header_offset + size_of_val(&header) as u64;
        let is_64_bit =
            file.read::<U16<LE>>(optional)?.get(LE) == pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC;
        let fixed_size = if is_64_bit {
            size_of::<pe::ImageOptionalHeader64>()
        } else {
            size_of::<pe::ImageOptionalHeader32>()
        };
        let directories_offset = optional + fixed_size as u64;
        // The number of directories is the last of the fixed fields.
        let count = read_u32(file, directories_offset - 4)?.min(16);
        let sections_offset = optional + u64::from(header.size_of_optional_header.get(LE));
        Ok(Self {
            header_offset,
            header,
            is_64_bit,
            directories_offset,
            directories: file.table(directories_offset, count.into())?,
            sections_offset,
            sections: file.table(sections_offset, header.number_of_sections.get(LE).into())?,
        })
    }

    /// Returns where a field of the optional header is in the file.
    fn field(&self, offset: usize) -> u64 {
        self.header_offset + (size_of_val(&self.header) + offset) as u64
    }

    fn alignment(&self, file: &Patched, field: usize) -> Result<u64, Error> {
        match read_u32(file, self.field(field))? {
            alignment @ 1..=0x10_0000 => Ok(alignment.into()),
            _ => Err(Error::malformed("its alignment is impossible")),
        }
    }

    fn offset_of(&self, address: u32) -> Result<u64, Error> {
        let in_section = |section: &pe::ImageSectionHeader| {
            let inside = address.checked_sub(section.virtual_address.get(LE))?;
            let start = u64::from(section.pointer_to_raw_data.get(LE));
            (inside < section.size_of_raw_data.get(LE)).then_some(start + u64::from(inside))
        };
        let offset = self.sections.iter().find_map(in_section);
        offset.ok_or_else(|| Error::malformed("a table is in none of its sections"))
    }

    /// Returns the offset and the size of a table, if the file has it.
    fn directory(&self, index: usize) -> Result<Option<(u64, u64)>, Error> {
        match self
            .directories
            .get(index)
            .map(pe::ImageDataDirectory::address_range)
        {
            None | Some((0, _)) => Ok(None),
            Some((address, size)) => Ok(Some((self.offset_of(address)?, size.into()))),
        }
    }

    fn clear_directory(&self, file: &mut Patched, index: usize) -> Result<(), Error> {
        if index >= self.directories.len() {
            return Ok(());
        }
        file.overwrite(self.directories_offset + 8 * index as u64, &[0; 8])
    }

    /// Any change makes an Authenticode signature false, which is worse than having none.
    fn remove_signature(&self, file: &mut Patched) -> Result<(), Error> {
        let Some(directory) = self.directories.get(pe::IMAGE_DIRECTORY_ENTRY_SECURITY) else {
            return Ok(());
        };
        // This directory alone has an offset in place of an address.
        let (offset, size) = directory.address_range();
        if size > 0 && u64::from(offset) + u64::from(size) == file.len() {
            *file = file.slice(0, offset.into())?;
        }
        self.clear_directory(file, pe::IMAGE_DIRECTORY_ENTRY_SECURITY)
    }

    /// Returns each entry of the debug directory, with its offset.
    fn debug_entries(&self, file: &Patched) -> Result<Vec<(u64, pe::ImageDebugDirectory)>, Error> {
        const ENTRY_BYTES: u64 = size_of::<pe::ImageDebugDirectory>() as u64;
        let (start, size) = self
            .directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)?
            .unwrap_or_default();
        let entries = file.table(start, (size / ENTRY_BYTES).min(MAX_ROWS))?;
        Ok((0..)
            .map(|index| start + index * ENTRY_BYTES)
            .zip(entries)
            .collect())
    }

    /// Returns the offsets of the fields that hold the addresses of the imported DLLs' names.
    fn library_name_fields(&self, file: &Patched) -> Result<Vec<u64>, Error> {
        let imports = (
            pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
            size_of::<pe::ImageImportDescriptor>(),
            offset_of!(pe::ImageImportDescriptor, name),
        );
        let delay_imports = (
            pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT,
            size_of::<pe::ImageDelayloadDescriptor>(),
            offset_of!(pe::ImageDelayloadDescriptor, dll_name_rva),
        );
        let mut fields = Vec::new();
        for (index, row_size, name_offset) in [imports, delay_imports] {
            let Some((table, _)) = self.directory(index)? else {
                continue;
            };
            for row in 0..MAX_ROWS {
                let field = table + row * row_size as u64 + name_offset as u64;
                if read_u32(file, field)? == 0 {
                    break;
                }
                fields.push(field);
            }
        }
        Ok(fields)
    }

    /// Returns where the file ends by its own tables. MinGW leaves a symbol table after the sections, and old linkers their debug data.
    fn end_of_tables(&self, file: &Patched) -> Result<u64, Error> {
        let end =
            |start: U32<LE>, size: U32<LE>| u64::from(start.get(LE)) + u64::from(size.get(LE));
        let mut ends = Vec::from_iter(
            self.sections
                .iter()
                .map(|it| end(it.pointer_to_raw_data, it.size_of_raw_data)),
        );
        let debug_entries = self.debug_entries(file)?.into_iter();
        ends.extend(debug_entries.map(|(_, it)| end(it.pointer_to_raw_data, it.size_of_data)));
        if let start @ 1.. = u64::from(self.header.pointer_to_symbol_table.get(LE)) {
            // The strings follow the symbols, and start with their own size.
            let strings = start
                + u64::from(self.header.number_of_symbols.get(LE)) * pe::IMAGE_SIZEOF_SYMBOL as u64;
            ends.push(strings + u64::from(read_u32(file, strings).unwrap_or(0)));
        }
        Ok(ends.into_iter().fold(0, u64::max))
    }

    /// Returns a new export directory that is to lie at `address`, or nothing if no forwarder names a DLL that is renamed.
    ///
    /// Windows knows a forwarder by its lying inside that directory. So the whole directory moves, and the new forwarders follow it.
    fn rename_forwarders(
        &self,
        file: &mut Patched,
        address: u64,
        changes: &Relink,
    ) -> Result<Patched, Error> {
        const INDEX: usize = pe::IMAGE_DIRECTORY_ENTRY_EXPORT;
        let Some((offset, size)) = self.directory(INDEX)? else {
            return Ok(file.emptied());
        };
        let start = u64::from(self.directories[INDEX].virtual_address.get(LE));
        let is_inside = |pointer: U32<LE>| (start..start + size).contains(&pointer.get(LE).into());
        let moved = |pointer: &mut U32<LE>| -> Result<(), Error> {
            if is_inside(*pointer) {
                pointer.set(LE, narrow(u64::from(pointer.get(LE)) - start + address)?);
            }
            Ok(())
        };
        let table_at = |pointer: U32<LE>, count: U32<LE>| -> Result<(u64, Vec<U32<LE>>), Error> {
            if count.get(LE) == 0 {
                return Ok((0, Vec::new()));
            }
            let offset = self.offset_of(pointer.get(LE))?;
            Ok((offset, file.table(offset, count.get(LE).into())?))
        };
        let mut directory: pe::ImageExportDirectory = file.read(offset)?;
        let (functions_offset, mut functions) = table_at(
            directory.address_of_functions,
            directory.number_of_functions,
        )?;
        if !functions.iter().any(|function| is_inside(*function)) {
            return Ok(file.emptied());
        }
        let (names_offset, mut names) =
            table_at(directory.address_of_names, directory.number_of_names)?;
        let old = file.bytes(offset, size)?;

        let mut forwarders = String::new();
        for function in functions
            .iter_mut()
            .filter(|function| is_inside(**function))
        {
            let text = &old[narrow(u64::from(function.get(LE)) - start)?..];
            let text =
                String::from_utf8_lossy(text.split(|byte| *byte == 0).next().unwrap_or_default());
            match split_forwarder(&text)
                .and_then(|(dll, symbol)| Some((changes.renamed.get(&dll)?, symbol)))
            {
                Some((dll, symbol)) => {
                    function.set(LE, narrow(address + size + forwarders.len() as u64)?);
                    forwarders.push_str(&forwarder_to(dll, symbol));
                }
                None => moved(function)?,
            }
        }
        if forwarders.is_empty() {
            return Ok(file.emptied());
        }
        let pointers = [
            &mut directory.name,
            &mut directory.address_of_functions,
            &mut directory.address_of_names,
            &mut directory.address_of_name_ordinals,
        ];
        pointers.into_iter().chain(&mut names).try_for_each(moved)?;
        // A table may lie outside the directory, so each is changed where it is.
        file.overwrite(functions_offset, object::pod::bytes_of_slice(&functions))?;
        file.overwrite(names_offset, object::pod::bytes_of_slice(&names))?;
        file.write(offset, &directory)?;

        let mut new = file.slice(offset, size)?;
        new.append(Patched::from_bytes(forwarders));
        let entry = self.directories_offset + 8 * INDEX as u64;
        write_u32(file, entry, address)?;
        write_u32(file, entry + 4, new.len())?;
        Ok(new)
    }

    /// Moves the sections further into the file if the headers are full. Their addresses stay.
    fn make_room_for_section_header(&mut self, file: &mut Patched) -> Result<(), Error> {
        let size = u64::from(read_u32(file, self.field(SIZE_OF_HEADERS))?);
        if self.sections_offset + (self.sections.len() as u64 + 1) * SECTION_HEADER_BYTES <= size {
            return Ok(());
        }
        let added = SECTION_HEADER_BYTES.next_multiple_of(self.alignment(file, FILE_ALIGNMENT)?);
        if self
            .sections
            .iter()
            .any(|it| u64::from(it.virtual_address.get(LE)) < size + added)
        {
            return Err(Error::malformed(
                "its headers have no room for another section",
            ));
        }
        file.replace(size, 0, Patched::zeros(added))?;
        write_u32(file, self.field(SIZE_OF_HEADERS), size + added)?;

        let shift = |pointer: &mut U32<LE>| -> Result<(), Error> {
            if let old @ 1.. = u64::from(pointer.get(LE)) {
                pointer.set(LE, narrow(old + added)?);
            }
            Ok(())
        };
        shift(&mut self.header.pointer_to_symbol_table)?;
        for section in &mut self.sections {
            shift(&mut section.pointer_to_raw_data)?;
        }
        for (offset, mut entry) in self.debug_entries(file)? {
            shift(&mut entry.pointer_to_raw_data)?;
            file.write(offset, &entry)?;
        }
        Ok(())
    }

    /// Returns the first address after the sections.
    fn next_address(&self, file: &Patched) -> Result<u64, Error> {
        let end = |section: &pe::ImageSectionHeader| {
            let size = match section.virtual_size.get(LE) {
                0 => section.size_of_raw_data.get(LE),
                size => size,
            };
            u64::from(section.virtual_address.get(LE)) + u64::from(size)
        };
        let end = self.sections.iter().map(end).fold(0, u64::max);
        Ok(end.next_multiple_of(self.alignment(file, SECTION_ALIGNMENT)?))
    }

    /// Appends a read-only section, and writes the file header and the section table.
    fn add_section(
        &mut self,
        file: &mut Patched,
        address: u64,
        bytes: Patched,
    ) -> Result<(), Error> {
        let size = bytes.len();
        let alignment = self.alignment(file, FILE_ALIGNMENT)?;
        let start = file.align(alignment);
        file.append(bytes);
        let end = file.align(alignment);
        self.sections.push(pe::ImageSectionHeader {
            name: SECTION_NAME,
            virtual_size: U32::new(LE, narrow(size)?),
            virtual_address: U32::new(LE, narrow(address)?),
            size_of_raw_data: U32::new(LE, narrow(end - start)?),
            pointer_to_raw_data: U32::new(LE, narrow(start)?),
            characteristics: U32::new(
                LE,
                pe::IMAGE_SCN_CNT_INITIALIZED_DATA | pe::IMAGE_SCN_MEM_READ,
            ),
            ..Default::default()
        });
        self.header
            .number_of_sections
            .set(LE, narrow(self.sections.len())?);
        file.write(self.header_offset, &self.header)?;
        file.overwrite(
            self.sections_offset,
            object::pod::bytes_of_slice(&self.sections),
        )?;
        write_u32(file, self.field(SIZE_OF_IMAGE), self.next_address(file)?)
    }

    /// Clears `/DEPENDENTLOADFLAG`, with which a DLL may look for its imports in System32 alone.
    fn allow_every_folder(&self, file: &mut Patched) -> Result<(), Error> {
        let Some((config, _)) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG)? else {
            return Ok(());
        };
        let flags = if self.is_64_bit {
            offset_of!(pe::ImageLoadConfigDirectory64, dependent_load_flags)
        } else {
            offset_of!(pe::ImageLoadConfigDirectory32, dependent_load_flags)
        } as u64;
        // The structure starts with its own size, which has grown over the years.
        if u64::from(read_u32(file, config)?) >= flags + 2 {
            file.overwrite(config + flags, &[0; 2])?;
        }
        Ok(())
    }
}
