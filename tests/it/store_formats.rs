//! Stores that earlier releases wrote. `tests/stores/README.md` says what each one holds.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::support::{Output, Project};

const STORES: [&str; 4] = [
    "format-1",
    "format-2",
    "8180478-format-1",
    "8180478-format-2",
];

/// What release 8180478 says of the nights of its two stores: date, state, jobs, failed jobs and files.
/// An entry that starts with a format is in that store only.
const NIGHTS_OF_8180478: [&str; 26] = [
    "06-22 unfinished 2 0 0",
    "format-2 06-21 unfinished 0 0 2",
    "06-20 unfinished 0 0 4",
    "06-19 complete 0 0 8",
    "06-18 unfinished 0 0 8",
    "06-17 unfinished 0 0 3",
    "06-16 unfinished 0 0 4",
    "06-15 failed 1 1 1",
    "06-14 unfinished 0 0 1",
    "06-13 unfinished 2 0 4",
    "06-12 failed 2 0 2",
    "06-11 failed 2 0 3",
    "06-10 missed 0 0 0",
    "06-09 unfinished 2 0 0",
    "06-08 complete 2 0 6",
    "06-07 complete 2 0 7",
    "06-06 complete 2 0 5",
    "06-05 complete 2 0 5",
    "06-04 failed 2 2 0",
    "06-03 complete 2 0 0",
    "06-02 complete 2 0 3",
    "06-01 unfinished 2 0 6",
    "format-1 05-29 complete 0 0 2",
    "format-2 05-29 complete 0 0 3",
    "05-28 complete 0 0 2",
    "05-26 trimmed 0 0 1",
];

/// The keys of a ledger that any commit may change.
const BOOKKEEPING: [&str; 9] = [
    "signature",
    "format",
    "requires",
    "generation",
    "rendered",
    "withdrawn",
    "swept",
    "updated",
    "pending",
];

/// The links of each index page, by the page's path.
type Links = BTreeMap<String, BTreeSet<String>>;

/// A copy of one of [`STORES`], as the store of a project.
struct OldStore {
    project: Project,
    /// The option that names the public key, if the store is signed.
    key: String,
}

impl OldStore {
    fn copy(name: &str) -> Self {
        // A test that fails then shows which store it had come to.
        #[expect(clippy::print_stderr)]
        {
            eprintln!("the store {name}");
        }
        let project = Project::new("");
        project.sh(&format!(
            r"
            cp -r $REPO/tests/stores/{name} public
            [ ! -e $REPO/tests/stores/{name}.pub ] || cp $REPO/tests/stores/{name}.pub key.pub
            "
        ));
        let is_signed = project.exists("key.pub");
        let key = if is_signed { "--key key.pub" } else { "" }.to_owned();
        Self { project, key }
    }

