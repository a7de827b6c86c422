//! A wheel's `.dist-info` against its name and its members.

use std::collections::{BTreeSet, HashMap};

use super::{Audit, Code, Finding};
use crate::inspect::archive::{Kind, parse_record, record_hash};
use crate::model::{PlatformTag, ProjectName, WheelName, parse_version};

pub(super) fn check(audit: &mut Audit, name: &WheelName) {
    let folders = audit.facts.dist_infos();
    let [folder] = folders[..] else {
        let message = format!(
            "the wheel has {} `.dist-info` folders, and needs exactly one",
            folders.len()
        );
        return audit
            .findings
            .push(Finding::new(Code::BadMetadata, message));
    };
    for file in ["METADATA", "WHEEL", "RECORD"] {
        if audit.facts.dist_file(file).is_none() {
            audit.findings.push(Finding::at(
                Code::BadMetadata,
                &format!("{folder}/{file}"),
                "is missing",
            ));
        }
    }
    check_identity(audit, name, folder);
    check_tags(audit, name, folder);
    check_record(audit, folder);
}

fn check_identity(audit: &mut Audit, name: &WheelName, folder: &str) {
    let Some(metadata) = audit.facts.dist_headers("METADATA") else {
        return;
    };
    let member = format!("{folder}/METADATA");
    let project = metadata
        .get("Name")
        .unwrap_or_default()
        .parse::<ProjectName>();
    let version = parse_version(&metadata.get("Version").unwrap_or_default());
    let (project, version) = match (project, version) {
        (Ok(project), Ok(version)) => (project, version),
        (Err(error), _) | (_, Err(error)) => {
            return audit.findings.push(Finding::at(
                Code::BadMetadata,
                &member,
                format!("is invalid: {error}"),
            ));
        }
    };
    let named = format!("but the file name says {} {}", name.project, name.version);
    if project != name.project {
        audit.findings.push(Finding::at(
            Code::NameMismatch,
            &member,
            format!("says {project} {version}, {named}"),
        ));
    } else if version != name.version {
        // Stamping writes one version everywhere.
        audit.findings.push(
            Finding::at(
                Code::NameMismatch,
                &member,
                format!("says {project} {version}, {named}"),
            )
            .about_claim(),
        );
    }
    let parts = folder.trim_end_matches(".dist-info").rsplit_once('-');
    let agrees = |(project, version): (&str, &str)| {
        project.parse().ok().as_ref() == Some(&name.project)
            && parse_version(version).ok().as_ref() == Some(&name.version)
    };
    if !parts.is_some_and(agrees) {
        audit.findings.push(
            Finding::at(
                Code::NameMismatch,
                folder,
                format!("is the metadata's folder, {named}"),
            )
            .about_claim(),
        );
    }
}

fn check_tags(audit: &mut Audit, name: &WheelName, folder: &str) {
    let Some(wheel) = audit.facts.dist_headers("WHEEL") else {
        return;
    };
    let member = format!("{folder}/WHEEL");
    if !wheel
        .get("Wheel-Version")
        .is_some_and(|version| version.starts_with("1."))
    {
        audit.findings.push(Finding::at(
            Code::BadMetadata,
            &member,
            "has no `Wheel-Version: 1.x`",
        ));
    }
    // Some back ends write a compressed tag set on one line.
    let lines = wheel.all("Tag");
    let sets: Vec<WheelName> = lines
        .iter()
        .filter_map(|line| format!("x-0-{line}.whl").parse().ok())
        .collect();
    let stated: BTreeSet<String> = sets.iter().flat_map(WheelName::tags).collect();
    if stated == name.tags().into_iter().collect() {
        return;
    }
    // pip and uv install by the file name. Only a `WHEEL` for another machine or Python misleads them later.
    let platforms = |name: &WheelName| {
        name.platforms
            .iter()
            .filter_map(PlatformTag::platform)
            .collect::<Vec<_>>()
    };
    let close = sets.iter().any(|set| {
        set.python.iter().any(|python| name.python.contains(python))
            && set.abi.iter().any(|abi| name.abi.contains(abi))
            && platforms(set)
                .iter()
                .any(|stated| platforms(name).iter().any(|named| named.runs(*stated)))
    });
    let rest = format!(
        "says `{}`, but the file name says `{}`",
        lines.join(", "),
        name.tags().join(", ")
    );
    audit.findings.push(
        Finding::at(Code::WheelTagMismatch, &member, rest)
            .error_if(!close)
            .about_claim(),
    );
}

fn check_record(audit: &mut Audit, folder: &str) {
    let facts = audit.facts;
    let Some(bytes) = facts.dist_file("RECORD") else {
        return;
    };
    let own = format!("{folder}/RECORD");
    let rows = match parse_record(bytes) {
        Ok(rows) => rows,
        Err(why) => {
            return audit.findings.push(Finding::at(
                Code::BadMetadata,
                &own,
                format!("is not valid CSV: {why}"),
            ));
        }
    };
    // pip accepts a Windows build's backslashes here.
    let mut rows: HashMap<String, _> = rows
        .iter()
        .map(|row| (row.path.trim_start_matches("./").replace('\\', "/"), row))
        .collect();
    for entry in &facts.entries {
        let name = &entry.member.name;
        let row = rows.remove(&name.replace('\\', "/"));
        let is_record = name
            .strip_prefix(&own)
            .is_some_and(|rest| ["", ".jws", ".p7s"].contains(&rest));
        if entry.member.kind != Kind::File || is_record {
            continue;
        }
        let actual = facts
            .other_hashes
            .get(name)
            .cloned()
            .unwrap_or_else(|| record_hash("sha256", entry.sha256.bytes()));
        let problem = match row {
            None => "is not listed in `RECORD`",
            Some(row) if row.hash.is_empty() => "has no hash in `RECORD`",
            Some(row) if row.hash.trim_end_matches('=') != actual => {
                "does not have the hash that `RECORD` states"
            }
            Some(row)
                if !row.size.is_empty() && row.size.trim().parse() != Ok(entry.member.size) =>
            {
                "does not have the size that `RECORD` states"
            }
            Some(_) => continue,
        };
        audit
            .findings
            .push(Finding::at(Code::RecordMismatch, name, problem));
    }
    for path in rows
        .keys()
        .filter(|path| !path.is_empty() && !path.ends_with('/'))
    {
        audit.findings.push(Finding::at(
            Code::RecordMismatch,
            path,
            "is listed in `RECORD`, but is not in the wheel",
        ));
    }
}
