//! Reads the version that a Python module states: `__version__`, and the strings, tuples and numbers beside it.

use std::collections::HashSet;

use nightwheel_core::python::{self, Token};
use nightwheel_core::{Version, parse_version};

use super::statement::{Computed, Role, Stated, Statement, lossy, pattern, version_in};
use crate::stamp::versions::spelling::{Slot, Spelling, TupleTail, numbers_of};

const DUNDER: &str = "__version__";
/// What the first three numbers of a version are called.
const NUMBER_NAMES: [&[&str]; 3] = [&["major"], &["minor"], &["patch", "micro"]];
/// The words that stand for a release level in a tuple like `sys.version_info`.
const LEVELS: [&str; 6] = ["final", "alpha", "beta", "candidate", "rc", "dev"];

/// `a = b = value`, or `a: type = value`.
struct Assignment<'a> {
    names: Vec<String>,
    value: Vec<Token<'a>>,
    is_indented: bool,
}

/// A literal that may be the module's version.
struct Mention {
    kind: MentionKind,
    names: Vec<String>,
    text: String,
    slots: Vec<Slot>,
}

/// The more telling kinds come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MentionKind {
    Dunder,
    /// `VERSION = "1.2"`, or a `__version__` that is set only under some condition.
    String,
    /// `version_info = (1, 2)`, whose name is used for nothing else.
    VersionTuple,
    /// `VERSION = (1, 2)`, or `MAJOR = 1` and `MINOR = 2`.
    Numbers,
}

pub(super) fn read(source: &[u8], is_expected: &dyn Fn(&Version) -> bool) -> Stated {
    pattern!(ANY_VERSION = "(?i)version");
    if !ANY_VERSION.is_match(source) {
        return Stated::default();
    }
    let (mut assignments, mut imported, mut is_appended_to) = (Vec::new(), None, false);
    for statement in python::statements(source) {
        imported = imported.or_else(|| origin_of_import(&statement.tokens));
        is_appended_to |= !statement.is_indented
            && matches!(&statement.tokens[..], [name, plus, ..] if name.is(DUNDER) && plus.is("+"));
        assignments.extend(Assignment::of(&statement));
        assignments.extend(Assignment::unpacked(&statement));
    }
    let mut mentions = Vec::from_iter(assignments.iter().filter_map(Assignment::mention));
    mentions.extend(separate_numbers(&assignments));
    let is_expected = |it: &Mention| it.version().is_some_and(|it| is_expected(&it));
    mentions.sort_by_key(|it| (it.kind != MentionKind::Dunder, !is_expected(it), it.kind));

    let first = mentions.first().and_then(Mention::version);
    let agrees = |it: &Mention| {
        it.version().as_ref().map(numbers_of) == first.as_ref().map(numbers_of)
            || matches!(it.kind, MentionKind::Dunder | MentionKind::VersionTuple)
            || is_expected(it)
    };
    mentions.retain(agrees);
    if splits_into_numbers(source) {
        let slots = mentions.iter_mut().flat_map(|it| &mut it.slots);
        for slot in slots.filter(|it| it.spelling == Spelling::Full) {
            slot.spelling = Spelling::Numeric;
        }
    }

    let is_dunder = |it: &&Assignment| it.names.iter().any(|name| name == DUNDER);
    let expression = (assignments.iter().filter(is_dunder)).rfind(|it| it.mention().is_none());
    let has_literal = mentions.iter().any(|it| it.kind == MentionKind::Dunder);
    let computed = match expression {
        Some(assignment) => Some(assignment.origin(source)),
        None => imported,
    };
    let has_other_inputs = expression.is_some_and(|it| it.uses_other(&assignments, &mentions));
    let is_fixed = is_appended_to || (has_other_inputs && computed == Some(Computed::Expression));
    let statement = mentions.first().map(|first| Statement {
        role: if has_literal || is_fixed {
            Role::Module
        } else if first.kind == MentionKind::VersionTuple {
            Role::VersionTuple
        } else {
            Role::Uncertain
        },
        name: None,
        text: first.text.clone(),
        slots: (mentions.iter().filter(|_| !is_fixed))
            .flat_map(|it| it.slots.clone())
            .collect(),
    });
    Stated {
        statement,
        requirements: Vec::new(),
        computed,
    }
}

