//! The reasons not to release a night, and those for which PyPI would refuse a file or its users could not install it.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_channel::format::{
    FileRecord, GapKind, JobRecord, Listed, Manifest, NightState, TestOutcome,
};
use nightwheel_channel::{self as channel, Snapshot};
use nightwheel_core::{
    Artifact, Name, PlatformTag, ProjectName, Requirement, Revision, date_in, is_release,
};

/// Returns a sentence for each thing that speaks against releasing these files of the night.
/// If the release is only of some `recipes`, the jobs of the others do not count.
pub(super) fn against(
    snapshot: &Snapshot,
    night: &Manifest,
    files: &[FileRecord],
    recipes: &[Name],
) -> Result<Vec<String>, channel::Error> {
    let mut objections = Vec::new();
    let manifest = &night;
    if night.state() != NightState::Complete {
        let counts =
            |job: &&JobRecord| recipes.is_empty() || recipes.iter().any(|it| job.recipe.is(it));
        let jobs = manifest.jobs.iter().filter(counts);
        let jobs = jobs.filter(|job| !job.outcome.is_success());
        objections.extend(jobs.map(|job| {
            format!(
                "it is incomplete: `{}` is recorded as {}",
                job.id, job.outcome
            )
        }));
        objections.extend(
            night
                .gaps
                .iter()
                // A yank speaks only against the files that it concerns, which come next.
                .filter(|gap| gap.kind != GapKind::Yanked)
                .map(|gap| format!("it is incomplete: {}", gap.message)),
        );
        objections.extend(
            manifest
                .pruned
                .then(|| "it is incomplete: some of its files have been pruned".to_owned()),
        );
    }
    for FileRecord { listed: file, .. } in files.iter().filter(|it| !it.listed.is_offered()) {
        objections.push(match &file.replaced_by {
            Some(other) => format!(
                "`{}` was replaced by `{other}`, which was removed",
                file.name
            ),
            None => format!("`{}` is yanked", file.name),
        });
    }
    for check in manifest
        .checks
        .iter()
        .filter(|it| it.is_night_test() && !it.blocking && !it.attempt.outcome.is_success())
    {
        objections.push(format!(
            "it is untested: the night test `{}` is recorded as {}",
            check.name, check.attempt.outcome
        ));
    }

    let mut commits: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in files {
        let job = job_of(snapshot, file)?;
        let tests = job
            .iter()
            .filter_map(JobRecord::result)
            .flat_map(|attempt| &attempt.tests);
        for test in tests.filter(|test| test.outcome != TestOutcome::Passed) {
            objections.push(format!(
                "it is untested: the suite `{}` of `{}` is recorded as {}",
                test.name,
                file.target(),
                test.outcome
            ));
        }
        // Recipes, and the projects that are uploaded, may each have a repository of their own.
        let source = job.map_or_else(
            || file.listed.name.project().to_string(),
            |job| job.recipe.to_string(),
        );
        commits
            .entry(source)
            .or_default()
            .extend(file.listed.commit.iter().map(Revision::short));
    }
    for (source, commits) in commits.into_iter().filter(|(_, commits)| commits.len() > 1) {
        objections.push(format!(
            "it is of mixed commits: `{source}` was built from {}",
            Vec::from_iter(commits).join(" and ")
        ));
    }
    objections.extend(mixed_commits_of_projects(files));
    let mut seen = BTreeSet::new();
    objections.retain(|it| seen.insert(it.clone()));
    Ok(objections)
}

/// Returns a sentence for each project whose files are of several commits, whichever recipes or uploads have brought them.
fn mixed_commits_of_projects(files: &[FileRecord]) -> Vec<String> {
    let mut by_project: BTreeMap<ProjectName, Vec<&Listed>> = BTreeMap::new();
    for FileRecord { listed: file, .. } in files {
        by_project
            .entry(file.name.project())
            .or_default()
            .push(file);
    }
    let mut objections = Vec::new();
    for (project, files) in by_project {
        let mut commits: Vec<&Revision> = Vec::new();
        let mut variants = BTreeSet::new();
        // The digests of two recipes' folders differ, even if both hold one project's code.
        for file in &files {
            if let Some(commit @ Revision::Commit(_)) = &file.commit {
                variants.insert(&file.variant);
                if !commits.iter().any(|it| it.matches(commit)) {
                    commits.push(commit);
                }
            }
        }
        let mut sources = Vec::from_iter(commits.iter().map(|it| it.short()));
        sources.sort();
        // A variant that no known commit has may well be a pull request's.
        let mut unknown = files
            .iter()
            .filter(|it| it.commit.is_none() && !variants.contains(&it.variant));
        if let Some(variant) = unknown.find_map(|it| it.variant.as_ref())
            && !sources.is_empty()
        {
            sources.push(format!("an unknown commit, for its variant `{variant}`"));
        }
        if sources.len() > 1 {
            objections.push(format!(
                "it is of mixed commits: `{project}` was built from {}",
                sources.join(" and ")
            ));
        }
    }
    objections
}

