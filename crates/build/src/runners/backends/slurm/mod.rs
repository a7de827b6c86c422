//! Runs steps as Slurm batch jobs. The work folder must be on a file system that the nodes share.

mod controller;

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nightwheel_core::process::Exit;
use nightwheel_core::{BestEffort, Cancel};

use crate::config::RunnerSettings;
use crate::runners::runner::{Backend, RunnerAbilities};
use crate::runners::script::{self, Layout, Script, StatusFile, quote};
use crate::runners::{Environment, Error, Log, Runner, Task, TaskResult};
use controller::{BatchJob, Controller, State, Status};

/// How long the controller may be unreachable before a job is given up.
const CONTROLLER_TIMEOUT: Duration = Duration::from_mins(10);
/// How long a job may wait for a reason that waiting cannot cure. A node that is restarting can cause one.
const HOPELESS_TIMEOUT: Duration = Duration::from_secs(20);
/// The pause between two polls grows to this, to spare a busy controller.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(15);

pub(super) fn backend() -> Backend {
    Backend {
        capabilities: RunnerAbilities {
            is_this_machine: false,
            has_host_platform: true,
            shares_work_folder: true,
            multi_node: true,
            resumable: true,
            default_slots: 16,
        },
        connect: |settings, environment| {
            Box::new(Slurm {
                settings,
                environment,
            })
        },
    }
}

struct Slurm {
    settings: RunnerSettings,
    environment: Environment,
}

/// The files through which a batch job and this process talk.
struct JobFiles {
    script: PathBuf,
    /// The job writes its id here when it starts.
    id: PathBuf,
    log: PathBuf,
    status: PathBuf,
}

impl JobFiles {
    fn of(task: &Task) -> io::Result<Self> {
        let script = task.workspace.detached_script(&task.label);
        fs_err::create_dir_all(script.parent().unwrap_or(&script))?;
        Ok(Self {
            id: script.with_extension("id"),
            log: script.with_extension("log"),
            status: script.with_extension("status"),
            script,
        })
    }
}

/// How a batch job left the queue.
struct Ending {
    state: State,
    /// Why this process cancelled it, if it did.
    stopped: Option<Exit>,
    queued: Duration,
}

impl Slurm {
    fn controller<'a>(&'a self, cancel: &'a Cancel) -> Controller<'a> {
        Controller::new(&self.settings, &self.environment, cancel)
    }

