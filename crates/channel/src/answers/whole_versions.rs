//! Which files `complete/simple/` lists: those of the nights that have all the wheels of the index's variant.

use std::collections::{BTreeSet, HashMap, HashSet};

use nightwheel_core::{Night, Pin, ProjectName, Variant};

use crate::format::{Ledger, Listed, NightEntry};

impl NightEntry {
    /// Whether the complete index of `variant` lists this night's wheels of `project`.
    pub(crate) fn is_whole(&self, project: &ProjectName, variant: Option<&Variant>) -> bool {
        self.is_listed()
            && !self
                .held_back
                .iter()
                .any(|wheels| wheels.has(project, variant))
    }
}

/// The files of one project that one complete index lists.
pub(crate) struct WholeVersions<'a> {
    ledger: &'a Ledger,
    nights: HashSet<Night>,
    /// The versions that those nights borrow from others. They install only with those.
    borrowed: HashMap<Night, BTreeSet<&'a Pin>>,
}

impl<'a> WholeVersions<'a> {
    pub(crate) fn of(ledger: &'a Ledger, project: &ProjectName, variant: Option<&Variant>) -> Self {
        let mut nights = HashSet::new();
        let mut borrowed: HashMap<Night, BTreeSet<&Pin>> = HashMap::new();
        for (night, entry) in ledger
            .nights
            .iter()
            .filter(|(_, it)| it.is_whole(project, variant))
        {
            nights.insert(*night);
            for (lender, versions) in &entry.relies_on {
                borrowed
                    .entry(*lender)
                    .or_default()
                    .extend(versions.iter().filter(|it| it.project == *project));
            }
        }
        Self {
            ledger,
            nights,
            borrowed,
        }
    }

    pub(crate) fn include(&self, file: &Listed) -> bool {
        // uv puts every file of a version into its lock file, yanked or not, and then installs the one with the best tag.
        let is_rebuilt = file
            .replaced_by
            .as_ref()
            .is_some_and(|it| it.version() == file.name.version());
        if is_rebuilt && file.shown_as_yanked {
            return false;
        }
        let mut borrowed = self.borrowed.get(&file.date).into_iter().flatten();
        self.nights.contains(&file.date)
            || borrowed.any(|version| version.matches(&file.name))
            // A release outlives its night, and loses nothing when that is pruned.
            || (file.is_release() && self.ledger.is_pruned(file.date))
    }
}
