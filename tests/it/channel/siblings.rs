//! Wheels of one night that require each other: the requirements hold in whatever order they arrive.

use crate::support::Project;

const LIB: &str = "lib-1.2.0-py3-none-any.whl";
const CORE: &str = "core-1.2.0-py3-none-any.whl";
const UPLOAD: &str = "upload --date 2026-06-01 --bump patch";

/// Returns a project with the wheels `lib` and `core`, which pin each other.
fn mutual_pins() -> Project {
    let project = Project::new("");
    project.wheel(LIB, "import core", "Requires-Dist: core==1.2.0\n");
    project.wheel(CORE, "", "Requires-Dist: lib==1.2.0\n");
    project
}

/// Returns the `Requires-Dist` lines of a published wheel, whose name is given as a pattern.
fn requirements(project: &Project, wheel: &str) -> String {
    let script = format!("sed -n 's/^Requires-Dist: //p' public/files/*/*/{wheel}.metadata");
    project.sh(&script).out
}

fn state(project: &Project) -> String {
    let status = project.json("public/status.json");
    status["nights"][0]["state"].as_str().unwrap().to_owned()
}

#[test]
fn tools_wheels_that_pin_each_other_install_whichever_is_uploaded_first() {
    need!("pip", "uv");
    for order in [[LIB, CORE], [CORE, LIB]] {
        let project = mutual_pins();
        for wheel in order {
            project.nw(0, &format!("{UPLOAD} {wheel}"));
        }
        assert_eq!(state(&project), "complete");
        for installer in ["pip", "uv pip"] {
            project.sh(&format!(
                r#"
                {installer} install --target site -i "file://$PWD/public/simple" lib
                ls site/{{lib,core}}-1.2.1.dev20260601.dist-info
                rm -r site
                "#
            ));
        }
        project.nw(0, "verify --deep");
    }
}

#[test]
fn the_same_upload_again_changes_nothing_after_a_sibling_has_arrived() {
    let project = mutual_pins();
    project.nw(0, &format!("{UPLOAD} {LIB}"));
    project
        .nw(0, &format!("{UPLOAD} {CORE}"))
        .warns("whose requirements name the siblings that the night now has");
    let before = project.fingerprint("public/files");
    for wheels in [LIB, CORE, "*.whl"] {
        project
            .nw(0, &format!("{UPLOAD} {wheels}"))
            .prints("already published on 2026-06-01");
    }
    assert_eq!(project.fingerprint("public/files"), before);

    // Another build under the same name is still refused.
    project.wheel(LIB, "changed = 1", "Requires-Dist: core==1.2.0\n");
    project.nw(1, &format!("{UPLOAD} {LIB}")).warns("--force");
}

#[test]
fn a_sibling_that_is_named_in_advance_is_pinned_at_once_and_awaited() {
    let project = mutual_pins();
    project.nw(0, &format!("{UPLOAD} --sibling core {LIB}"));
    assert_eq!(requirements(&project, "lib-*"), "core==1.2.1.dev20260601\n");
    assert_ne!(state(&project), "complete");
    project.try_sh("nightwheel status").prints("`core`");

    project.nw(0, &format!("{UPLOAD} {CORE}"));
    assert_eq!(state(&project), "complete");
    project.sh("test $(ls public/files/*/*/*.whl | wc -l) = 2");
}

#[test]
fn on_the_second_night_the_first_upload_foresees_its_sibling() {
    let project = mutual_pins();
    project.nw(0, &format!("{UPLOAD} *.whl"));
    let upload = "upload --date 2026-06-02 --bump patch";
    project.nw(0, &format!("{upload} {LIB}"));
    assert_eq!(
        requirements(&project, "lib-*0602*"),
        "core==1.2.1.dev20260602\n"
    );
    let last_complete = || project.json("public/status.json")["last_complete"].clone();
    assert_eq!(last_complete(), "2026-06-01");
    project.nw(0, "verify").prints("cannot supply");

    project.nw(0, &format!("{upload} {CORE}"));
    assert_eq!(last_complete(), "2026-06-02");
    project.sh("test $(ls public/files/2026-06-02/*/*.whl | wc -l) = 2");
}

#[test]
fn a_requirement_that_held_before_stamping_holds_after_it() {
    let nightly = "==1.2.0.dev20260601";
    let marker = r#"python_version >= "3""#;
    let cases = [
        ("core~=1.2.0".to_owned(), format!("core{nightly}")),
        ("core>=1.2,<2".to_owned(), format!("core{nightly}")),
        ("Core (==1.2)".to_owned(), format!("Core ({nightly})")),
        ("core===1.2.0".to_owned(), format!("core{nightly}")),
        (
            format!("core[fast]>=1.2.0; {marker}"),
            format!("core[fast]{nightly}; {marker}"),
        ),
        // This did not hold before, so it means a release from another index.
        ("core<1".to_owned(), "core<1".to_owned()),
        ("core".to_owned(), "core".to_owned()),
        ("numpy==1.2.0".to_owned(), "numpy==1.2.0".to_owned()),
    ];
    for (built, published) in cases {
        let project = Project::new("");
        project.wheel(LIB, "", &format!("Requires-Dist: {built}\n"));
        project.wheel(CORE, "", "");
        project.nw(0, "upload --date 2026-06-01 *.whl");
        assert_eq!(requirements(&project, "lib-*").trim(), published);
    }
}

