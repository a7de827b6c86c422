//! What a night must hold and pass before it counts as complete.

use serde_json::{Value, json};

use crate::support::web::{WebServer, response};
use crate::support::{ARCHIVE_RECIPE, Project};

const WHEEL: &str = "p-1-py3-none-any.whl";

fn with_wheel(more_config: &str) -> Project {
    let project = Project::new(more_config);
    project.wheel(WHEEL, "", "");
    project
}

/// Uploads the wheel once for each variant, on a day of June.
fn upload(project: &Project, day: u8, variants: &[&str]) {
    for variant in variants {
        let options = format!("--date 2026-06-{day:02} --variant {variant}");
        project.nw(0, &format!("upload {options} {WHEEL}"));
    }
}

fn last_complete(project: &Project) -> Value {
    project.json("public/status.json")["last_complete"].clone()
}

fn gaps(project: &Project) -> Value {
    project.try_sh("nightwheel status --json").json()["gaps"].clone()
}

const EXPECT_TWO: &str = r#"
[[expect]]
project = "p"
variant = ["cpu", "cu126"]
"#;

#[test]
fn a_night_waits_for_all_that_is_expected_and_a_stray_upload_completes_nothing() {
    let project = with_wheel(EXPECT_TWO);
    upload(&project, 1, &["pr7", "cpu"]);
    assert_eq!(last_complete(&project), Value::Null);
    let missing = "`p-cu126` is missing, and `[[expect]]` lists it";
    assert_eq!(gaps(&project), json!([missing]));
    project.nw(0, "verify").prints(missing);
    let page = project.read("public/nights/2026-06-01/index.html");
    assert!(page.contains("p-cu126"));

    upload(&project, 1, &["cu126"]);
    assert_eq!(last_complete(&project), "2026-06-01");
}

#[test]
fn an_uploader_whose_config_has_only_the_store_does_not_lower_the_bar() {
    let project = with_wheel(EXPECT_TWO);
    upload(&project, 1, &["cpu", "cu126"]);
    upload(&project, 2, &["cpu"]);
    project.write("publish.toml", "store.url = 'public'");
    upload(&project, 2, &["pr7"]);
    assert_eq!(last_complete(&project), "2026-06-01");
}

#[test]
fn an_upload_does_not_complete_a_night_whose_recipes_have_not_run() {
    let project = with_wheel("").recipe("sdk", ARCHIVE_RECIPE);
    upload(&project, 1, &["pr7"]);
    assert_eq!(last_complete(&project), Value::Null);
    project
        .try_sh("nightwheel status")
        .prints("is missing, and its recipe is due");
    project.nw(0, "publish --date 2026-06-01");
    assert_eq!(last_complete(&project), "2026-06-01");
}

#[test]
fn with_no_settings_a_night_needs_what_each_of_the_last_three_held() {
    let project = with_wheel("");
    upload(&project, 1, &["cpu", "cu126"]);
    upload(&project, 2, &["cpu", "cu126", "pr7"]);
    upload(&project, 3, &["cpu", "cu126"]);
    assert_eq!(last_complete(&project), "2026-06-03");

    upload(&project, 4, &["pr8", "cpu"]);
    assert_eq!(last_complete(&project), "2026-06-03");
    assert_eq!(
        gaps(&project),
        json!(["`p-any-cu126` is missing, and the nights before held it"])
    );
    project.nw(0, "retire p-any-cu126");
    assert_eq!(last_complete(&project), "2026-06-04");
    upload(&project, 5, &["cpu"]);
    assert_eq!(last_complete(&project), "2026-06-05");
}

#[test]
fn an_outside_job_reports_its_failure_with_its_log_and_can_succeed_later() {
    let project = with_wheel("");
    upload(&project, 1, &["cpu", "cu126"]);
    upload(&project, 2, &["cpu"]);
    // PowerShell writes a redirected log in UTF-16.
    let log = "\u{feff}nvcc: <out> of memory, né\r\n".encode_utf16();
    project.write(
        "build log.txt",
        Vec::from_iter(log.flat_map(u16::to_le_bytes)),
    );
    let report = "upload --date 2026-06-02 --failed p-any-cu126 --log 'build log.txt'";
    project
        .nw(0, report)
        .prints("recorded that p-any-cu126 failed on 2026-06-02");
    let status = project.json("public/status.json");
    assert_eq!(status["nights"][0]["state"], "failed");
    project
        .nw(0, "logs p-any-cu126 --date 2026-06-02")
        .prints("nvcc: <out> of memory, né");
    project.nw(0, "verify --deep");

    upload(&project, 2, &["cu126"]);
    assert_eq!(last_complete(&project), "2026-06-02");
}

