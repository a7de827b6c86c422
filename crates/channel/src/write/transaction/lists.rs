//! Records the changes to projects' file lists, and chooses the files under `latest/` from them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nightwheel_core::{FileName, ProjectName};

use super::Transaction;
use crate::Error;
use crate::format::Listed;
use crate::read::list_record::ListRecord;
use crate::read::lists::List;

impl Transaction<'_> {
    /// Adds a new list record for each project whose files changed.
    pub(super) fn apply_changed_files(&mut self) -> Result<(), Error> {
        if self.changes_default_variant() {
            for file in self.ledger.latest.values() {
                self.changed_files.entry(file.name.project()).or_default();
            }
        }
        for (project, mut files) in std::mem::take(&mut self.changed_files) {
            // A removed file has left its manifest too, and so is here a second time, as pruned.
            let removed = files.iter().filter(|file| file.removed.is_some());
            let removed: HashSet<FileName> = removed.map(|file| file.name.clone()).collect();
            files.retain(|file| file.removed.is_some() || !removed.contains(&file.name));
            files.sort_by_key(|file| file.uploaded);
            let affects_latest = self.changes_default_variant()
                || files.iter().any(|file| file.name.file_kind().in_latest());
            let mut list = self.before.stored_list(&project)?;
            list.update(files);
            if affects_latest {
                self.choose_latest(&project, &list)?;
                self.touch_changed_latest();
            }
            let bytes = list.to_record(&project, self.generation())?;
            let digest =
                self.add_serialised_record(bytes.clone(), Arc::new(ListRecord::read(bytes)?));
            self.ledger.projects.insert(project, digest);
        }
        Ok(())
    }

    /// Gives each of the project's names under `latest/` to the newest file that is still offered.
    ///
    /// A name from before the project had variants goes on with the default variant, as `simple/` does.
    fn choose_latest(&mut self, project: &ProjectName, list: &List) -> Result<(), Error> {
        let default = self.ledger.site.default_variant.as_ref();
        let mut newest: BTreeMap<String, Listed> = BTreeMap::new();
        let mut names_in_use = HashSet::new();
        list.each(&mut |file| {
            names_in_use.extend(file.stable_name());
            let plain_name = file
                .plain_stable_name()
                .filter(|_| file.is_in_index_of(default));
            for name in file.stable_name().into_iter().chain(plain_name) {
                if file.is_offered()
                    && newest
                        .get(&name)
                        .is_none_or(|known| file.rank() > known.rank())
                {
                    newest.insert(name, file.clone().into_owned());
                }
            }
            Ok(())
        })?;
        let latest = &mut self.ledger.latest;
        latest.retain(|_, file| file.name.project() != *project);
        latest.extend(
            newest
                .into_iter()
                .filter(|(name, _)| names_in_use.contains(name)),
        );
        Ok(())
    }

    fn touch_changed_latest(&mut self) {
        let old = &self.before.ledger.latest;
        let new = &self.ledger.latest;
        for (name, file) in old.iter().chain(new) {
            if old.get(name) != new.get(name) {
                self.touched.extend(file.latest_pages(name));
            }
        }
    }
}
