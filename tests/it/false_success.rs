//! Faults that could pass for success, and do not.

use std::sync::Arc;

use nightwheel::config::Config;
use nightwheel::model::{Cancel, Events, Key, Outcome};
use nightwheel::pipeline::{self, Context, Request};

use crate::support::memory::{Memory, Objects, TestClock};
use crate::support::{PURE, Project};

/// Runs a command in which file permissions hold even for root.
const UNPRIVILEGED: &str = "unshare --user --map-user=1000 --map-group=1000";
const IN_OWN_MOUNTS: &str = "unshare --map-root-user --mount bash -eu";

#[test]
fn a_full_or_missing_tmpdir_costs_no_submodule() {
    need!("unshare");
    let recipe = "version = '1'\nsource = { git = 'ROOT/repo', submodules = true }\nbuild.cache = false\n[[archive]]\ndir = '.'";
    let project = Project::new("").recipe("p", recipe);
    project.write("sub/sub.h", "");
    project.commit("sub", "2026-01-01T00:00:00Z", "Start");
    project.sh("git init -qb main repo; git -C repo -c protocol.file.allow=always submodule -q add $PWD/sub");
    project.commit("repo", "2026-01-01T00:00:00Z", "Start");
    project.write(
        "full.sh",
        r"mkdir tmp; mount -t tmpfs -o size=64k tmpfs tmp; cat /dev/zero >tmp/filler || true
        TMPDIR=$PWD/tmp nightwheel publish --date yesterday
        TMPDIR=$PWD/absent nightwheel publish",
    );
    project.sh(&format!("{IN_OWN_MOUNTS} full.sh"));
    assert_eq!(
        project.sh("for archive in public/files/*/*/*.gz; do tar -tf $archive; done | grep -c sub/sub.h").out,
        "2\n"
    );
}

#[test]
fn an_empty_recipe_fails_and_costs_no_other_job() {
    let project = Project::new("")
        .recipe("empty", "")
        .recipe("idle", "publish = false")
        .recipe("p", "build.run = 'true'");
    project.nw(1, "check").warns("`empty` will fail");
    project
        .nw(1, "publish")
        .warns("its recipe is empty")
        .prints("2 of 3 jobs succeeded");
    project.nw(1, "status --max-age 1h");
    project
        .recipe("empty", "version = '1'")
        .nw(0, "publish")
        .warns("no job of the recipe `empty` runs or publishes");
}

#[test]
fn an_unreadable_recipe_folder_is_an_error() {
    need!("unshare");
    let project = Project::new("")
        .recipe("a", "build.run = 'true'")
        .recipe("b", "build.run = 'true'");
    project.sh("mkdir -m 0 recipes/lost+found; touch recipes/README.md; chmod 0 recipes/b");
    project
        .try_sh(&format!("{UNPRIVILEGED} nightwheel publish"))
        .exits(2)
        .warns("recipes/b`: Permission denied");
    project.sh(&format!(
        "chmod 755 recipes/b; {UNPRIVILEGED} nightwheel publish; ln -s gone recipes/c"
    ));
    project.nw(2, "publish").warns("recipes/c");
}

#[test]
fn output_that_cannot_be_read_fails_its_job() {
    need!("unshare");
    let hide = "build.run = 'mkdir -p out/seen; mkdir -m 0 out/hidden; cp *.whl out/seen'";
    for (rest, said) in [
        (
            format!("{hide}\n[[wheel]]\nfiles = 'out/**/*.whl'"),
            "Permission denied",
        ),
        (
            format!("{hide}\n[[archive]]\ndir = 'out'\ninclude = '*.whl'"),
            "Permission denied",
        ),
        (
            "build.run = 'mkdir -p out/q-1-py3-none-any.whl/x'\n[[wheel]]\nfiles = 'out/*.whl'"
                .into(),
            "matches no wheel",
        ),
    ] {
        let project = Project::new("").recipe("p", &format!("version = '1'\n{rest}"));
        project.wheel("p-1-py3-none-any.whl", "", "");
        project.sh("mv *.whl recipes/p");
        project
            .try_sh(&format!("{UNPRIVILEGED} nightwheel publish"))
            .exits(1)
            .warns(said);
        assert!(!project.has("public/files"));
    }
}

