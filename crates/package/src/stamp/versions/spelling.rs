//! The ways in which files spell a version, and the places in a file that hold one.

use std::ops::Range;

use nightwheel_core::{Version, public_version};

/// CMake takes no version with more numbers.
const MAX_NUMBERS: usize = 4;

/// How a version is written. The examples are for `1.2.dev5+cpu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    /// `1.2.dev5+cpu`
    Full,
    /// `1.2.dev5`
    Public,
    /// `1.2.0-dev.5+cpu`, as Cargo requires. Python's tools read it as the same version.
    Semver,
    /// `1.2`, as CMake requires.
    Numeric,
    /// The number at this position alone, such as the major version.
    Number(usize),
    /// The items of a Python tuple, which has at least `numbers` numbers and then a `tail`.
    Tuple { numbers: usize, tail: TupleTail },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TupleTail {
    None,
    /// `"dev5", "cpu"`, as `setuptools_scm` writes them.
    Suffixes,
    /// `"dev", 5` or `"final", 0`, as in `sys.version_info`.
    Level {
        has_serial: bool,
    },
}

impl Spelling {
    pub(super) fn of(self, version: &Version) -> String {
        match self {
            Self::Full => version.to_string(),
            Self::Public => public_version(version).to_string(),
            Self::Semver => as_semver(version),
            Self::Numeric => numbers_of(version).to_string(),
            Self::Number(index) => number(version, index).to_string(),
            Self::Tuple { numbers, tail } => tuple_items(version, numbers, tail),
        }
    }

    /// Whether it has room for more than numbers, such as the `rc1` of a release candidate.
    pub(super) fn has_suffixes(self) -> bool {
        match self {
            Self::Full | Self::Public | Self::Semver => true,
            Self::Numeric | Self::Number(_) => false,
            Self::Tuple { tail, .. } => tail != TupleTail::None,
        }
    }
}

/// The bytes of a file that hold a version, or a part of one.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    pub(super) range: Range<usize>,
    pub(super) spelling: Spelling,
}

impl Slot {
    pub(super) fn new(range: Range<usize>, spelling: Spelling) -> Self {
        Self { range, spelling }
    }

    pub(super) fn fill(&self, version: &Version) -> Edit {
        Edit {
            range: self.range.clone(),
            text: self.spelling.of(version),
        }
    }
}

/// New text for a range of a file's bytes.
#[derive(Debug, Clone)]
pub(super) struct Edit {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

/// Returns `bytes` with the edits made. Of two that overlap, the one that starts first is made.
pub(super) fn edited(bytes: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|edit| edit.range.start);
    let (mut result, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for Edit { range, text } in edits {
        if range.start >= copied && range.end <= bytes.len() {
            result.extend(&bytes[copied..range.start]);
            result.extend(text.as_bytes());
            copied = range.end;
        }
    }
    result.extend(&bytes[copied..]);
    result
}

/// Returns `1.2.0` for `1.2.0rc1.dev20261220+cpu`.
pub(super) fn numbers_of(version: &Version) -> Version {
    Version::new(version.release().iter().take(MAX_NUMBERS))
}

pub(super) fn number(version: &Version, index: usize) -> u64 {
    version.release().get(index).copied().unwrap_or(0)
}

fn local_part(version: &Version) -> Option<String> {
    let parts = Vec::from_iter(version.local().iter().map(ToString::to_string));
    (!parts.is_empty()).then(|| parts.join("."))
}

/// Returns the word and the number of each of `rc1`, `post2` and `dev3` that the version has.
fn suffixes(version: &Version) -> impl Iterator<Item = (String, u64)> {
    let all = [
        version.pre().map(|pre| (pre.kind.to_string(), pre.number)),
        version.post().map(|number| ("post".to_owned(), number)),
        version.dev().map(|number| ("dev".to_owned(), number)),
    ];
    all.into_iter().flatten()
}

fn as_semver(version: &Version) -> String {
    let [major, minor, patch] = [0, 1, 2].map(|index| number(version, index));
    let suffixes = suffixes(version).map(|(word, number)| format!("{word}.{number}"));
    let suffixes = Vec::from_iter(suffixes).join(".");
    let dash = if suffixes.is_empty() { "" } else { "-" };
    let local = local_part(version).map(|it| format!("+{it}"));
    let local = local.unwrap_or_default();
    format!("{major}.{minor}.{patch}{dash}{suffixes}{local}")
}

fn tuple_items(version: &Version, numbers: usize, tail: TupleTail) -> String {
    let count = numbers.max(version.release().len());
    let mut items = Vec::from_iter((0..count).map(|index| number(version, index).to_string()));
    match tail {
        TupleTail::None => {}
        TupleTail::Suffixes => {
            let words = suffixes(version).map(|(word, number)| format!("{word}{number}"));
            items.extend(words.chain(local_part(version)).map(|it| format!("'{it}'")));
        }
        TupleTail::Level { has_serial } => {
            let (word, serial) = suffixes(version).next().unwrap_or_default();
            let level = match word.as_str() {
                "" => "final",
                "a" => "alpha",
                "b" => "beta",
                other => other,
            };
            items.push(format!("'{level}'"));
            items.extend(has_serial.then(|| serial.to_string()));
        }
    }
    // One item makes a tuple only with a comma.
    items.join(", ") + if items.len() == 1 { "," } else { "" }
}
