//! The GitHub Actions workflow that `init --github` writes, with each job in its own folder.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::minio::Minio;
use crate::support::{ARCHIVE_RECIPE, Output, PURE_WHEEL, Project};

const WORKFLOW: &str = ".github/workflows/nightly.yml";
const BUCKET: &str = "store.url = 's3://nightly'\n";

/// Runs a workflow's steps as GitHub would, each job in a new folder.
struct Run<'a> {
    project: &'a Project,
    workflow: Value,
    /// The outputs of the job `plan`.
    outputs: BTreeMap<String, String>,
}

fn read_workflow(project: &Project) -> Value {
    let to_json = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    project
        .sh(&format!("python -c '{to_json}' <{WORKFLOW}"))
        .json()
}

impl<'a> Run<'a> {
    /// Writes the workflow, and runs its job `plan`.
    fn start(project: &'a Project) -> Self {
        project.sh("git init -q; nightwheel init --github; actionlint");
        let mut run = Self {
            project,
            workflow: read_workflow(project),
            outputs: BTreeMap::new(),
        };
        run.job("plan", &Value::Null).exits(0);
        let outputs = project.read("output");
        let pairs = outputs.lines().map(|line| line.split_once('=').unwrap());
        run.outputs = pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        run
    }

    fn entries(&self, stage: &str) -> Vec<Value> {
        let matrix: Value = serde_json::from_str(&self.outputs[stage]).unwrap();
        matrix["include"].as_array().unwrap().clone()
    }

    fn ids(&self, stage: &str) -> String {
        let entries = self.entries(stage);
        Vec::from_iter(entries.iter().map(|entry| entry["id"].as_str().unwrap())).join(" ")
    }

    /// Runs the entry of this id, in whichever stage has it.
    fn part(&self, id: &str) -> Output {
        let stages = self.outputs.keys().filter(|name| name.starts_with("stage"));
        let mut entries = stages.flat_map(|stage| {
            self.entries(stage)
                .into_iter()
                .map(move |entry| (stage, entry))
        });
        let (stage, entry) = entries.find(|(_, entry)| entry["id"] == id).unwrap();
        self.job(stage, &entry)
    }

    /// Runs a job's last step, with the variables of the workflow and of the job.
    fn job(&self, name: &str, entry: &Value) -> Output {
        let job = &self.workflow["jobs"][name];
        let mut exports = Vec::new();
        for (name, value) in [&self.workflow, job]
            .iter()
            .flat_map(|it| it["env"].as_object().unwrap())
        {
            let text = value.as_str().unwrap();
            let value = match text.trim_matches(['$', '{', '}', ' ']).rsplit_once('.') {
                Some(("matrix", key)) => entry[key].clone(),
                Some(("needs.plan.outputs", key)) => json!(self.outputs[key]),
                Some(("inputs", _)) => json!(""),
                _ => value.clone(),
            };
            exports.push(format!("{name}={value}"));
        }
        let step = job["steps"].as_array().unwrap().last().unwrap()["run"]
            .as_str()
            .unwrap();
        self.project.try_sh(&format!(
            r"
            folder=$(mktemp -dp .)
            cp -r publish.toml recipes $folder
            cd $folder
            export GITHUB_ACTIONS=true GITHUB_OUTPUT=../output GITHUB_STEP_SUMMARY=../summary {}
            {step}
            ",
            exports.join(" ")
        ))
    }

    fn close(&self) -> Output {
        self.job("close", &Value::Null)
    }
}

#[test]
fn tools_the_workflows_commands_publish_the_same_night_as_one_publish() {
    need!("minio", "curl", "actionlint", ".tools/venv");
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
    project.write(
        "one.toml",
        project
            .read("publish.toml")
            .replace("s3://nightly/ch", "public"),
    );
    project.nw(1, "--config one.toml publish");

    let run = Run::start(&project);
    // A commit that arrives after the plan is not part of the night.
    project.sh("echo 2 >repo/v; git -C repo commit -qam Two");
    // The fourth job, `lost`, never starts.
    std::thread::scope(|scope| {
        for (variant, code) in [("a", 0), ("b", 0), ("bad", 1)] {
            let run = &run;
            scope.spawn(move || run.part(&format!("p-linux-x86_64-{variant}")).exits(code));
        }
    });
    run.close()
        .exits(1)
        .warns("-lost::it never reported")
        .warns("::error title=p-linux-x86_64-bad::");
    let summary = project.read("summary");
    assert!(
        summary.contains("| p-linux-x86_64-bad | failed |"),
        "{summary}"
    );

    project.nw(0, "publish --job '*lost'");
    let sums = format!("{}/nights/{}/SHA256SUMS", minio.url(), run.outputs["date"]);
    assert_eq!(
        project.sh(&format!("curl -sf {sums} | sort")).out,
        project.sh("sort public/nights/*/SHA256SUMS").out
    );
}

