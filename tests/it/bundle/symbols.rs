//! Debug symbols, from the build to the debugger.

use super::fixtures::WHEEL;
use crate::support::compilers::compile;
use crate::support::{Output, Project};

const RECIPE: &str = r#"
version = "1"

[build]
run = '''
mkdir -p out/p deps
cc -g -fPIC -shared -Wl,--build-id,-soname,libcrash.so crash.c -o deps/libcrash.so
cc -g -fPIC -shared -Wl,--build-id m.c deps/libcrash.so -Wl,-rpath,$PWD/deps -o out/p/m.so
echo >>ROOT/builds
'''

[[wheel]]
name = "p"
dir = "out"
bundle = true
symbols = true
"#;

fn with_recipe(more: &str) -> Project {
    let project =
        Project::with_config("store.url = 'public'").recipe("p", &format!("{RECIPE}{more}"));
    project.write(
        "recipes/p/crash.c",
        "int crash(int *p) {\n    return *p;\n}\n",
    );
    project.write(
        "recipes/p/m.c",
        "int crash(int *);\nint m() {\n    return crash(0) + 1;\n}\n",
    );
    project
}

fn count_debug_files(project: &Project) -> usize {
    project
        .sh("find public -name debuginfo")
        .out
        .lines()
        .count()
}

#[test]
fn tools_gdb_shows_the_file_and_line_of_a_crash_with_only_the_channels_url() {
    need!("cc", "uv", "gdb", "llvm-objdump");
    let project = with_recipe("");
    project.nw(0, "publish");
    let server = project.serve("");
    project.install(&format!("--index-url {}/simple p", server.url));
    project
        .sh("readelf -SW site/p/m.so site/p.libs/*")
        .prints(".text")
        .omits("debug_");
    project.assert_sound("site/p/m.so site/p.libs/*");
    let backtrace = |urls: &str| {
        project.sh(&format!(
            "DEBUGINFOD_URLS={urls} DEBUGINFOD_CACHE_PATH=$PWD/cache gdb -nx -batch -iex 'set debuginfod enabled on' -ex run -ex 'bt 2' \
                --args python -c 'import ctypes; ctypes.CDLL(\"site/p/m.so\").m()'"
        ))
    };
    assert!(!backtrace("").prints("in crash ()").out.contains("crash.c"));
    backtrace(&format!("{}/symbols", server.url))
        .prints("crash (p=0x0) at crash.c:2")
        .prints("m () at m.c:3");
}

#[test]
fn tools_debug_files_go_with_the_last_night_that_needs_them() {
    need!("cc");
    let project = with_recipe("");
    project.nw(0, "publish --date 2026-06-20..2026-06-21");
    assert_eq!(
        (project.count_lines("builds"), count_debug_files(&project)),
        (1, 2)
    );
    project.replace("recipes/p/m.c", "+ 1", "+ 2");
    project.nw(0, "publish --date 2026-06-22");
    assert_eq!(count_debug_files(&project), 3);
    project.write("public/symbols/buildid/abcd/debuginfo", "someone else's");

    project.sh("rm public/ledger.json; nightwheel recover");
    for (nights, grace, left) in [(2, "0s", 3), (1, "1h", 3), (1, "0s", 2)] {
        project.write(
            "publish.toml",
            format!("store.url = 'public'\nretention.nights = {nights}"),
        );
        project.nw(0, &format!("prune --grace {grace}"));
        assert_eq!(count_debug_files(&project), left + 1, "{nights} {grace}");
        project.nw(0, "verify --deep");
    }

    project.sh("for file in public/symbols/*/*/debuginfo; do chmod u+w $file; echo >>$file; done");
    project.nw(1, "verify --deep").prints("debuginfo");
    project.nw(0, "remove --reason leak '*'");
    assert_eq!(count_debug_files(&project), 1);
}

#[test]
fn tools_a_build_that_waits_for_its_tests_keeps_its_debug_files() {
    need!("cc");
    for forget in ["true", "rm -r .nightwheel/{built,jobs}"] {
        let project = with_recipe("[[test]]\nrun = 'test -e ROOT/pass'");
        project.nw(1, "publish");
        assert_eq!(count_debug_files(&project), 0);
        project.sh(&format!(
            "touch pass; {forget}; nightwheel publish; nightwheel verify --deep"
        ));
        assert_eq!(
            (project.count_lines("builds"), count_debug_files(&project)),
            (1, 2)
        );
    }
}

