//! A store on GitHub under races, crashes, half-finished uploads and rate limits.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::Project;
use crate::support::fake_github::{FakeGitHub, answer};
use crate::support::invariants::assert_links_resolve;
use crate::support::web::Request;

fn verified_files(project: &Project) -> u64 {
    let verdict = project.nw(0, "verify --deep --json").json();
    assert_eq!(verdict["problems"], json!([]));
    verdict["files"].as_u64().unwrap()
}

/// Whether the request may change the repository.
fn is_write(request: &Request) -> bool {
    request.method() != "GET" && !request.target().contains("git-upload-pack")
}

#[test]
fn tools_uploaders_at_once_lose_nothing_even_if_a_release_fills_up() {
    need!("gitea");
    let github = FakeGitHub::start();
    github.settings().max_assets = 15;
    let project = github.project("");
    let upload = |minor: u64| {
        project.wheel(&format!("p-1.{minor}-py3-none-any.whl"), "", "");
        project.spawn(&format!(
            "nightwheel upload --variant v{} p-1.{minor}-*",
            minor % 3
        ))
    };
    for mut uploader in Vec::from_iter((0..16).map(upload)) {
        assert_eq!(uploader.wait(), Some(0), "{}", project.read("log"));
    }
    assert_eq!(verified_files(&project), 16);
    assert_eq!(github.releases().len(), 3);
    project.nw(0, &format!("verify --deep {}", github.public_url()));

    // Installers fail if a page promises metadata that is not beside its wheel.
    let objects = github.objects();
    for page in objects
        .iter()
        .filter(|(key, _)| key.as_str().ends_with("simple/p/"))
    {
        for line in str::from_utf8(&page.1.bytes).unwrap().lines() {
            if line.contains("data-core-metadata") {
                let link = line.split(['"', '#']).nth(1).unwrap().replace("%2B", "+");
                assert!(
                    objects.contains_key(&format!("{}.metadata", &link[1..]).parse().unwrap()),
                    "{line}"
                );
            }
        }
    }
}

#[test]
fn tools_an_upload_survives_a_kill_or_a_lost_response_at_each_write() {
    need!("gitea");
    let github = FakeGitHub::start();
    let project = github.project("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    let mut nights = 0;
    for is_killed in [false, true] {
        // A push, a release, two assets, another push and the site's build.
        for fatal in 0..6 {
            nights += 1;
            let upload = format!("nightwheel upload --date 2026-06-{nights:02} p-1-*");
            let (writes, root) = (AtomicUsize::new(0), project.root.clone());
            github.set_hook(move |request, serve| {
                let response = serve();
                if !is_write(request) || writes.fetch_add(1, Ordering::SeqCst) != fatal {
                    return response;
                }
                if is_killed {
                    crate::support::kill_process_of(&root.join("pid"));
                }
                Vec::new()
            });
            let output = project.try_sh(&format!("echo $$ >pid; TMPDIR=$PWD exec {upload}"));
            github.clear_hook();
            assert_eq!(
                output.code,
                if is_killed { -1 } else { 0 },
                "write {fatal}: {output}"
            );
            assert_links_resolve(&github.objects(), &format!("after write {fatal}"));
            project.sh(&format!(
                "TMPDIR=$PWD {upload}; ! ls -d nightwheel-branch-*"
            ));
            // What the killed run has uploaded is used, and not uploaded a second time.
            assert_eq!(github.assets().len(), 2 * nights, "write {fatal}");
            project.sh(&format!(
                "curl -sf {}/nights/2026-06-{nights:02}/",
                github.public_url()
            ));
        }
    }
    assert_eq!(verified_files(&project), 12);
}

#[test]
fn tools_half_finished_uploads_lost_assets_and_rate_limits_are_got_over() {
    need!("gitea");
    let github = FakeGitHub::start();
    let project = github.project("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    github.settings().broken_uploads = 2;
    project.nw(0, "upload --date 2026-06-01 p-1-*");
    assert_eq!(github.assets().len(), 2);

    // Someone deletes the release, which leaves its tag.
    let delete = |path: String| {
        assert_eq!(
            github
                .gitea()
                .api("DELETE", &format!("/repos/acme/lib/releases/{path}"), "")
                .0,
            204
        );
    };
    let before = github.assets();
    delete(github.releases()[0]["id"].to_string());
    project.nw(1, "verify").prints("is missing");
    project.nw(0, "upload --date 2026-06-01 p-1-*");
    assert_eq!(github.assets(), before);
    let release = &github.releases()[0];
    let assets = release["assets"].as_array().unwrap();
    let metadata = assets
        .iter()
        .find(|it| it["name"].as_str().unwrap().ends_with("metadata"));
    delete(format!(
        "{}/assets/{}",
        release["id"],
        metadata.unwrap()["id"]
    ));
    project.nw(0, "recover");
    assert_eq!(github.assets(), before);

    // Someone puts a release of their own in its place, so the wheel gets another URL.
    delete(release["id"].to_string());
    github.gitea().api(
        "POST",
        "/repos/acme/lib/releases",
        r#"{ "tag_name": "nightly-2026-06-01" }"#,
    );
    project.nw(0, "upload --date 2026-06-01 p-1-*");
    assert_links_resolve(&github.objects(), "in another release");
    assert_eq!(verified_files(&project), 1);

    // First the hourly limit is used up, and then a secondary one is reached. A request that comes too early is an error.
    let (limits, not_before) = (AtomicUsize::new(0), Mutex::new(Instant::now()));
    github.set_hook(move |request, serve| {
        if !request.target().starts_with("/api/") {
            return serve();
        }
        if Instant::now() < *not_before.lock() {
            return answer(401, &[], &json!({ "message": "Banned" }));
        }
        let now = chrono::Utc::now();
        let headers = match limits.fetch_add(1, Ordering::SeqCst) {
            0 => vec![
                "x-ratelimit-remaining: 0".to_owned(),
                format!("x-ratelimit-reset: {}", now.timestamp() + 2),
                format!("date: {}", now.to_rfc2822()),
            ],
            3 => vec!["retry-after: 2".to_owned()],
            _ => return serve(),
        };
        *not_before.lock() = Instant::now() + Duration::from_secs(2);
        answer(
            403,
            &Vec::from_iter(headers.iter().map(String::as_str)),
            &json!({ "message": "Too many" }),
        )
    });
    project.nw(0, "upload --date 2026-06-02 p-1-*");
    assert_eq!(verified_files(&project), 2);
}

#[test]
fn tools_prune_deletes_old_assets_that_no_commit_has_listed_and_keeps_the_others() {
    need!("gitea");
    let github = FakeGitHub::start();
    let project = github.project("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.wheel("lost-1-py3-none-any.whl", "", "");
    project.nw(0, "upload p-1-*");
    let listed = github.assets();
    github.set_hook(|request, serve| {
        if request.target().contains("git-receive-pack") {
            answer(403, &[], &json!({}))
        } else {
            serve()
        }
    });
    project.nw(1, "upload lost-1-*");
    github.clear_hook();
    project.nw(0, "prune");
    assert_eq!(github.assets().len(), 4, "the run may still be under way");

    // Every asset seems to be years old.
    github.set_hook(|request, serve| {
        let response = serve();
        if !request.target().starts_with("/api/") {
            return response;
        }
        let year = regex::bytes::Regex::new(r#""created_at":"\d{4}"#).unwrap();
        year.replace_all(&response, &br#""created_at":"2020"#[..])
            .into_owned()
    });
    project.nw(0, "prune").prints("2 leftovers");
    assert_eq!(github.assets(), listed);
}
