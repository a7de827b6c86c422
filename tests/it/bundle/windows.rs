//! Windows wheels and archives, run under Wine.

use super::fixtures::bundled;
use crate::support::compilers::compile;
use crate::support::{Output, Project};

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
    let project = compile(&format!("{BUILD}\ncp $python/vcruntime140.dll deps"));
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
    let scripts = "p-1.data/scripts/A-#.dll p-1.data/scripts/VCRUNTIME140.dll p-1.data/scripts/libcrypto-3-x64-#.dll";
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

/// `module NAME DLL` builds `NAME.pyd`, whose `m()` returns the `a()` of that DLL or import library.
const MODULE: &str = r#"
    python=$REPO/.tools/windows/python
    windows() { echo "$2" >w.c; x86_64-w64-mingw32-gcc -w w.c -o "$1" "${@:3}"; }
    module() {
        windows $1.pyd "
            #include <Python.h>
            PyObject *m(PyObject *self, PyObject *none) { return PyLong_FromLong(a()); }
            PyMethodDef methods[] = {{\"m\", m, METH_NOARGS}, {0}};
            PyModuleDef module = {PyModuleDef_HEAD_INIT, \"$1\", 0, -1, methods};
            PyMODINIT_FUNC PyInit_$1() { return PyModule_Create(&module); }
        " -shared -DMS_WIN64 -I$python/include $2 $python/libs/python311.lib
    }
    mkdir deps
"#;

/// Runs Python code under Wine in the folder `site`, where all of `wheelhouse` is unpacked.
#[track_caller]
fn python_in_site(project: &Project, code: &str) -> Output {
    project.sh("rm -r deps; for wheel in wheelhouse/*; do python3 -m zipfile -e $wheel site; done");
    project.wine_sh(
        0,
        &format!("{NO_SEARCH_PATH}; cd site; wine $windows/python/python.exe -c '{code}' | cat"),
    )
}

#[test]
fn wine_a_dll_that_exports_are_forwarded_to_is_bundled_under_its_new_name() {
    need!("wine", "llvm-objdump", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = compile(&format!(
        r#"{MODULE}
        windows deps/engine.2.dll 'int run() {{ return 40; }}' -shared
        windows deps/late.dll 'int run() {{ return 2; }}' -shared
        printf '%s\n' EXPORTS 'a = "engine.2.dll.run"' 'b = late.run' 'c = kernel32.GetTickCount' own >facade.def
        windows facade.dll 'int own() {{ return 7; }}' -shared facade.def -Wl,--out-implib,facade.a
        module m facade.a"#
    ));
    project.write("init.py", "from .m import m");
    project.wheel_from_files(
        WHEEL,
        "p/__init__.py=init.py p/m.pyd=m.pyd p/facade.dll=facade.dll",
    );
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .prints("needs `engine.2.dll`");
    project
        .nw(2, &format!("bundle {WHEEL}"))
        .warns("needs `late.dll`");
    project.nw(0, &format!("bundle --search deps {WHEEL}"));
    project.assert_stable(&format!("--search deps {WHEEL}"));

    let code = "import ctypes, p; facade = ctypes.WinDLL(\"facade.dll\"); print(p.m() + facade.b(), facade.c() != 0, facade.own())";
    python_in_site(&project, code).prints("42 True 7");
    project.assert_sound("site/p/facade.dll");
    project
        .sh("llvm-objdump -p site/p/facade.dll")
        .prints("forwarded to late-");
}

#[test]
fn wine_wheels_that_share_a_namespace_package_all_find_their_dlls() {
    need!("wine", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = compile(&format!(
        r#"{MODULE}
        for name in first second third fourth; do
            windows deps/$name.dll "int a() {{ return ${{#name}}; }}" -shared
            module $name deps/$name.dll
        done
        touch empty.py
        echo '__path__ = __import__("pkgutil").extend_path(__path__, __name__)' >shared.py"#
    ));
    for (name, files) in [
        (
            "first",
            "space/__init__.py=shared.py space/a/__init__.py=empty.py space/a/first.pyd=first.pyd",
        ),
        (
            "second",
            "space/__init__.py=shared.py space/second.pyd=second.pyd",
        ),
        (
            "third",
            "vendor/__init__.py=empty.py vendor/third.pyd=third.pyd",
        ),
        (
            "fourth",
            "vendor/__init__.py=empty.py vendor/fourth.pyd=fourth.pyd",
        ),
    ] {
        let wheel = WHEEL.replacen('p', name, 1);
        project.wheel_from_files(&wheel, files);
        project.nw(0, &format!("bundle --search deps {wheel}"));
    }
    let code = "from space.a import first; from space import second; from vendor import third, fourth; print(first.m(), second.m(), third.m(), fourth.m())";
    python_in_site(&project, code).prints("5 6 5 6");

    project.append(
        "shared.py",
        "import os; os.add_dll_directory(__path__[0] + '.libs')",
    );
    project.wheel_from_files(
        WHEEL,
        "space/__init__.py=shared.py space/first.pyd=first.pyd",
    );
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .prints("shared-namespace");
}

#[test]
fn wine_an_included_dll_is_found_by_its_name() {
    need!("wine", ".tools/windows/nightwheel.exe");
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = compile(&format!(
        r#"{MODULE}
        windows deps/inner.dll 'int inner() {{ return 42; }}' -shared
        windows deps/plugin.dll 'int run() {{ return inner(); }}' -shared deps/inner.dll
        echo '#include <windows.h>
            int a() {{ return GetProcAddress(LoadLibraryA("plugin.dll"), "run")(); }}' >host.c
        module m host.c
        touch empty.py"#
    ));
    project.wheel_from_files(WHEEL, "p/__init__.py=empty.py p/m.pyd=m.pyd");
    project.nw(
        0,
        &format!("bundle --search deps --include plugin.dll {WHEEL}"),
    );
    python_in_site(&project, "from p.m import m; print(m())").prints("42");
}

/// `linked_by FILE MINOR` marks a binary as linked by Visual C++ 14.MINOR.
const LINKED_BY: &str = r#"
    linked_by() {
        python -c 'import pefile, sys
file = pefile.PE(data=open(sys.argv[1], "rb").read())
file.OPTIONAL_HEADER.MinorLinkerVersion = int(sys.argv[2])
file.write(sys.argv[1])' "$@"
    }
"#;

#[test]
fn tools_the_cpp_runtime_comes_from_the_toolset_and_is_never_too_old() {
    need!(".tools/venv");
    let project = compile(&format!(
        "{LINKED_BY}
        for place in jdk:16 path:42 windows/System32:44 redist/x64/Microsoft.VC143.CRT:40; do
            mkdir -p ${{place%:*}}
            dll ${{place%:*}}/msvcp140.dll x86_64 kernel32.dll GetTickCount
            linked_by ${{place%:*}}/msvcp140.dll ${{place#*:}}
        done
        dll m.pyd x86_64 MSVCP140.dll lock
        linked_by m.pyd 41"
    ));
    project.wheel_from_files(WHEEL, "m.pyd");
    let bundle = |variables: &str| {
        project.try_sh(&format!("{variables} $(which nightwheel) bundle {WHEEL}"))
    };
    let path = "PATH=$PWD/jdk:$PWD/path:$PATH";
    bundle(&format!(
        "{path} SystemRoot=$PWD/windows VCToolsRedistDir=$PWD/redist/"
    ))
    .exits(0)
    .prints("VC143.CRT/msvcp140.dll");
    bundle(&format!("{path} SystemRoot=$PWD/windows"))
        .exits(0)
        .prints("System32/msvcp140.dll");
    bundle(path).exits(0).prints("path/msvcp140.dll");
    project
        .nw(2, &format!("bundle --search jdk {WHEEL}"))
        .warns("is from Visual C++ 14.16, which is too old for code from 14.41");

    project.wheel_from_files(WHEEL, "m.pyd msvcp140.dll=jdk/msvcp140.dll");
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .prints("old-runtime");
    project.wheel_from_files(WHEEL, "m.pyd msvcp140.dll=path/msvcp140.dll");
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .omits("old-runtime");
}

#[test]
fn tools_a_projects_own_directml_is_bundled_and_that_of_windows_is_not() {
    need!(".tools/venv");
    let project = compile(
        "
        mkdir -p deps windows/System32
        dll deps/DirectML.dll x86_64 kernel32.dll GetTickCount
        cp deps/DirectML.dll windows/System32
        dll m.pyd x86_64 DirectML.dll create
        ",
    );
    project.wheel_from_files(WHEEL, "m.pyd");
    for (option, expected) in [("--search deps", "DirectML-#.dll"), ("", "")] {
        let output = project.sh(&format!(
            "SystemRoot=$PWD/windows PATH=$PWD/windows/System32:$PATH nightwheel bundle --json {option} {WHEEL}"
        ));
        assert_eq!(bundled(&output), expected);
    }
}

#[test]
fn tools_a_program_gets_the_wheels_own_dlls_and_the_c_runtime_beside_it() {
    need!("x86_64-w64-mingw32-gcc", ".tools/venv");
    let project = compile(
        "
        mkdir deps
        dll deps/vcruntime140.dll x86_64 kernel32.dll GetTickCount
        dll own.dll x86_64 vcruntime140.dll copy
        echo 'int main() { return PyInit_m(); }' | x86_64-w64-mingw32-gcc -w -xc - -xnone own.dll -o tool.exe
        ",
    );
    project.wheel_from_files(WHEEL, "p/bin/tool.exe=tool.exe p/lib/own.dll=own.dll");
    project
        .nw(0, &format!("inspect {WHEEL}"))
        .prints("needs `p/lib/own.dll`, which is not beside it");
    project
        .nw(0, &format!("bundle {WHEEL}"))
        .warns("only where the Visual C++ runtime is installed");
    project
        .sh(&format!("nightwheel bundle --search deps {WHEEL}; python3 -m zipfile -e wheelhouse/* site; cd site; echo p/*/*"))
        .prints("p/bin/own.dll p/bin/tool.exe p/bin/vcruntime140.dll p/lib/own.dll\n");
}
