//! Steps in containers, with a real Podman.

use crate::support::{PURE_WHEEL, Project, eventually};

/// Runs Podman with no network, and with its storage in the project's folder.
const ENGINE: &str = r#"#!/bin/sh
verb=$1
shift
if [ $verb = run ]; then
    set -- --network=none --pull=never --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 "$@"
fi
exec podman --root ROOT/p --runroot ROOT/r --runtime=runc --storage-driver=vfs \
    --cgroup-manager=cgroupfs --events-backend=none $verb "$@"
"#;

/// Returns a project with the image `localhost/tiny`, which has the file `/mark`.
fn with_container_image() -> Project {
    let runner = r#"
        [[runner]]
        kind = "local"
        container_engine = "engine"
    "#;
    let project = Project::new(runner);
    let root = project.root.to_str().unwrap();
    project.write("bin/engine", ENGINE.replace("ROOT", root));
    project.sh(r"
        chmod +x bin/engine
        mkdir -p image/bin
        cp $(which busybox) image/bin
        for program in sh cat chown cp mkdir sleep stat touch; do ln -s busybox image/bin/$program; done
        echo inside >image/mark
        tar -C image -c . | bin/engine import --change 'ENV PATH=/of/the/image:/bin' - tiny
    ");
    project
}

#[test]
fn tools_a_step_in_a_container_sees_the_image_the_recipe_and_the_cache() {
    need!("podman", "busybox");
    let recipe = r#"
        version = "1"

        [build]
        container = "localhost/tiny"
        run = "mkdir o; cp /mark $RECIPE_DIR/recipe.toml o; cp /mark $CACHE_DIR/$NIGHTLY_DATE"

        [[archive]]
        dir = "o"
    "#;
    let project = with_container_image().recipe("p", recipe);
    project.sh("PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-20");
    assert_eq!(project.read(".nightwheel/cache/p/2026-06-20"), "inside\n");
    project
        .sh("tar -tf public/latest/*.gz")
        .prints("recipe.toml");
}

#[test]
fn tools_a_preview_in_a_container_cannot_change_the_recipe_or_the_nightlys_cache() {
    need!("podman", "busybox");
    let recipe = r#"
        version = "1"
        build.container = "localhost/tiny"
        build.run = "mkdir o; touch o/a $CACHE_DIR/poison; touch $RECIPE_DIR/poison || true"
        archive = [{ dir = "o" }]
    "#;
    let project = with_container_image().recipe("p", recipe);
    project.sh("PATH=$PWD/bin:$PATH nightwheel publish --track pr-7 --expires 1d");
    assert_eq!(
        project.sh("find .nightwheel recipes -name poison").out,
        ".nightwheel/previews/pr-7/cache/p/poison\n"
    );
}

#[test]
fn tools_a_timeout_removes_the_steps_container() {
    need!("podman", "busybox");
    let recipe = r#"
        [build]
        container = "localhost/tiny"
        run = "sleep 600"
        timeout = "3s"
    "#;
    let project = with_container_image().recipe("p", recipe);
    project
        .try_sh("PATH=$PWD/bin:$PATH nightwheel publish")
        .exits(1)
        .warns("timed out");
    assert_eq!(project.sh("bin/engine ps --all --quiet").out, "");
}

/// A build that leaves files of another user, as root does under Docker. With `HANG`, it then waits.
const FOREIGN_FILES: &str = r#"
    version = "1"

    [build]
    container = "localhost/tiny"
    cache = false
    run = '''
    mkdir -p o/sub "$CACHE_DIR/sub"
    cp /mark o/sub
    chown -R 1234:1234 o "$CACHE_DIR/sub"
    if [ -n "${HANG:-}" ]; then touch hanging; sleep 600; fi
    '''

    [[archive]]
    dir = "o"
"#;

/// Sends `engine` to the Podman service of the project, which runs as the user who runs the tests.
const REMOTE_ENGINE: &str = r#"#!/bin/sh
verb=$1
shift
if [ $verb = run ]; then
    set -- --network=none --pull=never --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 "$@"
fi
exec podman --remote --url unix://ROOT/socket $verb "$@"
"#;

#[test]
fn tools_night_two_works_after_a_container_has_left_files_of_another_user() {
    need!("podman", "busybox");
    let project = with_container_image().recipe("p", FOREIGN_FILES);
    project.append("publish.toml", "pass_env = 'HANG'");
    let _service = project.spawn("bin/engine system service --time=0 unix://$PWD/socket");
    eventually("Podman listens", || project.exists("socket"));
    project.write(
        "user/engine",
        REMOTE_ENGINE.replace("ROOT", project.root.to_str().unwrap()),
    );
    // Root can remove any file. So if the tests run as root, nightwheel is another user, and the engine is rootful.
    let mut nightwheel = "env PATH=$PWD/user:/usr/bin:/bin HOME=$PWD/user nightwheel".to_owned();
    project.sh("chmod +x user/engine; cp $(which nightwheel) user");
    if rustix::process::getuid().is_root() {
        project.sh("chown -R 61234 user recipes publish.toml socket; chown 61234 .");
        nightwheel.insert_str(0, "setpriv --reuid 61234 --regid 61234 --clear-groups ");
    }

    project.sh(&format!(
        "{nightwheel} publish --date 2026-06-01..2026-06-02"
    ));
    let killed = project.spawn(&format!(
        "env HANG=1 {nightwheel} publish --date 2026-06-03"
    ));
    eventually("the build hangs", || {
        project.exists(".nightwheel/jobs/p-linux-x86_64/src/hanging")
    });
    killed.kill();
    project
        .sh(&format!("{nightwheel} publish --date 2026-06-03"))
        .prints("1 of 1");
    assert_eq!(
        project
            .sh("find .nightwheel -uid 1234; bin/engine ps --all --quiet")
            .out,
        ""
    );
}

#[test]
fn tools_a_container_gets_the_runners_arguments_and_only_the_variables_that_it_passes() {
    need!("podman", "busybox");
    let recipe = r#"
        [build]
        container = "localhost/tiny"
        env.HOME = "/no/such/folder"
        run = 'echo "$HOME $FROM_ARGS $PASSED ${OTHER:-none} $PATH" >$CACHE_DIR/seen'
    "#;
    let project = with_container_image().recipe("p", recipe);
    project.append(
        "publish.toml",
        "container_args = ['--env', 'FROM_ARGS=a b']\npass_env = 'PASSED'",
    );
    project.sh("PATH=$PWD/bin:$PATH PASSED=yes OTHER=no nightwheel publish --here");
    assert_eq!(
        project.read(".nightwheel/cache/p/seen"),
        "/no/such/folder a b yes none /of/the/image:/bin\n"
    );

    project.replace("publish.toml", "'PASSED'", "'AWS_SECRET_ACCESS_KEY'");
    project.nw(2, "plan").warns("is withheld from every step");
}

/// Stands in for an engine on a machine with GPUs. It writes down the options of `run`.
const RECORDING_ENGINE: &str = r#"#!/bin/sh
case $1 in
    --version) basename "$0" ;;
    info) echo '[cpu memory pids]' ;;
    run) echo "$@" >>ROOT/options ;;
