//! Gathers what the planner needs to know: the state of the channel, and the pinned sources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_build::config::Recipe;
use nightwheel_build::job::{PinnedSource, earlier_work, is_staged, last_build};
use nightwheel_build::plan::{
    Agenda, ChannelState, Decision, Job, Obstacle, Plan, PlannedJob, PublishRequest, Reason, Reuse,
    Selection, SourcePins, rivals,
};
use nightwheel_build::source::{self, RevisionChoice, SourceTree};
use nightwheel_channel::format::{Expectations, JobRecord, Lineage, Manifest};
use nightwheel_channel::{self as channel, ConfigRecipes, ProposedPin, Snapshot};
use nightwheel_core::{Digest, Explanation, Name, Night, Platform, Revision};

use super::previews::{last_pin, outdated_jobs};
use super::versions::{collisions, find_schemes, find_versions};
use crate::warning::Warning;
use crate::{Context, Error};

/// How many earlier nights are searched for a recipe's previous pin.
const MAX_NIGHTS_BACK: usize = 31;
/// The tags that may be those of releases.
const RELEASE_TAGS: &str = "*[0-9].[0-9]*";

/// Which sources to fetch. Fetching a large repository for the first time can take minutes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// All that a run would fetch.
    All,
    /// Only those that could show a job to be unchanged.
    WhereItDecides,
}

/// The state of planning one run: the agenda so far, and all that it was decided from.
pub struct Planning<'a> {
    pub selection: Selection<'a>,
    pub agenda: Agenda,
    pub sources: BTreeMap<Name, PinnedSource>,
    pins: SourcePins,
    state: ChannelState,
    /// The recipes whose first commit is later than the night.
    too_early: BTreeSet<Name>,
}

/// Checks the request, and picks its jobs. The result takes no account of the store or the sources yet.
pub fn select<'a>(
    context: &Context,
    plan: &'a Plan,
    request: &PublishRequest,
) -> Result<Planning<'a>, Error> {
    if plan.recipes.is_empty() {
        return Err(Error::NoRecipes(context.config.recipes_folder()));
    }
    let config = &context.config;
    if !(config.has_nightly_builds() || config.is_preview()) && request.commits.is_empty() {
        return Err(Error::TrackHasNoSource(config.track_name()));
    }
    let selection = Selection::new(
        &context.config.file,
        plan,
        request.clone(),
        Platform::host(),
    )?;
    let state = ChannelState::default();
    let pins = SourcePins::new();
    Ok(Planning {
        agenda: Agenda::new(&selection, &state, &pins),
        selection,
        sources: BTreeMap::new(),
        too_early: BTreeSet::new(),
        pins,
        state,
    })
}

/// Returns the agenda that `publish` would carry out now. It writes nothing to the store.
pub fn dry_run(context: &Context, plan: &Plan, request: &PublishRequest) -> Result<Agenda, Error> {
    let mut night = select(context, plan, request)?;
    context.channel.check_ledger_is_fresh()?;
    let snapshot = context.channel.snapshot()?;
    context.check_settings(&snapshot.ledger, plan.variants())?;
    night.consult(context, &snapshot, Pinning::All)?;
    night.check_collisions()?;
    Ok(night.agenda)
}

