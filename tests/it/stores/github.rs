//! A store on GitHub, as its users and the repository's other owners see it.

use crate::support::fake_github::{FakeGitHub, READ_ONLY_TOKEN};
use crate::support::gitea::Gitea;
use crate::support::invariants::assert_links_resolve;
use crate::support::wheels::{Member, with_dist_info, zip};
use crate::support::{PURE_WHEEL, Project};

const WHEEL: &str = "p-1-py3-none-any.whl";

/// Makes all that nightwheel has written or unlisted seem years old.
fn let_years_pass(github: &FakeGitHub) {
    github.edit_branch(
        r#"
        find nightly -path '*/records/objects/*.json' -exec sed -i -E 's/": "20[0-9]{2}-/": "2020-/' {} +
        sed -i -E 's/"unlisted": "20[0-9]{2}-/"unlisted": "2020-/' nightly/ledger.json
        "#,
    );
}

#[track_caller]
fn assert_sound(github: &FakeGitHub, project: &Project) {
    assert_links_resolve(&github.objects(), "on the branch");
    for channel in [String::new(), github.public_url()] {
        let verdict = project
            .nw(0, &format!("verify --deep --json {channel}"))
            .json();
        let mut problems = verdict["problems"].as_array().unwrap().iter();
        let is_gap = |it: &serde_json::Value| {
            it["message"]
                .as_str()
                .unwrap()
                .starts_with("is not complete")
        };
        assert!(problems.all(is_gap), "{channel}: {verdict}");
    }
}

#[test]
fn tools_pip_and_uv_install_what_two_pushes_and_ten_requests_have_published() {
    need!("gitea", "pip", "uv", "curl");
    let github = FakeGitHub::start();
    let project = github.project("[[alias]]\npath = 'wheels.html'\nform = 'links'");
    project.wheel(WHEEL, "", "");
    // A wheel of this size also gets a summary.
    let mut noise = vec![0; 3 << 20];
    fastrand::fill(&mut noise);
    let members = with_dist_info(
        "big-1-py3-none-any.whl",
        vec![Member::new("big/noise", noise)],
        "",
    );
    project.write("big-1-py3-none-any.whl", zip(&members));
    for upload in ["06-01 big-1-*", "06-01 p-1-*", "06-02 p-1-*"] {
        let (pushes, requests) = github.cost_of(|| {
            let output = project.nw(0, &format!("upload --variant cpu --date 2026-{upload}"));
            assert!(!output.err.contains("warning"), "{output}");
        });
        assert!(
            pushes <= 2 && requests <= 10,
            "{upload}: {pushes} pushes, {requests} requests"
        );
    }

    let url = github.public_url();
    let name = "p-1.dev20260602+cpu-py3-none-any.whl";
    assert!(
        github
            .assets()
            .contains(&format!("nightly-2026-06-02/{name}"))
    );
    assert!(github.releases().iter().all(|it| it["prerelease"] == true));
    project
        .sh(&format!(
            "pip install --target a --index-url {url}/simple/ p"
        ))
        .prints(&format!("{}.metadata", name.replace('+', "%2B")))
        .prints("Successfully installed p-1.dev20260602+cpu");
    project.sh(&format!(
        "uv pip install --target b --no-index --find-links {url}/wheels.html big; ls b/big/noise"
    ));
    project.sh(&format!(
        "cd $(mktemp -dp .); unset GITHUB_TOKEN; nightwheel download p --channel {url}; ls {name}"
    ));
    project.nw(0, &format!("diff 2026-06-01 2026-06-02 --channel {url}"));
    assert_sound(&github, &project);

    let mirror = Project::new("");
    mirror.nw(0, &format!("import {url}"));
    assert_eq!(mirror.nw(0, "verify --deep --json").json()["files"], 3);
    mirror.sh("! grep -r releases/download public/simple public/index.html");

    // An archive has no copy at a fixed address, and its pointer leads to the asset.
    project.sh("mkdir sdk; echo header >sdk/sdk.h; nightwheel upload sdk --name sdk --version 1");
    project
        .sh(&format!(
            r#"curl -sfL $(curl -sf {url}/latest/sdk-any.json | grep -o 'http[^"]*') | tar tz"#
        ))
        .prints("sdk.h");
    project
        .sh(&format!("curl -sf {url}/"))
        .omits("always the newest")
        .prints("/releases/download/nightly-");
    assert_sound(&github, &project);

    // The branch is nightwheel's own, so it does not grow, and no tag keeps an old state alive.
    assert_eq!(github.git("rev-list --count gh-pages"), "2");
    assert_eq!(
        github.git("rev-list --tags"),
        github.git("rev-parse gh-pages~")
    );
    assert_eq!(
        github.git("ls-tree --name-only gh-pages"),
        ".nojekyll\nnightly"
    );
    assert_eq!(github.git("tag --merged main"), "");
}

