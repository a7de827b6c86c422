//! A `[[track]]`: a release branch with a whole channel of its own.

use serde_json::{Value, json};

use super::fixtures::{TRACK, preview, recipe};
use crate::support::invariants::{assert_links_resolve, objects_in};
use crate::support::minio::Minio;
use crate::support::web::{WebServer, response};
use crate::support::{ARCHIVE_RECIPE, Project};

const BRANCH: &str = "public/tracks/4.1";

fn project() -> Project {
    Project::new(TRACK).with_branches()
}

#[test]
fn three_lines_give_a_branch_its_own_channel_from_the_same_recipes() {
    let project = project();
    let report = project.nw(0, "publish --json --date 2026-06-01").json();
    assert_eq!(report["tracks"][0]["name"], "4.1");
    assert_eq!(project.latest_in("public"), "Main");
    assert_eq!(project.latest_in(BRANCH), "Cut");
    for (folder, own, other) in [("public", "4.2", "4.1"), (BRANCH, "4.1", "4.2")] {
        let page = project.read(&format!("{folder}/simple/pkg/index.html"));
        assert!(page.contains(&format!("pkg-{own}.dev20260601")), "{page}");
        assert!(!page.contains(&format!("pkg-{other}")), "{page}");
    }
    let front = project.read("public/index.html");
    assert!(front.contains(r#"href="tracks/4.1/index.html""#), "{front}");
    assert_links_resolve(&objects_in(&project.root.join("public")), "one night");
    project.nw(0, "verify --deep").prints("track 4.1:");
    // Both were built from one mirror of the repository.
    let mirrors = project.sh("find .nightwheel -name HEAD -not -path '*/logs/*' | wc -l");
    assert_eq!(mirrors.out.trim(), "1");
}

#[test]
fn a_failure_on_either_side_does_not_stop_the_other() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.push("main", "2026-06-02", "Broken");
    project.push("release/4.1", "2026-06-02", "Backport");
    project.nw(1, "publish --date 2026-06-02");
    assert_eq!(project.latest_in(BRANCH), "Backport");

    project.push("main", "2026-06-03", "Mended");
    project.push("release/4.1", "2026-06-03", "Broken");
    project
        .nw(1, "publish --date 2026-06-03")
        .warns("failed on the track `4.1`")
        .warns("nightwheel logs --track 4.1 pkg-any");
    assert_eq!(project.latest_in("public"), "Mended");
    let status = project.nw(0, "status --json").json();
    assert_eq!(status["last_complete"], "2026-06-03");
    assert_eq!(status["tracks"][0]["last_complete"], "2026-06-02");

    // Nor does a track whose ledger cannot be read.
    project.write(&format!("{BRANCH}/ledger.json"), "{");
    project.push("main", "2026-06-04", "Later");
    project.nw(1, "publish --date 2026-06-04").warns("4.1");
    assert_eq!(project.latest_in("public"), "Later");
}

#[test]
fn a_monitor_hears_of_a_track_that_has_gone_stale() {
    let project = project();
    project.nw(0, "publish --track 4.1 --date 2026-06-01");
    project.nw(0, "publish --track main");
    project.nw(1, "status --max-age 48h").prints("track 4.1:");
    project.nw(0, "status --max-age 48h --track main");
}

#[test]
fn options_that_name_a_commit_or_replace_files_reach_one_channel() {
    let project = project();
    project
        .nw(0, "publish --date 2026-06-01 --commit main")
        .warns("only the main channel");
    assert!(!project.exists(BRANCH));
    project.nw(0, "publish --date 2026-06-01 --track 4.1");
    let before = project.fingerprint(BRANCH);
    project.nw(0, "publish --date 2026-06-01 --fix 1");
    project.nw(0, "yank 2026-06-01");
    assert_eq!(project.fingerprint(BRANCH), before);
}

#[test]
fn a_track_is_promoted_downloaded_and_compared_like_any_channel() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.push("release/4.1", "2026-06-02", "Backport");
    project.nw(0, "publish --date 2026-06-02");
    for channel in ["--track 4.1", "--channel public/tracks/4.1"] {
        project
            .nw(0, &format!("diff 2026-06-01 2026-06-02 {channel}"))
            .prints("Backport");
        project
            .nw(0, &format!("download pkg {channel}"))
            .prints("pkg-4.1.dev20260602");
    }
    project.nw(
        0,
        "promote 2026-06-02 --track 4.1 --version 4.1.0 --out dist",
    );
    project
        .sh("unzip -p dist/pkg-4.1.0-py3-none-any.whl pkg.py")
        .prints("Backport");
}

