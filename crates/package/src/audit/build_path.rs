//! Finds paths of the build machine in CMake and pkg-config files, which stop a package from working elsewhere.

/// Absolute paths that a user's machine is likely to have too.
const SYSTEM_PREFIXES: [&str; 7] = [
    "/usr/lib",
    "/usr/include",
    "/usr/bin",
    "/System/",
    "/dev/",
    "/lib/",
    "/lib64/",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    CMake,
    PkgConfig,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct BuildPath<'a> {
    pub(super) path: &'a str,
    /// The first line is 1.
    pub(super) line: usize,
}

/// Returns the first absolute path in `text` that a user's machine is unlikely to have.
pub(super) fn find(text: &str, syntax: Syntax) -> Option<BuildPath<'_>> {
    for (index, line) in text.lines().enumerate() {
        if line.trim_start().starts_with('#') {
            continue;
        }
        for word in line.split(|c: char| c.is_whitespace() || "\"';=(,".contains(c)) {
            let flag_value = word.strip_prefix("-L").or_else(|| word.strip_prefix("-I"));
            let word = flag_value.unwrap_or(word);
            if is_build_path(word, syntax) {
                return Some(BuildPath {
                    path: word.trim_end_matches(')'),
                    line: index + 1,
                });
            }
        }
    }
    None
}

fn is_build_path(word: &str, syntax: Syntax) -> bool {
    if let [drive, b':', b'/' | b'\\', ..] = word.as_bytes()
        && drive.is_ascii_alphabetic()
    {
        return true;
    }
    let Some(rest) = word.strip_prefix('/') else {
        return false;
    };
    // Microsoft's tools have options that look like paths, such as `/EHsc` in a CMake file and `/LIBPATH:x/y`.
    let is_option = word.contains(':') || (syntax == Syntax::CMake && !rest.contains('/'));
    rest.starts_with(char::is_alphanumeric)
        && !is_option
        && !SYSTEM_PREFIXES
            .iter()
            .any(|prefix| word.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_the_build_machine_is_found_with_its_line() {
        let text = r"# Installed in /home/ci/old
Libs: -L/usr/lib -L/home/ci/lib -lz
";
        let expected = BuildPath {
            path: "/home/ci/lib",
            line: 2,
        };
        assert_eq!(find(text, Syntax::PkgConfig), Some(expected));
        assert_eq!(find("set(A D:/a/b)", Syntax::CMake).unwrap().path, "D:/a/b");
    }

    #[test]
    fn options_and_relative_paths_are_not_build_paths() {
        let text = r#"set(FLAGS "/EHsc;/LIBPATH:x/y" ${CMAKE_CURRENT_LIST_DIR}/../lib)"#;
        assert_eq!(find(text, Syntax::CMake), None);
    }
}
