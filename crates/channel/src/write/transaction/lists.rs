//! Records the changes to projects' file lists, and chooses the files under `latest/` from them.

use std::collections::HashSet;

use nightwheel_core::{FileName, Page, ProjectName};

use super::Transaction;
use crate::Error;
use crate::read::list_record::ListRecord;
use crate::read::lists::List;

impl Transaction<'_> {
    /// Adds a new list record for each project whose files changed.
    pub(super) fn apply_changed_files(&mut self) -> Result<(), Error> {
        for (project, mut files) in std::mem::take(&mut self.changed_files) {
            // A removed file has left its manifest too, and so is here a second time, as pruned.
            let removed = files.iter().filter(|file| file.removed.is_some());
            let removed: HashSet<FileName> = removed.map(|file| file.name.clone()).collect();
            files.retain(|file| file.removed.is_some() || !removed.contains(&file.name));
            files.sort_by_key(|file| file.uploaded);
            let affects_latest = files.iter().any(|file| file.name.file_kind().in_latest());
            let mut list = self.before.stored_list(&project)?;
            list.update(files);
            if affects_latest {
                self.choose_latest(&project, &list)?;
                self.touch_changed_latest();
            }
            let bytes = list.to_record(&project, self.generation())?;
            let digest = self.add_serialised_record(bytes.clone(), ListRecord::read(bytes)?);
            self.ledger.projects.insert(project, digest);
        }
        Ok(())
    }

    /// Gives each of the project's names under `latest/` to the newest file that is still offered.
    fn choose_latest(&mut self, project: &ProjectName, list: &List) -> Result<(), Error> {
        let latest = &mut self.ledger.latest;
        latest.retain(|_, file| file.name.project() != *project);
        list.each(&mut |file| {
            if file.is_offered()
                && let Some(name) = file.stable_name()
                && latest
                    .get(&name)
                    .is_none_or(|known| file.rank() > known.rank())
            {
                latest.insert(name, file.into_owned());
            }
            Ok(())
        })
    }

    fn touch_changed_latest(&mut self) {
        let old = &self.before.ledger.latest;
        let new = &self.ledger.latest;
        for (name, file) in old.iter().chain(new) {
            if old.get(name) != new.get(name) {
                self.touched.insert(Page::Latest(name.clone()));
                self.touched.insert(file.pointer(None));
            }
        }
    }
}
