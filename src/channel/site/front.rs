//! The front page. Each part has a cap, so the page stays small however large the channel grows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::chart::chart;
use super::{Records, fill, recent, sign};
use crate::model::{Cell, FileName, Ledger, Listed, Night, NightState, Outcome, Page, Variant};

const GRID_NIGHTS: usize = 30;
const GRID_ROWS: usize = 60;
const CHART_ROWS: usize = 24;
const MOST_OFFERS: usize = 40;
const MOST_FILES: usize = 100;
const MOST_NIGHTS: usize = 400;

pub(super) fn render(
    ledger: &Ledger,
    records: &Records,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let manifests: Vec<_> = recent(ledger)
        .filter_map(|night| records.manifests.get(&night))
        .collect();
    let mut room = MOST_FILES;
    let files = manifests.iter().map(|manifest| {
        let shown: Vec<_> = manifest
            .listed()
            .take(room)
            .map(|file| super::night::link(file, &Page::Front.key()))
            .collect();
        room -= shown.len();
        json!({ "date": manifest.date, "more": manifest.files.len() - shown.len(), "files": shown })
    });
    let files: Vec<_> = files.collect();
    let nights = ledger.listed_nights().rev().take(MOST_NIGHTS).map(
        |(date, entry)| json!({ "date": date, "state": entry.state, "sign": sign(entry.state) }),
    );
    let offered = manifests
        .iter()
        .flat_map(|manifest| manifest.listed())
        .chain(ledger.latest.values());
    let context = json!({
        "generation": generation,
        "site": ledger.site,
        "root": "",
        "updated": ledger.updated.format("%Y-%m-%d %H:%M UTC").to_string(),
        "newest": ledger.listed_nights().next_back().map(|(date, entry)| json!({ "date": date, "entry": entry, "sign": sign(entry.state) })),
        "last_complete": ledger.last_complete(),
        "offers": offers(offered),
        "grid": grid(ledger, records),
        "charts": charts(ledger, records),
        "recent": files,
        "nights": nights.collect::<Vec<_>>(),
    });
    fill("front.html", &context)
}

/// `3.12`, `3.13t`, `3.9+` or `any`.
fn python(file: &Listed) -> String {
    let FileName::Wheel(wheel) = &file.name else {
        return "any".into();
    };
    let dotted = |tag: &str| {
        tag.strip_prefix("cp3")
            .map(|minor| format!("3.{}", minor.trim_end_matches('m')))
    };
    match (dotted(&wheel.abi[0]), dotted(&wheel.python[0])) {
        (Some(exact), _) => exact,
        (None, Some(oldest)) if wheel.abi[0].starts_with("abi3") => format!("{oldest}+"),
        (None, exact) => exact.unwrap_or_else(|| {
            if wheel.python[0].starts_with("py") {
                "any".into()
            } else {
                wheel.python[0].clone()
            }
        }),
    }
}