/// Returns a sentence for each wheel that would be released with other code of a sibling than it installs with.
///
/// `installable` are the files that the night's installers may get.
pub(super) fn pins_on_other_code(
    files: &[FileRecord],
    installable: &[FileRecord],
) -> BTreeSet<String> {
    let mut objections = BTreeSet::new();
    for file in files {
        for pin in &file.pins {
            let mut pinned =
                wheels_of(installable, &pin.project).filter(|it| pin.matches(&it.name));
            let released = || wheels_of(files, &pin.project);
            if let Some(pinned) = pinned.next()
                && let Some(other) = released().next()
                && !released().any(|it| pin.matches(&it.name) || is_same_code(it, pinned))
            {
                objections.insert(format!(
                    "it is of mixed commits: `{}` pins `{}=={}`, and the release would be made of {}",
                    file.listed.name.project(),
                    pin.project,
                    pin.version,
                    other.name.version()
                ));
            }
        }
    }
    objections
}

fn wheels_of<'a>(
    files: &'a [FileRecord],
    project: &'a ProjectName,
) -> impl Iterator<Item = &'a Listed> {
    let files = files.iter().map(|file| &file.listed);
    files.filter(move |file| file.name.is_wheel() && file.name.project() == *project)
}

/// Whether two versions differ only because the same code was published on two nights.
fn is_same_code(a: &Listed, b: &Listed) -> bool {
    let dates = [a, b].map(|file| date_in(file.name.version()));
    let has_same_contents = a.contents.is_some() && a.contents == b.contents;
    dates[0] != dates[1] && (a.commit == b.commit || has_same_contents)
}

/// Whether any test is on record for these files.
pub(super) fn has_tests(
    snapshot: &Snapshot,
    night: &Manifest,
    files: &[FileRecord],
) -> Result<bool, channel::Error> {
    for file in files {
        if job_of(snapshot, file)?.is_some_and(|job| {
            job.result()
                .is_some_and(|attempt| !attempt.tests.is_empty())
        }) {
            return Ok(true);
        }
    }
    Ok(night
        .checks
        .iter()
        .any(nightwheel_channel::format::CheckRecord::is_night_test))
}

/// Returns the job that built a file, as the file's own night records it.
fn job_of(snapshot: &Snapshot, file: &FileRecord) -> Result<Option<JobRecord>, channel::Error> {
    let manifest = snapshot.manifest_or_empty(file.listed.date)?;
    Ok(file.job.as_ref().and_then(|id| manifest.job(id)).cloned())
}

/// PyPI's limit for a project that has not asked for more.
const MAX_BYTES: u64 = 100 << 20;

/// Returns the requirements that only a channel of nightlies can meet.
pub(super) fn pins_on_nightlies(requirements: &[String]) -> Vec<String> {
    let is_such = |field: &&String| {
        Requirement::parse(field).is_ok_and(|it| it.exact().is_some_and(|it| !is_release(it)))
    };
    requirements.iter().filter(is_such).map(|field| format!("it requires the nightly `{field}`; promote that project too, or name its release with `--version PROJECT=V`")).collect()
}

pub(super) fn refusals(file: &Artifact, requirements: &[String]) -> Vec<String> {
    let mut refusals = Vec::new();
    if let Some(wheel) = file.name.wheel() {
        let is_refused = |tag: &&PlatformTag| match tag {
            PlatformTag::Linux(arch) => *arch != nightwheel_core::Arch::Armv7l,
            PlatformTag::Other(tag) => ![
                "android_",
                "ios_",
                "macosx_",
                "pyemscripten_",
                "linux_armv6l",
            ]
            .iter()
            .any(|start| tag.starts_with(start)),
            _ => false,
        };
        refusals.extend(wheel.platforms.iter().filter(is_refused).map(|tag| {
            format!("it has the tag `{tag}`; bundle its libraries, so that it gets a portable one")
        }));
    }
    if file.size > MAX_BYTES {
        refusals.push(format!(
            "it has {} MiB, and the limit is 100 unless the project has asked for more",
            file.size.div_ceil(1 << 20)
        ));
    }
    let is_direct = |field: &&String| {
        field
            .split(';')
            .next()
            .is_some_and(|head| head.contains('@'))
    };
    refusals.extend(
        requirements
            .iter()
            .filter(is_direct)
            .map(|field| format!("it requires a direct URL: `{field}`")),
    );
    refusals
}
