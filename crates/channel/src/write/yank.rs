//! Yanking, as PEP 592 defines it: installers choose a yanked file only for an exact requirement.

use std::collections::BTreeSet;
use std::sync::Arc;

use nightwheel_core::{FileName, Night};

use super::transaction::Transaction;
use crate::format::Manifest;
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
            let mut targets = BTreeSet::new();
            for &night in &nights {
                // This fails for an unknown night, which editing its manifest would create.
                transaction.before.listed_manifest(night)?;
                for file in &mut transaction.manifest(night)?.files {
                    if file.listed.yanked.as_deref() != reason
                        && files.iter().any(|(_, name)| *name == file.listed.name)
                    {
                        file.listed.yanked = reason.map(str::to_owned);
                        changed.push(file.listed.name.clone());
                        targets.insert(file.target());
                    }
                }
            }
            if !changed.is_empty() {
                transaction.mark_withdrawal();
                update_last_good(transaction, targets, &nights)?;
            }
            Ok(changed)
        })
    }
}

/// Sets each target's `last_good` to the newest night on which its files are not all yanked or removed.
/// `edited` are the nights whose manifests this transaction has changed.
pub(crate) fn update_last_good(
    transaction: &mut Transaction,
    mut unresolved: BTreeSet<String>,
    edited: &BTreeSet<Night>,
) -> Result<(), Error> {
    for id in &unresolved {
        set_last_good(transaction, id, None);
    }
    let nights: Vec<Night> = transaction
        .ledger
        .listed_nights()
        .map(|(night, _)| night)
        .collect();
    for &night in nights.iter().rev() {
        if unresolved.is_empty() {
            break;
        }
        let record = current_record(transaction, night, edited)?;
        let manifest = &record;
        for id in record.good_targets() {
            if !unresolved.contains(&id) {
                continue;
            }
            // An unchanged job that has no files of its own is only as good as the night that has them.
            let mut carried = manifest.carried_jobs();
            if let Some((_, earlier)) = carried.find(|(job, _)| job.as_str() == id)
                && nights.contains(&earlier)
                && !current_record(transaction, earlier, edited)?
                    .good_targets()
                    .contains(&id)
            {
                continue;
            }
            if unresolved.remove(&id) {
                set_last_good(transaction, &id, Some(night));
            }
        }
    }
    Ok(())
}

/// Returns a night's manifest as this transaction has it.
fn current_record(
    transaction: &mut Transaction,
    night: Night,
    edited: &BTreeSet<Night>,
) -> Result<Arc<Manifest>, Error> {
    if edited.contains(&night) {
        return Ok(Arc::new(transaction.manifest(night)?.clone()));
    }
    transaction.before.manifest_or_empty(night)
}

fn set_last_good(transaction: &mut Transaction, id: &str, night: Option<Night>) {
    if let Some(target) = transaction.ledger.targets.get_mut(id) {
        target.last_good = night;
    }
}