/// What the picker can offer: the newest file for each project, variant, platform and Python.
/// Wheels of one version share a command, and so a row.
fn offers<'a>(files: impl Iterator<Item = &'a Listed>) -> Value {
    let mut newest: BTreeMap<_, &Listed> = BTreeMap::new();
    for file in files.filter(|file| file.is_offered()) {
        let known = newest
            .entry((
                file.name.project(),
                &file.variant,
                file.platform,
                file.name.kind(),
            ))
            .or_insert(file);
        if file.rank() > known.rank() {
            *known = file;
        }
    }
    let mut wheels: BTreeMap<_, Vec<&Listed>> = BTreeMap::new();
    for file in newest.values().filter(|file| file.name.is_wheel()) {
        wheels
            .entry((
                std::cmp::Reverse(file.date),
                file.name.project(),
                &file.variant,
                file.name.version(),
            ))
            .or_default()
            .push(file);
    }
    let fits = |files: &[&Listed]| {
        Vec::from_iter(
            files
                .iter()
                .map(|file| format!("{},{}", file.platform, python(file)))
                .collect::<BTreeSet<_>>(),
        )
        .join(" ")
    };
    let wheels = wheels.iter().take(MOST_OFFERS).map(|((date, project, variant, version), files)| {
        let platforms: BTreeSet<_> = files.iter().map(|file| file.platform.to_string()).collect();
        let index = variant.as_ref().map(|variant| format!("{variant}/")).unwrap_or_default();
        json!({ "date": date.0, "project": project, "variant": variant, "version": version, "index": index, "fits": fits(files), "platforms": platforms })
    });
    let archives = newest.values().filter(|file| !file.name.is_wheel()).take(2 * MOST_OFFERS).map(|file| {
        json!({ "link": super::night::link(file, &Page::Front.key()), "variant": file.variant.as_ref().map_or("", Variant::as_str), "fits": fits(&[file]) })
    });
    json!({ "wheels": wheels.collect::<Vec<_>>(), "archives": archives.collect::<Vec<_>>() })
}

fn grid(ledger: &Ledger, records: &Records) -> Value {
    let shown = ledger
        .nights
        .iter()
        .rev()
        .filter(|(_, entry)| entry.state != NightState::Pruned)
        .take(GRID_NIGHTS);
    let nights: Vec<(Night, bool)> = shown
        .map(|(night, entry)| (*night, entry.is_listed()))
        .collect();
    let cell = |night: Night, id: &str| {
        records
            .history
            .nights
            .get(&night)
            .and_then(|cells| cells.get(id))
            .map(|cell| cell.0)
    };
    let mut rows: Vec<(bool, Value)> = Vec::new();
    for (id, target) in &ledger.targets {
        // A job is stale if it has failed since it last succeeded; an upload, if a later night lacks it.
        let behind = |night: Night| {
            if target.recipe.is_some() {
                cell(night, id) == Some(Outcome::Failed)
            } else {
                nights[0].0 > night
            }
        };
        let stale = nights
            .iter()
            .any(|(night, _)| Some(*night) > target.last_good && behind(*night));
        let cells: Vec<_> = nights
            .iter()
            .map(|(night, listed)| json!([cell(*night, id), listed.then_some(night)]))
            .collect();
        rows.push((
            stale,
            json!({ "id": id, "last_good": target.last_good, "stale": stale, "cells": cells }),
        ));
    }
    let more = rows.len().saturating_sub(GRID_ROWS);
    if more > 0 {
        rows.sort_by_key(|(stale, _)| !stale);
    }
    let complete = ledger.last_complete();
    let heads = nights.iter().map(|(date, listed)| {
        json!({ "date": date, "day": date.date().format("%d").to_string(), "month": date.date().format("%b").to_string(), "listed": listed, "complete": complete == Some(*date) })
    });
    json!({ "nights": heads.collect::<Vec<_>>(), "rows": rows.into_iter().take(GRID_ROWS).map(|(_, row)| row).collect::<Vec<_>>(), "more": more })
}

fn charts(ledger: &Ledger, records: &Records) -> Vec<Value> {
    let nights = &records.history.nights;
    let rows = ledger.targets.keys().filter_map(|id| {
        let series = |value: fn(&Cell) -> u64| -> Vec<(usize, Night, u64)> {
            let values = nights
                .iter()
                .enumerate()
                .filter_map(|(place, (night, cells))| Some((place, *night, value(cells.get(id)?))));
            values.filter(|(.., value)| *value > 0).collect()
        };
        let size = chart(&series(|cell| cell.2), nights.len(), 10, 1024);
        let time = chart(
            &series(|cell| if cell.0 == Outcome::Ok { cell.1 } else { 0 }),
            nights.len(),
            30,
            30,
        );
        (size.is_some() || time.is_some()).then(|| json!({ "id": id, "size": size, "time": time }))
    });
    rows.take(CHART_ROWS).collect()
}
