//! Which files are current, and which of them is the newest.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap, HashSet};

use nightwheel_core::{
    AbiTag, BuildTag, Digest, FileName, JobId, Night, OsVersion, PlatformTag, PythonTag, Timestamp,
    Variant, Version, VersionLine, public_version, without_fix,
};

use crate::format::{Attempt, FileRecord, Listed, Manifest};

const PINS_WITHDRAWN: &str = "it pins a wheel that is yanked or replaced";

/// The order in which installers prefer files: the greater is the newer. See [`Listed::rank`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank<'a> {
    public_version: Version,
    /// Local parts such as commit hashes do not sort, so the night comes before them.
    night: Night,
    version: &'a Version,
    tags: Tags<'a>,
    build: Option<&'a BuildTag>,
    uploaded: Timestamp,
    sha256: Digest,
}

/// A name, which compares by its [`TagRank`]. That is worked out only if the versions have not decided.
struct Tags<'a>(&'a FileName);

impl Ord for Tags<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        TagRank::of(self.0).cmp(&TagRank::of(other.0))
    }
}

impl PartialOrd for Tags<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Tags<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Tags<'_> {}

/// The order in which installers prefer the tags of one version, of those that they can use: the most specific wins.
#[derive(PartialEq, Eq, PartialOrd, Ord, Default)]
struct TagRank {
    is_native: bool,
    abi: AbiRank,
    names_cpython: bool,
    python_minor: u16,
    oldest_system: Option<OsVersion>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
enum AbiRank {
    #[default]
    None,
    Stable,
    OfOnePython,
}

impl TagRank {
    fn of(name: &FileName) -> Self {
        let platforms = name.platform_tags();
        let mut rank = Self {
            is_native: platforms.iter().any(|tag| *tag != PlatformTag::Any),
            oldest_system: platforms
                .iter()
                .filter_map(PlatformTag::oldest_system)
                .max(),
            ..Self::default()
        };
        let Some(wheel) = name.wheel() else {
            return rank;
        };
        for abi in wheel.abi_tags() {
            rank.abi = rank.abi.max(match abi {
                AbiTag::None => AbiRank::None,
                AbiTag::Abi3 => AbiRank::Stable,
                _ => AbiRank::OfOnePython,
            });
        }
        for python in wheel.python_tags() {
            rank.names_cpython |= matches!(python, PythonTag::CPython { .. });
            if let PythonTag::CPython { minor, .. }
            | PythonTag::Generic {
                minor: Some(minor), ..
            } = python
            {
                rank.python_minor = rank.python_minor.max(minor);
            }
        }
        rank
    }
}

impl Listed {
    /// Whether it is neither yanked, replaced nor gone.
    pub fn is_offered(&self) -> bool {
        self.yanked.is_none() && self.replaced_by.is_none() && !self.pruned
    }

    /// Whether installers may choose it: it is offered, and nothing else that is wrong with its night keeps it from them.
    pub fn is_installable(&self) -> bool {
        self.is_offered() && !self.shown_as_yanked
    }

    /// Like [`Self::is_installable`], for the users of one variant's index.
    pub fn is_installable_in(&self, index: Option<&Variant>) -> bool {
        self.is_installable() && !self.is_held_back_in(index)
    }

    fn is_held_back_in(&self, index: Option<&Variant>) -> bool {
        index.is_some_and(|index| self.held_back_in.iter().any(|it| it.same_as(index)))
    }

    /// Like [`Self::yank_reason`], for one variant's index.
    pub(crate) fn yank_reason_in(&self, index: Option<&Variant>) -> Option<Cow<'_, str>> {
        self.yank_reason()
            .or_else(|| self.is_held_back_in(index).then_some(PINS_WITHDRAWN.into()))
    }