#[test]
fn a_track_has_its_own_retention_schedule_and_recipes() {
    let config = format!(
        "{TRACK}retention = {{ nights = 1, grace = '0s' }}
        [[track]]
        name = 'weekly'
        recipes = 'weekly'
        schedule.cron = '0 2 * * tue'"
    );
    let project = Project::new(&config).with_branches();
    project.write("weekly/docs/recipe.toml", ARCHIVE_RECIPE);
    project.nw(0, "publish --date 2026-06-01..2026-06-03");
    project.nw(0, "prune");
    let nights = |folder: &str| project.sh(&format!("ls {folder}/files | xargs")).out;
    assert_eq!(nights("public"), "2026-06-01 2026-06-02 2026-06-03\n");
    assert_eq!(nights(BRANCH), "2026-06-03\n");
    assert_eq!(nights("public/tracks/weekly"), "2026-06-02\n");
    project
        .sh("ls public/tracks/weekly/latest")
        .prints("docs-")
        .omits("sdk-");
}

#[test]
fn a_notice_names_its_track_and_a_preview_sends_none() {
    let server = WebServer::start(|_, _| response("200 OK", &[], b""));
    let url = server.url();
    let config = format!(
        "{TRACK}[[notify]]\nkind = 'webhook'\nurl = '{url}/hook'\n[[notify]]\nkind = 'ping'\nurl = '{url}/ping'"
    );
    let project = Project::new(&config).with_branches();
    project.nw(0, "publish --date 2026-06-01");
    // A branch that works must not hide from a monitor that the main channel is dead.
    assert_eq!(server.requests_with("/ping").len(), 1);

    project.push("release/4.1", "2026-06-02", "Broken");
    project.nw(1, "publish --date 2026-06-02");
    project.propose(7, "Broken");
    project.nw(1, &preview(7));
    let notices = server.requests_with("/hook");
    assert_eq!(notices.len(), 1);
    let notice: Value = serde_json::from_slice(&notices[0].body).unwrap();
    assert_eq!(notice["track"], "4.1");
    assert_eq!(server.requests_with("/ping").len(), 2);
}

#[test]
fn taking_a_track_out_of_the_config_deletes_nothing() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    let before = project.fingerprint(BRANCH);
    project.replace("publish.toml", TRACK, "");
    project.nw(0, "publish --date 2026-06-02");
    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    project.nw(0, "status").prints("other tracks");
    project
        .nw(2, "publish --track 4.1")
        .warns("does not say what the track `4.1` is built from");
    project
        .nw(2, "publish --track 4.1 --commit main --expires 1d")
        .warns("is not a preview");
    assert_eq!(project.fingerprint(BRANCH), before);
    assert!(project.read("public/index.html").contains("tracks/4.1/"));

    // Only this asks for its end.
    project.nw(0, "settings --track 4.1 --expires 0s");
    project.nw(0, "prune").prints("4.1");
    assert!(!project.exists(BRANCH));
    assert_links_resolve(&objects_in(&project.root.join("public")), "it has ended");
}

