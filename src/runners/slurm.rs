//! Steps as Slurm batch jobs. The work folder must be on a file system that the nodes share.

use std::io::{Read, Seek};
use std::time::{Duration, Instant};

use super::local::shared_layout;
use super::script::{self, parse_status, quote};
use super::workspace::SUBMITTED;
use super::{CLEANUP_TIME, Error, Log, Ran, Runner, Surroundings, Task};
use crate::model::{BestEffort, Cancel};
use crate::project::RunnerSettings;
use crate::support::process::{self, Exit, Limit};

/// How long the controller may be silent before a job is given up.
const CONTROLLER_PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct Slurm {
    pub(super) settings: RunnerSettings,
    pub(super) surroundings: Surroundings,
}

impl Slurm {
    /// `sbatch` passes on its own environment, so that has no secrets either.
    fn call(&self, program: &str, arguments: &[String], cancel: &Cancel) -> Result<String, Error> {
        let mut command = self.surroundings.command(program);
        command.args(arguments);
        let captured = process::capture(
            command,
            &Limit::new(Duration::from_mins(2), &cancel.delayed(CLEANUP_TIME)),
        );
        let captured = captured.map_err(|cause| Error::Start {
            program: program.to_owned(),
            cause,
        })?;
        if captured.exit.is_success() {
            return Ok(captured.stdout.trim().to_owned());
        }
        Err(Error::Unreachable {
            runner: self.settings.name(),
            cause: format!(
                "`{program}` {}: {}{}",
                captured.exit,
                captured.stderr,
                captured.stdout.trim()
            ),
        })
    }

    /// The job's state, or an empty text once the controller has forgotten it. This needs no accounting database.
    fn state(&self, id: &str, cancel: &Cancel) -> Result<String, Error> {
        match self.call(
            "squeue",
            &[
                "--noheader",
                "--states=all",
                "--format=%T",
                &format!("--jobs={id}"),
            ]
            .map(str::to_owned),
            cancel,
        ) {
            Err(Error::Unreachable { cause, .. }) if cause.contains("Invalid job id") => {
                Ok(String::new())
            }
            other => other,
        }
    }

    /// The id of the task's batch job: the one that an earlier run submitted, or a new one.
    fn submit(&self, task: &Task, files: &std::path::Path) -> Result<String, Error> {
        let name = format!(
            "--job-name=nightwheel-{}-{}",
            task.workspace.unique_name(),
            task.label
        );
        let by_name = name.replace("--job-name", "--name");
        let script_path = files.with_added_extension("sh");
        if script_path.exists() {
            // The job writes its id when it starts. Until then the queue knows it by name.
            let queued = self.call(
                "squeue",
                &["--noheader".into(), "--format=%i".into(), by_name],
                task.cancel,
            )?;
            let started = read_if_present(&files.with_added_extension("id"))?;
            if let Some(id) = queued.lines().chain(started.lines()).next() {
                return Ok(id.to_owned());
            }
        } else {
            // A job of this name is from a run whose workspace is gone.
            self.call("scancel", &[by_name], task.cancel)
                .best_effort("`sbatch` reports a controller that is down");
        }
        let prepared = script::prepare(
            task,
            &shared_layout(task, &self.surroundings),
            &self.settings,
        );
        prepared.write_files(&task.workspace.root)?;
        let resources = &task.steps.resources;
        let nodes = resources.nodes.unwrap_or(1).max(1);
        let file =
            |extension: &str| quote(&files.with_added_extension(extension).to_string_lossy());
        let master =
            "export MASTER_ADDR=\"$(scontrol show hostnames \"$SLURM_JOB_NODELIST\" | head -n 1)\"";
        let steps = prepared.posix(if nodes > 1 {
            "srun --label --kill-on-bad-exit=1 "
        } else {
            ""
        });
        let script = format!(
            "#!/bin/sh\necho \"$SLURM_JOB_ID\" >{}\nexec >>{} 2>&1\n{master}\n{steps}\necho \"$code $step\" >{}\nexit $code\n",
            file("id"),
            file("log"),
            file("status")
        );
        fs_err::write(&script_path, script)?;

        let minutes = task.time.as_secs().div_ceil(60) + 1;
        let mut arguments = [
            "--parsable",
            "--no-requeue",
            "--output=/dev/null",
            "--ntasks-per-node=1",
        ]
        .map(str::to_owned)
        .to_vec();
        arguments.extend([
            name,
            format!("--nodes={nodes}"),
            format!("--time={minutes}"),
            format!("--chdir={}", prepared.source),
        ]);
        arguments.extend(resources.cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
        arguments.extend(
            resources
                .memory
                .map(|memory| format!("--mem={}M", memory.0.div_ceil(1 << 20))),
        );
        arguments.extend(
            resources
                .gpus
                .filter(|gpus| *gpus > 0)
                .map(|gpus| format!("--gres=gpu:{gpus}")),
        );
        arguments.extend(
            resources
                .partition
                .as_ref()
                .or(self.settings.partition.as_ref())
                .map(|partition| format!("--partition={partition}")),
        );
        arguments.extend(
            self.settings
                .args
                .iter()
                .cloned()
                .chain([script_path.to_string_lossy().into_owned()]),
        );
        // The id may be followed by `;CLUSTER`.
        Ok(self
            .call("sbatch", &arguments, task.cancel)?
            .split(';')
            .next()
            .unwrap_or_default()
            .to_owned())
    }
}

/// The text of a file that the batch job may not have written yet.
fn read_if_present(path: &std::path::Path) -> std::io::Result<String> {
    match fs_err::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        other => other,
    }
}