    /// Returns the task's batch job: the one that an earlier run submitted, or a new one.
    fn submit_or_resume<'a>(
        &'a self,
        task: &'a Task,
        files: &JobFiles,
    ) -> Result<BatchJob<'a>, Error> {
        let controller = self.controller(task.cancel);
        let name = script::task_name(task);
        let by_name = format!("--name={name}");
        if files.script.exists() {
            // Until the job starts and writes its id, only the queue knows it.
            let queued = controller.call("squeue", &["--noheader", "--format=%i", &by_name])?;
            let started = read_if_present(&files.id)?;
            if let Some(id) = queued.lines().chain(started.lines()).next() {
                return Ok(controller.job(id, name));
            }
        } else {
            // A job of this name would be from a run whose workspace is gone.
            controller
                .call("scancel", &[&by_name])
                .best_effort("`sbatch` reports a controller that is down");
        }
        let layout = Layout::shared(task, &self.environment);
        let script = script::prepare(task, &layout, &self.settings);
        script.write_files(&task.workspace.root)?;
        fs_err::write(&files.script, batch_script(task, &script, files))?;

        let mut arguments = self.sbatch_options(task, &script);
        arguments.push(files.script.to_string_lossy().into_owned());
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        Ok(controller.job(&controller.call("sbatch", &arguments)?, name))
    }

    fn sbatch_options(&self, task: &Task, script: &Script) -> Vec<String> {
        let resources = &task.steps.resources;
        let minutes = task.time.as_secs().div_ceil(60) + 1;
        let mut options = vec![
            "--parsable".to_owned(),
            "--no-requeue".to_owned(),
            "--output=/dev/null".to_owned(),
            "--ntasks-per-node=1".to_owned(),
            format!("--job-name={}", script::task_name(task)),
            format!("--nodes={}", node_count(task)),
            format!("--time={minutes}"),
            format!("--chdir={}", script.source),
        ];
        if let Some(cpus) = resources.cpus {
            options.push(format!("--cpus-per-task={cpus}"));
        }
        if let Some(memory) = resources.memory {
            options.push(format!("--mem={}M", memory.0.div_ceil(1 << 20)));
        }
        if let Some(gpus @ 1..) = resources.gpus {
            options.push(format!("--gres=gpu:{gpus}"));
        }
        let default_partition = self.settings.partition.as_ref();
        if let Some(partition) = resources.partition.as_ref().or(default_partition) {
            options.push(format!("--partition={partition}"));
        }
        options.extend_from_slice(&self.settings.args);
        options
    }

    /// Polls the job and copies its log until it ends. Cancels it on a timeout or a signal.
    fn follow(
        &self,
        job: &BatchJob,
        task: &Task,
        files: &JobFiles,
        log: &Log,
    ) -> Result<Ending, Error> {
        let submitted = Instant::now();
        let mut last_answer = submitted;
        let mut started = None;
        let mut stopped = None;
        let mut log_offset = 0;
        let mut pause = Duration::from_millis(100);
        let mut wait = Wait::default();
        let state = loop {
            match job.status() {
                Err(error) if last_answer.elapsed() > CONTROLLER_TIMEOUT || stopped.is_some() => {
                    return Err(error);
                }
                // The controller may be restarting, and the job goes on meanwhile.
                Err(_) => {}
                Ok(status) => {
                    last_answer = Instant::now();
                    if status.state.is_queued() && wait.is_hopeless(job, &status, log) {
                        job.cancel()?;
                        return Err(self.never_starts(job, &status));
                    }
                    let state = status.state;
                    if !state.is_queued() {
                        started.get_or_insert(last_answer);
                    }
                    let has_ended = !state.is_queued() && !state.is_active();
                    if has_ended || (stopped.is_some() && state == State::Completing) {
                        break state;
                    }
                }
            }
            log_offset = copy_new_output(&files.log, log_offset, log);
            let timed_out = started.is_some_and(|started| started.elapsed() > task.time);
            if stopped.is_none() && (timed_out || task.cancel.is_cancelled()) {
                stopped = Some(if timed_out {
                    Exit::TimedOut
                } else {
                    Exit::Cancelled
                });
                job.cancel()?;
            }
            if !task.cancel.wait(pause) {
                std::thread::sleep(Duration::from_millis(200));
            }
            pause = pause.mul_f32(1.1).min(MAX_POLL_INTERVAL);
        };
        copy_new_output(&files.log, log_offset, log);
        Ok(Ending {
            state,
            stopped,
            queued: started.map_or(Duration::ZERO, |started| started - submitted),
        })
    }

    fn never_starts(&self, job: &BatchJob, status: &Status) -> Error {
        Error::Unreachable {
            runner: self.settings.name(),
            cause: format!(
                "job {} can never start in the partition `{}`, for the reason {}; lower the step's `timeout` or `resources`, or change the runner's `args`",
                job.id, status.partition, status.reason
            ),
        }
    }

    fn lost(&self, cause: String) -> Error {
        Error::Lost {
            runner: self.settings.name(),
            cause,
        }
    }
}

/// Why a job has been waiting in the queue, and since when.
#[derive(Default)]
struct Wait(Option<(String, Instant)>);

