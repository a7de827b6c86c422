//! What a newcomer is told after the usual slips.

use crate::support::{PURE, Project};

fn in_git(more: &str) -> Project {
    let build = "[build]\nrun = 'sh build.sh'\n";
    let project = Project::new("").recipe(
        "p",
        &format!("version = '1'\n[source]\ngit = 'ROOT/repo'\n{more}\n{build}{PURE}"),
    );
    project.write("repo/build.sh", "false");
    project
}

#[test]
fn a_second_try_says_that_it_does_not_build_the_fix_and_its_hint_works() {
    let project = in_git("");
    let broken = project.commit("repo", "2026-01-01T00:00:00Z", "Break it");
    assert!(!project.nw(1, "publish").err.contains("--commit"));
    assert!(
        !project.nw(1, "publish").err.contains("--commit"),
        "the branch has not moved"
    );
    project.write("repo/build.sh", "mkdir out; touch out/p.py");
    let hint = format!(
        "--commit p={}",
        &project.commit("repo", "2026-01-02T00:00:00Z", "Mend it")[..12]
    );
    project.nw(1, "publish").says(&hint).says(&broken[..12]);
    project.nw(0, &format!("publish {hint}"));

    project
        .sh("nightwheel yank today; nightwheel status")
        .says("complete, with 1 yanked");
    project.nw(0, "publish").says("are yanked");
    project
        .nw(1, "logs x86")
        .says("did you mean `p-linux-x86_64`");
}

#[test]
fn check_and_plan_name_a_branch_that_is_not_there() {
    let project = in_git("branch = 'master'");
    project.commit("repo", "2026-01-01T00:00:00Z", "Start");
    project.nw(0, "check").says("has no `refs/heads/master`");
    project
        .nw(0, "publish --dry-run")
        .says("has no `refs/heads/master`");
    assert!(
        !project
            .sh("git -C repo branch master; nightwheel check")
            .err
            .contains("warning")
    );
    project
        .try_sh("sed -i 's/.\\(.wheel.\\)./\\1/' recipes/p/recipe.toml; nightwheel check")
        .exits(2)
        .says("double brackets");
}

#[test]
fn init_takes_a_cmake_projects_version_or_says_that_it_has_none() {
    for (text, version) in [
        (
            "cmake_minimum_required(VERSION 3.20)\nproject(x VERSION 1.4.0 LANGUAGES C)",
            "\"1.4.0\"",
        ),
        (
            "\u{feff}# project(old VERSION 9)\r\nPROJECT (x\r\n  VERSION \"2.1\")",
            "\"2.1\"",
        ),
        (
            "cmake_minimum_required(VERSION 3.20)\nproject(x VERSION ${V})",
            "a placeholder",
        ),
    ] {
        let project = Project::empty();
        project.write("CMakeLists.txt", text);
        project.sh("nightwheel init --name x; sed -i 's/^# //' publish.toml; nightwheel plan --offline; head -1 recipes/x/recipe.toml").says(version);
    }
}

#[test]
fn a_wheel_in_the_wrong_variant_or_for_another_python_is_explained() {
    let project = Project::new("");
    project.wheel("p-1+cpu-cp311-none-any.whl", "", "");
    assert!(!project.nw(0, "upload p-1+*").err.contains("warning"));
    project
        .nw(1, "download --python 3.12")
        .says("and Python 3.12; its wheels are for cp311-none");
    project
        .nw(0, "upload --keep-version --variant cu126 p-1+*")
        .says("its version says `cpu`");
    project.wheel("p-2-py3-none-any.whl", "", "");
    project.nw(0, "upload p-2-*").says("`--variant cpu`");
}

#[test]
fn a_damaged_file_is_restored_as_verify_says() {
    let project = Project::new("");
    project.sh("mkdir sdk-1.0; touch sdk-1.0/x; nightwheel upload --date 2026-06-20 sdk-1.0; echo >>$(ls public/files/*/*/*.gz)");
    project.nw(1, "verify").says("`upload --force`");
    project
        .sh("nightwheel upload --date 2026-06-20 --force sdk-1.0; nightwheel verify --deep")
        .says("1 files");
}
