//! A bare repository in a temporary folder, into which the branch's tip is fetched and from which commits are pushed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nightwheel_core::process::{self, Captured, Limit};
use nightwheel_core::{BestEffort, Cancel, Timestamp, files};
use parking_lot::Mutex;
use sha1::{Digest, Sha1};
use tempfile::TempDir;

use crate::error::Error;
use crate::spool::Spool;

/// A stalled transfer ends much sooner.
const TIMEOUT: Duration = Duration::from_hours(1);
/// Tells nightwheel's commits from other people's.
const COMMITTER: &str = "nightwheel <nightwheel@invalid>";
/// The time of the first commit on a branch that nightwheel creates. It is fixed, so that the commit's id is too.
const ROOT_TIME: i64 = 946_684_800;
/// The ref that `fast-import` needs for its work.
const SCRATCH_REF: &str = "refs/scratch";

const FOLDER_PREFIX: &str = "nightwheel-branch-";
const LOCK_NAME: &str = "nightwheel.lock";

/// A file in a commit.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Blob {
    pub(super) id: String,
    pub(super) size: u64,
}

impl Blob {
    /// Returns what git will call these bytes.
    pub(super) fn of(spool: &Spool) -> io::Result<Self> {
        let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", spool.size));
        let mut reader = spool.reader();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(Self {
            id: hex::encode(hasher.finalize()),
            size: spool.size,
        })
    }
}

pub(super) struct Commit {
    pub(super) id: String,
    pub(super) tree: String,
    pub(super) parents: Vec<String>,
    pub(super) is_by_nightwheel: bool,
    pub(super) time: Timestamp,
}

/// The new contents of paths. `None` deletes one.
pub(super) type Edits = BTreeMap<String, Option<Spool>>;

pub(super) struct LocalRepository {
    /// `git cat-file --batch`. It is ended before the folder is deleted, which Windows insists on.
    reader: Mutex<Option<Child>>,
    /// Shows other runs that the folder is in use.
    _lock: File,
    folder: TempDir,
    remote: String,
    settings: Vec<(String, String)>,
}

fn cannot_run(error: impl std::fmt::Display) -> Error {
    Error::unsuitable(
        format!("cannot run git, which a store on GitHub needs: {error}"),
        "install git 2.31 or later, and check the free space in the temporary folder",
    )
}

/// Deletes the folders of runs that were killed.
fn delete_abandoned_folders() {
    for entry in std::fs::read_dir(std::env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        let folder = entry.path();
        // A run has taken its lock by the time that its folder has a `HEAD`.
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX)
            && folder.join("HEAD").is_file()
            && File::open(folder.join(LOCK_NAME)).is_ok_and(|lock| lock.try_lock_shared().is_ok())
        {
            std::fs::remove_dir_all(folder).best_effort("it may be another user's");
        }
    }
}

impl LocalRepository {
    /// `authorization` is the header for the requests to `remote`.
    pub(super) fn create(remote: String, authorization: Option<&str>) -> Result<Self, Error> {
        let mut settings = vec![
            ("credential.helper".to_owned(), String::new()),
            ("safe.bareRepository".to_owned(), "all".to_owned()),
            ("core.ignoreCase".to_owned(), "false".to_owned()),
            // The folder is temporary, so nothing in it has to survive a crash.
            ("core.fsync".to_owned(), "none".to_owned()),
        ];
        // The empty value drops any header that the user's own settings give.
        let headers = authorization
            .iter()
            .flat_map(|it| [String::new(), format!("Authorization: {it}")]);
        settings.extend(headers.map(|header| (format!("http.{remote}.extraHeader"), header)));
        delete_abandoned_folders();
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir()?;
        let lock = files::open_lock(&folder.path().join(LOCK_NAME))?;
        lock.lock()?;
        let repository = Self {
            reader: Mutex::default(),
            _lock: lock,
            folder,
            remote,
            settings,
        };
        let init = [
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--object-format=sha1",
        ];
        repository.run(&init, Stdio::null())?;
        Ok(repository)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = process::git(self.folder.path(), &self.settings);
        // A failed push is told apart by its message.
        command.args(arguments).env("LC_ALL", "C");
        command
    }

