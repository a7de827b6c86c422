//! Compares a wheel's members with its `RECORD`.
//!
//! Installers do not check `RECORD`, and packaging writes a new one. So a stale or oddly spelt row is only a
//! warning. It is an error if the row shows that one of the package's own files has changed or is gone.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::context::Audit;
use super::finding::{Code, Finding};
use crate::archive::{Kind, RecordEntry, canonical, canonical_ref, record_hash, record_rows};
use crate::facts::{Entry, Facts};

pub(super) fn check(audit: &mut Audit, dist_info: &str) {
    let facts = audit.facts;
    let record_path = format!("{dist_info}/RECORD");
    let mut report = |name: &str, problem: &str, is_damage: bool| {
        // Tools that retag or rename a wheel often leave the rows of its metadata as they were.
        let is_metadata = name
            .split('/')
            .next()
            .is_some_and(|top| top.ends_with(".dist-info"));
        audit.report(
            Finding::about(Code::RecordMismatch, name, problem).error_if(is_damage && !is_metadata),
        );
    };
    let Matched { rows, unmatched } = match facts
        .dist_file("RECORD")
        .map(|it| match_rows(facts, it))
    {
        Some(Ok(matched)) => matched,
        Some(Err(why)) => return report(&record_path, &format!("is not valid CSV: {why}"), false),
        None => return report(&record_path, "is missing", false),
    };
    let mut unlisted = Vec::new();
    for (entry, row) in facts.entries.iter().zip(rows) {
        let name = &entry.member.name;
        // `RECORD` cannot hold its own hash, or those of its signatures.
        let is_exempt = matches!(name.strip_prefix(&record_path), Some("" | ".jws" | ".p7s"));
        if entry.member.kind != Kind::File || is_exempt {
            continue;
        }
        match row {
            Some(Row::Right) => {}
            Some(Row::Odd(problem)) => report(name, problem, false),
            Some(Row::Contradicts) => {
                report(name, "does not have the hash that `RECORD` states", true);
            }
            None => {
                report(name, "is not listed in `RECORD`", false);
                unlisted.push(entry);
            }
        }
    }
    // A file that was moved, as out of a renamed `.data` folder, is still there.
    let moved: HashSet<String> = unlisted
        .iter()
        .map(|entry| record_hash("sha256", entry.sha256.bytes()))
        .collect();
    for (path, row) in unmatched {
        if !path.is_empty() && !row.path.ends_with('/') {
            let is_derived = row.hash.is_empty() || path.rsplit('.').next() == Some("pyc");
            let is_lost = !is_derived && !moved.contains(&row.hash);
            report(
                &path,
                "is listed in `RECORD`, but is not in the wheel",
                is_lost,
            );
        }
    }
}

struct Matched {
    /// The verdict on each member's row, in the members' order.
    rows: Vec<Option<Row>>,
    /// The rows that name no member, by canonical path.
    unmatched: HashMap<String, RecordEntry>,
}

/// Judges each row as it is read, because the rows of a large wheel would take much memory. Of two rows for one path, the last counts.
fn match_rows(facts: &Facts, record: &[u8]) -> Result<Matched, String> {
    let mut positions = HashMap::with_capacity(facts.entries.len());
    for (position, member) in facts.members().enumerate() {
        positions
            .entry(canonical_ref(&member.name))
            .or_insert(position);
    }
    let mut rows = vec![None; facts.entries.len()];
    let mut unmatched = HashMap::new();
    for row in record_rows(record) {
        let row = row?;
        if let Some(&position) = positions.get(&*canonical_ref(&row.path)) {
            rows[position] = Some(compare(facts, &facts.entries[position], &row));
        } else {
            unmatched.insert(canonical(&row.path), row);
        }
    }
    Ok(Matched { rows, unmatched })
}

#[derive(Clone, Copy)]
enum Row {
    Right,
    /// The row is wrong in a way that says nothing against the file.
    Odd(&'static str),
    Contradicts,
}

fn compare(facts: &Facts, entry: &Entry, row: &RecordEntry) -> Row {
    let actual = match facts.other_hashes.get(&entry.member.name) {
        Some(hash) => hash.clone(),
        None => record_hash("sha256", entry.sha256.bytes()),
    };
    if row.hash.trim_end_matches('=') == actual {
        let has_size = row.size.is_empty() || row.size.trim().parse() == Ok(entry.member.size);
        return if has_size {
            Row::Right
        } else {
            Row::Odd("does not have the size that `RECORD` states")
        };
    }
    let (algorithm, digest) = actual.split_once('=').unwrap_or_default();
    match row.hash.trim().split_once('=') {
        Some((stated, text)) if stated.eq_ignore_ascii_case(algorithm) => match respelled(text) {
            Some(stated) if stated == digest => {
                Row::Odd("has its hash in `RECORD` in another form than URL-safe Base64")
            }
            Some(stated) if stated.len() == digest.len() => Row::Contradicts,
            _ => Row::Odd("has no valid hash in `RECORD`"),
        },
        _ => Row::Odd("has no SHA-256 or stronger hash in `RECORD`"),
    }
}

/// Reads a digest in hexadecimal, in standard Base64 or as Python prints bytes, and spells it as `RECORD` should.
fn respelled(text: &str) -> Option<String> {
    let text = text
        .strip_prefix("b'")
        .map_or(text, |rest| rest.trim_end_matches('\''));
    let as_base64 = || {
        URL_SAFE_NO_PAD
            .decode(
                text.trim_end_matches('=')
                    .replace('+', "-")
                    .replace('/', "_"),
            )
            .ok()
    };
    Some(URL_SAFE_NO_PAD.encode(hex::decode(text).ok().or_else(as_base64)?))
}
