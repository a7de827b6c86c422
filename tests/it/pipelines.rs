//! What real projects' pipelines need, and the five examples.

use serde_json::json;

use crate::support::servers::{Web, answer};
use crate::support::{PURE, Project, ROOT};

#[test]
fn a_source_has_its_submodules_lfs_files_and_patches_from_one_mirror_each() {
    need!("git-lfs");
    let source = "[source]\ngit = '../../repo'\ntag = 'v1'\nsubmodules = true\nlfs = true\n[matrix]\nvariant = ['a', 'b', 'c']";
    let project = Project::new("").recipe("p", &format!("{source}\n[build]\nrun = 'cat text dep/file big.bin | xargs >>ROOT/seen'\n[[override]]\nwhen.variant = 'b'\nsource.patches = 'fix.patch'"));
    project.write(
        "recipes/p/fix.patch",
        "--- a/text\r\n+++ b/text\r\n@@ -1 +1 @@\r\n-plain\r\n+patched\r\n",
    );
    project.write("dep/file", "pinned\n");
    project.commit("dep", "2026-06-01T00:00:00Z", "One");
    project.sh("git init -qb main repo; cd repo; git lfs install --local; git lfs track '*.bin'; echo weights >big.bin; echo plain >text; git -c protocol.file.allow=always submodule add -q ../dep");
    project.commit("repo", "2026-06-01T00:00:00Z", "One");
    project.sh("git -C repo tag v1; echo later | tee dep/file >repo/text; git -C dep commit -qam Two; git -C repo commit -qam Two; nightwheel publish");
    assert_eq!(
        project
            .sh("sort seen; ls -d .nightwheel/mirrors/*.git | wc -l")
            .out,
        "patched pinned weights\nplain pinned weights\nplain pinned weights\n2\n"
    );
    project
        .try_sh("sed -i s/-plain/-other/ recipes/p/fix.patch; nightwheel publish --force")
        .exits(1)
        .says("`fix.patch` does not apply")
        .says("2 of 3");
}

#[test]
fn checks_run_once_and_a_blocking_one_stops_only_its_recipe() {
    let checks = "matrix.variant = ['a', 'b']\n[[check]]\nname = 'gate'\nrun = 'echo >>ROOT/gates; cat ROOT/open'\n[[check]]\nblocking = false\nrun = 'echo >>ROOT/advice; false'";
    let project = Project::new("")
        .recipe("p", checks)
        .recipe("q", "build.run = 'true'");
    project
        .nw(1, "publish")
        .says("the check `gate` of `p` failed")
        .says("1 of 3 jobs");
    project
        .sh("touch open; nightwheel publish --job '*-a'; nightwheel publish; nightwheel logs p.check-2")
        .says("exited with code 1");
    assert_eq!((project.lines("gates"), project.lines("advice")), (2, 1));
}

#[test]
fn a_download_is_redirected_resumed_checked_and_outlives_its_server() {
    let project = Project::new("");
    let digest = project
        .sh("mkdir top; seq 99999 >top/data; tar -czf dep.tgz top; sha256sum dep.tgz | cut -c-64")
        .out;
    let bytes = std::fs::read(project.root.join("dep.tgz")).unwrap();
    let web = Web::start(move |request, _| {
        match (
            request.head.split(' ').nth(1).unwrap(),
            request.header("range"),
        ) {
            ("http://upstream.invalid/moved", _) => {
                answer("302 Found", "location: /dep.tgz\r\n", b"")
            }
            ("http://upstream.invalid/dep.tgz", None) => {
                answer("200 OK", "", &bytes)[..9000].to_vec()
            }
            ("http://upstream.invalid/dep.tgz", Some(range)) => answer(
                "206 Partial",
                "",
                &bytes[range[6..range.len() - 1].parse().unwrap()..],
            ),
            _ => answer("200 OK", "", b"another file"),
        }
    });
    let fetch = format!(
        "[[fetch]]\nname = 'dep'\nurl = ['http://upstream.invalid/wrong', 'http://upstream.invalid/moved']\nsha256 = '{}'\nunpack = true",
        digest.trim()
    );
    let project = project.recipe(
        "p",
        &format!("matrix.variant = ['a', 'b']\nbuild.run = 'cmp $FETCH_DEP/data ROOT/top/data'\n{fetch}\n"),
    );
    let publish = format!(
        "http_proxy=http://127.0.0.1:{} nightwheel publish --force",
        web.port
    );
    project.sh(&format!("{publish}; test ! -e public/mirror; echo 'mirror = true' >>recipes/p/recipe.toml; {publish}; rm -r .nightwheel; {publish}"));
    assert_eq!(
        (web.seen("/wrong").len(), web.seen("/dep.tgz").len()),
        (1, 2)
    );
    project
        .try_sh(&format!("rm -r .nightwheel public/mirror; sed -i s/moved/other/ recipes/p/recipe.toml; {publish}"))
        .exits(1)
        .says("but ")
        .says("was expected");
}

