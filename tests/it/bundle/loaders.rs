//! The less usual ways in which Linux finds and starts a binary: links, copies, scripts, payloads and `dlopen`.

use super::fixtures::{CHAIN, WHEEL, bundled};
use crate::support::compilers::compile;

#[test]
fn tools_copies_that_stand_in_for_symlinks_are_loaded_once() {
    need!("cc", "pip");
    let project = compile(
        r"
        mkdir lib
        so lib/libstate.so.1 'static int count; int next() { return ++count; }'
        cp lib/libstate.so.1 lib/libstate.so
        so a.so 'int m() { return next(); }' -Llib -l:libstate.so -Wl,-rpath,'$ORIGIN/lib'
        so b.so 'int m() { return next(); }' -Llib -l:libstate.so.1 -Wl,-rpath,'$ORIGIN/lib'
        ",
    );
    project.wheel_from_files(WHEEL, "a.so b.so lib/libstate.so lib/libstate.so.1");
    let count =
        "python3 -c 'from ctypes import CDLL; print(CDLL(\"./a.so\").m(), CDLL(\"./b.so\").m())'";
    project.sh(count).prints("1 1");
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .prints("duplicate-library");

    project.nw(0, &format!("bundle {WHEEL}"));
    project
        .nw(0, "inspect wheelhouse/*")
        .omits("duplicate-library");
    project
        .sh(&format!(
            "pip install -q --target site wheelhouse/*; cd site; {count}"
        ))
        .prints("1 2");
}

#[test]
fn tools_the_audit_loads_a_binary_by_each_of_its_names() {
    need!("cc");
    let project = compile(
        r"
        mkdir -p sdk/bin sdk/lib sdk/libexec/core
        so sdk/lib/liba.so 'int a() { return 42; }'
        echo 'int main() { return a(); }' | cc -w -xc - -o sdk/bin/tool -Lsdk/lib -la -Wl,-rpath,'$ORIGIN/../lib'
        ln -s ../../bin/tool sdk/libexec/core/soft
        tar -cf soft.tar sdk
        ln sdk/bin/tool sdk/libexec/core/hard
        tar --sort=name -cf hard.tar sdk
        ",
    );
    project.try_sh("sdk/libexec/core/soft").exits(42);
    project
        .nw(0, "inspect soft.tar")
        .omits("unreachable-library");
    project.try_sh("sdk/libexec/core/hard").exits(127);
    project
        .nw(0, "inspect hard.tar")
        .prints("unreachable-library");

    project.sh("nightwheel bundle hard.tar; rm -r sdk; tar -xf wheelhouse/*");
    project.try_sh("sdk/libexec/core/hard").exits(42);
}

/// Builds `tool`, which prints its library's answer, the name that it was started by, and whether it finds its data.
const TOOL: &str = r#"
    echo '
        #include <string.h>
        int main(int count, char **words) {
            char path[4200] = "";
            readlink("/proc/self/exe", path, 4096);
            strcpy(strrchr(path, 47), "/../share/table");
            printf("%d %s %s", a(), strrchr(words[0], 47) + 1, access(path, 0) ? "lost" : "found");
        }' >tool.c
    cc -w tool.c -o tool deps/liba.so.1 -Wl,-rpath,$PWD/deps
"#;

