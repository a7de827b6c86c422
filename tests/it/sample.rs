//! The sample recipe, from `publish` to `pip install`.

use crate::support::Project;
use crate::support::servers::Minio;

const INFER: &str = "import tinyinfer as t; assert t.Model(t.pack([t.Layer([[1, 2], [3, -4]], [1, 1], True)]))([2, 3]) == [9, 0]; print(t.__version__)";

fn install_and_infer(project: &Project, index: &str, version: &str) {
    for installer in ["pip install", "uv pip install"] {
        project.sh(&format!("rm -rf site; {installer} --target site --index-url {index} tinyinfer; PYTHONPATH=site python -c '{INFER}'")).says(version);
    }
}

#[test]
fn the_sample_is_installed_and_linked_from_a_folder_and_from_s3() {
    need!(
        "uv",
        "cmake",
        "pkg-config",
        "minio",
        "qemu-aarch64",
        "qemu-x86_64",
        "wine"
    );
    let project = Project::empty();
    project.sh("cp $REPO/publish.toml .; mkdir recipes; cp -r $REPO/recipes/tinyinfer recipes");
    let summary = project.nw(0, "publish --date 2026-06-20 --json").json();
    let tests = summary["jobs"].as_array().unwrap().iter().flat_map(|job| {
        job["tests"].as_array().unwrap().iter().map(|test| {
            format!("{} {} {}", job["id"], test["name"], test["outcome"]).replace('"', "")
        })
    });
    insta::assert_snapshot!(tests.collect::<Vec<_>>().join("\n"), @r"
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
    install_and_infer(
        &project,
        "file://$PWD/public/simple",
        "0.3.0.dev20260620+cpu",
    );
    install_and_infer(
        &project,
        "file://$PWD/public/nights/2026-06-20/noavx/simple",
        "0.3.0.dev20260620+noavx",
    );

    for (asked, picked) in [
        ("manylinux2014_x86_64", "manylinux_2_"),
        ("manylinux_2_17_aarch64", "manylinux_2_17_aarch64"),
        ("win_amd64", "win_amd64"),
        ("macosx_14_0_arm64", "macosx_11_0_arm64"),
        ("macosx_12_0_x86_64", "macosx_10_15_x86_64"),
    ] {
        let more = if asked.ends_with("2014_x86_64") {
            "--platform manylinux_2_5_x86_64 --platform manylinux_2_17_x86_64"
        } else {
            ""
        };
        project.sh(&format!("rm -rf got; pip download -q --only-binary :all: --platform {asked} {more} -d got -i file://$PWD/public/simple tinyinfer; ls got")).says(picked);
    }
    project.sh(r#"echo tinyinfer | uv pip compile -q --generate-hashes --index-url "file://$PWD/public/simple" - >lock; pip install --target locked --require-hashes -i "file://$PWD/public/simple" -r lock"#);
    project.sh("mkdir all; cp public/files/*/*/*.{whl,gz,zip,sha256} all; cd all; sha256sum --strict -c ../public/nights/2026-06-20/SHA256SUMS *.sha256 | grep -c OK").says("24");

    project.write("app/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(tinyinfer REQUIRED)\nadd_executable(app ../recipes/tinyinfer/src/selftest.c)\ntarget_link_libraries(app tinyinfer::tinyinfer)\n");
    project.sh("mkdir sdk; tar -xf public/latest/tinyinfer-linux-x86_64-noavx.tar.gz -C sdk --strip-components 1; test -L sdk/lib/libtinyinfer.so");
    project
        .sh("cmake -S app -B app/b -DCMAKE_PREFIX_PATH=$PWD/sdk >&2; cmake --build app/b >&2; app/b/app")
        .says("plain");
    project.sh("cc recipes/tinyinfer/src/selftest.c $(PKG_CONFIG_PATH=sdk/lib/pkgconfig pkg-config --cflags --libs tinyinfer); LD_LIBRARY_PATH=sdk/lib ./a.out").says("plain");
    assert_eq!(project.json("sdk/nightly.json")["variant"], "noavx");
    project
        .nw(
            1,
            "inspect --require-cpu noavx public/latest/tinyinfer-linux-x86_64-cpu.tar.gz",
        )
        .says("require-cpu");

    let minio = Minio::start();
    project.write(
        "s3.toml",
        Minio::project(minio.port, "").read("publish.toml"),
    );
    project.nw(
        0,
        "--config s3.toml publish --date 2026-06-21 --job '*linux-x86_64-cpu'",
    );
    install_and_infer(
        &project,
        &format!("{}/simple", minio.url()),
        "0.3.0.dev20260621+cpu",
    );
    project.nw(0, &format!("verify --deep {}", minio.url()));
}

#[test]
fn wheels_of_three_back_ends_are_stamped_and_import() {
    need!("maturin", "cmake", "ninja");
    let mut project = Project::new("");
    let module = |name: &str| {
        format!(
            "#include <Python.h>\nstatic PyModuleDef m = {{PyModuleDef_HEAD_INIT, \"{name}\"}};\nPyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&m); }}\n"
        )
    };
    for (name, back_end) in [
        ("st", "setuptools.build_meta"),
        ("sk", "scikit_build_core.build"),
        ("ma", "maturin"),
    ] {
        let recipe = "[build]\nrun = 'python -m build --wheel --no-isolation --skip-dependency-check'\n[[wheel]]\nfiles = 'dist/*.whl'\n";
        project = project.recipe(name, recipe);
        project.write(&format!("recipes/{name}/pyproject.toml"), format!("[build-system]\nrequires = []\nbuild-backend = '{back_end}'\n[project]\nname = '{name}'\nversion = '1.0rc1'\nrequires-python = '>=3.8'\n"));
    }
    project.write("recipes/st/st.c", module("st"));
    project.write(
        "recipes/st/setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('st', ['st.c'])], packages=[])",
    );
    project.write("recipes/sk/sk.c", module("sk"));
    project.write("recipes/sk/CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(sk C)\nfind_package(Python COMPONENTS Development.Module REQUIRED)\npython_add_library(sk MODULE sk.c WITH_SOABI)\ninstall(TARGETS sk DESTINATION .)");
    project.write(
        "recipes/ma/Cargo.toml",
        "[package]\nname = 'ma'\nversion = '1.0.0'\nedition = '2021'\n[workspace]",
    );
    project.write(
        "recipes/ma/src/main.rs",
        "fn main() { println!(\"from rust\"); }",
    );
    project.nw(0, "publish --date 2026-06-20");
    project.sh("pip install --target site -i file://$PWD/public/simple st sk ma; PYTHONPATH=site python -c 'import st, sk'; site/bin/ma").says("from rust");
    // `wheel unpack` checks every hash of RECORD.
    project.sh("for w in public/files/*/*/*.whl; do wheel unpack -d un $w; done; grep -h '^Version' un/*/*.dist-info/METADATA | uniq -c").says("3 Version: 1.0rc1.dev20260620");
    project
        .sh("test -x un/ma-*/ma-1.0rc1.dev20260620.data/scripts/ma; grep Tag un/st-*/*/WHEEL")
        .says("-manylinux_2_5_x86_64");
    let page = project.read("public/simple/st/index.html");
    assert!(
        page.contains("data-requires-python=\"&gt;=3.8\"")
            && page.contains("data-core-metadata=\"sha256=")
            && page.contains("data-upload-time="),
        "{page}"
    );
}
