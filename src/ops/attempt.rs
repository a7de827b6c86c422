//! One try at a job: source, build, package, test, upload.

use std::time::{Duration, Instant};

use serde_json::json;

use super::agenda::{Pinned, settings_digest};
use super::night::NightRun;
use super::numbered::Numbered;
use super::outputs;
use super::steps::{self, Env, text};
use super::{Action, Failure, Item, JobReport, reuse, suites};
use crate::channel::{Batch, Provenance};
use crate::model::{
    Attempt, BestEffort, Digest, Event, FileName, Outcome, Revision, Stage, StageTime, describe,
    nightly_version,
};
use crate::package::Package;
use crate::planner::Job;
use crate::runners::{Log, Output, Slot, Value, Workspace};

pub(super) struct Try<'a> {
    pub(super) run: &'a NightRun<'a>,
    pub(super) job: &'a Job,
    pub(super) pinned: &'a Pinned,
    pub(super) inputs: Digest,
    pub(super) workspace: Workspace,
    pub(super) log: Log,
    pub(super) attempt: Attempt,
    /// The runner that built it.
    pub(super) builder: Option<usize>,
    /// Set once the source and the downloads are in place.
    env: Option<Env>,
}

impl<'a> Try<'a> {
    /// The attempt is recorded whichever way it goes. An `Err` means that it could not even begin.
    pub(super) fn run(
        run: &'a NightRun<'a>,
        item: &'a Item,
        slot: Option<Slot>,
        waited: Duration,
    ) -> Result<(JobReport, Option<Failure>), Failure> {
        let (job, channel) = (item.job, &run.context.channel);
        let (pinned, inputs) = (
            &run.agenda.sources[&job.recipe.name],
            item.inputs.unwrap_or(Digest::of("")),
        );
        let queued = Instant::now();
        let workspace = Workspace::open(
            &run.context.work("jobs"),
            &job.id,
            Digest::of(format!("{} {inputs}", run.night)),
        )?;
        // A build that is still running on a cluster must be followed there.
        let on_cluster = |runner: &usize| {
            run.agenda.fleet.runners[*runner].kind == crate::project::RunnerKind::Slurm
        };
        let must_follow = workspace.builds_on_cluster() && item.runners.iter().any(on_cluster);
        let runners: Vec<usize> = item
            .runners
            .iter()
            .copied()
            .filter(|runner| !must_follow || on_cluster(runner))
            .collect();
        let slot = slot
            .filter(|slot| runners.contains(&slot.runner))
            .map_or_else(|| run.wait_for_slot(&runners), Ok)?;
        let mut this = Self {
            workspace,
            log: run.open_log(&job.id)?,
            attempt: Attempt {
                commit: Some(pinned.source.revision.clone()),
                inputs: Some(inputs),
                ..Attempt::new(Outcome::Ok, channel.clock.now())
            },
            builder: None,
            env: None,
            run,
            job,
            pinned,
            inputs,
        };
        let result = super::catch_panic(|| this.produce(item, slot, waited + queued.elapsed()));
        if let Err(failure) = &result {
            run.fail(&mut this.attempt, failure);
            run.publish_log(&job.id, &this.log, &mut this.attempt);
            if let Err(error) =
                channel.record_attempts(run.night, &[(job.record(), this.attempt.clone())])
            {
                run.context.events.error(format!(
                    "cannot record that {} failed: {}",
                    job.id,
                    describe(&error)
                ));
            }
        } else if this.attempt.log.is_some() {
            std::fs::remove_file(this.log.path())
                .best_effort("the store has it, and old logs are cleaned up");
        }
        run.runners
            .iter()
            .for_each(|runner| runner.release(&this.workspace));
        this.workspace
            .close(this.attempt.outcome == Outcome::Failed);
        let report = JobReport {
            files: result.as_ref().cloned().unwrap_or_default(),
            ..JobReport::of(job, &this.attempt)
        };
        Ok((report, result.err()))
    }