impl Planning<'_> {
    fn night(&self) -> Night {
        self.selection.request.night
    }

    /// The night's manifest as this run found it.
    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.state.manifest.as_deref()
    }

    /// Decides the agenda again, from what the channel has and from the sources.
    pub fn consult(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        pinning: Pinning,
    ) -> Result<(), Error> {
        let night = self.night();
        if snapshot.ledger.is_pruned(night) && !self.selection.request.force {
            return Err(channel::Error::Pruned(night).into());
        }
        self.state.manifest = snapshot.manifest(night)?;
        for job in &self.selection.chosen {
            let target = snapshot.ledger.targets.get(job.id.as_str());
            if let Some(seconds) = target.and_then(|target| target.seconds) {
                self.state.build_seconds.insert(job.id.clone(), seconds);
            }
        }
        // This first draft says which jobs are left to do, and so which sources matter.
        self.decide();
        self.find_files_elsewhere(context)?;
        let plan = self.selection.plan;
        let rivals = rivals(&self.selection.due);
        for recipe in &plan.recipes {
            if self.needs_source(recipe, snapshot, pinning)
                || self.has_rival_to_run(recipe, &rivals)
            {
                self.pin(context, snapshot, recipe, None)?;
            }
        }
        self.state.collisions = collisions(&rivals, &self.sources, night);
        if context.config.is_preview() {
            self.selection.request.outdated = outdated_jobs(plan, self.manifest(), &self.sources);
            self.decide();
        }
        self.decide_with_last_builds(snapshot)?;
        self.decide_with_earlier_tries(context);
        for warning in self.warnings(context, pinning) {
            context.events.warn_about(&warning);
        }
        Ok(())
    }

    /// Fails if two recipes would publish the same files. A run goes on without their jobs.
    pub fn check_collisions(&self) -> Result<(), Error> {
        match self.state.collisions.values().next() {
            Some(collision) => Err(Error::Collision((**collision).clone())),
            None => Ok(()),
        }
    }

    /// Whether the recipe's version has to be compared with another's, for a job of this run.
    fn has_rival_to_run(&self, recipe: &Recipe, rivals: &[[&Job; 2]]) -> bool {
        let will_run = |job: &&Job| {
            let mut jobs = self.agenda.jobs.iter();
            jobs.any(|planned| planned.job.id == job.id && planned.will_run())
        };
        let is_own = |job: &&Job| job.recipe.name == recipe.name;
        // `--only` runs what a plan has checked.
        self.selection.only.is_none()
            && rivals
                .iter()
                .any(|pair| pair.iter().any(is_own) && pair.iter().any(will_run))
    }

    fn decide(&mut self) {
        self.agenda = Agenda::new(&self.selection, &self.state, &self.pins);
    }

    /// Has a finished job run again if its unpublished files are needed, and were staged on another machine or are gone.
    fn find_files_elsewhere(&mut self, context: &Context) -> Result<(), Error> {
        // Each job comes after those that it needs, so this goes backwards.
        let mut needed = BTreeSet::new();
        for planned in self.agenda.jobs.iter().rev() {
            let job = &planned.job;
            let is_elsewhere = match (&planned.decision, planned.key) {
                (Decision::Skip { outcome, .. }, Some(key))
                    if outcome.is_success() && needed.contains(&job.id) =>
                {
                    job.has_outputs()
                        && !job.publishes()
                        && !is_staged(&context.channel, &context.staging, key)?
                }
                _ => false,
            };
            if is_elsewhere {
                self.state.files_elsewhere.insert(job.id.clone());
            }
            if is_elsewhere || planned.will_run() {
                needed.extend(&job.needs);
            }
        }
        if !self.state.files_elsewhere.is_empty() {
            self.decide();
        }
        Ok(())
    }

    fn decide_with_last_builds(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        self.state.last_builds.clear();
        self.state.earlier_work.clear();
        for planned in self.agenda.jobs.iter().filter(|planned| planned.will_run()) {
            let job = &planned.job;
            if self.sources.contains_key(&job.recipe.name)
                && let Some(build) = last_build(snapshot, job)?
            {
                self.state.last_builds.insert(job.id.clone(), build);
            }
        }
        self.state.split_recipes = self.split_recipes(snapshot)?;
        self.decide();
        Ok(())
    }

    /// Looks at all of the night's jobs, because the others may run on other machines.
    fn split_recipes(&self, snapshot: &Snapshot) -> Result<BTreeSet<Name>, Error> {
        let mut last_nights: BTreeMap<&Name, BTreeSet<Option<Night>>> = BTreeMap::new();
        for job in &self.selection.due {
            // Without a date, the jobs of one commit have one version whenever they were built.
            if self.selection.skips_unchanged(job)
                && job.settings.version_format.has_date()
                && job.publishes()
                && job.wheels().next().is_some()
                && self.sources.contains_key(&job.recipe.name)
            {
                let night = last_build(snapshot, job)?.map(|build| build.night);
                last_nights
                    .entry(&job.recipe.name)
                    .or_default()
                    .insert(night);
            }
        }
        last_nights.retain(|_, nights| nights.len() > 1);
        Ok(last_nights.into_keys().cloned().collect())
    }

    /// Looks for what an earlier try of this night has left of each job that is retried.
    fn decide_with_earlier_tries(&mut self, context: &Context) {
        let (night, config) = (self.night(), &context.config.file);
        for PlannedJob { job, decision, .. } in &self.agenda.jobs {
            if let Decision::Run {
                key,
                reason: reason @ Reason::Retry(_),
            } = *decision
            {
                let reuse = Reuse {
                    config,
                    job,
                    reason,
                };
                let found = earlier_work(&context.channel, &context.staging, night, reuse, key);
                self.state.earlier_work.insert(job.id.clone(), found);
            }
        }
        if !self.state.earlier_work.is_empty() {
            self.decide();
        }
    }

    fn needs_source(&self, recipe: &Recipe, snapshot: &Snapshot, pinning: Pinning) -> bool {
        let request = &self.selection.request;
        let jobs: Vec<&PlannedJob> = self.agenda.jobs_of(&recipe.name).collect();
        let mut running = jobs.iter().filter(|planned| planned.will_run());
        if let Some(part) = &self.selection.only {
            return part.recipe.as_ref() == Some(&recipe.name);
        }
        match pinning {
            Pinning::WhereItDecides if !snapshot.ledger.site.is_preview() => {
                let has_history = snapshot.ledger.nights.len() > 1 || self.manifest().is_some();
                running.any(|planned| has_history || planned.expected_seconds.is_some())
            }
            Pinning::All | Pinning::WhereItDecides => {
                // With nothing to build, a source still matters if the night's pin may move, or a preview may be behind it.
                let may_move = recipe.base.source.git.is_none()
                    || request.revision_for(recipe).is_some()
                    || snapshot.ledger.site.is_preview();
                running.next().is_some() || (may_move && !jobs.is_empty() && !request.close)
            }
        }
    }

    /// Lets a recipe's jobs fail because of `error`, unless the error is the request's.
    fn go_on_without_source(
        &mut self,
        recipe: &Recipe,
        choice: &RevisionChoice,
        error: source::Error,
    ) -> Result<(), Error> {
        if let (source::Error::NoRevision { url, revision }, RevisionChoice::Named(_)) =
            (&error, choice)
        {
            let why = Explanation::new(
                format!(
                    "the night is pinned to {revision}, which {url} no longer has, as after a force push"
                ),
                "pin it to another commit with `--commit BRANCH`",
            );
            self.give_up(recipe, Obstacle::Source(Arc::new(why)));
            return Ok(());
        }
        if matches!(error, source::Error::TooEarly { .. }) {
            self.too_early.insert(recipe.name.clone());
            // A date on which no recipe had a commit is a mistake, and not a night that failed.
            if self
                .selection
                .chosen
                .iter()
                .all(|job| self.too_early.contains(&job.recipe.name))
            {
                return Err(Error::TooEarly(error));
            }
        }
        self.give_up(recipe, Obstacle::Source(Arc::new(error)));
        Ok(())
    }

    /// Fetches a recipe's source. If that fails, the recipe's jobs fail, and the night goes on.
    /// `winner` is a pin that another machine has recorded first.
    fn pin(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        recipe: &Recipe,
        winner: Option<&Revision>,
    ) -> Result<(), Error> {
        let requested = self.selection.request.revision_for(recipe);
        let recorded = self
            .manifest()
            .and_then(|manifest| manifest.sources.get(&recipe.name));
        let existing = winner.or(recorded.map(|record| &record.commit));
        let is_git = recipe.base.source.git.is_some();
        let is_preview = context.config.is_preview();
        // A preview stays on its commit from night to night, and never follows the recipe's branch.
        let last_of_preview = if is_preview {
            last_pin(snapshot, &recipe.name)?
        } else {
            None
        };
        let choice = match (requested, existing.or(last_of_preview.as_ref())) {
            (Some(revision), _) => RevisionChoice::Named(revision.to_owned()),
            (None, Some(Revision::Commit(commit))) if is_git => {
                RevisionChoice::Named(commit.clone())
            }
            _ if self.night() >= context.today() => RevisionChoice::Head,
            _ => RevisionChoice::Before(self.selection.commit_cutoff(recipe)),
        };
        let replaces_existing =
            requested.is_some() || !is_git || matches!(existing, Some(Revision::Folder(_)));

        let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
        let cache = context.source_context();
        let fetched = SourceTree::pin(recipe, &choice, self.night(), &cache, scratch.path())
            .and_then(|source| Ok((source, digest_of_recipe_files(recipe, &cache)?)));
        let (source, recipe_files) = match fetched {
            Ok(fetched) => fetched,
            Err(error @ (source::Error::NoRevision { .. } | source::Error::NotGit(_)))
                if requested.is_some() =>
            {
                return Err(Error::Revision(error));
            }
            Err(error) => return self.go_on_without_source(recipe, &choice, error),
        };

        // This is only for a warning, so a failure is no error.
        if let (RevisionChoice::Head, Ok(count @ 1..)) = (&choice, source.commits_left_out(recipe))
        {
            let recipe = recipe.name.clone();
            context
                .events
                .warn_about(&Warning::CheckoutDiverged { recipe, count });
        }
        let previous = previous_pin(snapshot, self.night(), &recipe.name)?;
        let record = source
            .record_since(previous.clone())
            .unwrap_or_else(|error| {
                context.events.warn_about(&Warning::CommitsUnknown {
                    recipe: recipe.name.clone(),
                    source: error,
                });
                source.record(None)
            });
        // A pull request is on no branch, and is often rewritten.
        let lineage = if is_preview {
            Ok(Lineage::default())
        } else {
            source.lineage(recipe, record.previous.as_ref(), requested.is_some())
        };
        let lineage = lineage.unwrap_or_else(|error| {
            let recipe = recipe.name.clone();
            context.events.warn_about(&Warning::CommitsUnknown {
                recipe,
                source: error,
            });
            Lineage::default()
        });
        if existing != Some(&source.revision) {
            for note in lineage.notes(&recipe.name, &record) {
                context.events.warn_about(&Warning::UnusualHistory(note));
            }
        }
        let jobs = self
            .selection
            .plan
            .jobs
            .iter()
            .filter(|job| job.recipe.name == recipe.name);
        let versions = find_versions(context, jobs.clone(), &source);
        let (versions, schemes) =
            match versions.and_then(|it| Ok((it, find_schemes(jobs, &source)?))) {
                Ok(found) => found,
                Err(error) => {
                    self.give_up(recipe, Obstacle::Version(Arc::new(error)));
                    return Ok(());
                }
            };
        let pinned = PinnedSource {
            // This is only for a warning, so a failure is no error.
            last_release: source.last_tag(RELEASE_TAGS).unwrap_or_default(),
            lineage,
            versions,
            schemes,
            source,
            record,
            previous,
            recipe_files,
            replaces_existing,
            scratch,
        };
        self.pins.insert(recipe.name.clone(), Ok(pinned.digests()));
        self.sources.insert(recipe.name.clone(), pinned);
        Ok(())
    }

    /// Makes every job of the recipe fail.
    fn give_up(&mut self, recipe: &Recipe, obstacle: Obstacle) {
        self.pins.insert(recipe.name.clone(), Err(obstacle));
        self.sources.remove(&recipe.name);
    }

    /// Records the night's jobs and pins in the channel. If another machine has pinned a
    /// different commit first, this run builds that one.
    pub(crate) fn begin(
        &mut self,
        context: &Context,
        expectations: &Expectations,
    ) -> Result<(), Error> {
        let plan = self.selection.plan;
        let due: Vec<JobRecord> = self.selection.due.iter().map(|job| job.record()).collect();
        if due.is_empty() {
            return Ok(());
        }
        let all: Vec<JobRecord> = plan.jobs.iter().map(Job::record).collect();
        let proposed = self.sources.iter().map(|(name, source)| {
            let pin = ProposedPin {
                record: source.record.clone(),
                lineage: source.lineage.clone(),
                replaces_existing: source.replaces_existing,
            };
            (name.clone(), pin)
        });
        let recorded = context.channel.begin_night(
            self.night(),
            &due,
            &all,
            &proposed.collect(),
            expectations,
        )?;
        retire_removed_recipes(context, plan, self.night())?;

        for recipe in &plan.recipes {
            if let Some(ours) = self.sources.get(&recipe.name)
                && let Some(winner) = recorded.get(&recipe.name)
                && winner.commit != ours.record.commit
            {
                let snapshot = context.channel.snapshot()?;
                self.pin(context, &snapshot, recipe, Some(&winner.commit))?;
                self.decide_with_last_builds(&snapshot)?;
            }
        }
        Ok(())
    }

    fn warnings(&self, context: &Context, pinning: Pinning) -> Vec<Warning> {
        let plan = self.selection.plan;
        let mut warnings = Vec::new();
        for planned in &self.agenda.jobs {
            if let Decision::Skip {
                is_yanked: true, ..
            } = planned.decision
            {
                warnings.push(Warning::YankedJob(planned.id().clone()));
            }
        }
        if pinning == Pinning::All {
            warnings.extend(plan.unused_parts.iter().cloned().map(Warning::UnusedPart));
        }
        for recipe in &plan.recipes {
            if pinning == Pinning::All && plan.is_idle(recipe) {
                warnings.push(Warning::IdleRecipe(recipe.name.clone()));
            }
            warnings.extend(self.branch_moved(context, recipe));
        }
        warnings.extend(self.built_from_other_sources());
        warnings
    }

    /// Warns if a job that is retried today will build the pinned commit, although its branch has
    /// moved on. Someone who has just pushed a fix would expect the fix to be built.
    fn branch_moved(&self, context: &Context, recipe: &Recipe) -> Option<Warning> {
        let manifest = self.manifest()?;
        let pin = &manifest.sources.get(&recipe.name)?.commit;
        let is_retried = |planned: &PlannedJob| {
            let record = manifest.job(planned.id());
            planned.will_run() && record.is_some_and(|record| !record.attempts.is_empty())
        };
        if self.night() < context.today()
            || context.config.is_preview()
            || self.selection.request.revision_for(recipe).is_some()
            || !self.agenda.jobs_of(&recipe.name).any(is_retried)
        {
            return None;
        }
        // This is only advice, so a server that does not answer is no error.
        let head = source::branch_head(recipe, &context.source_context()).ok()??;
        (head != *pin).then(|| Warning::BranchMoved {
            recipe: recipe.name.clone(),
            pin: pin.clone(),
            head,
        })
    }

    /// Warns of finished jobs whose source is not the night's. They stay as they are when the pin
    /// moves, a folder changes, or a forced rebuild fails.
    fn built_from_other_sources(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let Some(manifest) = self.manifest().filter(|_| !self.selection.request.force) else {
            return warnings;
        };
        for (recipe, recorded) in &manifest.sources {
            let pin = self
                .agenda
                .revisions
                .get(recipe)
                .unwrap_or(&recorded.commit);
            let is_behind = |job: &&JobRecord| {
                job.recipe.is(recipe)
                    && !self.selection.request.outdated.contains(&job.id)
                    && job.outcome.is_success()
                    && job
                        .result()
                        .is_some_and(|attempt| attempt.commit.as_ref() != Some(pin))
            };
            let jobs = Vec::from_iter(
                manifest
                    .jobs
                    .iter()
                    .filter(is_behind)
                    .map(|job| job.id.clone()),
            );
            if !jobs.is_empty() {
                let pin = pin.clone();
                warnings.push(Warning::BuiltFromOtherSource { pin, jobs });
            }
        }
        warnings
    }
}

