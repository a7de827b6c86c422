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
pub use elf::SOFT_FLOAT_ARM;
pub use image::IosTarget;
pub use image::{CpuLevel, Sighting};
pub use image::{Depth, Details, Image, Import, Needed, Role, VersionNeed, is_python_symbol};
pub use input::SpareBlocks;
pub use input::Stream;
pub use reader::{Binary, Reading, has_magic, read};
pub use reader::{MAGIC_BYTES, read_reusing};
