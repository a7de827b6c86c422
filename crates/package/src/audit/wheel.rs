//! Checks a wheel's `.dist-info` folder against its file name, its members, and what installers accept.
//!
//! The rules are in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nightwheel_core::{PlatformTag, ProjectName, Requirement, WheelName, parse_version};

use super::context::Audit;
use super::finding::{Code, Finding};
use crate::archive::{Kind, RecordEntry, canonical, record_hash, record_rows};
use crate::facts::{Entry, Facts};

/// Runs every check of this file on the wheel `name`.
pub(super) fn check(audit: &mut Audit, name: &WheelName) {
    let folders = audit.facts.dist_infos();
    let [dist_info] = folders[..] else {
        let count = folders.len();
        let message = format!("the wheel has {count} `.dist-info` folders, and needs exactly one");
        audit.report(Finding::new(Code::BadMetadata, message));
        return;
    };
    for file in ["METADATA", "WHEEL"] {
        if audit.facts.dist_file(file).is_none() {
            let member = format!("{dist_info}/{file}");
            audit.report(Finding::about(Code::BadMetadata, &member, "is missing"));
        }
    }
    check_project_and_version(audit, name, dist_info);
    check_tags(audit, name, dist_info);
    check_installable(audit, dist_info);
    check_record(audit, dist_info);
}

/// Checks that `METADATA` and the name of the `.dist-info` folder agree with the file name.
fn check_project_and_version(audit: &mut Audit, name: &WheelName, dist_info: &str) {
    let Some(metadata) = audit.facts.dist_headers("METADATA") else {
        return;
    };
    let member = format!("{dist_info}/METADATA");
    let field = |name| metadata.get(name).unwrap_or_default();
    let (project, version) = match (
        field("Name").parse::<ProjectName>(),
        parse_version(&field("Version")),
    ) {
        (Ok(project), Ok(version)) => (project, version),
        (Err(error), _) | (_, Err(error)) => {
            let problem = format!("is invalid: {error}");
            audit.report(Finding::about(Code::BadMetadata, &member, problem));
            return;
        }
    };
    let but = format!("but the file name says {} {}", name.project, name.version);
    if project != name.project || version != name.version {
        let problem = format!("says {project} {version}, {but}");
        let mut finding = Finding::about(Code::NameMismatch, &member, problem);
        // Stamping writes one version everywhere, so it fixes a wrong version but not a wrong project.
        finding.about_claim = project == name.project;
        audit.report(finding);
    }
    if !is_dist_info_of(dist_info, name) {
        let problem = format!("is the metadata's folder, {but}");
        audit.report(Finding::about(Code::NameMismatch, dist_info, problem).about_claim());
    }
}

fn is_dist_info_of(folder: &str, name: &WheelName) -> bool {
    let Some((project, version)) = folder.trim_end_matches(".dist-info").rsplit_once('-') else {
        return false;
    };
    project
        .parse::<ProjectName>()
        .is_ok_and(|project| project == name.project)
        && parse_version(version).is_ok_and(|version| version == name.version)
}

/// Checks that `WHEEL` has a supported version and the same tags as the file name.
fn check_tags(audit: &mut Audit, name: &WheelName, dist_info: &str) {
    let Some(wheel) = audit.facts.dist_headers("WHEEL") else {
        return;
    };
    let member = format!("{dist_info}/WHEEL");
    let format_version = wheel.get("Wheel-Version").unwrap_or_default();
    if !format_version.starts_with("1.") {
        let problem = "has no `Wheel-Version: 1.x`";
        audit.report(Finding::about(Code::BadMetadata, &member, problem));
    }
    // Some back ends write a compressed tag set such as `py2.py3-none-any`, so each line is parsed as a file name.
    let lines = wheel.all("Tag");
    let tag_sets: Vec<WheelName> = lines
        .iter()
        .filter_map(|line| format!("x-0-{line}.whl").parse().ok())
        .collect();
    let stated: BTreeSet<String> = tag_sets.iter().flat_map(WheelName::tags).collect();
    if stated == BTreeSet::from_iter(name.tags()) {
        return;
    }
    // pip and uv install by the file name. `WHEEL` misleads them later only if it is for another machine or Python.
    let is_harmless = tag_sets.iter().any(|stated| overlaps(stated, name));
    let problem = format!(
        "says `{}`, but the file name says `{}`",
        lines.join(", "),
        name.tags().join(", ")
    );
    let finding = Finding::about(Code::WheelTagMismatch, &member, problem);
    audit.report(finding.error_if(!is_harmless).about_claim());
}

