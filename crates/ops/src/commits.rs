//! Lists the commits between those that two nights were built from, from their records alone.
//!
//! Each night records the commits since the one that the night before it was built from. Nights can
//! be built in any order and can be pruned, and history can be rewritten, so the lists are joined
//! into a graph, which is then followed from the later commit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use nightwheel_channel::format::{Change, Listed, Manifest};
use nightwheel_channel::{Channel, Error, Snapshot};
use nightwheel_core::{Name, Night, Revision};
use serde::Serialize;

/// The commits between two nights.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Commits {
    /// Each recipe's commits, newest first.
    #[serde(skip)]
    pub changes: Vec<Change>,
    /// How many there are, including those that the records count and do not list.
    #[serde(rename = "commit_count")]
    pub count: usize,
    /// What else a reader should know, such as that history was rewritten.
    pub notes: Vec<String>,
    /// A sentence for each recipe whose list lacks some commits.
    #[serde(skip)]
    pub(super) omissions: Vec<String>,
}

/// One end of a range of commits: some files, and the night that has them.
pub(super) struct End<'a> {
    pub(super) night: Night,
    pub(super) files: Vec<&'a Listed>,
}

/// Returns the commits from some files to later ones, and warns if the channel does not list them all.
pub(super) fn commits_from_to(
    channel: &Channel,
    snapshot: &Snapshot,
    from: &End,
    to: &End,
) -> Result<Commits, Error> {
    let nights = snapshot.ledger.listed_nights().rev().map(|(it, _)| it);
    let later = nights
        .filter(|night| (from.night < *night && *night < to.night) || *night == to.night)
        .map(|night| snapshot.manifest_or_empty(night))
        .collect::<Result<Vec<_>, _>>()?;
    let commit_at = |end: &End, manifest: &Manifest, recipe: &Name| {
        manifest.commit_of(end.files.iter().copied(), recipe)
    };
    let first = snapshot.manifest_or_empty(from.night)?;
    let commits = join(
        Some(&first),
        &later,
        |manifest, recipe| commit_at(from, manifest, recipe),
        |manifest, recipe| commit_at(to, manifest, recipe),
    );
    for omission in &commits.omissions {
        channel.events.warn(omission);
    }
    Ok(commits)
}

/// Returns the commits that `nights`, which are newest first, brought after the night `from`.
/// `commit_of` says which commit of a recipe a night stands for.
pub(super) fn commits_between(
    snapshot: &Snapshot,
    from: Option<Night>,
    nights: impl Iterator<Item = Night>,
    commit_of: impl Fn(&Manifest, &Name) -> Option<Revision>,
) -> Result<Commits, Error> {
    let later: Vec<Arc<Manifest>> = nights
        .map(|night| snapshot.manifest_or_empty(night))
        .collect::<Result<_, _>>()?;
    let first = from
        .map(|night| snapshot.manifest_or_empty(night))
        .transpose()?;
    Ok(join(first.as_deref(), &later, &commit_of, &commit_of))
}

/// `later` are the records of the nights after `first`, newest first. `base_of` says which commit of a recipe
/// `first` stands for, and `tip_of` which one a later night does.
fn join(
    first: Option<&Manifest>,
    later: &[Arc<Manifest>],
    base_of: impl Fn(&Manifest, &Name) -> Option<Revision>,
    tip_of: impl Fn(&Manifest, &Name) -> Option<Revision>,
) -> Commits {
    let recipes: BTreeSet<&Name> = later.iter().flat_map(|it| it.sources.keys()).collect();

    let mut commits = Commits::default();
    let mut unlisted = HashMap::new();
    for recipe in recipes {
        let Some(tip) = later.iter().find_map(|it| tip_of(it, recipe)) else {
            continue;
        };
        let base = first.and_then(|it| base_of(it, recipe));
        // With no base, the first night's own commits would be counted too.
        let graph = Graph::of(
            recipe,
            later
                .iter()
                .map(AsRef::as_ref)
                .chain(first.filter(|_| base.is_some())),
        );
        let old: HashSet<&Revision> = base.iter().flat_map(|base| graph.ancestry(base)).collect();

        let mut is_whole = true;
        let mut has_forked = false;
        let mut last = &tip;
        for commit in graph.ancestry(&tip) {
            last = commit;
            if old.contains(commit) {
                break;
            }
            let Some(node) = graph.nodes.get(commit) else {
                break;
            };
            if !commits.changes.contains(node.change) {
                commits.changes.push(node.change.clone());
            }
            unlisted.insert(commit.clone(), node.unlisted);
            is_whole &= node.unlisted == 0;
            has_forked |= node.ends_at_fork;
        }
        if let Some(Revision::Commit(base)) = &base
            && !(is_whole && (old.contains(last) || has_forked))
        {
            commits.omissions.push(format!(
                "the channel does not record every commit of `{recipe}` since {base}; `git log` has the rest"
            ));
        }
        for record in later {
            commits.notes.extend(record.source_notes(recipe));
        }
    }
    commits.notes.dedup();
    commits.count = commits.changes.len() + unlisted.values().sum::<usize>();
    commits
}

