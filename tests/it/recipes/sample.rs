//! The sample recipe and real build backends, from `publish` to `pip install` and linking.

use crate::support::Project;
use crate::support::minio::Minio;

const RUN_A_MODEL: &str = r"
import tinyinfer as t

model = t.Model(t.pack([t.Layer([[1, 2], [3, -4]], [1, 1], True)]))
assert model([2, 3]) == [9, 0]
print(t.__version__)
";

const CMAKE_APP: &str = r"
cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(tinyinfer REQUIRED)
add_executable(app ../recipes/tinyinfer/src/selftest.c)
target_link_libraries(app tinyinfer::tinyinfer)
";

/// Expects both pip and uv to install this version from `index`, and the library to work.
#[track_caller]
fn assert_installs_and_runs(project: &Project, index: &str, version: &str) {
    project.write("run_model.py", RUN_A_MODEL);
    for installer in ["pip", "uv pip"] {
        project.sh("rm -rf site");
        project.sh(&format!(
            "{installer} install --target site --index-url {index} tinyinfer"
        ));
        project
            .sh("PYTHONPATH=site python run_model.py")
            .prints(version);
    }
}

fn assert_pip_picks_a_wheel_for_each_platform(project: &Project) {
    let download = |platform: &str| {
        project.sh(&format!(
            r"
            rm -rf got
            pip download -q --only-binary :all: --platform {platform} -d got \
                -i file://$PWD/public/simple tinyinfer
            ls got
            "
        ))
    };
    // pip does not expand `--platform` to the older tags that it implies.
    let old_linux = [
        "manylinux2014_x86_64",
        "manylinux_2_5_x86_64",
        "manylinux_2_17_x86_64",
    ];
    download(&old_linux.join(" --platform ")).prints("manylinux_2_");
    download("manylinux_2_17_aarch64").prints("manylinux_2_17_aarch64");
    download("win_amd64").prints("win_amd64");
    download("macosx_14_0_arm64").prints("macosx_11_0_arm64");
    download("macosx_12_0_x86_64").prints("macosx_10_15_x86_64");
}

