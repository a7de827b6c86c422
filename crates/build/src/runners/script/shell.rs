//! Writes a step for its shell, so that the step ends at its first failing command.

use super::{batch, batch_pipelines, pipelines};
use crate::config::Shell;

const PWSH_PROLOGUE: &str = "\u{feff}$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true
if ($PSVersionTable.PSVersion -lt '7.4') { Write-Warning 'Before PowerShell 7.4, a program that fails does not end the step.' }
";

/// A step, written for one shell.
pub(super) struct ShellFile {
    /// The shell's name, as `launch.sh` and `launch.cmd` take it.
    pub(super) shell: &'static str,
    pub(super) extension: &'static str,
    pub(super) text: String,
}

/// With no `shell`, the file is for the machine's default one, which also checks each command of a pipeline.
pub(super) fn shell_file(shell: Option<Shell>, is_windows: bool, step: &str) -> ShellFile {
    let (shell, extension, text) = match shell {
        None if is_windows => (
            "cmd",
            "cmd",
            batch::file_for(&batch_pipelines::checked(step)),
        ),
        None => ("default", "sh", format!("{}\n", pipelines::checked(step))),
        Some(Shell::Sh) => ("sh", "sh", format!("{step}\n")),
        Some(Shell::Bash) => ("bash", "sh", format!("{step}\n")),
        Some(Shell::Cmd) => ("cmd", "cmd", batch::file_for(step)),
        Some(Shell::Pwsh) => (
            "pwsh",
            "ps1",
            format!("{PWSH_PROLOGUE}{step}\nif ($LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"),
        ),
    };
    ShellFile {
        shell,
        extension,
        text,
    }
}
