//! A ledger that is lost, old or broken: how commands notice that, and `recover`.

use crate::support::{ARCHIVE_RECIPE, Project};

/// Every kind of command that writes to a store.
const WRITERS: [&str; 8] = [
    "upload --date 2026-06-09 p-1-*",
    "upload --date 2026-06-01 p-1-*",
    "publish",
    "yank 2026-06-01",
    "keep 2026-06-01",
    "prune",
    "verify --repair",
    "settings",
];

/// Leaves the store as a release that saves no checkpoints would have.
const DROP_CHECKPOINTS: &str = "rm -r public/records/ledgers";

/// Returns a channel whose first night is pruned, second is kept, and third is yanked.
///
/// The folder `backup` is a copy from after the first night. The script `setup` runs first.
pub(crate) fn four_nights(setup: &str) -> Project {
    let retention = r"
        [retention]
        nights = 2
    ";
    let project = Project::new(retention).recipe("sdk", ARCHIVE_RECIPE);
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.sh(&format!(
        r"
        {setup}
        nightwheel upload --date 2026-06-01 p-1-*
        cp -a public backup
        for day in 2 3 4; do nightwheel upload --date 2026-06-0$day p-1-*; done
        nightwheel keep 2026-06-02
        nightwheel yank 2026-06-03 --reason 'wrong sums'
        nightwheel publish --date 2026-06-04
        grep whl public/simple/p/index.html >links
        "
    ));
    project
}

/// Asserts that the channel is again as [`four_nights`] made it.
#[track_caller]
pub(crate) fn assert_restored(project: &Project) {
    project.nw(0, "verify --deep");
    let links = project.sh("grep whl public/simple/p/index.html");
    assert_eq!(links.prints("wrong sums").out, project.read("links"));
    project.sh("ls public/latest").prints("tar.gz");
    let ledger = project.json("public/ledger.json");
    assert_eq!(ledger["nights"]["2026-06-02"]["kept"], true);
}

/// Runs the script `accident`. Expects every writer to stop, an upload to do so with `exit_code`,
/// and `recover` to restore the newest state.
fn assert_recovers_from(accident: &str, exit_code: i32) {
    let project = four_nights("");
    project.sh(accident);
    let before = project.fingerprint("public");
    project
        .nw(exit_code, WRITERS[0])
        .warns("nightwheel recover");
    for command in WRITERS.iter().chain(&["verify"]) {
        let output = project.try_sh(&format!("nightwheel {command}"));
        assert_ne!(output.code, 0, "{command}");
    }
    project
        .nw(0, "recover --dry-run")
        .prints("would recover: 3 nights, 4 files (1 yanked), 1 reserved name");
    assert_eq!(project.fingerprint("public"), before);

    let recovery = project.nw(0, "recover");
    let admits_gaps = recovery.out.contains("could not know");
    assert_eq!(
        admits_gaps,
        accident.contains(DROP_CHECKPOINTS),
        "{recovery}"
    );
    assert_restored(&project);

    // The pruned night's name is still reserved, and its file still has its grace period.
    project
        .nw(1, "upload --date 2026-06-01 p-1-*")
        .warns("has been pruned");
    project.sh("nightwheel prune; ls public/files/2026-06-01/*/*.whl");
    project.nw(0, "prune --grace 0s");
    assert!(!project.exists("public/files/2026-06-01"));
    assert_restored(&project);
}

#[test]
fn an_old_ledger_is_noticed_and_recovered() {
    assert_recovers_from("cp backup/ledger.json public", 1);
}

#[test]
fn slow_an_old_ledger_is_noticed_and_recovered_without_checkpoints() {
    // It runs some thirty commands.
    assert_recovers_from(
        &format!("cp backup/ledger.json public; {DROP_CHECKPOINTS}"),
        1,
    );
}

#[test]
fn slow_a_backup_copied_over_the_store_is_noticed_and_recovered() {
    // It runs some thirty commands.
    assert_recovers_from("cp -a backup/. public", 1);
    assert_recovers_from(&format!("cp -a backup/. public; {DROP_CHECKPOINTS}"), 1);
}

#[test]
fn verify_notices_a_backup_that_has_replaced_the_checkpoints_too() {
    let project = four_nights("");
    project.sh(&format!("{DROP_CHECKPOINTS}; cp -a backup/. public"));
    let verdict = project.nw(1, "verify --json");
    verdict.prints("older than the store");
    project.nw(0, "recover");
    project.nw(0, "verify --deep");
    project
        .sh("cat public/simple/p/index.html")
        .prints("20260604");
}