#[test]
fn tools_a_program_among_a_wheels_scripts_works_however_it_is_installed() {
    need!("cc", "pip", "uv");
    let files = "p-1.data/scripts/tool=tool p-1.data/data/share/table=tool.c";
    // With its library in `site-packages`, the program has to move there, and may lose its data.
    for (more, data) in [("", "found"), (" p/liba.so.1=deps/liba.so.1", "")] {
        let project = compile(&format!("{CHAIN}{TOOL}"));
        project.wheel_from_files(WHEEL, &format!("{files}{more}"));
        let output = project.nw(0, &format!("bundle --search deps {WHEEL}"));
        assert_eq!(
            output.err.contains("data files"),
            data.is_empty(),
            "{output}"
        );
        project.sh("rm -r deps");
        for option in ["prefix", "target"] {
            project
                .sh(&format!(
                    "pip install -q --{option} {option} wheelhouse/*; chmod +x {option}/bin/tool; ln -sf {option}/bin/tool alias; ./alias"
                ))
                .prints(&format!("41 alias {data}"));
        }
        project
            .sh("uv venv -q --python python3 v
                UV_NO_CACHE=0 uv pip install -q --cache-dir cache --link-mode symlink --python v wheelhouse/*
                v/bin/tool")
            .prints("41 tool");
    }
}

#[test]
fn tools_a_payload_is_still_found_from_the_end_and_by_its_offset() {
    need!("cc", "patchelf");
    let project = compile(&format!(
        "{CHAIN}
        mkdir -p sdk/bin
        echo 'int main() {{ return a(); }}' | cc -g -w -xc - -xnone -o sdk/bin/tool deps/liba.so.1 -Wl,--build-id,-rpath-link,deps
        stat -c %s sdk/bin/tool >offset
        python3 -m zipfile -c payload.zip b.map
        cat payload.zip >>sdk/bin/tool"
    ));
    project
        .sh("mkdir other; patchelf --set-rpath '$ORIGIN/../lib' --output other/tool sdk/bin/tool");
    project.nw(0, "inspect other").prints("stranded-payload");
    project
        .nw(0, "bundle --symbols --search deps sdk")
        .warns("still ends with them")
        .warns("keeps its debug information");
    project.sh(r"
        rm -r deps sdk; tar -xf wheelhouse/*.gz
        size=$(stat -c %s payload.zip)
        tail -c $size sdk/bin/tool | cmp - payload.zip
        cmp -i $(cat offset):0 -n $size sdk/bin/tool payload.zip
    ");
    project.try_sh("sdk/bin/tool").exits(41);
    project.nw(0, "inspect sdk").omits("stranded-payload");
}

/// Builds `host.so`, which opens `deps/libplugin.so` by its name. Both count in `deps/libcount.so`.
const PLUGIN: &str = r#"
    mkdir deps
    so deps/libcount.so 'static int count = 40; int next() { return ++count; }'
    so deps/libplugin.so 'int m() { return next(); }' -Ldeps -lcount -Wl,-rpath,'$ORIGIN'
    so host.so '
        #include <dlfcn.h>
        int m() { next(); int (*m)() = dlsym(dlopen("libplugin.so", RTLD_NOW), "m"); return m(); }
    ' -Ldeps -lcount -Wl,-rpath,$PWD/deps
"#;

#[test]
fn tools_an_included_library_keeps_its_name_and_dlopen_finds_it() {
    need!("cc", "uv");
    let recipe = r#"
        [[wheel]]
        files = "*.whl"
        bundle = { include = "libplugin.so" }
    "#;
    let project = compile(PLUGIN).recipe("p", recipe);
    project.wheel_from_files(WHEEL, "p/host.so=host.so");
    let output = project.nw(0, &format!("bundle --json --include libplugin.so {WHEEL}"));
    assert_eq!(bundled(&output), "p.libs/libcount-#.so p.libs/libplugin.so");
    project.assert_stable(&format!("--include deps/libplugin.so {WHEEL}"));
    project
        .nw(2, &format!("bundle --include libother.so {WHEEL}"))
        .warns("`libother.so` is to be included")
        .warns("/deps");

    project.sh(&format!(
        "cp {WHEEL} recipes/p; nightwheel build; rm -r deps"
    ));
    for wheels in ["wheelhouse/*", "dist/*.whl"] {
        project.install(wheels);
        assert_eq!(project.call("site/p/host.so"), "42");
    }
}

#[test]
fn tools_a_wheel_of_python_code_can_include_a_library_if_it_names_its_platform() {
    need!("cc", "uv");
    let project = compile(PLUGIN);
    project.wheel("p-1-py3-none-any.whl", "", "");
    project
        .nw(2, "bundle --include deps/libplugin.so p-1-py3-none-any.whl")
        .warns("which is for any platform");
    project.wheel(WHEEL, "", "");
    project.sh(&format!(
        "nightwheel bundle --include deps/libplugin.so {WHEEL}; rm -r deps"
    ));
    project.install("wheelhouse/*manylinux*");
    assert_eq!(project.call("site/p.libs/libplugin.so"), "41");
}

#[test]
fn tools_a_filter_library_brings_the_library_that_it_stands_for() {
    need!("cc", "uv");
    let project = compile(
        r"
        mkdir deps
        so deps/libreal.so 'int a() { return 42; }'
        so deps/libfilter.so 'int a() { return 0; }' -Wl,--filter,libreal.so,-rpath,'$ORIGIN'
        so m.so 'int m() { return a(); }' -Ldeps -lfilter -Wl,-rpath,$PWD/deps
        ",
    );
    assert_eq!(project.call("./m.so"), "42");
    project.wheel_from_files(WHEEL, "m.so");
    project.sh(&format!("nightwheel bundle {WHEEL}; rm -r deps"));
    project.install("wheelhouse/*");
    assert_eq!(project.call("site/m.so"), "42");
}

#[test]
fn tools_a_library_that_gets_another_build_from_each_module_is_refused() {
    need!("cc");
    let project = compile(
        r#"
        mkdir 1 2 deps
        for n in 1 2; do so $n/libb.so "int b() { return $n; }"; done
        so deps/liba.so 'int a() { return b(); }' -L1 -lb
        for n in 1 2; do
            so m$n.so 'int m() { return a(); }' -Ldeps -la -Wl,--disable-new-dtags,-rpath,$PWD/deps:$PWD/$n
        done
        "#,
    );
    assert_eq!(
        ["./m1.so", "./m2.so"].map(|it| project.call(it)),
        ["1", "2"]
    );
    project.wheel_from_files(WHEEL, "m1.so m2.so");
    project
        .nw(2, &format!("bundle {WHEEL}"))
        .warns("with `m2.so`")
        .warns("2/libb.so`, but after bundling it would load");
    project.nw(0, &format!("bundle --search 2 {WHEEL}"));
}

#[test]
fn tools_a_program_that_links_to_python_is_refused_until_the_user_has_chosen() {
    need!("cc");
    let project = compile(
        r"
        mkdir -p deps sdk/bin
        so deps/libpython3.99.so.1.0 'int a() { return 42; }'
        echo 'int main() { return a(); }' | cc -w -xc - -o sdk/bin/tool -Ldeps -l:libpython3.99.so.1.0 -Wl,-rpath,$PWD/deps
        ",
    );
    project.nw(2, "bundle sdk").warns("which is part of Python");
    project
        .nw(0, "bundle --external 'libpython*' sdk")
        .prints("outside  libpython");
    project.sh("nightwheel bundle --include libpython3.99.so.1.0 sdk; rm -r sdk deps; tar -xf wheelhouse/*");
    project.try_sh("sdk/bin/tool").exits(42);
}

#[test]
fn tools_the_parts_of_glib_are_bundled_together_or_not_at_all() {
    need!("cc");
    let project = compile(
        r"
        mkdir deps
        so deps/libglib-2.0.so.0 'int a() { return 1; }'
        so deps/libgio-2.0.so.0 'int b() { return a(); }' -Ldeps -l:libglib-2.0.so.0
        so glib.so 'int m() { return a(); }' -Ldeps -l:libglib-2.0.so.0
        so gio.so 'int m() { return b(); }' -Ldeps -l:libgio-2.0.so.0
        ",
    );
    for (files, expected) in [
        ("glib.so", ""),
        (
            "glib.so gio.so",
            "p.libs/libgio-2-#.0.so.0 p.libs/libglib-2-#.0.so.0",
        ),
    ] {
        project.wheel_from_files(WHEEL, files);
        let output = project.nw(0, &format!("bundle --json --search deps {WHEEL}"));
        assert_eq!(bundled(&output), expected);
    }
}

#[test]
fn tools_patchelf_can_still_change_a_bundled_program() {
    need!("cc", "patchelf");
    let project = compile(&format!(
        "{CHAIN}
        mkdir -p sdk/bin
        echo 'int main() {{ return a(); }}' | cc -w -no-pie -xc - -xnone -o sdk/bin/tool deps/liba.so.1 -Wl,-rpath-link,deps"
    ));
    project.sh("
        nightwheel bundle --search deps sdk; rm -r sdk deps; tar -xf wheelhouse/*
        mv sdk/lib 'a folder with a longer name'
        patchelf --set-rpath \"$PWD/a folder with a longer name\" sdk/bin/tool
    ");
    project.try_sh("sdk/bin/tool").exits(41);
}

#[test]
fn tools_a_program_that_leads_to_neither_of_two_builds_is_refused() {
    need!("cc");
    let project = compile(
        r"
        mkdir -p sdk/bin sdk/lib/a sdk/lib/b
        so sdk/lib/a/libv.so 'int v() { return 1; }' -Wl,-soname,libv.so
        so sdk/lib/b/libv.so 'int v() { return 2; }' -Wl,-soname,libv.so
        so sdk/lib/libmid.so 'int m() { return v(); }' -Lsdk/lib/a -lv
        for name in a b c; do
            echo 'int m(); int main() { return m(); }' | cc -xc - -o sdk/bin/$name -Lsdk/lib -lmid \
                -Wl,-rpath-link,sdk/lib/a,--disable-new-dtags,-rpath,'$ORIGIN/../lib:$ORIGIN/../lib/'$name
        done
        ",
    );
    project
        .nw(2, "bundle sdk")
        .warns("gets another `libv.so` from each program that loads it")
        .warns("bin/c` with a run path");
}