    fn capture(&self, arguments: &[&str], input: Stdio) -> Result<Captured, Error> {
        let limit = Limit::new(TIMEOUT, &Cancel::default());
        process::capture_with_input(self.command(arguments), input, &limit).map_err(cannot_run)
    }

    /// Runs a command that does not use the network.
    fn run(&self, arguments: &[&str], input: Stdio) -> Result<String, Error> {
        let captured = self.capture(arguments, input)?;
        if !captured.exit.is_success() {
            return Err(cannot_run(format!(
                "`git {}` {}: {}",
                arguments[0], captured.exit, captured.stderr
            )));
        }
        Ok(captured.stdout)
    }

    /// Fetches the tip of `branch`, with none of its history.
    pub(super) fn fetch(&self, branch: &str) -> Result<Commit, Error> {
        let refspec = format!("+{branch}:{branch}");
        let fetch = [
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            &self.remote,
            &refspec,
        ];
        let captured = self.capture(&fetch, Stdio::null())?;
        if !captured.exit.is_success() {
            return Err(Error::unreachable(branch, captured.stderr).transient());
        }
        self.commit(branch)
    }

    /// Returns what git has said if the push failed.
    pub(super) fn push(
        &self,
        options: &[&str],
        refspecs: &[&str],
    ) -> Result<Result<(), String>, Error> {
        let always = [
            "push",
            "--quiet",
            "--no-verify",
            "--no-signed",
            "--no-follow-tags",
        ];
        let arguments = [&always, options, &[&self.remote], refspecs].concat();
        let captured = self.capture(&arguments, Stdio::null())?;
        Ok(if captured.exit.is_success() {
            Ok(())
        } else {
            Err(captured.stderr)
        })
    }

    /// Notes that the server has `commit` on `branch`, so that the next fetch brings only what differs from it.
    pub(super) fn note_pushed(&self, branch: &str, commit: &str) -> Result<(), Error> {
        self.run(&["update-ref", branch, commit], Stdio::null())
            .map(drop)
    }

