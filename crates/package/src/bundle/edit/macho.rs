//! Changes the install names and run paths in every slice of a Mach-O file, and signs it again.
//!
//! The signature is ad hoc: a hash of each page, and no certificate.
//!
//! It has the form that Apple's linker writes, so `strip` and `install_name_tool` renew it by themselves. The format
//! is defined in <https://github.com/apple-oss-distributions/xnu/blob/main/osfmk/kern/cs_blobs.h>.
//!
//! Code cannot move, so the load commands must fit in the padding that the linker left after them.

use std::collections::HashSet;
use std::io::{BufReader, Read};

use nightwheel_core::Digest;
use object::read::macho::{FatArch, LoadCommandData, LoadCommandVariant, MachHeader, Segment};
use object::write::macho::{CodeDirectory, CodeSignatureEncoder, Encoder};
use object::{BigEndian, LittleEndian as LE, Pod, macho};

use super::Relink;
use super::error::{Error, narrow};
use super::patched::Patched;
use super::payload::{self, Payload};

type Header = macho::MachHeader64<LE>;

const HEADER_BYTES: u64 = size_of::<Header>() as u64;
const FAT_HEADER_BYTES: u64 = 8;
/// The page size of arm64, which is a multiple of that of x86-64.
const PAGE_BYTES: u64 = 16 << 10;

/// `identifier` is the name that the new code signature states.
pub(crate) fn relink(
    file: &mut Patched,
    changes: &Relink,
    identifier: &str,
) -> Result<Payload, Error> {
    let old_length = file.len();
    let payload = payload::after(file, end_of_tables(file)?)?;
    *file = file.slice(0, old_length - payload.as_ref().map_or(0, Patched::len))?;
    let mut slices = slices(file)?;
    for slice in &mut slices {
        if let Some(commands) = Commands::read(slice)? {
            commands.relink(slice, changes, identifier)?;
        }
    }
    *file = match magic(file)? {
        macho::FAT_MAGIC => join(file, slices, |row: &mut macho::FatArch32, offset, size| {
            row.offset.set(BigEndian, narrow(offset)?);
            row.size.set(BigEndian, narrow(size)?);
            Ok(())
        })?,
        macho::FAT_MAGIC_64 => join(file, slices, |row: &mut macho::FatArch64, offset, size| {
            row.offset.set(BigEndian, offset);
            row.size.set(BigEndian, size);
            Ok(())
        })?,
        _ => slices.remove(0),
    };
    // Nothing may lie between a slice's segments and its signature, so here the payload is only at the end.
    let Some(payload) = payload else {
        return Ok(Payload::Undisturbed);
    };
    let length = payload.len();
    file.append(payload);
    Ok(if file.len() == old_length {
        Payload::Undisturbed
    } else {
        Payload::Moved(length)
    })
}

/// Returns where the file ends by its own tables.
fn end_of_tables(file: &Patched) -> Result<u64, Error> {
    if let Some(commands) = Commands::read(file)? {
        return Ok(commands.extents(file)?.end);
    }
    let ends = slice_ranges(file)?
        .into_iter()
        .map(|(offset, size)| offset.saturating_add(size));
    Ok(ends.fold(0, u64::max))
}

/// Returns each slice of a binary or of a dSYM's DWARF file, with the UUID that pairs the two.
pub(crate) fn slices_by_uuid(file: &Patched) -> Result<Vec<([u8; 16], Patched)>, Error> {
    let mut found = Vec::new();
    for slice in slices(file)? {
        let Some(commands) = Commands::read(&slice)? else {
            continue;
        };
        for command in commands.list()? {
            found.extend(command.uuid()?.map(|it| (it.uuid, slice.clone())));
        }
    }
    Ok(found)
}

fn magic(file: &Patched) -> Result<u32, Error> {
    Ok(file.read::<object::U32<BigEndian>>(0)?.get(BigEndian))
}

/// Returns the slices of a fat file in the order of its table, or else the whole file.
fn slices(file: &Patched) -> Result<Vec<Patched>, Error> {
    let ranges = slice_ranges(file)?.into_iter();
    ranges
        .map(|(offset, size)| file.slice(offset, size))
        .collect()
}

