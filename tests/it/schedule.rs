//! Schedules, the daemon, notifications and monitoring.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use chrono::TimeDelta;
use nightwheel::daemon::{Task, Timetable, World, keep_time};
use nightwheel::model::{Cancel, Clock, Ledger, Night, NightEntry, NightState, Timestamp};
use nightwheel::process::{Masker, Secrets};
use nightwheel::schedule::Crontab;
use serde_json::{Value, json};

use crate::support::servers::{Web, answer, await_port, free_port};
use crate::support::{PURE, Project, eventually, is_alive};

fn firings(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let crontab: Crontab = line.parse().unwrap();
    crontab
        .after(after.parse().unwrap(), zone.parse().unwrap())
        .take(count)
        .map(|time| time.format("%FT%R").to_string())
        .collect()
}

#[test]
fn schedules_agree_with_cronsim() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut field = |low: u32, high: u32, names: &[&str]| {
        let (a, b, step) = (
            random.u32(low..=high),
            random.u32(low..=high),
            random.u32(1..=high),
        );
        let name = |value: u32| {
            names
                .get((value - low) as usize)
                .map_or_else(|| value.to_string(), |name| (*name).to_owned())
        };
        let forms = [
            "*".into(),
            "*".into(),
            format!("*/{step}"),
            a.to_string(),
            name(a),
            format!("{a},{}", name(b)),
            format!("{}-{}", name(a.min(b)), a.max(b)),
            format!("{}-{high}/{step}", a.min(high - 1)),
        ];
        random.choice(forms).unwrap()
    };
    let cases = (0..3000).map(|_| {
        let line = [
            field(0, 59, &[]),
            field(0, 23, &[]),
            field(1, 31, &[]),
            field(1, 12, &["jan", "FEB", "Mar"]),
            field(0, 7, &["sun", "MON", "tue", "wed", "thu", "fri", "sat"]),
        ]
        .join(" ");
        json!([
            line,
            line.parse::<Crontab>().is_ok().then(|| firings(
                &line,
                "UTC",
                "2027-02-27T11:30:00Z",
                6
            ))
        ])
    });
    let project = Project::empty();
    project.write("cases.json", Value::from_iter(cases).to_string());
    project.write("check.py", r#"
import datetime, itertools, json
from cronsim import CronSim, CronSimError
compared = 0
for line, ours in json.load(open("cases.json")):
    try:
        theirs = [time.strftime("%FT%R") for time in itertools.islice(CronSim(line, datetime.datetime(2027, 2, 27, 11, 30)), 6)]
    except CronSimError:
        # It refuses 30 February even where the weekday would still fire.
        assert ours is None or not line.split()[4].startswith("*"), line
        continue
    assert theirs == (ours or [])[:len(theirs)], (line, ours, theirs)
    compared += len(theirs) == 6
print(compared > 2900)
"#);
    project.sh("python check.py").says("True");
}

#[test]
fn a_night_fires_once_when_the_clocks_change() {
    assert_eq!(
        firings("30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", 2),
        ["2027-03-14T07:00", "2027-03-15T06:30"]
    );
    assert_eq!(
        firings("30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", 2),
        ["2027-11-07T05:30", "2027-11-08T06:30"]
    );
    assert_eq!(
        firings("@midnight", "America/Havana", "2027-03-13T12:00:00Z", 1),
        ["2027-03-14T05:00"]
    );
    assert_eq!(
        firings("0 0 13 * fri-sun", "UTC", "2027-04-10T12:00:00Z", 3),
        ["2027-04-11T00:00", "2027-04-13T00:00", "2027-04-16T00:00"]
    );
    let next = Project::new("[schedule]\ncron = '@weekly'\ntimezone = 'asia/tokyo'")
        .nw(0, "check")
        .out;
    assert_eq!(next.matches("00:00 +09:00 (Sun)").count(), 5);
}

/// A clock that now and then steps, is suspended, or stops the daemon.
struct Unreliable {
    now: Mutex<Timestamp>,
    random: Mutex<fastrand::Rng>,
    stop: Mutex<Cancel>,
    end: Timestamp,
}

