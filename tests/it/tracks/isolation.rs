//! What a stranger's code in a preview can reach.

use super::fixtures::{TRACK, preview, recipe};
use crate::support::Project;

#[test]
fn a_preview_inherits_no_secret_and_nothing_that_leads_to_one() {
    let spy = recipe().replace("mkdir out", "mkdir out; env >ROOT/seen");
    let project = Project::with_config("secrets = ['LICENCE']\nstore.url = 'public'")
        .with_branches()
        .recipe("pkg", &spy);
    let withheld = [
        "LICENCE=on",
        "DEPLOY_TOKEN=tok-0123456789",
        "ODD_NAME=q8Zr2mX7vLp4Tn6Ks9Wd",
        "PIP_EXTRA_INDEX_URL=http://me:hunter22@127.0.0.1:9/simple",
        "SSH_AUTH_SOCK=/agent",
        "AWS_SHARED_CREDENTIALS_FILE=/credentials",
        "GITHUB_ENV=/github",
        "CCACHE_DIR=/shared",
        "HOME=/users-home",
    ];
    let variables = format!("MAKEFLAGS=-j4 {}", withheld.join(" "));
    project.sh(&format!("{variables} nightwheel publish"));
    let seen = project.read("seen");
    assert!(seen.contains("LICENCE=on\n") && seen.contains("CCACHE_DIR=/shared\n"));

    project.propose(7, "Proposal");
    project.sh(&format!("{variables} nightwheel {}", preview(7)));
    let seen = project.read("seen");
    for variable in withheld {
        assert!(!seen.lines().any(|it| it == variable), "{variable}\n{seen}");
    }
    assert!(!seen.contains("testsecret"), "{seen}");
    assert!(seen.contains("MAKEFLAGS=-j4\n"), "{seen}");
}

#[test]
fn a_preview_shares_no_cache_with_any_other_channel() {
    let step = r#"
        mkdir out
        for cache in $CACHE_DIR $HOME/.cache/tool $(git rev-parse --path-format=absolute --git-common-dir); do
            mkdir -p $cache
            if [ "$(cat subject)" = Poison ]; then touch $cache/poison; else test ! -e $cache/poison; fi
        done
    "#;
    let project = Project::new(TRACK)
        .with_branches()
        .recipe("pkg", &recipe().replace("mkdir out", step));
    let run = |arguments: &str| project.sh(&format!("HOME=$PWD/home nightwheel {arguments}"));
    run("publish --date 2026-06-01");
    let commit = project.propose(7, "Poison");
    run(&preview(7));
    let poisoned = project.sh("find . -name poison").out;
    assert!(poisoned.lines().count() >= 2, "{poisoned}");
    assert!(
        poisoned
            .lines()
            .all(|it| it.starts_with("./.nightwheel/previews/pr-7/")),
        "{poisoned}"
    );

    project.propose(8, "Harmless");
    run(&preview(8));
    project.push("release/4.1", "2026-06-02", "Backport");
    project.push("main", "2026-06-02", "Later");
    run("publish --date 2026-06-02");

    // Once the same commit is merged, the nightly builds it itself.
    project.sh(&format!("git -C repo reset -q --hard {commit}"));
    let report = run("publish --json --track main --date 2026-06-03").json();
    assert_eq!(report["jobs"][0]["outcome"], "ok");
}

#[test]
fn a_pull_request_cannot_have_another_repository_fetched_as_a_submodule() {
    let project = Project::new("").with_branches();
    project.replace(
        "recipes/pkg/recipe.toml",
        "source.git",
        "source.submodules = true\nsource.git",
    );
    project.write("private/secret", "");
    project.commit("private", "2026-05-01T00:00:00Z", "Private");
    project.sh("cd repo; git -c protocol.file.allow=always submodule -q add ../private stolen");
    project.propose(7, "Proposal");
    project
        .nw(1, &preview(7))
        .warns("the submodule `stolen` is not one of the recipe's branch");
    assert_eq!(project.sh("find .nightwheel -name secret").out, "");
}