#[test]
fn tools_build_and_bundle_leave_debug_files_in_the_same_layout() {
    need!("cc");
    let project = with_recipe("");
    project.nw(0, "build");
    assert_eq!(
        project
            .sh("ls dist/symbols/buildid/*/debuginfo")
            .out
            .lines()
            .count(),
        2
    );

    project.build("so m.so 'int m() {}' -g -Wl,--build-id=0x0123abcd; so anonymous.so 'int m() {}' -g -Wl,--build-id=none");
    project.wheel_from_files(WHEEL, "m.so anonymous.so");
    project
        .nw(0, &format!("bundle --symbols {WHEEL}"))
        .warns("`anonymous.so` keeps its debug information")
        .warns("--build-id");
    project
        .sh("readelf --debug-dump=info wheelhouse/symbols/buildid/0123abcd/debuginfo")
        .prints("c.c");
    project
        .nw(0, "bundle --symbols --out twice wheelhouse/*.whl")
        .warns("`anonymous.so` keeps its debug information");
    project.sh("cmp wheelhouse/*.whl twice/*.whl; mkdir stripped; strip m.so -o stripped/m.so");
    project
        .nw(0, "bundle --symbols stripped")
        .warns("no debug information was found");
}

#[test]
fn tools_a_pdb_is_published_where_microsofts_debuggers_look_if_it_is_of_that_build() {
    need!("llvm-pdbutil", ".tools/venv");
    let project = compile(
        "
        mkdir -p sdk-1.0/bin build
        dll sdk-1.0/bin/Packed.dll x86_64 kernel32.dll GetTickCount -debug
        dll sdk-1.0/bin/Apart.dll x86_64 kernel32.dll GetLastError -debug -pdb:build/Apart.pdb -pdbaltpath:'C:\\build\\Apart.pdb'
        dll sdk-1.0/bin/Stale.dll x86_64 kernel32.dll GetVersion -debug -pdb:build/Stale.pdb
        cp build/Apart.pdb build/Stale.pdb
        cp sdk-1.0/bin/Packed.pdb build
        ",
    );
    project
        .nw(0, "upload --symbols --search build sdk-1.0")
        .warns("the PDB of `bin/Stale.dll` was not found");
    project.sh(r"
        for name in Packed.pdb Apart.pdb; do
            guid=$(llvm-pdbutil dump --summary build/$name | sed -n 's/.*GUID: //p' | tr -d '{}-')
            cmp build/$name public/symbols/$name/${guid}1/$name
        done
    ");
    project
        .sh("python3 -m zipfile -l public/latest/*.zip")
        .prints("Packed.dll")
        .omits("pdb");
    assert!(!project.exists("public/symbols/Stale.pdb"));
    project.nw(0, "verify --deep");
}

#[test]
fn tools_a_dsym_is_published_under_its_binarys_uuid() {
    need!("dsymutil", ".tools/venv");
    let project = compile(
        r#"
        mkdir -p sdk-1.0/lib build
        for name in packed apart; do
            echo "int $name() { return 1; }" >$name.c
            zig cc -g -gdwarf-4 -target aarch64-macos.11.0 -c $name.c -o $name.o
            zig cc -g -shared -target aarch64-macos.11.0 $PWD/$name.o -o sdk-1.0/lib/$name.dylib
            dsymutil sdk-1.0/lib/$name.dylib
        done
        mv sdk-1.0/lib/apart.dylib.dSYM build
        "#,
    );
    project.nw(0, "upload --symbols --search build sdk-1.0");
    project.sh(r"
        for name in packed apart; do
            uuid=$(llvm-dwarfdump --uuid sdk-1.0/lib/$name.dylib | awk '{ print tolower($2) }' | tr -d -)
            llvm-dwarfdump public/symbols/buildid/$uuid/debuginfo | grep $name.c
        done
    ");
    project
        .sh("tar -tf public/latest/*.gz")
        .prints("packed.dylib")
        .omits("dSYM");
}

/// Writes `a.c`, whose program crashes in a function with a structure for its argument.
const CRASH: &str = "
    printf '%s\\n' 'struct pair { int left, right; };' 'int sum(struct pair *p) { return p->left + p->right; }' 'int main() { return sum(0); }' >a.c
    mkdir -p sdk-1.0/bin build
";

/// Publishes `sdk-1.0`, and returns what gdb says about the crash of its `bin/a` with only the channel's URL.
#[track_caller]
fn publish_and_debug(project: &Project, before_gdb: &str) -> Output {
    let output = project.nw(0, "upload --symbols --search build sdk-1.0");
    assert!(!output.err.contains("warning"), "{output}");
    project.nw(0, "verify --deep");
    let server = project.serve("");
    project.sh(&format!(
        "rm -r sdk-1.0 build; mkdir user; tar -C user --strip-components 1 -xf public/latest/sdk-*.gz
        ls user/bin
        {before_gdb}
        DEBUGINFOD_URLS={}/symbols DEBUGINFOD_CACHE_PATH=$PWD/cache gdb -nx -batch -iex 'set debuginfod enabled on' \
            -iex 'set debug-file-directory user' -ex run -ex 'ptype p' user/bin/a",
        server.url
    ))
}

#[test]
fn tools_debug_files_that_were_split_off_beforehand_are_published() {
    need!("cc", "gdb", "eu-strip", "dwz");
    let build = "cc -g a.c -Wl,--build-id -o sdk-1.0/bin/a; cc -g a.c -fstack-protector-all -Wl,--build-id -o sdk-1.0/bin/b; cd sdk-1.0/bin";
    for split in [
        "eu-strip -f a.debug a",
        "objcopy --only-keep-debug a ../../build/other-name.debug; objcopy -g --add-gnu-debuglink ../../build/other-name.debug a",
        "dwz -m common.debug a b",
        "dwz -m ../../build/common.debug a b; eu-strip -f ../../build/a.debug a",
    ] {
        let project = compile(&format!("{CRASH}{build}; {split}"));
        publish_and_debug(&project, "")
            .prints("sum (p=0x0) at a.c:2")
            .prints("int right;")
            .omits(".debug\n");
    }
}

#[test]
fn tools_split_dwarf_is_published_once_it_is_packed() {
    need!("cc", "gdb", "llvm-dwp");
    let project = compile(&format!(
        "{CRASH}cc -g -gdwarf-4 -gsplit-dwarf -c a.c; cc a.o -Wl,--build-id -o sdk-1.0/bin/a"
    ));
    project
        .nw(0, "bundle --symbols sdk-1.0")
        .warns("llvm-dwp -e FILE -o a.dwp");
    project.sh("llvm-dwp -e sdk-1.0/bin/a -o build/a.dwp; rm a.dwo");
    publish_and_debug(&project, "cp public/symbols/buildid/*/dwp user/a.dwp").prints("int right;");
}

#[test]
fn tools_different_binaries_with_one_build_id_are_never_confused() {
    need!("cc", "patchelf");
    let project = compile(
        r#"
        mkdir both one two patched
        for name in one two; do
            so $name/m.so "int $name() { return '$name'; }" -g -Wl,--build-id=0x0123abcd
            cp $name/m.so both/$name.so
        done
        patchelf --set-soname patched.so --output patched/m.so one/m.so
        "#,
    );
    let upload = |folder: &str, day: u8| {
        format!("upload --symbols --name sdk --version 1 --date 2026-06-0{day} {folder}")
    };
    project
        .nw(0, &upload("both", 1))
        .warns("`one.so`, `two.so` differ but all have the build id 0123abcd");
    assert_eq!(count_debug_files(&project), 0);
    project
        .sh("tar -xf public/latest/sdk-*.gz; readelf --debug-dump=info sdk-*/two.so")
        .prints("two");

    project
        .sh("strip both/two.so; nightwheel bundle --symbols both")
        .warns("differ but all have the build id");

    project.nw(0, &upload("one", 2));
    project.nw(0, &upload("patched", 3));
    project
        .nw(1, &upload("two", 4))
        .warns("another binary that has the same build id");
    assert!(!project.exists("public/nights/2026-06-04"));
    project.nw(0, "verify --deep");
}
