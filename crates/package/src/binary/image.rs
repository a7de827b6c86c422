//! The facts about one architecture's code, in the same terms for every binary format.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use nightwheel_core::{Arch, Libc, Os, OsVersion, ParseError};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// What to read of a binary besides its headers and imports.
#[derive(Debug, Clone, Copy, Default)]
pub struct Depth {
    /// Whether to decode x86 code, to find the instruction sets that it uses.
    pub cpu: bool,
    /// Whether to keep every exported name. Otherwise only Python's are kept.
    pub exports: bool,
}

/// What a binary is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A shared library or an extension module.
    Library,
    /// An executable.
    Program,
    /// An object file, alone or in a static library.
    Object,
}

/// A library that a binary links to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Needed {
    /// The name as the binary has it: `libz.so.1`, `@rpath/libz.dylib` or `KERNEL32.dll`.
    pub name: String,
    /// Whether the binary loads without it. Such a library is delay-loaded on Windows, or weakly linked on macOS.
    pub optional: bool,
    /// Whether a DLL does not import it, and only forwards some of its exports to it.
    pub is_forwarded: bool,
}

impl Needed {
    pub(super) fn new(name: String, optional: bool) -> Self {
        Self {
            name,
            optional,
            is_forwarded: false,
        }
    }
}

/// A symbol that a binary uses and does not define.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    /// The symbol's name, without the leading `_` of Mach-O.
    pub name: String,
    /// Whether the binary loads without it.
    pub weak: bool,
    /// The DLL that it comes from. Only PE files say.
    pub library: Option<String>,
}

/// A symbol version that an ELF file needs from a library.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionNeed {
    /// The library, such as `libc.so.6`.
    pub library: String,
    /// The version, such as `GLIBC_2.34`.
    pub version: String,
    /// An imported symbol that has this version, such as `pthread_create`.
    pub symbol: Option<String>,
}

/// The code for one architecture: a whole file, a slice of a fat Mach-O file, or the objects of a static library.
#[derive(Debug, Clone)]
pub struct Image {
    /// The operating system that uses this binary format.
    pub os: Os,
    /// The architecture, or a description of a machine or system for which there is no platform tag.
    pub arch: Result<Arch, String>,
    /// What the binary is for.
    pub role: Role,
    /// The ELF soname or the Mach-O install name.
    pub name: Option<String>,
    /// The libraries that it links to.
    pub needed: Vec<Needed>,
    /// The folders in which it searches for them: `DT_RUNPATH`, `DT_RPATH` or `LC_RPATH`.
    pub run_paths: Vec<String>,
    /// Whether the libraries that it loads search its run paths too. Only `DT_RUNPATH` turns that off.
    pub passes_on_paths: bool,
    /// The symbols that it imports. Mangled C++ names are left out, because no rule is about them.
    pub imports: Vec<Import>,
    /// The symbols of Python's C API that it exports. [`Self::all_exports`] has the others too.
    pub python_exports: Vec<String>,
    /// The facts that only one format has.
    pub details: Details,
    /// The first use of each instruction set, by the set's name. It is empty without [`Depth::cpu`].
    pub cpu: BTreeMap<String, Sighting>,
    /// With [`Depth::exports`], every exported name, each followed by a NUL.
    ///
    /// There can be half a million. The allocator gives one large block back to the system, and would keep that many small ones.
    packed_exports: String,
    /// Mach-O: what it is built for, if that is iOS.
    pub ios: Option<IosTarget>,
    /// ELF: the architecture, if it is built for Android.
    pub android: Option<Arch>,
    /// Where its machine code is, as offsets from the start of the image.
    pub(super) code: Vec<Range<u64>>,
}

/// The iOS systems that a binary runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IosTarget {
    pub arch: Arch,
    pub is_simulator: bool,
    pub minimum: OsVersion,
}

/// The facts that only one binary format has.
#[derive(Debug, Clone, Default)]
pub struct Details {
    /// ELF: the C library that it links to, or `None` if it needs none.
    pub libc: Option<Libc>,
    /// ELF: the symbol versions that it needs.
    pub versions: Vec<VersionNeed>,
    /// ELF: whether it asks for an executable stack.
    pub executable_stack: bool,
    /// ELF: whether it has `DT_RELR` relocations, which older loaders do not apply.
    pub packed_relocations: bool,
    /// ELF: the x86-64 level below which the loader refuses it.
    pub isa_level: Option<CpuLevel>,
    /// ELF: the offset of bytes that were appended to it and are no longer at its end.
    pub stranded_payload: Option<u64>,
    /// Mach-O: the deployment target.
    pub minimum_macos: Option<OsVersion>,
    /// Mach-O: whether it has a code signature. The signature is not verified.
    pub signed: bool,
    /// Mach-O: the version of the macOS SDK that it was linked with.
    pub macos_sdk: Option<OsVersion>,
    /// PE: the version of its linker. With Visual C++, that is the version of the toolset.
    pub linker: Option<OsVersion>,
}

