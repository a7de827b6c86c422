//! Steps on another machine, through the system's OpenSSH and the user's own ssh config.

mod dialect;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use dialect::Dialect;

use super::script::{self, Layout, input_place, parse_status};
use super::{Error, Log, Ran, Runner, Surroundings, Task, Value, Workspace};
use crate::archive::{self, Container, Member, Packer};
use crate::config::{HostShell, RunnerSettings};
use crate::model::{ArchiveFormat, Cancel, Digest};
use crate::process::{self, Exit, Limit};

const TRANSFER_PATIENCE: Duration = Duration::from_hours(3);

pub(super) struct Ssh {
    settings: RunnerSettings,
    surroundings: Surroundings,
    dialect: Dialect,
    /// The full path of the folder on the host.
    base: OnceLock<String>,
    /// The workspaces whose source the host has.
    sent: Mutex<HashSet<PathBuf>>,
}

impl Ssh {
    pub(super) fn new(settings: RunnerSettings, surroundings: Surroundings) -> Self {
        let only_windows = !settings.platforms.is_empty()
            && settings.platforms.iter().all(|pattern| pattern.as_str().starts_with("windows"));
        let dialect =
            Dialect(settings.shell.unwrap_or(if only_windows { HostShell::Powershell } else { HostShell::Sh }));
        Self { settings, surroundings, dialect, base: OnceLock::new(), sent: Mutex::default() }
    }

    fn ssh(
        &self,
        line: &str,
        stdin: Stdio,
        stdout: Option<Stdio>,
        limit: &Limit,
        output: &mut dyn FnMut(&[u8]),
    ) -> Result<Exit, Error> {
        // The first value of an option wins, so the user's own cannot turn host key checks off.
        const FIRM: [&str; 2] = ["BatchMode=yes", "StrictHostKeyChecking=yes"];
        const USUAL: [&str; 3] = ["ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=4"];
        let mut command = self.surroundings.command("ssh");
        command
            .args(FIRM.iter().flat_map(|option| ["-o", option]))
            .args(&self.settings.args)
            .args(USUAL.iter().flat_map(|option| ["-o", option]));
        command.args(["-T", "--", self.settings.host.as_deref().unwrap_or_default(), line]);
        process::run(command, stdin, stdout, limit, output)
            .map_err(|cause| Error::Start { program: "ssh".into(), cause })
    }

    /// Runs a command that is not the user's, so that any failure is the connection's or the host's.
    fn call(&self, line: &str, stdin: Stdio, stdout: &Path, cancel: &Cancel) -> Result<(), Error> {
        let mut said = Vec::new();
        let file = fs_err::File::create(stdout)?.into_file();
        let exit = self.ssh(line, stdin, Some(file.into()), &Limit::new(TRANSFER_PATIENCE, cancel), &mut |bytes| {
            said.extend(bytes);
        })?;
        let (runner, cause) = (self.settings.name(), format!("ssh {exit}: {}", String::from_utf8_lossy(&said).trim()));
        match exit {
            Exit::Code(0) => Ok(()),
            _ if self.base.get().is_none() => Err(Error::Unreachable { runner, cause }),
            _ => Err(Error::Lost { runner, cause }),
        }
    }

    /// The last line that a command prints. A login script may print others before it.
    fn ask(&self, line: &str, stdin: Stdio, cancel: &Cancel) -> Result<String, Error> {
        let answer = tempfile::NamedTempFile::new()?;
        self.call(line, stdin, answer.path(), cancel)?;
        Ok(String::from_utf8_lossy(&fs_err::read(answer.path())?).lines().last().unwrap_or_default().trim().to_owned())
    }

    fn base(&self, cancel: &Cancel) -> Result<&str, Error> {
        if let Some(base) = self.base.get() {
            return Ok(base);
        }
        let base = self.ask(
            &self.dialect.locate(self.settings.dir.as_deref().unwrap_or("nightwheel-work")),
            Stdio::null(),
            cancel,
        )?;
        Ok(self.base.get_or_init(|| base))
    }

