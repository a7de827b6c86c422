//! Runs steps on another machine, through the system's OpenSSH and the user's own ssh config.

mod dialect;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use nightwheel_core::process::{self, Exit, Limit, Secrets, must_be_hidden, secrets_in_urls};
use nightwheel_core::{ArchiveFormat, BestEffort, Cancel, Digest};
use nightwheel_package::archive::{self, Container, Member};
use nightwheel_package::write::Packer;
use parking_lot::Mutex;

use crate::config::{HostShell, RunnerSettings};
use crate::runners::runner::{Backend, CLEANUP_TIMEOUT, RunnerAbilities};
use crate::runners::script::{self, Layout, ScriptFile, StatusFile, input_path};
use crate::runners::{
    Environment, Error, Log, Runner, Task, TaskOutput, TaskResult, Value, Workspace, remove_tree,
};
use dialect::Dialect;

const TRANSFER_TIMEOUT: Duration = Duration::from_hours(3);
/// The exit code of `ssh` when the fault is not the remote command's.
const CONNECTION_FAILED: i32 = 255;

pub(super) fn backend() -> Backend {
    Backend {
        capabilities: RunnerAbilities {
            is_this_machine: false,
            has_host_platform: false,
            shares_work_folder: false,
            multi_node: false,
            resumable: false,
            default_slots: 1,
        },
        connect: |settings, environment| Box::new(Ssh::new(settings, environment)),
    }
}

struct Ssh {
    settings: RunnerSettings,
    environment: Environment,
    dialect: Dialect,
    /// The absolute path of the work folder on the host, once the host has answered.
    base: OnceLock<String>,
    /// The host's own variables, once the host has answered.
    variables: OnceLock<Vec<(String, String)>>,
    /// The values among those that a log must not show.
    secrets: OnceLock<Secrets>,
    /// The workspaces whose source the host has, each with its run's cancellation token.
    sent: Mutex<HashMap<PathBuf, Cancel>>,
}

impl Ssh {
    fn new(settings: RunnerSettings, environment: Environment) -> Self {
        let only_windows = !settings.platforms.is_empty()
            && settings
                .platforms
                .iter()
                .all(|pattern| pattern.as_str().starts_with("windows"));
        let dialect = Dialect(settings.shell.unwrap_or(if only_windows {
            HostShell::Powershell
        } else {
            HostShell::Sh
        }));
        Self {
            settings,
            environment,
            dialect,
            base: OnceLock::new(),
            variables: OnceLock::new(),
            secrets: OnceLock::new(),
            sent: Mutex::default(),
        }
    }

    fn command(&self, line: &str) -> Command {
        // The first value of an option wins, so the user's own cannot turn host key checks off.
        const REQUIRED: [&str; 2] = ["BatchMode=yes", "StrictHostKeyChecking=yes"];
        const DEFAULTS: [&str; 3] = [
            "ConnectTimeout=20",
            "ServerAliveInterval=10",
            "ServerAliveCountMax=4",
        ];
        let mut command = self.environment.command("ssh");
        command
            .args(REQUIRED.iter().flat_map(|option| ["-o", option]))
            .args(&self.settings.args)
            .args(DEFAULTS.iter().flat_map(|option| ["-o", option]));
        command.args([
            "-T",
            "--",
            self.settings.host.as_deref().unwrap_or_default(),
            line,
        ]);
        command
    }

    /// Checks the exit of one of nightwheel's own commands, which only the connection or the host can make fail.
    fn require_success(&self, exit: Exit, stderr: &str) -> Result<(), Error> {
        let runner = self.settings.name();
        let cause = format!("ssh {exit}: {}", stderr.trim());
        match exit {
            Exit::Code(0) => Ok(()),
            _ if self.base.get().is_none() => Err(Error::Unreachable { runner, cause }),
            _ => Err(Error::Lost { runner, cause }),
        }
    }

