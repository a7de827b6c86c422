//! Gathers the facts about a job's earlier work, and asks [`Reuse`](crate::plan::Reuse) how the job starts. Nothing is decided here.

pub(crate) mod build_tree;
pub(crate) mod probe;
use nightwheel_channel::SharedNight;
use nightwheel_channel::format::BuildEnvironment;
use nightwheel_core::Night;

use super::cache::{BuildCache, CacheHit};
use super::recorder::Recorder;
use super::{JobError, NightRun, ReadyJob};
use crate::plan::{Action, BuildTreeFacts, CachedBuild, EarlierWork, Place, Remark};
use crate::runners::{Slot, Workspace};
use build_tree::BuildTree;
use probe::Probe;

/// An [`Action`], with what it takes to carry it out.
pub(super) enum Start {
    Keep {
        night: Night,
        environment: Option<BuildEnvironment>,
    },
    Restamp(CacheHit),
    Build,
}

/// The places in which one attempt looks for earlier work, and the machine that it would build on.
pub(super) struct Survey<'a, 'night> {
    pub(super) run: &'a NightRun<'a>,
    pub(super) shared: &'a SharedNight<'night>,
    pub(super) ready: ReadyJob<'a>,
    pub(super) cache: &'a BuildCache<'a>,
    pub(super) tree: &'a BuildTree,
    pub(super) slot: &'a Slot<'a>,
}

impl Survey<'_, '_> {
    /// Returns how the job starts. An earlier build tree in `workspace` is removed, unless a build may go on from it.
    pub(super) fn choose_start(
        &self,
        workspace: &mut Workspace,
        recorder: &Recorder,
    ) -> Result<Start, JobError> {
        let Self {
            run, ready, slot, ..
        } = *self;
        let reuse = ready.reuse(run);
        let probe = Probe {
            run,
            ready,
            workspace,
            slot,
        };
        let places = reuse.places();
        let hit = self.cache.find(&places)?;

        let mut found = EarlierWork::default();
        if let Some(hit) = &hit {
            found.cached = Some(hit.facts(probe.compare(hit.environment().cloned())?));
        } else if let [place @ Place::Record(night)] = places[..] {
            let environment = probe.compare(self.recorded_environment(night)?)?;
            found.cached = Some(CachedBuild {
                place,
                tests: Vec::new(),
                environment,
            });
        }
        if workspace.has_build {
            found.tree = Some(BuildTreeFacts {
                was_refused: self.tree.was_refused(workspace),
                environment: probe.compare(BuildTree::environment(workspace))?,
            });
        }

        let verdict = reuse.decide(&found);
        if workspace.has_build && !verdict.keeps_tree {
            workspace.discard_build()?;
        }
        match &verdict.remark {
            Some(Remark::Unusable(place, why)) => log_unusable(recorder, *place, why),
            Some(Remark::NotCompared(place, why)) => recorder.warn(&format!(
                "its tools could not be compared with those of {place}: {why}"
            )),
            None => {}
        }
        Ok(match verdict.action {
            Action::Keep(night) => Start::Keep {
                night,
                environment: found.cached.and_then(|it| it.environment.earlier),
            },
            Action::Restamp(_) => hit.map_or(Start::Build, Start::Restamp),
            Action::Build => Start::Build,
        })
    }

    fn recorded_environment(&self, night: Night) -> Result<Option<BuildEnvironment>, JobError> {
        let manifest = self.shared.snapshot()?.manifest(night)?;
        let record = manifest
            .as_ref()
            .and_then(|it| it.job(&self.ready.job().id));
        Ok(record.and_then(|it| it.result()?.environment.clone()))
    }
}

pub(super) fn log_unusable(recorder: &Recorder, place: Place, why: &str) {
    recorder.log().line(&format!(
        "the files of {place} cannot be used, so the job is built: {why}"
    ));
}
