//! Reads the files by which users' builds find an SDK: those of CMake, pkg-config and libtool.
//!
//! The audit reports what they need from outside the package, and bundling rewrites it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::archive::base_name;
use crate::facts::{Contents, Facts};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    CMake,
    PkgConfig,
    Libtool,
}

#[derive(Clone)]
pub(crate) struct ConfigFile<'a> {
    pub(crate) member: &'a str,
    pub(crate) syntax: Syntax,
    pub(crate) text: String,
    /// Whether `text` has the member's very bytes, so that it can be changed and written back.
    pub(crate) is_utf8: bool,
}

/// An absolute path in a config file.
pub(crate) struct AbsolutePath<'a> {
    /// With `/` as its separator, and without the escapes of its spaces.
    pub(crate) path: String,
    /// Where it is in the file.
    pub(crate) range: Range<usize>,
    /// What comes before it on its line.
    pub(crate) before: &'a str,
    /// The first line is 1.
    pub(crate) line: usize,
}

/// A call of `find_dependency`, or of `find_package` or `pkg_check_modules` with `REQUIRED`.
pub(crate) struct FindCall<'a> {
    pub(crate) command: &'a str,
    /// For a command of pkg-config, this is the prefix of the variables that it sets.
    pub(crate) package: &'a str,
    /// Those that follow the package's name.
    pub(crate) arguments: &'a str,
    pub(crate) indent: &'a str,
    /// Where the call is in the file, without its indent.
    pub(crate) range: Range<usize>,
}

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

impl<'a> ConfigFile<'a> {
    pub(crate) fn all_in(facts: &'a Facts) -> Vec<Self> {
        let files = facts.entries.iter().filter_map(|entry| {
            let Contents::Text(bytes) = &entry.contents else {
                return None;
            };
            let syntax = match entry.member.name.rsplit_once('.')?.1 {
                "cmake" => Syntax::CMake,
                "pc" => Syntax::PkgConfig,
                "la" => Syntax::Libtool,
                _ => return None,
            };
            let text = String::from_utf8_lossy(bytes).into_owned();
            Some(Self {
                member: &entry.member.name,
                syntax,
                is_utf8: text.as_bytes() == bytes,
                text,
            })
        });
        files.collect()
    }

    /// Returns the paths that matter to a user's build, so none in comments.
    pub(crate) fn absolute_paths(&self) -> Vec<AbsolutePath<'_>> {
        /// The path is the first or the second group. Only a quoted one may hold spaces.
        static PATHS: LazyLock<Regex> = LazyLock::new(|| {
            let start = r"(?:[A-Za-z]:[/\\]|/[A-Za-z0-9_.])";
            let quoted = format!(r#"[";](?:\\?\$<[A-Z_]+:)?({start}[^"';,>\r\n]*)"#);
            let after = r#"(?:^|[ \t'=(,]|(?:^|[ \t'";=])-[LIR])"#;
            regex(&format!(
                r#"{quoted}|{after}({start}(?:\\ |[^ \t\r\n"';,)])*)"#
            ))
        });
        let mut paths = Vec::new();
        let mut offset = 0;
        let mut is_in_guard = false;
        for (index, line) in self.text.split_inclusive('\n').enumerate() {
            // CMake writes a block that names the install folder, and applies only if the file is still there.
            is_in_guard = line.contains("_realOrig") && !line.contains("unset(")
                || is_in_guard && !line.contains("endif(");
            let is_inert = is_in_guard || line.trim_start().starts_with('#');
            for found in PATHS.captures_iter(if is_inert { "" } else { line }) {
                let Some(path) = found.get(1).or(found.get(2)) else {
                    continue;
                };
                // Further options may follow a path inside the same quotes.
                let text = path.as_str().split(" -").next().unwrap_or_default();
                let before = &line[..path.start()];
                if !self.is_option(text, before) {
                    paths.push(AbsolutePath {
                        path: text.replace("\\ ", " ").replace('\\', "/"),
                        range: offset + path.start()..offset + path.start() + text.len(),
                        before,
                        line: index + 1,
                    });
                }
            }
            offset += line.len();
        }
        paths
    }