    /// Runs a command, and returns the last line that it prints. A login script may print others first.
    fn ask(&self, line: &str, stdin: Stdio, cancel: &Cancel) -> Result<String, Error> {
        let limit = Limit::new(TRANSFER_TIMEOUT, cancel);
        let answer =
            process::capture_with_input(self.command(line), stdin, &limit).map_err(cannot_start)?;
        self.require_success(answer.exit, &answer.stderr)?;
        Ok(answer
            .stdout
            .lines()
            .last()
            .unwrap_or_default()
            .trim()
            .to_owned())
    }

    fn download(&self, remote: &str, local: &Path, cancel: &Cancel) -> Result<(), Error> {
        let command = self.command(&self.dialect.print(remote));
        let file = fs_err::File::create(local)?.into_file();
        let limit = Limit::new(TRANSFER_TIMEOUT, cancel);
        let mut stderr = Vec::new();
        let exit = process::run(
            command,
            Stdio::null(),
            Some(file.into()),
            &limit,
            &mut |bytes| stderr.extend(bytes),
        );
        self.require_success(
            exit.map_err(cannot_start)?,
            &String::from_utf8_lossy(&stderr),
        )
    }

    fn base(&self, cancel: &Cancel) -> Result<&str, Error> {
        if let Some(base) = self.base.get() {
            return Ok(base);
        }
        let base = self.ask(
            &self
                .dialect
                .locate(self.settings.dir.as_deref().unwrap_or("nightwheel-work")),
            Stdio::null(),
            cancel,
        )?;
        Ok(self.base.get_or_init(|| base))
    }

    /// Steps inherit the host's environment, and not nightwheel's.
    fn variables(&self, cancel: &Cancel) -> Result<&[(String, String)], Error> {
        if let Some(variables) = self.variables.get() {
            return Ok(variables);
        }
        let answer = self.ask(&self.dialect.print_environment(), Stdio::null(), cancel)?;
        let bytes = hex::decode(answer).map_err(|_| Error::Unreachable {
            runner: self.settings.name(),
            cause: "it did not list its environment; check that `od` works there".into(),
        })?;
        let text = String::from_utf8_lossy(&bytes);
        let variables = text.split('\0').filter_map(|it| it.split_once('='));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(self.variables.get_or_init(|| variables.collect()))
    }

    /// Returns the host's folder for the recipes' caches. Each track has its own, and a preview's goes with its workspace at `root`.
    fn caches(&self, base: &str, root: &str) -> String {
        match &self.environment.track {
            _ if self.environment.isolation.is_some() => format!("{root}/cache"),
            track if track.is_main() => format!("{base}/cache"),
            track => format!("{base}/tracks/{track}/cache"),
        }
    }

    /// Sends the task's inputs and `files`. The source goes along with a workspace's first task.
    fn send(&self, task: &Task, root: &str, files: &[ScriptFile]) -> Result<(), Error> {
        let bundle = task.workspace.root.join(format!("{}.tar.gz", task.label));
        let mut packer = Packer::create(&bundle, ArchiveFormat::TarGz, chrono::Utc::now())?;
        let mut add = |path: &Path, place: &str| -> Result<(), Error> {
            // Windows' `tar` fails on a symlink, unless its user has a rare privilege.
            let copy = if self.is_windows() {
                copy_without_symlinks(path, task)?
            } else {
                None
            };
            let path = copy.as_ref().map_or(path, tempfile::TempDir::path);
            let folder = if path.is_dir() {
                place
            } else {
                archive::parent(place)
            };
            packer.add(&Member::folder(folder.to_owned()), &mut io::empty())?;
            Container::open(path)?
                .unopened()
                .until(task.cancel)
                .for_each(|member, content| {
                    Ok(packer.add(
                        &Member {
                            name: format!("{folder}/{}", member.name),
                            ..member.clone()
                        },
                        content.reader,
                    )?)
                })
        };
        let earlier = self
            .sent
            .lock()
            .insert(task.workspace.root.clone(), task.cancel.clone());
        if earlier.is_none() {
            self.ask(&self.dialect.remove(root), Stdio::null(), task.cancel)?;
            add(&task.workspace.source(), "src")?;
        }
        for (name, value) in &task.env {
            if let Value::Input(path) = value {
                add(path, &input_path(name, path))?;
            }
        }
        for file in files {
            let mut bytes = file.text.as_bytes();
            packer.add(&Member::file(file.path.clone(), bytes), &mut bytes)?;
        }
        packer.finish()?;
        let command = self.command(&self.dialect.receive(root));
        let limit = Limit::new(TRANSFER_TIMEOUT, task.cancel);
        let answer =
            process::capture_with_input(command, std::fs::File::open(&bundle)?.into(), &limit)
                .map_err(cannot_start)?;
        // Trying again would not help a host that has answered, and could not unpack the files.
        if matches!(answer.exit, Exit::Code(code) if code != 0 && code != CONNECTION_FAILED) {
            return Err(Error::Unreachable {
                runner: self.settings.name(),
                cause: format!("it cannot unpack the job's files: {}", answer.stderr.trim()),
            });
        }
        self.require_success(answer.exit, &answer.stderr)?;
        Ok(fs_err::remove_file(bundle)?)
    }