#[test]
fn tools_checks_needs_and_night_tests_each_run_once_in_their_own_stage() {
    need!("minio", "curl", "actionlint", ".tools/venv");
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "")
        .recipe(
            "core",
            r#"
            matrix.platform = ["any", "linux-x86_64"]
            build.run = "echo $NIGHTLY_JOB >>ROOT/ran"
            check = [{ name = "lint", run = "echo lint >>ROOT/ran; ls ROOT/tidy" }]
            "#,
        )
        .recipe(
            "app",
            &format!("needs = 'core'\nbuild.run = 'echo app >>ROOT/ran'{ARCHIVE_RECIPE}"),
        );
    project.append(
        "publish.toml",
        &format!(
            "[[test]]\nrun = 'echo night >>{}/ran'",
            project.root.display()
        ),
    );
    let run = Run::start(&project);
    assert_eq!(
        ["stage-1", "stage-2", "stage-3", "stage-4"].map(|stage| run.ids(stage)),
        [
            "core.lint",
            "core-any core-linux-x86_64",
            "app-linux-x86_64",
            "night.test"
        ]
    );

    run.part("core-any")
        .exits(1)
        .warns("has not been run on this source");
    run.part("core.lint").exits(1).warns("No such file");
    run.part("core-any")
        .exits(1)
        .warns("did not pass in its own run");
    run.part("app-linux-x86_64")
        .exits(1)
        .warns("which did not succeed");
    run.part("night.test").exits(0);
    assert_eq!(project.read("ran"), "lint\n");

    project.sh("touch tidy; rm ran");
    let order = [
        "core.lint",
        "core-any",
        "core-linux-x86_64",
        "app-linux-x86_64",
        "night.test",
    ];
    for (index, id) in order.into_iter().enumerate() {
        run.part(id).exits(0);
        assert_eq!(project.count_lines("ran"), index + 1, "{id}");
    }
    run.close().exits(0);
    assert_eq!(project.count_lines("ran"), order.len());
    assert_eq!(
        project.nw(0, "status --json").json()["last_complete"],
        run.outputs["date"].as_str()
    );
}

#[test]
fn a_job_gets_a_machine_of_its_platform_and_time_for_its_steps() {
    let recipe = r#"
        matrix.platform = ["linux-x86_64", "windows-x86_64", "macos-arm64"]
        build = { run = "true", timeout = "10h" }
        test = [{ run = "false", labels = "gpu", timeout = "1h", when.platform = ["linux-*", "windows-*"] }]
    "#;
    let project = Project::new("").recipe("p", recipe);
    // A workflow of the first release reads the plan in this form.
    let plan = project
        .nw(0, "plan --format github")
        .warns("`p-macos-arm64` is too long")
        .json();
    let entries = plan["include"].as_array().unwrap();
    let machines = entries
        .iter()
        .map(|entry| json!([entry["runs_on"], entry["timeout_minutes"]]));
    assert_eq!(
        Value::from_iter(machines),
        json!([
            [["linux", "x64", "gpu"], 690],
            [["windows", "x64", "gpu"], 690],
            ["macos-latest", 360]
        ])
    );
    project
        .nw(2, "publish --only p-windows-x86_64 --here --label gpu")
        .warns("this machine is linux-x86_64");
    project
        .nw(2, "publish --only p-linux --here")
        .warns("names no check, job or night test");
    assert!(!project.exists("public"));
}

#[test]
fn tools_the_workflow_gets_the_configs_secrets_and_check_says_when_it_lacks_one() {
    need!("minio", "curl", "actionlint", ".tools/venv");
    let minio = Minio::start();
    let project = Project::on_s3(
        minio.port,
        "[[notify]]\nkind = 'slack'\nurl_env = 'SLACK_URL'",
    )
    .recipe("p", "build.run = 'true'");
    project.sh("git init -q; nightwheel init --github");
    let workflow = read_workflow(&project);
    for job in ["plan", "stage-1", "stage-3", "close"] {
        let env = &workflow["jobs"][job]["steps"][3]["env"];
        assert_eq!(env["SLACK_URL"], "${{ secrets.SLACK_URL }}", "{job}");
        assert_eq!(
            env["NIGHTWHEEL_SIGNING_KEY"], "${{ secrets.NIGHTWHEEL_SIGNING_KEY }}",
            "{job}"
        );
    }
    project.replace(
        "publish.toml",
        "default_variant",
        "secrets = ['HF_TOKEN']\ndefault_variant",
    );
    project
        .nw(0, "check")
        .warns("the workflow lacks the secret `HF_TOKEN`");
    project.sh(&format!(
        "nightwheel generate workflow >{WORKFLOW}; actionlint"
    ));
    assert!(!project.nw(0, "check").err.contains("workflow"));
}