    /// Returns the reason with which all the indexes show it as yanked, if they do.
    pub fn yank_reason(&self) -> Option<Cow<'_, str>> {
        if self.yanked.is_some() || !self.shown_as_yanked {
            return self.yanked.as_deref().map(Cow::Borrowed);
        }
        Some(match &self.replaced_by {
            Some(replacement) => format!("replaced by {replacement}").into(),
            None if self.name.is_wheel() => PINS_WITHDRAWN.into(),
            None => "installers would build it in place of a wheel of its night".into(),
        })
    }

    /// Returns a sort key by which newer files are greater: the highest version, then the best tag, then the highest build number.
    pub fn rank(&self) -> Rank<'_> {
        Rank {
            public_version: public_version(self.name.version()),
            night: self.date,
            version: self.name.version(),
            tags: Tags(&self.name),
            build: self.name.build(),
            uploaded: self.uploaded,
            sha256: self.sha256,
        }
    }
}

/// Returns the one of a slot's `files` that its pointer should name: the newest one, and if that
/// exists in several formats, the most widely used.
pub(crate) fn pointed_at<'a>(files: impl Iterator<Item = &'a Listed>) -> Option<&'a Listed> {
    files
        .filter(|file| file.is_offered() && file.name.file_kind().in_latest())
        .max_by_key(|file| {
            let rank = file.rank();
            (
                rank.public_version,
                rank.night,
                rank.version,
                rank.tags,
                rank.build,
                file.latest_format(),
                rank.uploaded,
            )
        })
}

/// Returns the best of `files` for each night, oldest night first, but no file of an older branch.
///
/// A version line is an older branch from the first night that has its nightlies beside or between a higher one's.
/// If the higher one then misses a night, installers stay on it, and so does this.
pub fn main_line(files: &[Listed]) -> Vec<&Listed> {
    let line = |file: &Listed| VersionLine::of(file.name.version());
    let mut files = Vec::from_iter(files);
    files.sort_by(|a, b| a.date.cmp(&b.date).then_with(|| b.rank().cmp(&a.rank())));
    let nightlies = files.iter().filter(|it| !it.is_release());
    let last_nights: HashMap<VersionLine, Night> =
        nightlies.map(|it| (line(it), it.date)).collect();
    let mut older_branches = HashSet::new();
    let mut chosen: Vec<&Listed> = Vec::new();
    for night in files.chunk_by(|a, b| a.date == b.date) {
        let best = night[0];
        let mut lines = night
            .iter()
            .filter(|it| !it.is_release())
            .map(|it| line(it));
        let highest = lines.next();
        older_branches.extend(lines.filter(|it| Some(*it) != highest));
        if let Some(previous) = chosen.iter().rfind(|it| !it.is_release())
            && previous.rank() > best.rank()
            && last_nights[&line(previous)] > best.date
            && line(previous) != line(best)
        {
            older_branches.insert(line(best));
        }
        chosen.extend((best.is_release() || !older_branches.contains(&line(best))).then_some(best));
    }
    chosen
}

/// Returns those of `files` that are current, in their order.
pub(crate) fn current<T: AsRef<Listed>>(files: impl IntoIterator<Item = T>) -> Vec<T> {
    highest_builds(
        files
            .into_iter()
            .filter(|file| file.as_ref().is_offered())
            .collect(),
    )
}

/// Of the files whose names differ only in the number of a build or a fix, keeps the highest.
///
/// A wheel may come with a build tag of its own, and so outrank another that it has not replaced.
pub(super) fn highest_builds<T: AsRef<Listed>>(files: Vec<T>) -> Vec<T> {
    let unnumbered = |file: &T| {
        let name = &file.as_ref().name;
        name.with_build(None)
            .with_version(without_fix(name.version()))
    };
    let number = |file: &T| {
        let name = &file.as_ref().name;
        (name.version().clone(), name.build().cloned())
    };
    let mut highest = HashMap::new();
    for file in &files {
        let known = highest
            .entry(unnumbered(file))
            .or_insert_with(|| number(file));
        *known = number(file).max(known.clone());
    }
    files
        .into_iter()
        .filter(|file| highest[&unnumbered(file)] == number(file))
        .collect()
}

