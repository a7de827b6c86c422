//! Gathers what the planner needs to know: the state of the channel, and the pinned sources.

mod pinning;
mod previews;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_build::config::Recipe;
use nightwheel_build::job::{PinnedSource, earlier_work, is_staged, last_build};
use nightwheel_build::plan::{
    Agenda, ChannelState, Decision, Job, Plan, PlannedJob, PublishRequest, Reason, Reuse,
    Selection, SourcePins, rivals,
};
use nightwheel_channel::format::{Expectations, JobRecord, Manifest};
use nightwheel_channel::{self as channel, ConfigRecipes, ProposedPin, Snapshot};
use nightwheel_core::{Digest, Name, Night, Platform};

use self::previews::outdated_jobs;
use super::versions::collisions;
use crate::warning::Warning;
use crate::{Context, Error};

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
            return part.recipe.as_ref() == Some(&recipe.name) || running.next().is_some();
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
