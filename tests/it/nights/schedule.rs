//! Cron schedules: when they fire, and which recipes are due on a night.

use nightwheel_build::config::schedule::Crontab;
use serde_json::{Value, json};

use crate::support::{EMPTY_BUILD, Project};

/// Returns the first `count` times after `after` at which `line` fires in `zone`, in UTC.
fn firings(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let crontab: Crontab = line.parse().unwrap();
    crontab
        .after(after.parse().unwrap(), zone.parse().unwrap())
        .take(count)
        .map(|time| time.format("%FT%R").to_string())
        .collect()
}

/// Returns a cron field for the values `low..=high`. `names` are those of the first values.
fn random_field(random: &mut fastrand::Rng, low: u32, high: u32, names: &[&str]) -> String {
    let a = random.u32(low..=high);
    let b = random.u32(low..=high);
    let step = random.u32(1..=high);
    let name = |value: u32| match names.get((value - low) as usize) {
        Some(name) => (*name).to_owned(),
        None => value.to_string(),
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
}

fn random_line(random: &mut fastrand::Rng) -> String {
    let weekdays = ["sun", "MON", "tue", "wed", "thu", "fri", "sat"];
    let fields = [
        random_field(random, 0, 59, &[]),
        random_field(random, 0, 23, &[]),
        random_field(random, 1, 31, &[]),
        random_field(random, 1, 12, &["jan", "FEB", "Mar"]),
        random_field(random, 0, 7, &weekdays),
    ];
    fields.join(" ")
}

const COMPARE_WITH_CRONSIM: &str = r#"
import datetime, itertools, json
from cronsim import CronSim, CronSimError

start = datetime.datetime(2027, 2, 27, 11, 30)
compared = 0
for line, ours in json.load(open("cases.json")):
    try:
        theirs = [time.strftime("%FT%R") for time in itertools.islice(CronSim(line, start), 6)]
    except CronSimError:
        # cronsim refuses 30 February even where the weekday would still fire.
        assert ours is None or not line.split()[4].startswith("*"), line
        continue
    assert theirs == (ours or [])[:len(theirs)], (line, ours, theirs)
    compared += len(theirs) == 6
assert compared > 2900, compared
"#;

#[test]
fn tools_schedules_agree_with_cronsim() {
    need!(".tools/venv");
    let mut random = fastrand::Rng::with_seed(5);
    let mut cases = Vec::new();
    for _ in 0..3000 {
        let line = random_line(&mut random);
        let is_valid = line.parse::<Crontab>().is_ok();
        let times = is_valid.then(|| firings(&line, "UTC", "2027-02-27T11:30:00Z", 6));
        cases.push(json!([line, times]));
    }
    let project = Project::empty();
    project.write("cases.json", Value::from(cases).to_string());
    project.write("check.py", COMPARE_WITH_CRONSIM);
    project.sh("python check.py");
}

#[test]
fn a_time_that_the_clocks_skip_fires_when_they_have_changed() {
    assert_eq!(
        firings("30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", 2),
        ["2027-03-14T07:00", "2027-03-15T06:30"]
    );
    assert_eq!(
        firings("@midnight", "America/Havana", "2027-03-13T12:00:00Z", 1),
        ["2027-03-14T05:00"]
    );
}

#[test]
fn a_time_that_the_clocks_repeat_fires_once() {
    assert_eq!(
        firings("30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", 2),
        ["2027-11-07T05:30", "2027-11-08T06:30"]
    );
}

#[test]
fn either_day_field_may_match_when_both_are_restricted() {
    assert_eq!(
        firings("0 0 13 * fri-sun", "UTC", "2027-04-10T12:00:00Z", 3),
        ["2027-04-11T00:00", "2027-04-13T00:00", "2027-04-16T00:00"]
    );
}

#[test]
fn check_shows_the_next_five_runs_in_the_schedules_zone() {
    let schedule = r#"
        [schedule]
        cron = "@weekly"
        timezone = "asia/tokyo"
    "#;
    let output = Project::new(schedule).nw(0, "check");
    assert_eq!(output.out.matches("00:00 +09:00 (Sun)").count(), 5);
}

#[test]
fn a_night_is_complete_without_a_recipe_that_is_not_due() {
    let project = Project::new("")
        .recipe("daily", EMPTY_BUILD)
        .recipe("weekly", "schedule.cron = '0 4 * * sat'");
    project
        .nw(0, "publish --date 2026-06-19..2026-06-20")
        .prints("2026-06-19: 1 of 1")
        .prints("2026-06-20: 2 of 2");
    let status = project.json("public/status.json");
    assert_eq!(status["nights"][1]["state"], "complete");
}