#[test]
fn a_recipe_gets_the_files_that_it_needs_and_pins_their_stamped_versions() {
    let cells = "matrix = { platform = 'any', variant = ['a', 'b'] }";
    let core = format!(
        "version = '2.0'\n{cells}\nbuild.run = 'test $VARIANT = a -o -e ROOT/mended; mkdir out; echo >out/core.py'\n{PURE}"
    );
    let app = format!(
        "version = '1.0'\nneeds = 'core'\n{cells}\nbuild.run = 'mkdir out; ls $NEEDS_DIR/core >out/saw'\n[[wheel]]\nname = 'app'\ndir = 'out'\ndependencies = 'pkg==2.0'\n[[test]]\ninstall = true\nrun = 'python -c \"import core\"'"
    );
    let project = Project::new("").recipe("core", &core).recipe("app", &app);
    project
        .nw(1, "publish --date 2026-06-20")
        .says("it needs `core-any-b`")
        .says("2 of 4");
    project
        .sh("pip install --target site -i file://$PWD/public/a/simple app; cat site/saw")
        .says("pkg-2.0.dev20260620+a-py3");
    project.sh("touch mended; nightwheel publish --date 2026-06-20 --job app-any-b; nightwheel publish --date 2026-06-21 --job '*-b'");
    project
        .sh("cat public/files/2026-06-21/*/app*.metadata")
        .says("pkg==2.0.dev20260621+b");
}

#[test]
fn each_shell_stops_at_a_failure_and_gets_values_as_they_are() {
    need!("pwsh");
    for (shell, print, fail) in [
        ("sh", "printf %s \"$V\" >ROOT/v", "false; true"),
        ("bash", "[[ $V ]]; printf %s \"$V\" >ROOT/v", "false | true"),
        (
            "pwsh",
            "[IO.File]::WriteAllText(\"ROOT/v\", $env:V)",
            "sh -c \"exit 3\"; echo on",
        ),
    ] {
        let project = Project::new("").recipe(
            "p",
            &format!(
                "[build]\nshell = '{shell}'\nenv.V = \"a 'b' $c `é`\"\nrun = ['{print}', '{fail}', 'touch ROOT/after']"
            ),
        );
        project.nw(1, "publish").says("exited with code");
        assert_eq!(
            (project.read("v").as_str(), project.has("after")),
            ("a 'b' $c `é`", false)
        );
    }
}

#[test]
fn steps_run_inside_a_container_image() {
    need!("podman", "busybox");
    let project = Project::new("[[runner]]\nkind = 'local'\ncontainer_engine = 'engine'");
    project.write("bin/engine", format!("#!/bin/sh\nverb=$1; shift\n[ $verb != run ] || set -- --network=none --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 --pull=never \"$@\"\nexec podman --root {0}/p --runroot {0}/r --runtime=runc --storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=none $verb \"$@\"\n", project.root.display()));
    project.sh("chmod +x bin/engine; mkdir -p image/bin; cp $(which busybox) image/bin; for p in sh cp mkdir sleep; do ln -s busybox image/bin/$p; done; echo inside >image/mark; tar -C image -c . | bin/engine import - tiny");
    let project = project.recipe("p", "version = '1'\n[build]\ncontainer = 'localhost/tiny'\nrun = 'mkdir o; cp /mark $RECIPE_DIR/recipe.toml o; cp /mark $CACHE_DIR/$NIGHTLY_DATE'\n[[archive]]\ndir = 'o'");
    project.sh("PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-20; cat .nightwheel/cache/p/2026-06-20; tar -tf public/latest/*.gz").says("inside").says("recipe.toml");
    let project = project.recipe(
        "p",
        "[build]\ncontainer = 'localhost/tiny'\nrun = 'sleep 600'\ntimeout = '3s'",
    );
    project
        .try_sh("PATH=$PWD/bin:$PATH nightwheel publish")
        .exits(1)
        .says("timed out");
    assert_eq!(project.sh("bin/engine ps --all --quiet").out, "");
}