#[test]
fn tools_the_workflow_installs_the_wheel_of_its_system_and_compiles_nothing() {
    need!(".tools/venv");
    let project = Project::new("");
    // The channel has a "program" for each system, which says which one it is.
    for tag in ["manylinux_2_17_x86_64", "win_amd64"] {
        project.write("program", format!("#!/bin/sh\necho built for {tag}"));
        let name = format!("nightwheel-1-py3-none-{tag}.whl");
        project.wheel_from_files(&name, "nightwheel-1.data/scripts/nightwheel=program");
    }
    project.sh(r#"mkdir -p index/nightwheel; mv *.whl index/nightwheel; cd index/nightwheel; for wheel in *.whl; do echo "<a href='$wheel'>$wheel</a>"; done >index.html"#);
    project.write("publish.toml", BUCKET);
    project.nw(0, "init --github");
    project.write(
        "install.sh",
        read_workflow(&project)["jobs"]["plan"]["steps"][1]["run"]
            .as_str()
            .unwrap(),
    );
    for (system, tag) in [("Linux", "manylinux"), ("Windows", "win_amd64")] {
        let variables = format!(
            "RUNNER_OS={system} RUNNER_TEMP=$PWD/{system} GITHUB_PATH={system}.path INDEX=file://$PWD/index"
        );
        project
            .sh(&format!(
                "{variables} bash -e install.sh; $(cat {system}.path)/nightwheel"
            ))
            .prints(&format!("built for {tag}"));
    }
}

#[test]
fn init_refuses_a_store_that_github_would_discard() {
    let project = Project::empty();
    project
        .nw(2, "init --github")
        .warns("discards each job's machine")
        .warns("--store s3://");
    assert_eq!(project.fingerprint("."), "");
    project.nw(0, "init");
    project.nw(2, "init --github").warns("set `store.url`");
    assert!(!project.exists(".github"));

    project.sh("git init -q; nightwheel init --github --store s3://nightly/ch ci");
    assert!(
        project
            .read(WORKFLOW)
            .contains(r#"NIGHTWHEEL_CONFIG: "ci/publish.toml""#)
    );
}

#[test]
fn more_jobs_or_stages_than_the_workflow_can_run_are_refused_beforehand() {
    let recipe = format!(
        "build.run = 'true'\nmatrix.n = {:?}",
        Vec::from_iter(0..257)
    );
    let project = Project::new("").recipe("p", &recipe);
    for command in ["plan --format github", "plan --format github --stages 3"] {
        project
            .nw(2, command)
            .warns("257 jobs would start together, and GitHub allows 256");
    }
    project.write("bucket.toml", BUCKET);
    project
        .nw(2, "--config bucket.toml init --github")
        .warns("GitHub allows 256");

    let project = project.recipe("p", "build.run = 'true'\ncheck = [{ run = 'true' }]");
    project
        .nw(2, "plan --format github --stages 1")
        .warns("the night takes 2 stages");
    project
        .nw(0, "plan --format github")
        .warns("may run on the wrong machine");
}

#[test]
fn the_label_of_a_hosted_machine_has_its_limits_and_must_fit_the_platform() {
    let recipe = r#"
        matrix.platform = ["linux-x86_64", "linux-aarch64"]
        build = { run = "true", timeout = "10h", labels = "ubuntu-22.04" }
    "#;
    let plan = Project::new("")
        .recipe("p", recipe)
        .nw(0, "plan --format github");
    plan.warns("stop a job after 6 hours")
        .warns("`p-linux-aarch64` is for linux-aarch64, and `ubuntu-22.04` is another");
}

#[test]
fn tools_the_projects_own_workflow_is_valid() {
    need!("actionlint");
    assert_eq!(
        Project::empty()
            .sh("actionlint $REPO/.github/workflows/*.yml")
            .out,
        ""
    );
}

#[test]
fn tools_the_workflow_runs_every_track() {
    need!("minio", "curl", "actionlint", ".tools/venv");
    let recipe = format!(
        r#"
        version = "1"
        source.git = "ROOT/repo"
        matrix = {{ platform = "any", variant = ["cpu", "lost"] }}
        build.run = "mkdir out; cp v out"
        {PURE_WHEEL}
        "#
    );
    let minio = Minio::start();
    let track = "[[track]]\nname = '4.1'\nbranch = 'stable'";
    let project = Project::on_s3(minio.port, track).recipe("p", &recipe);
    project.write("repo/v", "of the branch");
    project.commit("repo", "2026-06-01T00:00:00Z", "One");
    project.sh("cd repo; git branch stable; echo of main >v; git commit -qam Two");

    let run = Run::start(&project);
    for id in ["4.1/p-any-cpu", "p-any-cpu", "p-any-lost"] {
        run.part(id).exits(0);
    }
    run.close().exits(1).warns("p-any-lost::it never reported");
    let status = project.nw(0, "status --json").json();
    assert_eq!(status["nights"][0]["state"], "complete");
    assert_eq!(status["tracks"][0]["nights"][0]["state"], "failed");
    for (track, text) in [("main", "of main"), ("4.1", "of the branch")] {
        project
            .sh(&format!(
                "unzip -p $(nightwheel download pkg --track {track}) v"
            ))
            .prints(text);
    }
}