#[test]
fn tools_gitea_itself_holds_a_channel_although_it_takes_two_assets_of_one_name() {
    need!("gitea");
    let gitea = Gitea::start();
    let project = Project::with_config(&format!(
        "[store]\nurl = 'github://acme/lib'\nendpoint = 'http://127.0.0.1:{}/api/v1'",
        gitea.port
    ));
    let nightwheel = format!("env GITHUB_TOKEN={} nightwheel", gitea.token);
    for index in 0..4 {
        project.wheel(WHEEL, &format!("BUILD = {index}"), "");
        project.sh(&format!("mkdir {index}; mv {WHEEL} {index}"));
    }
    let upload = |index| project.spawn(&format!("{nightwheel} upload --force {index}/{WHEEL}"));
    for mut uploader in Vec::from_iter((0..4).map(upload)) {
        assert_eq!(uploader.wait(), Some(0), "{}", project.read("log"));
    }
    assert!(!project.read("log").contains("Pages"));
    let verdict = project
        .sh(&format!("{nightwheel} verify --deep --json"))
        .json();
    assert_eq!(verdict["files"], 4);
    project.sh(&format!(
        "{nightwheel} remove '*-1-py3*' --only-named --reason leak; {nightwheel} verify --deep"
    ));
}

#[test]
fn tools_a_projects_own_site_tags_and_releases_are_left_as_they_are() {
    need!("gitea");
    let github = FakeGitHub::start();
    let project = github.project("");
    project.wheel(WHEEL, "", "");
    // The branch was made from the code, and an older script has used the names of two nights.
    project.sh(&format!("git clone -q {} code; cd code; git tag nightly-2026-06-01; git push -q --tags origin main:gh-pages", github.git_url()));
    let theirs =
        r#"{ "tag_name": "nightly-2026-06-02", "target_commitish": "main", "body": "Ours" }"#;
    assert_eq!(
        github
            .gitea()
            .api("POST", "/repos/acme/lib/releases", theirs)
            .0,
        201
    );

    project.nw(0, "upload --date 2026-06-01 p-1-*");
    github.edit_branch("mkdir _layouts; echo docs >index.md; echo docs >_layouts/page.html");
    let of_the_site = github.git("rev-parse gh-pages");
    project.nw(0, "upload --date 2026-06-02 p-1-*");
    project.nw(0, "remove *20260602* --only-named --reason test");

    github.git(&format!("merge-base --is-ancestor {of_the_site} gh-pages"));
    assert_eq!(
        github.git("ls-tree --name-only gh-pages"),
        "README.md\n_layouts\nindex.md\nnightly"
    );
    assert_eq!(
        github.git("tag --merged main"),
        "nightly-2026-06-01\nnightly-2026-06-02"
    );
    let name = "nightly-2026-06-01.2/p-1.dev20260601-py3-none-any.whl";
    assert_eq!(
        github.assets(),
        [name.to_owned(), format!("{name}.metadata")]
    );
    assert!(github.releases().iter().any(|it| it["body"] == "Ours"));
    assert_sound(&github, &project);

    // Most tools that deploy a site delete whatever else is on the branch.
    github.edit_branch("rm -r nightly");
    project
        .nw(2, "upload p-1-*")
        .warns("its files are gone from the branch");
    project.nw(2, "recover").warns("bring `nightly/` back");
    github.edit_branch("git checkout HEAD~ nightly");
    project.nw(0, "upload p-1-*");
    assert_sound(&github, &project);
}