impl Unreliable {
    fn pass(&self, minutes: i64) {
        *self.now.lock().unwrap() += TimeDelta::minutes(minutes);
    }

    fn below(&self, limit: i64) -> i64 {
        self.random.lock().unwrap().i64(0..limit)
    }
}

impl Clock for Unreliable {
    fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }

    fn sleep(&self, _: Duration) {
        // Longer than asked, so that a year takes few steps.
        self.pass(25);
        match self.below(1200) {
            _ if self.now() > self.end => self.stop.lock().unwrap().cancel(),
            0..3 => self.pass(-self.below(600)),
            3..5 => self.pass(self.below(4000)),
            5..7 => self.stop.lock().unwrap().cancel(),
            _ => {}
        }
    }
}

struct Simulated<'a> {
    clock: &'a Unreliable,
    timetable: Timetable,
    ledger: Ledger,
    builds: BTreeMap<Night, u32>,
}

impl World for Simulated<'_> {
    fn timetable(&mut self) -> Timetable {
        self.timetable.clone()
    }

    fn ledger(&mut self) -> Option<Ledger> {
        (self.clock.below(10) > 0).then(|| self.ledger.clone())
    }

    fn mark_missed(&mut self, nights: &[Night]) -> bool {
        nights.iter().all(|night| {
            self.ledger
                .nights
                .insert(
                    *night,
                    NightEntry::empty(NightState::Missed, self.clock.now()),
                )
                .is_none()
        })
    }

    /// As `publish` does, it builds nothing for a night that is complete.
    fn publish(&mut self, task: Task) -> bool {
        let entry = self.ledger.nights.entry(task.night).or_insert(NightEntry {
            jobs: 1,
            ..NightEntry::empty(NightState::Unfinished, task.now)
        });
        assert!(
            entry.state == NightState::Unfinished
                || (task.fired && entry.state == NightState::Complete),
            "{task:?} is {}",
            entry.state
        );
        self.clock
            .pass(self.clock.below(if task.night.number().is_multiple_of(17) {
                2000
            } else {
                200
            }));
        if self.clock.below(25) == 0 {
            self.clock.stop.lock().unwrap().cancel();
        } else if std::mem::replace(&mut entry.state, NightState::Complete) != NightState::Complete
        {
            *self.builds.entry(task.night).or_default() += 1;
        }
        true
    }

    fn waiting(&mut self, _: Option<Timestamp>) {}
}

#[test]
fn in_a_year_of_restarts_outages_and_clock_steps_each_night_runs_once_or_is_missed() {
    let zones = [
        ("UTC", "0 2 * * *"),
        ("America/New_York", "30 2 * * *"),
        ("Australia/Lord_Howe", "45 1 * * *"),
        ("America/Santiago", "@daily"),
        ("Asia/Kathmandu", "59 23 * * 1-5"),
    ];
    for (seed, (zone, line)) in (0..).zip(zones) {
        let clock = Unreliable {
            now: Mutex::new("2026-12-29T12:00:00Z".parse().unwrap()),
            random: fastrand::Rng::with_seed(seed).into(),
            stop: Mutex::default(),
            end: "2028-01-15T00:00:00Z".parse().unwrap(),
        };
        let timetable = Timetable {
            crontabs: vec![line.parse().unwrap()],
            zone: zone.parse().unwrap(),
            catch_up: 3,
        };
        let mut world = Simulated {
            clock: &clock,
            timetable: timetable.clone(),
            ledger: Ledger::default(),
            builds: BTreeMap::new(),
        };
        while clock.now() <= clock.end {
            let stop = Cancel::default();
            *clock.stop.lock().unwrap() = stop.clone();
            keep_time(&mut world, &clock, &stop);
            clock.pass(if clock.below(4) == 0 {
                clock.below(12_000)
            } else {
                2
            });
        }
        let mut missed = 0;
        for night in "2027-01-01"
            .parse::<Night>()
            .unwrap()
            .through("2027-12-31".parse().unwrap())
        {
            let found = (
                world.ledger.nights.get(&night).map(|entry| entry.state),
                world.builds.get(&night),
            );
            let is_due = !line.ends_with("1-5")
                || chrono::Datelike::weekday(&night.date()).number_from_monday() <= 5;
            let right = if is_due {
                [
                    (Some(NightState::Complete), Some(&1)),
                    (Some(NightState::Missed), None),
                ]
                .contains(&found)
            } else {
                found == (None, None)
            };
            assert!(right, "{night} in {zone}: {found:?}");
            missed += usize::from(found.0 == Some(NightState::Missed));
        }
        assert!((1..90).contains(&missed), "{missed} missed in {zone}");
    }
}

