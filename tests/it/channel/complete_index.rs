//! `complete/simple/`, the index that lock files can trust.

use crate::support::Project;

const LINUX: &str = "manylinux1_x86_64";
const WINDOWS: &str = "win_amd64";

/// Uploads the wheels of `core` for these tags, and `app`, which pins it.
fn upload(project: &Project, day: u32, variant: &str, tags: &[&str]) {
    project.sh("rm -f *.whl");
    for tag in tags {
        project.wheel(
            &format!("core-1-py3-none-{tag}.whl"),
            &format!("print('day {day}')"),
            "",
        );
    }
    project.wheel(
        "app-1-py3-none-any.whl",
        "import core",
        "Requires-Dist: core==1\n",
    );
    project.nw(
        0,
        &format!("upload --date 2026-06-0{day} --variant {variant} *.whl"),
    );
}

/// Returns a channel whose second night lacks the Linux wheel of `cu126`.
fn with_a_missed_platform(more_config: &str) -> Project {
    let project = Project::new(&format!(
        r#"
        [[expect]]
        project = "core"
        platform = ["linux-x86_64", "windows-x86_64"]
        variant = ["cpu", "cu126"]
        {more_config}
        "#
    ));
    upload(&project, 1, "cpu", &[LINUX, WINDOWS]);
    upload(&project, 1, "cu126", &[LINUX, WINDOWS]);
    upload(&project, 2, "cpu", &[LINUX, WINDOWS]);
    upload(&project, 2, "cu126", &[WINDOWS]);
    project
}

/// Returns the days of June whose wheels an index page lists.
fn days_in(project: &Project, page: &str) -> String {
    let script = format!(
        "grep -o '>[a-z]*-1.dev2026060.' public/{page}/index.html | grep -o '.$' | sort -u || true"
    );
    project.sh(&script).out.replace('\n', "")
}

#[test]
fn a_night_is_listed_for_each_variant_while_that_has_all_its_wheels() {
    let project = with_a_missed_platform("");
    let days = || {
        [
            "complete/simple/app",
            "complete/cpu/simple/core",
            "complete/cu126/simple/app",
        ]
        .map(|page| days_in(&project, page))
    };
    assert_eq!(days(), ["12", "12", "1"]);
    assert_eq!(days_in(&project, "cu126/simple/app"), "12");

    upload(&project, 2, "cu126", &[LINUX]);
    assert_eq!(days(), ["12", "12", "12"]);
    project.nw(0, "yank 'core-1.dev20260602+cpu-*win*'");
    assert_eq!(days(), ["1", "1", "12"]);
    project.nw(0, "yank --undo 2026-06-02");
    assert_eq!(days(), ["12", "12", "12"]);
    project.nw(0, "verify");
}

#[test]
fn slow_a_failed_night_test_holds_no_wheel_back() {
    let project = Project::new("[[test]]\nname = 'all'\nrun = 'false'");
    project.wheel("core-1-py3-none-any.whl", "", "");
    project.nw(1, "upload --date 2026-06-01 *.whl");
    assert_eq!(days_in(&project, "complete/simple/core"), "1");
}

#[test]
fn slow_a_failed_job_that_makes_no_wheels_holds_none_back() {
    let build = "version = '1'\nmatrix.platform = 'any'\nbuild.cache = false\nbuild.run = 'mkdir out; touch out/p.py; test ! -e ROOT/$NIGHTLY_JOB'";
    let project = Project::new("")
        .recipe(
            "core",
            &format!("{build}\nwheel = [{{ name = 'core', dir = 'out' }}]"),
        )
        .recipe("sdk", &format!("{build}\narchive = [{{ dir = 'out' }}]"));
    project.nw(0, "publish --date 2026-06-01");
    project.write("sdk-any", "");
    project.nw(1, "publish --date 2026-06-02");
    assert_eq!(days_in(&project, "complete/simple/core"), "12");
}

#[test]
fn a_fix_for_one_platform_gives_the_others_its_version() {
    let project = Project::new("");
    upload(&project, 1, "cpu", &[LINUX, WINDOWS]);
    project.wheel(
        &format!("core-1-py3-none-{LINUX}.whl"),
        "print('fixed')",
        "",
    );
    project
        .nw(
            0,
            "upload --date 2026-06-01 --variant cpu --fix 1 core-*linux*",
        )
        .warns(
            "core-1.dev20260601+cpu.fix.1-py3-none-win_amd64.whl, unchanged but for its version",
        );
    let page = project.read("public/complete/simple/core/index.html");
    assert_eq!(
        page.matches(">core-1.dev20260601+cpu.fix.1-").count(),
        2,
        "{page}"
    );
    project
        .sh("unzip -p public/files/*/*/app-*-1-py3*.whl '*/METADATA'")
        .prints("core==1.dev20260601+cpu.fix.1");
}

