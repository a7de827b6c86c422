//! Finds the first night on which a command fails.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Serialize;

use super::{Error, Wanted, changes_between, choice, fetch, unpack};
use crate::channel::{Channel, Snapshot};
use crate::model::{Cancel, Change, Indexes, Listed, Night, Revision};
use crate::support::process::{self, Exit, Limit};

const SKIP: Exit = Exit::Code(125);
const PATIENCE: Duration = Duration::from_hours(24 * 7);

pub struct Bisect<'a> {
    pub good: Night,
    pub bad: Night,
    pub wanted: Wanted,
    pub python: &'a str,
    pub command: &'a [String],
    /// Also run the command on the two ends, which are otherwise taken on trust.
    pub check_ends: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Bisection {
    pub last_good: Night,
    pub first_bad: Night,
    pub good_commit: Option<Revision>,
    pub bad_commit: Option<Revision>,
    /// Nights between the two that could not be judged.
    pub skipped: Vec<Night>,
    pub commits: Vec<Change>,
    pub steps: usize,
}

struct Search<'a> {
    channel: &'a Channel,
    snapshot: Snapshot<'a>,
    request: &'a Bisect<'a>,
    cancel: &'a Cancel,
}

pub fn bisect(channel: &Channel, request: &Bisect, cancel: &Cancel) -> Result<Bisection, Error> {
    if request.good >= request.bad {
        return Err(choice(
            "the good night must be earlier than the bad one",
            "to find a fix, swap the two and negate the command",
        ));
    }
    let search = Search {
        channel,
        snapshot: channel.existing()?,
        request,
        cancel,
    };
    let mut files = request.wanted.clone().settle(&search.snapshot)?;
    files.dedup_by_key(|file| file.date);
    files.reverse();
    let on = |night: Night| files.iter().find(|file| file.date == night);
    let mut steps = 0;
    for (night, expected) in [(request.good, true), (request.bad, false)]
        .into_iter()
        .filter(|_| request.check_ends)
    {
        steps += 1;
        if on(night)
            .map(|file| search.judge(file))
            .transpose()?
            .flatten()
            != Some(expected)
        {
            return Err(Error::Failed {
                what: format!("{night} is not {}", if expected { "good" } else { "bad" }),
                hint: "check the command and the dates".into(),
            });
        }
    }

    let (mut good, mut bad, mut skipped) = (request.good, request.bad, Vec::new());
    loop {
        let left: Vec<_> = files
            .iter()
            .filter(|file| good < file.date && file.date < bad && !skipped.contains(&file.date))
            .collect();
        let Some(file) = left.get(left.len() / 2) else {
            break;
        };
        channel.events.note(format!(
            "{} nights are left; trying {}",
            left.len(),
            file.date
        ));
        steps += 1;
        match search.judge(file)? {
            Some(true) => good = file.date,
            Some(false) => bad = file.date,
            None => skipped.push(file.date),
        }
    }
    if good == request.good && steps > 0 && !request.check_ends {
        channel.events.warn(
            "the command passed on no night that was tried; `--check-ends` shows whether it passes on the good one",
        );
    }
    skipped.retain(|night| good < *night && *night < bad);
    skipped.sort();
    let commit = |night| on(night).and_then(|file| file.commit.clone());
    Ok(Bisection {
        last_good: good,
        first_bad: bad,
        good_commit: commit(good),
        bad_commit: commit(bad),
        skipped,
        commits: changes_between(channel, &search.snapshot, good, bad)?,
        steps,
    })
}