impl Manifest {
    /// Returns the night's own files that are current.
    pub fn current_files(&self) -> Vec<&FileRecord> {
        current(&self.files)
    }

    /// Returns all the files that a job has published on this night, current or not.
    pub fn files_of<'a>(&'a self, job: &'a JobId) -> impl Iterator<Item = &'a FileRecord> {
        self.files
            .iter()
            .filter(move |file| file.job.as_ref() == Some(job))
    }

    /// Returns the current files that a job has published on this night.
    pub fn current_files_of<'a>(&'a self, job: &'a JobId) -> Vec<&'a FileRecord> {
        current(self.files_of(job))
    }

    /// Whether the night would be the worse for losing this file of its own. An imported file does not count beside published ones.
    pub(crate) fn depends_on(&self, file: &FileRecord) -> bool {
        file.listed.replaced_by.is_none() && self.files.iter().all(|it| it.intake >= file.intake)
    }

    /// Follows a file's replacements for as long as this night has them.
    fn last_replacement<'a>(&'a self, file: &'a FileRecord) -> &'a FileRecord {
        let next = |file: &&'a FileRecord| self.file(file.listed.replaced_by.as_deref()?);
        // The limit ends a circle, which only a damaged record can have.
        let chain = std::iter::successors(Some(file), next).take(self.files.len());
        chain.last().unwrap_or(file)
    }

    /// Whether this night still holds all that `attempt` of the job published, so that those files can stand in for a build.
    pub fn holds_build_of(&self, job: &JobId, attempt: &Attempt) -> bool {
        let stands = |file: &FileRecord| {
            let last = self.last_replacement(file);
            last.listed.is_offered() && last.job == file.job
        };
        let mut built = self
            .files_of(job)
            .filter(|file| file.listed.commit == attempt.commit);
        let mut removed = self.removed.iter();
        built.all(stands)
            && !removed.any(|file| file.job.as_ref() == Some(job) && file.time >= attempt.started)
            && self.files_of(job).any(|file| file.listed.is_offered())
    }

    /// Whether a job has current files from a build of other inputs than its last, as when a rebuild could not
    /// replace a source distribution or no longer makes a wheel. No later night may take those for the last build's.
    pub fn has_leftovers_of(&self, job: &JobId) -> bool {
        let Some(record) = self.job(job) else {
            return false;
        };
        let last_inputs = record.result().map(|attempt| attempt.inputs);
        self.current_files_of(job).iter().any(|file| {
            let built_by = record.success_before(file.listed.uploaded);
            built_by.is_some_and(|attempt| Some(attempt.inputs) != last_inputs)
        })
    }

    /// Returns the targets that succeeded, except those that have since lost a file.
    pub fn good_targets(&self) -> BTreeSet<String> {
        let successes = self.jobs.iter().filter(|job| job.outcome.is_success());
        let mut good = BTreeSet::from_iter(successes.map(|job| job.id.to_string()));
        // A job that has had files is only as good as they are.
        let of_removed = self.removed.iter().filter_map(|file| file.job.as_ref());
        for job in self
            .files
            .iter()
            .filter_map(|file| file.job.as_ref())
            .chain(of_removed)
        {
            good.remove(job.as_str());
        }
        let stands = |file: &&FileRecord| self.last_replacement(file).listed.is_offered();
        good.extend(self.files.iter().filter(stands).map(FileRecord::target));
        good.extend(self.repeated_uploads().map(Listed::target));
        for (target, _) in self.losses() {
            good.remove(target);
        }
        good
    }

    /// Returns the files of other nights that stand in for its own, unless it is pruned.
    pub(crate) fn repeated_files(&self) -> impl Iterator<Item = &Listed> {
        self.repeated.iter().filter(|_| !self.pruned)
    }

