//! Finds the outside programs that tests drive, and gives them an environment with no network.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// The root of the repository.
pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const WINDOWS_BUILD: &str = ".tools/windows/nightwheel.exe";

/// Names the programs, or paths in the repository, that a test needs besides git, bash, `python3` and
/// the usual Unix utilities. It is the test's first statement.
///
/// If one is missing, the test fails. Under `scripts/test` outside CI, it is skipped instead.
macro_rules! need {
    ($($program:literal),+) => {
        $crate::support::programs::require(&[$($program),+])
    };
}

/// The `PATH` of every command.
pub(super) fn search_path() -> String {
    let inherited = std::env::var("PATH").unwrap();
    format!("{ROOT}/.tools/venv/bin:{ROOT}/.tools/bin:{inherited}:/usr/sbin")
}

/// Returns the full name of the running test, which the test harness gives to its thread.
pub(crate) fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

#[track_caller]
pub(crate) fn require(programs: &[&str]) {
    // .config/nextest.toml goes by these prefixes.
    let test = test_name();
    if programs.contains(&WINDOWS_BUILD) {
        assert!(
            test.contains("::wine_"),
            "this test needs the Windows build, so its name must start with `wine_`"
        );
    } else {
        assert!(
            test.contains("::tools_") || test.contains("::wine_"),
            "this test needs outside programs, so its name must start with `tools_`"
        );
    }

    let Some(program) = programs.iter().find(|program| !is_installed(program)) else {
        return;
    };
    let reason = format!("`{program}` is missing; {}", how_to_install(program));
    let Some(list) = std::env::var_os("SKIPPED_TESTS") else {
        panic!("{reason}");
    };
    // A Rust test cannot skip itself, so `scripts/test` prints this list. Each test has its own process.
    let mut list = File::options().append(true).open(list).unwrap();
    list.write_all(format!("{test}: {reason}\n").as_bytes())
        .unwrap();
    std::process::exit(0);
}

fn is_installed(program: &str) -> bool {
    if program.contains('/') {
        Path::new(ROOT).join(program).exists()
    } else {
        which::which_in(program, Some(search_path()), ROOT).is_ok()
    }
}

fn how_to_install(program: &str) -> &'static str {
    match program {
        ".tools/libraries" | "actionlint" | "cuobjdump" | "fatbinary" | "gitea" | "minio"
        | "ptxas" | "pwsh" | "weed" => "install micromamba, and run `scripts/setup`",
        WINDOWS_BUILD => {
            "install micromamba, and run `scripts/debian-packages` as root and then `scripts/setup-windows`"
        }
        ".tools/node_modules/axe-core" | ".tools/node_modules/azurite" => {
            "install npm, and run `scripts/setup`"
        }
        ".tools/old-pip" | ".tools/venv" | ".tools/wheels" | "auditwheel" | "cibuildwheel"
        | "cmake" | "maturin" | "ninja" | "patchelf" | "pdm" | "pip" | "poetry" | "pytest"
        | "uv" | "wheel" | "dumb-pypi" | "pypi-server" | "twine" => "run `scripts/setup`",
        "c++" | "cc" | "ld.gold" | "make" | "node" | "script" | "unshare" => {
            "install it with the system's package manager"
        }
        _ => "run `scripts/debian-packages` as root",
    }
}

/// Returns `usual`, or `soak` when the test runs under `scripts/soak`.
pub(crate) fn test_size(usual: u64, soak: u64) -> u64 {
    if std::env::var_os("SOAK").is_some() {
        soak
    } else {
        usual
    }
}

/// With these, no client of Google Cloud or Azure looks for a metadata service. The key is `dummy-key` in base64.
pub(crate) const CLOUD_CREDENTIALS: [(&str, &str); 2] = [
    ("GOOGLE_BEARER_TOKEN", "dummy-token"),
    ("AZURE_STORAGE_KEY", "ZHVtbXkta2V5"),
];

/// Returns a command with dummy credentials, whose S3 endpoint and package indexes are on loopback.
pub(crate) fn offline_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null());
    for name in ["HOME", "CARGO_HOME", "RUSTUP_HOME", "TMPDIR"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.envs([
        ("LANG", "C.UTF-8"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "testkey"),
        ("AWS_SECRET_ACCESS_KEY", "testsecret"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
        ("GITHUB_TOKEN", super::fake_github::TOKEN),
        ("PIP_INDEX_URL", "http://127.0.0.1:9"),
        ("PIP_CONFIG_FILE", "/dev/null"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("PIP_NO_CACHE_DIR", "1"),
        // pip would spend eight seconds on each project that it looks for in that index.
        ("PIP_RETRIES", "0"),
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
    command.envs(CLOUD_CREDENTIALS);
    command.env("PATH", search_path());
    command.env("ZIG_GLOBAL_CACHE_DIR", format!("{ROOT}/.tools/zig-cache"));
    command
}
