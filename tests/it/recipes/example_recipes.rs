//! The five recipes in `recipes/examples`, which follow the pipelines of real projects.

use toml::{Table, toml};

use crate::support::web::{WebServer, response};
use crate::support::{Project, ROOT};

const EXAMPLES: [&str; 5] = ["paddle", "tvm", "paddle-build", "oneflow", "cccl"];

#[test]
fn the_examples_plan_the_jobs_that_their_projects_run() {
    let plan = Project::empty()
        .nw(0, "--config $REPO/recipes/examples plan --offline --json")
        .json();
    let jobs = plan["jobs"].as_array().unwrap();
    let count = |recipe: &str| jobs.iter().filter(|job| job["recipe"] == recipe).count();
    assert_eq!(EXAMPLES.map(count), [1, 4, 22, 5, 8]);
    for id in [
        "paddle-build-windows-x86_64-cu129_cudnn910_sm120",
        "paddle-build-macos-arm64-openblas",
        "cccl-linux-x86_64-12.9-gxx-14-20",
    ] {
        assert!(jobs.iter().any(|job| job["id"] == id), "{id}");
    }
}

/// Builds the sample library for each platform, as `built/PLATFORM` and `built/PLATFORM.wheel`.
const BUILD_SAMPLE: &str = r"
cp -r $REPO/recipes/tinyinfer/src sample
tar -czf dep.tgz sample
mkdir built
for platform in linux-x86_64 linux-aarch64 macos-arm64 windows-x86_64; do
    cp -r sample work
    (cd work; PLATFORM=$platform VARIANT=noavx CACHE_DIR=$PWD python build.py)
    mv work/out/install built/$platform

    info=work/out/python/tinyinfer-1.dist-info
    mkdir -p $info built/$platform.wheel
    printf '%s\n' 'Name: tinyinfer' 'Version: 1' >$info/METADATA
    printf '%s\n' 'Wheel-Version: 1.0' 'Tag: py3-none-linux_x86_64' >$info/WHEEL
    wheel pack -d built/$platform.wheel work/out/python
    rm -r work
done
";

/// Returns the tables of a list such as `[[test]]`.
fn tables<'a>(recipe: &'a mut Table, key: &str) -> impl Iterator<Item = &'a mut Table> + use<'a> {
    let lists = recipe.get_mut(key).into_iter();
    lists
        .flat_map(|list| list.as_array_mut().unwrap())
        .map(|table| table.as_table_mut().unwrap())
}

/// Replaces an example's source, downloads and commands with the sample's. Its matrix, checks,
/// patches, outputs and suites stay. The build fails on `macos-x86_64`.
fn substitute_sample(recipe: &mut Table, url: &str, digest: &str) {
    for check in tables(recipe, "check") {
        check.extend(toml! { run = "test -e lib/model.c" });
    }
    for suite in tables(recipe, "test") {
        suite.extend(toml! {
            run = "test -e out/include/tinyinfer.h"
            install = false
        });
    }
    for fetch in tables(recipe, "fetch") {
        fetch.extend(toml! {
            url = url
            sha256 = digest
        });
    }
    for table in tables(recipe, "override") {
        if let Some(require) = table.get_mut("require") {
            require.as_table_mut().unwrap().remove("external");
        }
    }

    let mut steps = vec![
        "test $PLATFORM != macos-x86_64".to_owned(),
        "cp -r ROOT/built/$PLATFORM out".to_owned(),
    ];
    for archive in tables(recipe, "archive") {
        let folder = &archive["dir"];
        steps.push(format!("mkdir -p {folder}; cp -r out/. {folder}"));
    }
    for wheel in tables(recipe, "wheel") {
        let folder = format!("$(dirname {})", wheel["files"]);
        steps.push(format!(
            "mkdir -p {folder}; cp ROOT/built/$PLATFORM.wheel/*.whl {folder}"
        ));
    }
    recipe.extend(toml! {
        source = { path = "../../sample" }
        build = { run = steps }
    });
}

#[test]
fn tools_each_example_runs_with_the_sample_in_place_of_its_real_build() {
    need!(".tools/venv");
    let mut project = Project::new("");
    project.sh("cp -r $REPO/recipes/examples recipes");
    project.sh(BUILD_SAMPLE);
    let download = project.read_bytes("dep.tgz");
    let server = WebServer::start(move |_, _| response("200 OK", &[], &download));
    let url = format!("{}/dep.tgz", server.url());
    let digest = project.sha256("dep.tgz");
    for name in EXAMPLES {
        let path = format!("{ROOT}/recipes/examples/{name}/recipe.toml");
        let mut recipe: Table = std::fs::read_to_string(path).unwrap().parse().unwrap();
        substitute_sample(&mut recipe, &url, &digest);
        project = project.recipe(name, &recipe.to_string());
    }

    project
        .nw(1, "publish --date 2026-06-20 --here --label gpu")
        .prints("39 of 40 jobs succeeded")
        .warns("`paddle-build-macos-x86_64-openblas` failed");
    let count = |pattern: &str| project.sh(&format!("ls {pattern}")).out.lines().count();
    assert_eq!(count("public/latest/paddle_inference_c-*.json"), 21);
    assert_eq!(count("public/files/*/*/*.whl"), 7);
    assert_eq!(count("public/mirror"), 1);
    let suites = |job: &str| project.job("2026-06-20", job)["attempts"][0]["tests"].clone();
    let cccl = suites("cccl-linux-x86_64-12.0-gxx-9-17");
    assert_eq!(cccl[0]["outcome"], "passed");
    let oneflow = suites("oneflow-linux-x86_64-cu116");
    assert_eq!(oneflow[4]["outcome"], "not tested");
}
