//! Building a pull request, pushing to it again, and installing it.

use super::fixtures::preview;
use crate::manual::code_blocks;
use crate::support::{PURE_WHEEL, Project};

const PREVIEW: &str = "public/tracks/pr-7";

fn project() -> Project {
    Project::new("").with_branches()
}

#[test]
fn a_preview_changes_nothing_of_the_main_channel() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    let before = project.fingerprint_of_main();
    let commit = project.propose(7, "Proposal");
    project
        .nw(0, &preview(7))
        .prints("pip install --extra-index-url")
        .prints(&format!("+g{}", &commit[..7]))
        .prints("curl -fLo sdk-");
    assert_eq!(project.latest_in(PREVIEW), "Proposal");
    assert_eq!(project.fingerprint_of_main(), before);

    // Nobody expects it, so its failure is not the channel's.
    project.propose(8, "Broken");
    project.nw(1, &preview(8));
    project.nw(0, "status").prints("preview pr-7, until");
    project.nw(0, "verify --deep");
}

#[test]
fn tools_the_printed_command_installs_each_push_over_the_last() {
    need!("pip", "uv");
    let project = project();
    project.sh("python -m venv --without-pip env");
    // The third push lowers the version, and comes on a later day.
    for (subject, version, date) in [
        ("First", "4.2", "2026-06-01"),
        ("Second", "4.2", "2026-06-01"),
        ("Third", "4.0", "2026-06-02"),
    ] {
        project.write("repo/VERSION", version);
        project.propose(7, subject);
        let report = project
            .nw(0, &format!("{} --date {date} --json", preview(7)))
            .json();
        let commands = report["preview"]["install"].as_array().unwrap();
        let mut commands = commands.iter().map(|it| it.as_str().unwrap());
        let install = commands.find(|it| it.starts_with("pip ")).unwrap();
        project
            .sh(&format!(
                "PIP_PYTHON=env/bin/python PIP_INDEX_URL=file://$PWD/none {install}; env/bin/python -m pkg"
            ))
            .prints(subject);
        let index = format!("file://$PWD/{PREVIEW}/simple");
        assert_eq!(project.installed_from(&index), subject);
        assert_eq!(project.latest_in(PREVIEW), subject);
    }
}

#[test]
fn a_push_that_fails_leaves_the_last_build_and_prints_no_command_for_it() {
    let project = project();
    project.propose(7, "Proposal");
    project.nw(0, &preview(7));
    project.propose(7, "Broken");
    project.nw(1, &preview(7)).omits("pip install");
    assert_eq!(project.latest_in(PREVIEW), "Proposal");
    project.nw(1, &preview(7));
    project.propose(7, "Mended");
    project.nw(0, &preview(7));
    assert_eq!(project.latest_in(PREVIEW), "Mended");
}

#[test]
fn a_preview_stays_on_its_commit_until_another_is_named() {
    let project = project();
    project.propose(7, "Proposal");
    project.nw(0, &format!("{} --date 2026-06-01", preview(7)));
    project.push("main", "2026-06-02", "Later");
    project.nw(0, "publish --track pr-7 --date 2026-06-03");
    assert_eq!(project.latest_in(PREVIEW), "Proposal");
}

#[test]
fn a_pull_request_is_fetched_from_the_remote_of_the_checkout() {
    let project = project();
    project.propose(7, "Proposal");
    project.sh("git clone -q repo checkout");
    project.replace("recipes/pkg/recipe.toml", "/repo", "/checkout");
    project.nw(0, &preview(7));
    assert_eq!(project.latest_in(PREVIEW), "Proposal");
    project.nw(2, &preview(8)).warns("refs/pull/8/head");
}

#[test]
fn tools_the_wheels_of_a_preview_require_each_other_of_the_same_push() {
    need!("pip", "uv");
    let app = format!(
        r#"
        version = "4.2"
        source.git = "ROOT/repo"
        matrix.platform = "any"
        build.run = "mkdir out; echo 'import pkg' >out/app.py"
        {}
        dependencies = ["pkg==4.2"]
        "#,
        PURE_WHEEL.replace("pkg", "app")
    );
    let project = project().recipe("app", &app);
    for subject in ["First", "Second", "Third"] {
        project.propose(7, subject);
        project.nw(0, &preview(7));
        for installer in ["pip install", "uv pip install"] {
            project
                .sh(&format!(
                    "rm -rf site; {installer} --no-cache-dir --pre --target site \
                     --index-url file://$PWD/{PREVIEW}/simple app; python site/app.py"
                ))
                .prints(subject);
        }
    }
}

#[test]
fn an_upload_makes_a_preview_and_replaces_the_last_one() {
    let project = Project::new("");
    for code in ["first", "second"] {
        project.wheel("p-1.0-py3-none-any.whl", code, "");
        project
            .nw(0, "upload --track pr-7 --expires 14d p-1.0-*")
            .prints("pip install --force-reinstall");
        project
            .sh("unzip -p $(nightwheel download p --track pr-7) p.py")
            .prints(code);
    }
    assert!(!project.exists("public/ledger.json"));
}

#[test]
fn tools_a_preview_is_neither_promoted_nor_signed() {
    need!("minisign");
    let project = project();
    project.propose(7, "Proposal");
    let with_key = |arguments: &str| {
        project.sh(&format!(
            "NIGHTWHEEL_SIGNING_KEY=$(cat key) nightwheel {arguments} --date 2026-06-01"
        ))
    };
    project.sh("minisign -GW -p key.pub -s key");
    with_key("publish");
    with_key(&preview(7));
    assert!(project.json("public/ledger.json")["public_key"].is_string());
    assert!(project.json(&format!("{PREVIEW}/ledger.json"))["public_key"].is_null());
    project
        .nw(
            2,
            "promote 2026-06-01 --track pr-7 --version 4.2 --out dist --force",
        )
        .warns("a preview cannot be promoted");
}

#[test]
fn the_manuals_commands_work() {
    let page = "docs/tracks.md";
    let project = Project::new(&code_blocks(page, "toml").concat()).with_branches();
    project.propose(7, "Proposal");
    project
        .sh(&code_blocks(page, "sh").concat())
        .prints("pkg-4.1.0-py3-none-any.whl")
        .prints("pip install");
    assert!(!project.exists(PREVIEW));
}
