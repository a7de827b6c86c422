//! What a run will do, as plain data. `plan` prints the very value that `publish` carries out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nightwheel_channel::format::{JobRecord, Manifest};
use nightwheel_core::{Digest, JobId, Name, Night, Outcome, Platform, Revision, Variant};
use serde::{Serialize, Serializer};

use super::parts::is_machine_for;
use super::{
    Action, CacheKey, Decision, EarlierWork, Job, Obstacle, Reason, Reuse, SameVersion, Selection,
    SourceDigests,
};
use crate::runners::{PlatformNeed, RunnerId};

/// What the channel already knows about a run's jobs. The default stands for an empty channel.
#[derive(Default)]
pub struct ChannelState {
    /// The night's manifest, if an earlier run has begun the night.
    pub manifest: Option<Arc<Manifest>>,
    /// How long each job's last build took.
    pub build_seconds: HashMap<JobId, u64>,
    pub last_builds: HashMap<JobId, LastBuild>,
    /// What an earlier try of this night has left of each job that is retried.
    pub earlier_work: HashMap<JobId, EarlierWork>,
    /// The finished jobs whose unpublished files another job needs, and this machine cannot get.
    pub files_elsewhere: BTreeSet<JobId>,
    /// The recipes whose wheels were not all last built on one night. Their unchanged jobs publish even under
    /// `skip_unchanged`, so that one version has every platform again.
    pub split_recipes: BTreeSet<Name>,
    /// The jobs that would publish the same files as another recipe's.
    pub collisions: BTreeMap<JobId, Arc<SameVersion>>,
}

/// A job's last success whose files can still be used.
pub struct LastBuild {
    /// The night that has the files.
    pub night: Night,
    pub key: Option<Digest>,
    pub revision: Option<Revision>,
}

/// For each recipe whose source was looked up, its contents, or why they could not be fetched.
pub type SourcePins = BTreeMap<Name, Result<SourceDigests, Obstacle>>;

/// What a run will do with each of its jobs. It serializes as `nightwheel plan --json` prints it.
#[derive(Debug, Clone, Serialize)]
pub struct Agenda {
    #[serde(rename = "date")]
    #[doc(hidden)]
    pub night: Night,
    /// Each job comes after those that it needs.
    #[doc(hidden)]
    pub jobs: Vec<PlannedJob>,
    /// The revision that each recipe is pinned to.
    #[serde(skip)]
    #[doc(hidden)]
    pub revisions: BTreeMap<Name, Revision>,
}

/// One job of an [`Agenda`].
#[derive(Debug, Clone)]
pub struct PlannedJob {
    #[doc(hidden)]
    pub job: Job,
    #[doc(hidden)]
    pub decision: Decision,
    /// The runners that can build it.
    #[doc(hidden)]
    pub runners: Vec<RunnerId>,
    /// How long its last build took.
    #[doc(hidden)]
    pub expected_seconds: Option<u64>,
    /// The key of this run's build, or else that of the build which the night already has.
    #[doc(hidden)]
    pub key: Option<Digest>,
    runner_names: Vec<String>,
    revision: Option<Revision>,
}

impl Agenda {
    /// Decides what happens to each chosen job.
    #[doc(hidden)]
    pub fn new(selection: &Selection, state: &ChannelState, pins: &SourcePins) -> Self {
        let manifest = state.manifest.as_deref();
        let recipes = selection.plan.recipes.iter();
        let mut planner = Planner {
            selection,
            state,
            pins,
            good_jobs: manifest.map(Manifest::good_targets).unwrap_or_default(),
            blank_recipes: recipes
                .filter(|recipe| recipe.is_blank())
                .map(|recipe| &recipe.name)
                .collect(),
            keys: HashMap::new(),
        };
        let jobs = selection.chosen.iter().map(|job| planner.plan(job));
        let revisions = pins
            .iter()
            .filter_map(|(name, pin)| Some((name.clone(), pin.as_ref().ok()?.revision.clone())));
        Self {
            night: selection.request.night,
            jobs: jobs.collect(),
            revisions: revisions.collect(),
        }
    }

    /// The night that this agenda is for.
    pub fn night(&self) -> Night {
        self.night
    }

