//! Compiles small binaries for the audit's tests, and sums up what `inspect` says of them.

use crate::support::Project;

/// The shell functions that a [`compile`] script can call. All but `so` need `.tools/venv`.
const COMPILERS: &str = r#"
zig() { python -m ziglang "$@"; }

# so OUTPUT CODE [ARGUMENTS]: a library for this machine.
so() {
    echo "$2" >c.c
    cc -w -fPIC -shared c.c -o "$1" "${@:3}"
}

# dylib OUTPUT TARGET CODE [ARGUMENTS]: a macOS library.
dylib() {
    echo "$3" >m.c
    zig cc -w -shared -target "$2" m.c -o "$1" "${@:4}"
}

# dll OUTPUT ARCH DLL SYMBOL [ARGUMENTS]: a Windows library that imports SYMBOL from DLL.
dll() {
    case $2 in
        x86_64) machine=i386:x86-64 ;;
        x86) machine=i386 ;;
        *) machine=arm64 ;;
    esac
    printf '%s\n' "LIBRARY $3" EXPORTS "$4" >d.def
    zig dlltool -m $machine -d d.def -l d.lib
    echo "
        int $4();
        int __delayLoadHelper2() { return 0; }
        __declspec(dllexport) int PyInit_m() { return $4(); }
    " >w.c
    zig cc -w -O1 -target $2-windows-gnu -c w.c -o w.obj
    zig lld-link -dll -noentry -nodefaultlib w.obj d.lib -out:$1 "${@:5}"
}
"#;

/// Runs `script` in a new project whose store is `public`.
#[track_caller]
pub(super) fn compile(script: &str) -> Project {
    let project = Project::with_config("store.url = 'public'");
    project.sh(&format!("{COMPILERS}{script}"));
    project
}

impl Project {
    /// Runs `inspect ARGUMENTS`. Returns the proved tag, and then the code of each finding, with
    /// errors in capitals: `manylinux_2_5_x86_64 ISA-LEVEL executable-stack`.
    #[track_caller]
    pub(super) fn verdict(&self, arguments: &str) -> String {
        let output = self.try_sh(&format!("nightwheel inspect --json {arguments}"));
        let report = &output.json()[0];
        assert_eq!(output.code, i32::from(report["ok"] == false));
        let mut words = vec![report["proved"].as_str().unwrap_or("null").to_owned()];
        for finding in report["findings"].as_array().unwrap() {
            let code = finding["code"].as_str().unwrap();
            if finding["severity"] == "error" {
                words.push(code.to_uppercase());
            } else {
                words.push(code.to_owned());
            }
        }
        words.dedup();
        words.join(" ")
    }

    /// Packs `files` as `p-1-TAGS.whl`, and expects this [`Self::verdict`] on it.
    #[track_caller]
    pub(super) fn assert_wheel(&self, tags: &str, files: &str, expected: &str) {
        let name = format!("p-1-{tags}.whl");
        self.wheel_from_files(&name, files);
        assert_eq!(self.verdict(&name), expected);
    }
}
