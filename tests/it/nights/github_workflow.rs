//! The GitHub Actions workflow that `init --github` writes, with each job in its own folder.

use serde_json::{Value, json};

use crate::support::minio::Minio;
use crate::support::workflow::{Run, WORKFLOW, read_workflow};
use crate::support::{ARCHIVE_RECIPE, PURE_WHEEL, Project};

const BUCKET: &str = "store.url = 's3://nightly'\n";

/// Writes the workflow, and runs its job `plan`.
fn start(project: &Project) -> Run<'_> {
    project.sh("git init -q; nightwheel init --github; actionlint");
    let mut run = Run::new(project, "cp -r ../publish.toml ../recipes .", &[]);
    run.plan("plan");
    run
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

    let run = start(&project);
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
    let run = start(&project);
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
fn a_job_builds_an_unpublished_build_again_if_the_store_cannot_bring_it_to_its_machine() {
    let project = Project::new("")
        .recipe(
            "core",
            &format!(
                "publish = false\nbuild.run = 'echo core >>ROOT/ran; touch core.h'{ARCHIVE_RECIPE}"
            ),
        )
        .recipe(
            "app",
            &format!("needs = 'core'\nbuild.run = 'echo app >>ROOT/ran'{ARCHIVE_RECIPE}"),
        );
    for job in ["core", "app"] {
        project.sh(&format!(
            "rm -rf .nightwheel; nightwheel publish --here --only {job}-linux-x86_64"
        ));
    }
    assert_eq!(project.read("ran"), "core\ncore\napp\n");
    project.nw(0, "publish --close");
    project
        .sh("ls public/files/*/*")
        .prints("app-1")
        .omits("core");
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
        let env = &workflow["jobs"][job]["steps"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["env"];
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
    project
        .nw(2, "init --github")
        .warns("set `store.url` to `github://");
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

    let run = start(&project);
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

#[test]
fn tools_each_job_gets_the_pythons_that_its_matrices_name() {
    need!("actionlint", ".tools/venv");
    let recipe = r#"
        matrix = { platform = ["linux-x86_64", "windows-i686", "macos-arm64"], python = "3.12" }
        build.run = "true"
        test = [{ run = "true", matrix.python = ["3.12", "3.13t"] }]
        override = [{ when.platform = "macos-*", build.labels = "ours" }]
    "#;
    let project = Project::new("").recipe("p", recipe);
    let plan = project.nw(0, "plan --format github").json();
    let entries = plan["include"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(entries.map(|it| json!([it["python"], it["python_architecture"]]))),
        // `setup-python` makes the last version the default one.
        json!([["3.13t\n3.12", ""], ["3.13t\n3.12", "x86"], ["", ""]])
    );

    // On Windows `setup-python` leaves only `python.exe`.
    project.write("publish.toml", BUCKET);
    project.sh("git init -q; nightwheel init --github; actionlint");
    let workflow = read_workflow(&project);
    let steps = &workflow["jobs"]["stage-1"]["steps"];
    assert_eq!(steps[2]["with"]["python-version"], "${{ matrix.python }}");
    project.write("names.sh", steps[3]["run"].as_str().unwrap());
    project.sh(
        r#"
        mkdir hostedtoolcache other
        for folder in hostedtoolcache other; do printf '#!/bin/sh\nexec python3 "$@"' >$folder/python.exe; done
        chmod +x */python.exe
        PATH=$PWD/hostedtoolcache:$PWD/other:$PATH bash -eo pipefail names.sh
        "hostedtoolcache/python$(python3 -V | cut -c8- | cut -d. -f1,2).exe" -V
        [ "$(ls other)" = python.exe ]
        "#,
    );
}

#[test]
fn tools_the_workflow_signs_in_to_its_own_cloud_alone_and_a_pull_requests_code_to_none() {
    need!("actionlint", "shellcheck", ".tools/venv");
    let words = [
        "AWS_ROLE_ARN",
        "GOOGLE_WORKLOAD_IDENTITY_PROVIDER",
        "AZURE_CLIENT_ID",
        "NIGHTLY_REPOSITORY_TOKEN",
        "github.token",
    ];
    let stores = [
        "s3://b/p",
        "gs://b/p",
        "az://$web/p",
        "github://acme/nightlies",
        "github://Acme/Lib/p",
    ];
    for (store, own_word) in stores.into_iter().zip(words) {
        let project = Project::empty();
        let output = project.sh(&format!(
            "git init -q; git remote add origin git@github.com:acme/lib.git; nightwheel init --github --store '{store}'; actionlint"
        ));
        for word in words {
            assert_eq!(
                project.read(WORKFLOW).contains(word),
                word == own_word,
                "{store}: {word}"
            );
            assert_eq!(
                output.out.contains(word),
                word == own_word && word != "github.token",
                "{store}: {word}"
            );
        }
        let job = &read_workflow(&project)["jobs"]["preview-build"];
        assert_eq!(job["permissions"], json!({ "contents": "read" }));
        for forbidden in ["secrets.", "github.token", "auth@", "credentials@"] {
            assert!(!job.to_string().contains(forbidden), "{store}: {forbidden}");
        }
        if store.starts_with("az") {
            project
                .sh(r#"shellcheck --exclude SC2016 grant-access.sh; az() { echo "az $*"; }; set -- account id; . ./grant-access.sh"#)
                .prints("--static-website")
                .prints("/containers/$web")
                .prints("--default-service-version");
        }
    }
}

#[test]
fn init_works_out_the_store_and_the_site_from_the_clone_and_lists_what_is_left() {
    let project = Project::empty();
    project.commit(".", "2026-06-01T00:00:00Z", "One");
    project.sh("git remote add origin https://github.com/Acme/lib.git");
    let output = project
        .sh("NIGHTWHEEL_INDEX=https://example.org/simple/ nightwheel init --github --name lib");
    insta::assert_snapshot!(output.out.split_once("next:").unwrap().1, @r#"
      1. Commit these files, and push them to the default branch.
      2. At https://github.com/Acme/lib/actions/workflows/nightly.yml, press "Run workflow". After that it runs every night.
      3. When that has ended, at https://github.com/Acme/lib/settings/pages, choose "Deploy from a branch", `gh-pages` and `/ (root)`, unless that is set already.
    users then install with `pip install --pre --extra-index-url https://acme.github.io/lib/nightly/simple/ NAME`
    "#);
    assert!(
        project
            .read("publish.toml")
            .contains(r#"url = "github://Acme/lib/nightly""#)
    );
    assert!(
        project
            .read(WORKFLOW)
            .contains("|| 'https://example.org/simple/'")
    );

    // The site has a domain of its own, and the index has a password, which must not be committed.
    project.sh("git clean -qfdx; echo lib.example.org >CNAME; git add CNAME; git commit -qm Site; git update-ref refs/remotes/origin/gh-pages HEAD");
    project
        .sh("NIGHTWHEEL_INDEX=https://us:password@example.org/simple/ nightwheel init --github")
        .prints("The variable NIGHTWHEEL_INDEX")
        .prints("https://lib.example.org/nightly/simple/");
    assert!(!project.read(WORKFLOW).contains("us:password"));
}
