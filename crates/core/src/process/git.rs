//! Starts git with no prompts and no background work.

use std::path::Path;
use std::process::Command;

use crate::http::IDLE_TIMEOUT;

/// Returns a command that runs git in `folder`, and never in a repository above it. `settings` are more of git's, as keys and values.
pub fn git(folder: &Path, settings: &[(String, String)]) -> Command {
    let mut command = Command::new("git");
    for setting in [
        "gc.auto=0",
        "maintenance.auto=false",
        "core.longpaths=true",
        "http.lowSpeedLimit=1",
        &format!("http.lowSpeedTime={}", IDLE_TIMEOUT.as_secs()),
    ] {
        command.args(["-c", setting]);
    }
    command
        .current_dir(folder)
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_LFS_SKIP_SMUDGE", "1");
    // These may hold credentials, which other users could read on the command line.
    let inherited = std::env::var("GIT_CONFIG_COUNT").map_or(0, |it| it.parse().unwrap_or(0));
    for (index, (key, value)) in (inherited..).zip(settings) {
        command
            .env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value)
            .env("GIT_CONFIG_COUNT", (index + 1_usize).to_string());
    }
    command.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder));
    // A hook or a CI job may have set these for another repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    command
}