esac
"#;

#[test]
fn each_engine_is_asked_for_the_steps_resources_in_its_own_words() {
    let recipe = r#"
        [build]
        container = "image"
        run = "true"
        resources = { gpus = 2, cpus = 1, memory = "1 GiB" }
    "#;
    for (engine, variables, gpus) in [
        ("docker", "", "--gpus=2"),
        (
            "docker",
            "SLURM_JOB_ID=1 SLURM_JOB_GPUS=2,3",
            r#"--gpus="device=2,3""#,
        ),
        (
            "podman",
            "",
            "--device=nvidia.com/gpu=0 --device=nvidia.com/gpu=1",
        ),
    ] {
        let project = Project::new(&format!(
            "[[runner]]\nkind = 'local'\ncontainer_engine = '{engine}'"
        ))
        .recipe("p", recipe);
        project.write(
            &format!("bin/{engine}"),
            RECORDING_ENGINE.replace("ROOT", project.root.to_str().unwrap()),
        );
        project.sh(&format!(
            "chmod +x bin/*; PATH=$PWD/bin:$PATH {variables} nightwheel publish"
        ));
        let options = project.read("options");
        assert!(
            options.contains(&format!("{gpus} --cpus=1 --memory=1073741824 ")),
            "{options}"
        );
    }
}

