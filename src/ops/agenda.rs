//! What a run will do, as plain data: `plan` and `--dry-run` print the very value that `publish` carries out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::request::{Request, check_request};
use super::{Context, EMPTY_RECIPE, Error, reuse};
use crate::channel::{self, Roster, Snapshot};
use crate::model::{
    Digest, JobId, Manifest, Name, Night, Outcome, Platform, Revision, SourceRecord, describe,
};
use crate::planner::{Fleet, Job, Plan};
use crate::project::Recipe;
use crate::source::{self, Choice, Source};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// It stays as this night already has it.
    Leave(Outcome),
    Build,
    /// Its inputs are those of this earlier night.
    Reuse(Night),
    /// It cannot start, for this reason.
    Fail(String),
}

pub struct Item<'a> {
    pub job: &'a Job,
    pub action: Action,
    pub reason: String,
    /// The places in the fleet of the runners that can build it.
    pub runners: Vec<usize>,
    /// The digest of all that its build depends on, once its source is pinned.
    pub inputs: Option<Digest>,
    /// How long its last build took.
    pub seconds: Option<u64>,
}

/// A recipe's source for this run.
pub struct Pinned {
    pub source: Source,
    pub record: SourceRecord,
    /// The pin of the night before, even if the commits since then cannot be listed.
    pub(super) previous: Option<Revision>,
    /// The digest of the recipe's folder, less recipe.toml.
    pub(super) files: Digest,
    /// Whether it replaces a pin that the night has.
    moves: bool,
    _scratch: tempfile::TempDir,
}

pub struct Agenda<'a> {
    pub request: &'a Request,
    plan: &'a Plan,
    pub fleet: Fleet,
    /// Each comes after those that it needs.
    pub items: Vec<Item<'a>>,
    /// The jobs that the night needs to be complete.
    due: Vec<&'a Job>,
    pub sources: BTreeMap<Name, Pinned>,
    pub(super) manifest: Option<Arc<Manifest>>,
}

