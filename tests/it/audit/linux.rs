//! ELF files: manylinux and musllinux tags, and the libraries that a wheel needs.

use crate::support::compilers::compile;

const PLAIN_LIBRARY: &str = "so old.so 'int f() { return 1; }'";

/// `old.so` runs on any glibc. `tool` is a program, and so needs this machine's.
const LIBRARY_AND_PROGRAM: &str = r"
so old.so 'int f() { return 1; }'
echo 'int main() {}' | cc -xc - -o tool
";

#[test]
fn tools_the_tag_is_the_strictest_over_all_members_whatever_their_names() {
    need!("cc");
    let project = compile(LIBRARY_AND_PROGRAM);
    project.assert_wheel(
        "py3-none-manylinux1_x86_64",
        "old.so",
        "manylinux_2_5_x86_64",
    );
    project.assert_wheel(
        "py3-none-manylinux_2_17_x86_64",
        "old.so data.txt=tool",
        "manylinux_2_34_x86_64 GLIBC-TOO-NEW",
    );
    project
        .nw(1, "inspect p-1-py3-none-manylinux_2_17_x86_64.whl")
        .prints("`data.txt` uses `__libc_start_main@GLIBC_2.34`");
}

#[test]
fn tools_a_weak_symbol_counts_towards_the_glibc_version() {
    need!("cc");
    let script = r#"
        code='__attribute__((weak)) int getrandom(); int f() { return getrandom(); }'
        so weak.so "$code" -Wl,--no-as-needed
    "#;
    compile(script).assert_wheel(
        "py3-none-manylinux_2_24_x86_64",
        "weak.so",
        "manylinux_2_26_x86_64 GLIBC-TOO-NEW",
    );
}

#[test]
fn tools_a_new_symbol_of_the_cxx_library_raises_the_tag() {
    need!("cc", "c++");
    let script = r"
        so old.so 'int f() { return 1; }'
        echo '
            #include <filesystem>
            bool f() { return std::filesystem::exists(std::filesystem::path()); }
        ' | c++ -O1 -std=c++17 -fPIC -shared -xc++ - -o cxx.so
    ";
    compile(script).assert_wheel(
        "py3-none-manylinux_2_28_x86_64",
        "old.so cxx.so",
        "manylinux_2_31_x86_64 SYMBOL-VERSION-TOO-NEW",
    );
}

#[test]
fn tools_a_symbol_that_a_policy_forbids_raises_the_tag() {
    need!("cc", "patchelf");
    let script = r"
        so z.so 'int uncompress2(); int f() { return uncompress2(); }'
        patchelf --add-needed libz.so.1 z.so
    ";
    compile(script).assert_wheel(
        "py3-none-manylinux_2_28_x86_64",
        "z.so",
        "manylinux_2_34_x86_64 FORBIDDEN-SYMBOL",
    );
}

#[test]
fn tools_a_pure_wheel_may_hold_no_binary() {
    need!("cc");
    let project = compile(PLAIN_LIBRARY);
    project.assert_wheel(
        "py3-none-any",
        "old.so",
        "manylinux_2_5_x86_64 NATIVE-IN-ANY",
    );
}

#[test]
fn tools_a_musllinux_wheel_may_hold_no_glibc_program() {
    need!("cc");
    compile(LIBRARY_AND_PROGRAM).assert_wheel(
        "py3-none-musllinux_1_2_x86_64",
        "tool",
        "manylinux_2_34_x86_64 WRONG-PLATFORM",
    );
}

#[test]
fn tools_a_musl_library_proves_a_musllinux_tag() {
    need!(".tools/venv");
    let script = r"
        echo 'int puts(); int f() { return puts(0); }' >c.c
        zig cc -w -O1 -shared -target aarch64-linux-musl c.c -o musl.so
    ";
    assert_eq!(compile(script).verdict("musl.so"), "musllinux_1_2_aarch64");
}

#[test]
fn tools_upload_corrects_a_false_tag_and_keeps_a_true_one() {
    need!("cc");
    let project = compile(LIBRARY_AND_PROGRAM);
    project.wheel_from_files("p-1-py3-none-manylinux1_x86_64.whl", "old.so");
    project.wheel_from_files(
        "p-1-py3-none-manylinux_2_17_x86_64.whl",
        "old.so data.txt=tool",
    );
    project
        .nw(0, "upload p-1-*manylinux_2_17*")
        .warns("its own tag is false")
        .prints("none-manylinux_2_34_x86_64.whl");
    project
        .nw(2, "upload --require-glibc 2.28 p-1-*manylinux_2_17*")
        .warns("require-glibc");
    project
        .nw(0, "upload p-1-*manylinux1*")
        .prints("none-manylinux1_x86_64.whl");
}