/// A zone in which it is about noon, so that no test runs into midnight.
fn noon() -> String {
    format!(
        "timezone = 'Etc/GMT{:+}'",
        i64::from(chrono::Timelike::hour(&chrono::Utc::now())) - 12
    )
}

#[test]
fn a_night_fires_is_stopped_in_mid_build_and_is_finished_after_a_restart() {
    need!("promtool");
    let build = "build.run = 'echo $VARIANT >>ROOT/builds; test $VARIANT = quick -o -e ROOT/go || { sleep 600 & echo $! >ROOT/pid; wait; }; mkdir out; touch out/a'";
    let project = Project::new(&format!("[schedule]\n{}\ncron = '* * * * *'", noon())).recipe(
        "p",
        &format!("version = '1'\nmatrix.variant = ['quick', 'slow']\n{build}\n{PURE}"),
    );
    let mut daemon = project.start("nightwheel daemon", "log");
    eventually("the night fires", || {
        project.lines("pid") == 1 && project.has("public/quick/simple/pkg/index.html")
    });
    assert_eq!(daemon.terminate(), Some(0));
    assert!(!is_alive(&project.read("pid")));
    project.sh("grep -h '\"outcome\":\"cancelled\"' public/nights/*/manifest.json; touch go; sed -i \"s/'\\* \\*/'0 0/\" publish.toml");

    let port = free_port();
    let mut daemon = project.start(&format!("nightwheel daemon --listen {port}"), "log");
    await_port(port);
    let get = |path: &str| project.try_sh(&format!("curl -sf http://127.0.0.1:{port}/{path}"));
    eventually("the night is finished", || {
        get("metrics").out.contains("runs_total{result=\"ok\"} 1")
    });
    assert_eq!(
        (
            project.sh("sort builds | xargs").out.trim(),
            &project.json("public/status.json")["nights"][0]["state"]
        ),
        ("quick slow slow", &json!("complete"))
    );
    project.sh(&format!("curl -sf http://127.0.0.1:{port}/metrics | promtool check metrics; cp publish.toml sound; printf '\\noops' >>publish.toml"));
    eventually("a broken edit is reported", || {
        get("healthz").code != 0 && project.read("log").contains("publish.toml:7")
    });
    project.sh("cp sound publish.toml");
    eventually("the daemon is well again", || get("healthz").code == 0);
    assert_eq!(daemon.terminate(), Some(0));
}