impl<'a> Agenda<'a> {
    /// Chooses the jobs. It reads no store.
    pub fn new(context: &Context, plan: &'a Plan, request: &'a Request) -> Result<Self, Error> {
        check_request(context, plan, request)?;
        let schedule = &context.config.file.schedule;
        let first_firing = |job: &Job| {
            job.recipe
                .base
                .schedule
                .cron
                .as_ref()
                .or(schedule.cron.as_ref())?
                .first_firing(request.night, schedule.timezone)
        };
        let is_due = |job: &Job| {
            if request.fired_by.is_some() {
                first_firing(job).is_some()
            } else {
                job.is_due(request.night)
            }
        };
        let chosen = plan.select(|job| match request.fired_by {
            Some(time) => first_firing(job).is_some_and(|first| first <= time),
            None if request.jobs.is_empty() => is_due(job),
            None => request.names(job),
        });
        let due = plan.select(|job| is_due(job) || chosen.iter().any(|chosen| chosen.id == job.id));
        let listed = if request.here.is_some() {
            &[][..]
        } else {
            &context.config.file.runner
        };
        let fleet = Fleet::new(
            listed,
            Platform::host(),
            request.here.as_deref().unwrap_or_default(),
        );
        let empty: Vec<&Name> = plan
            .recipes
            .iter()
            .filter(|recipe| recipe.is_blank())
            .map(|recipe| &recipe.name)
            .collect();
        let item = |job: &'a Job| {
            let (action, reason, runners) =
                match fleet.candidates(&job.settings.build.steps(), Some(job.platform), false) {
                    Ok(runners) if empty.contains(&&job.recipe.name) => (
                        Action::Fail(EMPTY_RECIPE.into()),
                        "its recipe is empty".into(),
                        runners,
                    ),
                    Ok(runners) => (
                        Action::Build,
                        "it has not been built before".to_owned(),
                        runners,
                    ),
                    Err(why) => (
                        Action::Fail(format!(
                            "{why}\n\nhint: add a `[[runner]]` for it to publish.toml"
                        )),
                        why,
                        Vec::new(),
                    ),
                };
            Item {
                job,
                action,
                reason,
                runners,
                inputs: None,
                seconds: None,
            }
        };
        let items = chosen.into_iter().map(item).collect();
        Ok(Self {
            request,
            plan,
            fleet,
            items,
            due,
            sources: BTreeMap::new(),
            manifest: None,
        })
    }

    /// Learns from the store what is left to do. Unless `pin_all`, a source is fetched only where it decides that.
    pub fn decide(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        pin_all: bool,
    ) -> Result<(), Error> {
        let request = self.request;
        if snapshot.ledger.is_pruned(request.night) && !request.force {
            return Err(channel::Error::Pruned(request.night.to_string()).into());
        }
        self.manifest = snapshot.manifest(request.night)?;
        let good = self
            .manifest
            .as_deref()
            .map(Manifest::good_targets)
            .unwrap_or_default();
        for item in &mut self.items {
            item.seconds = snapshot
                .ledger
                .targets
                .get(item.job.id.as_str())
                .and_then(|target| target.seconds);
            let known = self
                .manifest
                .as_ref()
                .and_then(|manifest| manifest.job(&item.job.id));
            let outcome = known.map_or(Outcome::Pending, |job| job.outcome);
            item.inputs = known.and_then(|job| job.result()?.inputs);
            if request.close
                || (outcome.is_success() && !request.forces(item.job))
                || (outcome == Outcome::Failed && !request.retry_failed)
            {
                (item.action, item.reason) = (
                    Action::Leave(outcome),
                    format!("this night already has it as {outcome}"),
                );
                if outcome.is_success() && !good.contains(item.job.id.as_str()) {
                    item.reason.push_str(", and its files are yanked");
                    context.events.warn(format!(
                        "the files of `{}` are yanked\n\nhint: `--force` builds it again",
                        item.job.id
                    ));
                }
            }
        }
        for recipe in &self.plan.recipes {
            let items: Vec<_> = self
                .items
                .iter()
                .filter(|item| item.job.recipe.name == recipe.name)
                .collect();
            let builds = items.iter().any(|item| {
                item.action == Action::Build
                    && (pin_all || item.seconds.is_some() || snapshot.ledger.nights.len() > 1)
            });
            // With nothing to build, a source still matters if the pin moves or a folder has changed.
            let may_move = pin_all
                && !request.close
                && !items.is_empty()
                && (recipe.base.source.git.is_none() || self.named_commit(recipe).is_some());
            if builds || may_move {
                self.pin(context, snapshot, recipe, None)?;
            }
        }
        for recipe in self
            .plan
            .recipes
            .iter()
            .filter(|recipe| pin_all && self.plan.is_idle(recipe))
        {
            context.events.warn(format!("no job of the recipe `{}` runs or publishes anything\n\nhint: if that is meant, write `publish = false`", recipe.name));
        }
        self.warn_of_newer_commits(context);
        self.warn_of_other_sources(context);
        self.compare_inputs(snapshot)
    }

    /// Whoever has just pushed a fix expects today's run to build it.
    fn warn_of_newer_commits(&self, context: &Context) {
        let Some(manifest) = self
            .manifest
            .as_ref()
            .filter(|_| self.request.night >= context.today())
        else {
            return;
        };
        for recipe in self
            .plan
            .recipes
            .iter()
            .filter(|recipe| self.named_commit(recipe).is_none())
        {
            let builds_again = |item: &Item| {
                let has_run = manifest
                    .job(&item.job.id)
                    .is_some_and(|job| !job.attempts.is_empty());
                item.job.recipe.name == recipe.name && item.action == Action::Build && has_run
            };
            // This is only advice, so a server that does not answer is no error.
            if let Some(pin) = manifest
                .sources
                .get(&recipe.name)
                .filter(|_| self.items.iter().any(builds_again))
                && let Ok(Some(head)) =
                    source::branch_head(recipe, &context.source_cache(&context.cancel))
                && head != pin.commit
            {
                let (name, pin, head) = (&recipe.name, pin.commit.short(), head.short());
                context.events.warn(format!(
                    "this night builds `{name}` from {pin}, and its branch is now at {head}\n\nhint: `--commit {name}={head}` moves the night there"
                ));
            }
        }
    }

    /// A finished job stays as it is when the pin moves, a folder changes, or a forced rebuild fails.
    fn warn_of_other_sources(&self, context: &Context) {
        let Some(manifest) = self.manifest.as_ref().filter(|_| !self.request.force) else {
            return;
        };
        for (recipe, known) in &manifest.sources {
            let pin = self
                .sources
                .get(recipe)
                .map_or(&known.commit, |pinned| &pinned.source.revision);
            let finished = manifest
                .jobs
                .iter()
                .filter(|job| job.recipe == *recipe && job.outcome.is_success());
            let behind: Vec<_> = finished
                .filter(|job| {
                    job.result()
                        .is_some_and(|result| result.commit.as_ref() != Some(pin))
                })
                .map(|job| job.id.as_str())
                .collect();
            if !behind.is_empty() {
                let (jobs, pin) = (behind.join("`, `"), pin.short());
                context.events.warn(format!(
                    "built from another source than {pin}: `{jobs}`\n\nhint: `--force` builds them again"
                ));
            }
        }
    }

    fn named_commit(&self, recipe: &Recipe) -> Option<&'a str> {
        let applies = |name: &Option<Name>| {
            name.as_ref()
                .map_or(recipe.base.source.git.is_some(), |name| {
                    *name == recipe.name
                })
        };
        self.request
            .commits
            .iter()
            .rfind(|(name, _)| applies(name))
            .map(|(_, revision)| revision.as_str())
    }

    /// `winner` is a pin that another machine made first.
    fn pin(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        recipe: &Recipe,
        winner: Option<&Revision>,
    ) -> Result<(), Error> {
        let (night, schedule) = (self.request.night, &context.config.file.schedule);
        let named = self.named_commit(recipe);
        let pinned =
            winner.or_else(|| Some(&self.manifest.as_ref()?.sources.get(&recipe.name)?.commit));
        let choice = match (named, pinned) {
            (Some(revision), _) => Choice::Named(revision.to_owned()),
            (None, Some(Revision::Commit(commit))) if recipe.base.source.git.is_some() => {
                Choice::Named(commit.clone())
            }
            _ if night >= context.today() => Choice::Head,
            _ => {
                let cron = recipe
                    .base
                    .schedule
                    .cron
                    .as_ref()
                    .or(schedule.cron.as_ref());
                Choice::Before(
                    cron.and_then(|cron| cron.first_firing(night, schedule.timezone))
                        .unwrap_or_else(|| schedule.timezone.end_of(night)),
                )
            }
        };
        let (scratch, cache) = (context.scratch()?, context.source_cache(&context.cancel));
        let own_files = || {
            source::digest_of(&source::folder_without(&recipe.folder, &cache, |name| {
                name.eq_ignore_ascii_case("recipe.toml")
            })?)
        };
        let (source, files) = match Source::pin(recipe, &choice, night, &cache, scratch.path())
            .and_then(|source| Ok((source, own_files()?)))
        {
            Ok(pinned) => pinned,
            Err(error @ (source::Error::NoRevision { .. } | source::Error::NotGit(_)))
                if named.is_some() =>
            {
                return Err(Error::Revision(error));
            }
            Err(error) => {
                for item in self.items.iter_mut().filter(|item| {
                    item.job.recipe.name == recipe.name && !matches!(item.action, Action::Leave(_))
                }) {
                    (item.action, item.reason) = (
                        Action::Fail(describe(&error)),
                        format!(
                            "its source cannot be had: {}",
                            error.to_string().lines().next().unwrap_or_default()
                        ),
                    );
                }
                return Ok(());
            }
        };
        let previous = previous_commit(snapshot, night, &recipe.name)?;
        let record = source
            .record_since(previous.clone())
            .unwrap_or_else(|error| {
                context.events.warn(format!(
                    "the commits of `{}` since the night before cannot be listed: {error}",
                    recipe.name
                ));
                source.record(None)
            });
        let moves = named.is_some()
            || recipe.base.source.git.is_none()
            || matches!(pinned, Some(Revision::Folder(_)));
        self.sources.insert(
            recipe.name.clone(),
            Pinned {
                source,
                record,
                previous,
                files,
                moves,
                _scratch: scratch,
            },
        );
        Ok(())
    }

    /// Finds the jobs whose inputs are those of their last good night.
    fn compare_inputs(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let mut known: HashMap<&JobId, Option<Digest>> = HashMap::new();
        for item in &mut self.items {
            let job = item.job;
            if let Some(pinned) = self
                .sources
                .get(&job.recipe.name)
                .filter(|_| matches!(item.action, Action::Build | Action::Reuse(_)))
            {
                let needs: Vec<_> = job.needs.iter().map(|id| known.get(id)).collect();
                let inputs = Digest::of(
                    json!([
                        pinned.source.revision,
                        pinned.files,
                        needs,
                        settings_digest(job, self.request.night)
                    ])
                    .to_string(),
                );
                let last = reuse::last_build(snapshot, job)?;
                let before = self
                    .manifest
                    .as_ref()
                    .and_then(|manifest| manifest.job(&job.id))
                    .map_or(Outcome::Pending, |job| job.outcome);
                (item.action, item.reason) = match last {
                    _ if self.request.forces(job) => (Action::Build, "`--force` was given".into()),
                    Some((night, last)) if last.inputs == Some(inputs) => (
                        Action::Reuse(night),
                        format!("its inputs are those of {night}, so nothing is built"),
                    ),
                    _ if before != Outcome::Pending => (
                        Action::Build,
                        format!("its last try tonight ended as {before}"),
                    ),
                    Some((night, last))
                        if last.commit.as_ref() != Some(&pinned.source.revision) =>
                    {
                        (
                            Action::Build,
                            format!("its source has changed since {night}"),
                        )
                    }
                    Some(_) if job.settings.build.cache == Some(false) => {
                        (Action::Build, "`build.cache` is off".into())
                    }
                    Some((night, _)) => (
                        Action::Build,
                        format!("its recipe or inputs have changed since {night}"),
                    ),
                    None => (Action::Build, "it has no earlier build to use".into()),
                };
                item.inputs = Some(inputs);
            }
            known.insert(&job.id, item.inputs);
        }
        Ok(())
    }

    /// Records the plan and the pins. If another machine pinned a commit first, that one is built.
    pub(super) fn begin(&mut self, context: &Context) -> Result<(), Error> {
        if self.due.is_empty() {
            return Ok(());
        }
        let records =
            |jobs: &mut dyn Iterator<Item = &Job>| jobs.map(Job::record).collect::<Vec<_>>();
        let ours = self
            .sources
            .iter()
            .map(|(name, pinned)| (name.clone(), (pinned.record.clone(), pinned.moves)))
            .collect();
        let pins = context.channel.begin(
            self.request.night,
            &records(&mut self.due.iter().copied()),
            &records(&mut self.plan.jobs.iter()),
            &ours,
        )?;
        self.retire_removed_recipes(context)?;
        for recipe in &self.plan.recipes {
            if let Some((_, pin)) = self
                .sources
                .get(&recipe.name)
                .zip(pins.get(&recipe.name))
                .filter(|(ours, pin)| ours.record.commit != pin.commit)
            {
                let snapshot = context.channel.snapshot()?;
                self.pin(context, &snapshot, recipe, Some(&pin.commit))?;
                self.compare_inputs(&snapshot)?;
            }
        }
        Ok(())
    }

    fn retire_removed_recipes(&self, context: &Context) -> Result<(), Error> {
        let host = gethostname::gethostname();
        let roster = Roster {
            origin: Digest::of(format!(
                "{} {}",
                host.to_string_lossy(),
                context.config.path.display()
            )),
            recipes: self
                .plan
                .recipes
                .iter()
                .map(|recipe| recipe.name.clone())
                .collect(),
        };
        for id in context
            .channel
            .retire_removed_recipes(&roster, self.request.night)?
        {
            context
                .events
                .note(format!("retired {id}, whose recipe was removed"));
        }
        Ok(())
    }

    pub(super) fn due(&self) -> &[&'a Job] {
        &self.due
    }
}