/// Returns a project with the image `localhost/host`, which has this machine's programs, compiler and Python
/// in the places where a manylinux image has its own. The second value is the engine's arguments for it.
fn with_image_of_this_machine() -> (Project, String) {
    let project = with_container_image();
    let mounts = project.sh(r#"
        python=$(python -c 'import sys; print(sys.base_prefix)')
        abi=cp$(python -c 'import sys; print(*sys.version_info[:2], sep="")')
        mkdir -p host/{opt/python,tmp,root,etc}
        ln -s usr/{bin,lib,lib64} host
        for name in $abi-$abi cp39-cp39 cp310-cp310; do ln -sfn $REPO/.tools/venv host/opt/python/$name; done
        tar -C host -c . | bin/engine import --change "ENV PATH=/of/the/image:$REPO/.tools/venv/bin:/usr/bin" - host >&2
        for folder in $(printf '%s\n' /usr /etc/alternatives $python $REPO/.tools/venv | sort -u); do printf -- '--volume=%s:%s:ro ' $folder $folder; done
    "#);
    (project, mounts.out.trim().to_owned())
}

#[test]
fn tools_an_installed_wheel_is_tested_with_the_images_path() {
    need!("podman", "busybox", ".tools/venv");
    let recipe = format!(
        r#"
        version = "1"
        build.run = "mkdir out; touch out/pkg.py"
        {PURE_WHEEL}
        [[test]]
        container = "localhost/host"
        install = true
        run = ['python -I -c "import pkg"', 'echo $PATH >$CACHE_DIR/path']
        "#
    );
    let (project, mounts) = with_image_of_this_machine();
    let project = project.recipe("p", &recipe);
    project.append(
        "publish.toml",
        &format!("container_args = {:?}", Vec::from_iter(mounts.split(' '))),
    );
    project
        .sh("PATH=$PWD/bin:$PATH nightwheel publish")
        .prints("1 passed");
    let path = project.read(".nightwheel/cache/p/path");
    assert!(
        path.contains("/.nightwheel-test-test-0/bin:/of/the/image:"),
        "{path}"
    );
}

const EXTENSION: &str = r#"
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"#;

#[test]
fn tools_cibuildwheel_works_as_the_build_step() {
    need!("podman", "busybox", "cibuildwheel", "cc");
    let (project, mounts) = with_image_of_this_machine();
    let abi = project
        .sh(r#"python -c 'import sys; print(*sys.version_info[:2], sep="", end="")'"#)
        .out;
    let recipe = format!(
        r#"
        [build]
        run = "cibuildwheel --output-dir wheelhouse"
        env.CIBW_ARCHS = "native"
        env.CIBW_SKIP = "*-musllinux_*"
        # The rest makes do with the one Python and the image that a machine with no network has.
        env.CIBW_BUILD = "cp{abi}-*"
        env.CIBW_MANYLINUX_X86_64_IMAGE = "localhost/host"
        env.CIBW_CONTAINER_ENGINE = "podman; disable_host_mount: true; create_args: --network=none --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 {mounts}"
        env.CIBW_BUILD_FRONTEND = "build; args: --no-isolation"

        [[wheel]]
        files = "wheelhouse/*.whl"

        [[test]]
        install = true
        run = 'python -I -c "import fast"'
        "#
    );
    let project = project.recipe("fast", &recipe);
    project.write("recipes/fast/fast.c", EXTENSION);
    project.write("recipes/fast/setup.py", "from setuptools import *\nsetup(name='fast', version='1', ext_modules=[Extension('fast', ['fast.c'])])");
    project.sh(
        r#"sed "s|exec podman|exec $(which podman)|" bin/engine >bin/podman; chmod +x bin/podman"#,
    );
    project
        .sh("PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-20")
        .prints("1 passed");
    project
        .sh("ls public/files/*/*")
        .prints(&format!("fast-1.dev20260620-cp{abi}-cp{abi}-manylinux"));
}

#[test]
fn tools_libraries_are_bundled_from_the_container_that_built_the_job() {
    need!("podman", "busybox", "cc");
    let recipe = r#"
        version = "1"

        [build]
        container = "localhost/libraries"
        run = "mkdir o; cp /m.so o"

        [[archive]]
        dir = "o"
        bundle = true
    "#;
    let project = with_container_image().recipe("p", recipe);
    project.sh(r"
        for program in find grep head readlink rm sed sort tr; do ln -s busybox image/bin/$program; done
        mkdir -p image/etc/ld.so.conf.d image/opt/lib
        echo 'include ld.so.conf.d/*.conf' >image/etc/ld.so.conf
        echo '/opt/lib # ours' >image/etc/ld.so.conf.d/opt.conf
        echo 'int a() { return 42; }' | cc -xc -fPIC -shared - -o image/opt/lib/liba.so.1.0 -Wl,-soname,liba.so.1
        ln -s /opt/lib/liba.so.1.0 image/opt/lib/liba.so.1
        echo 'int a(); int m() { return a(); }' | cc -xc -fPIC -shared - -xnone image/opt/lib/liba.so.1.0 -o image/m.so
        tar -C image -c . | bin/engine import --change 'ENV PATH=/bin' - libraries
        rm -r image
        PATH=$PWD/bin:$PATH nightwheel publish
        tar --strip-components 1 -xf public/latest/*.gz
    ");
    project
        .sh("python3 -c 'import ctypes; print(ctypes.CDLL(\"./m.so\").m())'")
        .prints("42");
    assert_eq!(
        project.json("nightwheel.cdx.json")["components"][0]["properties"][0]["value"],
        "/opt/lib/liba.so.1.0"
    );
}

#[test]
fn tools_a_build_is_not_reused_once_its_image_has_changed() {
    need!("podman", "busybox");
    let recipe = r#"
        version = "1"
        build = { container = "localhost/tiny", run = "mkdir o; cp /mark o" }
        archive = [{ dir = "o" }]
    "#;
    let project = with_container_image().recipe("p", recipe);
    let publish = |day| {
        project.sh(&format!(
            "PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-0{day}"
        ))
    };
    publish(1);
    publish(2).prints("unchanged");
    project.sh("echo newer >image/mark; tar -C image -c . | bin/engine import --change 'ENV PATH=/bin' - tiny");
    publish(3);
    project
        .sh("tar -xOf public/latest/*.gz --wildcards '*/mark'")
        .prints("newer");
}
