//! The commits that pages, `diff` and `bisect` credit to a night are those that its files were built from.

use crate::support::{PURE_WHEEL, Project};

const DIFF: &str = "diff 2026-06-01 2026-06-02";

fn project() -> Project {
    let recipe = format!(
        r#"
        version = "1"
        source.git = "../../repo"
        matrix.platform = "any"
        build.run = "mkdir out; git log -1 --format=%s >out/subject.txt"
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.write("repo/README", "");
    project.commit("repo", "2026-05-30T00:00:00Z", "Base");
    project
}

#[test]
fn after_a_force_push_the_new_commits_are_listed_and_the_rewrite_is_named() {
    let project = project();
    for subject in ["Dropped one", "Dropped two"] {
        project.commit("repo", "2026-06-01T00:00:00Z", subject);
    }
    project.nw(0, "publish --date 2026-06-01");
    project.sh("git -C repo reset -q --hard HEAD~2");
    project.commit("repo", "2026-06-02T00:00:00Z", "The real one");
    project.nw(0, "publish --date 2026-06-02");

    let diff = project.nw(0, DIFF).out;
    let page = project.read("public/nights/2026-06-02/index.html");
    for text in [diff, page] {
        assert!(text.contains("The real one"), "{text}");
        assert!(text.contains("was rewritten"), "{text}");
        assert!(!text.contains("Dropped"), "{text}");
    }
}

#[test]
fn a_pin_that_moved_without_a_build_is_not_credited() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.commit("repo", "2026-06-02T00:00:00Z", "Built");
    project.nw(0, "publish --date 2026-06-02");
    project.commit("repo", "2026-06-02T12:00:00Z", "Too late");
    project.nw(0, "publish --date 2026-06-02 --commit main");

    let diff = project.nw(0, DIFF).out;
    let page = project.read("public/nights/2026-06-02/index.html");
    for text in [diff, page] {
        assert!(text.contains("Built"), "{text}");
        assert!(!text.contains("Too late"), "{text}");
    }

    // The next night is the first to hold that commit.
    project.nw(0, "publish --date 2026-06-03");
    project
        .nw(0, "diff 2026-06-02 2026-06-03")
        .prints("Too late");
}

#[test]
fn the_commits_of_a_failed_night_count_towards_the_next_files() {
    let project = project();
    project.replace(
        "recipes/pkg/recipe.toml",
        "mkdir",
        "test ! -e broken; mkdir",
    );
    project.nw(0, "publish --date 2026-06-01");
    project.write("repo/broken", "");
    project.commit("repo", "2026-06-02T00:00:00Z", "Break");
    project.nw(1, "publish --date 2026-06-02");
    project.sh("rm repo/broken");
    project.commit("repo", "2026-06-03T00:00:00Z", "Mend");
    project.nw(0, "publish --date 2026-06-03");
    project
        .nw(0, "diff 2026-06-01 2026-06-03")
        .prints("2 commits")
        .prints("Break")
        .prints("Mend");
}

#[test]
fn a_commit_that_is_off_the_branch_gets_a_warning_and_a_note() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.commit("repo", "2026-06-02T00:00:00Z", "Proposal");
    project.sh("cd repo; git update-ref refs/pull/7/head HEAD; git reset -q --hard HEAD~");
    let note = "is not on the branch";
    project
        .nw(0, "publish --date 2026-06-02 --commit refs/pull/7/head")
        .warns(note);
    project.nw(0, DIFF).prints(note);
    let page = project.read("public/nights/2026-06-02/index.html");
    assert!(page.contains(note));
}

#[test]
fn slow_commits_beyond_those_that_are_listed_are_still_counted() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.sh(r"
        cd repo
        export GIT_COMMITTER_DATE=2026-06-02T00:00:00Z
        for n in $(seq 230); do git commit -q --allow-empty -m Change-$n; done
        ");
    project.nw(0, "publish --date 2026-06-02");
    let diff = project.nw(0, &format!("{DIFF} --json")).json();
    assert_eq!(diff["commit_count"], 230);
    let page = project.read("public/nights/2026-06-02/index.html");
    assert!(page.contains("and 30 more"));
}
