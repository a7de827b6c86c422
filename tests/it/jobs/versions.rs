//! Where a nightly's version comes from, where it is written, and how installers rank it.

use serde_json::Value;

use crate::support::{Output, PURE_WHEEL, Project};

/// Returns a project with a git repository and a recipe that packs its `pkg.py`. `keys` start the recipe.
fn project_with(keys: &str) -> Project {
    let recipe = format!(
        r#"
        source.git = "../../repo"
        matrix.platform = "any"
        build.run = ["echo >>ROOT/builds", "mkdir out; cp pkg.py out; sh build.sh"]
        {keys}
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.write("repo/pkg.py", "__version__ = '1.4.0'\n");
    project.write("repo/build.sh", "");
    project
}

/// Commits the repository, and publishes a day of June.
fn commit_and_publish(project: &Project, day: u8) -> Output {
    project.commit("repo", &format!("2026-06-{day:02}T00:00:00Z"), "Work");
    project.try_sh(&format!("nightwheel publish --date 2026-06-{day:02}"))
}

/// Returns the version of the wheel of a day of June.
fn version_of(project: &Project, day: u8) -> String {
    let script = format!("basename public/files/2026-06-{day:02}/*/*.whl | cut -d- -f2");
    project.sh(&script).out.trim().to_owned()
}

/// Returns a member of the wheel of a day of June.
fn member(project: &Project, day: u8, pattern: &str) -> String {
    let wheel = format!("public/files/2026-06-{day:02}/*/*.whl");
    let unpack = format!("rm -rf unpacked; python3 -m zipfile -e {wheel} unpacked");
    project.sh(&format!("{unpack}; cat unpacked/{pattern}")).out
}

#[test]
fn the_version_follows_the_last_tag_on_the_branch() {
    let project = project_with("version = { tag = 'v*' }\nbump = 'patch'");
    commit_and_publish(&project, 1)
        .exits(1)
        .warns("no tag that matches `v*`");
    project.sh("cd repo; git tag v1.4.0; git tag very-good; git tag docs-9.0");
    commit_and_publish(&project, 2).exits(0);
    assert_eq!(version_of(&project, 2), "1.4.1.dev20260602");

    // A tag that is pushed later changes the version, although no commit is new.
    project.sh("git -C repo tag -a v2.0.0 -m Release");
    project.nw(0, "publish --date 2026-06-03");
    assert_eq!(version_of(&project, 3), "2.0.1.dev20260603");
}

#[test]
fn the_version_can_come_from_a_file_or_a_command() {
    for source in [
        "{ file = 'VERSION' }",
        r"{ file = 'v.h', pattern = 'MAJOR (\d+)\s+#define MINOR (\d+)' }",
        "{ command = 'echo working; echo v3.1' }",
    ] {
        let project = project_with(&format!("version = {source}"));
        project.write("repo/VERSION", "\u{feff}3.1\r\n");
        project.write("repo/v.h", "#define MAJOR 3\r\n#define MINOR 1\r\n");
        commit_and_publish(&project, 1).exits(0);
        assert_eq!(version_of(&project, 1), "3.1.dev20260601");
    }
}

#[test]
fn a_version_that_cannot_be_found_fails_the_job_with_the_cause() {
    for (source, message) in [
        ("{ file = 'gone' }", "the source has no file `gone`"),
        ("{ file = 'pkg.py', pattern = 'v=(.)' }", "matches nothing"),
        ("{ file = 'pkg.py' }", "__version__"),
        ("{ command = 'echo no python >&2; exit 3' }", "no python"),
    ] {
        let project = project_with(&format!("version = {source}"));
        commit_and_publish(&project, 1).exits(1).warns(message);
        assert_eq!(project.count_lines("builds"), 0);
    }
}

#[test]
fn a_version_source_that_makes_no_sense_is_a_config_error() {
    for (source, message) in [
        ("{ tag = 'v*', file = 'V' }", "give exactly one of"),
        ("{ file = 'V', pattern = '1.0' }", "put parentheses around"),
    ] {
        let project = project_with(&format!("version = {source}"));
        project.nw(2, "plan").warns(message);
    }
}

#[test]
fn the_build_is_told_the_version_and_the_wheel_records_its_commit_and_night() {
    let project = project_with("version = { command = 'echo 1.4.0' }");
    let script = "echo $NIGHTLY_VERSION $SETUPTOOLS_SCM_PRETEND_VERSION >out/told.txt";
    project.write("repo/build.sh", script);
    commit_and_publish(&project, 1).exits(0);
    assert_eq!(
        member(&project, 1, "told.txt"),
        "1.4.0.dev20260601 1.4.0.dev20260601\n"
    );
    let text = member(&project, 1, "*.dist-info/nightly.json");
    let info: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(info["date"], "2026-06-01");
    let head = project.sh("git -C repo rev-parse HEAD").out;
    assert_eq!(info["commit"], head.trim());
}

const VERSION_FILE: &str = r#"
[[version_file]]
path = "pkg.py"
pattern = "__version__ = '(.*)'"
"#;

#[test]
fn a_version_file_holds_each_nights_version_even_if_the_night_is_unchanged() {
    let project = project_with(&format!("version = '1.4.0'\n{VERSION_FILE}"));
    commit_and_publish(&project, 1).exits(0);
    project.nw(0, "publish --date 2026-06-02");
    for day in [1, 2] {
        let expected = format!("__version__ = '1.4.0.dev2026060{day}'\n");
        assert_eq!(member(&project, day, "pkg.py"), expected);
    }
    assert_eq!(project.count_lines("builds"), 1);
    project.nw(0, "inspect public/files/2026-06-02/*/*.whl");
}

#[test]
fn an_unchanged_night_is_built_again_if_its_output_holds_the_old_version() {
    let project = project_with("version = '1.4.0'");
    project.write("repo/build.sh", "echo $NIGHTLY_VERSION >out/baked.bin");
    commit_and_publish(&project, 1).exits(0);
    project.nw(0, "publish --date 2026-06-02");
    project.nw(0, "logs pkg-any").prints("baked.bin");
    assert_eq!(member(&project, 2, "baked.bin"), "1.4.0.dev20260602\n");
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn tools_an_install_test_warns_if_the_module_states_another_version() {
    need!("pip");
    let test = "[[test]]\ninstall = true\nrun = 'true'";
    let project = project_with(&format!("version = '1.4.0'\n{test}"));
    let warning = "`pkg.__version__` is '1.4.0', but the wheel's version is 1.4.0.dev20260601";
    commit_and_publish(&project, 1).exits(0).warns(warning);
    project.append("recipes/pkg/recipe.toml", VERSION_FILE);
    let output = commit_and_publish(&project, 2).exits(0);
    assert!(!output.err.contains("__version__"), "{output}");
}

#[test]
fn a_recipe_whose_version_is_behind_the_builds_gets_a_warning() {
    let recipe = r#"
        version = "1.3.0"
        matrix.platform = "any"
        build.run = "cp ROOT/*.whl ."
        wheel = [{ files = "*.whl" }]
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    project.wheel("pkg-2.0.0-py3-none-any.whl", "", "");
    project
        .nw(0, "publish --date 2026-06-01")
        .warns("the build says that it is 2.0.0");
}

#[test]
fn a_nightly_below_a_tagged_release_gets_a_warning_that_names_bump() {
    let project = project_with("version = '1.4.0'");
    project.commit("repo", "2026-05-01T00:00:00Z", "Release");
    project.sh("git -C repo tag v1.4.0");
    commit_and_publish(&project, 1)
        .exits(0)
        .warns("sorts below the release 1.4.0")
        .warns("bump");
}

#[test]
fn an_upload_below_a_release_or_an_earlier_night_gets_a_warning() {
    let project = Project::new("");
    let wheel = "p-1.4.0-py3-none-any.whl";
    project.wheel(wheel, "", "");
    project.nw(
        0,
        &format!("upload --date 2026-06-01 --keep-version {wheel}"),
    );
    project
        .nw(0, &format!("upload --date 2026-06-02 {wheel}"))
        .warns("sorts below the release 1.4.0")
        .warns("--bump patch");
    let output = project.nw(0, &format!("upload --date 2026-06-03 --bump minor {wheel}"));
    assert!(!output.err.contains("sorts below"), "{output}");
    project
        .nw(0, &format!("upload --date 2026-06-04 --bump patch {wheel}"))
        .warns("sorts below 1.5.0.dev20260603");
}

#[test]
fn tools_an_upgrade_moves_to_a_fix_and_then_to_the_next_night() {
    need!("pip", "uv");
    for keys in ["", "matrix.variant = 'cpu'"] {
        let project = project_with(&format!("version = '1.4.0'\n{keys}"));
        project.sh("uv venv -q by-pip; uv venv -q by-uv");
        let upgrade_gives = |text: &str| {
            let upgrade = r#"install -qU -i "file://$PWD/public/simple" pkg"#;
            let output = project.sh(&format!(
                r"
                pip --python by-pip {upgrade}
                VIRTUAL_ENV=by-uv uv pip {upgrade}
                cat by-*/lib/*/site-packages/pkg.py
                "
            ));
            assert_eq!(output.out, text.repeat(2));
        };
        project.write("repo/pkg.py", "morning = 1");
        commit_and_publish(&project, 1).exits(0);
        upgrade_gives("morning = 1");

        project.write("repo/pkg.py", "noon = 1");
        project.commit("repo", "2026-06-01T12:00:00Z", "Fix");
        project.nw(0, "publish --date 2026-06-01 --fix 1 --commit main");
        upgrade_gives("noon = 1");

        project.write("repo/pkg.py", "tomorrow = 1");
        commit_and_publish(&project, 2).exits(0);
        upgrade_gives("tomorrow = 1");
        project.nw(0, "verify --deep");
    }
}

#[test]
fn the_date_in_a_kept_version_decides_the_night() {
    let project = Project::new("");
    project.wheel("p-1.dev20260301-py3-none-any.whl", "", "");
    project
        .nw(0, "upload --keep-version p-*.whl")
        .prints("published on 2026-03-01");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-03-01"
    );

    project.wheel("q-1.dev20990301-py3-none-any.whl", "", "");
    project
        .try_sh("nightwheel upload --keep-version q-*.whl")
        .warns("in the future");
    assert!(!project.exists("public/files/2099-03-01"));
}

#[test]
fn slow_each_form_of_version_file_is_right_after_an_unchanged_night_and_a_fix() {
    let project = project_with(
        "version = '1.4.0'
        bump = 'patch'
        version_file = [{ path = 'pkg.py' }, { path = 'VERSION', numeric = true }]",
    );
    project.write(
        "repo/pkg.py",
        "__version__ = '1.4.0'\n__version_tuple__ = (1, 4, 0)\n",
    );
    project.write("repo/VERSION", "1.4.0\r\n");
    project.write("repo/build.sh", "cp VERSION out");
    commit_and_publish(&project, 1).exits(0);
    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(project.count_lines("builds"), 1);
    assert_eq!(
        member(&project, 2, "pkg.py"),
        "__version__ = '1.4.1.dev20260602'\n__version_tuple__ = (1, 4, 1, 'dev20260602')\n"
    );
    assert_eq!(member(&project, 2, "VERSION"), "1.4.1\r\n");

    project.nw(0, "publish --date 2026-06-02 --fix 1");
    project
        .sh("python3 -m zipfile -e public/files/2026-06-02/*/*fix*.whl fix; cat fix/pkg.py fix/VERSION")
        .prints("+fix.1'\n__version_tuple__ = (1, 4, 1, 'dev20260602', 'fix.1')\n1.4.1\r\n");
    project.nw(0, "publish --date 2026-06-03");
    assert!(member(&project, 3, "pkg.py").ends_with("(1, 4, 1, 'dev20260603')\n"));
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn a_version_file_in_an_unknown_form_needs_a_pattern() {
    let project = project_with("version = '1.4.0'\nversion_file = [{ path = 'build.sh' }]");
    commit_and_publish(&project, 1).exits(1);
    project
        .nw(0, "logs pkg-any")
        .prints("`build.sh` states no version in a form that nightwheel knows");
}
