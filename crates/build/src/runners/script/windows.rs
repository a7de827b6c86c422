//! What a task needs on a Windows machine, beyond its steps.

use nightwheel_core::{Arch, Platform};

use super::layout::{ScriptFile, task_name};
use crate::runners::{Task, Value};

/// If a task has this variable, its steps get MSVC's environment for that architecture of `vcvarsall.bat`.
pub(crate) const MSVC_TARGET: &str = "NIGHTLY_MSVC_TARGET";
/// The version of MSVC's toolset, if it is not the newest.
pub(crate) const MSVC_TOOLSET: &str = "NIGHTLY_MSVC_TOOLSET";

/// Starts a step of Git's Bash or `sh`, which puts a `link` of its own before MSVC's.
pub(super) const POSIX_PROLOGUE: &str =
    "[ -z \"${NIGHTLY_MSVC_TARGET:-}\" ] || PATH=$(dirname \"$(command -v cl)\"):$PATH\n";

/// Returns the command that runs a step's file, which is in `steps` beside the working folder.
/// The paths are relative, because `cmd` would act on an `&` or a `%` in the work folder's name.
pub(super) fn launch(shell: &str, file_name: &str) -> Vec<String> {
    let words = [
        "cmd",
        "/D",
        "/C",
        "call",
        r"..\steps\launch.cmd",
        shell,
        file_name,
    ];
    words.map(str::to_owned).to_vec()
}

pub(super) fn helper_files(task: &Task) -> Vec<ScriptFile> {
    let batch_file = |name: &str, text: &str| ScriptFile {
        path: format!("steps/{name}"),
        text: Vec::from_iter(text.lines().chain([""])).join("\r\n"),
    };
    let mut files = vec![
        batch_file("launch.cmd", include_str!("launch.cmd")),
        batch_file("writer.cmd", include_str!("writer.cmd")),
    ];
    // MSBuild takes each variable for a property, so it would read `PLATFORM` as its own `Platform`.
    // It looks for this file above the project, and a property on its command line still wins.
    if let Some(platform) = msbuild_platform(task) {
        files.push(ScriptFile {
            path: "Directory.Build.rsp".into(),
            text: format!("-property:Platform={platform}\r\n"),
        });
    }
    files
}

fn msbuild_platform(task: &Task) -> Option<&'static str> {
    let (_, Value::Text(platform)) = task.env.iter().find(|(name, _)| name == "PLATFORM")? else {
        return None;
    };
    // An empty value leaves the choice to the solution.
    Some(match platform.parse().ok()? {
        Platform::Windows(Arch::X86_64) => "x64",
        Platform::Windows(Arch::Aarch64) => "ARM64",
        Platform::Windows(_) => "Win32",
        _ => "",
    })
}

/// The compiler and `msbuild` start servers that all of a user's builds share. The end of one step would kill
/// them under another job, so each task gets its own.
pub(super) fn variables(task: &Task) -> [(String, String); 2] {
    [
        ("_MSPDBSRV_ENDPOINT_".into(), task_name(task)),
        ("MSBUILDDISABLENODEREUSE".into(), "1".into()),
    ]
}
