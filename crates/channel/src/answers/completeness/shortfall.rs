//! What the checks of a night have found.

use std::collections::{BTreeSet, HashMap};

use nightwheel_core::{FileName, Variant};

use crate::format::{Gap, WheelSet};

#[derive(Default)]
pub(super) struct Shortfall {
    pub(super) gaps: Vec<Gap>,
    /// The wheels that the night should offer, and does not.
    pub(super) owed: BTreeSet<WheelSet>,
    /// The wheels that it offers, and that do not resolve.
    pub(super) unresolved: BTreeSet<WheelSet>,
    /// Those of them that pip installs all the same, because it takes a yanked or replaced wheel for an exact requirement.
    /// Each comes with the variants in whose indexes that is so; `None` stands for all.
    pub(super) pin_withdrawn: HashMap<FileName, BTreeSet<Option<Variant>>>,
}