#[test]
fn commits_that_cannot_be_listed_are_not_recorded_as_none() {
    let project = Project::new("").recipe(
        "p",
        "version = '1'\nsource.git = 'ROOT/repo'\n[[archive]]\ndir = '.'",
    );
    project.write("repo/a", "");
    project.commit("repo", "2026-06-01T00:00:00Z", "First");
    project.sh("nightwheel publish --date 2026-06-01; rm -rf repo/.git .nightwheel");
    project.commit("repo", "2026-06-02T00:00:00Z", "Rewritten");
    project
        .nw(0, "publish --date 2026-06-02")
        .warns("cannot be listed");
    project
        .nw(0, "diff 2026-06-01 2026-06-02")
        .warns("does not record every commit");
}

#[test]
fn a_folder_that_cannot_be_synced_fails_the_run() {
    need!("cc");
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.write(
        "fail.c",
        r"#include <errno.h>
        #include <sys/stat.h>
        int fsync(int file) {
            struct stat status;
            fstat(file, &status);
            if (!S_ISDIR(status.st_mode)) return 0;
            errno = ERROR;
            return -1;
        }",
    );
    let upload = |error: &str| {
        project.try_sh(&format!(
            "cc -shared -fPIC -DERROR={error} fail.c -o fail.so; LD_PRELOAD=$PWD/fail.so nightwheel upload p-1-*"
        ))
    };
    upload("EIO").exits(1).warns("Input/output error");
    // This is how a file system says that it has no such operation.
    upload("EINVAL").exits(0);
}

#[test]
fn a_panic_fails_its_job_and_the_night_ends() {
    let recipe = format!(
        "version = '1'\nmatrix.variant = ['bad', 'good']\nbuild.run = 'mkdir out; touch out/a'\n{PURE}"
    );
    let project = Project::new("")
        .recipe("pkg", &recipe)
        .recipe("checked", "[[check]]\nrun = 'true'");
    let (config, night) = (
        Config::load(&project.root.join("publish.toml")).unwrap(),
        "2026-06-04".parse().unwrap(),
    );
    let plan = pipeline::load_plan(&config, night, &Cancel::default()).unwrap();
    let hook = |_: &str, key: &Key, _| {
        assert!(
            !key.as_str().contains("+bad") && !key.as_str().contains("checked.check"),
            "a planted bug"
        );
        Ok(())
    };
    let store = Memory {
        hook: Arc::new(hook),
        ..Memory::new(Objects::new(), &TestClock::at("2026-06-20T00:00:00Z"))
    };
    let context = Context::with_store(
        config,
        Arc::new(store),
        Events::default(),
        Cancel::default(),
    );
    let summary = pipeline::publish(&context, &plan, &Request::new(night)).unwrap();
    let outcomes: Vec<Outcome> = summary.jobs.iter().map(|job| job.outcome).collect();
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Failed, Outcome::Ok]);
    assert!(summary.jobs[..2].iter().all(|job| {
        job.error
            .as_ref()
            .unwrap()
            .contains("nightwheel itself failed")
    }));
}

#[test]
fn an_unknown_python_is_an_error() {
    let project = Project::new("");
    for tag in ["cp313", "cp314"] {
        project.wheel(&format!("p-1-{tag}-none-any.whl"), "", "");
    }
    project.nw(0, "upload *.whl");
    for python in ["pyhton3", "312", "3", "2.7", "true"] {
        project
            .nw(2, &format!("download --python {python}"))
            .warns("neither a Python 3");
    }
    project
        .try_sh("PATH=$(dirname $(which nightwheel)) nightwheel download")
        .exits(2)
        .warns("`python3` is neither");
    project.nw(0, "download --python 3.13").prints("cp313");
}

#[test]
fn prune_makes_room_on_a_full_disk() {
    need!("unshare");
    let project = Project::new("");
    project.write(
        "full.sh",
        r"mkdir public sdk-1.0; mount -t tmpfs -o size=3m tmpfs public
        head -c 300K /dev/urandom >sdk-1.0/weights
        for day in 1 2 3 4; do nightwheel upload --date 2026-06-0$day sdk-1.0; done
        cat /dev/zero >public/filler || true
        if nightwheel upload --date 2026-06-05 sdk-1.0; then exit 1; fi
        printf '[retention]\nnights = 1' >>publish.toml
        nightwheel prune --grace 0s
        nightwheel upload --date 2026-06-05 sdk-1.0
        nightwheel verify --deep",
    );
    project
        .sh(&format!("{IN_OWN_MOUNTS} full.sh"))
        .warns("the store is full")
        .prints("ok: 2 nights, 2 files");
}
