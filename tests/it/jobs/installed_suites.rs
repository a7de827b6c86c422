//! A suite with `install = true` tests what a user gets, and nothing that only the build's machine has.

use crate::support::Project;
use crate::support::compilers::COMPILERS;

/// Packs the source's package `pkg`, less whatever the file `omit` lists.
const FLAT_LAYOUT: &str = r#"
version = "1"
build.run = "mkdir out; cp -r pkg out; rm -rf out/pkg/tests; cd out; xargs rm -f <../omit"
wheel = [{ name = "pkg", dir = "out" }]
"#;

/// Each way to start Python, as a suite of that name.
const SUITES: [(&str, &str); 7] = [
    ("script", "python smoke.py"),
    ("command", "python -c 'import pkg.extra'"),
    ("module", "python -m pkg.extra"),
    ("unittest", "python -m unittest discover -s tests -t ."),
    ("pytest", "pytest tests"),
    ("importlib", "pytest --import-mode=importlib pkg/tests"),
    ("inside", "pytest pkg/tests"),
];

#[test]
fn tools_however_python_is_started_it_imports_the_wheel_and_the_sources_tests() {
    need!("pytest");
    let suite =
        |(name, run)| format!("[[test]]\nname = '{name}'\ninstall = true\nrun = \"{run}\"\n");
    let recipe = format!("{FLAT_LAYOUT}{}", SUITES.map(suite).concat());
    let project = Project::new("").recipe("pkg", &recipe);
    let test = "import unittest, pkg.extra
from . import helper
class Test(unittest.TestCase):
    def test_place(self): assert 'site-packages' in pkg.extra.__file__
";
    for (path, text) in [
        ("pkg/__init__.py", ""),
        ("pkg/extra.py", ""),
        ("smoke.py", "import pkg.extra, tests.helper"),
        ("omit", ""),
    ] {
        project.write(&format!("recipes/pkg/{path}"), text);
    }
    for folder in ["tests", "pkg/tests"] {
        for (name, text) in [("__init__", ""), ("helper", ""), ("test_it", test)] {
            project.write(&format!("recipes/pkg/{folder}/{name}.py"), text);
        }
    }
    project
        .nw(0, "publish --date 2026-06-01")
        .prints("7 passed");

    project.write("recipes/pkg/omit", "pkg/extra.py");
    project
        .nw(1, "publish --date 2026-06-02")
        .prints("7 failed");
}

/// Returns a project whose wheel `p` has this module, and whose suite has these keys.
fn with_module(code: &str, keys: &str) -> Project {
    let recipe = format!("wheel = [{{ files = '*.whl' }}]\n[[test]]\ninstall = true\n{keys}");
    let project = Project::new("").recipe("p", &recipe);
    project.wheel("p-1-py3-none-any.whl", code, "");
    project.sh("mv *.whl recipes/p");
    project
}

#[test]
fn slow_a_module_that_cannot_be_imported_fails_the_suite_unless_that_opts_out() {
    // It makes virtual environments.
    let project = with_module("import forgotten", "run = 'true'");
    project.write("recipes/p/forgotten.py", "");
    project.nw(1, "publish").warns("`import p` failed");
    assert!(!project.exists("public/simple/p"));

    project.append("recipes/p/recipe.toml", "imports = []");
    project.nw(0, "publish").prints("1 passed");
}

#[test]
fn slow_a_module_that_a_test_has_loaded_from_the_source_is_not_there_for_the_wheel() {
    // It makes a virtual environment.
    let run = r#"run = "python -c 'import forgotten, p; print(6 * 7); p.go()'""#;
    let project = with_module("def go(): import forgotten", run);
    project.write("recipes/p/forgotten.py", "");
    project.nw(1, "publish");
    project
        .nw(0, "logs 'p-*'")
        .prints("42")
        .prints("only the source has it");
}

#[test]
fn slow_a_package_without_its_init_file_does_not_pass_as_a_namespace() {
    // It makes a virtual environment.
    let recipe = format!("{FLAT_LAYOUT}test = [{{ install = true, run = 'true' }}]");
    let project = Project::new("").recipe("pkg", &recipe);
    project.write("recipes/pkg/pkg/__init__.py", "");
    project.write("recipes/pkg/pkg/part/__init__.py", "");
    project.write("recipes/pkg/omit", "pkg/__init__.py");
    project.nw(1, "publish").warns("lacks `pkg/__init__.py`");
}

#[test]
fn slow_only_the_gpu_driver_and_declared_libraries_may_be_missing() {
    // It makes virtual environments.
    let load = |name: &str| {
        with_module(
            &format!("import ctypes; ctypes.CDLL('{name}')"),
            "run = 'true'",
        )
    };
    let driver = load("libcuda.so.99");
    driver.nw(0, "publish").prints("1 passed");
    driver
        .nw(0, "logs 'p-*'")
        .prints("this machine lacks `libcuda.so.99`");

    let other = load("libtheirs.so.1");
    other.nw(1, "publish").warns("libtheirs.so.1");
    other.replace(
        "recipes/p/recipe.toml",
        "wheel",
        "require.external = ['libtheirs.so.*']\nwheel",
    );
    other.nw(0, "publish").prints("1 passed");
}

#[test]
fn slow_a_step_that_installs_another_build_fails_the_suite() {
    // It makes a virtual environment.
    let project = with_module("", "run = 'python -m pip install ROOT/p-2-*.whl'");
    project.wheel("p-2-py3-none-any.whl", "from_source = True", "");
    project.nw(1, "publish").warns("has replaced the wheel");
}

