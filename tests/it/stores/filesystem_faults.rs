//! Full disks, unreadable folders and failed syncs. None of them may pass for success.

use crate::support::{EMPTY_BUILD, Output, Project};

/// Runs `nightwheel publish` as a user to whom file permissions apply, even if the test is root.
const PUBLISH_UNPRIVILEGED: &str =
    "unshare --user --map-user=1000 --map-group=1000 nightwheel publish";

/// Runs a script that may mount file systems, which only it can see. Expects it to succeed.
#[track_caller]
fn run_with_own_mounts(project: &Project, script: &str) -> Output {
    project.write("script.sh", script);
    project.sh("unshare --map-root-user --mount bash -eu script.sh")
}

#[test]
fn tools_a_full_store_loses_nothing() {
    need!("unshare");
    let project = Project::new("");
    for minor in 0..12 {
        project.wheel(&format!("p-1.{minor}-py3-none-any.whl"), "", "");
    }
    // Each upload finds a little more free space, and so fails at a later write.
    let script = r"
        mkdir public
        mount -t tmpfs -o size=2m tmpfs public
        nightwheel upload p-1.0-*
        for n in {1..11}; do
            cat /dev/zero >public/filler 2>/dev/null || truncate -s -$((n * 8))K public/filler
            nightwheel upload p-1.$n-* || true
            nightwheel verify --deep
            rm public/filler
        done
        nightwheel upload p-*
        nightwheel verify --deep
    ";
    run_with_own_mounts(&project, script)
        .warns("No space left on device")
        .warns("free space")
        .prints("ok: 1 nights, 12 files");
}

#[test]
fn tools_prune_makes_room_in_a_full_store() {
    need!("unshare");
    let script = r"
        mkdir public sdk-1.0
        mount -t tmpfs -o size=3m tmpfs public
        head -c 300K /dev/urandom >sdk-1.0/weights
        for day in 1 2 3 4; do nightwheel upload --date 2026-06-0$day sdk-1.0; done
        cat /dev/zero >public/filler || true
        if nightwheel upload --date 2026-06-05 sdk-1.0; then exit 1; fi

        printf '%s\n' '[retention]' 'nights = 1' >>publish.toml
        nightwheel prune --grace 0s
        nightwheel upload --date 2026-06-05 sdk-1.0
        nightwheel verify --deep
    ";
    run_with_own_mounts(&Project::new(""), script)
        .warns("the store is full")
        .prints("ok: 2 nights, 2 files");
}

#[test]
fn tools_a_full_or_missing_tmpdir_loses_no_submodule() {
    need!("unshare");
    let recipe = r#"
        version = "1"
        source = { git = "ROOT/repo", submodules = true }
        build.cache = false

        [[archive]]
        dir = "."
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("sub/sub.h", "");
    project.commit("sub", "2026-01-01T00:00:00Z", "Start");
    project.sh(r"
        git init -qb main repo
        git -C repo -c protocol.file.allow=always submodule -q add $PWD/sub
    ");
    project.commit("repo", "2026-01-01T00:00:00Z", "Start");
    let script = r"
        mkdir tmp
        mount -t tmpfs -o size=64k tmpfs tmp
        cat /dev/zero >tmp/filler || true
        TMPDIR=$PWD/tmp nightwheel publish --date yesterday
        TMPDIR=$PWD/absent nightwheel publish
    ";
    run_with_own_mounts(&project, script);
    let members = project.sh("for archive in public/files/*/*/*.gz; do tar -tf $archive; done");
    assert_eq!(members.out.matches("sub/sub.h").count(), 2);
}

#[test]
fn tools_an_unreadable_recipe_folder_is_an_error() {
    need!("unshare");
    let project = Project::new("")
        .recipe("a", EMPTY_BUILD)
        .recipe("b", EMPTY_BUILD);
    project.sh("mkdir -m 0 recipes/lost+found; touch recipes/README.md; chmod 0 recipes/b");
    project
        .try_sh(PUBLISH_UNPRIVILEGED)
        .exits(2)
        .warns("recipes/b`: Permission denied");
    // Neither `lost+found` nor a plain file can be a recipe, so they are no error.
    project.sh("chmod 755 recipes/b");
    project.sh(PUBLISH_UNPRIVILEGED);
}

#[test]
fn a_broken_link_among_the_recipes_is_an_error() {
    let project = Project::new("").recipe("a", EMPTY_BUILD);
    project.sh("ln -s gone recipes/c");
    project.nw(2, "publish").warns("recipes/c");
}

#[test]
fn tools_output_that_cannot_be_read_fails_its_job() {
    need!("unshare");
    for output in [
        "wheel = [{ files = 'out/**/*.whl' }]",
        "archive = [{ dir = 'out', include = '*.whl' }]",
    ] {
        let recipe = format!(
            r#"
            version = "1"
            build.run = "mkdir -p out/seen; mkdir -m 0 out/hidden; cp *.whl out/seen"
            {output}
            "#
        );
        let project = Project::new("").recipe("p", &recipe);
        project.wheel("p-1-py3-none-any.whl", "", "");
        project.sh("mv *.whl recipes/p");
        project
            .try_sh(PUBLISH_UNPRIVILEGED)
            .exits(1)
            .warns("Permission denied");
        assert!(!project.exists("public/files"));
    }
}

/// An `fsync` that fails with `ERROR` for every folder.
const FAILING_FSYNC: &str = r"
#include <errno.h>
#include <sys/stat.h>

int fsync(int file) {
    struct stat status;
    fstat(file, &status);
    if (!S_ISDIR(status.st_mode)) return 0;
    errno = ERROR;
    return -1;
}
";

#[test]
fn tools_a_folder_that_cannot_be_synced_fails_the_run() {
    need!("cc");
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.write("fail.c", FAILING_FSYNC);
    let upload_with = |error: &str| {
        project.sh(&format!(
            "cc -shared -fPIC -DERROR={error} fail.c -o fail.so"
        ));
        project.try_sh("LD_PRELOAD=$PWD/fail.so nightwheel upload p-1-*")
    };
    upload_with("EIO").exits(1).warns("Input/output error");
    // This is how a file system says that it has no such operation.
    upload_with("EINVAL").exits(0);
}
