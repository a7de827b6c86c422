//! Windows wheels and archives, run under Wine.

use super::fixtures::bundled;
use crate::support::Project;
use crate::support::compilers::compile;

const WHEEL: &str = "p-1-cp311-cp311-win_amd64.whl";

/// Builds `m.pyd`, which imports `deps/A.dll` and delay-loads `deps/late.dll`, and `tool.exe`. A.dll uses conda's OpenSSL.
const BUILD: &str = r#"
    python=$REPO/.tools/windows/python
    mkdir deps
    cp $python/Library/bin/libcrypto-3-x64.dll deps/LIBCRYPTO-3-x64.DLL
    windows() { echo "$2" >w.c; x86_64-w64-mingw32-gcc -w w.c -o "$1" "${@:3}"; }
    windows deps/A.dll 'int a() { return OPENSSL_version_major() > 2 ? 40 : 0; }' -shared $python/Library/bin/libcrypto-3-x64.dll
    windows deps/late.dll 'int late() { return 2; }' -shared
    windows tool.exe 'int main() { return a(); }' deps/A.dll
    for name in A late; do
        printf '%s\n' "LIBRARY $name.dll" EXPORTS ${name,} >d.def
        zig dlltool -m i386:x86-64 -d d.def -l ${name,}.lib
    done
    echo '
        #include <Python.h>
        int a(), late();
        PyObject *m(PyObject *self, PyObject *none) { return PyLong_FromLong(a() + late()); }
        PyMethodDef methods[] = {{"m", m, METH_NOARGS}, {0}};
        PyModuleDef module = {PyModuleDef_HEAD_INIT, "m", 0, -1, methods};
        PyMODINIT_FUNC PyInit_m() { return PyModule_Create(&module); }' >m.c
    x86_64-w64-mingw32-gcc -w -DMS_WIN64 -I$python/include -c m.c -o m.obj
    mingw=/usr/x86_64-w64-mingw32/lib
    zig lld-link -lldmingw -dll -noentry -nodefaultlib m.obj a.lib late.lib $python/libs/python311.lib \
        $mingw/libmingwex.a $mingw/libkernel32.a -alternatename:__image_base__=__ImageBase -delayload:late.dll -out:m.pyd
"#;

fn with_wheel() -> Project {
    let project = compile(BUILD);
    project.write(
        "init.py",
        "\u{feff}'''Doc.'''\r\nfrom __future__ import annotations\r\nfrom .sub.m import m\r\n",
    );
    project.wheel_from_files(
        WHEEL,
        "p/__init__.py=init.py p/sub/m.pyd=m.pyd p-1.data/scripts/tool.exe=tool.exe",
    );
    project
}

/// Otherwise Wine would find OpenSSL among the files of the Python that the tests use.
const NO_SEARCH_PATH: &str = "export WINEPATH=";

#[test]
fn wine_a_wheel_finds_its_dlls_when_it_is_imported() {
    need!("wine", "llvm-objdump", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = with_wheel();
    let output = project.nw(0, &format!("bundle --json --search deps {WHEEL}"));
    let scripts = "p-1.data/scripts/A-#.dll p-1.data/scripts/libcrypto-3-x64-#.dll";
    assert_eq!(
        bundled(&output),
        format!("{scripts} p.libs/A-#.dll p.libs/late-#.dll p.libs/libcrypto-3-x64-#.dll")
    );
    project.assert_stable(&format!("--search deps {WHEEL}"));
    assert_eq!(project.verdict("wheelhouse/*"), "win_amd64");

    // nightwheel.exe makes the same binaries, and finds the DLLs on `PATH`.
    project.wine_sh(
        0,
        &format!("cp -r deps bin; wine nightwheel bundle --out native {WHEEL}; rm -r bin deps"),
    );
    project.sh("python3 -m zipfile -e wheelhouse/* site; python3 -m zipfile -e native/* same; diff -r -x '*.dist-info' site same");
    project.assert_sound("site/p/sub/m.pyd site/p.libs/* site/*.data/scripts/*");
    let import = "wine $windows/python/python.exe -c 'import p; print(p.m(), p.__doc__)' | cat";
    project
        .wine_sh(0, &format!("{NO_SEARCH_PATH}; cd site; {import}"))
        .prints("42 Doc.");
    project.wine_sh(
        40,
        &format!("{NO_SEARCH_PATH}; wine site/*.data/scripts/tool.exe"),
    );
}

#[test]
fn wine_an_archives_dlls_keep_their_names_and_lie_beside_its_programs() {
    need!("wine", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = compile(&format!("{BUILD}\nmkdir -p sdk/bin; cp tool.exe sdk/bin"));
    // No Python comes with an archive, so the C runtime must be bundled too.
    project
        .nw(2, "bundle --search deps sdk")
        .warns("needs `VCRUNTIME140.dll`");
    let output = project.nw(
        0,
        "bundle --json --search deps --search $REPO/.tools/windows/python sdk",
    );
    assert_eq!(
        bundled(&output),
        "bin/A.dll bin/VCRUNTIME140.dll bin/libcrypto-3-x64.dll"
    );
    project.sh("rm -r deps sdk; python3 -m zipfile -e wheelhouse/sdk-win_amd64.zip .");
    project.wine_sh(40, &format!("{NO_SEARCH_PATH}; wine sdk/bin/tool.exe"));
}

#[test]
fn wine_a_job_finds_dlls_on_a_windows_machine_and_on_a_linux_one() {
    need!("wine", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let recipe = r#"
        matrix.platform = "windows-x86_64"
        build.env = { DEPS = "the dlls" }

        [[wheel]]
        files = "*.whl"
        bundle = { search = "$DEPS" }
    "#;
    let project = with_wheel().recipe("p", recipe);
    project.sh(&format!(
        "mv deps 'recipes/p/the dlls'; mv {WHEEL} recipes/p"
    ));
    project.nw_exe(0, "build --out windows");
    project.nw(0, "build --out linux");
    project.sh("
        for machine in windows linux; do python3 -m zipfile -e $machine/*.whl $machine/site; done
        diff -r -x '*.dist-info' windows/site linux/site
    ");
    assert_eq!(project.sh("ls windows/site/p.libs").out.lines().count(), 3);
}
