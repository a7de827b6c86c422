//! Changes config files so that they do without the other packages whose libraries are bundled.

use std::sync::LazyLock;

use regex::Regex;

use super::names::{link_name_of, simplified, stands_for};
use super::needs::Needs;
use super::supplies::Supplies;
use crate::archive::parent;
use crate::config_file::{ConfigFile, FindCall, regex};
use crate::loader::layout::way;
use crate::pkg_config::{PkgConfig, with_field};

/// Returns a pkg-config file with the options of those modules in the place of their names.
pub(super) fn without_modules(file: &ConfigFile, needs: &Needs, supplies: &Supplies) -> String {
    let fields = PkgConfig::parse(&file.text);
    let has_shared_library = supplies.graph.members().any(|(_, it)| !it.code.is_program);
    let mut text = file.text.clone();
    for (requires, libs) in [("Requires", "Libs"), ("Requires.private", "Libs.private")] {
        let is_public = libs == "Libs";
        let (mut kept, mut libraries, mut definitions) = (Vec::new(), Vec::new(), Vec::new());
        let required = fields.modules(requires);
        for &(name, with_version) in &required {
            let modules = needs.with_required(name).filter(|it| !it.is_empty());
            let flags = |field| {
                modules
                    .iter()
                    .flatten()
                    .flat_map(move |(_, module)| module.flags(field))
            };
            let mut names = flags("Libs")
                .filter_map(|flag| flag.strip_prefix("-l"))
                .peekable();
            // A module with no library has only headers, and those are not copied. What is private matters only to a static link.
            let is_supplied = (names.peek().is_some() && names.all(|name| supplies.can_link(name)))
                || (!is_public && has_shared_library);
            if modules.is_none() || !is_supplied {
                kept.push(with_version);
                continue;
            }
            let has_no_path =
                |flag: &&str| !flag.contains('/') && !["-isystem", "-I", "-L"].contains(flag);
            libraries.extend(flags("Libs").filter(has_no_path).map(str::to_owned));
            definitions.extend(
                flags("Cflags")
                    .filter(has_no_path)
                    .filter(|_| is_public)
                    .map(str::to_owned),
            );
        }
        if kept.len() == required.len() {
            continue;
        }
        let headers = supplies.headers.filter(|_| is_public);
        let headers = headers.and_then(|to| {
            way(
                "${pcfiledir}",
                parent(&supplies.graph.layout.installed(file.member)),
                to,
            )
        });
        definitions.extend(headers.map(|folder| format!("-I{folder}")));
        text = with_field(&text, requires, |_| kept.join(", "));
        for (field, flags) in [(libs, libraries), ("Cflags", definitions)] {
            if !flags.is_empty() {
                text = with_field(&text, field, |old| format!("{old} {}", flags.join(" ")));
            }
        }
    }
    text
}

/// Returns a CMake file that still uses those packages where they are installed, and the bundled libraries elsewhere.
pub(super) fn with_optional_packages(
    file: &ConfigFile,
    needs: &Needs,
    supplies: &Supplies,
) -> String {
    let path = supplies.graph.layout.installed(file.member);
    let from_here = |to: &str| way("${CMAKE_CURRENT_LIST_DIR}", parent(&path), to);
    let mut edits = Vec::new();
    for call in file.find_calls() {
        if !needs.sdk.satisfies(&call)
            && !supplies
                .graph
                .request
                .expected
                .require
                .declares(call.package)
        {
            edits.extend(
                optional_call(&call, needs, supplies, &from_here).map(|text| (call.range, text)),
            );
        }
    }
    // CMake passes a word that is no target to the linker, which does not search the archive.
    for range in file.link_items() {
        let item = &file.text[range.clone()];
        let copy = supplies.added.get(item.strip_prefix("-l").unwrap_or(item));
        edits.extend(copy.and_then(|to| from_here(to)).map(|text| (range, text)));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut text = file.text.clone();
    for (range, new) in edits.into_iter().rev() {
        text.replace_range(range, &new);
    }
    text
}

/// Returns `None` unless the archive or the platform has a library for each of the package's targets that is used.
fn optional_call(
    call: &FindCall,
    needs: &Needs,
    supplies: &Supplies,
    from_here: &dyn Fn(&str) -> Option<String>,
) -> Option<String> {
    let of_platform = |name: &str| {
        let name = simplified(name.rsplit("::").next()?);
        supplies.is_platforms(&name).then_some(name)
    };
    let library_for = |target: &str| {
        let copy = supplies
            .added
            .iter()
            .find(|(name, _)| stands_for(target, name));
        copy.and_then(|(_, to)| from_here(to))
            .or_else(|| of_platform(target))
    };
    let targets = needs.sdk.targets_from(call);
    let mut loaded = supplies
        .graph
        .libraries()
        .filter_map(|(_, it)| link_name_of(it));
    if targets.is_empty() && !loaded.any(|name| stands_for(call.package, name)) {
        library_for(call.package)?;
    }
    let mut lines = vec![without_requiring(call)];
    for target in targets {
        // A package's libraries that need each other, as OpenSSL's do, come with one target.
        let companions = supplies
            .needed_by(|name| stands_for(target, name))
            .filter(|name| stands_for(call.package, name));
        let libraries = std::iter::once(target).chain(companions).map(library_for);
        let libraries = libraries.collect::<Option<Vec<_>>>()?.join(";");
        let mut properties = format!("INTERFACE_LINK_LIBRARIES \"{libraries}\"");
        if let Some(folder) = supplies.headers.and_then(from_here) {
            properties = format!("{properties} INTERFACE_INCLUDE_DIRECTORIES \"{folder}\"");
        }
        lines.extend([
            format!(
                "if(NOT TARGET {target}) # Added by nightwheel, for machines without {}.",
                call.package
            ),
            format!("  add_library({target} INTERFACE IMPORTED)"),
            format!("  set_target_properties({target} PROPERTIES {properties})"),
            "endif()".to_owned(),
        ]);
    }
    Some(lines.join(&format!("\n{}", call.indent)))
}

fn without_requiring(call: &FindCall) -> String {
    static REQUIRED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"[ \t\r\n]+(REQUIRED|QUIET)(?-u:\b)"));
    let FindCall {
        command,
        package,
        arguments,
        ..
    } = call;
    if call.asks_pkg_config() {
        return format!(
            "{command}({package} QUIET{})",
            REQUIRED.replace_all(arguments, "")
        );
    }
    // After `REQUIRED`, the word `COMPONENTS` may be left out.
    let next_word = arguments
        .split_once("REQUIRED")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    let has_bare_components = next_word.is_some_and(|word| word.contains(char::is_lowercase));
    let arguments = REQUIRED.replace_all(
        arguments,
        if has_bare_components {
            " COMPONENTS"
        } else {
            ""
        },
    );
    format!("find_package({package}{arguments} QUIET)")
}
