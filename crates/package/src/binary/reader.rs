//! Recognises a binary's format and hands it to the parser for that format.

use std::collections::BTreeSet;
use std::io;

use super::error::{Error, malformed};
use super::gpu_code::GpuCode;
use super::image::{Depth, Image};
use super::input::{Input, SpareBlocks, Stream};
use super::static_library::{self, Objects};
use super::view::View;
use super::{cpu, cuda, elf, macho, pe};

/// How many bytes [`has_magic`] needs.
pub const MAGIC_BYTES: u64 = 8;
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
pub fn has_magic(start: &[u8]) -> bool {
    let magics = [elf::MAGIC, pe::MAGIC, static_library::MAGIC, &cuda::MAGIC];
    magics.iter().any(|magic| start.starts_with(magic)) || macho::has_magic(start)
}

/// Reads `stream` to its end, and parses it. Only a failure of the stream itself is an error.
pub fn read(stream: Stream, depth: Depth) -> io::Result<Reading> {
    let mut reading = read_reusing(stream, depth, &SpareBlocks::default())?;
    if let Reading::Binary(binary) = &mut reading {
        binary.images.iter_mut().for_each(Image::unpack_exports);
    }
    Ok(reading)
}

/// Like [`read`], for one binary of many. Its exports other than Python's are only in [`Image::all_exports`].
pub fn read_reusing(stream: Stream, depth: Depth, spares: &SpareBlocks) -> io::Result<Reading> {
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
    } else if start == static_library::MAGIC {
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
            static_library::merge(&mut merged, image);
        }
    }
    Ok(merged)
}
