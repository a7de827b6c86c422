//! Webhooks, Slack messages and pings after a night.

use serde_json::Value;

use crate::support::Project;
use crate::support::web::{WebServer, response};

fn json_bodies(server: &WebServer, request_line: &str) -> Vec<Value> {
    server
        .requests_with(request_line)
        .iter()
        .map(|request| serde_json::from_slice(&request.body).unwrap())
        .collect()
}

#[test]
fn slow_failures_and_the_recovery_are_reported_without_secrets() {
    // The first request fails for a moment, and `/gone` fails for good.
    let server = WebServer::start(|request, index| {
        let status = match request.target() {
            _ if index == 0 => "503 Busy",
            "/gone" => "404 Gone",
            _ => "200 OK",
        };
        response(status, &[], b"")
    });
    let url = server.url();
    let config = format!(
        r#"
        [[notify]]
        kind = "webhook"
        url = "{url}/hook"

        [[notify]]
        kind = "slack"
        url_env = "HOOK"
        on = "failure"

        [[notify]]
        kind = "ping"
        url = "{url}/ping"

        [[notify]]
        kind = "webhook"
        url = "{url}/gone"
        on = "always"
        "#
    );
    let recipe = r#"
        source.git = "../../repo"
        matrix.platform = "any"
        build.run = "echo using $MY_TOKEN ${HOOK:-}; sh run"
    "#;
    let project = Project::new(&config).recipe("p", recipe);
    let run_night = |date: &str, subject: &str, exit_code: i32| {
        project.write("repo/run", format!("exit {exit_code}"));
        project.commit("repo", &format!("{date}T01:00:00Z"), subject);
        let variables = format!("HOOK={url}/slack MY_TOKEN=s3cr3t-value");
        project
            .try_sh(&format!("{variables} nightwheel publish --date {date}"))
            .exits(exit_code)
            .warns("was not sent");
    };
    run_night("2026-06-01", "First", 0);
    run_night("2026-06-02", "Break it <!channel>", 1);
    run_night("2026-06-03", "Try again", 1);
    run_night("2026-06-04", "Fix it", 0);

    let hooks = json_bodies(&server, "POST /hook");
    let events: Vec<_> = hooks.iter().map(|hook| &hook["event"]).collect();
    assert_eq!(events, ["failure", "failure", "recovery"]);
    assert_eq!(hooks[1]["failed"][0]["id"], "p-any");
    assert_eq!(hooks[1]["failed"][0]["tail"][1], "using ***");
    assert_eq!(hooks[1]["commits"][1]["subject"], "Break it <!channel>");

    let slack = json_bodies(&server, "POST /slack");
    assert_eq!(slack.len(), 2);
    let text = slack[0]["text"].as_str().unwrap();
    assert!(text.contains("Break it &lt;!channel&gt;"), "{text}");

    let pings = server.requests_with("GET /ping");
    assert_eq!(pings.len(), 3, "two good nights, and one retry");
}

#[test]
fn slow_a_recovery_follows_a_failed_rebuild_and_a_night_that_could_not_run() {
    let server = WebServer::start(|_, _| response("200 OK", &[], b""));
    let config = format!(
        "[[notify]]\nkind = 'webhook'\nurl = '{}/hook'",
        server.url()
    );
    let project = Project::new(&config).recipe("p", "build.run = 'test ! -e ROOT/broken'");
    project.sh(r"
        nightwheel publish --date 2026-06-01
        touch broken
        nightwheel publish --date 2026-06-01 --force || test $? = 1
        rm broken
        nightwheel publish --date 2026-06-01 --force
        nightwheel publish --date 2026-06-02

        mv public/ledger.json ledger.json
        nightwheel publish --date 2026-06-03 || test $? = 2
        mv ledger.json public
        nightwheel publish --date 2026-06-03
        nightwheel publish --date 2026-06-04
    ");
    let events = Vec::from_iter(
        json_bodies(&server, "/hook")
            .into_iter()
            .map(|it| it["event"].clone()),
    );
    assert_eq!(events, ["failure", "recovery", "failure", "recovery"]);
}
