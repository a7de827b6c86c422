//! Signatures and provenance: what they cover, who may change a signed channel, and rollbacks.

use crate::commands::recover::{assert_restored, four_nights};
use crate::support::{ARCHIVE_RECIPE, Project};

/// Makes the key `a.key` if there is none, and signs with it.
const USE_KEY: &str = r"
[ -e a.key ] || minisign -GW -p a.pub -s a.key
export NIGHTWHEEL_SIGNING_KEY=a.key
";

/// Returns a channel with an unsigned night, to which a run with `a.key` has added another.
fn signed_channel() -> Project {
    let project = Project::new("").recipe("p", ARCHIVE_RECIPE);
    project.upload_nights("2026-06-01");
    project.sh(r"
        minisign -GW -p a.pub -s a.key
        NIGHTWHEEL_SIGNING_KEY=$(cat a.key) nightwheel publish --date 2026-06-02
    ");
    project
}

#[test]
fn tools_an_unsigned_channel_fails_verify_with_a_key() {
    need!("minisign");
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.sh("minisign -GW -p a.pub -s a.key");
    project
        .nw(1, "verify --key a.pub")
        .prints("no valid signature");
}

#[test]
fn tools_minisign_accepts_each_records_signature() {
    need!("minisign");
    let project = signed_channel();
    project.nw(0, "verify --deep --key $(tail -1 a.pub)");
    let script = r"
        for signature in public/records/*.minisig; do
            minisign -Vp a.pub -m ${signature%.minisig}
        done
    ";
    project.sh(script).prints("signature verified");
}

#[test]
fn tools_a_signed_channel_refuses_every_change_without_the_key() {
    need!("minisign");
    let project = signed_channel();
    let before = project.fingerprint("public");
    for command in ["yank 2026-06-01", "prune", "publish", "upload sdk-1.0"] {
        project.nw(2, command).warns("does not have that key");
    }
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn tools_after_a_key_rotation_only_the_new_key_is_valid() {
    need!("minisign");
    let project = signed_channel();
    project.sh(r"
        printf '%s\n' pw pw | minisign -G -p b.pub -s b.key
        export NIGHTWHEEL_OLD_SIGNING_KEY=a.key
        export NIGHTWHEEL_SIGNING_KEY=b.key NIGHTWHEEL_SIGNING_PASSWORD=pw
        nightwheel verify --repair --key b.pub
    ");
    project
        .nw(1, "download p --key a.pub")
        .warns("no valid signature");
    project.nw(0, "download p --key b.pub");
}

#[test]
fn a_files_provenance_names_its_digest_source_and_recipe() {
    let project = Project::new("").recipe("p", ARCHIVE_RECIPE);
    project.nw(0, "publish --date 2026-06-02");
    let file = &project.json("public/nights/2026-06-02/manifest.json")["files"][0];
    let path = file["path"].as_str().unwrap();
    let statement = project.json(&format!("public/{path}.intoto.json"));
    assert_eq!(statement["subject"][0]["digest"]["sha256"], file["sha256"]);

    let inputs = &statement["predicate"]["buildDefinition"]["resolvedDependencies"];
    let source_digest = inputs[0]["digest"]["sha256"].as_str().unwrap();
    assert_eq!(format!("sha256:{source_digest}"), file["commit"]);
    assert_eq!(inputs[1]["name"], "recipe");
}

#[test]
fn tools_the_ledgers_signature_is_minisigns_and_covers_every_line() {
    need!("minisign");
    let project = four_nights(USE_KEY);
    let ledger = project.json("public/ledger.json");
    project.write("rest.minisig", ledger["signature"].as_str().unwrap());
    project.sh("tail -n +2 public/ledger.json >rest; minisign -Vp a.pub -m rest");

    project.replace("public/ledger.json", r#""kept": true"#, r#""kept": false"#);
    project
        .nw(1, "status --key a.pub")
        .warns("`ledger.json` has no valid signature");
    project
        .try_sh(&format!("{USE_KEY} nightwheel prune"))
        .exits(1)
        .warns("no valid signature");

    project.nw(2, "recover").warns("does not have that key");
    project.sh(&format!(
        "{USE_KEY} nightwheel recover; nightwheel verify --key a.pub"
    ));
    assert_restored(&project);
}

#[test]
fn tools_a_client_that_has_seen_a_later_ledger_refuses_an_earlier_or_unsigned_one() {
    need!("minisign");
    let project = four_nights(USE_KEY);
    let download_as = |user: &str| {
        let download = "nightwheel download p --channel public --key a.pub";
        project.try_sh(&format!("XDG_STATE_HOME=$PWD/{user} {download}"))
    };
    download_as("regular").exits(0).prints("dev20260604");

    // The first line holds the signature.
    project.sh(r#"sed -i -e '1s/.*/{/' -e 's/"format": 3/"format": 1/' public/ledger.json"#);
    download_as("regular").exits(1).warns("no signature");

    project.sh("rm -r public; cp -a backup public");
    download_as("regular").exits(1).warns("rolled back");
    download_as("newcomer").exits(0).prints("dev20260601");

    // The owner's machine has seen the later ledger too, and accepts the loss with `recover`.
    project
        .try_sh(&format!("{USE_KEY} nightwheel prune"))
        .exits(1)
        .warns("rolled back");
    project.sh(&format!("{USE_KEY} nightwheel recover"));
    download_as("regular").exits(0).prints("dev20260601");
}

#[test]
fn tools_recover_signs_nothing_that_an_intruder_wrote() {
    need!("minisign");
    let project = four_nights(USE_KEY);
    // The forged manifest claims to be the newest, and undoes the yank.
    project.sh(r#"
        manifest=public/nights/2026-06-03/manifest.json
        sed -i -e 's/"generation":[0-9]*/"generation":500/' $manifest
        sed -i -e 's/"yanked":"wrong sums"/"pruned":false/' $manifest
        cp $manifest public/records/$(sha256sum <$manifest | cut -c-64).json
        rm public/ledger.json
    "#);
    project.sh(&format!("{USE_KEY} nightwheel recover"));
    assert_restored(&project);
}