fn slice_ranges(file: &Patched) -> Result<Vec<(u64, u64)>, Error> {
    Ok(match magic(file)? {
        macho::FAT_MAGIC => fat_table::<macho::FatArch32>(file)?
            .iter()
            .map(FatArch::file_range)
            .collect(),
        macho::FAT_MAGIC_64 => fat_table::<macho::FatArch64>(file)?
            .iter()
            .map(FatArch::file_range)
            .collect(),
        _ => vec![(0, file.len())],
    })
}

fn fat_table<Row: Pod>(file: &Patched) -> Result<Vec<Row>, Error> {
    let header: macho::FatHeader = file.read(0)?;
    let count: u8 = narrow(header.nfat_arch.get(BigEndian))?;
    file.table(FAT_HEADER_BYTES, count.into())
}

/// Returns a fat file like `old`, with these slices. `place` sets a row's offset and size.
fn join<Row: FatArch + Pod>(
    old: &Patched,
    slices: Vec<Patched>,
    place: impl Fn(&mut Row, u64, u64) -> Result<(), Error>,
) -> Result<Patched, Error> {
    const MAX_ALIGNMENT_BITS: u32 = 20;
    let mut rows: Vec<Row> = fat_table(old)?;
    let mut file = old.slice(0, FAT_HEADER_BYTES + size_of_val(&rows[..]) as u64)?;
    for (row, slice) in rows.iter_mut().zip(slices) {
        let offset = file.align(1 << row.align().min(MAX_ALIGNMENT_BITS));
        place(row, offset, slice.len())?;
        file.append(slice);
    }
    file.overwrite(FAT_HEADER_BYTES, object::pod::bytes_of_slice(&rows))?;
    Ok(file)
}

/// The header and the load commands of one slice.
struct Commands {
    header: Header,
    /// The bytes of both.
    bytes: Vec<u8>,
}

/// What the load commands say about the rest of the slice.
struct Extents {
    /// Where the first byte after the header's padding is.
    first_content: u64,
    text_size: u64,
    /// The end of `__LINKEDIT`, which is the last segment.
    end: u64,
    signature: Option<u64>,
}

impl Commands {
    /// Returns `None` for a slice that no current Mac runs, such as a 32-bit one.
    fn read(slice: &Patched) -> Result<Option<Self>, Error> {
        if magic(slice)? != macho::MH_CIGAM_64 {
            return Ok(None);
        }
        let header: Header = slice.read(0)?;
        let bytes = slice.bytes(0, HEADER_BYTES + u64::from(header.sizeofcmds(LE)))?;
        Ok(Some(Self { header, bytes }))
    }