#[test]
fn tools_pip_and_uv_take_the_nightly_sibling_for_an_open_range() {
    need!("pip", "uv");
    let project = Project::new("");
    project.wheel(LIB, "", "Requires-Dist: core>=1.0\n");
    project.wheel(CORE, "", "");
    project.nw(0, "upload --date 2026-06-01 *.whl");
    for installer in ["pip", "uv pip"] {
        project.sh(&format!(
            r#"
            {installer} install --target site -i "file://$PWD/public/simple" lib==1.2.0.dev20260601
            ls site/core-1.2.0.dev20260601.dist-info
            rm -r site
            "#
        ));
    }
}

#[test]
fn a_night_is_not_complete_while_one_python_lacks_a_required_wheel() {
    let project = Project::new("");
    for python in ["cp311", "cp312"] {
        let pin = "Requires-Dist: core==1.2.0\n";
        project.wheel(&format!("lib-1.2.0-{python}-none-any.whl"), "", pin);
        project.wheel(&format!("core-1.2.0-{python}-none-any.whl"), "", "");
    }
    project
        .nw(0, &format!("{UPLOAD} lib-*.whl core-*cp311*.whl"))
        .prints("`lib` requires `core==1.2.1.dev20260601`")
        .prints("Python 3.12");
    assert_ne!(state(&project), "complete");
    project.nw(0, &format!("{UPLOAD} core-*cp312*.whl"));
    assert_eq!(state(&project), "complete");
}

/// Returns the recipe of a pure wheel that pins `other`, and whose build fails while `NAME.broken` exists.
fn recipe_that_pins(name: &str, other: &str) -> String {
    format!(
        r#"
        version = "1.2.0"
        matrix.platform = "any"
        build.cache = false
        build.run = "test ! -e ROOT/{name}.broken; mkdir out; touch out/{name}.py"

        [[wheel]]
        name = "{name}"
        dir = "out"
        dependencies = "{other}==1.2.0"
        "#
    )
}

fn two_recipes(more_config: &str) -> Project {
    Project::new(more_config)
        .recipe("lib", &recipe_that_pins("lib", "core"))
        .recipe("core", &recipe_that_pins("core", "lib"))
}

#[test]
fn no_page_offers_a_wheel_whose_sibling_failed() {
    let project = two_recipes("");
    project.nw(0, "publish --date 2026-06-01");
    project.write("core.broken", "");
    project.nw(1, "publish --date 2026-06-02");

    let front = project.read("public/index.html");
    assert!(front.contains("lib==1.2.0.dev20260601"));
    for page in [front, project.read("public/nights/2026-06-02/index.html")] {
        assert!(!page.contains("lib==1.2.0.dev20260602"));
    }
    let gap = "`lib` requires `core==1.2.0.dev20260602`";
    project
        .try_sh("nightwheel status")
        .prints(gap)
        .prints("last complete night: 2026-06-01");
    project.nw(0, "verify").prints(gap);

    project.sh("rm core.broken");
    project.nw(0, "publish --date 2026-06-02");
    let front = project.read("public/index.html");
    assert!(front.contains("lib==1.2.0.dev20260602"));
}

#[test]
fn a_yank_of_a_required_wheel_ends_the_nights_completeness_until_it_is_undone() {
    let project = mutual_pins();
    project.nw(0, &format!("{UPLOAD} *.whl"));
    project.nw(0, "yank 'core-*'");
    assert_ne!(state(&project), "complete");
    project.nw(0, "yank --undo 'core-*'");
    assert_eq!(state(&project), "complete");
}

#[test]
fn tools_a_night_test_installs_wheels_that_need_each_other_from_the_nights_index() {
    need!("pip");
    let project = two_recipes(
        r#"
        [[test]]
        name = "together"
        install = true
        run = [
            "python -c 'import lib, core'",
            'pip install --dry-run --ignore-installed --index-url "$NIGHTLY_INDEX" lib',
        ]
        "#,
    );
    project.nw(0, "publish --date 2026-06-01");
    assert_eq!(state(&project), "complete");
    project
        .nw(0, "logs night.together --date 2026-06-01")
        .prints("Would install core-1.2.0.dev20260601 lib-1.2.0.dev20260601");
}
