//! One step of `bisect`: installs a night's file in a temporary folder and runs the user's command.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nightwheel_channel::answers::{Family, installable_files};
use nightwheel_channel::format::Listed;
use nightwheel_channel::{Channel, Snapshot};
use nightwheel_core::process::{self, Exit, Limit};
use nightwheel_core::{Cancel, Installation};

use super::download::{fetch, unpack};
use super::error::Error;
use super::wanted::Wanted;

/// The exit code with which a command says that it cannot test a night, as for `git bisect run`.
const SKIP: Exit = Exit::Code(125);
/// The user's command has no real time limit, but `process::run` needs one.
const TIMEOUT: Duration = Duration::from_hours(24 * 7);
/// The number of bytes of a program's output that are kept.
const MAX_OUTPUT: usize = 1 << 20;

/// What the user's command says about a night.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Verdict {
    Good,
    Bad,
    /// The file could not be installed, or the command asked to skip it.
    Skipped,
}

/// All that is needed to test the file of any night.
pub(super) struct Trial<'a> {
    pub(super) channel: &'a Channel,
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) wanted: &'a Wanted,
    /// The Python that wheels are installed for: a program, or a version such as `3.12`.
    pub(super) python: &'a str,
    /// The user's program and its arguments.
    pub(super) command: &'a [String],
    /// More requirements to install beside a wheel.
    pub(super) with: &'a [String],
    /// Whether messages name a file by its commit, and not by its night.
    pub(super) by_commit: bool,
    pub(super) cancel: &'a Cancel,
}

/// A file that is ready for the user's command.
struct Installed {
    /// The virtual environment or the unpacked archive.
    root: PathBuf,
    /// The folder to put at the front of `PATH`.
    programs: PathBuf,
    /// The further environment variables that make programs use the file.
    variables: Vec<(&'static str, OsString)>,
}

impl Trial<'_> {
    /// Returns what messages call `file`.
    pub(super) fn label(&self, file: &Listed) -> String {
        match &file.commit {
            Some(commit) if self.by_commit => commit.short(),
            _ => file.date.to_string(),
        }
    }

    /// Downloads and installs `file`, and runs the user's command with it.
    pub(super) fn run(&self, file: &Listed) -> Result<Verdict, Error> {
        let scratch = tempfile::tempdir()?;
        let downloads = scratch.path().join("files");
        let path = fetch(self.channel, file, &downloads, self.cancel)?;
        let installed = match file.name.file_kind().installation() {
            Some(Installation::Pip) => {
                self.fetch_required_wheels(file, &downloads)?;
                let venv = scratch.path().join("venv");
                match self.install_wheel(file, &path, &downloads, venv)? {
                    Some(installed) => installed,
                    None => return Ok(Verdict::Skipped),
                }
            }
            Some(Installation::Unpack) => install_archive(file, &path)?,
            None => return Ok(Verdict::Skipped),
        };

        let mut output = Vec::new();
        let exit = self.execute(self.users_command(file, installed)?, &mut output)?;
        let verdict = if exit == SKIP {
            Verdict::Skipped
        } else if exit.is_success() {
            Verdict::Good
        } else {
            Verdict::Bad
        };
        let events = &self.channel.events;
        events.detail(String::from_utf8_lossy(&output).trim());
        events.note(format!("{} is {verdict}", self.label(file)));
        Ok(verdict)
    }

    /// Downloads the channel's current wheels that `file` has exact requirements on, recursively.
    fn fetch_required_wheels(&self, file: &Listed, folder: &Path) -> Result<(), Error> {
        let manifest = self.snapshot.listed_manifest(file.date)?;
        let family = Family::of(self.snapshot, &manifest)?;
        let variant = self
            .wanted
            .variant_for(file, &family, &self.snapshot.ledger);
        let fits =
            |other: &Listed| self.wanted.machine.runs(other) && other.is_in_index_of(variant);
        let mut files = installable_files(self.snapshot, &manifest)?;
        if !file.is_offered() {
            // A later commit has replaced its siblings too, and those have the same versions.
            let mut own = manifest.files.clone();
            own.retain(|it| it.listed.commit == file.commit && it.listed.yanked.is_none());
            files.retain(|it| {
                own.iter()
                    .all(|own| own.listed.target() != it.listed.target())
            });
            files.extend(own);
        }
        let mut unvisited = Vec::from_iter(
            manifest
                .files
                .iter()
                .filter(|record| record.listed.name == file.name),
        );
        while let Some(wheel) = unvisited.pop() {
            for other in &files {
                let name = &other.listed.name;
                let is_required = wheel.pins.iter().any(|pin| pin.matches(name));
                if is_required && fits(&other.listed) && !folder.join(name.to_string()).exists() {
                    fetch(self.channel, &other.listed, folder, self.cancel)?;
                    unvisited.push(other);
                }
            }
        }
        Ok(())
    }