/// Says where `__version__` comes from, if this statement imports it: the module `core` for `from pkg.core import __version__`.
fn origin_of_import(tokens: &[Token]) -> Option<Computed> {
    let import = tokens.iter().position(|it| it.is("import"))?;
    let (module, names) = tokens.split_at(import);
    let is_as = |index: usize| names.get(index).is_some_and(|it| it.is("as"));
    let at = (1..names.len()).find(|index| names[*index].is(DUNDER) && !is_as(index + 1))?;
    let has_other_name = is_as(at - 1) && !names[at - 2].is(DUNDER);
    module.first()?.is("from").then(|| {
        if has_other_name {
            Computed::Expression
        } else {
            Computed::Module(lossy(module[import - 1].text))
        }
    })
}

/// Whether the module turns each part of its version into a number, so that a `dev` there would fail its import.
fn splits_into_numbers(source: &[u8]) -> bool {
    pattern!(SPLIT = r#"^[^#\r\n]*\bint\b[^#\r\n]*(?i:version)_*\.split\(["']\.["']\)[^\r\n]*"#);
    pattern!(GUARD = r"\)\s*\[|\bif\b");
    SPLIT
        .find_iter(source)
        .any(|line| !GUARD.is_match(line.as_bytes()))
}

impl Mention {
    fn version(&self) -> Option<Version> {
        version_in(&self.text)
    }
}

impl<'a> Assignment<'a> {
    fn of(statement: &python::Statement<'a>) -> Option<Self> {
        let (mut names, mut value) = (Vec::new(), &statement.tokens[..]);
        if let [name, colon, rest @ ..] = value
            && colon.is(":")
        {
            names.push(lossy(name.text));
            value = &rest[rest.iter().position(|it| it.is("="))? + 1..];
        }
        while let [name, equals, next, ..] = value
            && equals.is("=")
            && !next.is("=")
        {
            names.push(lossy(name.text));
            value = &value[2..];
        }
        (!names.is_empty()).then(|| Self {
            names,
            value: value.to_vec(),
            is_indented: statement.is_indented,
        })
    }

    /// Returns an assignment for each name of `a, b = 1, 2`.
    fn unpacked(statement: &python::Statement<'a>) -> Vec<Self> {
        let Some(equals) = statement.tokens.iter().position(|it| it.is("=")) else {
            return Vec::new();
        };
        let items = |tokens: &[Token<'a>]| {
            let items = tokens
                .iter()
                .filter(|it| ![",", "(", ")"].iter().any(|sign| it.is(sign)));
            Vec::from_iter(items.copied())
        };
        let (left, right) = statement.tokens.split_at(equals);
        let (names, values) = (items(left), items(&right[1..]));
        if !left.iter().any(|it| it.is(",")) || names.len() != values.len() {
            return Vec::new();
        }
        let assignment = |(name, value): (Token, Token<'a>)| Self {
            names: vec![lossy(name.text)],
            value: vec![value],
            is_indented: statement.is_indented,
        };
        names.into_iter().zip(values).map(assignment).collect()
    }

    fn mention(&self) -> Option<Mention> {
        pattern!(STRING_NAME = r"(?i)\A_*(?:full_|short_)?version(?:_str|_string)?_*\z");
        pattern!(TUPLE_NAME = r"(?i)\A_*version_?(?:info|tuple)_*\z");
        let is_named = |name: &str| self.names.iter().any(|it| it == name);
        let matches =
            |it: &regex::bytes::Regex| self.names.iter().any(|name| it.is_match(name.as_bytes()));
        if self.is_indented && !is_named(DUNDER) {
            return None;
        }
        let (kind, (text, slots)) = if is_named("version_json") {
            (MentionKind::String, versioneers_json(&self.value)?)
        } else if matches(&TUPLE_NAME) {
            let is_from_scm = is_named("__version_tuple__");
            (MentionKind::VersionTuple, tuple(&self.value, is_from_scm)?)
        } else if !matches(&STRING_NAME) {
            return None;
        } else if let Some(string) = string(&self.value) {
            let kind = if is_named(DUNDER) && !self.is_indented {
                MentionKind::Dunder
            } else {
                version_in(&lossy(string.text))?;
                MentionKind::String
            };
            let slot = Slot::new(string.range(), Spelling::Full);
            (kind, (lossy(string.text), vec![slot]))
        } else {
            (MentionKind::Numbers, tuple(&self.value, false)?)
        };
        Some(Mention {
            kind,
            names: self.names.clone(),
            text,
            slots,
        })
    }

    /// Says where a `__version__` that is no literal comes from.
    fn origin(&self, source: &[u8]) -> Computed {
        pattern!(
            METADATA = r"importlib[._]metadata|importlib +import .*metadata|pkg_resources|\bpbr\b"
        );
        match &self.value[..] {
            [.., module, dot, name] if dot.is(".") && name.is(DUNDER) => {
                Computed::Module(lossy(module.text))
            }
            _ if METADATA.is_match(source) => Computed::Metadata,
            _ => Computed::Expression,
        }
    }

    /// Whether the value is joined from more than the `mentions`, as `f"{MAJOR}.{MINOR}{SUFFIX}"` and `VERSION + ".dev0"` are.
    fn uses_other(&self, assignments: &[Assignment], mentions: &[Mention]) -> bool {
        pattern!(WORD = r"\w+");
        pattern!(SUFFIX = r#"[^\w](?:dev|rc|post)\d*["']"#);
        let known = HashSet::<&String>::from_iter(mentions.iter().flat_map(|it| &it.names));
        let constants = assignments.iter().filter(|it| string(&it.value).is_some());
        let others = constants.flat_map(|it| &it.names);
        let others = others
            .filter(|it| !known.contains(it))
            .map(String::as_bytes);
        let others = HashSet::<&[u8]>::from_iter(others);
        let uses_other = |token: &Token| {
            let mut words = WORD.find_iter(token.text);
            SUFFIX.is_match(token.text) || words.any(|word| others.contains(word.as_bytes()))
        };
        !self.is_indented && self.value.iter().any(uses_other)
    }
}

/// Returns the contents of `"1.2"`, `("1.2")` or `Version("1.2")`.
fn string<'a>(value: &[Token<'a>]) -> Option<Token<'a>> {
    match value {
        [string] => string.string_contents(),
        [open, string, _] if open.is("(") => string.string_contents(),
        [_, open, string, _] if open.is("(") => string
            .string_contents()
            .filter(|it| parse_version(&lossy(it.text)).is_ok()),
        _ => None,
    }
}