/// The settings that shape a job's files. The date is among them only if the recipe says that it compiles that in.
pub(super) fn settings_digest(job: &Job, night: Night) -> Digest {
    let settings = &job.settings;
    let date = (settings.build.cache == Some(false)).then_some(night);
    let outputs = json!([
        job.wheels().collect::<Vec<_>>(),
        job.archives().collect::<Vec<_>>(),
        settings.publish
    ]);
    let source = json!([
        settings.source.submodules,
        settings.source.lfs,
        settings.source.patches
    ]);
    // With nothing to publish, the tests are what the job does.
    let tests = (!job.has_outputs()).then_some(&settings.test);
    Digest::of(
        json!([
            job.id,
            job.cell,
            settings.version,
            settings.bump,
            source,
            job.fetches().collect::<Vec<_>>(),
            settings.build.steps(),
            outputs,
            tests,
            date
        ])
        .to_string(),
    )
}

/// The pin of the nearest earlier night that has one, within a month of nights.
fn previous_commit(
    snapshot: &Snapshot,
    night: Night,
    recipe: &Name,
) -> Result<Option<Revision>, Error> {
    for (earlier, _) in snapshot
        .ledger
        .listed_nights()
        .rev()
        .filter(|(earlier, entry)| *earlier < night && entry.jobs > 0)
        .take(31)
    {
        if let Some(source) = snapshot.listed_manifest(earlier)?.sources.get(recipe) {
            return Ok(Some(source.commit.clone()));
        }
    }
    Ok(None)
}
