//! Runs the steps of a recovery, and commits the result.

use std::collections::HashSet;

use nightwheel_core::{FileName, Fingerprints, IndexScope, Page};
use nightwheel_store::Written;

use super::base::base_ledger;
use super::evidence::{self, Evidence};
use super::merge::{self, State};
use super::{Fault, Recovery, objects};
use crate::answers::aliases::AliasScope;
use crate::answers::pinned_by_commit::PinnedByCommit;
use crate::format::{Ledger, Manifest, Retention, Trash};
use crate::write::transaction::Transaction;
use crate::{Channel, Error, Snapshot};

impl Channel {
    /// Rebuilds the ledger if anything is wrong with it, and reports what was.
    ///
    /// If the store no longer says which nights `keep` has kept, those that `policy` would remove
    /// are all kept, to be safe.
    pub fn recover(&self, policy: &Retention, dry_run: bool) -> Result<Recovery, Error> {
        let turn = self.committing.lock();
        let report = self.retry_on_conflict(|| self.rebuild_ledger(policy, dry_run))?;
        drop(turn);
        if !dry_run {
            self.render()?;
        }
        Ok(report)
    }

    /// Returns `None` if another writer changed the ledger in the meantime.
    fn rebuild_ledger(&self, policy: &Retention, dry_run: bool) -> Result<Option<Recovery>, Error> {
        let mut report = Recovery::default();
        let evidence = evidence::gather(self, &mut report)?;
        let mut state = merge::merge(&evidence, &mut report.doubts);
        let stored = objects::stored_objects(self, &state)?;
        objects::drop_lost_objects(&mut state, &stored, self.clock.now(), &mut report);
        summarise(&mut report, &state, &evidence);
        if report.faults.is_empty() {
            return Ok(Some(report));
        }
        let ledger = base_ledger(&evidence, &state, policy, &mut report.doubts);
        if dry_run {
            return Ok(Some(report));
        }

        self.check_conditional_writes()?;
        for manifest in state.manifests.values_mut() {
            for file in &mut manifest.files {
                objects::restore_companions(self, file, &stored)?;
            }
        }
        let mut transaction = Transaction::new(Snapshot {
            channel: self,
            ledger,
            etag: evidence.etag.clone(),
        });
        transaction.is_recovery = true;
        if let Some(newest) = evidence.ledgers.last() {
            // Any other alias is left to the next commit, which looks what is in its place.
            transaction
                .ledger
                .site
                .aliases
                .clone_from(&newest.site.aliases);
        }
        touch_earlier_pages(&mut transaction, &state, &evidence);
        touch_earlier_alias_pages(&mut transaction, &evidence)?;
        // Whatever was awaiting deletion gets a whole grace period again.
        let trash = awaiting_deletion(&state, &stored);
        if trash != Trash::default() {
            transaction.discard(trash)?;
        }
        // Writers that are under way must upload their files and render their pages again.
        transaction.mark_garbage_collection();
        transaction.mark_withdrawal();
        transaction.restore(state.manifests, state.reserved);
        Ok((transaction.finish()? == Written::Done).then_some(report))
    }
}

/// Fills in the report's counts, and the files that the current ledger lacks.
fn summarise(report: &mut Recovery, state: &State, evidence: &Evidence) {
    report.nights = state
        .manifests
        .values()
        .filter(|manifest| !is_emptied(manifest))
        .count();
    report.files = state.files().count();
    report.yanked = state
        .files()
        .filter(|file| file.yank_reason().is_some() && !file.is_offered())
        .count();
    report.reserved = state.reserved.len();

    let listed_now: HashSet<&FileName> =
        evidence.listed_now.iter().map(|file| &file.name).collect();
    for file in state.files() {
        if !listed_now.contains(&file.name) {
            report.restored.push(file.name.clone());
        }
    }
    if report.faults.is_empty() && !report.restored.is_empty() {
        report.faults.push(Fault::FilesForgotten);
    }
}

/// Whether pruning has removed all of the night's files.
fn is_emptied(manifest: &Manifest) -> bool {
    manifest.pruned && manifest.files.is_empty()
}

/// Touches every page that an earlier state may have had, so that it is rewritten or deleted.
fn touch_earlier_pages(transaction: &mut Transaction, state: &State, evidence: &Evidence) {
    for version in evidence.manifests.values().flatten() {
        transaction.touch(version.content.pages());
    }
    for ledger in &evidence.ledgers {
        transaction.touch(ledger.pages());
        let upstream = evidence.ledgers.iter().flat_map(Ledger::upstream_projects);
        transaction.touch(upstream.flat_map(|project| ledger.upstream_pages(project)));
    }
    for file in state.files().chain(&state.reserved) {
        for name in file.stable_name().iter().chain(&file.plain_stable_name()) {
            transaction.touch(file.latest_pages(name));
        }
    }
    transaction.touch([Page::index_root(IndexScope::All)]);
}

/// Likewise for the aliases. Those that an earlier ledger had and the newest lacks have been deleted, and their places may be in other hands.
fn touch_earlier_alias_pages(
    transaction: &mut Transaction,
    evidence: &Evidence,
) -> Result<(), Error> {
    let Some(ledger) = evidence.ledgers.last() else {
        return Ok(());
    };
    let mut scopes = vec![(
        AliasScope::Channel,
        Vec::from_iter(ledger.latest.values().cloned()),
    )];
    let has_commits = ledger.site.aliases.iter().any(|it| it.path.has_commit());
    let mut pinned = PinnedByCommit::default();
    for manifest in evidence.manifests.values().flatten().map(|it| &it.content) {
        let files = Vec::from_iter(manifest.own_and_borrowed().cloned());
        if has_commits {
            pinned.add(&transaction.before, manifest, &files)?;
        }
        let commit = files.iter().find_map(|it| it.commit.clone());
        // The pages of a commit's scope follow from the files' own commits.
        scopes.extend(commit.map(|it| (AliasScope::Commit(it), files.clone())));
        scopes.push((AliasScope::Night(manifest.date), files));
    }
    for (scope, files) in scopes {
        // Pages that an alias cannot have were never written.
        let pages = scope
            .pages_of_files(ledger, &files, &pinned)
            .unwrap_or_default();
        transaction.touch(pages.into_keys().map(Page::Alias));
    }
    Ok(())
}

/// Returns the pruned files that are still stored, and the emptied nights with their logs.
fn awaiting_deletion(state: &State, stored: &Fingerprints) -> Trash {
    let mut trash = Trash::default();
    for file in &state.reserved {
        let path = file.key();
        if stored.contains(&path) {
            let keys = path.with_companions().into_iter();
            trash.keys.extend(keys.filter(|key| stored.contains(key)));
        }
    }
    for manifest in state.manifests.values() {
        if is_emptied(manifest) {
            trash.nights.push(manifest.date);
            trash.keys.extend(manifest.logs().into_iter().cloned());
        }
    }
    trash
}
