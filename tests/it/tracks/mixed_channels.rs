//! Channels in which branches or pull requests pose as recipes and variants.

use super::fixtures::recipe;
use crate::support::{ARCHIVE_RECIPE, Project};

/// Returns a project whose recipe `stable` builds the release branch into the main channel.
fn project() -> Project {
    let stable = recipe().replace("source.git", "source.branch = 'release/4.1'\nsource.git");
    Project::new("").with_branches().recipe("stable", &stable)
}

#[test]
fn two_recipes_that_would_publish_one_version_are_refused() {
    let project = project();
    project.nw(0, "plan");
    project.sh("cd repo; git checkout -q release/4.1; echo 4.2 >VERSION; git commit -qam Same; git checkout -q main");
    project
        .nw(2, "plan")
        .warns("`pkg-any` and `stable-any` would both publish")
        .warns("[[track]]");

    // Neither wins a race, and the night's other jobs are published.
    let project = project.recipe("docs", ARCHIVE_RECIPE);
    project.nw(1, "publish").warns("[[track]]");
    project.sh("ls public/latest").prints("docs-").omits("sdk-");
}

#[test]
fn promote_takes_one_recipe_of_a_night_with_two_version_lines() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    let promote = "promote 2026-06-01 --version 4.1.0 --out dist";
    project.nw(2, promote).warns("--recipe stable");
    project
        .nw(2, &format!("{promote} --recipe stabel"))
        .warns("`stable`");
    assert!(!project.exists("dist"));
    project.nw(0, &format!("{promote} --recipe stable"));
    project
        .sh("unzip -p dist/pkg-4.1.0-*.whl pkg.py")
        .prints("Cut");
}

#[test]
fn the_failure_of_another_recipe_does_not_hold_up_a_release() {
    let project = project();
    project.push("main", "2026-06-01", "Broken");
    project.nw(1, "publish --date 2026-06-01");
    project.nw(
        0,
        "promote 2026-06-01 --version 4.1.0 --out dist --recipe stable",
    );
}

#[test]
fn promote_does_not_release_a_pull_request_that_poses_as_a_variant() {
    for commit in ["", "--commit 0123456789abcdef"] {
        let project = Project::new("").with_branches();
        project.nw(0, "publish --date 2026-06-01");
        project.wheel("pkg-4.2-py3-none-any.whl", "print('Proposal')", "");
        project.nw(
            0,
            &format!("upload --date 2026-06-01 --variant pr7 {commit} pkg-4.2-*"),
        );
        let promote = "promote 2026-06-01 --version 4.2.0 --out dist";
        project.nw(2, promote).warns("mixed commits");
        assert!(!project.exists("dist"));
        project.nw(0, &format!("{promote} --recipe pkg"));
        project.sh("ls dist").omits("pr7");
    }
}