    /// Microsoft's tools have options that look like paths, such as `/EHsc` in a CMake file and `/LIBPATH:x/y`.
    fn is_option(&self, text: &str, before: &str) -> bool {
        let word = text.split(' ').next().unwrap_or_default();
        word.strip_prefix('/').is_some_and(|rest| {
            let has_folder = text
                .split(' ')
                .any(|word| word.trim_start_matches('/').contains('/'));
            rest.contains(':')
                || (self.syntax == Syntax::CMake && !has_folder && !before.contains("PREFIX"))
        })
    }

    /// Returns a CMake file's searches for other packages that must succeed. A find module has none that users must meet.
    pub(crate) fn find_calls(&self) -> Vec<FindCall<'_>> {
        static CALLS: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r#"(?m)^([ \t]*)((find_dependency|find_package|pkg_check_modules|pkg_search_module)[ \t]*\([ \t]*"?([A-Za-z0-9_+-]+)"?([^)#]*)\))"#,
            )
        });
        if self.syntax != Syntax::CMake || base_name(self.member).starts_with("Find") {
            return Vec::new();
        }
        let calls = CALLS.captures_iter(&self.text).filter_map(|found| {
            let (_, [indent, _, command, package, arguments]) = found.extract();
            let range = found.get(2)?.range();
            let call = FindCall {
                command,
                package,
                arguments,
                indent,
                range,
            };
            (command == "find_dependency" || arguments.contains("REQUIRED")).then_some(call)
        });
        calls.collect()
    }

    /// Returns where each item of a CMake file's `INTERFACE_LINK_LIBRARIES` is, without a `$<LINK_ONLY:…>` around it.
    pub(crate) fn link_items(&self) -> Vec<Range<usize>> {
        static LISTS: LazyLock<Regex> = LazyLock::new(|| {
            regex(r#"(?:INTERFACE_LINK|LINK_INTERFACE)_LIBRARIES[A-Z_]*[ \t]+"([^"]*)""#)
        });
        static ITEMS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:\\?\$<LINK_ONLY:)?([^;>]+)"));
        let lists = LISTS
            .captures_iter(&self.text)
            .filter_map(|found| found.get(1));
        let items = lists.flat_map(|list| {
            let items = ITEMS
                .captures_iter(list.as_str())
                .filter_map(|found| found.get(1));
            items.map(move |item| list.start() + item.start()..list.start() + item.end())
        });
        items.collect()
    }

    /// Returns the name of the pkg-config module or the CMake package that this file supplies. The latter is in lower case.
    fn supplied_name(&self) -> Option<String> {
        let name = base_name(self.member);
        match self.syntax {
            Syntax::PkgConfig => name.strip_suffix(".pc").map(str::to_owned),
            Syntax::CMake => {
                let name = name.to_lowercase();
                let stem = name.strip_suffix("config.cmake")?;
                Some(stem.trim_end_matches('-').to_owned())
            }
            Syntax::Libtool => None,
        }
    }
}

/// What the config files of one package supply and link to.
pub(crate) struct Sdk {
    pub(crate) modules: BTreeSet<String>,
    /// In lower case.
    cmake_packages: BTreeSet<String>,
    /// The CMake targets with a namespace that are linked to and not defined, such as `ZLIB::ZLIB`.
    outside_targets: BTreeSet<String>,
}

