//! Works out which wheels a night has, and which it is going to have, so that a wheel's requirements
//! can name a sibling that comes after it. `mend` corrects whatever is foreseen wrongly.

use std::borrow::Cow;
use std::collections::BTreeSet;

use nightwheel_core::{
    Bump, JobId, Night, ProjectName, Revision, Version, VersionFormat, base_version, bumped,
    with_variant, without_fix,
};
use nightwheel_package::stamp::{Announced, Package, Sibling, Siblings};

use crate::answers::{Awaited, carried_files, is_fix_of};
use crate::error::Error;
use crate::format::{Expectations, FileRecord, Listed, Manifest};
use crate::read::snapshot::Snapshot;

/// What a run knows about its night beyond the channel's records.
#[derive(Default)]
pub struct UpcomingSiblings {
    /// What the run's config says that the night must hold and pass.
    pub expectations: Expectations,
    /// The wheels that the recipes promise.
    pub wheels: Vec<Sibling>,
    /// The projects that the recipes promise with no version.
    pub announced: Vec<Announced>,
    /// The jobs that will publish nothing, because they are unchanged.
    pub unchanged_jobs: Vec<JobId>,
    /// The bump that a project is assumed to get if nothing else is known about it.
    pub bump: Bump,
    /// Likewise, the format of its version.
    pub format: VersionFormat,
}

fn sibling_of(file: &FileRecord) -> Sibling {
    Sibling {
        project: file.listed.name.project(),
        original: file.original.clone(),
        stamped: file.listed.name.version().clone(),
        platform: file.listed.platform,
    }
}

fn is_offered_wheel(file: &Listed) -> bool {
    file.name.is_wheel() && file.is_offered()
}

fn offered_wheels(manifest: &Manifest) -> impl Iterator<Item = &FileRecord> {
    manifest
        .files
        .iter()
        .filter(|it| is_offered_wheel(&it.listed))
}

/// Whether each commit gets a version of its own, as with `{distance}` or `{commit}`.
fn is_version_of_one_commit(version: &Version) -> bool {
    VersionFormat::of(version).is_some_and(|format| format.depends_on_commit())
}

/// Returns a wheel's commit, if a night can have other commits of its project beside it.
pub(super) fn own_commit<'a>(
    version: &Version,
    commit: Option<&'a Revision>,
) -> Option<&'a Revision> {
    commit.filter(|_| is_version_of_one_commit(version))
}

