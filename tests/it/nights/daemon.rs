//! `daemon`: running nights on time, catching up, restarts and monitoring.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{Datelike, TimeDelta, Timelike};
use nightwheel_channel::format::{Ledger, NightEntry, NightState};
use nightwheel_core::{Cancel, Clock, Night, Timestamp, TrackName};
use nightwheel_ops::daemon::{Host, Task, Timetable, run_loop};
use parking_lot::Mutex;

use crate::support::web::{free_port, wait_for_port};
use crate::support::{PURE_WHEEL, Project, eventually, is_alive};

/// A clock that now and then steps back, is suspended, or stops the daemon.
struct UnreliableClock {
    now: Mutex<Timestamp>,
    random: Mutex<fastrand::Rng>,
    /// Stops the current run of the daemon.
    stop: Mutex<Cancel>,
    end: Timestamp,
}

impl UnreliableClock {
    fn advance(&self, minutes: i64) {
        *self.now.lock() += TimeDelta::minutes(minutes);
    }

    fn random_below(&self, limit: i64) -> i64 {
        self.random.lock().i64(0..limit)
    }
}

impl Clock for UnreliableClock {
    fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    fn sleep(&self, _: Duration) {
        // This is longer than the daemon asks for, so that a year takes few steps.
        self.advance(25);
        match self.random_below(1200) {
            _ if self.now() > self.end => self.stop.lock().cancel(),
            0..3 => self.advance(-self.random_below(600)),
            3..5 => self.advance(self.random_below(4000)),
            5..7 => self.stop.lock().cancel(),
            _ => {}
        }
    }
}

/// A channel whose store is sometimes unreachable, and whose builds take a random time.
struct Simulation<'a> {
    clock: &'a UnreliableClock,
    timetable: Timetable,
    ledger: Ledger,
    builds: BTreeMap<Night, u32>,
}

impl Host for Simulation<'_> {
    fn timetables(&mut self) -> Vec<(TrackName, Timetable)> {
        vec![(TrackName::main(), self.timetable.clone())]
    }

    fn ledger(&mut self, _: &TrackName) -> Option<Ledger> {
        let is_reachable = self.clock.random_below(10) > 0;
        is_reachable.then(|| self.ledger.clone())
    }

    fn mark_missed(&mut self, _: &TrackName, nights: &[Night]) -> bool {
        for night in nights {
            let entry = NightEntry::empty(NightState::Missed, self.clock.now());
            if self.ledger.nights.insert(*night, entry).is_some() {
                return false;
            }
        }
        true
    }

    /// Like the real `publish`, this builds nothing for a night that is complete.
    fn publish(&mut self, _: &TrackName, task: Task) -> bool {
        let entry = self.ledger.nights.entry(task.night).or_insert(NightEntry {
            jobs: 1,
            ..NightEntry::empty(NightState::Unfinished, task.now)
        });
        let is_complete = entry.state == NightState::Complete;
        assert!(
            entry.state == NightState::Unfinished || (task.fired && is_complete),
            "{task:?} is {}",
            entry.state
        );
        let may_overrun = task.night.number().is_multiple_of(17);
        let max_minutes = if may_overrun { 2000 } else { 200 };
        self.clock.advance(self.clock.random_below(max_minutes));
        if self.clock.random_below(25) == 0 {
            self.clock.stop.lock().cancel();
        } else if !is_complete {
            entry.state = NightState::Complete;
            *self.builds.entry(task.night).or_default() += 1;
        }
        true
    }

    fn waiting(&mut self, _: Option<Timestamp>) {}
}

/// Simulates 2027, and checks that each night that is due is built once or recorded as missed.
fn simulate_a_year(seed: u64, zone: &str, cron: &str) {
    let clock = UnreliableClock {
        now: Mutex::new("2026-12-29T12:00:00Z".parse().unwrap()),
        random: Mutex::new(fastrand::Rng::with_seed(seed)),
        stop: Mutex::default(),
        end: "2028-01-15T00:00:00Z".parse().unwrap(),
    };
    let mut simulation = Simulation {
        clock: &clock,
        timetable: Timetable {
            crontabs: vec![cron.parse().unwrap()],
            zone: zone.parse().unwrap(),
            catch_up: 3,
        },
        ledger: Ledger::default(),
        builds: BTreeMap::new(),
    };
    while clock.now() <= clock.end {
        let stop = Cancel::default();
        *clock.stop.lock() = stop.clone();
        run_loop(&mut simulation, &clock, &stop);
        let is_outage = clock.random_below(4) == 0;
        clock.advance(if is_outage {
            clock.random_below(12_000)
        } else {
            2
        });
    }

    let first: Night = "2027-01-01".parse().unwrap();
    let mut missed = 0;
    for night in first.through("2027-12-31".parse().unwrap()) {
        let state = simulation
            .ledger
            .nights
            .get(&night)
            .map(|entry| entry.state);
        let builds = simulation.builds.get(&night).copied().unwrap_or(0);
        let is_due = !cron.ends_with("1-5") || night.date().weekday().number_from_monday() <= 5;
        match state {
            Some(NightState::Complete) if is_due && builds == 1 => {}
            Some(NightState::Missed) if is_due && builds == 0 => missed += 1,
            None if !is_due && builds == 0 => {}
            _ => panic!("{night} in {zone} is {state:?} after {builds} builds"),
        }
    }
    assert!((1..90).contains(&missed), "{missed} missed in {zone}");
}

