//! Parses the dynamic section of an ELF file: its needed libraries, run paths, symbols and symbol versions.
//!
//! The section is specified in <https://refspecs.linuxfoundation.org/elf/gabi4+/ch5.dynamic.html>, and symbol
//! versions in <https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html>.

use std::collections::{BTreeMap, HashMap};

use nightwheel_core::Libc;
use object::read::elf::{FileHeader, ProgramHeader, Sym};
use object::{Endianness, U16, U32, elf};

use super::image::{Depth, Image, Needed, Role, VersionNeed};
use super::input::{Error, View, malformed};

/// The entries that name a library to load. A filter library passes its symbols on to those of the last two.
pub(crate) const LIBRARY_TAGS: [elf::DynamicTag; 3] =
    [elf::DT_NEEDED, elf::DT_FILTER, elf::DT_AUXILIARY];
const MAX_VERSION_NEEDS: usize = 4096;
/// The top bit of a symbol's version index only marks the symbol as hidden.
const VERSION_INDEX_MASK: u16 = 0x7fff;

pub(super) struct DynamicEntry {
    pub(super) tag: elf::DynamicTag,
    pub(super) value: u64,
}

pub(super) struct DynamicSection<'a, Elf: FileHeader> {
    pub(super) endian: Endianness,
    /// They map the addresses in the entries to offsets in the file.
    pub(super) segments: &'a [Elf::ProgramHeader],
    pub(super) entries: &'a [DynamicEntry],
}

/// A version need whose names have not been read yet.
struct RawVersionNeed {
    library_offset: u32,
    version_offset: u32,
    /// The number by which symbols refer to this version.
    index: u16,
}

/// A symbol whose name has not been read yet. Symbols sort by where their names are.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    name_offset: u32,
    kind: SymbolKind,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SymbolKind {
    Export,
    Import { is_weak: bool, version_index: u16 },
}

/// An import whose version has not been read yet.
struct UnversionedImport {
    row: u64,
    name_offset: u32,
    is_weak: bool,
}

/// The strings that are needed after the one pass over the string table.
struct Names {
    by_offset: BTreeMap<u64, String>,
    /// The first imported symbol of each version, by the version's index.
    symbol_of_version: HashMap<u16, String>,
}

impl Names {
    fn get(&self, offset: u64) -> String {
        self.by_offset.get(&offset).cloned().unwrap_or_default()
    }
}

