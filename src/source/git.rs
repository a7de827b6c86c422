//! A source that is a git repository. Each repository, submodules included, has one cached mirror that all jobs share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Cache, Error};
use crate::model::{BestEffort, Cancel, Change, Digest, Revision, Timestamp};
use crate::project::SourceSettings;
use crate::support::http::IDLE_TIMEOUT;
use crate::support::process::{self, Captured, Exit, Limit};

const PATIENCE: Duration = Duration::from_hours(2);
/// For a question that only leads to advice.
const GLANCE: Duration = Duration::from_secs(10);
const MAX_FETCH_TRIES: u32 = 3;
/// Gives up on an ssh server that has been silent for about as long as `IDLE_TIMEOUT`.
const SSH: &str = "ssh -o ConnectTimeout=45 -o ServerAliveInterval=15 -o ServerAliveCountMax=2";
const MOST_CHANGES: usize = 200;
const DEEPEST_SUBMODULE: u8 = 16;

/// Hides the user and password of any URL in `text`.
fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| match part.split_once('@') {
        Some((user, rest)) if !user.contains(['/', ' ', '\n']) => rest,
        _ => part,
    });
    [first]
        .into_iter()
        .chain(rest)
        .collect::<Vec<_>>()
        .join("://")
}

fn git(folder: &Path, arguments: &[&str], cancel: &Cancel) -> Result<String, Error> {
    git_within(folder, arguments, &Limit::new(PATIENCE, cancel))
}

fn git_within(folder: &Path, arguments: &[&str], limit: &Limit) -> Result<String, Error> {
    output_of(arguments, run(folder, arguments, limit)?)
}

/// For a command that exits with 1 when it finds nothing. Any other failure is an error.
fn git_lookup(folder: &Path, arguments: &[&str], cancel: &Cancel) -> Result<Option<String>, Error> {
    match run(folder, arguments, &Limit::new(PATIENCE, cancel))? {
        Captured {
            exit: Exit::Code(1),
            ..
        } => Ok(None),
        captured => output_of(arguments, captured).map(Some),
    }
}

fn failed(arguments: &[&str], output: &str) -> Error {
    let command = arguments
        .iter()
        .find(|word| !word.starts_with('-') && !word.contains('='));
    Error::Git {
        command: command.copied().unwrap_or_default().to_owned(),
        output: without_credentials(output),
    }
}

fn output_of(arguments: &[&str], captured: Captured) -> Result<String, Error> {
    match captured {
        Captured {
            exit: Exit::Code(0),
            stdout,
            ..
        } => Ok(stdout.trim_end().to_owned()),
        Captured { exit, stderr, .. } if stderr.is_empty() => {
            Err(failed(arguments, &format!("it {exit}")))
        }
        Captured { stderr, .. } => Err(failed(arguments, &stderr)),
    }
}

fn run(folder: &Path, arguments: &[&str], limit: &Limit) -> Result<Captured, Error> {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .args([
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
            "-c",
            "core.longpaths=true",
        ])
        .args([
            "-c",
            "http.lowSpeedLimit=1",
            "-c",
            &format!("http.lowSpeedTime={}", IDLE_TIMEOUT.as_secs()),
        ])
        .args(arguments);
    command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_LFS_SKIP_SMUDGE", "1");
    // The work folder is often inside another repository, and a hook or CI may have pointed git at that.
    command.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder));
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    process::capture(command, limit)
        .map_err(|error| failed(arguments, &format!("cannot run git: {error}")))
}

pub(super) fn apply(patch: &Path, folder: &Path, cancel: &Cancel) -> Result<(), Error> {
    let name = patch
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let Err(error) = git(
        folder,
        &["apply", "--whitespace=nowarn", &patch.to_string_lossy()],
        cancel,
    ) else {
        return Ok(());
    };
    // A patch that was checked out on Windows has gained CRLF.
    let text = fs_err::read(patch)?;
    let lines = text
        .strip_prefix(b"\xef\xbb\xbf")
        .unwrap_or(&text)
        .split_inclusive(|byte| *byte == b'\n');
    let plain: Vec<u8> = lines
        .flat_map(|line| {
            line.strip_suffix(b"\r\n")
                .map_or_else(|| line.to_vec(), |line| [line, b"\n"].concat())
        })
        .collect();
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs_err::write(copy.path(), plain)?;
    git(
        folder,
        &[
            "apply",
            "--whitespace=nowarn",
            &copy.path().to_string_lossy(),
        ],
        cancel,
    )
    .map(drop)
    .map_err(|_| match error {
        Error::Git { output, .. } => Error::Patch {
            patch: name,
            output,
        },
        other => other,
    })
}

