//! `diff`: what changed between two nights.

use crate::support::{PURE_WHEEL, Project, filter_snapshots};

#[test]
fn diff_shows_commits_files_members_tags_libraries_symbols_and_dependencies() {
    need!("cc");
    let recipe = format!(
        r#"
        version = "1"
        source.git = "../../repo"
        build.run = "mkdir out; cc -w -shared -fPIC -o out/l.so l.c -Wl,--as-needed -lm"
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    project.write("repo/l.c", "int old() {}");
    project.commit("repo", "2026-06-01T00:00:00Z", "First");
    project.nw(0, "publish --date 2026-06-01");

    let code = "double exp(double); double new(double x) { return exp(x); }";
    project.write("repo/l.c", code);
    project.commit("repo", "2026-06-02T00:00:00Z", "Use exp");
    let additions = r#"
        dependencies = "numpy"

        [[archive]]
        dir = "out"
    "#;
    project.append("recipes/p/recipe.toml", additions);
    project.nw(0, "publish --date 2026-06-02");

    let server = project.serve("");
    let diff = format!("diff 2026-06-01 2026-06-02 --channel {}", server.url);
    let _filters = filter_snapshots();
    insta::assert_snapshot!(Project::empty().nw(0, &diff).out, @r"
    1 commits from 2026-06-01 to 2026-06-02
      [HASH] Use exp (Test)
    new:  p-1.dev20260602-manylinux_2_31_x86_64.tar.gz
    pkg-1.dev20260602-py3-none-manylinux_2_31_x86_64.whl: [OLD] -> [NEW] bytes
      member     l.so: [OLD] -> [NEW] bytes
      tag        - manylinux_2_5_x86_64
      tag        + manylinux_2_31_x86_64
      library    + l.so: libm.so.6
      symbol     - l.so: old
      symbol     + l.so: new
      dependency + numpy
    ");
}

#[test]
fn the_commits_between_two_nights_do_not_depend_on_the_order_of_their_builds() {
    let project = Project::new("").recipe("p", "source.git = '../../repo'");
    project.write("repo/x", "");
    for day in 1..=4 {
        let time = format!("2026-06-0{day}T01:00:00Z");
        project.commit("repo", &time, &format!("Day {day}"));
    }
    for day in [1, 4, 3, 2] {
        project.nw(0, &format!("publish --date 2026-06-0{day}"));
    }
    project
        .nw(0, "diff 2026-06-03 2026-06-04")
        .prints("1 commits")
        .prints("Day 4");
    project
        .nw(0, "diff 2026-06-01 2026-06-04")
        .prints("3 commits");
}

#[test]
fn commits_that_cannot_be_listed_are_not_recorded_as_none() {
    let recipe = r#"
        version = "1"
        source.git = "ROOT/repo"

        [[archive]]
        dir = "."
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("repo/a", "");
    project.commit("repo", "2026-06-01T00:00:00Z", "First");
    project.nw(0, "publish --date 2026-06-01");
    // This is what a new machine sees after a force push.
    project.sh("rm -rf repo/.git .nightwheel");
    project.commit("repo", "2026-06-02T00:00:00Z", "Rewritten");
    project
        .nw(0, "publish --date 2026-06-02")
        .warns("cannot be listed");
    project
        .nw(0, "diff 2026-06-01 2026-06-02")
        .warns("does not record every commit");
}