impl Search<'_> {
    fn run(&self, command: Command, said: &mut Vec<u8>) -> Result<Exit, Error> {
        let program = command.get_program().to_string_lossy().into_owned();
        match process::run(
            command,
            Stdio::null(),
            None,
            &Limit::new(PATIENCE, self.cancel),
            &mut |bytes| {
                said.extend(bytes.iter().take((1 << 20) - said.len()));
            },
        ) {
            Ok(Exit::Cancelled) => Err(Error::Io(std::io::ErrorKind::Interrupted.into())),
            other => other.map_err(|error| {
                choice(
                    format!("cannot start `{program}`: {error}"),
                    "check its name and `PATH`",
                )
            }),
        }
    }

    /// Whether the night is good. `None` if it cannot be judged.
    fn judge(&self, file: &Listed) -> Result<Option<bool>, Error> {
        let (scratch, events) = (tempfile::tempdir()?, &self.channel.events);
        let (path, mut said) = (
            fetch(
                self.channel,
                file,
                &scratch.path().join("files"),
                self.cancel,
            )?,
            Vec::new(),
        );
        let root = if file.name.is_wheel() {
            scratch.path().join("venv")
        } else {
            unpack(&path, &file.name)?
        };
        let programs = root.join(if cfg!(windows) && file.name.is_wheel() {
            "Scripts"
        } else {
            "bin"
        });
        if file.name.is_wheel() && !self.install(file, &path, &root, &programs, &mut said)? {
            events.warn(format!(
                "{} cannot be installed, and is skipped:\n{}",
                file.date,
                String::from_utf8_lossy(&said).trim()
            ));
            return Ok(None);
        }
        let before = |variable: &str, first: PathBuf| {
            let rest = std::env::var_os(variable);
            std::env::join_paths(
                [first]
                    .into_iter()
                    .chain(rest.iter().flat_map(std::env::split_paths)),
            )
            .map_err(std::io::Error::other)
        };
        let search_path = before("PATH", programs)?;
        let [program, arguments @ ..] = self.request.command else {
            return Err(choice("there is no command", "give one after `--`"));
        };
        let mut command = Command::new(
            which::which_in(program, Some(&search_path), ".").unwrap_or_else(|_| program.into()),
        );
        command
            .args(arguments)
            .env("PATH", search_path)
            .env("NIGHTLY_DATE", file.date.to_string())
            .env("NIGHTLY_DIR", &root);
        if file.name.is_wheel() {
            command.env("VIRTUAL_ENV", &root);
        } else {
            for variable in ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"] {
                command.env(variable, before(variable, root.join("lib"))?);
            }
        }
        said.clear();
        let exit = self.run(command, &mut said)?;
        events.detail(String::from_utf8_lossy(&said).trim());
        let verdict = (exit != SKIP).then_some(exit.is_success());
        events.note(format!(
            "{} is {}",
            file.date,
            verdict.map_or("skipped", |good| if good { "good" } else { "bad" })
        ));
        Ok(verdict)
    }

    /// The wheels that this one pins come from its own night, and the rest from pip's usual index.
    fn install(
        &self,
        file: &Listed,
        path: &Path,
        root: &Path,
        programs: &Path,
        said: &mut Vec<u8>,
    ) -> Result<bool, Error> {
        let (manifest, folder) = (
            self.snapshot.listed_manifest(file.date)?,
            path.parent().unwrap_or(path),
        );
        let mut todo: Vec<_> = manifest
            .files
            .iter()
            .filter(|known| known.listed.name == file.name)
            .collect();
        while let Some(next) = todo.pop() {
            let suits = |other: &Listed| {
                self.request.wanted.machine.runs(other)
                    && Indexes::shows(file.variant.as_ref(), None, other.variant.as_ref())
            };
            for pinned in manifest.files.iter().filter(|other| {
                suits(&other.listed) && next.pins.iter().any(|pin| pin.matches(&other.listed.name))
            }) {
                if !folder.join(pinned.listed.name.to_string()).exists() {
                    fetch(self.channel, &pinned.listed, folder, self.cancel)?;
                    todo.push(pinned);
                }
            }
        }
        let python = self.request.python;
        let program = if python.starts_with(|c: char| c.is_ascii_digit()) {
            format!("python{python}")
        } else {
            python.to_owned()
        };
        let (mut create, mut install) =
            (Command::new(program), Command::new(programs.join("python")));
        create.args(["-m", "venv"]).arg(root);
        install
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "--find-links",
            ])
            .arg(folder)
            .arg(path);
        Ok(self.run(create, said)?.is_success() && self.run(install, said)?.is_success())
    }
}