pub(super) struct Mirror {
    url: String,
    path: PathBuf,
    /// A folder that exists, for the commands that need no repository.
    base: PathBuf,
    cache: Cache,
}

impl Mirror {
    /// A relative path is from `base`.
    pub(super) fn new(url: &str, base: &Path, cache: &Cache) -> Self {
        // What is no path on this machine is a URL.
        let local = base.join(url).canonicalize().ok().map(|path| {
            path.to_string_lossy()
                .trim_start_matches(r"\\?\")
                .to_owned()
        });
        let url = local.unwrap_or_else(|| {
            if url.contains(':') {
                url.to_owned()
            } else {
                base.join(url).to_string_lossy().into_owned()
            }
        });
        Self {
            path: cache.work.join("mirrors").join(format!(
                "{}.git",
                Digest::of(without_credentials(&url)).short()
            )),
            url,
            base: base.to_owned(),
            cache: cache.clone(),
        }
    }

    /// A path on this machine means nothing to a reader of the channel.
    pub(super) fn public_url(&self) -> Option<String> {
        (!Path::new(&self.url).is_absolute() && !self.url.starts_with("file:"))
            .then(|| without_credentials(&self.url))
    }

    fn git(&self, arguments: &[&str]) -> Result<String, Error> {
        git(&self.path, arguments, &self.cache.cancel)
    }

    /// Held while the mirror is written.
    fn lock(&self) -> Result<std::fs::File, Error> {
        fs_err::create_dir_all(&self.path)?;
        let lock = fs_err::File::create(self.path.with_extension("lock"))?.into_file();
        while let Err(error) = lock.try_lock() {
            let is_held = matches!(error, std::fs::TryLockError::WouldBlock);
            if !is_held || !self.cache.cancel.wait(Duration::from_millis(10)) {
                return Err(std::io::Error::from(error).into());
            }
        }
        self.git(&["init", "--quiet", "--bare", "."])?;
        // Nobody else writes now, so git's own locks were left by a run that was killed.
        for entry in walkdir::WalkDir::new(&self.path)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "objects")
        {
            let entry = entry.map_err(std::io::Error::from)?;
            if entry.path().extension().is_some_and(|end| end == "lock") {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(lock)
    }

    fn fetch(&self, references: &[&str]) -> Result<(), Error> {
        let options = [
            "fetch",
            "--quiet",
            "--force",
            "--prune",
            "--update-shallow",
            "--end-of-options",
            &self.url,
        ];
        let ssh = self.ssh_setting()?;
        let arguments: Vec<&str> = ssh
            .iter()
            .flat_map(|ssh| ["-c", ssh])
            .chain(options)
            .chain(references.iter().copied())
            .collect();
        let mut tries = 0;
        loop {
            let start = Instant::now();
            tries += 1;
            match self.git(&arguments) {
                // A refusal comes at once. A failure after this long is a connection that went silent or broke.
                Err(_) if start.elapsed() > IDLE_TIMEOUT / 2 && tries < MAX_FETCH_TRIES => {}
                result => return result.map(drop),
            }
        }
    }

    /// The setting that gives ssh its timeouts, unless the user has chosen how git runs ssh.
    fn ssh_setting(&self) -> Result<Option<String>, Error> {
        let is_chosen = self.public_url().is_none()
            || std::env::var_os("GIT_SSH").is_some()
            || git_lookup(
                &self.path,
                &["config", "--get", "core.sshCommand"],
                &self.cache.cancel,
            )?
            .is_some();
        Ok((!is_chosen).then(|| format!("core.sshCommand={SSH}")))
    }

    /// Fetches one reference that the server may not have, and returns its commit.
    fn fetch_one(&self, reference: &str, local: &str) -> Result<Option<String>, Error> {
        let Err(error) = self.fetch(&[&format!("+{reference}:{local}")]) else {
            return self.parse(local);
        };
        match self.glance(reference) {
            // The server answers, and has no such thing.
            Err(Error::NoRevision { .. }) => Ok(None),
            _ => Err(error),
        }
    }

    fn update(&self) -> Result<(), Error> {
        self.fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])
    }

