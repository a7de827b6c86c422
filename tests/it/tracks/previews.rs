//! Building a pull request, pushing to it again, and installing it.

use super::fixtures::{preview, recipe};
use crate::manual::code_blocks;
use crate::support::{PURE_WHEEL, Project, eventually};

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
                "PIP_PYTHON=env/bin/python PIP_INDEX_URL=file://$PWD/none {install}; env/bin/python -Bm pkg"
            ))
            .prints(subject);
        let index = format!("file://$PWD/{PREVIEW}/simple");
        assert_eq!(project.installed_from(&index), subject);
        assert_eq!(project.latest_in(PREVIEW), subject);
    }
}

#[test]
fn a_push_that_fails_leaves_nothing_of_the_last_one_on_offer() {
    for date in ["2026-06-01", "2026-06-02"] {
        let project = project();
        let first = project.propose(7, "Proposal");
        project.nw(0, &format!("{} --date 2026-06-01", preview(7)));
        project.propose(7, "Broken");
        project
            .nw(1, &format!("{} --date {date}", preview(7)))
            .omits("pip install");
        let status = project.nw(0, "status --json --track pr-7").json();
        assert_eq!(status["nights"][0]["state"], "failed");
        project.nw(1, "download pkg --track pr-7");
        assert!(!project.exists(&format!("{PREVIEW}/latest/sdk-any.tar.gz")));

        project
            .nw(
                0,
                &format!("publish --track pr-7 --commit {first} --date {date}"),
            )
            .prints("pip install");
        assert_eq!(project.latest_in(PREVIEW), "Proposal");
        let status = project.nw(0, "status --json --track pr-7").json();
        assert_eq!(status["nights"][0]["state"], "complete");
        project.nw(0, "verify --deep --track pr-7");
    }
}

#[test]
fn slow_a_push_overtakes_the_running_build_of_the_last_one() {
    let wait = r#"
        mkdir out
        touch ROOT/started
        while [ "$(cat subject)" = First ] && [ ! -e ROOT/go ]; do sleep 0.05; done
    "#;
    let project = project().recipe("pkg", &recipe().replace("mkdir out", wait));
    project.write(
        "other/publish.toml",
        "recipes = '../recipes'\nstore.url = '../public'",
    );
    project.propose(7, "First");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            project
                .nw(1, &preview(7))
                .warns("moved on to another commit")
        });
        eventually("the first push is being built", || {
            project.exists("started")
        });
        project.propose(7, "Second");
        scope.spawn(|| {
            project.nw(
                0,
                &format!("--config other/publish.toml {} 2>log", preview(7)),
            )
        });
        eventually("the second run waits for it", || {
            project.exists("log") && project.read("log").contains("waiting for it")
        });
        project.write("go", "");
    });
    assert_eq!(project.latest_in(PREVIEW), "Second");
}

#[test]
fn tools_the_printed_command_also_moves_a_sibling_that_has_variants_and_a_rebuilt_wheel() {
    need!("pip", "uv");
    for installer in ["PIP_PYTHON=env/bin/python ", "VIRTUAL_ENV=env uv "] {
        let project = Project::new("");
        project.sh("python -m venv --without-pip env");
        // The last upload is another build of the same commit.
        for (build, commit) in [(1, "bbbbbbb"), (2, "aaaaaaa"), (3, "aaaaaaa")] {
            let code = format!("BUILD = {build}");
            let requires = "Requires-Dist: core==1.0; os_name == \"posix\"\n";
            project.wheel("core-1.0-py3-none-any.whl", &code, "");
            project.wheel("app-1.0-py3-none-any.whl", &code, requires);
            let upload = format!("upload --json --track pr-7 --expires 1d --commit {commit}");
            for variant in ["cpu", "cu126"] {
                project.nw(0, &format!("{upload} --variant {variant} core-*"));
            }
            let report = project.nw(0, &format!("{upload} app-*")).json();
            let install = report["preview"]["install"][0].as_str().unwrap();
            project.sh(&format!(
                "{installer}{install} --index-url file://$PWD/none"
            ));
            project
                .sh("env/bin/python -Bc 'import app, core; print(app.BUILD, core.BUILD)'")
                .prints(&format!("{build} {build}"));
        }
    }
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
    project.nw(0, "status").prints("preview pr-7");
}

#[test]
fn an_upload_of_another_commit_leaves_a_gap_where_the_last_one_had_a_file() {
    let project = Project::new("");
    let upload = |commit: &str, names: &[&str]| {
        for name in names {
            project.wheel(&format!("{name}-1-py3-none-any.whl"), commit, "");
        }
        let commit = commit.repeat(40);
        project.sh(&format!(
            "nightwheel upload --track pr-7 --expires 1d --commit {commit} *.whl; rm *.whl"
        ));
        project.json("public/tracks/pr-7/status.json")["nights"][0]["state"].clone()
    };
    assert_eq!(upload("b", &["core", "app"]), "complete");
    assert_ne!(upload("a", &["core"]), "complete");
    project.nw(1, "download app --track pr-7");
    assert_eq!(upload("a", &["app"]), "complete");
    project
        .nw(0, "download app --track pr-7")
        .prints("+gaaaaaaa");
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
    project
        .try_sh(&format!(
            "NIGHTWHEEL_SIGNING_KEY=key nightwheel promote 2026-06-01 --version 4.2 --to {PREVIEW}"
        ))
        .exits(2)
        .warns("would be deleted with it");

    // So the job of a pull request can delete its preview without the key.
    project.sh("nightwheel settings --track pr-7 --expires 0s; nightwheel prune --track pr-7");
    assert!(!project.exists(PREVIEW));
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
