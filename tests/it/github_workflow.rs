//! The GitHub Actions workflow that `init --github` writes, with each job in its own folder.

use serde_json::Value;

use crate::support::minio::Minio;
use crate::support::{Output, PURE_WHEEL, Project};

/// Runs a step of the workflow in a new folder, as a new machine would.
fn run_step(project: &Project, folder: &str, variables: &str, step: &str) -> Output {
    project.try_sh(&format!(
        r"
        mkdir {folder}
        cp -r publish.toml recipes {folder}
        cd {folder}
        export GITHUB_ACTIONS=true GITHUB_OUTPUT=../output GITHUB_STEP_SUMMARY=../summary
        export {variables}
        {step}
        "
    ))
}

#[test]
fn the_workflows_commands_publish_the_same_night_as_one_publish() {
    need!("minio", "curl", "actionlint");
    let recipe = format!(
        r#"
        version = "1"
        source.git = "ROOT/repo"
        matrix.variant = ["a", "b", "bad", "lost"]
        build.run = "test $VARIANT != bad; mkdir out; cp v out"
        {PURE_WHEEL}
        "#
    );
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "").recipe("p", &recipe);
    project.write("repo/v", "1");
    project.commit("repo", "2026-06-01T00:00:00Z", "One");
    project.sh("git init -q; nightwheel init --github; actionlint");
    let in_folder = project
        .read("publish.toml")
        .replace("s3://nightly/ch", "public");
    project.write("one.toml", in_folder);
    project.nw(1, "--config one.toml publish");

    let workflow = project.read(".github/workflows/nightly.yml");
    let steps: Vec<_> = workflow
        .lines()
        .filter_map(|line| line.trim().strip_prefix("run: "))
        .filter(|line| line.contains("nightwheel "))
        .collect();
    let [plan, build, close] = steps[..] else {
        panic!("expected three steps: {steps:?}")
    };

    run_step(&project, "plan", "NIGHTLY_DATE=", plan).exits(0);
    // A commit that arrives after the plan is not part of the night.
    project.sh("echo 2 >repo/v; git -C repo commit -qam Two");
    let output = project.read("output");
    let matrix: Value = serde_json::from_str(output.strip_prefix("matrix=").unwrap()).unwrap();
    // The fourth job, `lost`, never starts.
    let jobs = &matrix["include"].as_array().unwrap()[..3];
    std::thread::scope(|scope| {
        for job in jobs {
            scope.spawn(|| {
                let id = job["id"].as_str().unwrap();
                let variables = format!(
                    "JOB={id} NIGHTLY_DATE={} COMMITS={} LABELS={}",
                    job["date"], job["commits"], job["labels"]
                );
                run_step(&project, id, &variables, build).exits(i32::from(id.ends_with("bad")));
            });
        }
    });
    run_step(&project, "close", "GITHUB_ACTIONS", close)
        .exits(1)
        .warns("-lost::it never reported")
        .warns("::error title=p-linux-x86_64-bad::");
    let summary = project.read("summary");
    assert!(
        summary.contains("| p-linux-x86_64-bad | failed |"),
        "{summary}"
    );

    project.nw(0, "publish --job '*lost'");
    let sums = format!("{}/nights/{}/SHA256SUMS", minio.url(), jobs[0]["date"]);
    assert_eq!(
        project.sh(&format!("curl -sf {sums} | sort")).out,
        project.sh("sort public/nights/*/SHA256SUMS").out
    );
}
