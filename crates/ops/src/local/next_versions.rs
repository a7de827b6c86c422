//! Says whether a project's next nightly will sort above the files that were imported, and what would make it.

use nightwheel_build::plan::{Job, Plan, PublishRequest};
use nightwheel_channel::Snapshot;
use nightwheel_channel::format::{Intake, Listed};
use nightwheel_core::{
    Bump, Explanation, Night, ProjectName, Version, VersionFormat, VersionScheme, base_version,
    public_version,
};
use serde::Serialize;

use crate::night::plan::{Pinning, Planning, select};
use crate::{Context, Error};

/// A higher number in a version is taken for a time, such as `261220`, and not for a count of commits.
const MAX_DISTANCE: u64 = 99_999;

/// How the next nightly of a project compares with its highest file, which was imported.
#[derive(Serialize)]
pub struct NextVersion {
    pub project: ProjectName,
    pub imported: Version,
    /// It has no local part.
    pub next: Version,
    pub sorts_above: bool,
    /// The format that would carry the imported versions on, if the project is not given it already.
    pub format: Option<VersionFormat>,
    /// Whether the version must be bumped too.
    pub needs_bump: bool,
    /// Whether a recipe builds the project. Otherwise this goes by the defaults of `upload`.
    pub has_recipe: bool,
}

impl NextVersion {
    /// Returns what to change, as a recipe or as `upload` has it.
    pub fn change(&self) -> Option<String> {
        let format = self.format.as_ref().map(|format| {
            if self.has_recipe {
                format!("version_format = \"{format}\"")
            } else {
                format!("--version-format '{format}'")
            }
        });
        let bump = if self.has_recipe {
            "bump = \"patch\""
        } else {
            "--bump patch"
        };
        let changes = format
            .into_iter()
            .chain(self.needs_bump.then(|| bump.to_owned()));
        let changes = Vec::from_iter(changes.map(|it| format!("`{it}`")));
        (!changes.is_empty()).then(|| changes.join(" and "))
    }

    pub(super) fn warning(&self) -> Option<Explanation> {
        let Self {
            project,
            next,
            imported,
            ..
        } = self;
        let hint = match self.change() {
            Some(change) if self.has_recipe => format!("set {change} in its recipe"),
            Some(change) => format!("give `upload` {change}"),
            None => "raise the recipe's `version`, or `yank` the imported files".to_owned(),
        };
        let message = format!(
            "the next nightly of `{project}`, {next}, will sort below the imported {imported}, which installers will prefer"
        );
        (!self.sorts_above).then(|| Explanation::new(message, hint))
    }
}

pub(super) fn next_versions(
    context: &Context,
    plan: &Plan,
    snapshot: &Snapshot,
) -> Result<Vec<NextVersion>, Error> {
    let mut imported = Vec::new();
    for project in snapshot.ledger.projects.keys() {
        let job = plan.jobs.iter().find(|job| builds(job, project));
        imported
            .extend(highest_if_imported(snapshot, project, job.is_some())?.map(|file| (file, job)));
    }
    // Only a source can say its version. The machine that checks a config may be unable to fetch it, which has been reported.
    let needs_source = imported
        .iter()
        .any(|(_, job)| job.is_some_and(|it| it.settings.version_source().is_some()));
    let pin = || -> Result<Planning, Error> {
        let mut night = select(context, plan, &PublishRequest::new(context.today()))?;
        night.consult(context, snapshot, Pinning::All)?;
        Ok(night)
    };
    let pinned = needs_source.then(pin).and_then(Result::ok);
    let versions = imported
        .iter()
        .map(|(file, job)| compare(file, *job, pinned.as_ref(), context.today()));
    Ok(versions.collect())
}

/// A wheel that a back end builds is taken to be named after its recipe.
fn builds(job: &Job, project: &ProjectName) -> bool {
    let wheels = job
        .wheels()
        .map(|wheel| wheel.name.as_ref().unwrap_or(&job.recipe.name));
    job.publishes()
        && wheels
            .chain(job.archives().map(|(name, _)| name))
            .any(|name| name.project() == *project)
}

