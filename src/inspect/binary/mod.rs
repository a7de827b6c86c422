//! Reads ELF, Mach-O, PE and CUDA files into facts, from a stream and in bounded memory. It judges nothing.

mod cpu;
mod cuda;
mod elf;
mod input;
mod macho;
mod pe;
mod static_library;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Range;

pub use cpu::{CpuLevel, Sighting};
pub use cuda::GpuCode;
use input::{Input, View};

use crate::model::{Arch, Libc, Os, OsVersion};

/// What to read beyond the headers and imports.
#[derive(Debug, Clone, Copy, Default)]
pub struct Depth {
    /// Decode x86 code.
    pub cpu: bool,
    /// Keep every exported name, and not only Python's.
    pub exports: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Library,
    Program,
    /// An object file, alone or in a static library.
    Object,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Needed {
    pub name: String,
    /// Delay-loaded on Windows, weakly linked on macOS.
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    pub weak: bool,
    /// The DLL that it comes from.
    pub library: Option<String>,
}

/// `GLIBC_2.34` of `libc.so.6`, with a symbol that has that version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionNeed {
    pub library: String,
    pub version: String,
    pub symbol: Option<String>,
}

/// One architecture's code: a thin file, or a slice of a fat one.
#[derive(Debug, Clone)]
pub struct Image {
    pub os: Os,
    /// The architecture, or a description of a machine or system that no tag names.
    pub arch: Result<Arch, String>,
    pub role: Role,
    /// The soname or install name.
    pub name: Option<String>,
    pub needed: Vec<Needed>,
    /// `DT_RUNPATH`, `DT_RPATH` or `LC_RPATH`.
    pub run_paths: Vec<String>,
    /// Whether the libraries that it loads search its run paths too, which `DT_RUNPATH` turns off.
    pub passes_on_paths: bool,
    /// Without mangled C++ names, which no rule is about.
    pub imports: Vec<Import>,
    pub exports: Vec<String>,
    pub details: Details,
    /// Each instruction set that the code uses, with its first use.
    pub cpu: BTreeMap<String, Sighting>,
    /// The file offsets of its code.
    code: Vec<Range<u64>>,
}

/// Facts that only one format has.
#[derive(Debug, Clone, Default)]
pub struct Details {
    pub libc: Option<Libc>,
    pub versions: Vec<VersionNeed>,
    pub executable_stack: bool,
    /// Whether it has `DT_RELR` relocations, which older loaders skip.
    pub packed_relocations: bool,
    /// The x86-64 level that the loader enforces.
    pub isa_level: Option<CpuLevel>,
    pub minimum_macos: Option<OsVersion>,
    pub signed: bool,
}

impl Image {
    fn new(os: Os, arch: Result<Arch, String>, role: Role) -> Self {
        Self {
            os,
            arch,
            role,
            name: None,
            needed: Vec::new(),
            run_paths: Vec::new(),
            passes_on_paths: true,
            imports: Vec::new(),
            exports: Vec::new(),
            details: Details::default(),
            cpu: BTreeMap::new(),
            code: Vec::new(),
        }
    }

    fn import(&mut self, name: &str, weak: bool, library: Option<&str>) {
        if !name.starts_with("_Z") && !name.starts_with('?') {
            self.imports.push(Import {
                name: name.to_owned(),
                weak,
                library: library.map(str::to_owned),
            });
        }
    }

    fn export(&mut self, name: &str, depth: Depth) {
        if depth.exports || is_python_symbol(name) {
            self.exports.push(name.to_owned());
        }
    }
}

pub fn is_python_symbol(name: &str) -> bool {
    name.starts_with("Py") || name.starts_with("_Py")
}

#[derive(Debug, Clone, Default)]
pub struct Binary {
    /// Empty for a file that holds only GPU code.
    pub images: Vec<Image>,
    pub gpu: BTreeSet<GpuCode>,
}

#[derive(Debug, Clone)]
pub enum Reading {
    NotBinary,
    /// It starts as a binary does, and this is what is wrong with the rest.
    Malformed(String),
    Binary(Binary),
}

#[derive(Debug)]
enum Fault {
    Io(io::Error),
    Malformed(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<object::Error> for Fault {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

fn malformed<T>(what: &str) -> Result<T, Fault> {
    Err(Fault::Malformed(what.to_owned()))
}

/// A file to read, and the means to read part of it again.
pub struct Stream<'a> {
    pub reader: &'a mut dyn Read,
    pub size: u64,
    pub reopen: &'a dyn Fn(u64) -> io::Result<Box<dyn Read>>,
    /// Bytes that may be kept in memory. A smaller budget costs time and never changes the result.
    pub budget: usize,
}

/// Whether a file that starts so may be a binary. Eight bytes are enough.
pub fn has_magic(start: &[u8]) -> bool {
    [&b"\x7fELF"[..], b"MZ", b"!<arch>\n", &cuda::MAGIC]
        .iter()
        .any(|magic| start.starts_with(magic))
        || macho::has_magic(start)
}

/// Reads the whole stream.
pub fn read(stream: Stream, depth: Depth) -> io::Result<Reading> {
    let mut input = Input::new(stream);
    let images = images(&mut input.view(), depth, 0);
    let images = match images {
        Err(Fault::Io(error)) => return Err(error),
        Err(Fault::Malformed(what)) => Err(what),
        Ok(images) => Ok(images),
    };
    let gpu = input.finish()?;
    Ok(match images {
        Err(what) => Reading::Malformed(what),
        Ok(images) if images.is_empty() && gpu.is_empty() => Reading::NotBinary,
        Ok(images) => Reading::Binary(Binary { images, gpu }),
    })
}

/// A fat file may hold static libraries, which hold objects. Nothing nests deeper.
fn images(view: &mut View, depth: Depth, nesting: u8) -> Result<Vec<Image>, Fault> {
    if nesting > 2 {
        return malformed("it nests libraries more than two deep");
    }
    let start = view.bytes(0, view.size().min(8))?;
    let image = match start[..] {
        [0x7f, b'E', b'L', b'F', ..] => elf::read(view, depth)?,
        [b'M', b'Z', ..] => pe::read(view, depth)?,
        [0xca, 0xfe, ..] if macho::has_magic(&start) => {
            return macho::read_fat(view, depth, nesting);
        }
        _ if macho::has_magic(&start) => macho::read(view, depth)?,
        _ if start == b"!<arch>\n" => return static_library::read(view, depth, nesting),
        _ if nesting > 0 => pe::read_object(view)?,
        _ => None,
    };
    let Some(mut image) = image else {
        return Ok(Vec::new());
    };
    if depth.cpu {
        image.cpu = cpu::scan(view, &image)?;
    }
    Ok(vec![image])
}