#[test]
fn a_dry_run_refuses_an_old_ledger_as_a_real_run_does() {
    let project = four_nights("");
    project.sh("cp backup/ledger.json public");
    project
        .nw(1, "publish --dry-run")
        .warns("older than the store");
}

#[test]
fn slow_a_corrupt_ledger_is_noticed_and_recovered() {
    // It runs some thirty commands.
    assert_recovers_from("echo '{' >public/ledger.json", 1);
}

#[test]
fn slow_a_lost_ledger_is_noticed_and_recovered() {
    // It runs some thirty commands.
    assert_recovers_from("rm public/ledger.json", 2);
}

#[test]
fn a_store_with_no_ledger_checkpoints_or_top_pages_is_recovered() {
    let lose_pages = "rm -r public/{ledger.json,*.html,*.xml,*.svg,status.json,simple}";
    assert_recovers_from(&format!("{lose_pages}; {DROP_CHECKPOINTS}"), 2);
}

#[test]
fn a_healthy_channel_is_left_as_it_is() {
    let project = four_nights("");
    let before = project.fingerprint("public");
    project.nw(0, "recover").prints("nothing to recover");
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn an_empty_store_cannot_be_recovered() {
    Project::new("")
        .nw(1, "recover")
        .warns("there is no `ledger.json`");
}

/// Expects `verify` to fail, and `recover` to make the channel whole and writable again.
#[track_caller]
fn assert_damage_is_repaired(project: &Project) {
    project.nw(1, "verify");
    project.nw(0, "recover").prints("recovered:");
    assert_restored(project);
    project.nw(0, "upload --date 2026-06-05 p-1-*");
}

/// Deletes the record whose digest is at this JSON pointer in the ledger.
fn delete_record(project: &Project, pointer: &str) {
    let ledger = project.json("public/ledger.json");
    let digest = ledger.pointer(pointer).unwrap().as_str().unwrap();
    project.sh(&format!("rm public/records/{digest}.json"));
}

#[test]
fn slow_recover_restores_each_kind_of_lost_record() {
    // It builds a channel for each kind.
    for pointer in [
        "/nights/2026-06-04/manifest",
        "/projects/p",
        "/history",
        "/trash/0/record",
    ] {
        let project = four_nights("");
        delete_record(&project, pointer);
        assert_damage_is_repaired(&project);
    }
}

#[test]
fn recover_restores_a_manifest_that_is_lost_with_its_public_copy() {
    let project = four_nights("");
    delete_record(&project, "/nights/2026-06-04/manifest");
    project.sh("rm public/nights/2026-06-04/manifest.json");
    assert_damage_is_repaired(&project);
}

#[test]
fn slow_recover_repairs_lost_companion_files_lost_logs_and_an_old_page() {
    // It builds a channel for each kind of damage.
    for damage in [
        "rm public/files/2026-06-04/*/*.{metadata,sha256,intoto.json}",
        "rm public/nights/2026-06-04/logs/*",
        "cp backup/simple/p/index.html public/simple/p",
    ] {
        let project = four_nights("");
        project.sh(damage);
        assert_damage_is_repaired(&project);
    }
}

#[test]
fn tools_a_lost_file_is_unlisted_until_the_same_bytes_come_back() {
    need!("pip");
    let project = four_nights("");
    project.sh("rm public/files/2026-06-04/*/*.whl");
    project
        .nw(1, "recover")
        .prints("`p-1.dev20260604-py3-none-any.whl` is gone");
    project.nw(0, "verify --deep");
    project
        .sh("pip install --dry-run -i file://$PWD/public/simple p")
        .prints("p-1.dev20260602");

    project.wheel("p-1-py3-none-any.whl", "other = True", "");
    project.nw(1, "upload --date 2026-06-04 p-1-*");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-04 p-1-*");
    assert_restored(&project);
}

#[test]
fn prune_deletes_no_file_that_a_forked_ledger_has_forgotten() {
    let project = four_nights("");
    // This is the store after a release that makes no check has carried on from the backup.
    project.sh(DROP_CHECKPOINTS);
    project.sh(r#"
        sed 's/"generation": .*/"generation": 99,/' backup/ledger.json >public/ledger.json
        find public -exec touch -d '30 days ago' {} +
    "#);
    project
        .nw(1, "prune")
        .warns("which the pages of 2026-06-02 list");
    project
        .nw(0, "recover")
        .prints("listed again: p-1.dev20260604");
    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    project.sh("ls public/files/2026-06-04/*/*.whl");
}