fn assert_hashes_match(project: &Project) {
    project.sh(r"
        index=file://$PWD/public/simple
        echo tinyinfer | uv pip compile -q --generate-hashes --index-url $index - >lock
        pip install --target locked --require-hashes -i $index -r lock
    ");
    let checked = project.sh(r"
        mkdir all
        cp public/files/*/*/*.{whl,gz,zip,sha256} all
        cd all
        sha256sum --strict -c ../public/nights/2026-06-20/SHA256SUMS *.sha256
    ");
    assert_eq!(checked.out.matches(": OK").count(), 24);
}

fn assert_archive_links_with_cmake_and_pkg_config(project: &Project) {
    project.sh(r"
        mkdir sdk
        tar -xf public/latest/tinyinfer-linux-x86_64-noavx.tar.gz -C sdk --strip-components 1
        test -L sdk/lib/libtinyinfer.so
    ");
    assert_eq!(project.json("sdk/nightly.json")["variant"], "noavx");

    project.write("app/CMakeLists.txt", CMAKE_APP);
    project.sh("cmake -S app -B app/b -DCMAKE_PREFIX_PATH=$PWD/sdk; cmake --build app/b");
    project.sh("app/b/app").prints("plain");

    project.sh(r"
        export PKG_CONFIG_PATH=sdk/lib/pkgconfig
        cc recipes/tinyinfer/src/selftest.c $(pkg-config --cflags --libs tinyinfer)
    ");
    project
        .sh("LD_LIBRARY_PATH=sdk/lib ./a.out")
        .prints("plain");
}

/// These checks share one test because the sample's six builds take most of its time.
#[test]
fn tools_the_sample_is_installed_and_linked_from_a_folder_and_from_s3() {
    need!("pip", "uv", "cc", "cmake", "pkg-config", "minio", "curl");
    need!("qemu-aarch64", "qemu-x86_64", "wine");
    let project = Project::empty();
    project.sh("cp $REPO/publish.toml .; mkdir recipes; cp -r $REPO/recipes/tinyinfer recipes");
    let summary = project.nw(0, "publish --date 2026-06-20 --json").json();
    let mut suites = Vec::new();
    for job in summary["jobs"].as_array().unwrap() {
        for suite in job["tests"].as_array().unwrap() {
            let words = [&job["id"], &suite["name"], &suite["outcome"]];
            suites.push(words.map(|word| word.as_str().unwrap()).join(" "));
        }
    }
    insta::assert_snapshot!(suites.join("\n"), @r"
    tinyinfer-linux-x86_64-cpu python passed
    tinyinfer-linux-x86_64-cpu without-avx passed
    tinyinfer-linux-aarch64-cpu python not tested
    tinyinfer-linux-aarch64-cpu qemu passed
    tinyinfer-windows-x86_64-cpu python not tested
    tinyinfer-windows-x86_64-cpu wine passed
    tinyinfer-macos-arm64-cpu python not tested
    tinyinfer-macos-x86_64-cpu python not tested
    tinyinfer-linux-x86_64-noavx python passed
    tinyinfer-linux-x86_64-noavx without-avx passed
    ");

    assert_installs_and_runs(
        &project,
        "file://$PWD/public/simple",
        "0.3.0.dev20260620+cpu",
    );
    let nights_index = "file://$PWD/public/nights/2026-06-20/noavx/simple";
    assert_installs_and_runs(&project, nights_index, "0.3.0.dev20260620+noavx");
    assert_pip_picks_a_wheel_for_each_platform(&project);
    assert_hashes_match(&project);
    assert_archive_links_with_cmake_and_pkg_config(&project);
    let with_avx = "public/latest/tinyinfer-linux-x86_64-cpu.tar.gz";
    project
        .nw(1, &format!("inspect --require-cpu noavx {with_avx}"))
        .prints("require-cpu");

    let minio = Minio::start();
    project.write(
        "s3.toml",
        Project::on_s3(minio.port, "").read("publish.toml"),
    );
    project.nw(
        0,
        "--config s3.toml publish --date 2026-06-21 --job '*linux-x86_64-cpu'",
    );
    let url = minio.url();
    assert_installs_and_runs(&project, &format!("{url}/simple"), "0.3.0.dev20260621+cpu");
    project.nw(0, &format!("verify --deep {url}"));
}

const BUILD_WITH_BACKEND: &str = r#"
[build]
run = "python -m build --wheel --no-isolation --skip-dependency-check"

[[wheel]]
files = "dist/*.whl"
"#;

/// An empty extension module named `NAME`.
const C_MODULE: &str = r#"
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&module); }
"#;

const SETUP_PY: &str = r#"
from setuptools import Extension, setup
setup(ext_modules=[Extension("st", ["st.c"])], packages=[])
"#;

const CMAKE_MODULE: &str = r"
cmake_minimum_required(VERSION 3.18)
project(sk C)
find_package(Python COMPONENTS Development.Module REQUIRED)
python_add_library(sk MODULE sk.c WITH_SOABI)
install(TARGETS sk DESTINATION .)
";

const CARGO_TOML: &str = r#"
[package]
name = "ma"
version = "1.0.0"
edition = "2021"

[workspace]
"#;

fn add_python_project(project: &Project, name: &str, backend: &str) {
    let pyproject = format!(
        r#"
        [build-system]
        requires = []
        build-backend = "{backend}"

        [project]
        name = "{name}"
        version = "1.0rc1"
        requires-python = ">=3.8"
        "#
    );
    project.write(&format!("recipes/{name}/pyproject.toml"), pyproject);
    project.write(&format!("recipes/{name}/recipe.toml"), BUILD_WITH_BACKEND);
}

#[test]
fn tools_wheels_of_setuptools_scikit_build_and_maturin_are_stamped_and_import() {
    need!("cc", "pip", "wheel", "maturin", "cmake", "ninja");
    let project = Project::new("");
    add_python_project(&project, "st", "setuptools.build_meta");
    project.write("recipes/st/st.c", C_MODULE.replace("NAME", "st"));
    project.write("recipes/st/setup.py", SETUP_PY);
    add_python_project(&project, "sk", "scikit_build_core.build");
    project.write("recipes/sk/sk.c", C_MODULE.replace("NAME", "sk"));
    project.write("recipes/sk/CMakeLists.txt", CMAKE_MODULE);
    add_python_project(&project, "ma", "maturin");
    project.write("recipes/ma/Cargo.toml", CARGO_TOML);
    project.write(
        "recipes/ma/src/main.rs",
        r#"fn main() { println!("from rust"); }"#,
    );

    project.nw(0, "publish --date 2026-06-20");
    project.sh("pip install --target site -i file://$PWD/public/simple st sk ma");
    project.sh("PYTHONPATH=site python -c 'import st, sk'");
    project.sh("site/bin/ma").prints("from rust");

    // `wheel unpack` checks every hash in RECORD.
    project.sh("for file in public/files/*/*/*.whl; do wheel unpack -d unpacked $file; done");
    project
        .sh("grep -h ^Version unpacked/*/*.dist-info/METADATA | uniq -c")
        .prints("3 Version: 1.0rc1.dev20260620");
    project.sh("test -x unpacked/ma-*/ma-1.0rc1.dev20260620.data/scripts/ma");
    project
        .sh("grep Tag unpacked/st-*/*/WHEEL")
        .prints("-manylinux_2_5_x86_64");
    project
        .sh("cat public/simple/st/index.html")
        .prints(r#"data-requires-python="&gt;=3.8""#)
        .prints(r#"data-core-metadata="sha256="#)
        .prints("data-upload-time=");
}
