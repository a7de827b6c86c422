//! Compiles small binaries for every platform.

use super::Project;

/// The shell functions that a [`compile`] script can call. All but `so` need `.tools/venv`.
pub(crate) const COMPILERS: &str = r#"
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
pub(crate) fn compile(script: &str) -> Project {
    let project = Project::with_config("store.url = 'public'");
    project.sh(&format!("{COMPILERS}{script}"));
    project
}
