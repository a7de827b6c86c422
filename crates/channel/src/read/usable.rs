//! Finds the newest usable file for each choice that a visitor of the front page can make.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::format::{Listed, NightState};
use crate::site::Choice;
use crate::{Error, Snapshot};

/// How many of a choice's newest files are tried, if none of them is from a complete night.
const MAX_CANDIDATES: usize = 60;

impl Snapshot<'_> {
    /// A file is usable if it is listed, not yanked, and resolves. The lists are streamed, and only the
    /// nights that are not complete have to be read.
    pub(crate) fn newest_usable_files(&self) -> Result<Vec<Listed>, Error> {
        let is_complete = |file: &Listed| {
            let night = self.ledger.nights.get(&file.date);
            night.is_some_and(|night| night.state == NightState::Complete)
        };
        let mut usable = Vec::new();
        self.each_list(self.ledger.projects.keys(), |_, list| {
            let mut choices: BTreeMap<Choice, Vec<Listed>> = BTreeMap::new();
            list.each(&mut |file| {
                if file.is_offered() {
                    let candidates = choices.entry(Choice::of(&file)).or_default();
                    let place = candidates
                        .partition_point(|other| Reverse(other.rank()) < Reverse(file.rank()));
                    candidates.insert(place, file.into_owned());
                    let first_complete = candidates.iter().position(is_complete);
                    candidates.truncate(first_complete.map_or(MAX_CANDIDATES, |index| index + 1));
                }
                Ok(())
            })?;
            for candidates in choices.into_values() {
                for file in candidates {
                    if is_complete(&file) || self.manifest_or_empty(file.date)?.may_offer(&file) {
                        usable.push(file);
                        break;
                    }
                }
            }
            Ok(())
        })?;
        Ok(usable)
    }
}