    /// Runs the task's script, and sends it a heartbeat for as long as this process waits for it.
    fn execute(&self, task: &Task, root: &str, log: &Log) -> Result<Exit, Error> {
        let (input, mut heartbeat) = io::pipe()?;
        let (done, until_done) = std::sync::mpsc::channel::<()>();
        std::thread::Builder::new().spawn(move || {
            let beat = Duration::from_secs(dialect::HEARTBEAT_TIMEOUT_SECONDS / 9);
            while heartbeat.write_all(b"\n").is_ok()
                && until_done.recv_timeout(beat) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
            }
        })?;
        let exit = process::run(
            self.command(&self.dialect.start(root)),
            input.into(),
            None,
            &Limit::new(task.time, task.cancel),
            &mut |bytes| log.write(bytes),
        );
        drop(done);
        exit.map_err(cannot_start)
    }

    fn fetch_outputs(&self, task: &Task, root: &str, expected: Digest) -> Result<(), Error> {
        let bundle = task.workspace.root.join("out.tar");
        self.download(&format!("{root}/out.tar"), &bundle, task.cancel)?;
        if Digest::of_file(&bundle)?.0 != expected {
            let cause = "the outputs arrived with the wrong sha256; \
                         a login script that prints can cause this"
                .into();
            return Err(Error::Lost {
                runner: self.settings.name(),
                cause,
            });
        }
        archive::extract(
            &Container::open(&bundle)?.until(task.cancel),
            &task.workspace.source(),
        )?;
        Ok(fs_err::remove_file(bundle)?)
    }
}

/// Returns a copy of a folder in which each symlink is a copy of its target, or `None` if it has no symlinks.
fn copy_without_symlinks(folder: &Path, task: &Task) -> Result<Option<tempfile::TempDir>, Error> {
    let mut entries = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .flatten();
    if !entries.any(|entry| entry.path_is_symlink()) {
        return Ok(None);
    }
    let copy = tempfile::tempdir_in(&task.workspace.root)?;
    let links = archive::extract_files(&Container::open(folder)?.until(task.cancel), copy.path())?;
    links.create_as_copies(copy.path())?;
    Ok(Some(copy))
}

fn cannot_start(cause: io::Error) -> Error {
    Error::Start {
        program: "ssh".into(),
        cause,
    }
}

/// Removes what the local checkout has in the outputs' places, so that only what the host sends is packaged.
fn clear_outputs(task: &Task) -> io::Result<()> {
    let source = task.workspace.source();
    for output in &task.outputs {
        let (TaskOutput::Folder(folder) | TaskOutput::Wheels(folder)) = output;
        let path = source.join(folder);
        // A symlink in the checkout must not lead this to anyone's files.
        if let Some(link) = path
            .ancestors()
            .take_while(|part| *part != source)
            .filter(|part| part.is_symlink())
            .last()
        {
            fs_err::remove_file(link)?;
        } else if matches!(output, TaskOutput::Folder(_)) {
            remove_tree(&path)?;
        } else if path.is_dir() {
            for entry in walkdir::WalkDir::new(&path) {
                let entry = entry?;
                if !entry.file_type().is_dir()
                    && entry
                        .path()
                        .extension()
                        .is_some_and(|end| end.eq_ignore_ascii_case("whl"))
                {
                    fs_err::remove_file(entry.path())?;
                }
            }
        }
    }
    Ok(())
}

