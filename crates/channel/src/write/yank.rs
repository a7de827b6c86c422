//! Yanking, as PEP 592 defines it: installers choose a yanked file only for an exact requirement.

use std::collections::BTreeSet;

use nightwheel_core::{FileName, Night};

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
            let mut changed = Vec::new();
            for &night in &nights {
                // This fails for an unknown night, which editing its manifest would create.
                transaction.before.listed_manifest(night)?;
                for file in &mut transaction.manifest(night)?.files {
                    if file.listed.yanked.as_deref() != reason
                        && files.iter().any(|(_, name)| *name == file.listed.name)
                    {
                        file.listed.yanked = reason.map(str::to_owned);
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
}
