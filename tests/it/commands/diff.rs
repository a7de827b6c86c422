//! `diff`: what changed between two nights.

use crate::support::{PURE_WHEEL, Project, filter_snapshots};

#[test]
fn tools_diff_shows_commits_files_members_tags_libraries_symbols_and_dependencies() {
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
    1 commit from 2026-06-01 to 2026-06-02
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
        .prints("1 commit from")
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

/// Publishes two nights of a wheel and an archive of over 4 MB, in which only a small library differs.
fn two_large_nights() -> Project {
    let project = Project::new("");
    project.sh("mkdir -p sdk-1.0/lib; head -c 4M /dev/urandom >sdk-1.0/weights");
    for (day, function, link) in [(1, "before", ""), (2, "after", "-Wl,--no-as-needed -lm")] {
        project.sh(&format!("echo 'int {function}() {{ return 1; }}' | cc -xc - -shared -fPIC {link} -o sdk-1.0/lib/libp.so; ln -sf libp.so sdk-1.0/lib/lib{function}.so"));
        let files =
            "p/weights=sdk-1.0/weights p/libp.so=sdk-1.0/lib/libp.so p/copy.so=sdk-1.0/lib/libp.so";
        project.wheel_from_files_with(
            "p-1.0-py3-none-linux_x86_64.whl",
            files,
            &format!("Requires-Dist: {function}\n"),
        );
        project.nw(0, &format!("upload --date 2026-06-0{day} p-1.0-* sdk-1.0"));
    }
    project
}

#[test]
fn tools_summaries_and_ranges_give_the_report_of_a_download() {
    need!("cc");
    let project = two_large_nights();
    let diff = |options: &str| {
        project.nw(
            0,
            &format!("-vv diff --json 2026-06-01 2026-06-02 {options}"),
        )
    };
    let by_summaries = diff("");
    assert!(
        !by_summaries.err.contains(".whl\"") && !by_summaries.err.contains(".tar.gz\""),
        "{by_summaries}"
    );
    let wheel = &by_summaries.json()["changed"][0];
    assert_eq!(
        wheel["symbols"]["added"],
        serde_json::json!(["p/copy.so: after", "p/libp.so: after"])
    );
    assert_eq!(
        wheel["dependencies"]["removed"],
        serde_json::json!(["before"])
    );

    // A summary that is cut short is not used, so that file is downloaded.
    project.sh("truncate -s -9 public/files/2026-06-01/*/*.summary.zst");
    assert_eq!(diff("").json(), by_summaries.json());

    project.sh("rm public/files/*/*/*.summary.zst");
    assert_eq!(diff("").json(), by_summaries.json());
    // The member that has not changed is not even read.
    project.sh("for wheel in public/files/*/*/*.whl; do dd if=/dev/zero of=$wheel bs=1k seek=500 count=1 conv=notrunc; done");
    assert_eq!(&diff("--file '*.whl'").json()["changed"][0], wheel);
}

#[test]
fn tools_a_summary_goes_where_its_file_goes() {
    need!("cc");
    let project = two_large_nights();
    let count = |folder: &str| {
        project
            .sh(&format!("find {folder} -name '*.summary.zst'"))
            .out
            .lines()
            .count()
    };
    project.write("mirror/publish.toml", "store.url = 'public'");
    project.write("loose/publish.toml", "store.url = 'public'");
    project.sh("nightwheel --config mirror import public; mkdir files; cp public/files/*/*/*.whl files; nightwheel --config loose import files");
    assert_eq!(
        [count("public"), count("mirror"), count("loose")],
        [4, 4, 2]
    );

    project.append("publish.toml", "[retention]\nnights = 1");
    project.nw(0, "prune --grace 0s");
    assert_eq!(count("public"), 2);
    project.nw(0, "remove --reason leak 'p-1.0.dev20260602*'");
    assert_eq!(count("public"), 1);
}
