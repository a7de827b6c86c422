pub(crate) mod invariants;
pub(crate) mod memory;
pub(crate) mod scripted_s3;
pub(crate) mod servers;
pub(crate) mod wheels;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Ends the test as skipped if a program is missing. In CI that is a failure.
macro_rules! need {
    ($($program:expr),+) => {
        if !$crate::support::have(&[$($program),+]) {
            return;
        }
    };
}

fn search_path() -> String {
    format!(
        "{ROOT}/.tools/venv/bin:{ROOT}/.tools/bin:{}:/usr/sbin",
        std::env::var("PATH").unwrap()
    )
}

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    which::which_in(program, Some(search_path()), ROOT)
        .ok()
        .or_else(|| {
            Some(Path::new(ROOT).join(program))
                .filter(|path| program.contains('/') && path.exists())
        })
}

pub(crate) fn have(programs: &[&str]) -> bool {
    let Some(missing) = programs.iter().find(|program| find(program).is_none()) else {
        return true;
    };
    assert!(
        std::env::var_os("CI").is_none(),
        "`{missing}` is missing, and CI skips no test"
    );
    // Past the test runner's capture, so that it is seen.
    let line = format!(
        "SKIPPED {}: `{missing}` is missing\n",
        std::thread::current().name().unwrap_or("a test")
    );
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    false
}

/// The quick number, or with `scripts/soak` the long one.
pub(crate) fn scale(quick: u64, long: u64) -> u64 {
    if std::env::var_os("SOAK").is_some() {
        long
    } else {
        quick
    }
}

/// A command that can reach nothing but loopback.
pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .stdin(Stdio::null())
        .env("PATH", search_path());
    command.envs(
        ["HOME", "CARGO_HOME", "RUSTUP_HOME", "TMPDIR"]
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command.envs([
        ("LANG", "C.UTF-8"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "testkey"),
        ("AWS_SECRET_ACCESS_KEY", "testsecret"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
        ("PIP_INDEX_URL", "http://127.0.0.1:9"),
        ("PIP_CONFIG_FILE", "/dev/null"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("PIP_NO_CACHE_DIR", "1"),
        ("UV_INDEX_URL", "http://127.0.0.1:9"),
        ("UV_NO_CACHE", "1"),
        ("UV_PYTHON_DOWNLOADS", "never"),
        ("CARGO_NET_OFFLINE", "true"),
        ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
        ("POWERSHELL_UPDATECHECK", "Off"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_AUTHOR_NAME", "Test"),
        ("GIT_AUTHOR_EMAIL", "test@example.org"),
        ("GIT_COMMITTER_NAME", "Test"),
        ("GIT_COMMITTER_EMAIL", "test@example.org"),
    ]);
    command.env("ZIG_GLOBAL_CACHE_DIR", format!("{ROOT}/.tools/zig-cache"));
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert!(
            self.code == code && !self.err.contains("panicked"),
            "exit {}, not {code}\n{}\n{}",
            self.code,
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no `{text}` in\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    /// Expects `text` on standard output.
    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(
            self.out.contains(text),
            "no `{text}` on standard output:\n{}\nstandard error:\n{}",
            self.out,
            self.err
        );
        self
    }

    /// Expects `text` on standard error.
    #[track_caller]
    pub(crate) fn warns(self, text: &str) -> Self {
        assert!(
            self.err.contains(text),
            "no `{text}` on standard error:\n{}\nstandard output:\n{}",
            self.err,
            self.out
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.out, self.err))
    }
}

/// A process that ends with the test.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    /// Sends SIGTERM.
    pub(crate) fn signal(&self) {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        )
        .unwrap();
    }

    pub(crate) fn terminate(&mut self) -> Option<i32> {
        self.signal();
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(150),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

/// A folder with a config, in which `nightwheel` is on `PATH`.
pub(crate) struct Project {
    _folder: tempfile::TempDir,
    pub(crate) root: PathBuf,
}

/// A recipe's end, for a pure wheel named `pkg` of all that is in the folder `out`.
pub(crate) const PURE: &str = "[[wheel]]\nname = \"pkg\"\ndir = \"out\"\n";

impl Project {
    pub(crate) fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().to_owned(),
            _folder: folder,
        }
    }

    /// `more` goes on after the `[store]` table's `url`.
    pub(crate) fn new(more: &str) -> Self {
        let project = Self::empty();
        project.write(
            "publish.toml",
            format!("default_variant = \"cpu\"\n[store]\nurl = \"public\"\n{more}"),
        );
        project
    }

    pub(crate) fn recipe(self, name: &str, text: &str) -> Self {
        self.write(
            &format!("recipes/{name}/recipe.toml"),
            text.replace("ROOT", self.root.to_str().unwrap()),
        );
        self
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.root.join(path), bytes).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.root.join(path)).unwrap()
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub(crate) fn lines(&self, path: &str) -> usize {
        std::fs::read_to_string(self.root.join(path))
            .unwrap_or_default()
            .lines()
            .count()
    }

    #[track_caller]
    pub(crate) fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    #[track_caller]
    pub(crate) fn job(&self, date: &str, id: &str) -> Value {
        self.json(&format!("public/nights/{date}/manifest.json"))["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|job| job["id"] == id)
            .unwrap()
            .clone()
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_nightwheel"))
            .parent()
            .unwrap();
        let mut command = command("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(&self.root)
            .env("PATH", format!("{}:{}", binary.display(), search_path()))
            .env("XDG_STATE_HOME", self.root.join(".state"))
            .env("REPO", ROOT);
        command
    }

    pub(crate) fn try_sh(&self, script: &str) -> Ran {
        let output = self.shell(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> Ran {
        self.try_sh(script).exits(0)
    }

    /// Runs `nightwheel ARGUMENTS` and checks its exit code.
    #[track_caller]
    pub(crate) fn nw(&self, code: i32, arguments: &str) -> Ran {
        self.try_sh(&format!("nightwheel {arguments}")).exits(code)
    }

    /// Starts one program, with its output in the file `log`.
    pub(crate) fn start(&self, line: &str, log: &str) -> Running {
        Running(
            self.shell(&format!("exec {line} >>{log} 2>&1"))
                .spawn()
                .unwrap(),
        )
    }

    /// Commits the folder `repo` at a time, and gives the hash.
    pub(crate) fn commit(&self, repo: &str, time: &str, subject: &str) -> String {
        self.write(".subject", subject);
        let script = format!(
            "cd {repo}; git init -qb main; git add -A; GIT_COMMITTER_DATE={time} git commit -q --allow-empty -F '{}/.subject'; git rev-parse HEAD",
            self.root.display()
        );
        self.sh(&script).out.trim().to_owned()
    }

    /// The digests of every file below a folder.
    pub(crate) fn fingerprint(&self, folder: &str) -> String {
        self.sh(&format!(
            "[ ! -e {folder} ] || find {folder} -type f -exec sha256sum {{}} + | sort"
        ))
        .out
    }
}