    /// Returns the id and the bytes of an object.
    pub(super) fn read(&self, name: &str) -> Result<(String, Spool), Error> {
        let mut reader = self.reader.lock();
        let mut child = if let Some(child) = reader.take() {
            child
        } else {
            let mut command = self.command(&["cat-file", "--batch"]);
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null());
            command.spawn().map_err(cannot_run)?
        };
        let result = ask_for_object(&mut child, name);
        if result.is_ok() {
            *reader = Some(child);
        } else {
            end(child);
        }
        result.map_err(|error| cannot_run(error).transient())
    }

    pub(super) fn commit(&self, name: &str) -> Result<Commit, Error> {
        let (id, bytes) = self.read(name)?;
        let text = String::from_utf8_lossy(&bytes.to_vec()?).into_owned();
        let fields = |name: &'static str| {
            let headers = text.lines().take_while(|line| !line.is_empty());
            headers.filter_map(move |line| line.strip_prefix(name))
        };
        let committer = fields("committer ").next().unwrap_or_default();
        let seconds = committer.rsplit(' ').nth(1).and_then(|it| it.parse().ok());
        Ok(Commit {
            id,
            tree: fields("tree ").collect(),
            parents: fields("parent ").map(str::to_owned).collect(),
            is_by_nightwheel: committer.starts_with(COMMITTER),
            time: seconds
                .and_then(Timestamp::from_timestamp_secs)
                .unwrap_or_default(),
        })
    }

    /// Returns all files of a commit by their paths. A submodule counts as an empty file.
    pub(super) fn files(&self, commit: &Commit) -> Result<BTreeMap<String, Blob>, Error> {
        let listing = self.run(&["ls-tree", "-r", "-l", "-z", &commit.tree], Stdio::null())?;
        let parse = |entry: &str| {
            let (fields, path) = entry.split_once('\t')?;
            let mut fields = fields.split_whitespace().skip(2);
            let (id, size) = (
                fields.next()?.to_owned(),
                fields.next()?.parse().unwrap_or(0),
            );
            Some((path.to_owned(), Blob { id, size }))
        };
        Ok(listing.split('\0').filter_map(parse).collect())
    }

    /// Makes the first commit of a branch that is nightwheel's own. All that it holds turns Jekyll off.
    pub(super) fn make_root(&self) -> Result<Commit, Error> {
        let edits = Edits::from([(".nojekyll".to_owned(), Some(Vec::new().into()))]);
        self.import("Start a branch for nightly builds", ROOT_TIME, None, &edits)
    }

    /// Makes a commit on `parent` that has the files of `base`, as `edits` change them.
    pub(super) fn make_commit(
        &self,
        parent: &str,
        base: &Commit,
        edits: &Edits,
    ) -> Result<Commit, Error> {
        let now = chrono::Utc::now().timestamp();
        self.import(
            "Update the nightly builds",
            now,
            Some((parent, &base.tree)),
            edits,
        )
    }

    /// See <https://git-scm.com/docs/git-fast-import>.
    fn import(
        &self,
        message: &str,
        time: i64,
        parent_and_tree: Option<(&str, &str)>,
        edits: &Edits,
    ) -> Result<Commit, Error> {
        let mut file = tempfile::tempfile()?;
        let mut out = BufWriter::new(&mut file);
        writeln!(out, "reset {SCRATCH_REF}\ncommit {SCRATCH_REF}\nmark :1")?;
        writeln!(
            out,
            "committer {COMMITTER} {time} +0000\ndata <<END\n{message}\nEND"
        )?;
        if let Some((parent, tree)) = parent_and_tree {
            writeln!(out, "from {parent}\nM 040000 {tree} \"\"")?;
        }
        for (path, contents) in edits {
            // A key has no backslash and no control character.
            let path = format!("\"{}\"", path.replace('"', "\\\""));
            match contents {
                Some(spool) => {
                    writeln!(out, "M 100644 inline {path}\ndata {}", spool.size)?;
                    io::copy(&mut spool.reader(), &mut out)?;
                    writeln!(out)?;
                }
                None => writeln!(out, "D {path}")?,
            }
        }
        writeln!(out, "\nget-mark :1\ndone")?;
        out.flush()?;
        drop(out);
        file.rewind()?;
        let id = self.run(
            &["fast-import", "--quiet", "--force", "--done"],
            file.into(),
        )?;
        self.commit(id.trim())
    }
}

/// Sends one request to `git cat-file --batch`, and reads its answer: `ID TYPE SIZE`, the bytes, and a line break.
fn ask_for_object(child: &mut Child, name: &str) -> io::Result<(String, Spool)> {
    let (Some(input), Some(output)) = (&mut child.stdin, &mut child.stdout) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    input.write_all(format!("{name}\n").as_bytes())?;
    let mut output = BufReader::new(output);
    let mut header = String::new();
    output.read_line(&mut header)?;
    let unexpected = || io::Error::other(format!("`git cat-file` answered `{}`", header.trim()));
    let [id, _, size] = Vec::from_iter(header.split_whitespace())[..] else {
        return Err(unexpected());
    };
    let size = size.parse().map_err(|_| unexpected())?;
    let spool = Spool::fill(|out| io::copy(&mut output.by_ref().take(size), out).map(drop))?;
    output.read_exact(&mut [0])?;
    Ok((id.to_owned(), spool))
}

fn end(mut child: Child) {
    // It exits when both of its pipes are closed, and `wait` closes the other.
    child.stdout = None;
    child.wait().best_effort("it has nothing left to do");
}

impl Drop for LocalRepository {
    fn drop(&mut self) {
        if let Some(child) = self.reader.get_mut().take() {
            end(child);
        }
    }
}
