//! The commands that control an ssh host, in POSIX shell and in PowerShell.
//!
//! The task's script ends its own processes when its input closes or falls silent, so a lost connection leaves none.

use base64::Engine;

use crate::config::HostShell;
use crate::runners::TaskOutput;
use crate::runners::script::{Script, quote, quote_all};
use crate::runners::workspace::{CONTAINER_IN_USE, CONTAINER_SCRIPT};

/// Runs the script `$0` as the leader of a new process group, so that its `kill 0` reaches nothing else.
/// OpenSSH makes such a group for each session, but Tailscale's server may not. macOS has no `setsid`.
const IN_OWN_GROUP: &str = r#"exec 2>/dev/null; if command -v setsid >/dev/null; then setsid sh "$0"; else bash -c 'set -m; sh "$0" & wait' "$0"; fi; exit"#;

/// How long the host waits for a heartbeat before it stops the task.
pub(super) const HEARTBEAT_TIMEOUT_SECONDS: u64 = 45;

/// Stands in the status file in place of a digest, if the steps made none of the outputs.
pub(super) const NO_OUTPUTS: &str = "none";

/// Quotes a word for PowerShell, which also treats typographic apostrophes as quotes.
fn literal(text: &str) -> String {
    let doubled = text
        .chars()
        .flat_map(|c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 }));
    format!("'{}'", doubled.collect::<String>())
}

#[derive(Clone, Copy)]
pub(super) struct Dialect(pub(super) HostShell);

impl Dialect {
    /// Wraps the code for this dialect in a command line that means the same to any login shell, even `cmd`.
    fn line(self, posix: &str, powershell: &str) -> String {
        let program = match self.0 {
            HostShell::Sh => return format!("sh -c {}", quote(posix)),
            HostShell::Powershell => "powershell",
            HostShell::Pwsh => "pwsh",
        };
        let script = format!(
            "$ErrorActionPreference = 'Stop'; $ProgressPreference = 'SilentlyContinue'; \
             [Console]::OutputEncoding = New-Object Text.UTF8Encoding; {powershell}"
        );
        let encoded = base64::engine::general_purpose::STANDARD.encode(
            script
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>(),
        );
        format!(
            "{program} -NoProfile -NonInteractive -InputFormat None -OutputFormat Text \
             -ExecutionPolicy Bypass -EncodedCommand {encoded}"
        )
    }

    /// Checks that the host can hash its outputs, makes a folder, and prints its full path as the last line.
    pub(super) fn locate(self, folder: &str) -> String {
        self.line(
            &format!(
                "if ! {{ command -v sha256sum || command -v shasum; }} >/dev/null; then \
                 echo 'the host has neither sha256sum nor shasum' >&2; exit 1; fi; \
                 mkdir -p {0} && cd {0} && pwd",
                quote(folder)
            ),
            &format!(
                "(New-Item -Force -ItemType Directory -Path {}).FullName",
                literal(folder)
            ),
        )
    }

    /// Prints the host's environment as one line of hexadecimal, with a NUL after each `NAME=VALUE`.
    pub(super) fn print_environment(self) -> String {
        self.line(
            r"{ env -0 2>/dev/null || env | tr '\n' '\0'; } | od -An -v -tx1 | tr -d ' \n'",
            r#"$text = -join (Get-ChildItem env: | ForEach-Object { "$($_.Name)=$($_.Value)`0" })
            [Console]::Out.WriteLine([BitConverter]::ToString([Text.Encoding]::UTF8.GetBytes($text)).Replace('-', ''))"#,
        )
    }

    pub(super) fn remove(self, folder: &str) -> String {
        self.line(
            &format!(
                "[ ! -e {0}/{CONTAINER_IN_USE} ] || sh {0}/{CONTAINER_SCRIPT} clean; \
                 chmod -R u+w {0} 2>/dev/null; rm -rf {0}",
                quote(folder)
            ),
            &format!(
                "if (Test-Path -LiteralPath {0}) {{ Remove-Item -Recurse -Force -LiteralPath {0} }}",
                literal(folder)
            ),
        )
    }

