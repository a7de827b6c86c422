//! Yanking, as PEP 592 defines it: installers choose a yanked file only for an exact requirement.

use std::collections::BTreeSet;

use nightwheel_core::{FileName, Night};

use crate::format::Listed;
use crate::{Channel, Error};

impl Channel {
    /// Yanks files with a reason, or unyanks them if `reason` is `None`. Returns the files whose
    /// state changed.
    pub fn yank(
        &self,
        files: &[(Night, FileName)],
        reason: Option<&str>,
    ) -> Result<Vec<FileName>, Error> {
        let nights: BTreeSet<Night> = files.iter().map(|(night, _)| *night).collect();
        self.commit(|transaction| {
            // An undo must give back the state from before the yank.
            transaction.keeps_expectations = true;
            let mut changed = Vec::new();
            for &night in &nights {
                // This fails for an unknown night, which editing its manifest would create.
                transaction.before.listed_manifest(night)?;
                for file in &mut transaction.manifest(night)?.files {
                    if (file.listed.yanked.as_deref() != reason || file.listed.yanked_by_source)
                        && files.iter().any(|(_, name)| *name == file.listed.name)
                    {
                        file.listed.yanked = reason.map(str::to_owned);
                        file.listed.yanked_by_source = false;
                        changed.push(file.listed.name.clone());
                    }
                }
            }
            if !changed.is_empty() {
                transaction.mark_withdrawal();
            }
            Ok(changed)
        })
    }

    /// Gives imported files the yanks that they have at their source, each with its reason, or undoes those.
    pub fn follow_yanks(&self, files: &[(&Listed, Option<&str>)]) -> Result<(), Error> {
        self.commit(|transaction| {
            transaction.keeps_expectations = true;
            for (file, reason) in files {
                if !transaction.ledger.is_listed(file.date) {
                    continue;
                }
                let mut records = transaction.manifest(file.date)?.files.iter_mut();
                if let Some(own) = records.find(|it| it.listed.name == file.name)
                    && own.listed.would_follow_yank(*reason)
                {
                    own.listed.follow_yank(reason.map(str::to_owned));
                    transaction.mark_withdrawal();
                }
            }
            Ok(())
        })
    }
}