    fn list(&self) -> Result<Vec<LoadCommandData<'_, LE>>, Error> {
        let commands = self.header.load_commands(LE, &self.bytes[..], 0)?;
        Ok(commands.collect::<Result<_, _>>()?)
    }

    fn extents(&self, slice: &Patched) -> Result<Extents, Error> {
        let mut extents = Extents {
            first_content: slice.len(),
            text_size: 0,
            end: 0,
            signature: None,
        };
        for command in self.list()? {
            if command.cmd() == macho::LC_CODE_SIGNATURE {
                let data: &macho::LinkeditDataCommand<LE> = command.data()?;
                extents.signature = Some(data.dataoff.get(LE).into());
            }
            let Some((segment, sections)) = command.segment_64()? else {
                continue;
            };
            let (offset, size) = segment.file_range(LE);
            slice.slice(offset, size)?;
            extents.end = extents.end.max(offset + size);
            if segment.name() == b"__TEXT" {
                extents.text_size = size;
            }
            let starts = segment
                .sections(LE, sections)?
                .iter()
                .map(|it| it.offset.get(LE).into());
            let starts = starts.chain([offset]).filter(|start| *start > 0);
            extents.first_content = starts.fold(extents.first_content, u64::min);
        }
        Ok(extents)
    }

    fn relink(&self, slice: &mut Patched, changes: &Relink, identifier: &str) -> Result<(), Error> {
        let extents = self.extents(slice)?;
        let mut commands = self.relinked(changes)?;
        let signature = AdHocSignature {
            identifier,
            code_size: extents
                .signature
                .unwrap_or(extents.end.next_multiple_of(16)),
            text_size: extents.text_size,
            is_program: self.header.filetype(LE) == macho::MH_EXECUTE,
        };
        // An arm64 Mac runs no unsigned code, and no Mac runs code whose signature does not match.
        let is_signed =
            extents.signature.is_some() || self.header.cputype(LE) == macho::CPU_TYPE_ARM64;
        if is_signed {
            declare_signature(&mut commands, &signature)?;
            *slice = slice.slice(0, extents.signature.unwrap_or(extents.end))?;
            slice.pad_to(signature.code_size);
        }

        let mut header = self.header;
        header.ncmds.set(LE, narrow(commands.len())?);
        let commands = commands.concat();
        header.sizeofcmds.set(LE, narrow(commands.len())?);
        let mut bytes = [object::pod::bytes_of(&header), &commands].concat();
        if let Some(missing @ 1..) = (bytes.len() as u64).checked_sub(extents.first_content) {
            return Err(Error::NoRoomForLoadCommands { missing });
        }
        bytes.resize(bytes.len().max(self.bytes.len()), 0);
        slice.overwrite(0, &bytes)?;
        if is_signed {
            slice.append(Patched::from_bytes(signature.sign(slice)?));
        }
        Ok(())
    }

    /// Returns the bytes of each new load command. The old signature's is left out.
    fn relinked(&self, changes: &Relink) -> Result<Vec<Vec<u8>>, Error> {
        let mut commands = Vec::new();
        let mut run_path_start = Vec::new();
        Encoder::new(LE, true).load_command(
            &mut run_path_start,
            macho::LC_RPATH,
            &12u32.to_le_bytes(),
        );
        let mut libraries = HashSet::new();
        for command in self.list()? {
            let renamed = match command.variant()? {
                LoadCommandVariant::IdDylib(it) => changes.own_name.clone().map(|new| (it, new)),
                LoadCommandVariant::Dylib(it) => {
                    let old = String::from_utf8_lossy(command.string(LE, it.dylib.name)?);
                    let new = changes.renamed.get(&*old).map_or(&*old, String::as_str);
                    let new = spelled_anew(new, &mut libraries);
                    (new != old).then_some((it, new))
                }
                LoadCommandVariant::Rpath(_) if changes.run_paths.is_some() => continue,
                _ if command.cmd() == macho::LC_CODE_SIGNATURE => continue,
                _ => None,
            };
            let bytes = command.raw_data();
            commands.push(match renamed {
                None => bytes.to_vec(),
                Some((library, name)) => {
                    let name_offset = library.dylib.name.offset.get(LE) as usize;
                    with_name(bytes.get(..name_offset).unwrap_or_default(), &name)?
                }
            });
        }
        for path in changes.run_paths.iter().flatten() {
            commands.push(with_name(&run_path_start, path)?);
        }
        Ok(commands)
    }
}

/// Returns a spelling of a library's name that is not among those `taken`, and adds it to them.
///
/// dyld refuses a file that names one library twice. The second command cannot be dropped, because symbols refer to
/// libraries by their position. A system library keeps its name, by which dyld finds it in its cache.
fn spelled_anew(name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.to_owned();
    while !taken.insert(name.clone())
        && name.starts_with('@')
        && let Some(last) = name.rfind('/')
    {
        name.insert_str(last, "/.");
    }
    name
}

/// Returns a load command that has the fields of `start`, and then `name`.
fn with_name(start: &[u8], name: &str) -> Result<Vec<u8>, Error> {
    if start.len() < size_of::<macho::RpathCommand<LE>>() {
        return Err(Error::malformed("a load command's name is outside it"));
    }
    let mut command = [start, name.as_bytes(), &[0]].concat();
    command.resize(command.len().next_multiple_of(8), 0);
    let size: u32 = narrow(command.len())?;
    command[4..8].copy_from_slice(&size.to_le_bytes());
    Ok(command)
}

