//! Recognises a binary's format and hands it to the parser for that format. It opens fat files and static libraries.
//!
//! The GNU and BSD forms of `ar` are described in <https://man.freebsd.org/cgi/man.cgi?query=ar&sektion=5>.

use std::collections::BTreeSet;
use std::io;

use object::archive::{Header, TERMINATOR};

use super::cuda::{self, GpuCode};
use super::image::{Depth, Image};
use super::input::{Error, Extent, Input, SpareBlocks, Stream, View, malformed};
use super::{cpu, elf, macho, pe};

/// How many bytes [`has_magic`] needs.
pub(crate) const MAGIC_BYTES: u64 = 8;
/// A fat file may hold static libraries, which hold objects. No real file nests deeper.
const MAX_NESTING: u8 = 2;

/// The code in one file.
#[derive(Debug, Clone, Default)]
pub struct Binary {
    /// One image for each architecture. There is none if the file holds only GPU code.
    pub images: Vec<Image>,
    /// The GPU architectures that it has code for.
    pub gpu: BTreeSet<GpuCode>,
}

/// What a file turned out to be.
#[derive(Debug, Clone)]
pub enum Reading {
    /// It holds no code for a CPU or a CUDA GPU.
    NotBinary,
    /// It starts like a binary, and this is what is wrong with the rest.
    Malformed(String),
    /// It is a binary.
    Binary(Binary),
}

/// Whether a file that begins with `start` may be a binary. Eight bytes are enough.
pub(crate) fn has_magic(start: &[u8]) -> bool {
    let magics = [elf::MAGIC, pe::MAGIC, AR_MAGIC, &cuda::MAGIC];
    magics.iter().any(|magic| start.starts_with(magic)) || macho::has_magic(start)
}

/// Reads `stream` to its end, and parses it. Only a failure of the stream itself is an error.
///
/// The binaries of one package share `spares`, so that each need not allocate its cache anew.
pub fn read(stream: Stream, depth: Depth, spares: &SpareBlocks) -> io::Result<Reading> {
    let mut input = Input::new(stream, spares.clone());
    let images = match read_images(&mut View::of(&mut input), depth, 0) {
        Ok(images) => images,
        Err(Error::Io(error)) => return Err(error),
        Err(Error::Malformed(what)) => {
            input.finish()?;
            return Ok(Reading::Malformed(what));
        }
    };
    let gpu = input.finish()?;
    if images.is_empty() && gpu.is_empty() {
        return Ok(Reading::NotBinary);
    }
    Ok(Reading::Binary(Binary { images, gpu }))
}

/// Parses `view`, which lies inside `nesting` fat files and static libraries.
fn read_images(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Error> {
    if nesting > MAX_NESTING {
        return malformed("it nests libraries more than two deep");
    }
    let start = view.bytes(0, view.size().min(MAGIC_BYTES))?;
    let image = if start.starts_with(elf::MAGIC) {
        elf::read(view, depth)?
    } else if start.starts_with(pe::MAGIC) {
        pe::read(view, depth)?
    } else if macho::is_fat(&start) {
        return read_fat_file(view, depth, nesting);
    } else if macho::has_magic(&start) {
        macho::read(view, depth)?
    } else if start == AR_MAGIC {
        return read_static_library(view, depth, nesting);
    } else if nesting > 0 {
        // A COFF object has no magic number, so it is looked for only inside a library.
        pe::read_object(view)?
    } else {
        None
    };
    let Some(mut image) = image else {
        return Ok(Vec::new());
    };
    if depth.cpu {
        image.cpu = cpu::scan(view, &image)?;
    }
    Ok(vec![image])
}

fn read_fat_file(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Error> {
    let mut images = Vec::new();
    for slice in macho::fat_slices(view)? {
        images.extend(read_images(&mut view.part(slice)?, depth, nesting + 1)?);
    }
    Ok(images)
}

/// Returns one image for each platform among the library's objects.
fn read_static_library(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Error> {
    let mut merged = Vec::new();
    let mut objects = Objects::new();
    while let Some(object) = objects.next_in(view)? {
        for image in read_images(&mut view.part(object)?, depth, nesting + 1)? {
            merge(&mut merged, image);
        }
    }
    Ok(merged)
}

const AR_MAGIC: &[u8] = b"!<arch>\n";
const BSD_SYMBOL_TABLE: &[u8] = b"__.SYMDEF";

/// A cursor over the objects of a static library.
pub(super) struct Objects {
    next_header: u64,
}

impl Objects {
    pub(super) fn new() -> Self {
        Self {
            next_header: AR_MAGIC.len() as u64,
        }
    }

    /// Returns where the next object is in `library`, skipping the tables of symbols and names.
    pub(super) fn next_in(&mut self, library: &mut View) -> Result<Option<Extent>, Error> {
        // The last member may be followed by one byte of padding.
        while self.next_header + 1 < library.size() {
            let header: Header = library.read(self.next_header)?;
            let (Some(size), TERMINATOR) = (parse_decimal(&header.size), header.terminator) else {
                return malformed("a member of the static library has a damaged header");
            };
            let start = self.next_header + size_of::<Header>() as u64;
            library.check_bounds(start, size)?;
            self.next_header = start + size + size % 2;

            // In the GNU form, `/` is the symbol table, `//` holds long names, and `/123` is an object with one.
            if header.name[0] == b'/' && !header.name[1].is_ascii_digit() {
                continue;
            }
            // In the BSD form, `#1/20` says that the data starts with a name of 20 bytes.
            let name_length = header.name.strip_prefix(b"#1/").and_then(parse_decimal);
            let name_length = name_length.unwrap_or(0).min(size);
            let prefix_length = name_length.min(BSD_SYMBOL_TABLE.len() as u64);
            if header.name.starts_with(BSD_SYMBOL_TABLE)
                || library.bytes(start, prefix_length)? == BSD_SYMBOL_TABLE
            {
                continue;
            }
            return Ok(Some(Extent {
                offset: start + name_length,
                size: size - name_length,
            }));
        }
        Ok(None)
    }
}

fn parse_decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

/// Adds an object to `images`, which keeps one image for each platform, with the highest needs of its objects.
pub(super) fn merge(images: &mut Vec<Image>, object: Image) {
    let has_same_platform = |image: &&mut Image| image.os == object.os && image.arch == object.arch;
    let Some(image) = images.iter_mut().find(has_same_platform) else {
        images.push(object);
        return;
    };
    let details = &mut image.details;
    details.minimum_macos = details.minimum_macos.max(object.details.minimum_macos);
    for (set, sighting) in object.cpu {
        image.cpu.entry(set).or_insert(sighting);
    }
}
