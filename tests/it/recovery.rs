//! A ledger that is lost, old or broken: noticing it, and `recover`.

use crate::support::Project;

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

/// Four nights: the first is pruned, the second kept, and the third yanked. `backup` is from after the first.
fn channel(variables: &str) -> Project {
    let project = Project::new("[retention]\nnights = 2")
        .recipe("sdk", "version = '1'\n[[archive]]\ndir = '.'");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.sh(&format!(
        r"{variables}
        nightwheel upload --date 2026-06-01 p-1-*
        cp -a public backup
        for day in 2 3 4; do nightwheel upload --date 2026-06-0$day p-1-*; done
        nightwheel keep 2026-06-02
        nightwheel yank 2026-06-03 --reason 'wrong sums'
        nightwheel publish --date 2026-06-04
        grep whl public/simple/p/index.html >links"
    ));
    project
}

fn assert_whole(project: &Project) {
    project.nw(0, "verify --deep");
    project.sh("grep whl public/simple/p/index.html | diff - links");
    assert!(
        project.read("links").contains("wrong sums")
            && project.sh("ls public/latest").out.contains("tar.gz")
    );
    assert_eq!(
        project.json("public/ledger.json")["nights"]["2026-06-02"]["kept"],
        true
    );
}

#[test]
fn every_writer_stops_at_an_old_or_lost_ledger_and_recover_restores_the_newest_state() {
    for (accident, code) in [
        ("cp backup/ledger.json public", 1),
        ("cp -a backup/. public", 1),
        ("echo '{' >public/ledger.json", 1),
        (
            &format!("cp backup/ledger.json public; {DROP_CHECKPOINTS}"),
            1,
        ),
        (&format!("cp -a backup/. public; {DROP_CHECKPOINTS}"), 1),
        ("rm public/ledger.json", 2),
        (
            &format!(
                "rm -r public/{{ledger.json,*.html,*.xml,*.svg,status.json,simple}}; {DROP_CHECKPOINTS}"
            ),
            2,
        ),
    ] {
        let project = channel("");
        project.sh(accident);
        let before = project.fingerprint("public");
        project.nw(code, WRITERS[0]).warns("nightwheel recover");
        for command in WRITERS.iter().chain(&["verify"]) {
            assert_ne!(
                project.try_sh(&format!("nightwheel {command}")).code,
                0,
                "`{command}` after `{accident}`"
            );
        }
        project
            .nw(0, "recover --dry-run")
            .prints("would recover: 3 nights, 4 files (1 yanked), 1 reserved name");
        assert_eq!(project.fingerprint("public"), before, "{accident}");

        let recovery = project.nw(0, "recover");
        assert_eq!(
            recovery.out.contains("could not know"),
            accident.contains(DROP_CHECKPOINTS),
            "{}",
            recovery.out
        );
        assert_whole(&project);
        project
            .nw(1, "upload --date 2026-06-01 p-1-*")
            .warns("has been pruned");
        project.sh("nightwheel prune; ls public/files/2026-06-01/*/*.whl; nightwheel prune --grace 0s; test ! -e public/files/2026-06-01");
        assert_whole(&project);
    }
}

#[test]
fn a_healthy_channel_is_left_as_it_is() {
    let project = channel("");
    let before = project.fingerprint("public");
    project.nw(0, "recover").prints("nothing to recover");
    assert_eq!(project.fingerprint("public"), before);
    Project::new("")
        .nw(1, "recover")
        .warns("there is no `ledger.json`");
}

#[test]
fn recover_mends_a_lost_record_companion_or_page() {
    let record = |path: &str| {
        format!(
            "rm public/records/$(python -c \"import json; print(json.load(open('public/ledger.json')){path})\").json"
        )
    };
    let manifest = record("['nights']['2026-06-04']['manifest']");
    for damage in [
        format!("{manifest}; rm public/nights/2026-06-04/manifest.json"),
        manifest,
        record("['projects']['p']"),
        record("['history']"),
        record("['trash'][0]['record']"),
        "rm public/files/2026-06-04/*/*.{metadata,sha256,intoto.json}".into(),
        "rm public/nights/2026-06-04/logs/*".into(),
        "cp backup/simple/p/index.html public/simple/p".into(),
    ] {
        let project = channel("");
        project.sh(&damage);
        project.nw(1, "verify");
        project.nw(0, "recover").prints("recovered:");
        assert_whole(&project);
        project.nw(0, "upload --date 2026-06-05 p-1-*");
    }
}

