//! `remove`: taking a file down at once.

use crate::support::{ARCHIVE_RECIPE, Project};

#[test]
fn a_removed_file_is_gone_from_every_page_and_its_name_stays_reserved() {
    let project = Project::new("");
    project.upload_nights("2026-06-0{1,2}");
    let digests = project.sh("sha256sum public/files/2026-06-02/*/*.{whl,gz} | cut -c-64");
    project
        .nw(0, "remove '*dev20260602*' --reason 'holds a <key>'")
        .prints("removed p-1.dev20260602-py3-none-any.whl");

    let left = project.fingerprint("public");
    assert!(digests.out.lines().all(|digest| !left.contains(digest)));
    assert_eq!(project.fingerprint("public/files/2026-06-02"), "");
    assert!(!project.read("public/simple/p/index.html").contains("0602"));
    let latest = project.json("public/latest/sdk-any.json");
    assert_eq!(latest["date"], "2026-06-01");
    project.nw(0, "verify --deep");

    // A retry of the job that leaked it must not put it back.
    let upload = "upload --date 2026-06-02 p-1-py3-none-any.whl";
    project.nw(2, upload).warns("removed");
    project.wheel("p-1-py3-none-any.whl", "clean = 1", "");
    project.nw(1, upload);
    project
        .nw(0, &format!("{upload} --force"))
        .prints("p-1.dev20260602-1-py3-none-any.whl");
    project.nw(0, "verify --deep");
}

#[test]
fn a_removed_build_is_not_stamped_again_for_the_next_night() {
    let recipe = format!("build.run = 'echo >>ROOT/builds'\n{ARCHIVE_RECIPE}");
    let project = Project::new("").recipe("sdk", &recipe);
    project.nw(0, "publish --date 2026-06-01");
    project.nw(0, "remove 'sdk-*' --reason leak");
    project
        .try_sh("nightwheel status")
        .prints("has not been built again");
    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn removing_an_unknown_file_changes_nothing() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    let before = project.fingerprint("public");
    project
        .nw(1, "remove 'p-*' other.whl --reason leak")
        .warns("other.whl");
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn recover_does_not_bring_a_removed_file_back() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.nw(0, "remove 'p-*' --reason leak");
    project.sh("rm -r public/ledger.json public/records/ledgers");
    project.nw(0, "recover");
    project.nw(0, "verify --deep");
    project.nw(2, "upload --date 2026-06-01 p-1-py3-none-any.whl");
}
