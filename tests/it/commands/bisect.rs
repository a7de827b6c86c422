//! `bisect`: finding the first bad night from a channel's URL alone.

use serde_json::json;

use crate::support::Project;

#[test]
fn tools_bisect_finds_a_regression_among_thirty_nights_in_six_steps() {
    need!("uv");
    // Each night's wheel and archive hold its day. The 23rd is missing.
    let project = Project::new("");
    for day in (1..=30).filter(|day| *day != 23) {
        project.wheel("p-1-py3-none-any.whl", &format!("day = {day}"), "");
        project.write("sdk-1.0/day", day.to_string());
        let options = format!("--date 2026-06-{day:02} --commit c0ffee{day:02}");
        project.nw(0, &format!("upload {options} *.whl sdk-1.0"));
    }
    let server = project.serve("");
    let bisect = format!(
        "bisect --json --channel {} --good 2026-06-01 --bad 2026-06-30",
        server.url
    );
    let user = Project::empty();

    let test_wheel = "python -c 'import p; assert p.day < 19'";
    let found = user.nw(0, &format!("{bisect} -- {test_wheel}")).json();
    assert_eq!(found["first_bad"], "2026-06-19");
    assert_eq!(found["good_commit"], "c0ffee18");
    assert!(found["steps"].as_u64().unwrap() <= 6);

    let test_archive = r"sh -c '
        day=$(cat $NIGHTLY_DIR/day)
        [ $day != 22 ] || exit 125
        [ $day -lt 23 ]
    '";
    let arguments = format!("{bisect} sdk --check-ends -- {test_archive}");
    let found = user.nw(0, &arguments).json();
    assert_eq!(found["last_good"], "2026-06-21");
    assert_eq!(found["skipped"], json!(["2026-06-22"]));
    assert_eq!(found["first_bad"], "2026-06-24");
}

#[test]
fn tools_a_command_that_always_fails_blames_no_commit_and_with_installs_its_tool() {
    need!("pip");
    let project = Project::new("");
    for day in 1..=2 {
        project.wheel("p-1-py3-none-any.whl", &format!("day = {day}"), "");
        project.nw(0, &format!("upload --date 2026-06-0{day} p-*.whl"));
    }
    project.wheel(
        "checker-1-py3-none-any.whl",
        "import p; assert p.day == 1",
        "",
    );
    let bisect = "bisect --good 2026-06-01 --bad 2026-06-02";
    project
        .nw(1, &format!("{bisect} -- python -m checker"))
        .warns("2026-06-01 is not good")
        .warns("--with");
    project
        .nw(1, &format!("{bisect} -- true"))
        .warns("2026-06-02 is not bad");
    let found = project.nw(
        0,
        &format!("{bisect} --json --with $PWD/checker-*.whl -- python -m checker"),
    );
    assert_eq!(found.json()["first_bad"], "2026-06-02");
}