#[test]
fn a_track_that_is_back_in_the_config_is_not_deleted_and_its_expiry_can_be_called_off() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.replace("publish.toml", TRACK, "");
    project
        .nw(0, "settings --track 4.1 --expires 0s")
        .prints("even releases");
    project.append("publish.toml", TRACK);
    project.nw(1, "prune").warns("--unset expires");
    project.nw(0, "settings --track 4.1 --unset expires");
    project.nw(0, "publish --date 2026-06-02");
    project.replace("publish.toml", TRACK, "");
    project.nw(0, "prune");
    project
        .nw(0, "verify --deep --track 4.1")
        .prints("2 nights");
    assert!(project.read("public/index.html").contains("tracks/4.1/"));
}

#[test]
fn tools_a_new_track_of_a_signed_channel_needs_the_key() {
    need!("minisign");
    let project = project();
    project.sh("minisign -GW -p key.pub -s key; NIGHTWHEEL_SIGNING_KEY=key nightwheel publish --track main");
    project
        .nw(2, "publish --track 4.1")
        .warns("does not have that key");
    assert!(!project.exists(BRANCH));
    project.sh("NIGHTWHEEL_SIGNING_KEY=key nightwheel publish; nightwheel verify --key key.pub");
}

#[test]
fn a_track_expects_its_own_uploads() {
    let project = Project::with_config(
        "store.url = 'public'
        expect = [{ project = ['app', 'new'] }]
        track = [{ name = 'old', expect = [{ project = 'app' }] }, { name = 'same' }]",
    );
    project.wheel("app-1.0-py3-none-any.whl", "", "");
    project.nw(0, "upload --track old app-*").omits("missing");
    project
        .nw(0, "upload --track same app-*")
        .prints("`new` is missing");
}

#[test]
fn a_mirror_takes_each_track_from_the_track_of_that_name() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    let mirror = Project::new("[[track]]\nname = '4.1'");
    let import = format!("import {}/public", project.root.display());
    mirror.nw(0, &import).warns("also has the tracks `4.1`");
    mirror.nw(0, &format!("{import} --track 4.1"));
    assert_eq!(mirror.latest_in("public"), "Main");
    assert_eq!(mirror.latest_in(BRANCH), "Cut");
}

#[test]
fn the_main_channel_adopts_nothing_from_the_folder_of_a_track() {
    let project = Project::new("[[track]]\nname = 'old'");
    project.wheel("lib-1.0.dev20260601-py3-none-any.whl", "", "");
    project.wheel("lib-0.9.dev20260601-py3-none-any.whl", "", "");
    project.sh("mkdir -p public/tracks/old; mv lib-1* public; mv lib-0* public/tracks/old");
    project.nw(0, "import --in-place");
    project.nw(0, "import --in-place --track old");
    project
        .sh("cat public/simple/lib/index.html")
        .prints("lib-1.0")
        .omits("lib-0.9");
    project
        .sh("cat public/tracks/old/simple/lib/index.html")
        .prints("lib-0.9");
}

#[test]
fn a_name_that_is_unknown_or_unfit_is_refused_and_nothing_is_written() {
    let project = project();
    for (arguments, message) in [
        ("publish --track 4.2", "the channel has `4.1`"),
        (
            "upload repo --track 4.2 --name a --version 1",
            "--expires 14d",
        ),
        ("publish --track ../x --expires 1d", "--track"),
        ("publish --track files --expires 1d", "--track"),
        ("publish --expires 1d", "main channel cannot expire"),
        ("publish --track 4.1 --expires 1d", "cannot expire"),
    ] {
        project.nw(2, arguments).warns(message);
    }
    assert_eq!(project.fingerprint("public"), "");

    let config = project.read("publish.toml");
    for (table, message) in [
        ("name = 'MAIN'", "the name of the main channel"),
        ("name = '4.1'", "two tracks are named"),
        ("name = 'a'\nbranch = ' '", "the branch has no name"),
        ("name = 'a'\nbrunch = 'b'", "branch"),
    ] {
        project.write("publish.toml", format!("{config}\n[[track]]\n{table}"));
        project.nw(2, "plan").warns(message);
    }
}