impl<Elf: FileHeader<Endian = Endianness>> DynamicSection<'_, Elf> {
    /// Adds what the section says to `image`. `symbol_count` comes from the section headers, if the file has any.
    pub(super) fn read(
        &self,
        view: &mut View,
        symbol_count: Option<u64>,
        depth: Depth,
        image: &mut Image,
    ) -> Result<(), Error> {
        let Some(string_table) = self.table_offset(elf::DT_STRTAB)? else {
            return Ok(());
        };
        let symbols = self.symbols(view, symbol_count)?;
        let needs = self.version_needs(view)?;
        let wanted = self.wanted_strings(&needs);
        let names = read_names(view, string_table, wanted, symbols, depth, image)?;

        image.name = self.value(elf::DT_SONAME).map(|offset| names.get(offset));
        for entry in self.entries {
            if LIBRARY_TAGS.contains(&entry.tag) {
                let optional = entry.tag == elf::DT_AUXILIARY;
                let name = names.get(entry.value);
                image.needed.push(Needed::new(name, optional));
            }
        }
        self.add_run_paths(&names, image);
        for need in needs {
            image.details.versions.push(VersionNeed {
                library: names.get(need.library_offset.into()),
                version: names.get(need.version_offset.into()),
                symbol: names.symbol_of_version.get(&need.index).cloned(),
            });
        }
        image.details.packed_relocations = self.value(elf::DT_RELR).is_some();
        image.details.libc = linked_libc(image).or(image.details.libc);
        let is_pie = |flags: u64| flags & elf::DF_1_PIE.0 != 0;
        if self.values(elf::DT_FLAGS_1).any(is_pie) {
            image.role = Role::Program;
        }
        Ok(())
    }

    fn values(&self, tag: elf::DynamicTag) -> impl Iterator<Item = u64> {
        self.entries
            .iter()
            .filter(move |entry| entry.tag == tag)
            .map(|entry| entry.value)
    }

    fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    /// Returns the file offset of the table whose address is in the entry with `tag`.
    fn table_offset(&self, tag: elf::DynamicTag) -> Result<Option<u64>, Error> {
        let Some(address) = self.value(tag) else {
            return Ok(None);
        };
        for segment in self.segments {
            let (start, size) = segment.file_range(self.endian);
            if segment.p_type(self.endian) == elf::PT_LOAD
                && let Some(distance) = address.checked_sub(segment.p_vaddr(self.endian).into())
                && distance < size
                && let Some(offset) = start.checked_add(distance)
            {
                return Ok(Some(offset));
            }
        }
        malformed("a dynamic table lies in no segment")
    }

    /// Counts the symbols of a file that has no section headers. The hash table states the count. Without one,
    /// the symbols are taken to end where the next table starts.
    fn count_symbols(&self, view: &mut View) -> Result<u64, Error> {
        if let Some(hash_table) = self.table_offset(elf::DT_HASH)? {
            let count: U32<Endianness> = view.read(hash_table + 4)?;
            return Ok(count.get(self.endian).into());
        }
        let start = self.value(elf::DT_SYMTAB).unwrap_or(0);
        let other_tables = [
            elf::DT_STRTAB,
            elf::DT_VERSYM,
            elf::DT_GNU_HASH,
            elf::DT_VERNEED,
            elf::DT_RELA,
            elf::DT_REL,
        ];
        let end = other_tables
            .into_iter()
            .flat_map(|tag| self.values(tag))
            .filter(|address| *address > start)
            .min();
        Ok(end.map_or(0, |end| (end - start) / size_of::<Elf::Sym>() as u64))
    }

    /// Returns the imports and exports, in the order of their names in the string table.
    fn symbols(&self, view: &mut View, count: Option<u64>) -> Result<Vec<Symbol>, Error> {
        let Some(table) = self.table_offset(elf::DT_SYMTAB)? else {
            return Ok(Vec::new());
        };
        let count = match count {
            Some(count) => count,
            None => self.count_symbols(view)?,
        };
        let mut symbols = Vec::new();
        let mut imports = Vec::new();
        view.for_each_row(table, count, |row, symbol: &Elf::Sym| {
            let name_offset = symbol.st_name(self.endian);
            if name_offset == 0 {
                return;
            }
            if symbol.is_undefined(self.endian) {
                imports.push(UnversionedImport {
                    row,
                    name_offset,
                    is_weak: symbol.is_weak(),
                });
            } else if !symbol.is_local() {
                symbols.push(Symbol {
                    name_offset,
                    kind: SymbolKind::Export,
                });
            }
        })?;
        let version_table = self.table_offset(elf::DT_VERSYM)?;
        for import in imports {
            let mut version_index = 0;
            if let Some(table) = version_table {
                let index: U16<Endianness> = view.read(table + import.row * 2)?;
                version_index = index.get(self.endian) & VERSION_INDEX_MASK;
            }
            symbols.push(Symbol {
                name_offset: import.name_offset,
                kind: SymbolKind::Import {
                    is_weak: import.is_weak,
                    version_index,
                },
            });
        }
        symbols.sort_unstable();
        Ok(symbols)
    }

    /// Walks the linked list of libraries, each of which has a linked list of versions.
    fn version_needs(&self, view: &mut View) -> Result<Vec<RawVersionNeed>, Error> {
        let mut needs = Vec::new();
        let Some(mut library_row) = self.table_offset(elf::DT_VERNEED)? else {
            return Ok(needs);
        };
        loop {
            let library: elf::Verneed<Endianness> = view.read(library_row)?;
            let mut version_row = library_row + u64::from(library.vn_aux.get(self.endian));
            for _ in 0..library.vn_cnt.get(self.endian) {
                let version: elf::Vernaux<Endianness> = view.read(version_row)?;
                needs.push(RawVersionNeed {
                    library_offset: library.vn_file.get(self.endian),
                    version_offset: version.vna_name.get(self.endian),
                    index: version.vna_other.get(self.endian).0,
                });
                version_row += u64::from(version.vna_next.get(self.endian));
            }
            if needs.len() > MAX_VERSION_NEEDS {
                return malformed("it needs over 4,096 symbol versions");
            }
            match library.vn_next.get(self.endian) {
                0 => return Ok(needs),
                step => library_row += u64::from(step),
            }
        }
    }

    /// Returns an empty string for the offset of each library name, run path and version name.
    fn wanted_strings(&self, needs: &[RawVersionNeed]) -> BTreeMap<u64, String> {
        let mut wanted = BTreeMap::new();
        let others = [elf::DT_SONAME, elf::DT_RPATH, elf::DT_RUNPATH];
        for tag in LIBRARY_TAGS.into_iter().chain(others) {
            for offset in self.values(tag) {
                wanted.insert(offset, String::new());
            }
        }
        for need in needs {
            wanted.insert(need.library_offset.into(), String::new());
            wanted.insert(need.version_offset.into(), String::new());
        }
        wanted
    }

    fn add_run_paths(&self, names: &Names, image: &mut Image) {
        // The loader ignores `DT_RPATH` in a file that has `DT_RUNPATH`.
        let has_runpath = self.value(elf::DT_RUNPATH).is_some();
        let tag = if has_runpath {
            elf::DT_RUNPATH
        } else {
            elf::DT_RPATH
        };
        image.passes_on_paths = !has_runpath;
        for offset in self.values(tag) {
            let list = names.get(offset);
            let paths = list.split(':').filter(|path| !path.is_empty());
            image.run_paths.extend(paths.map(str::to_owned));
        }
    }
}