#[test]
fn a_failure_report_for_a_mistyped_job_says_so() {
    let project = with_wheel("");
    upload(&project, 1, &["cpu"]);
    project
        .try_sh("nightwheel upload --date 2026-06-02 --failed p-any-cpuu")
        .warns("the channel has never had the job");
    project
        .nw(2, "upload --failed p-any-cpu --log nowhere.txt")
        .warns("nowhere.txt");
}

#[test]
fn an_expectation_that_names_nothing_is_refused() {
    with_wheel("[[expect]]\nproject = []")
        .nw(2, &format!("upload {WHEEL}"))
        .warns("expects nothing");
}

/// A test of the night that counts its runs, and fails while the file `broken` exists.
fn night_test(project: &Project) {
    let root = project.root.display();
    let test = format!(
        r#"
        [[test]]
        name = "all"
        run = ["echo $NIGHTLY_PROJECTS >>{root}/runs", "ls $ARTIFACTS_DIR", "test ! -e {root}/broken"]
        "#
    );
    project.append("publish.toml", &test);
}

#[test]
fn the_upload_that_brings_the_last_file_runs_the_nights_test_once() {
    let project = with_wheel(EXPECT_TWO);
    night_test(&project);
    upload(&project, 1, &["cpu"]);
    assert_eq!(project.count_lines("runs"), 0);
    upload(&project, 1, &["cu126", "cu126"]);
    assert_eq!(project.read("runs"), "p\n");
    assert_eq!(last_complete(&project), "2026-06-01");
}

#[test]
fn a_failed_night_test_fails_the_night_and_runs_again_without_a_build() {
    let server = WebServer::start(|_, _| response("200 OK", &[], b""));
    let notify = format!("[[notify]]\nkind = 'webhook'\nurl = '{}'", server.url());
    let recipe = format!("build.run = 'echo >>ROOT/builds'\n{ARCHIVE_RECIPE}");
    let project = Project::new(&notify).recipe("sdk", &recipe);
    night_test(&project);
    project.write("broken", "");
    let failure = "the night test `all` failed";
    project.nw(1, "publish --date 2026-06-01").prints(failure);
    assert_eq!(last_complete(&project), Value::Null);
    assert_eq!(gaps(&project), json!([failure]));
    let notice = &server.requests_with("POST")[0];
    assert!(String::from_utf8_lossy(&notice.body).contains(failure));
    project.nw(0, "verify --deep");

    project.sh("rm broken");
    project.nw(0, "publish --date 2026-06-01");
    assert_eq!(last_complete(&project), "2026-06-01");
    assert_eq!(project.count_lines("runs"), 2);
    assert_eq!(project.count_lines("builds"), 1);
}

#[test]
fn a_night_test_runs_again_when_the_nights_files_change() {
    let project = with_wheel("");
    night_test(&project);
    upload(&project, 1, &["cpu"]);
    project.write("broken", "");
    project.wheel(WHEEL, "changed = 1", "");
    let again = format!("upload --date 2026-06-01 --variant cpu --force {WHEEL}");
    project.nw(1, &again).prints("the night test `all` failed");
    assert_eq!(last_complete(&project), Value::Null);
}

#[test]
fn recover_keeps_what_a_night_is_waiting_for() {
    let project = with_wheel(EXPECT_TWO);
    upload(&project, 1, &["cpu"]);
    let before = gaps(&project);
    project.write("publish.toml", "store.url = 'public'");
    project.sh("rm -r public/ledger.json public/records/ledgers");
    project.nw(0, "recover");
    assert_eq!(gaps(&project), before);
    assert_eq!(last_complete(&project), Value::Null);
}

#[test]
fn an_upload_that_came_regularly_is_expected_until_it_is_retired() {
    let project = Project::new("");
    project.wheel("a-1-py3-none-any.whl", "", "");
    project.wheel("b-1-py3-none-any.whl", "", "");
    project.sh("for day in 1 2 3; do nightwheel upload --date 2026-06-0$day *.whl; done");
    project.sh("for day in 4 5 6 7; do nightwheel upload --date 2026-06-0$day a-*.whl; done");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-03"
    );

    project.sh("nightwheel retire b-any; nightwheel upload --date 2026-06-08 a-*.whl");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-08"
    );
}