impl Sdk {
    pub(crate) fn of(files: &[ConfigFile]) -> Self {
        static TARGET: LazyLock<Regex> =
            LazyLock::new(|| regex("[A-Za-z0-9_+-]+::[A-Za-z0-9_.+-]+"));
        let names = |syntax| {
            let files = files.iter().filter(move |file| file.syntax == syntax);
            files.filter_map(ConfigFile::supplied_name).collect()
        };
        let targets = |marker: &'static str| -> BTreeSet<String> {
            let lines = files.iter().flat_map(|file| file.text.lines());
            let lines = lines.filter(|line| line.contains(marker));
            let found = lines.flat_map(|line| TARGET.find_iter(line));
            found.map(|it| it.as_str().to_owned()).collect()
        };
        Self {
            modules: names(Syntax::PkgConfig),
            cmake_packages: names(Syntax::CMake),
            outside_targets: &targets("LINK_") - &targets("add_library("),
        }
    }

    /// Whether a call finds its package in the SDK, or needs only build tools for it.
    pub(crate) fn satisfies(&self, call: &FindCall) -> bool {
        if call.asks_pkg_config() {
            return call
                .arguments
                .split([' ', '>', '=', '"'])
                .any(|it| self.modules.contains(it));
        }
        ["Threads", "OpenMP", "PkgConfig"].contains(&call.package)
            || self.cmake_packages.contains(&call.package.to_lowercase())
    }

    /// Returns the targets that the SDK links to and expects a call to define.
    pub(crate) fn targets_from(&self, call: &FindCall) -> Vec<&str> {
        let is_its = |target: &&str| match target.split_once("::") {
            Some(("PkgConfig", prefix)) => call.asks_pkg_config() && prefix == call.package,
            Some((namespace, _)) => {
                !call.asks_pkg_config() && namespace.eq_ignore_ascii_case(call.package)
            }
            None => false,
        };
        let targets = self.outside_targets.iter().map(String::as_str);
        targets.filter(is_its).collect()
    }
}

impl FindCall<'_> {
    pub(crate) fn asks_pkg_config(&self) -> bool {
        self.command.starts_with("pkg_")
    }
}

/// Returns the name by which a linker is asked for a library: `z` for `libz.so.1`, `libz.1.dylib`, `libz.a` and `z.lib`.
pub(crate) fn link_name(library: &str) -> Option<&str> {
    static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"^(?:lib(.+?)(?:\.so[.0-9]*|(?:\.[0-9]+)*\.dylib|(?:\.dll)?\.a|\.tbd)|(.+)\.(?:lib|Lib|LIB))$",
        )
    });
    let found = LIBRARY.captures(base_name(library))?;
    found.get(1).or(found.get(2)).map(|name| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths_in(syntax: Syntax, text: &str) -> Vec<String> {
        let file = ConfigFile {
            member: "",
            syntax,
            text: text.to_owned(),
            is_utf8: true,
        };
        let paths = file.absolute_paths().into_iter();
        paths.map(|it| format!("{} {}", it.line, it.path)).collect()
    }

    #[test]
    fn a_path_is_found_in_each_way_that_it_is_written() {
        let text = "# Installed in /home/ci/old\nLibs: -L/usr/lib -L/home/my\\ lib -lz -Wl,-rpath,/opt/lib\n";
        assert_eq!(
            paths_in(Syntax::PkgConfig, text),
            ["2 /usr/lib", "2 /home/my lib", "2 /opt/lib"]
        );
        let text = r#"set(A D:/a/b "-I/my/include" "m;\$<LINK_ONLY:/my lib/libz.so>" "/x/liby.so -lz")
            set(MY_PREFIX "/opt")"#;
        assert_eq!(
            paths_in(Syntax::CMake, text),
            [
                "1 D:/a/b",
                "1 /my/include",
                "1 /my lib/libz.so",
                "1 /x/liby.so",
                "2 /opt"
            ]
        );
    }

    #[test]
    fn options_relative_paths_and_cmakes_own_guard_are_not_paths() {
        let text = r#"set(FLAGS "/EHsc;/W4 /WX;/LIBPATH:x/y" ${CMAKE_CURRENT_LIST_DIR}/../lib "https://example.org/a")
            get_filename_component(_realOrig "/usr/lib/cmake/m" REALPATH)
            if(_realCurr STREQUAL _realOrig)
              set(_IMPORT_PREFIX "/usr/lib/cmake/m")
            endif()
            unset(_realOrig)
            set(A /usr/lib/libm.so)"#;
        assert_eq!(paths_in(Syntax::CMake, text), ["7 /usr/lib/libm.so"]);
    }

    #[test]
    fn a_library_is_linked_to_without_its_version() {
        for name in [
            "/lib/libz.so.1.3",
            "libz.1.dylib",
            "libz.a",
            "libz.dll.a",
            "z.lib",
        ] {
            assert_eq!(link_name(name), Some("z"), "{name}");
        }
        assert_eq!(link_name("libglib-2.0.so.0"), Some("glib-2.0"));
        assert_eq!(link_name("/usr/lib"), None);
    }
}