    fn send(&self, task: &Task, root: &str, files: &[(String, String)]) -> Result<(), Error> {
        let bundle = task.workspace.root.join(format!("{}.tar.gz", task.label));
        let mut packer = Packer::create(&bundle, ArchiveFormat::TarGz, chrono::Utc::now())?;
        let mut add = |path: &Path, place: &str| -> Result<(), Error> {
            let folder = if path.is_dir() { place } else { archive::parent(place) };
            packer.add(&Member::folder(folder.to_owned()), &mut io::empty())?;
            Container::open(path).map(Container::unopened)?.for_each(|member, content| {
                Ok(packer
                    .add(&Member { name: format!("{folder}/{}", member.name), ..member.clone() }, content.reader)?)
            })
        };
        let is_new = self.sent.lock().unwrap_or_else(PoisonError::into_inner).insert(task.workspace.root.clone());
        if is_new {
            self.ask(&self.dialect.remove(root), Stdio::null(), task.cancel)?;
            add(&task.workspace.source(), "src")?;
        }
        for (name, value) in &task.env {
            if let Value::Input(path) = value {
                add(path, &input_place(name, path))?;
            }
        }
        for (name, text) in files {
            packer.add(&Member::file(name.clone(), text.as_bytes()), &mut text.as_bytes())?;
        }
        packer.finish()?;
        self.ask(&self.dialect.receive(root), std::fs::File::open(&bundle)?.into(), task.cancel)?;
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
            {}
        })?;
        let exit = self.ssh(
            &self.dialect.start(root),
            input.into(),
            None,
            &Limit::new(task.time, task.cancel),
            &mut |bytes| log.write(bytes),
        );
        drop(done);
        exit
    }

    fn fetch_outputs(&self, task: &Task, root: &str, expected: Digest) -> Result<(), Error> {
        let bundle = task.workspace.root.join("out.tar");
        self.call(&self.dialect.print(&format!("{root}/out.tar")), Stdio::null(), &bundle, task.cancel)?;
        if Digest::of_file(&bundle)?.0 != expected {
            let cause = "the outputs arrived with the wrong sha256; a login script that prints can cause this".into();
            return Err(Error::Lost { runner: self.settings.name(), cause });
        }
        archive::extract(&Container::open(&bundle)?, &task.workspace.source())?;
        Ok(fs_err::remove_file(bundle)?)
    }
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
        let script = self.dialect.script(&root, &prepared, &Vec::from_iter(task.outputs.iter().cloned()));
        prepared.files.push((self.dialect.script_name().to_owned(), script));
        self.send(task, &root, &prepared.files)?;

        let exit = self.execute(task, &root, log)?;
        if matches!(exit, Exit::TimedOut | Exit::Cancelled) {
            return Ok(Ran { exit, step: None, queued: Duration::ZERO });
        }
        // ssh's own exit code cannot tell a failed step from a failed connection. The status file can.
        let status =
            self.ask(&self.dialect.print(&format!("{root}/status")), Stdio::null(), task.cancel).unwrap_or_default();
        let Some((code, step, digest)) = parse_status(&status) else {
            return Err(Error::Lost {
                runner: self.settings.name(),
                cause: "the connection ended before the steps did".into(),
            });
        };
        if let (0, Ok(digest)) = (code, digest.parse()) {
            self.fetch_outputs(task, &root, digest)?;
        }
        Ok(Ran { exit: Exit::Code(code), step: Some(step), queued: Duration::ZERO })
    }

    fn check(&self, cancel: &Cancel) -> Result<String, Error> {
        Ok(format!("{}:{}", self.settings.host.as_deref().unwrap_or_default(), self.base(cancel)?))
    }

    fn release(&self, workspace: &Workspace) {
        let was_sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner).remove(&workspace.root);
        if let Some(base) = self.base.get().filter(|_| was_sent) {
            self.ask(
                &self.dialect.remove(&format!("{base}/{}", workspace.unique_name())),
                Stdio::null(),
                &Cancel::default(),
            )
            .ok();
        }
    }

    /// Known from the form of the host's paths, once it has answered.
    fn is_windows(&self) -> bool {
        self.base.get().map_or(self.dialect.0 != HostShell::Sh, |base| !base.starts_with('/'))
    }
}