#[test]
fn a_track_with_no_branch_only_takes_uploads() {
    let project = Project::new("[[track]]\nname = 'lts'").recipe("docs", ARCHIVE_RECIPE);
    project.nw(0, "publish --date 2026-06-01");
    assert!(!project.exists("public/tracks"));
    project.wheel("p-1.0-py3-none-any.whl", "", "");
    project.nw(0, "upload --track LTS --date 2026-06-01 p-1.0-*");
    assert!(project.exists("public/tracks/lts/simple/p/index.html"));
    assert!(!project.exists("public/simple/p"));
    let status = project.json("public/status.json");
    assert_eq!(status["tracks"], json!([{ "name": "lts" }]));
}

#[test]
fn recover_finds_the_tracks_and_the_previews_again() {
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.propose(7, "Proposal");
    project.nw(0, &preview(7));
    project.replace("publish.toml", TRACK, "");
    project.sh("rm public/tracks/4.1/ledger.json");
    project.nw(0, "recover --track 4.1");
    project.sh("rm public/ledger.json");
    project.write("public/tracks/previews.json", "{");
    project.nw(1, &preview(8)).warns("recover --track main");
    project.nw(0, "recover");
    project
        .nw(0, "status")
        .prints("preview pr-7")
        .prints("shows: 4.1");
    project.nw(0, "verify --deep --track 4.1");
}

#[test]
fn tools_serve_has_each_track_and_hides_what_it_hides_of_the_main_channel() {
    need!("pip", "uv", "curl");
    let project = project();
    project.nw(0, "publish --date 2026-06-01");
    project.write(&format!("{BRANCH}/staging/secret"), "");
    let server = project.serve("");
    let url = &server.url;
    assert_eq!(project.installed_from(&format!("{url}/simple")), "Main");
    let branch = format!("{url}/tracks/4.1");
    assert_eq!(project.installed_from(&format!("{branch}/simple")), "Cut");
    project
        .nw(0, &format!("download pkg --channel {url} --track 4.1"))
        .prints("pkg-4.1.dev");
    for path in ["4.1/staging/secret", "4.1/STAGING/secret", "none/simple/"] {
        project
            .sh(&format!(
                "curl -so /dev/null -w '%{{http_code}}' {url}/tracks/{path}"
            ))
            .prints("404");
    }
}

#[test]
fn tools_the_policy_for_readers_opens_a_track_but_not_its_staged_files() {
    need!("minio", "curl", "pip", "uv");
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, TRACK).with_branches();
    let elsewhere = Project::empty();
    elsewhere.nw(0, "init --store s3://nightly/ch");
    let policy = elsewhere.read("policy-for-readers.json");
    minio.request("PUT", "?policy=", &policy).exits(0);
    project.nw(0, "publish --date 2026-06-01");
    let branch = format!("{}/tracks/4.1", minio.url());
    assert_eq!(project.installed_from(&format!("{branch}/simple")), "Cut");
    project.nw(0, &format!("verify --deep {branch}"));

    minio
        .request("PUT", "/ch/tracks/4.1/staging/a", "a")
        .exits(0);
    project
        .sh(&format!(
            "curl -so /dev/null -w '%{{http_code}}' {branch}/staging/a"
        ))
        .prints("403");
}

#[test]
fn a_track_does_not_reuse_a_build_of_the_main_channel() {
    let counting = recipe().replace("mkdir out", "mkdir out; echo >>ROOT/builds");
    let project = project().recipe("pkg", &counting);
    project.replace("publish.toml", "release/4.1", "main");
    project.nw(0, "publish --date 2026-06-01..2026-06-02");
    assert_eq!(project.count_lines("builds"), 2);
    project.sh("rm -r public/files public/records");
    project.nw(0, "verify --deep --track 4.1");
}