/// Copies what is new in the batch job's log, and returns the new offset. What cannot be read now is left for the next call.
fn follow(path: &std::path::Path, mut offset: u64, log: &Log) -> u64 {
    let Ok(mut file) = std::fs::File::open(path) else {
        return offset;
    };
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = file
        .seek(std::io::SeekFrom::Start(offset))
        .and_then(|_| file.read(&mut buffer))
    {
        log.write(&buffer[..count]);
        offset += count as u64;
    }
    offset
}

impl Runner for Slurm {
    fn run(&self, task: &Task, log: &Log) -> Result<Ran, Error> {
        let folder = task.workspace.root.join(SUBMITTED);
        fs_err::create_dir_all(&folder)?;
        let files = folder.join(&task.label);
        let id = self.submit(task, &files)?;
        log.line(&format!("Slurm job {id}"));

        let submitted = Instant::now();
        let (mut started, mut heard, mut offset) = (None, submitted, 0);
        let (mut stopped, mut pause) = (None, Duration::from_millis(100));
        let state = loop {
            match self.state(&id, task.cancel) {
                Err(error) if heard.elapsed() > CONTROLLER_PATIENCE || stopped.is_some() => {
                    return Err(error);
                }
                // The controller may be restarting, and the job goes on meanwhile.
                Err(_) => {}
                Ok(state) => {
                    heard = Instant::now();
                    let is_waiting = ["PENDING", "CONFIGURING", "RESV_DEL_HOLD", "REQUEUE_HOLD"]
                        .contains(&state.as_str());
                    started = started.or((!is_waiting).then_some(heard));
                    let is_active = [
                        "RUNNING",
                        "COMPLETING",
                        "SUSPENDED",
                        "STOPPED",
                        "RESIZING",
                        "SIGNALING",
                        "STAGE_OUT",
                    ]
                    .contains(&state.as_str());
                    if !(is_waiting || is_active) || (stopped.is_some() && state == "COMPLETING") {
                        break state;
                    }
                }
            }
            offset = follow(&files.with_added_extension("log"), offset, log);
            let timed_out = started.is_some_and(|started| started.elapsed() > task.time);
            if stopped.is_none() && (timed_out || task.cancel.is_cancelled()) {
                stopped = Some(if timed_out {
                    Exit::TimedOut
                } else {
                    Exit::Cancelled
                });
                self.call("scancel", std::slice::from_ref(&id), task.cancel)?;
            }
            // A busy controller should not be asked often about a job that takes hours.
            if !task.cancel.wait(pause) {
                std::thread::sleep(Duration::from_millis(200));
            }
            pause = pause.mul_f32(1.1).min(Duration::from_secs(15));
        };
        follow(&files.with_added_extension("log"), offset, log);

        let queued = started.map_or(Duration::ZERO, |started| started - submitted);
        let status = read_if_present(&files.with_added_extension("status"))?;
        let lost = |cause: String| {
            Err(Error::Lost {
                runner: self.settings.name(),
                cause,
            })
        };
        let (exit, step) = match (stopped, state.as_str(), parse_status(&status)) {
            (Some(exit), ..) => (exit, None),
            (_, "NODE_FAIL" | "PREEMPTED" | "BOOT_FAIL" | "REQUEUED", _) => {
                return lost(format!("job {id} ended as {state}"));
            }
            (_, "TIMEOUT" | "DEADLINE", _) => (Exit::TimedOut, None),
            (_, "COMPLETED" | "FAILED" | "", Some((code, step, _))) => {
                (Exit::Code(code), Some(step))
            }
            // A shared file system can show the status file late.
            (_, "COMPLETED", None) => (Exit::Code(0), None),
            (_, "", None) => return lost(format!("the controller no longer knows job {id}")),
            _ => {
                log.line(&format!("Slurm job {id} ended as {state}"));
                (Exit::Killed, None)
            }
        };
        Ok(Ran { exit, step, queued })
    }

    fn check(&self, cancel: &Cancel) -> Result<String, Error> {
        let partition = self
            .settings
            .partition
            .iter()
            .map(|partition| format!("--partition={partition}"));
        let nodes = self.call(
            "sinfo",
            &Vec::from_iter(
                ["--noheader".into(), "--format=%D %T".into()]
                    .into_iter()
                    .chain(partition),
            ),
            cancel,
        )?;
        if nodes.is_empty() {
            return Err(Error::Unreachable {
                runner: self.settings.name(),
                cause: "its partition has no nodes".into(),
            });
        }
        Ok(format!("nodes: {}", nodes.replace('\n', ", ")))
    }
}
