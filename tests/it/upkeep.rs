//! `prune`, `keep`, `yank`, `verify`, signatures, and stores of other releases.

use crate::support::Project;
use crate::support::servers::{Web, answer};

fn nights(project: &Project, dates: &str) {
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.sh(&format!("mkdir -p sdk-1.0; touch sdk-1.0/x; for date in {dates}; do nightwheel upload --date $date p-1-py3-none-any.whl sdk-1.0; done"));
}

fn folders(project: &Project, folder: &str) -> String {
    project
        .sh(&format!("ls public/{folder} | sed s/2026-// | xargs"))
        .out
        .trim()
        .to_owned()
}

#[test]
fn pruning_unlists_first_and_deletes_after_the_grace_period() {
    let project = Project::new("[retention]\nnights = 2\nweekly = 2\nmonthly = 2\ngrace = '1h'");
    nights(
        &project,
        "2026-03-31 2026-04-0{1,2} 2026-05-{04,05,11,12,18,19,20}",
    );
    project.sh("nightwheel keep 2026-04-01; mkdir -p public/files/2026-01-01/0123456789ab; touch -d '9 days ago' public/{NOTES,records/x.json,files/2026-01-01/0123456789ab/theirs.whl{,.sha256},nights/2026-03-31/theirs}");
    let before = project.fingerprint("public");
    project
        .nw(0, "prune --dry-run")
        .says("4 nights would be pruned");
    assert_eq!(project.fingerprint("public"), before);
    project.sh("nightwheel prune; nightwheel verify --deep; ls public/files/2026-05-11; ! grep 20260511 public/simple/p/index.html");
    project.sh("sed -i s/1h/0s/ publish.toml; nightwheel prune; nightwheel verify --deep");
    assert_eq!(
        folders(&project, "files"),
        "01-01 04-01 04-02 05-12 05-18 05-19 05-20"
    );
    assert_eq!(folders(&project, "nights/2026-03-31"), "theirs");
    assert!(
        project.has("public/NOTES")
            && project.has("public/records/x.json")
            && project.has("public/files/2026-01-01/0123456789ab/theirs.whl.sha256")
    );
    project
        .nw(1, "upload --date 2026-05-11 p-1-*")
        .says("has been pruned");
    project
        .nw(0, "upload --date 2026-05-11 --force p-1-*")
        .says("dev20260511-1-py3");
}

#[test]
fn the_last_wheel_of_its_kind_stays_with_what_it_pins_and_a_channel_is_never_emptied() {
    let project = Project::new("[retention]\nnights = 1\ngrace = '0s'");
    project.wheel("w-1-py3-none-win_amd64.whl", "", "Requires-Dist: p==1\n");
    nights(&project, "2026-06-0{1,2,3}");
    project
        .sh("nightwheel upload --date 2026-06-01 w-*; nightwheel prune; nightwheel verify --deep");
    assert_eq!(
        project
            .sh("ls public/files/2026-06-0[12]/*/*.{whl,gz} 2>/dev/null | cut -d/ -f5 | sort | xargs || true")
            .out
            .trim(),
        "p-1.dev20260601-py3-none-any.whl w-1.dev20260601-py3-none-win_amd64.whl"
    );
    project.sh("record=public/records/$(grep -A1 '\"2026-06-03\": {' public/ledger.json | grep -oE '[0-9a-f]{64}').json; echo x >>$record");
    let before = project.fingerprint("public");
    project.nw(1, "prune").says("is damaged");
    assert_eq!(project.fingerprint("public"), before);
    project
        .try_sh("sed -i 's/nights = 1/nights = 0/' publish.toml; nightwheel prune")
        .exits(2)
        .says("nonzero");
}

#[test]
fn publish_prunes_after_each_night() {
    let project = Project::new("[retention]\nnights = 2\ngrace = '0s'")
        .recipe("p", "version = '1'\n[[archive]]\ndir = '.'");
    project.sh("for day in 1 2 3; do nightwheel publish --date 2026-06-0$day; done; nightwheel verify --deep");
    assert_eq!(
        (folders(&project, "files"), folders(&project, "nights")),
        ("06-02 06-03".into(), "06-02 06-03".into())
    );
}

#[test]
fn a_yank_is_as_pep_592_says_moves_latest_back_and_can_be_undone() {
    let project = Project::new("");
    nights(&project, "2026-06-0{1,2}");
    let install = |wanted: &str| {
        project.sh(&format!(
            "pip install --dry-run -i file://$PWD/public/simple {wanted}"
        ))
    };
    project.nw(0, "yank 2026-06-02 --reason 'bad <b> \"sums\"'");
    install("p").says("p-1.dev20260601");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-01"
    );
    install("p==1.dev20260602").says("bad <b> \"sums\"");
    assert_eq!(
        (
            &project.json("public/latest/sdk-any.json")["date"],
            &project.json("public/status.json")["targets"][0]["last_good"]
        ),
        (&"2026-06-01".into(), &"2026-06-01".into())
    );
    project.sh("cmp public/latest/sdk-any.tar.gz public/files/2026-06-01/*/*.gz; nightwheel yank 'sdk-*'; test ! -e public/latest; nightwheel verify --deep; nightwheel yank --undo '*'");
    install("p").says("p-1.dev20260602");
    assert_eq!(
        project.json("public/latest/sdk-any.json")["date"],
        "2026-06-02"
    );
    project.nw(1, "yank other.whl").says("has no file");
}

