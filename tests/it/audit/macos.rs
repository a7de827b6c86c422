//! Mach-O files: deployment targets, universal binaries, signatures and library paths.

use crate::support::Project;
use crate::support::compilers::compile;

const INTEL_AND_ARM: &str = r"
dylib intel x86_64-macos.10.15 'int f() {}'
dylib arm aarch64-macos.11.0 'int f() {}'
";

const MAKE_UNIVERSAL: &str = r#"
import struct

intel, arm = open("intel", "rb").read(), open("arm", "rb").read()
header = struct.pack(">2I", 0xCAFEBABE, 2)
header += struct.pack(">5I", 0x1000007, 3, 1 << 14, len(intel), 14)
header += struct.pack(">5I", 0x100000C, 0, 1 << 20, len(arm), 14)
open("fat", "wb").write((header.ljust(1 << 14, b"\0") + intel).ljust(1 << 20, b"\0") + arm)
"#;

const REMOVE_SIGNATURE: &str = r#"
import struct

code_signature, function_starts = struct.pack("<II", 0x1D, 16), struct.pack("<II", 0x26, 16)
open("unsigned", "wb").write(open("arm", "rb").read().replace(code_signature, function_starts))
"#;

fn run_python(project: &Project, script: &str) {
    project.write("script.py", script);
    project.sh("python3 script.py");
}

#[test]
fn tools_the_tag_must_cover_each_binarys_deployment_target() {
    need!(".tools/venv");
    let project = compile(&format!(
        "{INTEL_AND_ARM}dylib new aarch64-macos.13.3 'int f() {{}}'"
    ));
    project.assert_wheel(
        "py3-none-macosx_10_9_x86_64",
        "intel",
        "macosx_10_15_x86_64 MACOS-TOO-NEW",
    );
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "arm new",
        "macosx_13_0_arm64 MACOS-TOO-NEW macos-minor",
    );
    project.assert_wheel(
        "py3-none-macosx_13_0_arm64",
        "new",
        "macosx_13_0_arm64 macos-minor",
    );
    project.assert_wheel(
        "py3-none-macosx_11_3_arm64",
        "arm",
        "macosx_11_0_arm64 MACOS-TAG-UNUSED",
    );
}

#[test]
fn tools_every_architecture_of_the_tag_must_be_in_each_binary() {
    need!(".tools/venv");
    let project = compile(INTEL_AND_ARM);
    run_python(&project, MAKE_UNIVERSAL);
    project.assert_wheel(
        "py3-none-macosx_10_15_universal2",
        "fat",
        "macosx_10_15_universal2",
    );
    project.assert_wheel(
        "py3-none-macosx_11_0_universal2",
        "fat thin=arm",
        "macosx_11_0_arm64 MISSING-SLICE",
    );
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "intel",
        "macosx_10_15_x86_64 WRONG-PLATFORM",
    );
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "arm intel",
        "macosx_11_0_arm64 foreign-binary",
    );
}

#[test]
fn tools_an_arm64_binary_must_be_signed() {
    need!(".tools/venv");
    let project = compile("dylib arm aarch64-macos.11.0 'int f() {}'");
    run_python(&project, REMOVE_SIGNATURE);
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "unsigned",
        "macosx_11_0_arm64 UNSIGNED-ARM64",
    );
}

#[test]
fn tools_a_library_is_found_through_rpath_but_not_at_an_absolute_path() {
    need!(".tools/venv");
    let script = r#"
        target=aarch64-macos.11.0
        user='int d(); int f() { return d(); }'
        dylib libdep.dylib $target 'int d() {}' -Wl,-install_name,@rpath/libdep.dylib
        dylib user $target "$user" libdep.dylib -Wl,-rpath,@loader_path/lib
        dylib libbrew.dylib $target 'int d() {}' -Wl,-install_name,/opt/homebrew/lib/libbrew.dylib
        dylib brewed $target "$user" libbrew.dylib
    "#;
    let project = compile(script);
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "p/user=user p/lib/libdep.dylib=libdep.dylib",
        "macosx_11_0_arm64",
    );
    project.assert_wheel(
        "py3-none-macosx_11_0_arm64",
        "brewed",
        "macosx_11_0_arm64 outside-library absolute-library-path",
    );
}