    /// Unpacks the tar.gz on standard input.
    pub(super) fn receive(self, root: &str) -> String {
        self.line(
            &format!("mkdir -p {0} && cd {0} && rm -rf status inputs && tar -xzmof -", quote(root)),
            &format!(
                "$root = New-Item -Force -ItemType Directory -Path {}; Set-Location -LiteralPath $root.FullName; \
                 'status', 'inputs' | Where-Object {{ Test-Path $_ }} | Remove-Item -Recurse -Force; \
                 $file = [IO.File]::Create(\"$root/in.tgz\"); [Console]::OpenStandardInput().CopyTo($file); \
                 $file.Close(); tar -xzf in.tgz; exit $LASTEXITCODE",
                literal(root)
            ),
        )
    }

    pub(super) fn print(self, file: &str) -> String {
        self.line(
            &format!("cat {}", quote(file)),
            &format!(
                "$out = [Console]::OpenStandardOutput(); [IO.File]::OpenRead({}).CopyTo($out); $out.Flush()",
                literal(file)
            ),
        )
    }

    pub(super) fn script_name(self) -> &'static str {
        if self.0 == HostShell::Sh {
            "task.sh"
        } else {
            "task.ps1"
        }
    }

    pub(super) fn start(self, root: &str) -> String {
        let script = format!("{root}/{}", self.script_name());
        match self.0 {
            HostShell::Sh => format!("sh -c {} {}", quote(IN_OWN_GROUP), quote(&script)),
            _ => self.line("", &format!("& {}", literal(&script))),
        }
    }

    /// Runs the steps, packs the outputs, and writes `CODE STEP SHA256` to `status`.
    /// If the steps made none of the outputs, [`NO_OUTPUTS`] stands for the digest.
    pub(super) fn script(self, root: &str, script: &Script, outputs: &[TaskOutput]) -> String {
        if self.0 == HostShell::Sh {
            posix(root, script, outputs)
        } else {
            powershell(root, script, outputs)
        }
    }
}

fn posix(root: &str, script: &Script, outputs: &[TaskOutput]) -> String {
    let find = |output: &TaskOutput| match output {
        TaskOutput::Folder(folder) => format!(
            "{{ [ ! -e {0} ] || printf '%s\\n' {0}; }}",
            quote(&format!("./{folder}"))
        ),
        TaskOutput::Wheels(folder) => {
            format!(
                "{{ [ ! -e {0} ] || find {0} -name '*.whl'; }}",
                quote(&format!("./{folder}"))
            )
        }
    };
    let finds: Vec<_> = outputs.iter().map(find).chain([":".into()]).collect();
    let cleanup = script
        .cleanup
        .as_deref()
        .map_or_else(|| ":".into(), quote_all);
    // `kill 0` addresses the group that `IN_OWN_GROUP` has made.
    format!(
        r#"root={root}
exec 3<&0 </dev/null 2>&1
stop() {{ kill -s TERM 0; {cleanup}; sleep 3; kill -s KILL 0; }}
(trap '' TERM HUP PIPE; while read -r _ <&3; do true >"$root/alive"; done; stop) >/dev/null 2>&1 &
(trap '' TERM HUP PIPE; while sleep {HEARTBEAT_TIMEOUT_SECONDS} && rm "$root/alive"; do :; done; stop) >/dev/null 2>&1 &
exec 3<&-
{steps}
sum={NO_OUTPUTS}
if [ $code = 0 ]; then {{ {finds}; }} >"$root/outputs" || code=$?; fi
if [ $code = 0 ] && [ -s "$root/outputs" ]; then
  COPYFILE_DISABLE=1 tar -cf "$root/out.tar" -T "$root/outputs" || code=$?
  sum=$(sha256sum <"$root/out.tar" 2>/dev/null || shasum -a 256 <"$root/out.tar")
fi
echo "$code $step $sum" >"$root/status"
kill -s KILL 0
"#,
        root = quote(root),
        steps = script.to_posix(""),
        finds = finds.join(" && "),
    )
}

