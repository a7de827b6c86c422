//! Lists the commits between two nights, from the manifests alone.
//!
//! Each night records the commits since the one that the night before it pinned. Nights can be
//! built in any order and can be pruned, so those lists do not always join up.

use std::collections::BTreeSet;

use super::error::Error;
use crate::channel::{Channel, Snapshot};
use crate::model::{Change, Night, Revision, SourceRecord};

/// Returns the commits after those that `from` pins, up to those that `to` pins.
///
/// Each recipe's commits are newest first. There is a warning for a recipe whose list has a gap.
pub(super) fn commits_between(
    channel: &Channel,
    snapshot: &Snapshot,
    from: Night,
    to: Night,
) -> Result<Vec<Change>, Error> {
    let mut manifests = Vec::new();
    for (night, _) in snapshot.ledger.listed_nights().rev() {
        if from < night && night <= to {
            manifests.push(snapshot.listed_manifest(night)?);
        }
    }
    let first_manifest = snapshot.manifest(from)?;
    let recipes: BTreeSet<_> = manifests
        .iter()
        .flat_map(|manifest| manifest.sources.keys())
        .collect();

    let mut commits = Vec::new();
    for recipe in recipes {
        let base = first_manifest
            .as_ref()
            .and_then(|manifest| manifest.sources.get(recipe))
            .map(|source| &source.commit);
        let sources: Vec<&SourceRecord> = manifests
            .iter()
            .filter_map(|manifest| manifest.sources.get(recipe))
            .collect();
        let reached_base = walk_back(&sources, base, &mut commits);
        if !reached_base && let Some(Revision::Commit(base)) = base {
            channel.events.warn(format!(
                "the channel does not record every commit of `{recipe}` since {base}; \
                 `git log` has the rest"
            ));
        }
    }
    Ok(commits)
}

/// Follows one recipe's `sources`, which are newest first, back towards the commit `base`.
///
/// Adds the commits on the way that `commits` lacks, and returns whether the way had no gap.
fn walk_back(
    sources: &[&SourceRecord],
    base: Option<&Revision>,
    commits: &mut Vec<Change>,
) -> bool {
    let mut next = sources.first().map(|source| &source.commit);
    for source in sources {
        if next == base || next != Some(&source.commit) {
            continue;
        }
        next = match source.more {
            0 => source.previous.as_ref(),
            // The record leaves out its oldest commits.
            _ => None,
        };
        for change in &source.changes {
            if Some(&change.commit) == base {
                return true;
            }
            if !commits.contains(change) {
                commits.push(change.clone());
            }
        }
    }
    next == base
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(number: u32) -> Revision {
        format!("{number:04}").parse().unwrap()
    }

    /// Returns the record of a night that pins commit `pinned`, after one that pinned `previous`.
    fn source(previous: u32, pinned: u32) -> SourceRecord {
        let changes = (previous + 1..=pinned).rev().map(|number| Change {
            commit: commit(number),
            author: String::new(),
            subject: number.to_string(),
        });
        SourceRecord {
            commit: commit(pinned),
            url: None,
            previous: Some(commit(previous)),
            changes: changes.collect(),
            more: 0,
        }
    }

    /// Returns the commits since commit 1, followed by "gap" if some are missing.
    fn since_the_first(sources: &[&SourceRecord]) -> Vec<String> {
        let mut commits = Vec::new();
        let reached_base = walk_back(sources, Some(&commit(1)), &mut commits);
        let mut found: Vec<_> = commits.into_iter().map(|change| change.subject).collect();
        if !reached_base {
            found.push("gap".into());
        }
        found
    }

    #[test]
    fn the_lists_of_consecutive_nights_are_joined() {
        assert_eq!(
            since_the_first(&[&source(3, 4), &source(1, 3)]),
            ["4", "3", "2"]
        );
    }

    #[test]
    fn a_list_that_spans_backfilled_nights_is_cut_at_the_base() {
        assert_eq!(since_the_first(&[&source(0, 3), &source(1, 2)]), ["3", "2"]);
    }

    #[test]
    fn a_pruned_night_or_a_shortened_list_leaves_a_gap() {
        assert_eq!(
            since_the_first(&[&source(3, 4), &source(1, 2)]),
            ["4", "gap"]
        );
        let mut shortened = source(1, 3);
        shortened.changes.pop();
        shortened.more = 1;
        assert_eq!(since_the_first(&[&shortened]), ["3", "gap"]);
    }
}