    /// Gives the names of the files that the job has in the channel.
    fn produce(
        &mut self,
        item: &Item,
        slot: Slot,
        waited: Duration,
    ) -> Result<Vec<FileName>, Failure> {
        let earlier = if let Action::Reuse(night) = item.action {
            Some(night)
        } else {
            None
        };
        let skip = self
            .job
            .settings
            .skip_unchanged
            .unwrap_or(self.run.context.config.file.skip_unchanged);
        if let Some(night) = earlier.filter(|_| skip || !self.job.has_outputs()) {
            self.log.line(&format!("nothing has changed since {night}"));
            (self.attempt.outcome, self.attempt.reused) = (Outcome::Unchanged, Some(night));
            return self.publish(&[], Numbered::default());
        }
        let (packages, passed) = if let Some(reused) = reuse::find(self, earlier)? {
            drop(slot);
            reused
        } else {
            self.build(slot.runner, waited)?;
            drop(slot);
            (self.timed(Stage::Package, outputs::collect)?, Vec::new())
        };
        let folder = self.workspace.root.join("packaged");
        let (plain, numbered) = self.timed(Stage::Package, |this| {
            outputs::write(this, &packages, &folder)
        })?;
        reuse::keep_here(self, &plain)?;
        suites::run_all(self, &plain, &numbered, &passed)?;
        if self.job.has_outputs() && !self.job.publishes() {
            reuse::stage(self, &plain)?;
        }
        let names = self.publish(
            &packages,
            if self.job.publishes() {
                numbered
            } else {
                Numbered::default()
            },
        )?;
        reuse::forget(self);
        Ok(names)
    }

    /// Does one stage on this machine, and notes its time.
    pub(super) fn timed<T>(
        &mut self,
        stage: Stage,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if self.run.cancel.is_cancelled() && stage != Stage::Upload {
            return Err(Failure::Cancelled);
        }
        let continues = self
            .attempt
            .stages
            .last()
            .is_some_and(|last| last.stage == stage);
        if !continues {
            self.run.context.events.send(Event::Stage {
                job: self.job.id.clone(),
                stage,
            });
            let started = self.run.context.channel.clock.now();
            self.attempt.stages.push(StageTime {
                stage,
                suite: None,
                runner: "local".into(),
                started,
                waited: 0.0,
                seconds: 0.0,
            });
        }
        let (at, start) = (self.attempt.stages.len() - 1, Instant::now());
        let result = work(self);
        self.attempt.stages[at].seconds += start.elapsed().as_secs_f64();
        result
    }

    /// Copies the source, gets the downloads and the needed files, and gives the job's variables.
    pub(super) fn prepare(&mut self) -> Result<Env, Failure> {
        if let Some(env) = &self.env {
            return Ok(env.clone());
        }
        let env = self.timed(
            Stage::Source,
            |Self {
                 run,
                 job,
                 pinned,
                 workspace,
                 ..
             }| {
                if !workspace.resumed {
                    pinned.source.copy_to(
                        &workspace.source(),
                        &job.settings.source,
                        &job.recipe,
                        &run.cancel,
                    )?;
                }
                let mut env = steps::recipe_env(run, &job.recipe, pinned);
                env.extend([
                    text("PLATFORM", job.platform),
                    text(
                        "VARIANT",
                        job.variant.as_ref().map_or("", |variant| variant.as_str()),
                    ),
                    text("NIGHTLY_JOB", &job.id),
                ]);
                env.extend(job.settings.version.as_ref().map(|base| {
                    text(
                        "NIGHTLY_VERSION",
                        nightly_version(base, job.settings.bump, run.night, job.variant.as_ref()),
                    )
                }));
                env.extend(
                    job.cell
                        .variables()
                        .iter()
                        .map(|(name, value)| text(name, value)),
                );
                for fetch in job.fetches() {
                    let (settings, cache) = (fetch.clone(), run.context.work("fetch"));
                    let (store, cancel) = (run.context.channel.store.clone(), run.cancel.clone());
                    // A silent server must not hold up a run that has to stop.
                    let download =
                        move || crate::source::fetch::fetch(&settings, &cache, &*store, &cancel);
                    let path = run.cancel.race(download).ok_or(Failure::Cancelled)??;
                    env.push((
                        format!(
                            "FETCH_{}",
                            fetch
                                .name
                                .as_str()
                                .to_ascii_uppercase()
                                .replace(['-', '.'], "_")
                        ),
                        Value::Input(path),
                    ));
                }
                if !job.needs.is_empty() {
                    env.push((
                        "NEEDS_DIR".into(),
                        Value::Input(reuse::hand_over(run, job, &workspace.root.join("needs"))?),
                    ));
                }
                Ok(env)
            },
        )?;
        Ok(self.env.insert(env).clone())
    }