/// A project that has only releases, and that no recipe builds, is taken for someone else's.
fn highest_if_imported(
    snapshot: &Snapshot,
    project: &ProjectName,
    is_built: bool,
) -> Result<Option<Listed>, Error> {
    let mut highest: Option<Listed> = None;
    let mut has_nightlies = false;
    snapshot.each_listed(project, |file| {
        has_nightlies |= VersionFormat::of(file.name.version()).is_some();
        if file.is_offered()
            && highest
                .as_ref()
                .is_none_or(|known| file.rank() > known.rank())
        {
            highest = Some(file);
        }
        Ok(())
    })?;
    let Some(file) = highest.filter(|_| has_nightlies || is_built) else {
        return Ok(None);
    };
    let manifest = snapshot.manifest_or_empty(file.date)?;
    let is_imported = manifest
        .files
        .iter()
        .any(|it| it.listed.name == file.name && it.intake == Intake::Imported);
    Ok(is_imported.then_some(file))
}

fn compare(
    file: &Listed,
    job: Option<&Job>,
    pinned: Option<&Planning>,
    today: Night,
) -> NextVersion {
    let imported = file.name.version();
    let source = job
        .zip(pinned)
        .and_then(|(job, night)| night.sources.get(&job.recipe.name));
    // What the source does not say is taken from the imported file: the same base, and one more commit.
    let base = job.and_then(|job| {
        source
            .and_then(|it| it.version_of(job))
            .or(job.settings.fixed_version())
    });
    let forecast = Forecast {
        imported,
        base: base.cloned().unwrap_or_else(|| base_version(imported)),
        night: today.max(file.date.next()),
    };
    let format = job
        .map(|it| it.settings.version_format.clone())
        .unwrap_or_default();
    let bump = job.map(|it| it.settings.bump).unwrap_or_default();
    let scheme = match job.zip(source) {
        Some((job, source)) => source.scheme_of(job),
        None => forecast.one_commit_later(&format),
    };
    let (new_format, new_bump) = forecast
        .best_settings(&scheme, bump, &format)
        .unwrap_or((None, bump));
    NextVersion {
        project: file.name.project(),
        imported: imported.clone(),
        next: forecast.next(&scheme, bump).without_local(),
        sorts_above: forecast.sorts_above(&scheme, bump),
        format: new_format,
        needs_bump: new_bump != bump,
        has_recipe: job.is_some(),
    }
}

/// What is known of the nightly that will follow an imported file.
struct Forecast<'a> {
    imported: &'a Version,
    base: Version,
    night: Night,
}

impl Forecast<'_> {
    fn next(&self, scheme: &VersionScheme, bump: Bump) -> Version {
        scheme.version(&self.base, bump, self.night, None)
    }

    /// Returns the number that stands where the imported version would have its distance.
    fn distance(&self) -> u64 {
        let imported = self.imported;
        let pre = imported.pre().map(|pre| pre.number);
        imported.dev().or(imported.post()).or(pre).unwrap_or(0)
    }

    fn one_commit_later(&self, format: &VersionFormat) -> VersionScheme {
        format.with_distance(self.distance().saturating_add(1))
    }

    /// Returns the format that would carry the imported versions on, if there is one.
    fn imported_format(&self) -> Option<VersionFormat> {
        VersionFormat::of(self.imported)
            .filter(|it| !it.has_distance() || self.distance() <= MAX_DISTANCE)
    }

    fn sorts_above(&self, scheme: &VersionScheme, bump: Bump) -> bool {
        let next = self.next(scheme, bump);
        // Without a date, the same version is that of the same commit.
        let is_same_commit =
            !scheme.format().has_date() && public_version(&next) == public_version(self.imported);
        next > *self.imported || is_same_commit
    }

    /// Returns the first settings that sort above: the format, if that must differ from `format`, and the bump.
    /// It prefers the imported file's own format, and bumps only if neither format will do without.
    fn best_settings(
        &self,
        scheme: &VersionScheme,
        bump: Bump,
        format: &VersionFormat,
    ) -> Option<(Option<VersionFormat>, Bump)> {
        let own = self.imported_format().filter(|own| own != format);
        for bump in [bump, Bump::Patch] {
            if let Some(own) = &own
                && self.sorts_above(&self.one_commit_later(own), bump)
            {
                return Some((Some(own.clone()), bump));
            }
            if self.sorts_above(scheme, bump) {
                return Some((None, bump));
            }
        }
        None
    }
}
