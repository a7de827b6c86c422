//! Checks for what pip or uv refuses to install, although the wheel's contents are whole.

use nightwheel_core::Requirement;

use super::context::Audit;
use super::finding::{Code, Finding};
use crate::archive::Kind;

/// The folders that a wheel's `.data` may have.
const SCHEMES: [&str; 5] = ["purelib", "platlib", "headers", "scripts", "data"];

pub(super) fn check(audit: &mut Audit, dist_info: &str) {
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