#[test]
fn slow_the_builds_folder_is_out_of_reach_unless_the_suite_needs_it() {
    // It makes virtual environments.
    let recipe = r#"
        version = "1"
        build.run = '''mkdir out made; touch made/data; echo "open('$PWD/made/data')" >out/pkg.py'''
        wheel = [{ name = "pkg", dir = "out" }]
        [[test]]
        install = true
        run = "true"
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    project.nw(1, "publish").warns("FileNotFoundError");
    project.append("recipes/pkg/recipe.toml", "needs_build = true");
    project.nw(0, "publish").prints("1 passed");
}

#[test]
fn slow_a_job_with_a_wheel_and_an_archive_gets_both_to_test() {
    // It makes a virtual environment.
    let recipe = r#"
        version = "1"
        build.run = "mkdir out; touch out/pkg.py"
        wheel = [{ name = "pkg", dir = "out" }]
        archive = [{ name = "sdk", dir = "out" }]
        test = [{ install = true, run = "python -c 'import pkg'; test -e $NIGHTLY_PREFIX/nightly.json" }]
    "#;
    Project::new("")
        .recipe("pkg", recipe)
        .nw(0, "publish")
        .prints("1 passed");
}

#[test]
fn slow_a_missing_requirement_fails_and_only_an_awaited_sibling_means_not_tested() {
    // It makes virtual environments.
    let project = with_module("", "run = 'true'");
    project.wheel(
        "p-1-py3-none-any.whl",
        "import core",
        "Requires-Dist: core==1\n",
    );
    project.sh("mv *.whl recipes/p");
    project
        .nw(1, "publish --date 2026-06-01")
        .warns("pip cannot install what the wheels require");

    let core = "version = '1'\nbuild.run = 'mkdir out; touch out/core.py'\nwheel = [{ name = 'core', dir = 'out' }]";
    let project = project.recipe("core", core);
    project
        .nw(0, "publish --date 2026-06-02 --job 'p-*'")
        .prints("1 not tested");
    project.nw(0, "publish --date 2026-06-03 --job 'core-*'");
    project
        .nw(0, "publish --date 2026-06-03 --job 'p-*'")
        .prints("1 passed");
}

#[test]
fn tools_a_package_that_needs_a_library_of_the_job_fails_until_that_is_bundled() {
    need!("cc");
    let recipe = r#"
        version = "1"
        build.run = "bash build.sh"
        [[test]]
        install = true
        run = "true"
        [[wheel]]
        name = "pkg"
        dir = "out"
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    let build = r#"
        mkdir -p lib out/pkg
        so lib/libdep.so 'int dep(void) { return 1; }'
        so out/pkg/libown.so 'int own(void) { return dep(); }' -Llib -ldep -Wl,-rpath,$PWD/lib
        echo 'import ctypes; assert ctypes.CDLL(__path__[0] + "/libown.so").own()' >out/pkg/__init__.py
    "#;
    project.write("recipes/pkg/build.sh", format!("{COMPILERS}{build}"));
    project.nw(1, "publish").warns("libdep.so").warns("`bundle");
    project.append("recipes/pkg/recipe.toml", "bundle = true");
    project.nw(0, "publish").prints("1 passed");
}

#[test]
fn a_64_bit_machine_tests_32_bit_programs() {
    let recipe = "matrix.platform = 'linux-i686'\ntest = [{ run = 'false' }]";
    Project::new("")
        .recipe("p", recipe)
        .nw(1, "publish")
        .prints("1 failed");
}

#[test]
fn tools_an_extension_module_that_does_not_load_fails_the_suite_although_the_package_falls_back() {
    need!("cc");
    let project = with_module("", "run = 'true'");
    project.write("p.py", "try: import _fast\nexcept ImportError: pass");
    project.sh(&format!(
        "{COMPILERS}
        so libgone.so 'int gone(void) {{ return 1; }}'
        so _fast.so 'int PyInit__fast(void) {{ return gone(); }}' -L. -lgone"
    ));
    project.wheel_from_files("p-1-py3-none-linux_x86_64.whl", "p.py _fast.so");
    project.sh("rm recipes/p/*.whl; mv *.whl recipes/p");
    project
        .nw(1, "publish")
        .warns("its extension module `_fast` cannot be loaded: libgone.so");
}

#[test]
fn slow_a_wheel_of_programs_needs_no_module_but_a_launcher_is_no_program() {
    // It makes virtual environments.
    let recipe = r#"
        version = "1"
        build.run = '''mkdir bin; printf '#!/bin/sh\necho 42\n' >bin/tool; chmod +x bin/tool'''
        wheel = [{ name = "tool", scripts = "bin" }]
        test = [{ install = true, run = 'test "$(tool)" = 42' }]
    "#;
    let programs = Project::new("").recipe("tool", recipe);
    programs.nw(0, "publish").prints("1 passed");

    let hollow = with_module("", "run = 'true'");
    hollow.write("entry_points.txt", "[console_scripts]\np = p:main\n");
    hollow.wheel_from_files(
        "p-1-py3-none-any.whl",
        "p-1.dist-info/entry_points.txt=entry_points.txt",
    );
    hollow.sh("mv *.whl recipes/p");
    hollow.nw(1, "publish").warns("No module named 'p'");
}