impl Wait {
    /// Logs each new reason, shortens a job that is too long, and returns whether to give up.
    fn is_hopeless(&mut self, job: &BatchJob, status: &Status, log: &Log) -> bool {
        if let Some((reason, since)) = &self.0
            && *reason == status.reason
        {
            return status.can_never_start() && since.elapsed() > HOPELESS_TIMEOUT;
        }
        self.0 = Some((status.reason.clone(), Instant::now()));
        if status.is_too_long() {
            match job.shorten_to_fit(&status.partition) {
                Ok(limit) => log.line(&format!(
                    "the partition allows only {limit}, so the job asks for that"
                )),
                Err(error) => {
                    log.line(&error.to_string());
                    return true;
                }
            }
        } else if status.reason != "None" {
            log.line(&format!("waiting in the queue: {}", status.reason));
        }
        false
    }
}

fn node_count(task: &Task) -> u32 {
    task.steps.resources.nodes.unwrap_or(1).max(1)
}

fn batch_script(task: &Task, script: &Script, files: &JobFiles) -> String {
    let [id, log, status] =
        [&files.id, &files.log, &files.status].map(|path| quote(&path.to_string_lossy()));
    let steps = if node_count(task) > 1 {
        script.to_posix("srun --label --kill-on-bad-exit=1 ")
    } else {
        script.to_posix("")
    };
    format!(
        r#"#!/bin/sh
echo "$SLURM_JOB_ID" >{id}
exec >>{log} 2>&1
export MASTER_ADDR="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)"
{steps}
echo "$code $step" >{status}
exit $code
"#
    )
}

/// Reads a file that the batch job may not have written yet.
fn read_if_present(path: &Path) -> io::Result<String> {
    match fs_err::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        other => other,
    }
}

/// Copies the batch job's log from `offset` on, and returns the new offset.
/// What cannot be read now is left for the next call.
fn copy_new_output(path: &Path, mut offset: u64, log: &Log) -> u64 {
    let Ok(mut file) = std::fs::File::open(path) else {
        return offset;
    };
    if file.seek(io::SeekFrom::Start(offset)).is_ok() {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = file.read(&mut buffer) {
            log.write(&buffer[..count]);
            offset += count as u64;
        }
    }
    offset
}

impl Runner for Slurm {
    fn run(&self, task: &Task, log: &Log) -> Result<TaskResult, Error> {
        let files = JobFiles::of(task)?;
        let job = self.submit_or_resume(task, &files)?;
        let id = &job.id;
        log.line(&format!("Slurm job {id}"));
        let ending = self.follow(&job, task, &files, log)?;
        let result = |exit, step| TaskResult {
            exit,
            step,
            queued: ending.queued,
        };
        if let Some(exit) = ending.stopped {
            return Ok(result(exit, None));
        }
        let state = &ending.state;
        match (state, StatusFile::parse(&read_if_present(&files.status)?)) {
            (State::NodeFail | State::Preempted | State::BootFail | State::Requeued, _) => {
                Err(self.lost(format!("job {id} ended as {state}")))
            }
            (State::Timeout | State::Deadline, _) => Ok(result(Exit::TimedOut, None)),
            (State::Completed | State::Failed | State::Forgotten, Some(status)) => {
                Ok(result(Exit::Code(status.code), Some(status.step)))
            }
            // A shared file system can be slow to show the status file.
            (State::Completed, None) => Ok(result(Exit::Code(0), None)),
            (State::Forgotten, None) => {
                Err(self.lost(format!("the controller no longer knows job {id}")))
            }
            _ => {
                log.line(&format!("Slurm job {id} ended as {state}"));
                Ok(result(Exit::Killed, None))
            }
        }
    }

    fn check(&self, cancel: &Cancel) -> Result<String, Error> {
        let partition = self.settings.partition.as_ref();
        let partition = partition.map(|name| format!("--partition={name}"));
        let mut arguments = vec!["--noheader", "--format=%D %T"];
        arguments.extend(partition.as_deref());
        let nodes = self.controller(cancel).call("sinfo", &arguments)?;
        if nodes.is_empty() {
            return Err(Error::Unreachable {
                runner: self.settings.name(),
                cause: "its partition has no nodes".into(),
            });
        }
        Ok(format!("nodes: {}", nodes.replace('\n', ", ")))
    }
}