#[test]
fn a_lost_file_is_unlisted_until_the_same_bytes_come_back() {
    let project = channel("");
    project.sh("rm public/files/2026-06-04/*/*.whl");
    project
        .nw(1, "recover")
        .prints("`p-1.dev20260604-py3-none-any.whl` is gone");
    project
        .sh("nightwheel verify --deep; pip install --dry-run -i file://$PWD/public/simple p")
        .prints("p-1.dev20260602");
    project.wheel("p-1-py3-none-any.whl", "other = True", "");
    project.nw(1, "upload --date 2026-06-04 p-1-*");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-04 p-1-*");
    assert_whole(&project);
}

#[test]
fn prune_deletes_no_file_that_a_forked_ledger_has_forgotten() {
    let project = channel("");
    // As if a release that makes no check had carried on from the backup, past the lost generations.
    project.sh(&format!(
        r#"sed 's/"generation": .*/"generation": 99,/' backup/ledger.json >public/ledger.json; {DROP_CHECKPOINTS}
        find public -exec touch -d '30 days ago' {{}} +"#
    ));
    project
        .nw(1, "prune")
        .warns("which the pages of 2026-06-02 list");
    project
        .nw(0, "recover")
        .prints("listed again: p-1.dev20260604");
    project.sh("nightwheel prune; nightwheel verify --deep; ls public/files/2026-06-04/*/*.whl");
}

const SIGNED: &str =
    "[ -e a.key ] || minisign -GW -p a.pub -s a.key; export NIGHTWHEEL_SIGNING_KEY=a.key";

#[test]
fn the_ledgers_signature_is_minisigns_and_covers_every_line() {
    need!("minisign");
    let project = channel(SIGNED);
    project.sh(r#"tail -n +2 public/ledger.json >rest
        python -c 'import json; print(json.load(open("public/ledger.json"))["signature"], end="")' >rest.minisig
        minisign -Vp a.pub -m rest
        sed -i 's/"kept": true/"kept": false/' public/ledger.json"#);
    project
        .nw(1, "status --key a.pub")
        .warns("`ledger.json` has no valid signature");
    project
        .try_sh(&format!("{SIGNED}; nightwheel prune"))
        .exits(1)
        .warns("no valid signature");
    project.nw(2, "recover").warns("does not have that key");
    project.sh(&format!(
        "{SIGNED}; nightwheel recover; nightwheel verify --key a.pub"
    ));
    assert_whole(&project);
}

#[test]
fn a_client_that_has_seen_a_later_ledger_refuses_an_earlier_or_unsigned_one() {
    need!("minisign");
    let project = channel(SIGNED);
    let download = |user: &str| {
        project.try_sh(&format!(
            "XDG_STATE_HOME=$PWD/{user} nightwheel download p --channel public --key a.pub"
        ))
    };
    download("regular").exits(0).prints("dev20260604");
    project.sh(r#"mv public newest; cp -a newest public; sed -i -e '1s/.*/{/' -e 's/"format": 2/"format": 1/' public/ledger.json"#);
    download("regular").exits(1).warns("no signature");
    project.sh("rm -r public; cp -a backup public");
    download("regular").exits(1).warns("rolled back");
    download("newcomer").exits(0).prints("dev20260601");

    // The owner's machine has seen the later ledger too, and accepts the loss with `recover`.
    project
        .try_sh(&format!("{SIGNED}; nightwheel prune"))
        .exits(1)
        .warns("rolled back");
    project.sh(&format!("{SIGNED}; nightwheel recover"));
    download("regular").exits(0).prints("dev20260601");
}

#[test]
fn recover_signs_nothing_that_an_intruder_wrote() {
    need!("minisign");
    let project = channel(SIGNED);
    project.sh(
        r#"sed -e 's/"generation":[0-9]*/"generation":500/' -e 's/"yanked":"wrong sums"/"pruned":false/' public/nights/2026-06-03/manifest.json >forged
        cp forged public/records/$(sha256sum <forged | cut -c-64).json
        cp forged public/nights/2026-06-03/manifest.json
        rm public/ledger.json"#,
    );
    project.sh(&format!("{SIGNED}; nightwheel recover"));
    assert_whole(&project);
}

#[test]
fn the_store_of_each_format_opens_and_is_recovered_whole() {
    for format in [1, 2] {
        let project = Project::new("");
        let verify = format!("verify --deep --key $REPO/tests/stores/format-{format}.pub");
        project.sh(&format!("cp -r $REPO/tests/stores/format-{format} public"));
        assert_eq!(project.json("public/ledger.json")["format"], format);
        project.nw(0, &verify).prints("ok: 4 nights");
        // The secret keys are not kept, so the copy goes on unsigned.
        project.sh("cp public/simple/demo/index.html before; rm -rf .state public/{ledger.json,records/ledgers,records/*.minisig}");
        project.sh("nightwheel recover; nightwheel verify --deep; diff <(grep whl before) <(grep whl public/simple/demo/index.html)");
    }
}
