//! How each shell runs a step, so that the step ends at its first failing command.

use super::batch;
use crate::project::Shell;

const PWSH_PROLOGUE: &str = "\u{feff}$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true
if ($PSVersionTable.PSVersion -lt '7.4') { Write-Warning 'Before PowerShell 7.4, a program that fails does not end the step.' }
";

/// A step, written for one shell.
pub(super) struct ShellFile {
    pub(super) extension: &'static str,
    pub(super) text: String,
    /// The words that go before the file's path.
    pub(super) program: &'static [&'static str],
}

pub(super) fn shell_file(shell: Shell, command: &str) -> ShellFile {
    match shell {
        Shell::Sh => ShellFile {
            extension: "sh",
            text: format!("{command}\n"),
            program: &["sh", "-e"],
        },
        Shell::Bash => ShellFile {
            extension: "sh",
            text: format!("{command}\n"),
            program: &["bash", "-e", "-o", "pipefail"],
        },
        Shell::Cmd => ShellFile {
            extension: "cmd",
            text: batch::file_for(command),
            program: &["cmd", "/D", "/C", "call"],
        },
        Shell::Pwsh => ShellFile {
            extension: "ps1",
            text: format!(
                "{PWSH_PROLOGUE}{command}\nif ($LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"
            ),
            program: &[
                "pwsh",
                "-NoProfile",
                "-NonInteractive",
                "-ExecutionPolicy",
                "Bypass",
                "-File",
            ],
        },
    }
}