/// Returns the values of a host's variables that a log must not show.
fn secrets_in(variables: &[(String, String)]) -> Secrets {
    let suspects = variables
        .iter()
        .filter(|(name, it)| must_be_hidden(name, it));
    let in_urls = variables.iter().flat_map(|(_, it)| secrets_in_urls(it));
    Secrets::new(in_urls).and(&Secrets::of_variables(suspects.cloned()))
}

impl Runner for Ssh {
    fn run(&self, task: &Task, log: &Log) -> Result<TaskResult, Error> {
        let base = self.base(task.cancel)?;
        let inherited = self.variables(task.cancel)?;
        log.hide(self.secrets.get_or_init(|| secrets_in(inherited)));
        let root = format!("{base}/{}", task.workspace.unique_name());
        let layout = Layout {
            root: root.clone(),
            caches: self.caches(base, &root),
            isolation: self.environment.isolation.clone(),
            inherited: inherited.to_vec(),
            copies_inputs: true,
            windows: self.is_windows(),
        };
        let script = script::prepare(task, &layout, &self.settings);
        let outputs = Vec::from_iter(task.outputs.iter().cloned());
        let mut files = script.files.clone();
        files.push(ScriptFile {
            path: self.dialect.script_name().to_owned(),
            text: self.dialect.script(&root, &script, &outputs),
        });
        self.send(task, &root, &files)?;

        let exit = self.execute(task, &root, log)?;
        if matches!(exit, Exit::TimedOut | Exit::Cancelled) {
            return Ok(TaskResult::unqueued(exit, None));
        }
        // ssh's own exit code cannot tell a failed step from a failed connection. The status file can.
        let status = self.ask(
            &self.dialect.print(&format!("{root}/status")),
            Stdio::null(),
            task.cancel,
        );
        let lost = |cause: String| Error::Lost {
            runner: self.settings.name(),
            cause,
        };
        let status = status.map_err(|error| match error {
            Error::Lost { cause, .. } => lost(format!(
                "the connection ended before the steps did ({cause})"
            )),
            other => other,
        })?;
        let StatusFile { code, step, digest } = StatusFile::parse(&status)
            .ok_or_else(|| lost("the host wrote no status; its disk may be full".into()))?;
        if code == 0 {
            clear_outputs(task)?;
        }
        if code == 0 && digest != dialect::NO_OUTPUTS {
            let cause =
                "it gave no sha256 for the outputs; check that `sha256sum` or `shasum` works there"
                    .into();
            let digest = digest.parse().map_err(|_| Error::Unreachable {
                runner: self.settings.name(),
                cause,
            })?;
            self.fetch_outputs(task, &root, digest)?;
        }
        Ok(TaskResult::unqueued(Exit::Code(code), Some(step)))
    }

    fn check(&self, cancel: &Cancel) -> Result<String, Error> {
        Ok(format!(
            "{}:{}",
            self.settings.host.as_deref().unwrap_or_default(),
            self.base(cancel)?
        ))
    }

    fn release(&self, workspace: &Workspace) {
        let cancel = self.sent.lock().remove(&workspace.root);
        if let (Some(base), Some(cancel)) = (self.base.get(), cancel) {
            let remove = self
                .dialect
                .remove(&format!("{base}/{}", workspace.unique_name()));
            self.ask(&remove, Stdio::null(), &cancel.delayed(CLEANUP_TIMEOUT))
                .best_effort("the job's next run removes it first");
        }
    }

    /// The form of the host's paths says so, once it has answered.
    fn is_windows(&self) -> bool {
        self.base
            .get()
            .map_or(self.dialect.0 != HostShell::Sh, |base| {
                !base.starts_with('/')
            })
    }
}
