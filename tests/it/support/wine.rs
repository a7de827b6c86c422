//! Runs this checkout's nightwheel.exe under Wine. `scripts/setup-windows` provides it, with a Windows Python.

use super::{Output, Process, Project};

/// Sets Wine up for a bash script. The server is started apart, because it would keep a test's pipes open.
const PROLOGUE: &str = r#"
windows=$REPO/.tools/windows
if [ -n "$(find "$REPO/src" "$REPO"/crates/*/src -type f -newer "$windows/nightwheel.exe")" ]; then
    echo 'nightwheel.exe is older than its source; run scripts/setup-windows' >&2
    exit 99
fi
export WINEPREFIX=$windows/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
folders="$PWD/bin;$windows;$windows/python;$windows/python/Library/bin"
export WINEPATH=$(echo "Z:$folders" | sed 's|;|;Z:|g; s|/|\\|g')
{ wineserver -p10 || true; wine cmd /c exit; } >/dev/null 2>&1
"#;

impl Project {
    /// Runs a bash script in which `wine nightwheel` and `wine python` work. The folder `bin` is first on their `PATH`.
    #[track_caller]
    pub(crate) fn wine_sh(&self, code: i32, script: &str) -> Output {
        self.try_wine_sh(script).exits(code)
    }

    pub(crate) fn try_wine_sh(&self, script: &str) -> Output {
        self.try_sh(&format!("{PROLOGUE}\n{script}"))
    }

    /// Runs `nightwheel.exe ARGUMENTS`, and expects the exit code `code`.
    #[track_caller]
    pub(crate) fn nw_exe(&self, code: i32, arguments: &str) -> Output {
        self.wine_sh(code, &format!("wine nightwheel {arguments}"))
    }

    /// Starts a Windows program in the background, and appends its output to the file `log`.
    pub(crate) fn spawn_in_wine(&self, command_line: &str) -> Process {
        // Python does not start under Wine if its output is a file.
        self.write(
            "spawn.sh",
            format!("{PROLOGUE}\nexec wine {command_line} > >(cat) 2>&1"),
        );
        self.spawn("bash spawn.sh")
    }
}