fn powershell(root: &str, script: &Script, outputs: &[TaskOutput]) -> String {
    let mut lines = vec![format!(
        "\u{feff}$root = {}; Set-Location -LiteralPath {}",
        literal(root),
        literal(&script.source)
    )];
    lines.extend(script.folders.iter().map(|folder| {
        format!(
            "$null = New-Item -Force -ItemType Directory -Path {}",
            literal(folder)
        )
    }));
    lines.extend(script.unset.iter().map(|name| {
        format!(
            "Remove-Item -ErrorAction Ignore -LiteralPath {}",
            literal(&format!("Env:{name}"))
        )
    }));
    lines.extend(
        script
            .env
            .iter()
            .map(|(name, value)| format!("$env:{name} = {}", literal(value))),
    );
    lines.extend(script.path_prefix.iter().map(|prefix| {
        format!(
            "$env:PATH = {} + [IO.Path]::PathSeparator + $env:PATH",
            literal(prefix)
        )
    }));
    lines.push(format!(
        r"$stdin = [Console]::OpenStandardInput(); $buffer = New-Object byte[] 256
$script:read = $stdin.ReadAsync($buffer, 0, 256); $script:heard = Get-Date
function Invoke-Step($heading, $program, $arguments) {{
  [Console]::Out.WriteLine($heading)
  $start = New-Object Diagnostics.ProcessStartInfo $program, $arguments
  $start.UseShellExecute = $false; $start.RedirectStandardInput = $true; $start.WorkingDirectory = $PWD.Path
  try {{ $process = [Diagnostics.Process]::Start($start) }} catch {{ [Console]::Out.WriteLine($_); return 127 }}
  $process.StandardInput.Close()
  while (-not $process.WaitForExit(200)) {{
    $closed = $script:read.IsCompleted -and ($script:read.IsFaulted -or $script:read.Result -eq 0)
    if ($script:read.IsCompleted -and -not $closed) {{ $script:heard = Get-Date; $script:read = $stdin.ReadAsync($buffer, 0, 256) }}
    if ($closed -or ((Get-Date) - $script:heard).TotalSeconds -gt {HEARTBEAT_TIMEOUT_SECONDS}) {{
      if ($PSVersionTable.PSVersion.Major -ge 7) {{ $process.Kill($true) }} else {{ taskkill /T /F /PID $process.Id }}
      [Environment]::Exit(1)
    }}
  }}
  $process.ExitCode
}}
$code = 0; $step = 0; $sum = '{NO_OUTPUTS}'; $outputs = @()"
    ));
    for (index, step) in script.steps.iter().enumerate() {
        let (command, heading) = (&step.command, &step.heading);
        // The arguments are options and paths, and a Windows path cannot hold a quote.
        let arguments: Vec<_> = command[1..]
            .iter()
            .map(|word| {
                if word.contains([' ', '&', '(']) {
                    format!("\"{word}\"")
                } else {
                    word.clone()
                }
            })
            .collect();
        lines.push(format!(
            "if ($code -eq 0) {{ $step = {index}; $code = Invoke-Step {} {} {} }}",
            literal(heading),
            literal(&command[0]),
            literal(&arguments.join(" "))
        ));
    }
    for output in outputs {
        let (TaskOutput::Folder(folder) | TaskOutput::Wheels(folder)) = output;
        let path = literal(&format!("./{folder}"));
        let found = match output {
            TaskOutput::Folder(_) => path.clone(),
            TaskOutput::Wheels(_) => format!(
                "Get-ChildItem -ErrorAction Stop -Force -Recurse -File -Filter *.whl -LiteralPath {path} \
                 | ForEach-Object {{ '.' + $_.FullName.Substring($PWD.Path.Length).Replace('\\', '/') }}"
            ),
        };
        lines.push(format!(
            "if (Test-Path -LiteralPath {path}) {{ $outputs += {found} }}"
        ));
    }
    lines.push(
        r#"if ($code -eq 0 -and $outputs) { tar -cf "$root/out.tar" @outputs; $code = $LASTEXITCODE; $sum = (Get-FileHash -LiteralPath "$root/out.tar").Hash }
[IO.File]::WriteAllText("$root/status", "$code $step $sum")
[Environment]::Exit(0)
"#
        .into(),
    );
    lines.join("\n")
}
