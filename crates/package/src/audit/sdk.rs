//! Checks that a package's CMake, pkg-config and libtool files work on a machine that has only that package.

use std::collections::HashSet;

use nightwheel_core::Platform;

use super::context::Audit;
use super::finding::{Code, Finding};
use super::platforms::needs::is_platforms_link_name;
use crate::archive::base_name;
use crate::config_file::{ConfigFile, Sdk, Syntax};
use crate::pkg_config::PkgConfig;

/// Absolute paths that are the same on every machine that has them.
const FIXED_PATHS: [&str; 3] = ["/dev/", "/proc/", "/System/Library/"];

pub(super) fn check(audit: &mut Audit, platform: Option<Platform>) {
    let files = ConfigFile::all_in(audit.facts);
    for file in &files {
        let paths = file.absolute_paths();
        let is_fixed = |path: &str| FIXED_PATHS.iter().any(|it| path.starts_with(it));
        if let Some(found) = paths.iter().find(|it| !is_fixed(&it.path)) {
            let problem = format!("names `{}` on line {}", found.path, found.line);
            let finding = Finding::about(Code::BuildPath, file.member, problem);
            audit.report(finding.with_symbol(Some(&found.path)));
        }
    }
    // A wheel's CMake files may count on those of the wheels that it requires.
    if let Some(platform) = platform.filter(|it| *it != Platform::Any)
        && !files.is_empty()
        && !audit.facts.is_wheel()
    {
        check_outside_packages(audit, &files, platform);
    }
}

fn check_outside_packages(audit: &mut Audit, files: &[ConfigFile], platform: Platform) {
    let sdk = Sdk::of(files);
    let names: HashSet<&str> = audit
        .facts
        .members()
        .map(|it| base_name(&it.name))
        .collect();
    let can_link = |library: &str| {
        let files =
            ["so", "a", "dylib", "dll.a"].map(|extension| format!("lib{library}.{extension}"));
        let mut files = files.into_iter().chain([format!("{library}.lib")]);
        // A library that is declared by its soname matches with any version.
        files.any(|file| names.contains(file.as_str()) || audit.require.declares_any_version(&file))
            || is_platforms_link_name(library, platform)
    };
    let mut findings = Vec::new();
    for file in files {
        let mut outside = Vec::new();
        if file.syntax == Syntax::PkgConfig {
            let fields = PkgConfig::parse(&file.text);
            let modules = [
                fields.modules("Requires"),
                fields.modules("Requires.private"),
            ]
            .concat();
            let modules = modules.into_iter().map(|(name, _)| name);
            outside.extend(
                modules
                    .filter(|name| !sdk.modules.contains(*name))
                    .map(str::to_owned),
            );
            let is_missing = |flag: &&str| flag.strip_prefix("-l").is_some_and(|it| !can_link(it));
            outside.extend(fields.flags("Libs").filter(is_missing).map(str::to_owned));
        }
        for call in file.find_calls() {
            // An indented call may be under a condition that is false.
            let is_made = call.indent.is_empty() || !sdk.targets_from(&call).is_empty();
            if is_made && !sdk.satisfies(&call) {
                outside.push(call.package.to_owned());
            }
        }
        outside.retain(|name| !audit.require.declares(name));
        if let Some(first) = outside.first() {
            let problem = format!("needs `{}` from the user's machine", outside.join("`, `"));
            let finding = Finding::about(Code::OutsidePackage, file.member, problem);
            findings.push(finding.with_symbol(Some(first)));
        }
    }
    audit.findings.append(&mut findings);
}
