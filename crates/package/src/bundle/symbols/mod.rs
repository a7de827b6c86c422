//! Takes a package's debug information out of it: the DWARF of ELF files, PDBs, and dSYMs.

mod candidates;
mod collector;
mod elf;

pub(super) use candidates::Subject;
pub(super) use collector::Collector;
pub use elf::describe_same_code;
