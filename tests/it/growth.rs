//! Channels whose lists are too long to hold in memory, and retention that reads one night at a time.

use std::collections::BTreeMap;

use nightwheel::model::{Night, Pin, Span};
use nightwheel::retention::{self, Retention};
use nightwheel::sign::Signer;
use nightwheel::store::Spool;

use crate::clients::serve;
use crate::support::Project;
use crate::support::memory::{Memory, Objects, TestClock, artifact, upload};

/// Reads the list as docs/store.md describes it, and checks the index page against that.
const COUNT: &str = r#"
import json, re
record = lambda digest: json.load(open(f"public/records/{digest}.json"))
top = record(json.load(open("public/ledger.json"))["projects"]["p"])
files = {file["name"]: file for file in (record(top["base"])["files"] if top["base"] else []) + top["files"]}
links = re.findall(r'<a ([^>]*)>([^<]*)</a>', open("public/simple/p/index.html").read())
assert [name for _, name in links] == list(files)
print(len(links), "files,", sum("data-yanked" in link for link, _ in links), "yanked,", len(top["files"]), "on top")
"#;

#[test]
fn a_list_that_is_streamed_keeps_every_name_through_uploads_yanks_and_folds() {
    need!("minisign", "uv");
    let (project, memory) = (
        Project::new(""),
        Memory::new(Objects::new(), &TestClock::at("2026-06-01T00:00:00Z")),
    );
    project.write("count.py", COUNT);
    project.sh("minisign -GW -p a.pub -s a.key; mkdir made");
    let mut channel = memory.channel();
    channel.signer = Some(Signer::new(&project.read("a.key"), None).unwrap());
    for day in 1..=3 {
        let file = |number| {
            let mut file = artifact(
                &project.root.join("made"),
                &format!("p-0.{number}.dev2026050{day}-py3-none-any.whl"),
            );
            file.requires_python = Some(">=3".to_owned() + &",!=2.7".repeat(200));
            file
        };
        upload(
            &channel,
            &format!("2026-05-0{day}"),
            &Vec::from_iter((0..300).map(file)),
        )
        .unwrap();
    }
    memory
        .contents()
        .iter()
        .for_each(|(key, (bytes, _))| project.write(&format!("public/{key}"), bytes));
    assert!(project.read("public/simple/p/index.html").len() > Spool::MOST_IN_MEMORY);
    let signed =
        |script: &str| project.try_sh(&format!("export NIGHTWHEEL_SIGNING_KEY=a.key; {script}"));

    project.wheel("p-0.7-py3-none-any.whl", "", "");
    signed("nightwheel upload --date 2026-05-02 p-0.7-*")
        .exits(1)
        .says("different bytes");
    project.wheel("p-1-py3-none-any.whl", "", "");
    signed("nightwheel upload --date 2026-05-04 p-1-*; nightwheel yank p-0.5.dev20260501-*; python count.py")
        .says("901 files, 1 yanked, 2 on top");
    signed("TMPDIR=/nowhere nightwheel yank 2026-05-02; python count.py")
        .says("901 files, 301 yanked, 901 on top");
    project
        .nw(0, "verify --deep --key a.pub")
        .says("4 nights, 901 files");

    let (_server, url) = serve(&project, "");
    project
        .sh("pip install --target a -i file://$PWD/public/simple p")
        .says("p-1.dev20260504");
    project
        .sh(&format!(
            "uv pip install --target b --default-index {url}/simple p"
        ))
        .says("p==1.dev20260504");
    let accept = "Accept: application/vnd.pypi.simple.v1+json";
    let json = project
        .sh(&format!("curl -sf -H '{accept}' {url}/simple/p/"))
        .json();
    assert_eq!(
        [&json["files"], &json["versions"]].map(|list| list.as_array().unwrap().len()),
        [901, 901]
    );

    project.sh("sed -i '/p-0.9.dev20260503/d' public/simple/p/index.html");
    project.nw(1, "verify").says("is not what the ledger says");
    let list = project.json("public/ledger.json")["projects"]["p"]
        .as_str()
        .unwrap()
        .to_owned();
    project.sh(&format!(
        "sed -i s/p-0.9.dev/p-9.9.dev/ public/records/{list}.json"
    ));
    signed("nightwheel upload --date 2026-05-05 p-1-*")
        .exits(1)
        .says("is damaged");
}

#[test]
fn pruning_from_sifted_nights_removes_what_it_would_with_every_manifest_at_hand() {
    let project = Project::empty();
    let mut spared = 0;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let channel = Memory::new(Objects::new(), &TestClock::at("2026-06-01T00:00:00Z")).channel();
        for day in 1..=7 {
            let mut files = Vec::new();
            for (name, python) in ["a", "b"]
                .into_iter()
                .flat_map(|name| ["py2", "py3"].map(|python| (name, python)))
            {
                for micro in 0..random.u8(0..3) {
                    let mut file = artifact(
                        &project.root,
                        &format!("{name}-{day}.{micro}-{python}-none-any.whl"),
                    );
                    let pin = Pin {
                        project: "b".parse().unwrap(),
                        version: format!("{}.0", random.u8(1..=7)).parse().unwrap(),
                    };
                    file.pins.extend(random.bool().then_some(pin));
                    files.push(file);
                }
            }
            let night: Night = format!("2026-05-0{day}").parse().unwrap();
            upload(&channel, &night.to_string(), &files).unwrap();
            let yanked = files
                .iter()
                .filter(|_| random.u8(..3) == 0)
                .map(|file| (night, file.name.clone()));
            channel.yank(&Vec::from_iter(yanked), Some("")).unwrap();
        }
        let policy = Retention {
            nights: random.u32(1..4).try_into().ok(),
            weekly: 0,
            monthly: 0,
            grace: Span::seconds(0),
        };
        let snapshot = channel.snapshot().unwrap();
        let nights = Vec::from_iter(snapshot.ledger.listed_nights());
        let manifests = Vec::from_iter(
            nights
                .iter()
                .map(|(night, _)| snapshot.listed_manifest(*night).unwrap()),
        );
        let whole: BTreeMap<_, _> = nights
            .iter()
            .zip(&manifests)
            .map(|((night, entry), manifest)| (*night, (*entry, &**manifest)))
            .collect();
        let expected = retention::plan(&policy, &whole, &[]).unwrap();
        assert_eq!(
            channel.prune(&policy, &[], true).unwrap().unlisted,
            expected,
            "seed {seed}"
        );
        spared += expected
            .iter()
            .map(|removal| removal.spared.len())
            .sum::<usize>();
    }
    assert!(spared > 40, "only {spared} files were spared");
}