#[test]
fn tools_retention_removal_recovery_signing_and_tracks_work_as_in_a_bucket() {
    need!("gitea", "minisign", "uv");
    let github = FakeGitHub::start();
    let project = github.project("[retention]\nnights = 1\ngrace = '0s'\n[[track]]\nname = 'next'");
    project.wheel(WHEEL, "", "");
    project.sh("minisign -G -W -p public.key -s secret.key");
    let signed = |arguments: &str| {
        project.sh(&format!(
            r#"NIGHTWHEEL_SIGNING_KEY="$(cat secret.key)" nightwheel {arguments}"#
        ))
    };
    let has_release = |tag: &str| github.git("tag").lines().any(|it| it == tag);
    for options in [
        "--date 2026-06-01",
        "--date 2026-06-02",
        "--date 2026-06-03 --track next",
        "--date 2026-06-04 --track pr-7 --expires 0s",
    ] {
        signed(&format!("upload {options} p-1-*"));
    }
    let url = github.public_url();
    project.nw(0, &format!("verify --deep --key public.key {url}"));
    project
        .sh(&format!(
            "uv pip install --target site --index-url {url}/tracks/next/simple/ p"
        ))
        .warns("p==1.dev20260603");

    // Pages may serve the old pages for a while, so the files outlast them even with no grace period.
    signed("prune")
        .prints("deleted after 20m")
        .prints("their pages were deleted: pr-7");
    assert_eq!(
        github.git("ls-tree --name-only gh-pages:nightly/tracks/pr-7"),
        "files\nindex.html\nrecords"
    );
    signed("prune");
    assert!(has_release("nightly-2026-06-01") && has_release("nightly-tracks-pr-7-2026-06-04"));

    github.edit_branch("rm nightly/ledger.json");
    project.nw(1, "status").warns("nightwheel recover");
    signed("recover");
    project.nw(0, &format!("verify --deep --key public.key {url}"));

    // The ledger of a signed channel cannot be aged by hand.
    let project = github.project("[retention]\nnights = 1\ngrace = '0s'");
    project.replace("publish.toml", "lib/nightly'", "lib/other'");
    project.wheel(WHEEL, "", "");
    project.write("build.log", "leaked-password");
    project.sh(
        "for day in 1 2; do nightwheel upload --date 2026-06-0$day p-1-*; done; nightwheel prune",
    );
    assert!(has_release("other-2026-06-01"));
    github.edit_branch(
        r#"sed -i -E 's/"unlisted": "20[0-9]{2}-/"unlisted": "2020-/' other/ledger.json"#,
    );
    project.nw(0, "prune");
    assert!(!has_release("other-2026-06-01") && has_release("other-2026-06-02"));
    project.nw(0, "verify --deep");

    github.edit_branch(
        r#"sed -i -E 's/": "20[0-9]{2}-/": "2020-/' nightly/tracks/pr-7/records/objects/*"#,
    );
    let project = github.project("");
    project.nw(0, "prune --track pr-7");
    assert!(!has_release("nightly-tracks-pr-7-2026-06-04"));
    assert_eq!(
        github.git("ls-tree --name-only gh-pages:nightly/tracks"),
        "next\npreviews.json"
    );
}

