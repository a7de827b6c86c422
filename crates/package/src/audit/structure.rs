//! Checks the names, links and kinds of files that decide whether a package unpacks and works wherever a user puts it.

use std::collections::{HashMap, HashSet};

use nightwheel_core::{Os, Platform, files};

use super::context::Audit;
use super::finding::{Code, Finding};
use crate::archive::{self, Format, Kind, Member, base_name, canonical};
use crate::facts::{Contents, Entry, Facts};

/// Windows allows 260 characters in a path, and the path of a typical `site-packages` takes about 80 of them.
const MAX_WINDOWS_NAME_CHARS: usize = 180;

/// No common file system allows more in one part of a path.
const MAX_FILE_NAME_BYTES: usize = 255;

/// Runs every check of this file on a package for `platform`.
pub(super) fn check(audit: &mut Audit, platform: Option<Platform>) {
    check_duplicates(audit, platform);
    check_parents(audit);
    check_links(audit);
    for entry in &audit.facts.entries {
        audit
            .findings
            .extend(check_name(audit.facts, &entry.member.name, platform));
        audit.findings.extend(check_contents(entry));
    }
}

/// Returns the folders above `name`, outermost first.
fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(index, _)| &name[..index])
}

fn names_of_non_folders(facts: &Facts) -> impl Iterator<Item = &str> {
    facts
        .members()
        .filter(|member| member.kind != Kind::Folder)
        .map(|member| member.name.as_str())
}

fn check_name(facts: &Facts, name: &str, platform: Option<Platform>) -> Option<Finding> {
    if archive::escapes(name) {
        let problem = "would be unpacked outside the target folder";
        return Some(Finding::about(Code::PathEscapes, name, problem));
    }
    if name
        .split(['/', '\\'])
        .any(|part| part.len() > MAX_FILE_NAME_BYTES)
    {
        let problem = format!(
            "has a part of more than {MAX_FILE_NAME_BYTES} bytes, so it cannot be unpacked"
        );
        return Some(Finding::about(Code::WindowsName, name, problem).error_if(true));
    }
    if name.contains('\\') {
        // Some Windows tools write zip archives this way, and packaging corrects those.
        let is_zip_archive = facts.format == Format::Zip && !facts.is_wheel();
        let finding = Finding::about(Code::BackslashInName, name, "has a backslash");
        return Some(finding.error_if(!is_zip_archive));
    }
    if !matches!(platform, Some(Platform::Windows(_) | Platform::Any)) {
        return None;
    }
    if name.chars().count() > MAX_WINDOWS_NAME_CHARS {
        let problem = format!("is longer than {MAX_WINDOWS_NAME_CHARS} characters");
        return Some(Finding::about(Code::WindowsName, name, problem));
    }
    if files::windows_objection(name).is_some() {
        let problem = "cannot be created on Windows";
        return Some(Finding::about(Code::WindowsName, name, problem));
    }
    None
}

/// Reports names that occur twice, or that differ only in letter case.
fn check_duplicates(audit: &mut Audit, platform: Option<Platform>) {
    let is_case_sensitive = platform.and_then(Platform::os) == Some(Os::Linux);
    let mut by_lower_case: HashMap<Box<str>, &str> =
        HashMap::with_capacity(audit.facts.entries.len());
    for name in names_of_non_folders(audit.facts) {
        let Some(other) = by_lower_case.insert(canonical(name).to_lowercase().into(), name) else {
            continue;
        };
        audit.report(if canonical(other) == canonical(name) {
            Finding::about(Code::DuplicateMember, name, "is in the package twice")
        } else {
            let problem = format!("differs from `{other}` only in letter case");
            Finding::about(Code::CaseCollision, name, problem).error_if(!is_case_sensitive)
        });
    }
}

/// Reports members that lie below a file or a link.
fn check_parents(audit: &mut Audit) {
    let non_folders: HashSet<_> = names_of_non_folders(audit.facts).map(canonical).collect();
    for Member { name, .. } in audit.facts.members() {
        if let Some(parent) =
            ancestors(&canonical(name)).find(|parent| non_folders.contains(*parent))
        {
            let problem = format!("lies below `{parent}`, which is not a folder");
            audit.report(Finding::about(Code::DuplicateMember, name, problem));
        }
    }
}

/// Reports links that leave the package or lead to nothing.
fn check_links(audit: &mut Audit) {
    let facts = audit.facts;
    let is_link = |member: &Member| matches!(member.kind, Kind::Symlink(_) | Kind::HardLink(_));
    if !facts.members().any(is_link) {
        return;
    }
    let symlinks = facts.symlinks();
    // An archive need not list its folders, so they are added here. The empty name is the root.
    let mut existing = HashSet::from([""]);
    for member in facts.members() {
        existing.extend(ancestors(&member.name));
        existing.insert(&member.name);
    }
    let has_top_folder = !facts.is_wheel() && facts.top_folder().is_some();
    for Member { name, kind, .. } in facts.members() {
        let (Kind::Symlink(target) | Kind::HardLink(target)) = kind else {
            continue;
        };
        let destination = match kind {
            Kind::HardLink(_) if archive::escapes(target) => None,
            Kind::HardLink(_) => Some(target.clone()),
            _ if climbs_out(name, target, has_top_folder) => None,
            _ => archive::resolve(name, |link| symlinks.get(link).copied()),
        };
        match destination {
            None => {
                let problem = format!("points to `{target}`, which leaves the package or loops");
                audit.report(Finding::about(Code::EscapingSymlink, name, problem));
            }
            Some(destination) if !existing.contains(destination.as_str()) => {
                let problem = format!("points to `{target}`, which is not in the package");
                audit.report(Finding::about(Code::BrokenSymlink, name, problem));
            }
            Some(_) => {}
        }
    }
}

/// Whether a symlink's target starts with enough `..` to leave the package. Packaging renames the top folder, so a
/// link may not leave that folder either, even to come back in.
fn climbs_out(link: &str, target: &str, has_top_folder: bool) -> bool {
    let depth = link
        .matches('/')
        .count()
        .saturating_sub(has_top_folder.into());
    target.split('/').take_while(|part| *part == "..").count() > depth
}

fn check_contents(entry: &Entry) -> Option<Finding> {
    let name = &entry.member.name;
    if entry.member.kind == Kind::Special {
        let problem = "is a device, pipe or socket";
        return Some(Finding::about(Code::SpecialFile, name, problem));
    }
    let extension = base_name(name)
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension);
    match (&entry.contents, extension.to_ascii_lowercase().as_str()) {
        (Contents::Malformed(why), _) => {
            let problem = format!("cannot be read: {why}");
            Some(Finding::about(Code::MalformedBinary, name, problem))
        }
        (Contents::Other, "so" | "dylib" | "pyd") if entry.member.kind == Kind::File => {
            // A `.so` may be a linker script, but Python loads whatever is named like an extension module.
            let is_module = extension == "pyd"
                || [".abi3.", ".cpython-"]
                    .iter()
                    .any(|it| base_name(name).contains(it));
            Some(Finding::about(Code::NotABinary, name, "is not a library").error_if(is_module))
        }
        _ => None,
    }
}