#[test]
fn the_examples_plan_as_their_projects_do() {
    let plan = Project::empty()
        .nw(0, "--config $REPO/recipes/examples plan --offline --json")
        .json();
    let jobs = plan["jobs"].as_array().unwrap();
    let count = |recipe: &str| jobs.iter().filter(|job| job["recipe"] == recipe).count();
    assert_eq!(
        ["paddle", "tvm", "paddle-build", "oneflow", "cccl"].map(count),
        [1, 4, 22, 5, 8]
    );
    for id in [
        "paddle-build-windows-x86_64-cu129_cudnn910_sm120",
        "paddle-build-macos-arm64-openblas",
        "cccl-linux-x86_64-12.9-gxx-14-20",
    ] {
        assert!(jobs.iter().any(|job| job["id"] == id), "{id}");
    }
}

/// Keeps an example's matrix, checks, patches, outputs and suites. Its source, downloads and commands become the sample's.
fn stand_in(recipe: &mut toml::Table, url: &str, digest: &str) {
    let mut build = vec![
        "test $PLATFORM != macos-x86_64".to_owned(),
        "cp -r ROOT/built/$PLATFORM out".to_owned(),
    ];
    let tables = |recipe: &mut toml::Table, key: &str| {
        recipe.remove(key).map_or_else(Vec::new, |list| {
            list.try_into::<Vec<toml::Table>>().unwrap()
        })
    };
    for key in ["check", "test", "fetch", "archive", "wheel", "override"] {
        let mut list = tables(recipe, key);
        for table in &mut list {
            match key {
                "check" => table.extend(toml::toml! { run = "test -e lib/model.c" }),
                "test" => table.extend(toml::toml! { run = "test -e out/include/tinyinfer.h" install = false }),
                "fetch" => table.extend(toml::toml! { url = url sha256 = digest }),
                "archive" => build.push(format!("mkdir -p {0}; cp -r out/. {0}", table["dir"])),
                "wheel" => build.push(format!(
                    "folder=$(dirname {}); mkdir -p $folder; cp ROOT/built/$PLATFORM.wheel/*.whl $folder",
                    table["files"]
                )),
                _ => drop(table.get_mut("require").and_then(|require| require.as_table_mut()?.remove("external"))),
            }
        }
        recipe.insert(key.into(), list.into());
    }
    recipe.extend(toml::toml! { source = { path = "../../sample" } build = { run = build } });
}

#[test]
fn each_examples_shape_runs_with_the_sample_standing_in_for_the_compile() {
    let mut project = Project::new("");
    project.sh(r"cp -r $REPO/recipes/examples recipes; cp -r $REPO/recipes/tinyinfer/src sample; tar -czf dep.tgz sample; mkdir built
for platform in linux-x86_64 linux-aarch64 macos-arm64 windows-x86_64; do
  cp -r sample work; (cd work; PLATFORM=$platform VARIANT=noavx CACHE_DIR=$PWD python build.py); mv work/out/install built/$platform
  mkdir -p work/out/python/tinyinfer-1.dist-info built/$platform.wheel; cd work/out/python
  printf 'Name: tinyinfer\nVersion: 1\n' >tinyinfer-1.dist-info/METADATA; printf 'Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n' >tinyinfer-1.dist-info/WHEEL
  wheel pack -d ../../../built/$platform.wheel .; cd ../../..; rm -r work
done");
    let (bytes, digest) = (
        std::fs::read(project.root.join("dep.tgz")).unwrap(),
        project.sh("sha256sum dep.tgz | cut -c-64").out,
    );
    let web = Web::start(move |_, _| answer("200 OK", "", &bytes));
    for name in ["paddle", "tvm", "paddle-build", "oneflow", "cccl"] {
        let mut recipe: toml::Table =
            std::fs::read_to_string(format!("{ROOT}/recipes/examples/{name}/recipe.toml"))
                .unwrap()
                .parse()
                .unwrap();
        stand_in(
            &mut recipe,
            &format!("http://127.0.0.1:{}/dep.tgz", web.port),
            digest.trim(),
        );
        project = project.recipe(name, &recipe.to_string());
    }
    project
        .nw(1, "publish --date 2026-06-20 --here --label gpu")
        .says("39 of 40 jobs succeeded")
        .says("`paddle-build-macos-x86_64-openblas` failed");
    assert_eq!(project.sh("ls public/latest/paddle_inference_c-*.json | wc -l; ls public/files/*/*/*.whl | wc -l; ls public/mirror | wc -l").out, "21\n7\n1\n");
    assert_eq!(
        project.job("2026-06-20", "cccl-linux-x86_64-12.0-gxx-9-17")["attempts"][0]["tests"][0]["outcome"],
        "passed"
    );
    assert_eq!(
        project.job("2026-06-20", "oneflow-linux-x86_64-cu116")["attempts"][0]["tests"][4]["outcome"],
        json!("not tested")
    );
}