/// Versioneer writes a build's version into a string of JSON.
fn versioneers_json(value: &[Token]) -> Option<(String, Vec<Slot>)> {
    pattern!(FIELD = r#""version": *"([^"]*)""#);
    let json = string(value)?;
    let found = FIELD.captures(json.text)?.get(1)?;
    let range = json.start + found.start()..json.start + found.end();
    Some((
        lossy(found.as_bytes()),
        vec![Slot::new(range, Spelling::Full)],
    ))
}

fn is_number(token: &Token) -> bool {
    !token.text.is_empty() && token.text.iter().all(u8::is_ascii_digit)
}

/// Reads numbers and then other literals, in a tuple, a list or a call. Returns the version that they spell.
fn tuple(value: &[Token], is_from_scm: bool) -> Option<(String, Vec<Slot>)> {
    let (inner, is_call) = match value {
        [open, inner @ .., _] if open.is("(") || open.is("[") => (inner, false),
        [_, open, inner @ .., _] if open.is("(") => (inner, true),
        bare => (bare, false),
    };
    if !inner.iter().any(|it| it.is(",")) {
        return None;
    }
    let items = inner.split(|it| it.is(",")).filter(|it| !it.is_empty());
    let items = items.enumerate().map(|(index, item)| match item {
        [value] => Some(*value),
        [key, _, value] if is_call && is_key_of(index, key) => Some(*value),
        _ => None,
    });
    let items = items.collect::<Option<Vec<_>>>()?;
    // Numbers may be in quotes, and then keep them.
    let unquoted = items.iter().map(|it| it.string_contents().unwrap_or(*it));
    let numbers = Vec::from_iter(unquoted.take_while(is_number));
    let rest = &items[numbers.len()..];
    let words = rest
        .iter()
        .map(|it| Some(lossy(it.string_contents()?.text)));
    let words = Vec::from_iter(words);

    let (mut text, mut slots) = number_slots(&numbers)?;
    let tail = match &words[..] {
        _ if is_call || !is_number(&items[0]) => return Some((text, slots)),
        _ if is_from_scm => TupleTail::Suffixes,
        [] => TupleTail::None,
        [Some(word)] | [Some(word), None] if LEVELS.contains(&word.as_str()) => TupleTail::Level {
            has_serial: rest.len() == 2,
        },
        _ if words.iter().flatten().filter(|it| !it.is_empty()).count() == rest.len() => {
            TupleTail::Suffixes
        }
        _ => return Some((text, slots)),
    };
    if let Some(Some(suffix)) = words.first().filter(|_| tail == TupleTail::Suffixes) {
        text = format!("{text}.{suffix}");
    }
    let numbers = if is_from_scm { 0 } else { numbers.len() };
    let range = inner.first()?.start..inner.last()?.range().end;
    slots = vec![Slot::new(range, Spelling::Tuple { numbers, tail })];
    Some((text, slots))
}

/// Whether a keyword argument is in its usual place, as in `VersionInfo(major=1, minor=2)`.
fn is_key_of(index: usize, key: &Token) -> bool {
    let words = NUMBER_NAMES.get(index);
    words.is_none_or(|words| words.iter().any(|word| key.is(word)))
}

fn number_slots(numbers: &[Token]) -> Option<(String, Vec<Slot>)> {
    let text = Vec::from_iter(numbers.iter().map(|it| lossy(it.text))).join(".");
    let slot = |(index, token): (usize, &Token)| Slot::new(token.range(), Spelling::Number(index));
    (!numbers.is_empty()).then(|| (text, numbers.iter().enumerate().map(slot).collect()))
}

/// Reads `MAJOR = 1`, `MINOR = 2` and perhaps `PATCH = 3`.
fn separate_numbers(assignments: &[Assignment]) -> Option<Mention> {
    let find = |words: &[&str]| {
        let is_named = |name: &String| {
            let name = name.to_lowercase().replace("version", "");
            words.contains(&name.trim_matches('_'))
        };
        let mut top_level = assignments.iter().filter(|it| !it.is_indented);
        let found = top_level.find(|it| it.names.iter().any(is_named))?;
        let [value] = found.value[..] else {
            return None;
        };
        let number = value.string_contents().unwrap_or(value);
        is_number(&number).then(|| (found.names.clone(), number))
    };
    let [major, minor, patch] = NUMBER_NAMES.map(find);
    let (names, numbers): (Vec<_>, Vec<_>) = [major?, minor?].into_iter().chain(patch).unzip();
    let (text, slots) = number_slots(&numbers)?;
    Some(Mention {
        kind: MentionKind::Numbers,
        names: names.concat(),
        text,
        slots,
    })
}