#[test]
fn verify_finds_each_kind_of_damage_and_repair_mends_the_pages() {
    let project = Project::new("");
    nights(&project, "2026-06-01");
    project.sh("cp -a public sound");
    for (damage, option, said) in [
        ("rm public/files/*/*/*.whl", "", "is missing"),
        ("truncate -s 9 public/files/*/*/*.whl", "", "has 9 bytes"),
        (
            "printf X | dd of=$(ls public/files/*/*/*.whl) conv=notrunc",
            "--deep",
            "has sha256",
        ),
        (
            "sed -i /whl/d public/simple/p/index.html",
            "",
            "not what the ledger says",
        ),
        (
            "rm -r public/{nights,latest,index.html}; echo >public/status.json",
            "",
            "is missing",
        ),
    ] {
        project.sh(&format!("rm -r public; cp -a sound public; {damage}"));
        project.nw(1, &format!("verify {option}")).says(said);
    }
    project.nw(0, "verify --repair --deep");

    let root = project.root.join("public");
    let careless = Web::start(move |request, _| {
        let path = request.head.split(' ').nth(1).unwrap();
        let body = std::fs::read(root.join(format!(
            ".{path}{}",
            if path.ends_with('/') {
                "index.html"
            } else {
                ""
            }
        )))
        .unwrap();
        answer(
            "200 OK",
            "content-type: binary/octet-stream\r\ncache-control: max-age=86400\r\n",
            &body,
        )
    });
    project
        .nw(1, &format!("verify http://127.0.0.1:{}", careless.port))
        .says("should be `text/html`")
        .says("changes, but is served with");
}

#[test]
fn signatures_are_minisigns_and_a_signed_channel_refuses_a_change_without_the_key() {
    need!("minisign");
    let project = Project::new("").recipe("p", "version = '1'\n[[archive]]\ndir = '.'");
    nights(&project, "2026-06-01");
    project
        .sh("minisign -GW -p a.pub -s a.key; printf 'pw\\npw\\n' | minisign -G -p b.pub -s b.key");
    project
        .nw(1, "verify --key a.pub")
        .says("no valid signature");
    project.sh("NIGHTWHEEL_SIGNING_KEY=$(cat a.key) nightwheel publish --date 2026-06-02; nightwheel verify --deep --key $(tail -1 a.pub)");
    project
        .sh("for signature in public/records/*.minisig; do minisign -Vp a.pub -m ${signature%.minisig}; done")
        .says("signature verified");
    let before = project.fingerprint("public");
    for command in ["yank 2026-06-01", "prune", "publish", "upload sdk-1.0"] {
        project.nw(2, command).says("does not have that key");
    }
    assert_eq!(project.fingerprint("public"), before);
    project.sh("NIGHTWHEEL_OLD_SIGNING_KEY=a.key NIGHTWHEEL_SIGNING_KEY=b.key NIGHTWHEEL_SIGNING_PASSWORD=pw nightwheel verify --repair --key b.pub");
    project
        .nw(1, "download p --key a.pub")
        .says("no valid signature");
    project.nw(0, "download p --key b.pub");

    let file = &project.json("public/nights/2026-06-02/manifest.json")["files"][0];
    let statement = project.json(&format!(
        "public/{}.intoto.json",
        file["path"].as_str().unwrap()
    ));
    let inputs = &statement["predicate"]["buildDefinition"]["resolvedDependencies"];
    assert_eq!(
        (
            &statement["subject"][0]["digest"]["sha256"],
            &inputs[1]["name"]
        ),
        (&file["sha256"], &"recipe".into())
    );
    assert_eq!(
        format!("sha256:{}", inputs[0]["digest"]["sha256"].as_str().unwrap()),
        file["commit"]
    );
}

#[test]
fn a_store_of_format_1_opens_whole_and_a_newer_or_foreign_one_is_left_alone() {
    let project = Project::new("");
    project
        .sh("cp -r $REPO/tests/stores/format-1 public; nightwheel verify --deep --key $REPO/tests/stores/format-1.pub")
        .says("ok: 4 nights, 6 files");
    project
        .sh("pip install --target site -i file://$PWD/public/simple demo")
        .says("demo-1.0.dev20260603+cpu");
    // The fixture's secret key is not kept, so the copy goes on unsigned.
    project.sh("sed -i 's/\"public_key\": \".*\"/\"public_key\": null/' public/ledger.json");
    nights(&project, "2026-06-03");
    project.nw(0, "verify --repair --deep").says("8 files");
    for (change, said) in [
        (
            "sed -i 's/\"format\": 1/\"format\": 2/' public/ledger.json",
            "format 2",
        ),
        ("rm public/ledger.json", "no `ledger.json`"),
    ] {
        project.sh(change);
        let before = project.fingerprint("public");
        project.nw(2, "upload sdk-1.0").says(said);
        assert_eq!(project.fingerprint("public"), before);
    }
}
