//! `yank`: withdrawing files as PEP 592 describes, and undoing that.

use crate::support::Project;

fn two_nights() -> Project {
    let project = Project::new("");
    project.upload_nights("2026-06-0{1,2}");
    project
}

#[test]
fn tools_pip_installs_a_yanked_wheel_only_if_asked_for_its_exact_version() {
    need!("pip");
    let project = two_nights();
    let install = |requirement: &str| {
        project.sh(&format!(
            "pip install --dry-run -i file://$PWD/public/simple {requirement}"
        ))
    };
    let reason = r#"bad <b> "sums""#;
    project.nw(0, &format!("yank 2026-06-02 --reason '{reason}'"));
    install("p").prints("p-1.dev20260601");
    install("p==1.dev20260602").warns(reason);
    project.nw(0, "yank --undo '*'");
    install("p").prints("p-1.dev20260602");
}

#[test]
fn a_yank_moves_latest_and_the_status_back_until_it_is_undone() {
    let project = two_nights();
    let latest = || project.json("public/latest/sdk-any.json")["date"].clone();
    project.nw(0, "yank 2026-06-02");
    let status = project.json("public/status.json");
    assert_eq!(status["last_complete"], "2026-06-01");
    assert_eq!(status["targets"][0]["last_good"], "2026-06-01");
    assert_eq!(latest(), "2026-06-01");
    project.sh("cmp public/latest/sdk-any.tar.gz public/files/2026-06-01/*/*.gz");

    project.nw(0, "yank 'sdk-*'");
    assert!(!project.exists("public/latest"));
    project.nw(0, "verify --deep");

    project.nw(0, "yank --undo '*'");
    assert_eq!(latest(), "2026-06-02");
}

#[test]
fn yanking_an_unknown_file_is_an_error() {
    two_nights().nw(1, "yank other.whl").warns("has no file");
}

#[test]
fn a_yanked_night_says_so_on_every_page() {
    let project = two_nights();
    project.nw(0, "yank 2026-06-02 --reason 'wrong sums'");
    let night = project.read("public/nights/2026-06-02/index.html");
    assert!(night.contains("⊘ yanked") && night.contains("wrong sums"));
    assert!(!night.contains("pip install"));
    assert!(project.read("public/index.html").contains("⊘ yanked"));
    assert!(
        project
            .read("public/feed.xml")
            .contains("2026-06-02: yanked")
    );
    assert!(
        project
            .read("public/badge.svg")
            .contains("2026-06-02 yanked")
    );
}