/// `libb.so` needs `libc2.so`.
const TWO_LIBRARIES: &str = r"
so libc2.so 'int c() {}'
so libb.so 'int c(); int b() { return c(); }' -L. -lc2
";

#[test]
fn tools_rpath_is_inherited_by_dependencies_and_runpath_is_not() {
    need!("cc");
    let users = r#"
        code='int b(); int a() { return b(); }'
        so rpath.so "$code" -L. -lb -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../libs'
        so runpath.so "$code" -L. -lb -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../libs:/home/build'
    "#;
    let project = compile(&format!("{TWO_LIBRARIES}{users}"));
    project.assert_wheel(
        "py3-none-linux_x86_64",
        "p/a.so=rpath.so libs/libb.so=libb.so libs/libc2.so=libc2.so",
        "manylinux_2_5_x86_64",
    );
    project.assert_wheel(
        "py3-none-linux_x86_64",
        "p/a.so=runpath.so libs/libb.so=libb.so libs/libc2.so=libc2.so",
        "manylinux_2_5_x86_64 absolute-run-path unreachable-library",
    );
}

#[test]
fn tools_a_wheel_that_needs_an_outside_library_is_manylinux_only_if_that_is_declared() {
    need!("cc");
    let project = compile(TWO_LIBRARIES);
    project.assert_wheel(
        "py3-none-linux_x86_64",
        "libb.so",
        "manylinux_2_5_x86_64 outside-library",
    );
    assert_eq!(
        project.verdict("--external 'libcuda*' libb.so"),
        "manylinux_2_5_x86_64 OUTSIDE-LIBRARY"
    );
    project
        .nw(0, "upload p-1-*")
        .prints("none-linux_x86_64.whl  ");
    project
        .nw(0, "upload --external 'libc2.*' p-1-*")
        .prints("none-manylinux_2_5_x86_64.whl");
}

#[test]
fn tools_an_executable_stack_is_a_warning() {
    need!("cc");
    let project = compile("so stack.so 'int f() {}' -Wl,-z,execstack");
    assert_eq!(
        project.verdict("stack.so"),
        "manylinux_2_5_x86_64 executable-stack"
    );
}

#[test]
fn tools_a_declared_instruction_set_level_is_an_error() {
    need!("cc");
    let project = compile("so v3.so 'int f() {}' -Wl,-z,x86-64-v3");
    assert_eq!(project.verdict("v3.so"), "manylinux_2_5_x86_64 ISA-LEVEL");
}

fn recipe_with_repair(command: &str) -> String {
    format!(
        r#"
        require.external = []
        build.run = "cp ROOT/p-*.whl ."

        [[wheel]]
        files = "*.whl"
        repair = '{command}'
        "#
    )
}

#[test]
fn tools_a_wheel_is_audited_again_after_its_repair() {
    need!("cc", "auditwheel", "patchelf", "pip");
    let script = r"
        so libdep.so 'int d() { return 7; }' -Wl,-soname,libdep.so
        so m.so 'int d(); int f() { return d(); }' -L. -ldep -Wl,-rpath,$PWD
    ";
    let project = compile(script);
    project.wheel_from_files("p-1-py3-none-linux_x86_64.whl", "p/m.so=m.so");

    let no_repair = r#"cp "$WHEEL" "$DEST_DIR""#;
    let project = project.recipe("p", &recipe_with_repair(no_repair));
    project.nw(1, "publish").warns("needs `libdep.so`");

    let repair = r#"auditwheel repair -w "$DEST_DIR" "$WHEEL""#;
    let project = project.recipe("p", &recipe_with_repair(repair));
    project.nw(0, "publish");
    let output = project.sh(r#"
        rm libdep.so
        pip install -q --target site -i file://$PWD/public/simple p
        python -c 'import ctypes; print(ctypes.CDLL("site/p/m.so").f())'
    "#);
    assert_eq!(output.out, "7\n");
}