/// Whether some interpreter and machine that the tags of `name` cover would also accept those of `stated`.
fn overlaps(stated: &WheelName, name: &WheelName) -> bool {
    let runs_on_named_platform = |stated| {
        let mut named = name.platforms.iter().filter_map(PlatformTag::platform);
        named.any(|named| named.runs(stated))
    };
    let mut stated_platforms = stated.platforms.iter().filter_map(PlatformTag::platform);
    stated
        .python
        .iter()
        .any(|python| name.python.contains(python))
        && stated.abi.iter().any(|abi| name.abi.contains(abi))
        && stated_platforms.any(runs_on_named_platform)
}

/// The folders that a wheel's `.data` may have.
const SCHEMES: [&str; 5] = ["purelib", "platlib", "headers", "scripts", "data"];

/// Checks for what pip or uv refuses to install, although the wheel's contents are whole.
fn check_installable(audit: &mut Audit, dist_info: &str) {
    check_metadata(audit, dist_info);
    check_entry_points(audit, dist_info);
    for member in audit
        .facts
        .members()
        .filter(|member| member.kind != Kind::Folder)
    {
        if let Some((top, rest)) = member.name.split_once('/')
            && top
                .strip_suffix(".data")
                .is_some_and(|stem| stem.contains('-'))
            && !rest
                .split_once('/')
                .is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
        {
            let problem = format!(
                "is in none of `{}`, so installers have no place for it",
                SCHEMES.join("`, `")
            );
            audit.report(Finding::about(Code::BadMetadata, &member.name, problem));
        }
    }
}

fn check_metadata(audit: &mut Audit, dist_info: &str) {
    let member = format!("{dist_info}/METADATA");
    if audit
        .facts
        .dist_file("METADATA")
        .is_some_and(|bytes| str::from_utf8(bytes).is_err())
    {
        audit.report(Finding::about(
            Code::BadMetadata,
            &member,
            "is not UTF-8, which pip requires",
        ));
    }
    let fields = audit
        .facts
        .dist_headers("METADATA")
        .map(|metadata| metadata.all("Requires-Dist"));
    for field in fields.unwrap_or_default() {
        if Requirement::is_malformed(&field) {
            let problem = format!("requires `{field}`, which pip refuses as invalid");
            audit.report(Finding::about(Code::BadMetadata, &member, problem));
        }
    }
}

/// An installer writes a launcher for each script, and that must have a function to call.
fn check_entry_points(audit: &mut Audit, dist_info: &str) {
    let text = String::from_utf8_lossy(
        audit
            .facts
            .dist_file("entry_points.txt")
            .unwrap_or_default(),
    );
    let mut is_script = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            is_script = matches!(line, "[console_scripts]" | "[gui_scripts]");
        } else if is_script
            && line.contains('=')
            && !line.starts_with(['#', ';'])
            && !line.contains(':')
        {
            let problem = format!("has the script `{line}`, which names no `module:function`");
            audit.report(Finding::about(
                Code::BadMetadata,
                &format!("{dist_info}/entry_points.txt"),
                problem,
            ));
        }
    }
}

/// Compares a wheel's members with its `RECORD`.
///
/// Installers do not check `RECORD`, and packaging writes a new one. So a stale or oddly spelt row is only a
/// warning. It is an error if the row shows that one of the package's own files has changed or is gone.
fn check_record(audit: &mut Audit, dist_info: &str) {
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
        positions.entry(canonical(&member.name)).or_insert(position);
    }
    let mut rows = vec![None; facts.entries.len()];
    let mut unmatched = HashMap::new();
    for row in record_rows(record) {
        let row = row?;
        if let Some(&position) = positions.get(&*canonical(&row.path)) {
            rows[position] = Some(compare(facts, &facts.entries[position], &row));
        } else {
            unmatched.insert(canonical(&row.path).into_owned(), row);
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