/// A commit that some night lists.
struct Node<'a> {
    change: &'a Change,
    /// The next older commit that is known.
    parent: Option<&'a Revision>,
    /// How many commits between the two no night lists.
    unlisted: usize,
    /// Whether `parent` is where a rewritten history leaves the old one.
    ends_at_fork: bool,
}

/// The first-parent history of one recipe's source, as far as some nights record it.
struct Graph<'a> {
    nodes: HashMap<&'a Revision, Node<'a>>,
}

impl<'a> Graph<'a> {
    fn of(recipe: &Name, nights: impl Iterator<Item = &'a Manifest>) -> Self {
        let mut nodes: HashMap<&Revision, Node> = HashMap::new();
        for night in nights {
            for source in night.sources_of(recipe) {
                let lineage = night.lineage_of(source).filter(|it| it.dropped > 0);
                let start = lineage.map_or(source.previous.as_ref(), |it| it.fork.as_ref());
                for (index, change) in source.changes.iter().enumerate() {
                    let older = source.changes.get(index + 1);
                    let node = Node {
                        change,
                        parent: older.map(|it| &it.commit).or(start),
                        unlisted: if older.is_some() { 0 } else { source.more },
                        ends_at_fork: older.is_none() && lineage.is_some(),
                    };
                    if nodes
                        .get(&change.commit)
                        .is_none_or(|it| node.unlisted < it.unlisted)
                    {
                        nodes.insert(&change.commit, node);
                    }
                }
            }
        }
        Self { nodes }
    }

    /// Returns `commit` and its known ancestors, newest first. It ends even if the records make a circle.
    fn ancestry<'s>(&'s self, commit: &'s Revision) -> impl Iterator<Item = &'s Revision> {
        let parent = |commit: &&Revision| self.nodes.get(*commit)?.parent;
        std::iter::successors(Some(commit), parent).take(self.nodes.len() + 1)
    }
}

impl Commits {
    /// Returns a list that is known to be whole.
    pub(super) fn of(changes: Vec<Change>) -> Self {
        Self {
            count: changes.len(),
            changes,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn night(date: &str) -> Night {
        date.parse().unwrap()
    }
    use nightwheel_channel::format::{Lineage, SourceRecord};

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
            branch: None,
            previous: Some(commit(previous)),
            changes: changes.collect(),
            more: 0,
        }
    }

    fn night_with(source: &SourceRecord, lineage: Lineage) -> Arc<Manifest> {
        let mut manifest = Manifest::new(night("2026-06-20"));
        manifest
            .sources
            .insert("demo".parse().unwrap(), source.clone());
        manifest.lineage.insert(source.commit.to_string(), lineage);
        Arc::new(manifest)
    }

    /// Returns the commits since commit 1, followed by "gap" if some are missing.
    fn subjects(later: &[Arc<Manifest>]) -> Vec<String> {
        let first = night_with(&source(0, 1), Lineage::default());
        let commit_of = Manifest::built_commit;
        let commits = join(Some(&first), later, commit_of, commit_of);
        let subjects = commits.changes.into_iter().map(|change| change.subject);
        subjects
            .chain(commits.omissions.iter().map(|_| "gap".into()))
            .collect()
    }

    fn since_the_first(sources: &[&SourceRecord]) -> Vec<String> {
        subjects(&Vec::from_iter(
            sources.iter().map(|it| night_with(it, Lineage::default())),
        ))
    }

    #[test]
    fn a_rewritten_history_is_followed_from_its_fork() {
        let rewritten = SourceRecord {
            previous: Some(commit(4)),
            ..source(8, 9)
        };
        for (fork, expected) in [(2, &["9", "2"][..]), (1, &["9"]), (0, &["9"])] {
            let lineage = Lineage {
                dropped: 2,
                fork: Some(commit(fork)),
                off_branch: false,
            };
            let later = [
                night_with(&rewritten, lineage),
                night_with(&source(1, 4), Lineage::default()),
            ];
            assert_eq!(subjects(&later), expected);
        }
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
