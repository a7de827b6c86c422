//! Under a version format with no date, a wheel outlives its night while the siblings that it pins move on.

use crate::support::Project;

fn with_siblings() -> Project {
    let project = Project::with_config(
        "store.url = 'public'\nalias = [{ path = '{commit}' }, { path = 'by/{date}/{commit}' }]",
    );
    project.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0\n");
    write_core(&project, "first");
    project
}

fn write_core(project: &Project, code: &str) {
    project.wheel("core-1.0-py3-none-any.whl", code, "");
}

fn commit(distance: u8) -> String {
    distance.to_string().repeat(40)
}

fn upload(project: &Project, day: u8, distance: u8, more: &str) {
    let format = "{base}.dev{distance}+g{commit}";
    let commit = commit(distance);
    project.nw(0, &format!("upload --date 2026-06-0{day} --version-format '{format}' --distance {distance} --commit {commit} {more}"));
}

/// Installs `app`, and returns the code of the `core` that comes with it.
fn core_from(project: &Project, index: &str) -> String {
    let script = format!(
        "rm -rf site; uv pip install -q --no-cache --prerelease allow --target site --index-url file://$PWD/public/{index} app; cat site/core.py"
    );
    project.sh(&script).out
}

#[test]
fn tools_a_commits_index_has_the_fix_that_its_wheels_pin() {
    need!("uv");
    for fix_day in [1, 2] {
        let project = with_siblings();
        (1..=fix_day).for_each(|day| upload(&project, day, 4, "core-* app-*"));
        write_core(&project, "fixed");
        upload(&project, fix_day, 5, "--fix 1 core-*");
        let commit = commit(4);
        for index in [&commit, &format!("by/2026060{fix_day}/{commit}")] {
            assert_eq!(core_from(&project, index), "fixed", "{index}");
        }
        project.nw(0, "remove 'core-*fix.1*' --reason leak");
        let page = project.read(&format!("public/{commit}/core/index.html"));
        assert_eq!(page.matches("<a ").count(), 1, "{page}");
        project.nw(0, "verify --deep");
    }
}

#[test]
fn tools_the_night_after_a_yanked_fix_installs_again() {
    need!("uv");
    let project = with_siblings();
    (1..=2).for_each(|day| upload(&project, day, 4, "core-* app-*"));
    write_core(&project, "fixed");
    upload(&project, 2, 5, "--fix 1 core-*");
    write_core(&project, "first");

    project.nw(0, "yank 2026-06-02 --reason worse");
    upload(&project, 3, 4, "core-* app-*");
    assert_eq!(core_from(&project, "simple"), "first");
    let newest = &project.json("public/status.json")["nights"][0];
    assert_eq!(newest["state"], "complete");

    project.nw(0, "yank --undo 2026-06-02");
    upload(&project, 4, 4, "core-* app-*");
    assert_eq!(core_from(&project, "simple"), "fixed");
    project.nw(0, "verify --deep");
}

#[test]
fn a_wheel_is_not_released_with_another_sibling_than_it_pins() {
    let project = with_siblings();
    (1..=2).for_each(|day| upload(&project, day, 4, "core-* app-*"));
    write_core(&project, "fixed");
    upload(&project, 2, 5, "--fix 1 core-*");
    project
        .nw(2, "promote 2026-06-01 --version 1.0 --out unfixed")
        .warns("`app` pins `core==1.0.dev4+g4444444.fix.1`, and the release would be made of 1.0.dev4+g4444444");
    project.nw(0, "promote 2026-06-02 --version 1.0 --out fixed");

    write_core(&project, "later");
    upload(&project, 3, 6, "core-*");
    upload(&project, 3, 4, "app-*");
    project
        .nw(2, "promote 2026-06-03 --version 1.0 --out later")
        .warns("the release would be made of 1.0.dev6+g6666666");
}

#[test]
fn a_pin_on_another_date_stops_a_release_only_if_the_code_differs() {
    for (second_commit, code, exit) in [(4, "rebuilt", 0), (5, "first", 0), (5, "later", 2)] {
        let project = with_siblings();
        let upload = |day: u8, commit: String, more: &str| {
            project.nw(
                0,
                &format!("upload --date 2026-06-0{day} --commit {commit} {more}"),
            );
        };
        upload(1, commit(4), "core-*");
        write_core(&project, code);
        upload(2, commit(second_commit), "core-*");
        let app = "app-1.0.dev20260602-py3-none-any.whl";
        project.wheel(app, "", "Requires-Dist: core==1.0.dev20260601\n");
        upload(2, commit(4), &format!("--keep-version {app}"));
        project.nw(exit, "promote 2026-06-02 --version 1.0 --out release");
    }
}
