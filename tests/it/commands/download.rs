//! `download`: choosing a file for a platform, variant and Python, and fetching it intact.

use crate::support::Project;

/// Returns a channel with two Linux archives on 2026-06-01, and a Windows one on 2026-06-02.
fn channel_of_archives() -> Project {
    let project = Project::new("");
    project.sh(r"
        mkdir sdk
        seq 99999 >sdk/data
        upload() { nightwheel upload --name sdk --version 1 sdk $*; }
        upload --date 2026-06-01 --platform linux-x86_64 --variant cpu
        upload --date 2026-06-01 --platform linux-x86_64 --variant cu126
        upload --date 2026-06-02 --platform windows-x86_64 --variant cpu
    ");
    project
}

#[test]
fn download_takes_the_newest_file_that_fits_the_platform() {
    let project = channel_of_archives();
    let server = project.serve("");
    let download = format!("download --channel {}", server.url);
    let user = Project::empty();
    user.nw(0, &format!("{download} --extract"))
        .warns("2026-06-02 has no such file; taking that of 2026-06-01")
        .prints("+cpu-manylinux");
    user.sh("test -s sdk-1.dev20260601+cpu-*/data");
    user.nw(0, &format!("{download} --platform windows-x86_64"))
        .prints("win_amd64.zip");
    user.nw(1, &format!("{download} --platform macos-arm64"))
        .warns("it has sdk-linux-x86_64-cpu");
    assert_eq!(user.sh("ls").out.lines().count(), 3);
}

#[test]
fn download_resumes_a_partial_file_and_leaves_nothing_of_a_corrupt_one() {
    let project = channel_of_archives();
    let server = project.serve("");
    let download = format!("download --channel {}", server.url);
    let user = Project::empty();
    user.nw(0, &download);
    user.sh("file=$(ls *.gz); head -c 5000 $file >$file.part; rm $file");
    user.nw(0, &format!("{download} sdk --date 2026-06-01"));

    project.sh("printf X | dd of=$(ls public/files/*/*/*cu126*.gz) conv=notrunc");
    user.nw(1, &format!("{download} --variant cu126"))
        .warns("was expected");
    assert_eq!(user.sh("gzip -t *.gz; ls").out.lines().count(), 1);
}

#[test]
fn download_names_the_pythons_that_have_a_wheel() {
    let project = Project::new("");
    project.wheel("p-1+cpu-cp311-none-any.whl", "", "");
    project.nw(0, "upload *.whl");
    project
        .nw(1, "download --python 3.12")
        .warns("and Python 3.12; its wheels are for cp311-none");
}

#[test]
fn an_unknown_python_is_an_error() {
    let project = Project::new("");
    project.wheel("p-1-cp313-none-any.whl", "", "");
    project.wheel("p-1-cp314-none-any.whl", "", "");
    project.nw(0, "upload *.whl");
    for python in ["pyhton3", "312", "3", "2.7", "true"] {
        project
            .nw(2, &format!("download --python {python}"))
            .warns("neither a Python 3");
    }
    project
        .try_sh("PATH=$(dirname $(command -v nightwheel)) nightwheel download")
        .exits(2)
        .warns("`python3` is neither");
    project.nw(0, "download --python 3.13").prints("cp313");
}

#[test]
fn download_takes_a_version_from_recipes_that_build_two_branches() {
    let recipe = |version: &str| {
        format!(
            r#"
            version = "{version}"
            matrix.platform = "any"
            wheel = [{{ name = "lib", dir = "." }}]
            archive = [{{ name = "lib", dir = "." }}]
            "#
        )
    };
    let project = Project::new("")
        .recipe("stable", &recipe("1.2.3"))
        .recipe("main", &recipe("2.0"));
    project.nw(0, "publish --date 2026-06-01");
    project.nw(0, "download lib").prints("lib-2.0.dev20260601");
    project
        .nw(0, "download 'lib==1.2.*'")
        .prints("lib-1.2.3.dev20260601-any");
    project
        .nw(0, "download 'lib<2' --wheel")
        .prints("lib-1.2.3.dev20260601-py3");
    project.nw(1, "download 'lib==1.1.*'").warns("1.1.*");
}

#[test]
fn an_exact_version_means_its_nightlies_until_the_release_is_there() {
    let project = Project::new("");
    project.wheel("p-1.2-py3-none-any.whl", "", "");
    project.wheel("p-1.3-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-02 p-1.2-* p-1.3-*");
    project
        .nw(0, "download p==1.2")
        .prints("p-1.2.dev20260602-");

    project.nw(0, "upload --date 2026-06-01 --keep-version p-1.2-py3-*");
    project.nw(0, "download p==1.2").prints("p-1.2-py3");
    project
        .nw(0, "download 'p>=1.2'")
        .prints("p-1.3.dev20260602-");
    project
        .nw(1, "download p==1.4")
        .warns("it has files of 1.2, 1.3");
}
