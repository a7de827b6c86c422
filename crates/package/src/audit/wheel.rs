//! Checks a wheel's `.dist-info` folder against its file name and its members.
//!
//! The rules are in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::collections::BTreeSet;

use nightwheel_core::{PlatformTag, ProjectName, WheelName, parse_version};

use super::context::Audit;
use super::finding::{Code, Finding};
use super::{installable, record};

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
    installable::check(audit, dist_info);
    record::check(audit, dist_info);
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
