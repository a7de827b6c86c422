//! Reads the versions in CMake's files: `project()`, a package's version file, and its config file.

use std::cmp::Ordering;

use nightwheel_core::Version;

use super::statement::{Requirement, Role, Stated, Statement, lossy, pattern, version_in};
use crate::stamp::versions::spelling::{Slot, Spelling, number};

/// What CMake calls the numbers of a version.
const NUMBER_NAMES: [&str; 4] = ["MAJOR", "MINOR", "PATCH", "TWEAK"];

/// Returns the file with blanks in place of its comments, so that every position stays.
pub fn without_comments(bytes: &[u8]) -> Vec<u8> {
    pattern!(COMMENT = r#""(?:\\.|[^"\\])*"|#\[=*\[(?s:.*?)\]=*\]|#.*|\A\xef\xbb\xbf"#);
    let mut code = bytes.to_vec();
    for found in COMMENT.find_iter(bytes) {
        if !found.as_bytes().starts_with(b"\"") {
            code[found.range()].fill(b' ');
        }
    }
    code
}

pub(super) fn read_project(bytes: &[u8]) -> Option<Statement> {
    pattern!(PROJECT = r#"(?i)^\s*project\s*\(\s*"?([^\s")]+)[^)]*?\bVERSION\s+"?([0-9][0-9.]*)"#);
    let code = without_comments(bytes);
    let found = PROJECT.captures(&code)?;
    Some(Statement {
        role: Role::Uncertain,
        name: Some(lossy(&found[1])),
        text: lossy(&found[2]),
        slots: vec![Slot::new(found.get(2)?.range(), Spelling::Numeric)],
    })
}

/// Whether the version at `position` is the one in `project()`, where CMake takes only numbers.
pub(crate) fn is_project_version(bytes: &[u8], position: usize) -> bool {
    read_project(bytes).is_some_and(|it| it.slots.iter().any(|it| it.range.start == position))
}

/// `write_basic_package_version_file` repeats the whole version wherever it compares a part of it.
/// A file that is written by hand may have the major and minor versions as numbers of their own.
pub(super) fn read_version_file(name: &str, bytes: &[u8]) -> Statement {
    pattern!(VERSION = r#"\b(?i:set)\s*\(\s*PACKAGE_VERSION\s+"?([^\s")]+)"#);
    let code = without_comments(bytes);
    let text = VERSION.captures(&code).map(|found| lossy(&found[1]));
    let text = text.unwrap_or_default();
    Statement {
        role: Role::Library,
        name: Some(name.to_owned()),
        slots: slots_of_version_file(&code, &text).unwrap_or_default(),
        text,
    }
}

/// Returns `None` if the file has a number whose meaning is not known, and which may thus refuse another version.
fn slots_of_version_file(code: &[u8], text: &str) -> Option<Vec<Slot>> {
    pattern!(LINE = r"^.+$");
    pattern!(WORD = r#"[^\s()"]+"#);
    // These lines are about the size of a pointer, about leading zeros, or about CMake's own version.
    pattern!(
        UNRELATED = r#"SIZEOF_VOID_P|installedBits|NOT \w+ VERSION_EQUAL 0\)|CVF_\w+(?:\} \+ 1| STREQUAL "0")|(?i:cmake_(?:version|policy|minimum))"#
    );
    let version = version_in(text)?;
    let mut slots = Vec::new();
    let lines = LINE.find_iter(code);
    for line in lines.filter(|line| !UNRELATED.is_match(line.as_bytes())) {
        let words = WORD.find_iter(line.as_bytes());
        for word in words.filter(|word| word.as_bytes()[0].is_ascii_digit()) {
            let spelling = if word.as_bytes() == text.as_bytes() {
                Spelling::Numeric
            } else {
                named_number(line.as_bytes(), word.as_bytes(), &version)?
            };
            let range = line.start() + word.start()..line.start() + word.end();
            slots.push(Slot::new(range, spelling));
        }
    }
    Some(slots)
}

/// Returns which number of `version` the `word` is, if `context` names exactly one and the word has its value.
fn named_number(context: &[u8], word: &[u8], version: &Version) -> Option<Spelling> {
    let context = lossy(context).to_uppercase();
    let mut named = (0..NUMBER_NAMES.len()).filter(|index| context.contains(NUMBER_NAMES[*index]));
    let index = named.next().filter(|_| named.next().is_none())?;
    (word == number(version, index).to_string().as_bytes()).then_some(Spelling::Number(index))
}

/// A config file may ask for the project's other packages by version, and may overwrite `NAME_VERSION`.
pub(super) fn read_config(name: &str, bytes: &[u8]) -> Stated {
    pattern!(
        FIND = r#"(?i)\bfind_(?:dependency|package)\s*\(\s*"?([\w.+-]+)"?\s+"?([0-9][0-9.]*)"#
    );
    let code = without_comments(bytes);
    let requirements = FIND.captures_iter(&code).filter_map(|found| {
        Some(Requirement {
            name: lossy(&found[1]),
            version: version_in(&lossy(&found[2]))?,
            allowed: &[Ordering::Equal, Ordering::Greater],
            slot: Slot::new(found.get(2)?.range(), Spelling::Numeric),
        })
    });
    Stated {
        requirements: requirements.collect(),
        statement: read_variables(name, &code),
        computed: None,
    }
}

fn read_variables(name: &str, code: &[u8]) -> Option<Statement> {
    pattern!(SET = r#"\b(?i:set)\s*\(\s*([\w.+-]+)_VERSION(_[A-Z]+|)\s+"?([0-9][^\s")]*)"#);
    // One that is part of a path, as in `libx.so.${x_VERSION}`, must go on naming that file.
    pattern!(IN_PATH = r#"/[^\s"]*\$\{([\w.+-]+)_VERSION"#);
    let is_own = |found: &regex::bytes::Captures| found[1].eq_ignore_ascii_case(name.as_bytes());
    if IN_PATH.captures_iter(code).any(|found| is_own(&found)) {
        return None;
    }
    let variables = Vec::from_iter(SET.captures_iter(code).filter(is_own));
    let is_whole = |suffix: &[u8]| matches!(suffix, b"" | b"_STRING");
    let text = lossy(&variables.iter().find(|found| is_whole(&found[2]))?[3]);
    let version = version_in(&text)?;
    let slots = variables.iter().filter_map(|found| {
        let spelling = if is_whole(&found[2]) {
            Spelling::Numeric
        } else {
            named_number(&found[2], &found[3], &version)?
        };
        Some(Slot::new(found.get(3)?.range(), spelling))
    });
    Some(Statement {
        role: Role::Uncertain,
        name: Some(name.to_owned()),
        slots: slots.collect(),
        text,
    })
}
