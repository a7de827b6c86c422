//! What a job makes of its build's output: reproducible packages, or an error that names the fault.

use crate::support::compilers::compile;
use crate::support::{PURE_WHEEL, Project};

#[track_caller]
fn assert_job_fails(recipe: &str, error: &str) {
    let project = Project::new("").recipe("pkg", recipe);
    project.nw(1, "publish").warns(error);
}

/// Returns a recipe that archives this machine's `ls`, with one more line.
fn archive_of_ls(line: &str) -> String {
    format!(
        r#"
        version = "1"
        build.run = "mkdir o; cp /bin/ls o"
        {line}

        [[archive]]
        dir = "o"
        "#
    )
}

#[test]
fn a_pattern_that_matches_no_wheel_fails_the_job() {
    let recipe = r#"
        [[wheel]]
        files = "dist/*.whl"
    "#;
    assert_job_fails(recipe, "`dist/*.whl` matches no wheel");
}

#[test]
fn a_folder_that_is_named_like_a_wheel_is_no_wheel() {
    let recipe = r#"
        version = "1"
        build.run = "mkdir -p out/q-1-py3-none-any.whl/x"

        [[wheel]]
        files = "out/*.whl"
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.nw(1, "publish").warns("matches no wheel");
    assert!(!project.exists("public/files"));
}

#[test]
fn a_wheel_that_is_no_zip_file_fails_the_job() {
    let recipe = r#"
        build.run = "echo x >a-1-py3-none-any.whl"

        [[wheel]]
        files = "*.whl"
    "#;
    assert_job_fails(recipe, "not a zip file");
}

#[test]
fn a_binary_for_another_platform_fails_the_job() {
    let recipe = archive_of_ls("matrix.platform = 'linux-aarch64'");
    assert_job_fails(&recipe, "but the job is for linux-aarch64");
}

#[test]
fn a_binary_that_needs_a_newer_glibc_than_required_fails_the_job() {
    let recipe = archive_of_ls("require.glibc = '2.17'");
    assert_job_fails(&recipe, "but `require.glibc` is 2.17");
}

#[test]
fn a_file_over_the_size_limit_fails_the_job() {
    assert_job_fails(&archive_of_ls("require.max_size = '1 kB'"), "too-large");
}

#[test]
fn a_script_with_crlf_line_endings_is_named_as_the_cause() {
    let recipe = r##"
        build.run = ['printf "#!/bin/sh\r\n" >b.sh; chmod +x b.sh', "./b.sh"]
    "##;
    assert_job_fails(recipe, "has CRLF line endings");
}

#[test]
fn tools_build_writes_the_same_bytes_twice_and_touches_no_store() {
    need!("wheel");
    let recipe = format!(
        r#"
        version = "1"
        build.run = '''
            mkdir -p out/inc
            seq 900000 >out/x
            chmod 755 out/x
            ln -s x out/y
            touch out/inc/é.h out/z.a
        '''
        {PURE_WHEEL}
        [[archive]]
        dir = "out"
        exclude = "*.a"

        [[archive]]
        name = "headers"
        dir = "out"
        include = "inc"
        format = "tar.zst"

        [[archive]]
        dir = "out"
        format = "zip"
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.sh(r"
        nightwheel build --out one
        sleep 1
        RAYON_NUM_THREADS=1 nightwheel build --out two
        diff -r --exclude logs one two
    ");
    assert!(!project.exists("public"));

    let listing = project
        .sh("tar -tvf one/pkg-*.tar.gz")
        .prints("-rwxr-xr-x")
        .prints("y -> x")
        .prints("é.h");
    assert!(!listing.out.contains("z.a"));
    // In a wheel, a link has its target's contents.
    project.sh("wheel unpack -d unpacked one/*.whl; cmp unpacked/*/x unpacked/*/y");
    project.nw(0, "inspect one/headers-*.tar.zst one/*.zip");
}

#[test]
fn tools_a_wheel_with_code_for_its_jobs_platform_gets_that_platforms_tag() {
    need!("cc", "ar", ".tools/venv");
    let project = compile(
        "
        mkdir program static helpers
        echo 'int start() { return 0; }' >s.c
        zig cc -O1 -target x86_64-windows-gnu -c s.c -o s.obj
        zig lld-link -entry:start -subsystem:console -nodefaultlib s.obj -out:program/tool.exe
        cc -c s.c
        ar rc static/libs.a s.o
        so helpers/libhelper.so 'int help;'
        cp program/tool.exe helpers
        ",
    );
    project.wheel_from_files("forgot-1-py3-none-any.whl", "program/tool.exe");
    project.wheel_from_files(
        "chooses-1-py3-none-any.whl",
        "helpers/tool.exe helpers/libhelper.so",
    );
    let root = project.root.display();
    let tag_of = |platform: &str, wheel: &str| {
        let recipe = format!(
            r#"
            version = "1"
            matrix.platform = "{platform}"
            build = {{ shell = "sh", run = 'cp -R "{root}"/* .' }}
            wheel = [{{ {wheel} }}]
            "#
        );
        let job = Project::new("").recipe("pkg", &recipe);
        job.nw(0, "publish");
        job.sh("ls public/files/*/*/*.whl")
    };

    tag_of("windows-x86_64", "name = 'p', scripts = 'program'").prints("-win_amd64.whl");
    tag_of("windows-x86_64", "files = 'forgot-*'").prints("-win_amd64.whl");
    tag_of("linux-x86_64", "name = 'p', dir = 'static'").prints("_x86_64.whl");
    tag_of("linux-x86_64", "name = 'p', dir = 'helpers'").prints("_x86_64.whl");
    // These binaries are data, like the launchers that pip carries.
    tag_of("linux-x86_64", "name = 'p', dir = 'program'").prints("-any.whl");
    tag_of("windows-x86_64", "files = 'chooses-*'").prints("-any.whl");
}