/// recipe.toml is left out, because only the settings that shape a build count in a cache key.
fn digest_of_recipe_files(
    recipe: &Recipe,
    cache: &source::SourceContext,
) -> Result<Digest, source::Error> {
    let is_recipe = |name: &str| name.eq_ignore_ascii_case("recipe.toml");
    source::digest_of(&source::folder_without(&recipe.folder, cache, is_recipe)?)
}

/// Returns the commit that the recipe was built from on the nearest earlier night that has one.
fn previous_pin(
    snapshot: &Snapshot,
    night: Night,
    recipe: &Name,
) -> Result<Option<Revision>, Error> {
    let nights = snapshot.ledger.listed_nights().rev();
    let earlier = nights.filter(|(date, entry)| *date < night && entry.jobs > 0);
    for (date, _) in earlier.take(MAX_NIGHTS_BACK) {
        if let Some(commit) = snapshot.listed_manifest(date)?.built_commit(recipe) {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

fn retire_removed_recipes(context: &Context, plan: &Plan, night: Night) -> Result<(), Error> {
    let host = gethostname::gethostname();
    let path = context.config.path.display();
    let recipes_of_config = ConfigRecipes {
        origin: Digest::of(format!("{} {path}", host.to_string_lossy())),
        recipes: plan
            .recipes
            .iter()
            .map(|recipe| recipe.name.clone())
            .collect(),
    };
    for id in context
        .channel
        .retire_removed_recipes(&recipes_of_config, night)?
    {
        context.events.warn_about(&Warning::Retired(id));
    }
    Ok(())
}
