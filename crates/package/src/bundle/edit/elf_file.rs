//! The headers of an ELF file, in one form for both classes and byte orders.

use object::read::elf::{Dyn as _, FileHeader as RawHeader};
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::error::{Error, narrow};
use super::patched::Patched;

/// Larger addresses, offsets and sizes are refused, so that sums of them cannot overflow.
const MAX_NUMBER: u64 = 1 << 56;
/// No system has larger pages, and padding up to a larger alignment would fill the disk.
const MAX_ALIGNMENT: u64 = 1 << 30;
const MIN_PAGE_BYTES: u64 = 4096;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;

/// An entry of the dynamic section.
#[derive(Clone, Copy)]
pub(super) struct Dynamic {
    pub(super) tag: elf::DynamicTag,
    pub(super) value: u64,
}

#[derive(Clone)]
pub(super) struct ElfFile {
    pub(super) encoder: Encoder<Endianness>,
    pub(super) header: FileHeader,
    pub(super) layout: FileHeaderLayout,
    pub(super) segments: Vec<ProgramHeader>,
    /// Empty if the file has no section headers, which the loader does not need.
    pub(super) sections: Vec<SectionHeader>,
    /// The dynamic section, without the entries that end it.
    pub(super) dynamic: Vec<Dynamic>,
}

impl ElfFile {
    pub(super) fn read(file: &Patched) -> Result<Self, Error> {
        let elf = match file.bytes(4, 1)?[..] {
            [1] => Self::read_as::<elf::FileHeader32<Endianness>>(file)?,
            _ => Self::read_as::<elf::FileHeader64<Endianness>>(file)?,
        };
        let segments = elf.segments.iter();
        let of_segments = segments.map(|it| {
            (
                [it.p_offset, it.p_vaddr, it.p_paddr, it.p_filesz, it.p_memsz],
                it.p_align,
            )
        });
        let sections = elf.sections.iter();
        let of_sections = sections.map(|it| {
            (
                [it.sh_offset, it.sh_addr, it.sh_size, 0, 0],
                it.sh_addralign,
            )
        });
        for (numbers, alignment) in of_segments.chain(of_sections) {
            if numbers.iter().any(|number| *number > MAX_NUMBER) || alignment > MAX_ALIGNMENT {
                return Err(Error::malformed(
                    "a header has an impossible address, size or alignment",
                ));
            }
        }
        Ok(elf)
    }

    fn read_as<Elf: RawHeader<Endian = Endianness>>(file: &Patched) -> Result<Self, Error> {
        let raw: Elf = file.read(0)?;
        let endian = raw.endian()?;
        let layout = FileHeaderLayout {
            e_phoff: raw.e_phoff(endian).into(),
            segment_num: raw.e_phnum(endian).into(),
            e_shoff: raw.e_shoff(endian).into(),
            section_num: raw.e_shnum(endian).into(),
            shstrtab_index: raw.e_shstrndx(endian).0.into(),
        };
        let segments: Vec<Elf::ProgramHeader> =
            file.table(layout.e_phoff, layout.segment_num.into())?;
        let segments: Vec<_> = segments
            .iter()
            .map(|raw| ProgramHeader::from_raw(endian, raw))
            .collect();
        let sections: Vec<Elf::SectionHeader> =
            file.table(layout.e_shoff, layout.section_num.into())?;

        let mut dynamic = Vec::new();
        // A debug file may keep the program headers without the bytes that they describe.
        let has_bytes = |it: &&ProgramHeader| it.p_offset.saturating_add(it.p_filesz) <= file.len();
        if let Some(segment) = segments
            .iter()
            .find(|it| it.p_type == elf::PT_DYNAMIC)
            .filter(has_bytes)
        {
            let count = segment.p_filesz / size_of::<Elf::Dyn>() as u64;
            let rows: Vec<Elf::Dyn> =
                file.table(segment.p_offset, count.min(MAX_DYNAMIC_ENTRIES + 1))?;
            let entries = rows.iter().map(|row| Dynamic {
                tag: row.tag(endian),
                value: row.val(endian),
            });
            dynamic.extend(entries.take_while(|entry| entry.tag != elf::DT_NULL));
        }
        Ok(Self {
            encoder: Encoder::new(endian, raw.is_class_64(), raw.e_machine(endian)),
            header: FileHeader::from_raw(endian, &raw),
            layout,
            segments,
            sections: sections
                .iter()
                .map(|raw| SectionHeader::from_raw(endian, raw))
                .collect(),
            dynamic,
        })
    }