#[test]
fn slow_in_a_year_of_restarts_outages_and_clock_steps_each_night_runs_once_or_is_missed() {
    // It simulates five years.
    simulate_a_year(0, "UTC", "0 2 * * *");
    simulate_a_year(1, "America/New_York", "30 2 * * *");
    simulate_a_year(2, "Australia/Lord_Howe", "45 1 * * *");
    simulate_a_year(3, "America/Santiago", "@daily");
    simulate_a_year(4, "Asia/Kathmandu", "59 23 * * 1-5");
}

/// Returns a zone in which it is about noon, so that no test runs into midnight.
fn zone_at_noon() -> String {
    format!("Etc/GMT{:+}", i64::from(chrono::Utc::now().hour()) - 12)
}

/// Returns a project that runs at midnight, with more keys in its `[schedule]`.
fn scheduled_project(more_schedule: &str) -> Project {
    let zone = zone_at_noon();
    Project::new(&format!(
        r#"[schedule]
        timezone = "{zone}"
        cron = "0 0 * * *"
        {more_schedule}"#
    ))
}

#[test]
fn tools_idle_a_night_that_is_stopped_in_mid_build_is_finished_after_a_restart() {
    // It waits for the next minute of the real clock.
    need!("curl");
    let recipe = format!(
        r#"
        version = "1"
        matrix.variant = ["quick", "slow"]
        build.run = '''
            echo $VARIANT >>ROOT/builds
            if [ $VARIANT = slow ] && [ ! -e ROOT/go ]; then
                sleep 600 &
                echo $! >ROOT/pid
                wait
            fi
            mkdir out
            touch out/a
        '''
        {PURE_WHEEL}
        "#
    );
    let project = scheduled_project("").recipe("p", &recipe);
    project.replace("publish.toml", "0 0 * * *", "* * * * *");
    let mut daemon = project.spawn("nightwheel daemon");
    eventually("the night starts", || {
        project.count_lines("pid") == 1 && project.exists("public/quick/simple/pkg/index.html")
    });
    assert_eq!(daemon.terminate(), Some(0));
    assert!(!is_alive(&project.read("pid")));
    project
        .sh("cat public/nights/*/manifest.json")
        .prints(r#""outcome":"cancelled""#);

    project.write("go", "");
    project.replace("publish.toml", "* * * * *", "0 0 * * *");
    let port = free_port();
    let mut daemon = project.spawn(&format!("nightwheel daemon --listen {port}"));
    wait_for_port(port);
    eventually("the night is finished", || {
        let metrics = project.try_sh(&format!("curl -sf http://127.0.0.1:{port}/metrics"));
        metrics.out.contains(r#"runs_total{result="ok"} 1"#)
    });
    assert_eq!(project.sh("sort builds | xargs").out, "quick slow slow\n");
    let status = project.json("public/status.json");
    assert_eq!(status["nights"][0]["state"], "complete");
    assert_eq!(daemon.terminate(), Some(0));
}

/// Returns a project that has published the night before today, so a daemon runs today's at once.
fn project_that_is_one_night_behind() -> Project {
    let recipe = format!(
        r#"
        version = "1"
        build.run = "mkdir out; touch out/a"
        {PURE_WHEEL}
        "#
    );
    let project = scheduled_project("").recipe("p", &recipe);
    project.nw(0, "publish --date yesterday");
    project
}

#[test]
fn tools_promtool_accepts_the_metrics() {
    need!("curl", "promtool");
    let project = project_that_is_one_night_behind();
    let port = free_port();
    let _daemon = project.spawn(&format!("nightwheel daemon --listen {port}"));
    let get_metrics = format!("curl -sf http://127.0.0.1:{port}/metrics");
    eventually("a night has run", || {
        let metrics = project.try_sh(&get_metrics);
        metrics.out.contains(r#"runs_total{result="ok"} 1"#)
    });
    project.sh(&format!("{get_metrics} | promtool check metrics"));
}

#[test]
fn tools_idle_the_daemon_is_unhealthy_while_its_config_is_broken() {
    // The daemon reads its config every 20 seconds.
    need!("curl");
    let project = project_that_is_one_night_behind();
    let port = free_port();
    let mut daemon = project.spawn(&format!("nightwheel daemon --listen {port}"));
    wait_for_port(port);
    let check_health = format!("curl -sf http://127.0.0.1:{port}/healthz");
    let is_healthy = || project.try_sh(&check_health).code == 0;
    eventually("the daemon is idle", || {
        project.read("log").contains("the next run is at") && is_healthy()
    });

    let valid = project.read("publish.toml");
    project.write("publish.toml", format!("{valid}oops"));
    eventually("the broken edit is reported", || {
        !is_healthy() && project.read("log").contains("publish.toml:7")
    });
    project.write("publish.toml", valid);
    eventually("the daemon is healthy again", is_healthy);
    assert_eq!(daemon.terminate(), Some(0));
}

#[test]
fn two_daemons_catch_up_newest_first_and_record_the_rest_as_missed() {
    let recipe = r#"
        build.run = "echo $NIGHTLY_DATE >>ROOT/builds"
        build.cache = false
    "#;
    let project = scheduled_project("catch_up = 2").recipe("p", recipe);
    let plan = project.nw(0, "plan --json").json();
    let today: Night = plan["date"].as_str().unwrap().parse().unwrap();
    let yesterday = today.previous();
    let first = yesterday.previous().previous().previous();
    project.nw(0, &format!("publish --date {first}"));
    project.nw(1, "status --max-age 36h").prints("too old");

    project.write("log", "");
    let daemons = [(); 2].map(|()| project.spawn("nightwheel daemon"));
    eventually("both have caught up", || {
        project.read("log").matches("the next run is at").count() == 2
    });
    for mut daemon in daemons {
        assert_eq!(daemon.terminate(), Some(0));
    }
    let built = project.read("builds");
    assert_eq!(built, format!("{first}\n{today}\n{yesterday}\n"));
    let status = project.nw(0, "status --json --max-age 36h").json();
    let nights = status["nights"].as_array().unwrap();
    let states: Vec<_> = nights.iter().map(|night| &night["state"]).collect();
    let expected = ["complete", "complete", "missed", "missed", "complete"];
    assert_eq!(states, expected);
}

#[test]
fn a_daemon_that_has_seen_a_ledger_starts_no_new_channel_in_its_place() {
    let project = project_that_is_one_night_behind();
    let run_until = |text: &str| {
        project.write("log", "");
        let mut daemon = project.spawn("nightwheel daemon");
        eventually(text, || project.read("log").contains(text));
        assert_eq!(daemon.terminate(), Some(0));
    };
    run_until("the next run is at");
    project.sh("mv public unmounted; mkdir public");
    run_until("had a ledger, and now has none");
    assert_eq!(project.sh("ls -A public").out, "");
}

#[test]
fn tools_the_daemon_runs_every_track_and_its_metrics_tell_them_apart() {
    need!("curl", "promtool");
    let recipe = format!(
        r#"
        version = "1"
        matrix.platform = "any"
        build.run = "mkdir out; touch out/a"
        {PURE_WHEEL}
        "#
    );
    let tracks =
        "[[track]]\nname = 'bad'\nrecipes = 'bad'\n[[track]]\nname = 'good'\nrecipes = 'recipes'";
    let project = scheduled_project(tracks).recipe("p", &recipe);
    project.write("bad/p/recipe.toml", recipe.replace("mkdir", "false; mkdir"));
    project.nw(1, "publish --date yesterday");

    let port = free_port();
    let _daemon = project.spawn(&format!("nightwheel daemon --listen {port}"));
    let get_metrics = format!("curl -sf http://127.0.0.1:{port}/metrics");
    eventually("each channel has had its night", || {
        let metrics = project.try_sh(&get_metrics).out;
        metrics.contains(r#"runs_total{result="ok"} 2"#)
            && project.read("log").contains("the next run is at")
    });
    project
        .sh(&get_metrics)
        .prints("failed_jobs 0")
        .prints(r#"failed_jobs{track="bad"} 1"#)
        .prints(r#"failed_jobs{track="good"} 0"#)
        .prints(r#"{target="p-any",platform="any",track="good"}"#);
    project.sh(&format!("{get_metrics} | promtool check metrics"));
    let status = project.json("public/tracks/good/status.json");
    assert_eq!(status["nights"].as_array().unwrap().len(), 2);
}
