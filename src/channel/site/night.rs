//! A night's page.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::chart::change;
use super::{fill, sign};
use crate::model::{
    Attempt, FileRecord, JobId, JobRecord, Key, Ledger, Listed, Manifest, Outcome, Page, Timestamp,
};

pub(super) fn link(file: &Listed, page: &Key) -> Value {
    json!({ "name": file.name, "href": format!("{}#sha256={}", file.key().link_from(page), file.sha256), "size": file.size, "yanked": file.yanked.is_some() })
}

fn file(file: &FileRecord, page: &Key) -> Value {
    let needs = &file.needs;
    let list = |label: &str, items: Vec<String>| {
        (!items.is_empty()).then(|| format!("{label}{}", items.join(", ")))
    };
    let numbers = |set: &BTreeSet<u16>| set.iter().map(u16::to_string).collect();
    let needs = [
        needs.glibc.map(|version| format!("glibc {version}")),
        needs.macos.map(|version| format!("macOS {version}")),
        needs.cpu.clone(),
        list("CUDA ", numbers(&needs.cuda.runtime)),
        list("cuDNN ", numbers(&needs.cuda.cudnn)),
        list("", [&needs.cuda.sass[..], &needs.cuda.ptx].concat()),
        list("", needs.external.iter().cloned().collect()),
        file.listed
            .requires_python
            .as_ref()
            .map(|range| format!("Python {range}")),
    ];
    json!({
        "link": link(&file.listed, page),
        "sha256": file.listed.sha256,
        "reason": file.listed.yanked,
        "needs": needs.into_iter().flatten().collect::<Vec<_>>(),
        "provenance": file.path.provenance().link_from(page),
    })
}

fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    (to - from).as_seconds_f64()
}

/// The job that ended last, and the chain of needed jobs that it waited for. `end` gives a job's end.
fn critical_path<'a>(manifest: &'a Manifest, end: impl Fn(&JobRecord) -> f64) -> Vec<&'a JobId> {
    let last = |jobs: Vec<&'a JobRecord>| {
        jobs.into_iter()
            .filter(|job| job.result().is_some())
            .max_by(|a, b| end(a).total_cmp(&end(b)))
    };
    let chain = std::iter::successors(last(manifest.jobs.iter().collect()), |job| {
        last(job.needs.iter().filter_map(|id| manifest.job(id)).collect())
    });
    chain.take(manifest.jobs.len()).map(|job| &job.id).collect()
}

fn attempt(attempt: &Attempt, page: &Key) -> Value {
    json!({ "outcome": attempt.outcome, "log": attempt.log.as_ref().map(|log| log.link_from(page)), "error": attempt.error, "tail": attempt.tail.join("\n") })
}

fn jobs(manifest: &Manifest, page: &Key) -> Value {
    let results = || manifest.jobs.iter().filter_map(JobRecord::result);
    let origin = results()
        .map(|attempt| attempt.started)
        .min()
        .unwrap_or_default();
    let queued = |attempt: &Attempt| {
        seconds_between(origin, attempt.started)
            - attempt.stages.first().map_or(0.0, |stage| stage.waited)
    };
    let start = results().map(queued).fold(0.0, f64::min);
    let end = |job: &JobRecord| {
        job.result().map_or(0.0, |attempt| {
            seconds_between(origin, attempt.started) + attempt.seconds
        })
    };
    let total = (manifest.jobs.iter().map(end).fold(0.0, f64::max) - start).max(0.001);
    let critical = critical_path(manifest, end);

    let rows = manifest.jobs.iter().map(|job| {
        let result = job.result();
        let stages = result.map_or(&[][..], |attempt| &attempt.stages);
        let bar = |kind: String, from: f64, seconds: f64, title: String| {
            json!({ "kind": kind, "left": format!("{:.2}", (from - start) / total * 100.0), "width": format!("{:.2}", seconds / total * 100.0), "title": title, "seconds": seconds })
        };
        let bars = stages.iter().flat_map(|stage| {
            let from = seconds_between(origin, stage.started);
            let name = stage.suite.clone().unwrap_or_else(|| stage.stage.to_string());
            let wait = (stage.waited >= total / 500.0).then(|| bar("wait".into(), from - stage.waited, stage.waited, "waiting".into()));
            wait.into_iter().chain([bar(stage.stage.to_string(), from, stage.seconds, format!("{name} on {}", stage.runner))])
        });
        let built = result.filter(|attempt| attempt.outcome == Outcome::Ok).map(Attempt::whole_seconds);
        json!({
            "id": job.id,
            "outcome": job.outcome,
            "retried": job.retried(),
            "result": result.map(|result| attempt(result, page)),
            "earlier": job.attempts.iter().filter(|other| Some(*other) != result).map(|other| attempt(other, page)).collect::<Vec<_>>(),
            "tests": result.map(|attempt| &attempt.tests),
            "seconds": result.map(|attempt| attempt.seconds),
            "waited": stages.iter().fold(0.0, |sum, stage| sum + stage.waited),
            "change": job.earlier_seconds.zip(built).map(|(before, now)| change(before, now)),
            "critical": critical.contains(&&job.id),
            "bars": bars.collect::<Vec<_>>(),
        })
    });
    json!({ "rows": rows.collect::<Vec<_>>(), "total": total })
}

pub(super) fn render(
    manifest: &Manifest,
    ledger: &Ledger,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let page = Page::Night(manifest.date).key();
    let entry = ledger.nights.get(&manifest.date);
    let wheels = manifest
        .listed()
        .filter(|file| file.name.is_wheel() && file.is_offered());
    let pins: BTreeSet<_> = wheels
        .map(|file| (file.name.project(), file.name.version(), &file.variant))
        .collect();
    let pins = pins.into_iter().map(|(project, version, variant)| {
        json!({ "project": project, "version": version, "index": variant.as_ref().map(|variant| format!("{variant}/")).unwrap_or_default() })
    });
    let expires = ledger.site.retention.and_then(|nights| {
        manifest
            .date
            .date()
            .checked_add_days(chrono::Days::new(nights.into()))
    });
    let checks = manifest.checks.iter().map(|check| json!({ "name": format!("{}: {}", check.recipe, check.name), "blocking": check.blocking, "result": attempt(&check.attempt, &page) }));
    let context = json!({
        "generation": generation,
        "site": ledger.site,
        "root": "../../",
        "date": manifest.date,
        "entry": entry,
        "sign": entry.map(|entry| sign(entry.state)),
        "pruned": manifest.pruned,
        "expires": expires,
        "pins": pins.collect::<Vec<_>>(),
        "sources": manifest.sources,
        "checks": checks.collect::<Vec<_>>(),
        "jobs": jobs(manifest, &page),
        "files": manifest.files.iter().map(|record| file(record, &page)).collect::<Vec<_>>(),
    });
    fill("night.html", &context)
}
