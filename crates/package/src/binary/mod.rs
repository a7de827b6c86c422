//! Parses ELF, Mach-O, PE and CUDA files, from a stream and in bounded memory.
//!
//! [`read`] returns what a binary says about itself: its architecture, the libraries and symbols that it needs,
//! and its GPU code. Judging those facts is left to the audit.

mod cpu;
mod cuda;
mod elf;
mod elf_dynamic;
mod image;
mod input;
mod macho;
mod pe;
mod reader;

pub use cuda::GpuCode;
pub(crate) use elf::SOFT_FLOAT_ARM;
pub(crate) use elf_dynamic::LIBRARY_TAGS;
pub(crate) use image::is_python_symbol;
pub use image::{
    CpuLevel, Depth, Details, Image, Import, IosTarget, Needed, Role, Sighting, VersionNeed,
};
pub use input::{SpareBlocks, Stream};
pub(crate) use pe::split_forwarder;
pub use reader::{Binary, Reading, read};
pub(crate) use reader::{MAGIC_BYTES, has_magic};