#[test]
fn tools_uv_poetry_and_pdm_sync_with_the_front_pages_lines_when_a_platform_has_missed_a_night() {
    need!(
        "chromium",
        "node",
        ".tools/node_modules/axe-core",
        "uv",
        "poetry",
        "pdm"
    );
    let project = with_a_missed_platform("");
    let server = project.serve("");
    let lines = &project.unfold(&server.url, "app cu126")[0];
    // In place of PyPI, each tool gets an index that has none of these projects.
    let pypi = project.serve_folder("recipes");
    let pyproject = format!(
        r#"{}
        [[tool.poetry.source]]
        name = "stand-in"
        url = "{}/"
        [tool.poetry]
        package-mode = false
        "#,
        lines.replace(
            "[project]",
            "[project]\nname = 'user'\nversion = '1'\nrequires-python = '>=3.9'"
        ),
        pypi.url
    );
    let run = |pyproject: &str, sync: &str| {
        let user = Project::empty();
        user.write("pyproject.toml", pyproject);
        user.try_sh(&format!(
            r"
            python -m venv --without-pip .venv
            . .venv/bin/activate
            unset UV_INDEX_URL
            export HOME=$PWD UV_DEFAULT_INDEX={0} PDM_PYPI_URL={0} PDM_CHECK_UPDATE=false POETRY_KEYRING_ENABLED=false
            {sync}
            python -c 'import app'
            ",
            pypi.url
        ))
    };
    for sync in ["uv sync", "poetry sync", "pdm install --no-self"] {
        run(&pyproject, sync).exits(0).prints("day 1");
    }
    let on_simple = run(&pyproject.replace("/complete/", "/"), "uv sync");
    assert!(
        on_simple.code != 0 && on_simple.err.contains("current platform"),
        "{on_simple}"
    );
}

#[test]
fn a_new_variant_cannot_take_a_name_that_is_set_aside() {
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    for name in ["complete", "Tracks", "auto"] {
        let output = project.try_sh(&format!("nightwheel upload --variant {name} p-*"));
        assert_ne!(output.warns("a new variant cannot be named").code, 0);
    }
    assert!(!project.exists("public/files"));
}

#[test]
fn a_store_that_has_a_variant_named_complete_keeps_it_and_is_told_why_it_has_no_such_index() {
    let project = Project::new("");
    upload(&project, 1, "cpu", &[LINUX]);
    // This is how an earlier release leaves a store once it has planned a job of that variant.
    let mut ledger = project.json("public/ledger.json");
    ledger["targets"]["app-any-complete"] = serde_json::json!({ "recipe": null, "platform": "any", "variant": "complete", "last_good": null });
    project.write("public/ledger.json", ledger.to_string());

    upload(&project, 2, "complete", &[LINUX]);
    assert_eq!(days_in(&project, "complete/simple/core"), "2");
    assert!(!project.exists("public/complete/cpu/simple/core/index.html"));
    project.nw(0, "verify").prints("its variant `complete`");
    assert!(
        project
            .read("public/index.html")
            .contains("no index for lock files")
    );
}

#[test]
fn tools_a_new_lock_file_gets_the_forced_rebuild_whatever_its_tag() {
    need!("uv", "pdm");
    for tag in ["manylinux_2_17_x86_64", "manylinux_2_5_x86_64"] {
        let project = Project::new("");
        project.wheel(
            "p-1-py3-none-manylinux_2_17_x86_64.whl",
            "print('first')",
            "",
        );
        project.nw(0, "upload --date 2026-06-01 p-*");
        project.wheel(&format!("p-1-py3-none-{tag}.whl"), "print('rebuilt')", "");
        project.nw(0, &format!("upload --date 2026-06-01 --force p-*{tag}*"));
        let server = project.serve("");
        for sync in ["uv sync", "pdm install --no-self"] {
            let user = Project::empty();
            user.write("pyproject.toml", "[project]\nname = 'user'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['p>=0.dev0']");
            let index = format!("{}/complete/simple/", server.url);
            let script = format!(
                r"
                python -m venv --without-pip .venv
                . .venv/bin/activate
                export HOME=$PWD UV_INDEX_URL={index} PDM_PYPI_URL={index} PDM_CHECK_UPDATE=false
                {sync}
                python -c 'import p'
                "
            );
            user.sh(&script).prints("rebuilt");
        }
    }
}

#[test]
fn slow_after_a_rebuild_of_one_platform_the_next_unchanged_night_has_a_whole_version() {
    let recipe = r#"
        version = "1"
        skip_unchanged = true
        matrix.platform = ["linux-x86_64", "windows-x86_64"]
        build.run = "cp ROOT/$PLATFORM/*.whl ."
        wheel = [{ files = "*.whl" }]
    "#;
    let project = Project::new("").recipe("core", recipe);
    for (platform, tag) in [("linux-x86_64", LINUX), ("windows-x86_64", WINDOWS)] {
        project.wheel(&format!("core-1-py3-none-{tag}.whl"), "", "");
        project.sh(&format!("mkdir {platform}; mv *.whl {platform}"));
    }
    project.nw(0, "publish --date 2026-06-01..2026-06-02");
    project.nw(0, "publish --date 2026-06-02 --force --job 'core-linux*'");
    assert_eq!(days_in(&project, "complete/simple/core"), "1");
    project.nw(0, "publish --date 2026-06-03..2026-06-04");
    assert_eq!(days_in(&project, "complete/simple/core"), "13");
}
