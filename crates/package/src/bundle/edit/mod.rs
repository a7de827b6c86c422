//! Edits ELF, Mach-O and PE files without reading them whole.
//!
//! The `object` crate parses and encodes their structures. Its builder and the crates on top of it hold a whole
//! file in memory and lay it out anew, so the edits themselves are made here, as a [`Patched`] list of pieces.

mod code_signature;
mod elf_debug;
mod elf_file;
mod elf_link;
mod elf_segment;
mod error;
mod macho;
mod patched;
mod pe;
mod relink;

pub(super) use elf_debug::{Split, split_debug_information};
pub(super) use elf_link::relink as relink_elf;
pub(crate) use error::Error;
pub(super) use macho::{relink as relink_macho, slices_by_uuid};
pub(super) use patched::{Patched, Piece};
pub(super) use pe::{PdbReference, pdb_reference, relink as relink_pe};
pub(super) use relink::Relink;
