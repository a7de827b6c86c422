//! A temporary folder in which a test writes configs and runs commands.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::output::Output;
use super::process::Process;
use super::programs::{ROOT, offline_command, search_path};
use super::web::{free_port, wait_for_port};

/// The part of a recipe that packs the folder `out` as a pure wheel named `pkg`.
pub(crate) const PURE_WHEEL: &str = r#"
[[wheel]]
name = "pkg"
dir = "out"
"#;

/// A recipe that builds nothing, and publishes its own folder as an archive.
pub(crate) const ARCHIVE_RECIPE: &str = r#"
version = "1"

[[archive]]
dir = "."
"#;

/// A recipe whose build succeeds and which publishes nothing.
pub(crate) const EMPTY_BUILD: &str = "build.run = 'true'";

/// A temporary folder. Commands run in it with `nightwheel` on `PATH` and the repository in `REPO`.
pub(crate) struct Project {
    _folder: tempfile::TempDir,
    pub(crate) root: PathBuf,
}

/// A running `nightwheel serve`.
pub(crate) struct Server {
    _process: Process,
    pub(crate) url: String,
}

impl Project {
    /// Returns a folder with nothing in it.
    pub(crate) fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().to_owned(),
            _folder: folder,
        }
    }

    /// Returns a project whose store is the folder `public`.
    ///
    /// `more_config` is the rest of `publish.toml`. It starts inside the `[store]` table.
    pub(crate) fn new(more_config: &str) -> Self {
        Self::with_config(&format!(
            r#"default_variant = "cpu"
            [store]
            url = "public"
            {more_config}"#
        ))
    }

    /// Returns a project with exactly this `publish.toml`.
    pub(crate) fn with_config(config: &str) -> Self {
        let project = Self::empty();
        project.write("publish.toml", config);
        project
    }

    /// Adds or replaces a recipe. `ROOT` in its text stands for the project's folder.
    pub(crate) fn recipe(self, name: &str, text: &str) -> Self {
        let text = text.replace("ROOT", self.root.to_str().unwrap());
        self.write(&format!("recipes/{name}/recipe.toml"), text);
        self
    }

    /// Writes a file, and creates the folders above it.
    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, bytes).unwrap();
    }

    /// Adds a line to the end of a file.
    #[track_caller]
    pub(crate) fn append(&self, path: &str, line: &str) {
        self.write(path, format!("{}\n{line}\n", self.read(path)));
    }

    /// Replaces the first `old` in a file, which must contain it.
    #[track_caller]
    pub(crate) fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "no `{old}` in {path}:\n{text}");
        self.write(path, text.replacen(old, new, 1));
    }

    #[track_caller]
    pub(crate) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.root.join(path)).unwrap()
    }

    #[track_caller]
    pub(crate) fn read_bytes(&self, path: &str) -> Vec<u8> {
        fs_err::read(self.root.join(path)).unwrap()
    }

    /// Reads a JSON file.
    #[track_caller]
    pub(crate) fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// Counts a file's lines; a missing file has none. Steps append to a file to count their runs.
    pub(crate) fn count_lines(&self, path: &str) -> usize {
        let text = std::fs::read_to_string(self.root.join(path)).unwrap_or_default();
        text.lines().count()
    }

    /// Returns a job's record from a night's manifest.
    #[track_caller]
    pub(crate) fn job(&self, date: &str, id: &str) -> Value {
        let manifest = self.json(&format!("public/nights/{date}/manifest.json"));
        let jobs = manifest["jobs"].as_array().unwrap();
        jobs.iter().find(|job| job["id"] == id).unwrap().clone()
    }

    fn bash(&self, script: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_nightwheel"));
        let path = format!("{}:{}", binary.parent().unwrap().display(), search_path());
        let mut command = offline_command("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(&self.root)
            .env("PATH", path)
            .env("XDG_STATE_HOME", self.root.join(".state"))
            .env("REPO", ROOT);
        command
    }

    /// Runs a bash script, which stops at its first failing command.
    pub(crate) fn try_sh(&self, script: &str) -> Output {
        // nextest shows this if the test fails, so a test that timed out says which script hung.
        #[expect(clippy::print_stderr)]
        {
            eprintln!("$ {}", script.trim());
        }
        let output = self.bash(script).output().unwrap();
        Output {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs a bash script, and expects it to succeed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> Output {
        self.try_sh(script).exits(0)
    }

    /// Runs `nightwheel ARGUMENTS` in bash, and expects the exit code `code`.
    #[track_caller]
    pub(crate) fn nw(&self, code: i32, arguments: &str) -> Output {
        self.try_sh(&format!("nightwheel {arguments}")).exits(code)
    }

    /// Starts one program in the background, and appends its output to the file `log`.
    pub(crate) fn spawn(&self, command_line: &str) -> Process {
        let script = format!("exec {command_line} >>log 2>&1");
        Process(self.bash(&script).spawn().unwrap())
    }

    /// Starts `nightwheel serve OPTIONS`, and waits until it listens.
    pub(crate) fn serve(&self, options: &str) -> Server {
        let port = free_port();
        let process = self.spawn(&format!("nightwheel serve --listen {port} {options}"));
        wait_for_port(port);
        Server {
            _process: process,
            url: format!("http://127.0.0.1:{port}"),
        }
    }

    /// Commits all that is in the folder `repo`, dated `time`, and returns the commit's hash.
    pub(crate) fn commit(&self, repo: &str, time: &str, subject: &str) -> String {
        self.write(".subject", subject);
        let output = self.sh(&format!(
            r#"
            subject=$PWD/.subject
            cd {repo}
            git init -qb main
            git add -A
            GIT_COMMITTER_DATE={time} git commit -q --allow-empty -F "$subject"
            git rev-parse HEAD
            "#
        ));
        output.out.trim().to_owned()
    }

    /// Returns a file's digest, according to `sha256sum`.
    pub(crate) fn sha256(&self, path: &str) -> String {
        self.sh(&format!("sha256sum {path}")).out[..64].to_owned()
    }

    /// Lists the digest of every file below a folder, to show later that nothing changed.
    pub(crate) fn fingerprint(&self, folder: &str) -> String {
        let script =
            format!("[ ! -e {folder} ] || find {folder} -type f -exec sha256sum {{}} + | sort");
        self.sh(&script).out
    }
}
