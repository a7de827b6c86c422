//! Puts the files of single commits in the order of their history, however racing machines have uploaded them.

use std::collections::BTreeMap;

use nightwheel_core::{
    Night, Revision, Timestamp, Version, VersionFormat, VersionLine, base_version, without_hash,
};

use super::current::main_line;
use crate::format::Listed;

/// The file that stands for one commit on one night.
struct Build<'a> {
    file: &'a Listed,
    /// When the commit's first file came. A wheel that is mended or built again keeps its place.
    first_upload: Timestamp,
}

impl Build<'_> {
    /// Hashes do not sort, so between versions that differ in nothing else, the time of the upload decides.
    fn place(&self) -> (Version, Night, Timestamp) {
        let version = without_hash(self.file.name.version());
        (version, self.file.date, self.first_upload)
    }
}

/// Returns one of `files` for each commit of each night, oldest first. As in [`main_line`], older branches are left out.
///
/// `files` are those of one project for one machine. Only those that `is_usable` accepts are returned.
pub fn in_commit_order(files: &[Listed], is_usable: impl Fn(&Listed) -> bool) -> Vec<Listed> {
    let mut groups: BTreeMap<(Night, Option<&Revision>), Vec<&Listed>> = BTreeMap::new();
    for file in files {
        let group = groups.entry((file.date, file.commit.as_ref()));
        group.or_default().push(file);
    }
    let mut by_night: BTreeMap<Night, Vec<Build>> = BTreeMap::new();
    for ((night, _), group) in &groups {
        let usable = group.iter().copied().filter(|it| is_usable(it));
        if let Some(file) = usable.max_by_key(|it| (it.is_offered(), it.rank()))
            && let Some(first_upload) = group.iter().map(|it| it.uploaded).min()
        {
            by_night
                .entry(*night)
                .or_default()
                .push(Build { file, first_upload });
        }
    }

    let usable = Vec::from_iter(files.iter().filter(|it| is_usable(it)).cloned());
    let mut builds = Vec::new();
    let mut previous = None;
    for best in main_line(&usable) {
        let mut of_night = by_night.remove(&best.date).unwrap_or_default();
        of_night.retain(|it| it.file.commit == best.commit || is_before(it.file, best, previous));
        of_night.sort_by_cached_key(Build::place);
        builds.extend(of_night);
        previous = Some(best);
    }
    // A commit may have been uploaded after midnight, and so on a later night than the commit after it.
    let base = |build: &Build| base_version(build.file.name.version());
    for run in builds.chunk_by_mut(|a, b| base(a) == base(b)) {
        run.sort_by_cached_key(Build::place);
    }
    builds.into_iter().map(|it| it.file.clone()).collect()
}

/// Whether `file` is of an earlier commit of the same branch as `best`, which is its night's newest file.
/// `previous` is the newest file of the night before, whose version line it has if a tag was made in between.
fn is_before(file: &Listed, best: &Listed, previous: Option<&Listed>) -> bool {
    let version = file.name.version();
    let has_line_of =
        |other: &Listed| VersionLine::of(other.name.version()) == VersionLine::of(version);
    let counts_commits = VersionFormat::of(version).is_some_and(|it| it.depends_on_commit());
    file.commit.is_some()
        && (base_version(version) == base_version(best.name.version())
            || (counts_commits && (has_line_of(best) || previous.is_none_or(has_line_of))))
}
