//! Yanking, as PEP 592 has it: a file stays for those who pinned it, and nobody else gets it.

use std::collections::BTreeSet;

use super::{Channel, Error, Transaction};
use crate::model::{FileName, Night};

impl Channel {
    /// Yanks files with a reason, or with `None` takes a yank back. Gives the files whose state changed.
    pub fn yank(
        &self,
        files: &[(Night, FileName)],
        reason: Option<&str>,
    ) -> Result<Vec<FileName>, Error> {
        let nights: BTreeSet<Night> = files.iter().map(|(night, _)| *night).collect();
        self.commit(|transaction| {
            let (mut changed, mut targets) = (Vec::new(), BTreeSet::new());
            for &night in &nights {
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
                transaction.ledger.withdrawn = transaction.generation();
                find_last_good(transaction, targets, &nights)?;
            }
            Ok(changed)
        })
    }
}

/// Walks back through the nights until each target has one whose files are not all yanked.
fn find_last_good(
    transaction: &mut Transaction,
    mut targets: BTreeSet<String>,
    edited: &BTreeSet<Night>,
) -> Result<(), Error> {
    let nights: Vec<Night> = transaction
        .ledger
        .listed_nights()
        .rev()
        .map(|(night, _)| night)
        .collect();
    for id in &targets {
        transaction
            .ledger
            .targets
            .entry(id.clone())
            .and_modify(|target| target.last_good = None);
    }
    for night in nights {
        if targets.is_empty() {
            break;
        }
        let good = if edited.contains(&night) {
            transaction.manifest(night)?.good_targets()
        } else {
            transaction.before.listed_manifest(night)?.good_targets()
        };
        for id in good.into_iter().filter(|id| targets.remove(id)) {
            transaction
                .ledger
                .targets
                .entry(id)
                .and_modify(|target| target.last_good = Some(night));
        }
    }
    Ok(())
}