#[test]
fn the_daemon_catches_up_newest_first_and_records_the_rest_as_missed() {
    let project = Project::new(&format!(
        "[schedule]\n{}\ncron = '@daily'\ncatch_up = 2",
        noon()
    ))
    .recipe(
        "p",
        "[build]\nrun = 'echo $NIGHTLY_DATE >>ROOT/builds'\ncache = false",
    );
    let today: Night = project.nw(0, "plan --json").json()["date"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let first = today.previous().previous().previous().previous();
    project.nw(0, &format!("publish --date {first}"));
    project.nw(1, "status --max-age 36h").says("too old");
    let mut daemons = [
        project.start("nightwheel daemon", "log"),
        project.start("nightwheel daemon", "log"),
    ];
    eventually("both have caught up", || {
        project.read("log").matches("the next run is at").count() == 2
    });
    assert!(
        daemons
            .iter_mut()
            .all(|daemon| daemon.terminate() == Some(0))
    );
    assert_eq!(
        project.read("builds"),
        format!("{first}\n{today}\n{}\n", today.previous())
    );
    let status = project.nw(0, "status --json --max-age 36h").json();
    assert_eq!(
        Vec::from_iter(
            status["nights"]
                .as_array()
                .unwrap()
                .iter()
                .map(|night| night["state"].as_str().unwrap())
        ),
        ["complete", "complete", "missed", "missed", "complete"]
    );
}

#[test]
fn a_night_is_complete_without_a_recipe_that_is_not_due() {
    let project = Project::new("")
        .recipe("daily", "build.run = 'true'")
        .recipe("weekly", "schedule.cron = '0 4 * * sat'");
    project
        .nw(0, "publish --date 2026-06-19..2026-06-20")
        .says("2026-06-19: 1 of 1")
        .says("2026-06-20: 2 of 2");
    assert_eq!(
        project.json("public/status.json")["nights"][1]["state"],
        "complete"
    );
}

#[test]
fn people_hear_of_failure_and_recovery_and_of_no_secret() {
    let web = Web::start(|request, count| {
        answer(
            if count == 0 {
                "503 Busy"
            } else if request.head.contains("/gone") {
                "404 Gone"
            } else {
                "200 OK"
            },
            "",
            b"",
        )
    });
    let url = format!("http://127.0.0.1:{}", web.port);
    let notify = format!(
        "[[notify]]\nkind = 'webhook'\nurl = '{url}/hook'\n[[notify]]\nkind = 'slack'\nurl_env = 'HOOK'\non = 'failure'\n[[notify]]\nkind = 'ping'\nurl = '{url}/ping'\n[[notify]]\nkind = 'webhook'\nurl = '{url}/gone'\non = 'always'"
    );
    let project = Project::new(&notify).recipe(
        "p",
        "source.git = '../../repo'\nmatrix.platform = 'any'\nbuild.run = 'echo using $MY_TOKEN ${HOOK:-}; sh run'",
    );
    for (day, script, subject) in [
        (1, "true", "First"),
        (2, "false", "Break it <!channel>"),
        (3, "false", "Try again"),
        (4, "true", "Mend it"),
    ] {
        project.write("repo/run", script);
        project.commit("repo", &format!("2026-06-0{day}T01:00:00Z"), subject);
        project
            .try_sh(&format!(
                "HOOK={url}/slack MY_TOKEN=s3cr3t-value nightwheel publish --date 2026-06-0{day}"
            ))
            .exits(i32::from(script == "false"))
            .says("was not sent");
    }
    let bodies = |path| {
        Vec::from_iter(
            web.seen(path)
                .iter()
                .map(|request| serde_json::from_slice::<Value>(&request.body).unwrap()),
        )
    };
    let (hooks, slack) = (bodies("POST /hook"), bodies("POST /slack"));
    assert_eq!(
        Vec::from_iter(hooks.iter().map(|hook| hook["event"].as_str().unwrap())),
        ["failure", "failure", "recovery"]
    );
    assert_eq!(
        (
            &hooks[1]["failed"][0]["id"],
            &hooks[1]["failed"][0]["tail"][1],
            &hooks[1]["commits"][1]["subject"]
        ),
        (
            &json!("p-any"),
            &json!("using ***"),
            &json!("Break it <!channel>")
        )
    );
    assert!(
        slack.len() == 2
            && slack[0]["text"]
                .as_str()
                .unwrap()
                .contains("Break it &lt;!channel&gt;")
    );
    assert_eq!(
        web.seen("GET /ping").len(),
        3,
        "two good nights, and one retry"
    );
}

#[test]
fn a_secret_is_masked_wherever_the_reads_split_it() {
    let text = b"a hunter2hunter2x, hunter2 and hunt";
    for size in 1..text.len() {
        let mut masker = Masker::new(Secrets::new(["hunter2".into(), "2hunter2x".into()]));
        let shown: Vec<u8> = text
            .chunks(size)
            .flat_map(|chunk| masker.push(chunk))
            .collect();
        assert_eq!([shown, masker.finish()].concat(), b"a ***, *** and hunt");
    }
}

#[test]
fn systemd_accepts_the_units() {
    need!("systemd-analyze");
    let ran = Project::empty().sh("cp $REPO/scripts/deploy/nightwheel* .; sed -i \"s|/usr/local/bin/nightwheel|$(which nightwheel)|\" *.service; systemd-analyze verify ./nightwheel*");
    assert_eq!(ran.err, "");
}
