//! Steps on another machine, through the system's OpenSSH and the user's own ssh config.

mod dialect;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use dialect::Dialect;

use super::script::{self, Layout, input_place, parse_status};
use super::{
    CLEANUP_TIME, Error, Log, Output, Ran, Runner, Surroundings, Task, Value, Workspace,
    remove_tree,
};
use crate::inspect::archive::{self, Container, Member, Packer};
use crate::model::{ArchiveFormat, BestEffort, Cancel, Digest};
use crate::project::{HostShell, RunnerSettings};
use crate::support::process::{self, Exit, Limit};

const TRANSFER_PATIENCE: Duration = Duration::from_hours(3);

pub(super) struct Ssh {
    settings: RunnerSettings,
    surroundings: Surroundings,
    dialect: Dialect,
    /// The full path of the folder on the host.
    base: OnceLock<String>,
    /// The workspaces whose source the host has, each with its run's cancellation token.
    sent: Mutex<HashMap<PathBuf, Cancel>>,
}

impl Ssh {
    pub(super) fn new(settings: RunnerSettings, surroundings: Surroundings) -> Self {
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
            surroundings,
            dialect,
            base: OnceLock::new(),
            sent: Mutex::default(),
        }
    }

    fn command(&self, line: &str) -> Command {
        // The first value of an option wins, so the user's own cannot turn host key checks off.
        const FIRM: [&str; 2] = ["BatchMode=yes", "StrictHostKeyChecking=yes"];
        const USUAL: [&str; 3] = [
            "ConnectTimeout=20",
            "ServerAliveInterval=10",
            "ServerAliveCountMax=4",
        ];
        let mut command = self.surroundings.command("ssh");
        command
            .args(FIRM.iter().flat_map(|option| ["-o", option]))
            .args(&self.settings.args)
            .args(USUAL.iter().flat_map(|option| ["-o", option]));
        command.args([
            "-T",
            "--",
            self.settings.host.as_deref().unwrap_or_default(),
            line,
        ]);
        command
    }

    /// For a command that is not the user's, any failure is the connection's or the host's.
    fn require_success(&self, exit: Exit, stderr: &str) -> Result<(), Error> {
        let (runner, cause) = (
            self.settings.name(),
            format!("ssh {exit}: {}", stderr.trim()),
        );
        match exit {
            Exit::Code(0) => Ok(()),
            _ if self.base.get().is_none() => Err(Error::Unreachable { runner, cause }),
            _ => Err(Error::Lost { runner, cause }),
        }
    }

    /// The last line that a command prints. A login script may print others before it.
    fn ask(&self, line: &str, stdin: Stdio, cancel: &Cancel) -> Result<String, Error> {
        let limit = Limit::new(TRANSFER_PATIENCE, cancel);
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
        let (command, file) = (
            self.command(&self.dialect.print(remote)),
            fs_err::File::create(local)?.into_file(),
        );
        let (limit, mut stderr) = (Limit::new(TRANSFER_PATIENCE, cancel), Vec::new());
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

    fn send(&self, task: &Task, root: &str, files: &[(String, String)]) -> Result<(), Error> {
        let bundle = task.workspace.root.join(format!("{}.tar.gz", task.label));
        let mut packer = Packer::create(&bundle, ArchiveFormat::TarGz, chrono::Utc::now())?;
        let mut add = |path: &Path, place: &str| -> Result<(), Error> {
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
            .unwrap_or_else(PoisonError::into_inner)
            .insert(task.workspace.root.clone(), task.cancel.clone());
        if earlier.is_none() {
            self.ask(&self.dialect.remove(root), Stdio::null(), task.cancel)?;
            add(&task.workspace.source(), "src")?;
        }
        for (name, value) in &task.env {
            if let Value::Input(path) = value {
                add(path, &input_place(name, path))?;
            }
        }
        for (name, text) in files {
            packer.add(
                &Member::file(name.clone(), text.as_bytes()),
                &mut text.as_bytes(),
            )?;
        }
        packer.finish()?;
        self.ask(
            &self.dialect.receive(root),
            std::fs::File::open(&bundle)?.into(),
            task.cancel,
        )?;
        Ok(fs_err::remove_file(bundle)?)
    }

    /// Runs the script, and keeps telling it that the coordinator is there.
    fn execute(&self, task: &Task, root: &str, log: &Log) -> Result<Exit, Error> {
        let (input, mut heartbeat) = io::pipe()?;
        let (done, until_done) = std::sync::mpsc::channel::<()>();
        std::thread::Builder::new().spawn(move || {
            let beat = Duration::from_secs(dialect::SILENCE_SECONDS / 9);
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
            let cause = "the outputs arrived with the wrong sha256; a login script that prints can cause this".into();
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
        let (Output::Folder(folder) | Output::Wheels(folder)) = output;
        let path = source.join(folder);
        // A symlink in the checkout must not lead this to anyone's files.
        if let Some(link) = path
            .ancestors()
            .take_while(|part| *part != source)
            .filter(|part| part.is_symlink())
            .last()
        {
            fs_err::remove_file(link)?;
        } else if matches!(output, Output::Folder(_)) {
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

impl Runner for Ssh {
    fn run(&self, task: &Task, log: &Log) -> Result<Ran, Error> {
        let base = self.base(task.cancel)?;
        let root = format!("{base}/{}", task.workspace.unique_name());
        let layout = Layout {
            root: root.clone(),
            caches: format!("{base}/cache"),
            copies_inputs: true,
            windows: self.is_windows(),
        };
        let mut prepared = script::prepare(task, &layout, &self.settings);
        let script = self.dialect.script(
            &root,
            &prepared,
            &Vec::from_iter(task.outputs.iter().cloned()),
        );
        prepared
            .files
            .push((self.dialect.script_name().to_owned(), script));
        self.send(task, &root, &prepared.files)?;

        let exit = self.execute(task, &root, log)?;
        if matches!(exit, Exit::TimedOut | Exit::Cancelled) {
            return Ok(Ran {
                exit,
                step: None,
                queued: Duration::ZERO,
            });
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
        let (code, step, digest) = parse_status(&status)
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
        Ok(Ran {
            exit: Exit::Code(code),
            step: Some(step),
            queued: Duration::ZERO,
        })
    }

    fn check(&self, cancel: &Cancel) -> Result<String, Error> {
        Ok(format!(
            "{}:{}",
            self.settings.host.as_deref().unwrap_or_default(),
            self.base(cancel)?
        ))
    }

    fn release(&self, workspace: &Workspace) {
        let cancel = self
            .sent
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&workspace.root);
        if let (Some(base), Some(cancel)) = (self.base.get(), cancel) {
            let remove = self
                .dialect
                .remove(&format!("{base}/{}", workspace.unique_name()));
            self.ask(&remove, Stdio::null(), &cancel.delayed(CLEANUP_TIME))
                .best_effort("the job's next run removes it first");
        }
    }

    /// Known from the form of the host's paths, once it has answered.
    fn is_windows(&self) -> bool {
        self.base
            .get()
            .map_or(self.dialect.0 != HostShell::Sh, |base| {
                !base.starts_with('/')
            })
    }
}