    /// The jobs, each after those that it needs.
    pub fn jobs(&self) -> &[PlannedJob] {
        &self.jobs
    }

    #[doc(hidden)]
    pub fn jobs_of<'a>(&'a self, recipe: &'a Name) -> impl Iterator<Item = &'a PlannedJob> {
        let jobs = self.jobs.iter();
        jobs.filter(move |planned| planned.job.recipe.name == *recipe)
    }
}

impl PlannedJob {
    /// The job's id, such as `tinyinfer-linux-x86_64-cpu`.
    pub fn id(&self) -> &JobId {
        &self.job.id
    }

    /// Whether the job will be started. It will not if it is done already or cannot run.
    pub fn will_run(&self) -> bool {
        self.decision.runs()
    }

    /// Says why it will or will not run, in words for people.
    pub fn reason(&self) -> String {
        self.decision.to_string()
    }
}

/// Decides the jobs one by one, in an order in which each one's needs are decided before it.
struct Planner<'a> {
    selection: &'a Selection<'a>,
    state: &'a ChannelState,
    pins: &'a SourcePins,
    /// The night's jobs that succeeded and whose files are not all yanked.
    good_jobs: BTreeSet<String>,
    blank_recipes: BTreeSet<&'a Name>,
    /// The keys of the jobs that have been decided.
    keys: HashMap<JobId, Digest>,
}

impl Planner<'_> {
    fn plan(&mut self, job: &Job) -> PlannedJob {
        let fleet = &self.selection.fleet;
        let candidates = fleet.runners_for(
            &job.settings.build.steps(),
            PlatformNeed::BuildFor(job.platform),
        );
        let decision = self.decide(job, candidates.clone().err().map(Obstacle::NoRunner));
        let key = match &decision {
            Decision::Run { key, .. } => Some(key.digest()),
            _ => self.record(job).and_then(|record| record.result()?.inputs),
        };
        if let Some(key) = key {
            self.keys.insert(job.id.clone(), key);
        }
        let runners = candidates.unwrap_or_default();
        let pin = self.pins.get(&job.recipe.name);
        let mut job = job.clone();
        if self.state.split_recipes.contains(&job.recipe.name) && job.wheels().next().is_some() {
            Arc::make_mut(&mut job.settings).skip_unchanged = Some(false);
        }
        PlannedJob {
            expected_seconds: self.state.build_seconds.get(&job.id).copied(),
            job,
            decision,
            runner_names: runners.iter().map(|id| fleet.name(*id)).collect(),
            runners,
            key,
            revision: pin.and_then(|pin| Some(pin.as_ref().ok()?.revision.clone())),
        }
    }

    fn record(&self, job: &Job) -> Option<&JobRecord> {
        self.state.manifest.as_ref()?.job(&job.id)
    }

    fn decide(&self, job: &Job, no_runner: Option<Obstacle>) -> Decision {
        let request = &self.selection.request;
        let outcome = self
            .record(job)
            .map_or(Outcome::Pending, |record| record.outcome);
        let is_done = outcome.is_success()
            && !request.forces(job)
            && !self.state.files_elsewhere.contains(&job.id);
        let stays_failed = outcome == Outcome::Failed && !request.retry_failed;
        // Even under `--only`, unpublished files that the store could not bring here are built again, if this machine can.
        let is_ours = request.includes(job.id.as_str())
            || (self.state.files_elsewhere.contains(&job.id)
                && no_runner.is_none()
                && is_machine_for(job.platform, self.selection.host));
        if request.close || is_done || stays_failed || !is_ours {
            let is_yanked = outcome.is_success() && !self.good_jobs.contains(job.id.as_str());
            return Decision::Skip { outcome, is_yanked };
        }
        if let Some(collision) = self.state.collisions.get(&job.id) {
            return Decision::Fail(Obstacle::Rival(collision.clone()));
        }
        let source = match (self.pins.get(&job.recipe.name), no_runner) {
            (Some(Err(obstacle)), _) => return Decision::Fail(obstacle.clone()),
            (_, Some(obstacle)) => return Decision::Fail(obstacle),
            _ if self.blank_recipes.contains(&job.recipe.name) => {
                return Decision::Fail(Obstacle::EmptyRecipe);
            }
            (None, None) => return Decision::Unpinned,
            (Some(Ok(source)), None) => source,
        };
        let needs: Vec<_> = job
            .needs
            .iter()
            .map(|id| self.keys.get(id).copied())
            .collect();
        let key = CacheKey::of_job(job, request.night, source, &needs);
        let reason = self.reason_to_run(job, outcome, key, source);
        Decision::Run { key, reason }
    }

    fn reason_to_retry(&self, job: &Job, outcome: Outcome) -> Reason {
        let reason = Reason::Retry(outcome);
        let config = &self.selection.config;
        let found = self.state.earlier_work.get(&job.id);
        match found.map(|found| {
            Reuse {
                config,
                job,
                reason,
            }
            .decide(found)
            .action
        }) {
            Some(Action::Restamp(_)) => Reason::Built,
            _ => reason,
        }
    }

    /// `outcome` is how the job has fared so far on this night.
    fn reason_to_run(
        &self,
        job: &Job,
        outcome: Outcome,
        key: CacheKey,
        source: &SourceDigests,
    ) -> Reason {
        match self.state.last_builds.get(&job.id) {
            _ if self.selection.request.forces(job) => Reason::Forced,
            _ if self.state.files_elsewhere.contains(&job.id) => Reason::FilesElsewhere,
            Some(last) if last.key == Some(key.digest()) => Reason::Unchanged(last.night),
            _ if outcome != Outcome::Pending => self.reason_to_retry(job, outcome),
            Some(last) if last.revision.as_ref() != Some(&source.revision) => {
                Reason::SourceChanged { since: last.night }
            }
            Some(_) if job.settings.build.cache == Some(false) => Reason::CacheOff,
            Some(last) => Reason::RecipeChanged { since: last.night },
            None => Reason::NeverBuilt,
        }
    }
}