    /// Writes the file header and both tables of headers where `layout` says.
    pub(super) fn write_headers(&mut self, file: &mut Patched) -> Result<(), Error> {
        if !self.encoder.is_64() {
            narrow::<u32, _>(file.len().max(self.end_of_memory()))?;
        }
        self.layout.segment_num = narrow(self.segments.len())?;
        let mut bytes = Vec::new();
        self.encoder
            .file_header(&mut bytes, &self.header, &self.layout)?;
        file.overwrite(0, &bytes)?;

        bytes.clear();
        for segment in &self.segments {
            self.encoder.program_header(&mut bytes, segment);
        }
        file.overwrite(self.layout.e_phoff, &bytes)?;

        bytes.clear();
        for section in &self.sections {
            self.encoder.section_header(&mut bytes, section);
        }
        file.overwrite(self.layout.e_shoff, &bytes)
    }

    /// Encodes the dynamic section, with the entry that ends it.
    pub(super) fn dynamic_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for entry in &self.dynamic {
            self.encoder.dynamic(&mut bytes, entry.tag, entry.value)?;
        }
        self.encoder.dynamic(&mut bytes, elf::DT_NULL, 0)?;
        Ok(bytes)
    }

    pub(super) fn value_of(&self, tag: elf::DynamicTag) -> Option<u64> {
        let entry = self.dynamic.iter().find(|entry| entry.tag == tag)?;
        Some(entry.value)
    }

    /// Changes the entry that has this tag, or adds one.
    pub(super) fn set(&mut self, tag: elf::DynamicTag, value: u64) {
        match self.dynamic.iter_mut().find(|entry| entry.tag == tag) {
            Some(entry) => entry.value = value,
            None => self.dynamic.push(Dynamic { tag, value }),
        }
    }

    pub(super) fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|it| it.p_type == elf::PT_LOAD)
    }

    pub(super) fn is_program(&self) -> bool {
        self.segments.iter().any(|it| it.p_type == elf::PT_INTERP)
    }

    /// Returns the page size that the file was linked for. A segment's offset and address must agree modulo this.
    pub(super) fn page_size(&self) -> u64 {
        self.loads()
            .map(|it| it.p_align)
            .fold(MIN_PAGE_BYTES, u64::max)
    }

    pub(super) fn end_of_memory(&self) -> u64 {
        self.loads()
            .map(|it| it.p_vaddr + it.p_memsz)
            .fold(0, u64::max)
    }

    /// Returns where the file ends by its own tables.
    pub(super) fn end_of_tables(&self) -> u64 {
        let segments = self.segments.iter().map(|it| it.p_offset + it.p_filesz);
        let sections = self.sections.iter().filter(|it| has_bytes(it));
        let headers = [
            self.layout.e_phoff + self.segments.len() as u64 * self.encoder.program_header_size(),
            self.layout.e_shoff + self.sections.len() as u64 * self.encoder.section_header_size(),
        ];
        let ends = segments.chain(sections.map(|it| it.sh_offset + it.sh_size));
        ends.chain(headers).fold(0, u64::max)
    }

    /// Returns each section with its name.
    pub(super) fn named_sections(
        &self,
        file: &Patched,
    ) -> Result<Vec<(String, &SectionHeader)>, Error> {
        let Some(table) = self.sections.get(self.layout.shstrtab_index as usize) else {
            return Ok(Vec::new());
        };
        let names = file.bytes(table.sh_offset, table.sh_size)?;
        let named = self.sections.iter().map(|section| {
            let rest = names.get(section.sh_name as usize..).unwrap_or_default();
            let name = rest.split(|byte| *byte == 0).next().unwrap_or_default();
            // No name that matters is longer, and a damaged file may have no NUL.
            (
                String::from_utf8_lossy(&name[..name.len().min(64)]).into_owned(),
                section,
            )
        });
        Ok(named.collect())
    }

    /// Returns where in the file the byte at `address` is.
    pub(super) fn offset_of(&self, address: u64) -> Result<u64, Error> {
        let mut loads = self.loads();
        let load = loads.find(|it| (it.p_vaddr..it.p_vaddr + it.p_filesz).contains(&address));
        let load = load.ok_or_else(|| Error::malformed("a table is in none of its segments"))?;
        Ok(load.p_offset + (address - load.p_vaddr))
    }
}

/// Whether a section takes up room in the file.
pub(super) fn has_bytes(section: &SectionHeader) -> bool {
    section.sh_size > 0 && section.sh_type != elf::SHT_NOBITS && section.sh_type != elf::SHT_NULL
}
