//! Names, links and text files: what makes a package unpack and work in a place of the user's choosing.

use std::collections::{HashMap, HashSet};

use super::{Audit, Code, Finding};
use crate::inspect::archive::{self, Format, Kind, base_name};
use crate::inspect::facts::{Contents, Entry};
use crate::model::{Os, Platform};

/// Windows allows 260 characters, and a usual `site-packages` takes about 80 of them.
const LONGEST_ON_WINDOWS: usize = 180;

pub(super) fn check(audit: &mut Audit, home: Option<Platform>) {
    check_collisions(audit, home);
    check_links(audit);
    for entry in &audit.facts.entries {
        audit
            .findings
            .extend(check_name(audit, &entry.member.name, home));
        audit.findings.extend(check_contents(entry));
    }
}

fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at])
}

fn check_name(audit: &Audit, name: &str, home: Option<Platform>) -> Option<Finding> {
    let is_device = |part: &str| {
        let stem = part
            .split('.')
            .next()
            .unwrap_or_default()
            .to_ascii_uppercase();
        ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str())
            || matches!(
                stem.as_bytes(),
                [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']
            )
    };
    let on_windows = matches!(home, Some(Platform::Windows(_) | Platform::Any));
    if archive::escapes(name) {
        Some(Finding::at(
            Code::PathEscapes,
            name,
            "would be unpacked outside the target folder",
        ))
    } else if name.contains('\\') {
        Some(
            Finding::at(Code::BackslashInName, name, "has a backslash")
                .error_if(audit.facts.is_wheel() || audit.facts.format != Format::Zip),
        )
    } else if on_windows && name.chars().count() > LONGEST_ON_WINDOWS {
        Some(Finding::at(
            Code::WindowsName,
            name,
            format!("is longer than {LONGEST_ON_WINDOWS} characters"),
        ))
    } else if on_windows
        && (name.contains(['<', '>', ':', '"', '|', '?', '*']) || name.split('/').any(is_device))
    {
        Some(Finding::at(
            Code::WindowsName,
            name,
            "cannot be created on Windows",
        ))
    } else {
        None
    }
}

fn check_collisions(audit: &mut Audit, home: Option<Platform>) {
    let leaves = || {
        audit
            .facts
            .entries
            .iter()
            .map(|entry| &entry.member)
            .filter(|member| member.kind != Kind::Folder)
    };
    let mut seen: HashMap<String, &str> = HashMap::new();
    for name in leaves().map(|member| member.name.as_str()) {
        match seen.insert(name.to_lowercase(), name) {
            Some(other) if other == name => {
                audit.findings.push(Finding::at(
                    Code::DuplicateMember,
                    name,
                    "is in the package twice",
                ));
            }
            Some(other) => {
                let finding = Finding::at(
                    Code::CaseCollision,
                    name,
                    format!("differs from `{other}` only in letter case"),
                );
                audit
                    .findings
                    .push(finding.error_if(home.and_then(Platform::os) != Some(Os::Linux)));
            }
            None => {}
        }
    }
    let names: HashSet<&str> = leaves().map(|member| member.name.as_str()).collect();
    for name in audit.facts.entries.iter().map(|entry| &entry.member.name) {
        if let Some(above) = ancestors(name).find(|above| names.contains(above)) {
            audit.findings.push(Finding::at(
                Code::DuplicateMember,
                name,
                format!("lies below `{above}`, which is not a folder"),
            ));
        }
    }
}

fn check_links(audit: &mut Audit) {
    let facts = audit.facts;
    if facts
        .entries
        .iter()
        .all(|entry| matches!(entry.member.kind, Kind::File | Kind::Folder))
    {
        return;
    }
    let links = facts.symlinks();
    let names = facts.entries.iter().map(|entry| entry.member.name.as_str());
    let present: HashSet<&str> = names
        .flat_map(|name| ancestors(name).chain([name]))
        .chain([""])
        .collect();
    let has_top = !facts.is_wheel() && facts.top_folder().is_some();
    for entry in &facts.entries {
        let name = &entry.member.name;
        let (target, end) = match &entry.member.kind {
            Kind::Symlink(target) => (
                target,
                archive::resolve(name, |link| links.get(link).copied()),
            ),
            Kind::HardLink(target) => (
                target,
                Some(target.clone()).filter(|target| !archive::escapes(target)),
            ),
            _ => continue,
        };
        // Packaging renames the top folder, so a link may not pass through it either.
        let depth = name.matches('/').count().saturating_sub(has_top.into());
        let climbs = matches!(entry.member.kind, Kind::Symlink(_))
            && target.split('/').take_while(|part| *part == "..").count() > depth;
        match end.filter(|_| !climbs) {
            None => audit.findings.push(Finding::at(
                Code::EscapingSymlink,
                name,
                format!("points to `{target}`, which leaves the package or loops"),
            )),
            Some(end) if !present.contains(end.as_str()) => {
                audit.findings.push(Finding::at(
                    Code::BrokenSymlink,
                    name,
                    format!("points to `{target}`, which is not in the package"),
                ));
            }
            Some(_) => {}
        }
    }
}

fn check_contents(entry: &Entry) -> Option<Finding> {
    let name = &entry.member.name;
    let extension = base_name(name)
        .rsplit_once('.')
        .map(|(_, end)| end.to_ascii_lowercase())
        .unwrap_or_default();
    match (&entry.contents, &entry.member.kind, extension.as_str()) {
        (_, Kind::Special, _) => Some(Finding::at(
            Code::SpecialFile,
            name,
            "is a device, pipe or socket",
        )),
        (Contents::Malformed(what), ..) => Some(Finding::at(
            Code::MalformedBinary,
            name,
            format!("cannot be read: {what}"),
        )),
        (Contents::Other, Kind::File, "so" | "dylib" | "pyd") => {
            Some(Finding::at(Code::NotABinary, name, "is not a library"))
        }
        (Contents::Text(text), _, "cmake" | "pc") => {
            let (line, path) = build_path(&String::from_utf8_lossy(text), extension == "pc")?;
            Some(
                Finding::at(
                    Code::BuildPath,
                    name,
                    format!("names `{path}` on line {line}"),
                )
                .symbol(Some(&path)),
            )
        }
        _ => None,
    }
}

/// The first absolute path that a user's machine is unlikely to have, and its line.
fn build_path(text: &str, is_pkg_config: bool) -> Option<(usize, String)> {
    const EVERYWHERE: [&str; 7] = [
        "/usr/lib",
        "/usr/include",
        "/usr/bin",
        "/System/",
        "/dev/",
        "/lib/",
        "/lib64/",
    ];
    let is_build_path = |word: &&str| {
        let drive = matches!(word.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
        let rooted = word.strip_prefix('/').is_some_and(|rest| {
            rest.starts_with(char::is_alphanumeric) && (is_pkg_config || rest.contains('/'))
        });
        // `/LIBPATH:x/y` is an option of Microsoft's linker.
        drive
            || (rooted
                && !word.contains(':')
                && !EVERYWHERE.iter().any(|prefix| word.starts_with(prefix)))
    };
    let code = text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim_start().starts_with('#'));
    code.into_iter().find_map(|(at, line)| {
        let words = line.split(|c: char| c.is_whitespace() || "\"';=(,".contains(c));
        let mut words = words.map(|word| {
            word.strip_prefix("-L")
                .or_else(|| word.strip_prefix("-I"))
                .unwrap_or(word)
        });
        Some((
            at + 1,
            words.find(is_build_path)?.trim_end_matches(')').to_owned(),
        ))
    })
}
