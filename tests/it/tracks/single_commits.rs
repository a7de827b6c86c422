//! A team that uploads every commit, from machines that race.

use crate::support::Project;

const FORMAT: &str = "{base}.dev{distance}+g{commit}";
const COMMITS: usize = 20;
const AT_FAULT: usize = 13;

/// Returns the hash of a commit. The hashes sort in another order than the commits.
fn hash(number: usize) -> String {
    format!("{:02x}{number:02}", number * 37 % 251 + 1).repeat(10)
}

/// Uploads `core` and `app`, which requires it, for each commit. The machines finish in no particular order.
fn upload_commits(numbers: &[usize]) -> Project {
    let project = Project::new("");
    std::thread::scope(|scope| {
        for machine in numbers.chunks(5) {
            let project = &project;
            scope.spawn(move || {
                for number in machine.iter().rev() {
                    upload(project, *number, &["app-*", "core-*"]);
                }
            });
        }
    });
    project
}

/// Each of `wheels` is a pattern for the wheel, and any options.
fn upload(project: &Project, number: usize, wheels: &[&str]) {
    let machine = Project::empty();
    machine.wheel(
        "core-1.0-py3-none-any.whl",
        &format!("NUMBER = {number}"),
        "",
    );
    machine.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0\n");
    for wheel in wheels {
        project.nw(
            0,
            &format!(
                "upload --date 2026-06-01 --commit {} --distance {number} --version-format {FORMAT} {}/{wheel}",
                hash(number),
                machine.root.display()
            ),
        );
    }
}

#[test]
fn tools_each_of_twenty_commits_of_a_day_is_installed_compared_and_bisected() {
    need!("pip", "uv");
    let project = upload_commits(&Vec::from_iter(1..=COMMITS));
    project.nw(0, "verify --deep");
    let install = |installer: &str, requirement: &str| {
        project.sh(&format!(
            "rm -rf site; {installer} -q --no-cache-dir --pre --target site \
             --index-url file://$PWD/public/simple {requirement}; cat site/core.py"
        ))
    };
    for installer in ["pip install", "uv pip install"] {
        assert_eq!(install(installer, "app").out, "NUMBER = 20");
        let file = project
            .nw(
                0,
                &format!("download app --json --commit {}", &hash(7)[..8]),
            )
            .json();
        let version = file["name"].as_str().unwrap().split('-').nth(1).unwrap();
        assert_eq!(
            install(installer, &format!("app=={version}")).out,
            "NUMBER = 7"
        );
    }

    project
        .nw(0, &format!("diff {} {}", hash(3), hash(4)))
        .prints("core.py");

    let test = format!("python -c 'import core; assert core.NUMBER < {AT_FAULT}'");
    let found = project
        .nw(
            0,
            &format!(
                "bisect app --json --good {} --bad {} -- {test}",
                hash(1),
                hash(COMMITS)
            ),
        )
        .json();
    assert_eq!(found["bad_commit"], hash(AT_FAULT));
    assert_eq!(found["good_commit"], hash(AT_FAULT - 1));
}

#[test]
fn a_commit_that_has_no_file_is_named() {
    let project = upload_commits(&[1, 2]);
    let missing = hash(3);
    for command in [
        format!("download core --commit {missing}"),
        format!("diff {} {missing}", hash(1)),
        format!("bisect core --good {} --bad {missing} -- true", hash(1)),
    ] {
        project.nw(1, &command).warns("the channel has no");
    }
    project
        .nw(
            2,
            &format!("bisect core --good {} --bad {} -- true", hash(2), hash(1)),
        )
        .warns("must be earlier");
}

#[test]
fn the_last_commit_decides_whether_the_night_is_complete() {
    let project = Project::new("");
    let whole = ["core-* --variant cpu", "core-* --variant cu126", "app-*"];
    upload(&project, 1, &whole);
    let state = || project.json("public/status.json")["nights"][0]["state"].clone();
    // The second commit is cancelled before it has built every variant.
    upload(&project, 2, &[whole[0], whole[2]]);
    assert_eq!(state(), "unfinished");
    upload(&project, 3, &whole);
    assert_eq!(state(), "complete");
    project
        .nw(0, "promote 2026-06-01 --version 1.0 --out dist")
        .prints("app-1.0.dev3+");
}