/// Adds the command that locates the signature, and makes `__LINKEDIT` end with it.
fn declare_signature(commands: &mut Vec<Vec<u8>>, signature: &AdHocSignature) -> Result<(), Error> {
    let segments = commands
        .iter_mut()
        .filter_map(|bytes| object::pod::from_bytes_mut::<macho::SegmentCommand64<LE>>(bytes).ok());
    let link_edit = segments
        .map(|(segment, _sections)| segment)
        .find(|it| {
            it.cmd.get(LE) == macho::LC_SEGMENT_64
                && it.name() == b"__LINKEDIT"
                && it.fileoff.get(LE) <= signature.code_size
        })
        .ok_or_else(|| Error::malformed("it has no `__LINKEDIT` segment to hold a signature"))?;
    let size = signature.code_size + signature.size() - link_edit.fileoff.get(LE);
    link_edit.filesize.set(LE, size);
    link_edit.vmsize.set(LE, size.next_multiple_of(PAGE_BYTES));

    let mut command = Vec::new();
    Encoder::new(LE, true).linkedit_data_command(
        &mut command,
        macho::LC_CODE_SIGNATURE,
        narrow(signature.code_size)?,
        narrow(signature.size())?,
    );
    commands.push(command);
    Ok(())
}

const PAGE_BITS: u8 = 12;
const HASHED_PAGE_BYTES: u64 = 1 << PAGE_BITS;
const HASH_BYTES: u8 = 32;
const VERSION: macho::CsVersion = macho::CS_SUPPORTSEXECSEG;
/// Where the code directory starts: after the outer header and its one index entry, at a multiple of 8.
const DIRECTORY_OFFSET: u32 = 24;

pub(super) struct AdHocSignature<'a> {
    pub(super) identifier: &'a str,
    /// The number of bytes that are signed. The signature follows them.
    pub(super) code_size: u64,
    /// The size of the `__TEXT` segment.
    pub(super) text_size: u64,
    pub(super) is_program: bool,
}

impl AdHocSignature<'_> {
    fn page_count(&self) -> u64 {
        self.code_size.div_ceil(HASHED_PAGE_BYTES)
    }

    /// Returns where the hashes start in the signature.
    fn hashes_offset(&self) -> u64 {
        let identifier_offset =
            DIRECTORY_OFFSET + CodeSignatureEncoder.code_directory_size(VERSION);
        (u64::from(identifier_offset) + self.identifier.len() as u64 + 1).next_multiple_of(16)
    }

    /// The size must be known first, because it is in the load commands, which are signed too.
    pub(super) fn size(&self) -> u64 {
        self.hashes_offset() + self.page_count() * u64::from(HASH_BYTES)
    }

    pub(super) fn sign(&self, code: &Patched) -> Result<Vec<u8>, Error> {
        let encoder = CodeSignatureEncoder;
        let size: u32 = narrow(self.size())?;
        let hashes_offset: u32 = narrow(self.hashes_offset())?;
        let directory = CodeDirectory {
            length: size - DIRECTORY_OFFSET,
            version: VERSION,
            flags: macho::CS_ADHOC | macho::CS_LINKER_SIGNED,
            hash_offset: hashes_offset - DIRECTORY_OFFSET,
            ident_offset: encoder.code_directory_size(VERSION),
            n_special_slots: 0,
            n_code_slots: narrow(self.page_count())?,
            code_limit: self.code_size,
            hash_size: HASH_BYTES,
            hash_type: macho::CS_HASHTYPE_SHA256,
            platform: 0,
            page_size: PAGE_BITS,
            scatter_offset: 0,
            team_offset: 0,
            exec_seg_base: 0,
            exec_seg_limit: self.text_size,
            exec_seg_flags: if self.is_program {
                macho::CS_EXECSEG_MAIN_BINARY
            } else {
                macho::CsExecSegFlags(0)
            },
        };

        let mut bytes = Vec::new();
        encoder.signature_super_blob(&mut bytes, size, 1);
        encoder.blob_index(&mut bytes, macho::CSSLOT_CODEDIRECTORY, DIRECTORY_OFFSET);
        bytes.resize(DIRECTORY_OFFSET as usize, 0);
        encoder.code_directory(&mut bytes, &directory);
        bytes.extend(self.identifier.as_bytes());
        bytes.resize(hashes_offset as usize, 0);

        let mut reader = BufReader::with_capacity(1 << 18, code.reader());
        let mut page = Vec::new();
        for _ in 0..self.page_count() {
            page.clear();
            (&mut reader)
                .take(HASHED_PAGE_BYTES)
                .read_to_end(&mut page)?;
            bytes.extend(Digest::of(&page).bytes());
        }
        Ok(bytes)
    }
}