impl Snapshot<'_> {
    /// Returns the night's offered wheels that a wheel of `commit` may require.
    ///
    /// Racing machines upload their commits in any order. So if a project has that very commit, on this night or
    /// another, or if this run is going to build it, the project's other commits are left out.
    fn published_siblings<'m>(
        &self,
        manifest: &'m Manifest,
        commit: Option<&Revision>,
        coming: &BTreeSet<ProjectName>,
    ) -> Result<Vec<Cow<'m, FileRecord>>, Error> {
        let mut wheels = Vec::from_iter(offered_wheels(manifest).map(Cow::Borrowed));
        let Some(commit) = commit else {
            return Ok(wheels);
        };
        let is_of_commit = |file: &FileRecord| file.listed.commit.as_ref() == Some(commit);
        let project_of = |file: &FileRecord| file.listed.name.project();
        // A fix stands for the commit in its version, whichever it was built from.
        let unfixed =
            |file: &FileRecord| (project_of(file), without_fix(file.listed.name.version()));
        let mut own = BTreeSet::from_iter(
            offered_wheels(manifest)
                .filter(|it| is_of_commit(it))
                .map(unfixed),
        );
        let mut with_commit = coming.clone();
        with_commit.extend(own.iter().map(|(project, _)| project.clone()));
        let with_others = BTreeSet::from_iter(offered_wheels(manifest).map(project_of));
        for (night, entry) in self.ledger.listed_nights().rev() {
            if night != manifest.date && entry.commits.contains(commit) {
                let other = self.manifest_or_empty(night)?;
                let mut earlier = Vec::from_iter(offered_wheels(&other));
                earlier.retain(|it| {
                    is_of_commit(it)
                        && with_others.contains(&project_of(it))
                        && !with_commit.contains(&project_of(it))
                });
                with_commit.extend(earlier.iter().copied().map(project_of));
                own.extend(earlier.iter().copied().map(unfixed));
                // This night's fix of such a wheel takes its place.
                earlier.retain(|it| wheels.iter().all(|wheel| unfixed(wheel) != unfixed(it)));
                wheels.extend(earlier.into_iter().cloned().map(Cow::Owned));
            }
            if with_others.is_subset(&with_commit) {
                break;
            }
        }
        wheels.retain(|file| {
            own.contains(&unfixed(file))
                || !with_commit.contains(&project_of(file))
                || !is_version_of_one_commit(file.listed.name.version())
        });
        Ok(wheels)
    }

    /// Returns the siblings of wheels that require the projects `required`. `fresh` are about to be published.
    /// `commit` is what [`own_commit`] says of those wheels.
    pub(crate) fn siblings(
        &self,
        night: Night,
        fresh: &[Package],
        commit: Option<&Revision>,
        required: &BTreeSet<ProjectName>,
        upcoming: &UpcomingSiblings,
    ) -> Result<Siblings, Error> {
        let mut siblings = Siblings::default();
        if required.is_empty() {
            return Ok(siblings);
        }
        let manifest = self.manifest_or_empty(night)?;
        let wheels = fresh.iter().filter(|it| it.name.is_wheel());
        siblings.extend(wheels.map(|package| Sibling {
            project: package.name.project(),
            original: package.original.clone(),
            stamped: package.name.version().clone(),
            platform: package.platform,
        }));
        let of_fresh = fresh.iter().filter(|it| it.name.is_wheel());
        let coming = of_fresh
            .map(|it| it.name.project())
            .chain(upcoming.wheels.iter().map(|it| it.project.clone()));
        let published = self.published_siblings(&manifest, commit, &coming.collect())?;
        let published = Vec::from_iter(published.iter().map(|it| sibling_of(it)));
        // A job may have published under an earlier fix's version, which its recipe could not promise.
        let is_outdated = |promised: &&Sibling| {
            published.iter().any(|it| {
                (&it.project, it.platform) == (&promised.project, promised.platform)
                    && is_fix_of(&it.stamped, &promised.stamped)
            })
        };
        let promised = Vec::from_iter(
            upcoming
                .wheels
                .iter()
                .filter(|it| !is_outdated(it))
                .cloned(),
        );
        siblings.extend(published.into_iter().chain(promised));
        // If only some of a project's jobs have published, a pin on the version of the unchanged ones still holds.
        let carried = carried_files(self, &manifest)?;
        let carried = carried
            .iter()
            .filter(|it| is_offered_wheel(&it.listed) && siblings.has(&it.listed.name.project()))
            .filter(|it| !manifest.has_fix_of(&it.listed));
        let carried = Vec::from_iter(carried.map(sibling_of));
        siblings.extend(carried);

        let mut expectations = manifest.expectations.clone();
        expectations.add(&upcoming.expectations);
        expectations.follow_history(self, &manifest)?;
        let awaited = Awaited::of(&manifest, &expectations);
        for project in required {
            if siblings.has(project) {
                continue;
            }
            let last = self.last_wheels(project, night)?;
            let is_to_come = |file: &&FileRecord| {
                let is_unchanged = file
                    .job
                    .as_ref()
                    .is_some_and(|it| upcoming.unchanged_jobs.contains(it));
                !is_unchanged && awaited.includes_successor_of(file)
            };
            let announce = |bump, format, above| Announced {
                project: project.clone(),
                bump,
                format,
                night,
                above,
            };
            if let Some(file) = last.iter().find(is_to_come) {
                let is_stamped = |it: &&FileRecord| it.original != *it.listed.name.version();
                let stamped = last.iter().filter(is_stamped);
                siblings.extend(stamped.filter_map(|file| successor_of(file, night)));
                if is_stamped(&file)
                    && let Some(format) = VersionFormat::of(file.listed.name.version())
                {
                    siblings.announce(announce(bump_of(file), format, Some(file.original.clone())));
                }
            } else if awaited.projects().any(|it| it == project) {
                siblings.announce(announce(upcoming.bump, upcoming.format.clone(), None));
            } else if !last.is_empty() {
                // The project is not built tonight, so its newest wheels stand in.
                let is_live = |it: &&FileRecord| self.ledger.targets.contains_key(&it.target());
                siblings.extend(last.iter().filter(is_live).map(sibling_of));
            } else if let Some(known) = upcoming.announced.iter().find(|it| it.project == *project)
            {
                siblings.announce(known.clone());
            }
        }
        Ok(siblings)
    }

    /// Returns the project's wheels of the last night before `night` that has any.
    fn last_wheels(&self, project: &ProjectName, night: Night) -> Result<Vec<FileRecord>, Error> {
        let mut last = None;
        self.each_listed(project, |file| {
            if file.date < night && is_offered_wheel(&file) {
                last = last.max(Some(file.date));
            }
            Ok(())
        })?;
        let Some(last) = last else {
            return Ok(Vec::new());
        };
        let mut files = self.manifest_or_empty(last)?.files.clone();
        files.retain(|file| {
            is_offered_wheel(&file.listed) && file.listed.name.project() == *project
        });
        Ok(files)
    }
}

/// Returns the wheel that `night` gets if the job of `file` builds the same version again, if that can be foreseen.
fn successor_of(file: &FileRecord, night: Night) -> Option<Sibling> {
    let last = sibling_of(file);
    let format = VersionFormat::of(&last.stamped)?;
    let mut stamped = format.foresee(&last.stamped, Bump::None, night)?;
    if !format.has_commit() && !stamped.is_local() {
        stamped = with_variant(stamped, file.listed.variant.as_ref());
    }
    Some(Sibling { stamped, ..last })
}

/// Returns the bump that `file` was stamped with.
fn bump_of(file: &FileRecord) -> Bump {
    let stamped: Version = base_version(file.listed.name.version());
    let gives_it = |bump: &Bump| base_version(&bumped(&file.original, *bump)) == stamped;
    let bumps = [Bump::Patch, Bump::Minor, Bump::Major];
    bumps.into_iter().find(gives_it).unwrap_or_default()
}