impl Image {
    pub(super) fn new(os: Os, arch: Result<Arch, String>, role: Role) -> Self {
        Self {
            os,
            arch,
            role,
            name: None,
            needed: Vec::new(),
            run_paths: Vec::new(),
            passes_on_paths: true,
            imports: Vec::new(),
            python_exports: Vec::new(),
            details: Details::default(),
            cpu: BTreeMap::new(),
            packed_exports: String::new(),
            ios: None,
            android: None,
            code: Vec::new(),
        }
    }

    /// Returns the imports without which the binary does not load.
    pub(crate) fn strong_imports(&self) -> impl Iterator<Item = &Import> {
        self.imports.iter().filter(|import| !import.weak)
    }

    /// Returns a run path or a library that the binary names twice.
    pub(crate) fn repeated_name(&self) -> Option<&str> {
        fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a str> {
            let mut seen = HashSet::new();
            names.find(|name| !seen.insert(*name)).map(String::as_str)
        }
        repeated(self.run_paths.iter()).or_else(|| repeated(self.needed.iter().map(|it| &it.name)))
    }

    pub(super) fn add_import(&mut self, name: &str, weak: bool, library: Option<&str>) {
        let is_mangled = name.starts_with("_Z") || name.starts_with('?');
        if !is_mangled {
            self.imports.push(Import {
                name: name.to_owned(),
                weak,
                library: library.map(str::to_owned),
            });
        }
    }

    pub(super) fn add_export(&mut self, name: &str, depth: Depth) {
        if is_python_symbol(name) {
            self.python_exports.push(name.to_owned());
        }
        if depth.exports {
            self.packed_exports.extend([name, "\0"]);
        }
    }

    /// Returns every exported name, or none if the binary was read without [`Depth::exports`].
    pub fn all_exports(&self) -> impl Iterator<Item = &str> {
        self.packed_exports.split_terminator('\0')
    }

    pub(super) fn add_code(&mut self, offset: u64, size: u64) {
        self.code.push(offset..offset.saturating_add(size));
    }
}

/// Whether `name` has a prefix of Python's C API, as `PyLong_FromLong` and `_Py_Dealloc` do.
pub(crate) fn is_python_symbol(name: &str) -> bool {
    name.starts_with("Py") || name.starts_with("_Py")
}

/// A level of x86 processor. These are the four levels of the psABI, with AVX alone as a step between v2 and v3.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
///
/// The x86-64 levels are specified in <https://gitlab.com/x86-psABIs/x86-64-ABI>.
pub enum CpuLevel {
    /// `x86-64`: SSE2
    Baseline,
    /// `x86-64-v2` or `noavx`: SSE4.2 and POPCNT
    V2,
    /// `avx`: the first generation of AVX
    Avx,
    /// `x86-64-v3` or `avx2`: AVX2, FMA and BMI
    V3,
    /// `x86-64-v4` or `avx512`: AVX-512
    V4,
}

impl FromStr for CpuLevel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let plain = text.to_ascii_lowercase().replace(['-', '_', '.'], "");
        Ok(match plain.strip_prefix("x8664").unwrap_or(&plain) {
            "" if !plain.is_empty() => Self::Baseline,
            "v1" | "baseline" | "sse2" => Self::Baseline,
            "v2" | "noavx" | "sse42" => Self::V2,
            "avx" => Self::Avx,
            "v3" | "avx2" => Self::V3,
            "v4" | "avx512" => Self::V4,
            _ => {
                let fix = "use `x86-64`, `x86-64-v2` (or `noavx`), `avx`, \
                           `x86-64-v3` (or `avx2`) or `x86-64-v4` (or `avx512`)";
                return Err(ParseError::new(text, "a CPU level", fix));
            }
        })
    }
}

impl fmt::Display for CpuLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Baseline => "x86-64",
            Self::V2 => "x86-64-v2",
            Self::Avx => "avx",
            Self::V3 => "x86-64-v3",
            Self::V4 => "x86-64-v4",
        })
    }
}

/// The first use of an instruction set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sighting {
    /// The lowest level whose processors have the set.
    pub level: CpuLevel,
    /// The instruction, such as `vfmadd231ps`.
    pub mnemonic: String,
    /// Where the instruction is in the file.
    pub offset: u64,
}
