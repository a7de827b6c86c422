//! Edits ELF, Mach-O and PE files without reading them whole.
//!
//! The `object` crate parses and encodes their structures. Its builder and the crates on top of it hold a whole
//! file in memory and lay it out anew, so the edits themselves are made here, as a [`Patched`] list of pieces.

mod elf_debug;
mod elf_file;
mod elf_identity;
mod elf_link;
mod elf_segment;
mod error;
mod macho;
mod patched;
mod payload;
mod pe;

mod splice;

use std::collections::BTreeMap;

pub(super) use elf_debug::{Split, split_debug_information};
pub(super) use elf_identity::{DebugLinks, code_digest, dwarf_digest};
pub(super) use elf_link::relink as relink_elf;
pub(crate) use error::Error;
pub(super) use macho::{relink as relink_macho, slices_by_uuid};
pub(super) use patched::{Patched, Piece};
pub(super) use payload::Payload;
pub(super) use pe::{PdbReference, pdb_reference, relink as relink_pe};
pub(super) use splice::Blocks;

/// The changes to the names and paths by which a binary finds its libraries.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Relink {
    /// The new soname or install name.
    pub own_name: Option<String>,
    /// The new name of each needed library, by its old one.
    pub renamed: BTreeMap<String, String>,
    /// The run paths that replace all the old ones.
    pub run_paths: Option<Vec<String>>,
}

impl Relink {
    pub(crate) fn changes_nothing(&self) -> bool {
        *self == Self::default()
    }
}