    /// Returns those of them that are targets of their own. A job's source distribution counts with its job.
    pub(crate) fn repeated_uploads(&self) -> impl Iterator<Item = &Listed> {
        self.repeated_files()
            .filter(|it| it.name.file_kind().takes_build_number() || !self.has_recipe_jobs())
    }

    /// Returns the jobs that were unchanged and published nothing, each with the night whose files stand in for its own.
    pub(crate) fn carried_jobs(&self) -> impl Iterator<Item = (&JobId, Night)> {
        let gone = self.gone_files().map(|file| &file.job);
        let jobs = self.files.iter().map(|file| &file.job).chain(gone);
        let with_files: HashSet<&JobId> = jobs.flatten().collect();
        // What is left of a pruned night stands by itself.
        self.jobs
            .iter()
            .filter(|_| !self.pruned)
            .filter_map(move |job| {
                let earlier = job.result()?.reused?;
                (!with_files.contains(&job.id)).then_some((&job.id, earlier))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{listed, manifest};

    const FIRST: &str = "demo-1.0-py3-none-manylinux_2_17_x86_64.whl";
    const SECOND: &str = "demo-1.0-1-py3-none-manylinux_2_28_x86_64.whl";

    fn names(files: &[&FileRecord]) -> Vec<String> {
        files
            .iter()
            .map(|file| file.listed.name.to_string())
            .collect()
    }

    #[test]
    fn a_replaced_file_stays_replaced_when_its_replacement_is_yanked() {
        let mut night = manifest("2026-12-20", &[FIRST, SECOND]);
        night.files[0].listed.replaced_by = Some(Box::new(SECOND.parse().unwrap()));
        assert_eq!(names(&night.current_files()), [SECOND]);
        assert!(night.good_targets().contains("demo"));

        night.files[1].listed.yanked = Some(String::new());
        assert!(night.current_files().is_empty() && night.good_targets().is_empty());
    }

    #[test]
    fn of_two_build_tags_the_higher_is_current() {
        let higher = "demo-1.0-7-py3-none-manylinux_2_17_x86_64.whl";
        let night = manifest("2026-12-20", &[higher, FIRST, SECOND]);
        assert_eq!(names(&night.current_files()), [higher, SECOND]);
    }

    #[test]
    fn a_circle_of_replacements_ends() {
        let mut night = manifest("2026-12-20", &[FIRST]);
        night.files[0].listed.replaced_by = Some(Box::new(FIRST.parse().unwrap()));
        assert!(night.good_targets().is_empty());
    }

    /// The order is that of `packaging.tags.sys_tags()` for `CPython` 3.12 on glibc 2.36.
    #[test]
    fn of_one_version_the_most_specific_tag_is_preferred_whatever_its_build_number() {
        let files = [
            "cp312-cp312-manylinux_2_28_x86_64",
            "1-cp312-cp312-manylinux_2_17_x86_64",
            "2-cp312-abi3-manylinux_2_28_x86_64",
            "3-cp39-abi3-manylinux_2_28_x86_64",
            "4-py3-none-manylinux_2_28_x86_64",
            "5-cp312-none-any",
            "6-py312-none-any",
            "7-py3-none-any",
        ]
        .map(|tags| listed("2026-12-20", &format!("demo-1-{tags}.whl"), ""));
        assert!(files.is_sorted_by(|better, worse| better.rank() > worse.rank()));
    }

    #[test]
    fn the_higher_version_is_newer_whatever_its_night() {
        let file = |date, version: &str| listed(date, &format!("demo-{version}-any.zip"), "");
        assert!(
            file("2026-12-19", "2.dev20261219").rank() > file("2026-12-20", "1.dev20261220").rank()
        );
        assert!(file("2026-12-20", "1+gaaaaaa").rank() > file("2026-12-19", "1+gffffff").rank());
    }
}