    /// Installs the wheel at `path` into a new virtual environment. If that fails, it warns and
    /// returns `None`. pip looks for dependencies in `downloads` and in its usual index.
    fn install_wheel(
        &self,
        file: &Listed,
        path: &Path,
        downloads: &Path,
        venv: PathBuf,
    ) -> Result<Option<Installed>, Error> {
        let programs = venv.join(if cfg!(windows) { "Scripts" } else { "bin" });
        let mut create = Command::new(python_program(self.python));
        create.args(["-m", "venv"]).arg(&venv);
        let mut install = Command::new(programs.join("python"));
        install
            .args(["-m", "pip", "install", "--quiet"])
            .args(["--disable-pip-version-check", "--find-links"])
            .arg(downloads)
            .arg(path)
            .args(self.with);

        let mut output = Vec::new();
        for command in [create, install] {
            if !self.execute(command, &mut output)?.is_success() {
                self.channel.events.warn(format!(
                    "{} cannot be installed, and is skipped:\n{}",
                    self.label(file),
                    String::from_utf8_lossy(&output).trim()
                ));
                return Ok(None);
            }
        }
        Ok(Some(Installed {
            variables: vec![("VIRTUAL_ENV", venv.clone().into())],
            root: venv,
            programs,
        }))
    }

    fn users_command(&self, file: &Listed, installed: Installed) -> Result<Command, Error> {
        let [program, arguments @ ..] = self.command else {
            return Err(Error::choice("there is no command", "give one after `--`"));
        };
        let search_path = prepended("PATH", installed.programs)?;
        // If the program is not found, starting it reports the error.
        let found = which::which_in(program, Some(&search_path), ".");
        let mut command = Command::new(found.unwrap_or_else(|_| program.into()));
        command
            .args(arguments)
            .env("PATH", search_path)
            .env("NIGHTLY_DATE", file.date.to_string())
            .envs(
                file.commit
                    .iter()
                    .map(|it| ("NIGHTLY_COMMIT", it.to_string())),
            )
            .env("NIGHTLY_DIR", installed.root)
            .envs(installed.variables);
        Ok(command)
    }

    /// Runs a command, and appends what it prints to `output`.
    fn execute(&self, command: Command, output: &mut Vec<u8>) -> Result<Exit, Error> {
        let program = command.get_program().to_string_lossy().into_owned();
        let limit = Limit::new(TIMEOUT, self.cancel);
        let mut append = |bytes: &[u8]| output.extend(bytes.iter().take(MAX_OUTPUT - output.len()));
        match process::run(command, Stdio::null(), None, &limit, &mut append) {
            Ok(Exit::Cancelled) => Err(Error::Io(io::ErrorKind::Interrupted.into())),
            Ok(exit) => Ok(exit),
            Err(error) => Err(Error::choice(
                format!("cannot start `{program}`: {error}"),
                "check its name and `PATH`",
            )),
        }
    }
}

/// Unpacks the archive at `path`, and makes its `bin` and `lib` folders the first to be searched.
fn install_archive(file: &Listed, path: &Path) -> Result<Installed, Error> {
    let root = unpack(path, &file.name)?;
    let mut variables = Vec::new();
    for variable in ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"] {
        variables.push((variable, prepended(variable, root.join("lib"))?));
    }
    Ok(Installed {
        programs: root.join("bin"),
        root,
        variables,
    })
}

/// Returns `python3.12` for the version `3.12`. Anything else is a program already.
fn python_program(python: &str) -> String {
    if python.starts_with(|c: char| c.is_ascii_digit()) {
        format!("python{python}")
    } else {
        python.to_owned()
    }
}

/// Returns the value of a search path such as `PATH`, with `folder` added at the front.
fn prepended(variable: &str, folder: PathBuf) -> io::Result<OsString> {
    let mut folders = vec![folder];
    if let Some(value) = std::env::var_os(variable) {
        folders.extend(std::env::split_paths(&value));
    }
    std::env::join_paths(folders).map_err(io::Error::other)
}