    /// Returns a copy that can be changed. The secret keys of the stores are not kept, so minisign
    /// signs with a new key all that the old one signed.
    fn writable(name: &str) -> Self {
        let store = Self::copy(name);
        let project = &store.project;
        if !project.exists("key.pub") {
            return store;
        }
        let public_key = || project.sh("tail -1 key.pub").out.trim().to_owned();
        let old_key = public_key();
        project.sh(r#"
            minisign -GWf -p key.pub -s key.secret
            cd public
            for signature in records/*.minisig; do
                record=${signature%.minisig}
                minisign -Ss ../key.secret -t "nightwheel $record" -m $record
            done
        "#);
        let ledgers = "find public -name ledger.json -o -path '*/records/ledgers/*'";
        for path in project.sh(ledgers).out.lines() {
            project.replace(path, &old_key, &public_key());
            let text = project.read(path);
            if text.starts_with(r#"{"signature""#) {
                let (_, rest) = text.split_once('\n').unwrap();
                project.write("rest", rest);
                project.sh("minisign -Ss key.secret -t 'nightwheel ledger.json' -m rest");
                let signature = json!(project.read("rest.minisig"));
                project.write(path, format!("{{\"signature\": {signature},\n{rest}"));
            }
        }
        store
    }

    /// Runs `nightwheel ARGUMENTS`, with the secret key if there is one, and expects it to succeed.
    #[track_caller]
    fn nw(&self, arguments: &str) -> Output {
        self.project.sh(&format!(
            r"
            [ ! -e key.secret ] || export NIGHTWHEEL_SIGNING_KEY=key.secret
            nightwheel {arguments}
            "
        ))
    }

    #[track_caller]
    fn verify(&self) -> Output {
        self.nw(&format!("verify --deep {}", self.key))
    }

    /// Uploads a wheel of `new`, a project that no store has.
    #[track_caller]
    fn upload(&self, date: &str) {
        self.project.wheel("new-1-py3-none-any.whl", "", "");
        self.nw(&format!("upload --date {date} new-1-py3-none-any.whl"));
    }

    fn ledger(&self) -> Value {
        self.project.json("public/ledger.json")
    }

    fn record(&self, digest: &Value) -> Value {
        let path = format!("public/records/{}.json", digest.as_str().unwrap());
        let mut record = self.project.json(&path);
        record.as_object_mut().unwrap().remove("generation");
        record
    }

    /// Returns the entries of a file list and of its base, by name.
    fn file_list(&self, digest: &Value) -> Map<String, Value> {
        let list = self.record(digest);
        let mut files = match &list["base"] {
            Value::Null => Map::new(),
            base => self.file_list(base),
        };
        for file in list["files"].as_array().unwrap() {
            files.insert(file["name"].as_str().unwrap().to_owned(), file.clone());
        }
        files
    }

    /// Returns the ledger with each record in place of its digest, and without what any commit may change.
    fn contents(&self) -> Value {
        let mut ledger = self.ledger();
        let fields = ledger.as_object_mut().unwrap();
        fields.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        let expand = |digest: &mut Value| {
            if digest.is_string() {
                *digest = self.record(digest);
            }
        };
        for night in values_of(&mut ledger["nights"]) {
            expand(&mut night["manifest"]);
            // The first write works these answers out again, and another test says how they come out.
            let is_answer =
                |key: &str, value: &Value| key == "yanked" || (key == "state" && value != "pruned");
            night
                .as_object_mut()
                .unwrap()
                .retain(|key, value| key != "updated" && !is_answer(key, value));
        }
        for list in values_of(&mut ledger["projects"]) {
            *list = self.file_list(list).into();
        }
        if let Some(lists) = ledger.pointer_mut("/dependencies/lists") {
            values_of(lists).for_each(expand);
        }
        expand(&mut ledger["history"]);
        // The totals in the history give way to the size of each file.
        for cells in values_of(&mut ledger["history"]["nights"]) {
            values_of(cells).for_each(|cell| cell[2] = Value::Null);
        }
        // One of this upload's files was removed, which release 8180478 did not count against it.
        ledger["targets"]
            .as_object_mut()
            .unwrap()
            .remove("ext-linux-x86_64");
        let trash = ledger["trash"].as_array_mut().unwrap();
        // Orphans have no grace period: the next upload deletes them.
        trash.retain(|entry| entry["orphans"] != true);
        for entry in trash {
            expand(&mut entry["record"]);
        }
        if self.project.exists("public/records/recipes.json") {
            ledger["records/recipes.json"] = self.project.json("public/records/recipes.json");
        }
        spell_replacements_as_yanks(&mut ledger);
        ledger
    }

    /// Returns the digest and path of each file, debug file and log, including those in the trash.
    fn objects(&self) -> BTreeSet<String> {
        let script = r"
            find public -path public/files/2026-06-23 -prune -o -type f \
                \( -path '*/files/*' -o -path '*/symbols/*' -o -name '*.log' \) -exec sha256sum {} +
        ";
        let output = self.project.sh(script);
        output.out.lines().map(str::to_owned).collect()
    }

    /// Returns what an installer reads of each link, except the links to the project `new`.
    fn links(&self) -> Links {
        let anchor = Regex::new("<a [^>]*>").unwrap();
        let attribute =
            Regex::new(r#" (href|data-yanked|data-requires-python|data-core-metadata)(="[^"]*")?"#)
                .unwrap();
        let links_of = |path: &str| {
            let page = self.project.read(path);
            let links = anchor.find_iter(&page).map(|link| {
                let attributes = attribute.find_iter(link.as_str());
                attributes.map(|it| it.as_str()).collect::<String>()
            });
            links.filter(|link| link != r#" href="new/""#).collect()
        };
        let find = "find public -path '*/simple/*' -name index.html -not -path '*/new/*'";
        let pages = self.project.sh(find).out;
        let pages = pages.lines().map(|path| (path.to_owned(), links_of(path)));
        pages.collect()
    }

    #[track_caller]
    fn assert_has_links(&self, before: &Links) {
        assert!(before.values().flatten().any(|it| it.contains("yanked")));
        let after = self.links();
        for (page, links) in before {
            // When a night is written again, a wheel that a fix has replaced under a narrower tag becomes yanked.
            let as_before = |link: &String| match link.split_once(r#" data-yanked="replaced by "#) {
                Some((start, reason)) if reason.contains("fix.1") => start.to_owned(),
                _ => link.clone(),
            };
            // The jobs of this night were unchanged, and its indexes gain their files.
            let gains_links = page.contains("nights/2026-06-03/");
            let mut after = BTreeSet::from_iter(after[page].iter().map(as_before));
            after.retain(|link| !gains_links || links.contains(link));
            assert_eq!(&after, links, "{page}");
        }
    }

    /// Expects every value of `before`, an earlier result of [`Self::contents`], to be there still.
    #[track_caller]
    fn assert_has_contents(&self, before: &Value) {
        let lost = losses("", before, &self.contents());
        assert!(lost.is_empty(), "lost or changed:\n{}", lost.join("\n"));
    }
}

fn values_of(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().unwrap().values_mut()
}

/// `"replaced_by": "X"` and `"yanked": "replaced by X"` say the same.
fn spell_replacements_as_yanks(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if let Some(Value::String(name)) = fields.remove("replaced_by") {
                let reason = json!(format!("replaced by {name}"));
                fields.entry("yanked").or_insert(reason);
            }
            fields.values_mut().for_each(spell_replacements_as_yanks);
        }
        Value::Array(items) => items.iter_mut().for_each(spell_replacements_as_yanks),
        _ => {}
    }
}

/// Describes each value of `before` that `after` lacks. `after` may have more fields and items, and
/// may leave out a null.
fn losses(path: &str, before: &Value, after: &Value) -> Vec<String> {
    match (before, after) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(key, value)| losses(&format!("{path}/{key}"), value, &after[key]))
            .collect(),
        (Value::Array(items), Value::Array(others)) => {
            let mut rest = others.as_slice();
            let mut lost = Vec::new();
            for (index, item) in items.iter().enumerate() {
                let path = format!("{path}/{index}");
                match (rest.iter()).position(|other| losses(&path, item, other).is_empty()) {
                    Some(found) => rest = &rest[found + 1..],
                    None => match losses(&path, item, &after[index]) {
                        details if details.is_empty() => lost.push(format!("{path} has moved")),
                        details => lost.extend(details),
                    },
                }
            }
            lost
        }
        _ if before == after => Vec::new(),
        _ => vec![format!("{path}: {before} is now {after}")],
    }
}

#[test]
fn the_comparison_notices_a_loss_and_allows_an_addition() {
    let before = json!({ "files": [{ "yanked": "replaced by x" }, { "yanked": "" }] });
    let count = |mut after: Value| {
        spell_replacements_as_yanks(&mut after);
        losses("", &before, &after).len()
    };
    let (replaced, yanked) = (json!({ "replaced_by": "x" }), json!({ "yanked": "" }));
    assert_eq!(count(json!({ "files": [replaced, {}, yanked], "a": 1 })), 0);
    assert_eq!(count(json!({ "files": [replaced, {}] })), 1);
    assert_eq!(count(json!({ "files": [{}, yanked] })), 1);
    assert_eq!(count(json!({ "files": [yanked, replaced] })), 1);
    assert_eq!(count(json!({})), 1);
}

#[test]
fn each_store_is_whole_and_reading_it_changes_nothing() {
    let sizes = [(4, 6), (4, 6), (24, 75), (25, 78)];
    for (name, (nights, files)) in STORES.into_iter().zip(sizes) {
        let store = OldStore::copy(name);
        let before = store.project.fingerprint("public");
        let summary = format!("ok: {nights} nights, {files} files");
        store.verify().prints(&summary);
        store.nw("status");
        assert_eq!(store.project.fingerprint("public"), before);
    }
}

#[test]
fn each_store_has_the_nights_that_release_8180478_found() {
    let of_8180478 = |format: &str| {
        let nights = NIGHTS_OF_8180478.iter();
        let nights = nights.map(|night| night.trim_start_matches(format).trim_start());
        Vec::from_iter(nights.filter(|night| !night.starts_with("format")))
    };
    let failed = vec![
        "06-04 failed 2 1 2",
        "06-03 failed 2 1 2",
        "06-02 failed 2 1 2",
    ];
    let complete = vec![
        "06-04 complete 1 0 2",
        "06-03 complete 1 0 2",
        "06-02 complete 1 0 2",
    ];
    let expected = [
        ("2026-06-04", None, failed),
        ("2026-06-04", Some("2026-06-03"), complete),
        ("2026-06-20", Some("2026-06-19"), of_8180478("format-1")),
        ("2026-06-21", Some("2026-06-19"), of_8180478("format-2")),
    ];
    for (name, (latest, last_complete, nights)) in STORES.into_iter().zip(expected) {
        let store = OldStore::copy(name);
        let status = store.nw(&format!("status --json {}", store.key)).json();
        let describe = |night: &Value| {
            let values =
                ["date", "state", "jobs", "failed", "files"].map(|it| night[it].to_string());
            values.join(" ").replace('"', "").replace("2026-", "")
        };
        let found = status["nights"].as_array().unwrap().iter().map(describe);
        assert_eq!(Vec::from_iter(found), nights);
        assert_eq!(status["latest"], latest);
        assert_eq!(status["last_complete"].as_str(), last_complete);
    }
}

/// Installs from one of a store's indexes, as on x86-64 Linux with Python 3.13, and expects these files to be taken.
#[track_caller]
fn assert_pip_takes(store: &OldStore, index: &str, arguments: &str, files: &[&str]) {
    let output = store.project.sh(&format!(
        "pip install --target $(mktemp -dp .) --no-compile --only-binary :all: --python-version 3.13 \
         --platform manylinux_2_26_x86_64 --platform manylinux_2_5_x86_64 \
         --quiet --report - -i file://$PWD/public/{index} {arguments}"
    ));
    let report = output.json();
    let taken = report["install"].as_array().unwrap().iter().map(|file| {
        let url = file["download_info"]["url"].as_str().unwrap();
        url.rsplit('/').next().unwrap().replace("%2B", "+")
    });
    let expected = files.iter().map(|file| format!("{file}.whl"));
    assert_eq!(BTreeSet::from_iter(taken), BTreeSet::from_iter(expected));
}

#[test]
fn tools_pip_installs_the_newest_wheel_that_is_not_yanked() {
    need!("pip");
    for name in &STORES[..2] {
        let wheel = "demo-1.0.dev20260603+cpu-py3-none-any";
        assert_pip_takes(&OldStore::copy(name), "simple", "demo", &[wheel]);
    }
}

#[test]
fn tools_pip_installs_releases_rebuilds_fixes_and_variants() {
    need!("pip");
    for name in &STORES[2..] {
        let store = OldStore::copy(name);
        let newest = [
            "demo-0.9-py3-none-any",
            "demo_core-0.9+cpu-py3-none-manylinux_2_5_x86_64",
            "same-1.0.dev20260618-1-py3-none-manylinux_2_5_x86_64",
            "moved-1.0.dev20260619+fix.1-py3-none-manylinux_2_26_x86_64",
            "front-1.0.dev20260616-1-py3-none-any",
            "back-1.0.dev20260616-py3-none-any",
            "ext-1.0.dev20260620-cp313-cp313-manylinux_2_5_x86_64",
            "tool-1.0.dev20260614-py3-none-any",
            "legacy-0.9.dev20260529-py3-none-any",
        ];
        let projects = "demo==0.9 same==1.0.dev20260618 moved front ext tool legacy";
        assert_pip_takes(&store, "simple", &format!("--pre {projects}"), &newest);
        let rebuilt = [
            "demo-1.0.dev20260606-py3-none-any",
            "demo_core-1.0.dev20260606+cpu-1-py3-none-manylinux_2_26_x86_64",
        ];
        assert_pip_takes(&store, "nights/2026-06-06/simple", "--pre demo", &rebuilt);
        let variant = ["gpu-1.0.dev20260617+cu126-py3-none-manylinux_2_5_x86_64"];
        assert_pip_takes(&store, "cu126/simple", "--pre gpu", &variant);
    }
}

/// Changes a store in ways that write each of its nights again, and expects all that it held to stay.
fn assert_loses_nothing(name: &str) {
    let store = OldStore::writable(name);
    let (ledger, mut contents) = (store.ledger(), store.contents());
    let (links, objects) = (store.links(), store.objects());

    store.upload("2026-06-30");
    store.nw("verify --repair");
    store.verify();
    store.assert_has_contents(&contents);
    store.assert_has_links(&links);

    // A yank that is undone writes a night's record again. A night with no file needs an upload.
    let (mut files, mut empty_nights) = (Vec::new(), Vec::new());
    let mut dates = Vec::new();
    for (date, night) in contents["nights"].as_object().unwrap() {
        let Some(listed) = night["manifest"]["files"].as_array() else {
            continue;
        };
        match listed.iter().find(|file| file["yanked"].is_null()) {
            Some(file) => files.push(file["name"].as_str().unwrap()),
            None if night["state"] == "pruned" => continue,
            None => empty_nights.push(date.clone()),
        }
        dates.push(date.clone());
    }
    // Newest first, because what a night must hold depends on the nights before it.
    for files in files.rchunks(8) {
        store.nw(&format!("yank {}", files.join(" ")));
        store.nw(&format!("yank --undo {}", files.join(" ")));
    }
    store.assert_has_contents(&contents);

    for date in &empty_nights {
        store.upload(date);
        contents["nights"][date]
            .as_object_mut()
            .unwrap()
            .remove("files");
    }
    let rewritten = store.ledger();
    for date in &dates {
        let digest = |ledger: &Value| ledger["nights"][date]["manifest"].clone();
        assert_ne!(digest(&rewritten), digest(&ledger), "{date}");
    }
    store.nw("verify --repair");
    store.verify();
    store.assert_has_contents(&contents);
    store.assert_has_links(&links);
    let left = store.objects();
    let lost = Vec::from_iter(objects.difference(&left));
    assert!(lost.is_empty(), "{lost:#?}");
}

#[test]
fn tools_the_two_oldest_stores_lose_nothing_when_they_change() {
    need!("minisign");
    assert_loses_nothing("format-1");
    assert_loses_nothing("format-2");
}

#[test]
fn slow_the_unsigned_store_of_8180478_loses_nothing_when_it_changes() {
    assert_loses_nothing("8180478-format-1");
}

#[test]
fn tools_the_signed_store_of_8180478_loses_nothing_when_it_changes() {
    need!("minisign");
    assert_loses_nothing("8180478-format-2");
}

#[test]
fn a_file_that_an_old_release_replaced_is_never_current_again() {
    let store = OldStore::copy("8180478-format-1");
    let page = || store.project.read("public/simple/moved/index.html");
    assert_eq!(page().matches("data-yanked").count(), 1);

    store.nw("yank 2026-06-18 2026-06-19");
    store.nw("yank --undo 2026-06-18 2026-06-19");
    assert_eq!(page().matches(r#"data-yanked="replaced by"#).count(), 2);

    store.nw("yank 'moved-kit-*+fix.1-*'");
    let latest = store
        .project
        .json("public/latest/moved-kit-linux-x86_64.json");
    assert!(
        latest["url"].as_str().unwrap().contains("20260618-1-"),
        "{latest}"
    );
    store.verify();
}

#[test]
fn the_first_write_assesses_every_night_of_an_old_store() {
    let store = OldStore::copy("8180478-format-1");
    let nights = || {
        store.project.json("public/status.json")["nights"]
            .as_array()
            .unwrap()
            .clone()
    };
    let before = nights();
    store.nw("settings");
    // Only a night that has lost an upload stands otherwise than it did.
    let changed = Vec::from_iter(nights().into_iter().filter(|it| !before.contains(it)));
    let states = changed
        .iter()
        .map(|it| format!("{} {} {}", it["date"], it["state"], it["untested"]));
    assert_eq!(Vec::from_iter(states)[0], r#""2026-06-20" "failed" null"#);

    let page = |path: &str| store.project.read(&format!("public/{path}/index.html"));
    assert!(page("nights/2026-06-03/simple/demo").contains("demo-1.0.dev20260602"));
    let complete = page("complete/simple/demo");
    assert!(
        complete.contains("dev20260608") && !complete.contains("dev20260609"),
        "{complete}"
    );
    store.verify();
}

/// `tool` was uploaded on the three nights up to 05-28, and on few of the later ones.
#[test]
fn undone_yanks_in_old_nights_leave_a_later_night_complete() {
    let store = OldStore::copy("8180478-format-1");
    let contents = store.contents();
    let files = "tool-1.0.dev20260528-py3-none-any.whl 'same-kit-*20260619-*'";
    store.nw(&format!("yank {files}"));
    store.nw(&format!("yank --undo {files}"));
    store.assert_has_contents(&contents);
}

/// Deletes `lost` from each store, and expects `recover` to bring back the same links.
fn assert_recovered_without(lost: &str) {
    for name in STORES {
        let store = OldStore::writable(name);
        let mut links = store.links();
        if lost.contains("records/ledgers") {
            // Only a ledger or a checkpoint names the upstream index, as in release 8180478.
            links.retain(|page, _| !page.ends_with("dep/index.html"));
            for page in links.values_mut() {
                page.retain(|link| !link.ends_with(r#"dep/""#));
            }
        }
        store.project.sh(&format!("cd public; rm -rf {lost}"));
        store.nw("recover");
        store.verify();
        store.assert_has_links(&links);
    }
}

#[test]
fn tools_each_store_is_recovered_from_a_lost_ledger() {
    need!("minisign");
    assert_recovered_without("ledger.json");
}

#[test]
fn tools_each_store_is_recovered_from_its_records_alone() {
    need!("minisign");
    assert_recovered_without("ledger.json records/ledgers");
}

#[test]
fn a_store_whose_signatures_are_lost_too_is_recovered_unsigned() {
    for name in &STORES[..2] {
        let store = OldStore::copy(name);
        let links = store.links();
        let script = "rm -rf public/{ledger.json,records/ledgers,records/*.minisig}";
        store.project.sh(script);
        store.nw("recover");
        store.nw("verify --deep");
        store.assert_has_links(&links);
    }
}

/// Runs `script` on a new channel. Expects an upload to stop with `error`, and to change nothing.
#[track_caller]
fn assert_left_alone_after(script: &str, error: &str) {
    let project = Project::new("");
    project.upload_nights("2026-06-03");
    project.sh(script);
    let before = project.fingerprint("public");
    project.nw(2, "upload sdk-1.0").warns(error);
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn an_unsigned_store_that_claims_a_newer_format_is_left_alone() {
    let script = r#"sed -i 's/"format": [0-9]*/"format": 99/' public/ledger.json"#;
    assert_left_alone_after(script, "format 99");
}

#[test]
fn an_index_without_a_ledger_is_left_alone() {
    assert_left_alone_after("rm public/ledger.json", "no `ledger.json`");
}