/// A job as `plan --json` prints it.
#[derive(Serialize)]
struct JobView<'a> {
    id: &'a JobId,
    recipe: &'a Name,
    platform: Platform,
    variant: &'a Option<Variant>,
    matrix: serde_json::Map<String, serde_json::Value>,
    needs: &'a [JobId],
    suites: Vec<&'a str>,
    publishes: bool,
    runners: &'a [String],
    commit: &'a Option<Revision>,
    action: &'static str,
    reason: String,
}

impl Serialize for PlannedJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let job = &self.job;
        let cell = job.cell.0.iter();
        let view = JobView {
            id: &job.id,
            recipe: &job.recipe.name,
            platform: job.platform,
            variant: &job.variant,
            matrix: cell
                .map(|(key, value)| (key.clone(), value.name.as_str().into()))
                .collect(),
            needs: &job.needs,
            suites: job.suites.iter().map(|suite| &*suite.name).collect(),
            publishes: job.publishes(),
            runners: &self.runner_names,
            commit: &self.revision,
            action: self.decision.verb(),
            reason: self.reason(),
        };
        view.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{PublishFile, Recipe};
    use crate::plan::{Plan, PublishRequest};

    const LIBRARY: &str = "build.run = 'make'";
    const APP: &str = "needs = 'lib'\nbuild.run = 'make'";

    fn night(day: u32) -> Night {
        format!("2026-06-{day:02}").parse().unwrap()
    }

    fn plan(library: &str) -> Plan {
        let folder = tempfile::tempdir().unwrap();
        let recipes = [("lib", library), ("app", APP)].map(|(name, text)| {
            let path = folder.path().join(name).join("recipe.toml");
            std::fs::create_dir(path.parent().unwrap()).unwrap();
            std::fs::write(&path, text).unwrap();
            let recipe = Recipe::load(&path).unwrap();
            let matrix = recipe.base.matrix.clone();
            (recipe, matrix)
        });
        Plan::new(recipes.into(), Platform::Any).unwrap()
    }

    /// Plans `lib` from a folder with the contents `source`, and `app` from one that never changes.
    fn agenda(plan: &Plan, request: PublishRequest, state: &ChannelState, source: &str) -> Agenda {
        let config: PublishFile = toml::from_str("store.url = 'public'").unwrap();
        let selection = Selection::new(&config, plan, request, Platform::Any).unwrap();
        let pins = [("lib", source), ("app", "")].map(|(name, contents)| {
            let digests = SourceDigests {
                revision: Revision::Folder(Digest::of(contents)),
                versions: BTreeMap::new(),
                recipe_files: Digest::of(""),
            };
            (name.parse().unwrap(), Ok(digests))
        });
        Agenda::new(&selection, state, &pins.into())
    }

    /// The channel after both jobs were built on the first of June, from the source `v1`.
    fn after_first_night(plan: &Plan) -> ChannelState {
        let request = PublishRequest::new(night(1));
        let first = agenda(plan, request, &ChannelState::default(), "v1");
        let mut state = ChannelState::default();
        for planned in first.jobs {
            let build = LastBuild {
                night: night(1),
                key: planned.key,
                revision: planned.revision,
            };
            state.last_builds.insert(planned.job.id, build);
        }
        state
    }

    fn reasons(agenda: &Agenda) -> Vec<Option<Reason>> {
        let reason = |planned: &PlannedJob| match planned.decision {
            Decision::Run { reason, .. } => Some(reason),
            _ => None,
        };
        agenda.jobs.iter().map(reason).collect()
    }

    fn with_outcomes(plan: &Plan, outcomes: [Outcome; 2]) -> ChannelState {
        let mut manifest = Manifest::new(night(2));
        for (job, outcome) in plan.jobs.iter().zip(outcomes) {
            manifest.jobs.push(JobRecord {
                outcome,
                ..job.record()
            });
        }
        ChannelState {
            manifest: Some(Arc::new(manifest)),
            ..ChannelState::default()
        }
    }

    #[test]
    fn the_date_alone_changes_no_key() {
        let plan = plan(LIBRARY);
        let state = after_first_night(&plan);
        let second = agenda(&plan, PublishRequest::new(night(2)), &state, "v1");
        assert_eq!(reasons(&second), [Some(Reason::Unchanged(night(1))); 2]);
    }

    #[test]
    fn a_change_of_source_also_rebuilds_the_jobs_that_need_it() {
        let plan = plan(LIBRARY);
        let state = after_first_night(&plan);
        let second = agenda(&plan, PublishRequest::new(night(2)), &state, "v2");
        let since = night(1);
        let expected = [
            Reason::SourceChanged { since },
            Reason::RecipeChanged { since },
        ];
        assert_eq!(reasons(&second), expected.map(Some));
    }

    #[test]
    fn a_build_that_compiles_in_the_date_is_never_reused() {
        let plan = plan("build = { run = 'make', cache = false }");
        let state = after_first_night(&plan);
        let second = agenda(&plan, PublishRequest::new(night(2)), &state, "v1");
        assert_eq!(reasons(&second)[0], Some(Reason::CacheOff));
    }

    #[test]
    fn a_second_run_does_only_what_failed() {
        let plan = plan(LIBRARY);
        let state = with_outcomes(&plan, [Outcome::Ok, Outcome::Failed]);
        let again = agenda(&plan, PublishRequest::new(night(2)), &state, "v1");
        assert_eq!(
            reasons(&again),
            [None, Some(Reason::Retry(Outcome::Failed))]
        );
    }

    #[test]
    fn force_rebuilds_the_named_job_and_not_what_it_needs() {
        let plan = plan(LIBRARY);
        let state = with_outcomes(&plan, [Outcome::Ok; 2]);
        let request = PublishRequest::new(night(2)).job("app-*".parse().unwrap());
        let forced = agenda(&plan, request.force(true), &state, "v1");
        assert_eq!(reasons(&forced), [None, Some(Reason::Forced)]);
    }

    #[test]
    fn a_job_that_no_runner_fits_fails_before_it_starts() {
        let plan = plan("build = { run = 'make', labels = 'gpu' }");
        let request = PublishRequest::new(night(1));
        let first = agenda(&plan, request, &ChannelState::default(), "v1");
        let decision = &first.jobs[0].decision;
        assert!(matches!(decision, Decision::Fail(Obstacle::NoRunner(_))));
    }
}