/// Reads the string table in one forward pass. It adds `symbols` to `image`, and fills in the `wanted` strings
/// as it passes them.
fn read_names(
    view: &mut View,
    string_table: u64,
    mut wanted: BTreeMap<u64, String>,
    symbols: Vec<Symbol>,
    depth: Depth,
    image: &mut Image,
) -> Result<Names, Error> {
    let mut symbol_of_version = HashMap::new();
    let mut unread = wanted.iter_mut().peekable();
    for symbol in symbols {
        let name_offset = u64::from(symbol.name_offset);
        while let Some((offset, text)) = unread.next_if(|(offset, _)| **offset <= name_offset) {
            *text = view.string(string_table.saturating_add(*offset))?;
        }
        let name = view.string(string_table + name_offset)?;
        match symbol.kind {
            SymbolKind::Export => image.add_export(&name, depth),
            SymbolKind::Import {
                is_weak,
                version_index,
            } => {
                image.add_import(&name, is_weak, None);
                symbol_of_version.entry(version_index).or_insert(name);
            }
        }
    }
    for (offset, text) in unread {
        *text = view.string(string_table.saturating_add(*offset))?;
    }
    Ok(Names {
        by_offset: wanted,
        symbol_of_version,
    })
}

/// Tells the C library from the libraries and symbol versions that `image` needs.
fn linked_libc(image: &Image) -> Option<Libc> {
    let is_musl = |name: &str| {
        name == "libc.so" || name.starts_with("libc.musl-") || name.starts_with("ld-musl-")
    };
    if image.needed.iter().any(|needed| is_musl(&needed.name)) {
        return Some(Libc::Musl);
    }
    // The libgcc of a musl system has a version named `GLIBC_2.0` of its own.
    let is_from_glibc = |need: &VersionNeed| {
        need.version.starts_with("GLIBC_") && !need.library.starts_with("libgcc")
    };
    let links_glibc = image.details.versions.iter().any(is_from_glibc)
        || image.needed.iter().any(|needed| needed.name == "libc.so.6");
    links_glibc.then_some(Libc::Glibc)
}