    fn parse(&self, revision: &str) -> Result<Option<String>, Error> {
        let arguments = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ];
        git_lookup(&self.path, &arguments, &self.cache.cancel)
    }

    fn missing(&self, revision: &str) -> Error {
        Error::NoRevision {
            url: without_credentials(&self.url),
            revision: revision.to_owned(),
        }
    }

    pub(super) fn head(&self, branch: Option<&str>) -> Result<String, Error> {
        self.find(&branch.map_or_else(|| "HEAD".into(), |branch| format!("refs/heads/{branch}")))
    }

    /// Where a branch or tag is on the server now. It fetches nothing, and soon gives up.
    pub(super) fn glance(&self, reference: &str) -> Result<String, Error> {
        let (arguments, limit) = (
            ["ls-remote", "--end-of-options", &self.url, reference],
            Limit::new(GLANCE, &self.cache.cancel),
        );
        let listing = git_within(&self.base, &arguments, &limit)?;
        let commit = listing
            .lines()
            .find_map(|line| line.strip_suffix(reference)?.strip_suffix('\t'));
        commit
            .map(str::to_owned)
            .ok_or_else(|| self.missing(reference))
    }

    /// A full hash that the mirror has needs no network, so a pinned night goes on when the server is down.
    pub(super) fn find(&self, revision: &str) -> Result<String, Error> {
        let _lock = self.lock()?;
        let is_hash = revision.len() >= 40 && revision.parse::<Revision>().is_ok();
        if let Some(commit) = self.parse(revision)?.filter(|_| is_hash) {
            return Ok(commit);
        }
        self.update()?;
        if let Some(steps) = revision
            .strip_prefix("HEAD")
            .filter(|steps| steps.is_empty() || steps.starts_with(['~', '^']))
        {
            let head = self
                .fetch_one("HEAD", "refs/nightwheel/head")?
                .ok_or_else(|| self.missing(revision))?;
            return self
                .parse(&format!("{head}{steps}"))?
                .ok_or_else(|| self.missing(revision));
        }
        match self.parse(revision)? {
            Some(commit) => Ok(commit),
            // A pull request's commit is on no branch.
            None => self
                .fetch_one(revision, "refs/nightwheel/named")?
                .ok_or_else(|| self.missing(revision)),
        }
    }

    pub(super) fn last_before(&self, head: &str, time: Timestamp) -> Result<String, Error> {
        let commit = self.git(&[
            "rev-list",
            "-1",
            "--first-parent",
            &format!("--min-age={}", time.timestamp() - 1),
            head,
        ])?;
        if commit.is_empty() {
            Err(Error::TooEarly {
                url: without_credentials(&self.url),
                time,
            })
        } else {
            Ok(commit)
        }
    }

    pub(super) fn time_of(&self, commit: &str) -> Result<Timestamp, Error> {
        let seconds = self.git(&["log", "-1", "--no-show-signature", "--format=%ct", commit])?;
        let time = seconds
            .parse()
            .ok()
            .and_then(|seconds| Timestamp::from_timestamp(seconds, 0));
        time.ok_or_else(|| {
            failed(
                &["log"],
                &format!("it gives `{seconds}` as the time of {commit}"),
            )
        })
    }

    /// The newest commits of the range, and how many more it has.
    pub(super) fn changes(
        &self,
        from: &Revision,
        to: &Revision,
    ) -> Result<(Vec<Change>, usize), Error> {
        if let Revision::Commit(commit) = from
            && self.parse(commit)?.is_none()
        {
            // After a forced push it is on no branch, but the server may still have it.
            self.find(commit)?;
        }
        let log = self.git(&[
            "log",
            "--first-parent",
            "--no-show-signature",
            "--format=%H%x00%an%x00%s",
            &format!("{from}..{to}"),
            "--",
        ])?;
        let change = |line: &str| {
            let mut fields = line
                .split('\0')
                .map(|field| field.chars().take(200).collect::<String>());
            Some(Change {
                commit: fields.next()?.parse().ok()?,
                author: fields.next()?,
                subject: fields.next()?,
            })
        };
        Ok((
            log.lines().filter_map(change).take(MOST_CHANGES).collect(),
            log.lines().count().saturating_sub(MOST_CHANGES),
        ))
    }

    /// The copy's objects are hard links, so it costs little and also works in a container or on another host.
    pub(super) fn check_out(
        &self,
        commit: &str,
        target: &Path,
        settings: &SourceSettings,
        depth: u8,
    ) -> Result<(), Error> {
        let here = |arguments: &[&str]| git(target, arguments, &self.cache.cancel);
        fs_err::create_dir_all(target)?;
        let lock = self.lock()?;
        // A shallow mirror is cloned by its branches and tags, and the commit may be on none.
        self.git(&["update-ref", "refs/heads/nightwheel-pin", commit])?;
        here(&[
            "clone",
            "--quiet",
            "--no-checkout",
            "--config",
            "core.autocrlf=false",
            &self.path.to_string_lossy(),
            ".",
        ])?;
        drop(lock);
        here(&[
            "remote",
            "set-url",
            "origin",
            "--",
            &without_credentials(&self.url),
        ])?;
        here(&["checkout", "--quiet", "--detach", commit])?;
        if settings.lfs {
            let _lock = self.lock()?;
            here(&["lfs", "install", "--local", "--skip-smudge"])?;
            here(&[
                "config",
                "lfs.storage",
                &self.path.join("lfs").to_string_lossy(),
            ])?;
            here(&["remote", "set-url", "origin", "--", &self.url])?;
            let pulled = here(&["lfs", "pull"]);
            here(&[
                "remote",
                "set-url",
                "origin",
                "--",
                &without_credentials(&self.url),
            ])?;
            pulled?;
        }
        if !settings.submodules || !target.join(".gitmodules").is_file() {
            return Ok(());
        }
        if depth == DEEPEST_SUBMODULE {
            return Err(failed(
                &["submodule"],
                &format!("they are nested deeper than the limit of {DEEPEST_SUBMODULE}"),
            ));
        }
        here(&["submodule", "--quiet", "init"])?;
        let list_paths = [
            "config",
            "--null",
            "--file",
            ".gitmodules",
            "--get-regexp",
            r"^submodule\..*\.path$",
        ];
        let paths = git_lookup(target, &list_paths, &self.cache.cancel)?.unwrap_or_default();
        for (key, path) in paths.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let entry = here(&["ls-tree", "HEAD", "--", path])?;
            let Some(pinned) = entry
                .strip_prefix("160000 commit ")
                .and_then(|rest| rest.split('\t').next())
            else {
                continue;
            };
            let url = here(&[
                "config",
                "--get",
                &format!("{}url", key.trim_end_matches("path")),
            ])?;
            let mirror = Self::new(&self.with_own_credentials(&url), target, &self.cache);
            // As git does: a remote repository may not name a path on this machine.
            if mirror.public_url().is_none() && self.public_url().is_some() {
                return Err(Error::Git {
                    command: "submodule".into(),
                    output: format!("`{path}` names a local path, `{url}`"),
                });
            }
            mirror.check_out(
                &mirror.find(pinned)?,
                &target.join(path),
                settings,
                depth + 1,
            )?;
        }
        Ok(())
    }

    /// A submodule on the same server gets the credentials that the checkout was not told.
    fn with_own_credentials(&self, url: &str) -> String {
        let (Ok(own), Ok(mut other)) = (url::Url::parse(&self.url), url::Url::parse(url)) else {
            return url.to_owned();
        };
        if own.scheme() == other.scheme()
            && (own.host(), own.port()) == (other.host(), other.port())
            && other.username().is_empty()
        {
            other
                .set_username(own.username())
                .and_then(|()| other.set_password(own.password()))
                .map_err(|()| "no host")
                .best_effort("such a URL needs no credentials");
        }
        other.into()
    }
}