#[test]
fn tools_a_build_that_is_not_published_is_nowhere_in_the_repository() {
    need!("gitea");
    let github = FakeGitHub::start();
    let recipe = |test: &str| {
        format!(
            r#"
            version = "1"
            matrix.platform = "any"
            build.run = "test -z ${{GITHUB_TOKEN:-}}${{COPY:-}}; echo built >>ROOT/ran; mkdir out; touch out/a.py"
            test = [{{ run = "{test}" }}]
            {PURE_WHEEL}
            "#
        )
    };
    let project = github.project("").recipe("p", &recipe("ls ROOT/fixed"));
    project
        .try_sh("COPY=$GITHUB_TOKEN nightwheel publish")
        .exits(1);
    assert!(
        github.assets().iter().all(|it| it.contains(".log")),
        "{:?}",
        github.assets()
    );
    assert!(
        !github
            .git("ls-tree -r --name-only gh-pages")
            .contains("staging")
    );
    project.nw(0, "logs p-any").prints("No such file");

    project.write("fixed", "");
    project.nw(0, "publish");
    assert_eq!(project.count_lines("ran"), 1);
    assert_sound(&github, &project);

    project
        .nw(0, "remove '*.whl' --log '*' --reason leak")
        .prints("20 minutes");
    assert!(github.assets().is_empty(), "{:?}", github.assets());
    let_years_pass(&github);
    project.nw(0, "prune");
    assert_sound(&github, &project);
}

#[test]
fn tools_what_github_cannot_hold_is_refused_before_anything_is_written() {
    need!("gitea");
    let github = FakeGitHub::start();
    let project = github.project("");
    project.wheel(WHEEL, "", "");
    project.wheel("e-1!2-py3-none-any.whl", "", "");
    project
        .nw(2, "upload p-1-* e-*")
        .warns("GitHub would rename `e-1!2.dev");
    project
        .nw(2, "upload --symbols p-1-*")
        .warns("cannot hold debug files");
    for (token, message) in [
        ("", "`GITHUB_TOKEN` is not set"),
        ("wrong", "Bad credentials"),
        (READ_ONLY_TOKEN, "contents: write"),
    ] {
        for command in ["check", "upload p-1-*"] {
            project
                .try_sh(&format!("GITHUB_TOKEN={token} nightwheel {command}"))
                .exits(2)
                .warns(message);
        }
    }
    for (config, message) in [
        ("branch = 'main'", "default branch"),
        ("branch = 'a..b'", "not a plain name"),
        (
            "[[alias]]\npath = 'sdk.zip'\nform = 'latest'\nproject = 'sdk'",
            "fixed address",
        ),
        ("[[alias]]\npath = 'json'\nform = 'json'", "content type"),
        ("[[alias]]\npath = 'whl/_old'", "Jekyll"),
    ] {
        github
            .project(config)
            .nw(2, &format!("upload {}/{WHEEL}", project.root.display()))
            .warns(message);
    }
    for (recipe, message) in [
        (
            "version = '1'\n[[archive]]\ndir = '.'\nsymbols = true",
            "cannot hold debug files",
        ),
        (
            &format!(
                "[[fetch]]\nname = 'a'\nurl = 'http://127.0.0.1:9/a.zip'\nsha256 = '{:064}'\nmirror = true",
                0
            ),
            "download cache",
        ),
    ] {
        github
            .project("")
            .recipe("p", recipe)
            .nw(2, "publish")
            .warns(message);
    }
    github.settings().has_immutable_releases = true;
    project.nw(2, "check").warns("releases are immutable");
    let edit = |change: &str| {
        assert_eq!(
            github.gitea().api("PATCH", "/repos/acme/lib", change).0,
            200
        );
    };
    edit(r#"{ "private": true }"#);
    project
        .nw(2, "upload p-1-*")
        .warns("the repository is private");
    edit(r#"{ "private": false }"#);
    project.replace("publish.toml", "acme/lib", "acme/other");
    project
        .nw(2, "upload p-1-*")
        .warns("there is no repository at");
    assert_eq!(
        github.git("for-each-ref --format=%(refname)"),
        "refs/heads/main"
    );

    // Only the first release shows this to a token that is not an administrator's.
    project.replace("publish.toml", "acme/other", "acme/lib");
    project
        .nw(2, "upload p-1-*")
        .warns("releases are immutable");
    assert_eq!(github.git("tag"), "");
    github.settings().has_immutable_releases = false;
    github.settings().has_pages = false;
    project
        .nw(0, "upload p-1-*")
        .warns("/acme/lib/settings/pages");
}
