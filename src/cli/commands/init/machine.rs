//! What `init` finds out about the machine that it runs on, and about git's view of the folder.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// Returns the command that starts Python in a step.
///
/// On Windows that is always `python`: steps get it even if only `py` is on `PATH`.
pub(super) fn python() -> &'static str {
    let starts = |program: &str| {
        let mut command = Command::new(program);
        command.args(["-c", "import sys; sys.exit(sys.version_info < (3,))"]);
        command
            .stdin(Stdio::null())
            .output()
            .is_ok_and(|output| output.status.success())
    };
    if cfg!(windows) || (!starts("python3") && starts("python")) {
        "python"
    } else {
        "python3"
    }
}

/// Adds the patterns that the folder's `.gitignore` lacks. Returns whether there were any.
pub(super) fn ignore(folder: &Path, patterns: &[String]) -> io::Result<bool> {
    let path = folder.join(".gitignore");
    let bytes = match fs_err::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let name = |line: &str| {
        line.trim_start_matches('\u{feff}')
            .trim()
            .trim_matches('/')
            .to_owned()
    };
    let mut missing = patterns.to_vec();
    missing.retain(|pattern| !text.lines().any(|line| name(line) == name(pattern)));
    if missing.is_empty() {
        return Ok(false);
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let start = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        newline
    };
    let mut file = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)?;
    write!(file, "{start}{}{newline}", missing.join(newline))?;
    Ok(true)
}