    fn build(&mut self, runner: usize, waited: Duration) -> Result<(), Failure> {
        let prepared = self.prepare();
        self.attempt
            .stages
            .iter_mut()
            .take(1)
            .for_each(|first| first.waited = waited.as_secs_f64());
        let env = prepared?;
        self.builder = Some(runner);
        let mut queued = Duration::ZERO;
        let result = self.timed(Stage::Build, |this| {
            let (steps, job) = (this.job.settings.build.steps(), this.job);
            let mut task = steps::task(this.run, &this.workspace, "build", &steps, env.clone());
            task.outputs.extend(
                job.wheels()
                    .flat_map(|wheel| &wheel.files)
                    .map(|files| Output::Wheels(files.folder().to_owned())),
            );
            let folders = job
                .wheels()
                .flat_map(|wheel| wheel.dir.iter().chain(&wheel.scripts))
                .chain(job.archives().map(|(_, archive)| &archive.dir));
            task.outputs
                .extend(folders.map(|folder| Output::Folder(folder.0.clone())));
            let result;
            (queued, result) = steps::execute(this.run, runner, &task, &job.recipe, &this.log);
            result.and_then(|()| outputs::repair(this, runner, &env))
        });
        if let Some(stage) = self
            .attempt
            .stages
            .last_mut()
            .filter(|stage| stage.stage == Stage::Build)
        {
            stage.move_to(self.run.runner_name(runner), queued);
        }
        result
    }

    fn provenance(&self) -> Provenance {
        let (job, record) = (self.job, &self.pinned.record);
        let source = match &record.commit {
            Revision::Commit(commit) => json!({ "gitCommit": commit }),
            Revision::Folder(digest) => json!({ "sha256": digest }),
        };
        let recipe = Digest::of(format!(
            "{} {}",
            self.pinned.files,
            settings_digest(job, self.run.night)
        ));
        let mut inputs = vec![
            json!({ "name": "source", "digest": source }),
            json!({ "name": "recipe", "digest": { "sha256": recipe } }),
        ];
        if let Some(url) = &record.url {
            inputs[0]["uri"] = format!("git+{url}").into();
        }
        inputs.extend(job.fetches().map(|fetch| json!({ "name": fetch.name, "uri": fetch.url.first().map(|url| crate::support::http::redact(&url.0)), "digest": { "sha256": fetch.sha256 } })));
        let matrix: std::collections::BTreeMap<_, _> = job.cell.variables().into_iter().collect();
        let parameters = json!({ "recipe": job.recipe.name, "job": job.id, "date": self.run.night, "matrix": matrix, "needs": job.needs, "reused": self.attempt.reused });
        Provenance {
            runner: self
                .builder
                .map_or_else(|| "cache".into(), |runner| self.run.runner_name(runner)),
            parameters,
            inputs,
            started: self.attempt.started,
        }
    }

    /// Uploads the files and the log, and commits them with the outcome.
    fn publish(
        &mut self,
        packages: &[Package],
        mut files: Numbered,
    ) -> Result<Vec<FileName>, Failure> {
        let (run, provenance, record) = (self.run, self.provenance(), self.job.record());
        let (channel, force) = (&run.context.channel, run.agenda.request.force);
        // The commit would upload them too, but then its record could not hold the time that they took.
        self.timed(Stage::Upload, |_| {
            Ok(files
                .new
                .iter()
                .try_for_each(|file| channel.upload(run.night, file, &provenance).map(drop))?)
        })?;
        run.publish_log(&self.job.id, &self.log, &mut self.attempt);
        for races in 0.. {
            let batch = Batch {
                night: run.night,
                files: &files.new,
                known: &files.known,
                job: Some((&record, &self.attempt)),
                provenance: &provenance,
                force,
            };
            match channel.publish(&batch) {
                // Another run took the build number in the meantime.
                Err(crate::channel::Error::NameTaken { .. }) if force && races < 20 => {
                    files =
                        outputs::write(self, packages, &self.workspace.root.join("packaged"))?.1;
                }
                Err(error) => return Err(error.into()),
                Ok(true) => break,
                Ok(false) => {
                    run.context.events.note(format!(
                        "another run finished {} first, and its files stand",
                        self.job.id
                    ));
                    return Ok(Vec::new());
                }
            }
        }
        Ok(files.names())
    }
}
