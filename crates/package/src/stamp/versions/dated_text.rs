//! Replaces a nightly version wherever a text spells it out. Its date or its `.dev` number makes it distinct enough for that.

use std::cmp::Reverse;

use nightwheel_core::{ProjectName, Version, date_in, without_fix};

use super::forms::pattern;
use super::spelling::{Edit, Spelling};

/// How far a requirement's name may be from its version.
const MAX_REQUIREMENT_BYTES: usize = 200;

/// Whether a text that spells this version out can be taken to mean it.
pub(super) fn is_distinct(version: &Version) -> bool {
    // Many projects say `.dev0` for months, and so do their dependencies.
    date_in(version).is_some() || version.dev() > Some(0)
}

/// Returns the edits that turn `nightly` into a release's version.
///
/// The projects of a night often have the same version. So `release_of` is given the project that a requirement
/// names, or `None` for a version that stands alone, and returns `None` if that is to stay.
pub(super) fn edits<'a>(
    text: &[u8],
    nightly: &Version,
    release_of: impl Fn(Option<ProjectName>) -> Option<&'a Version>,
) -> Vec<Edit> {
    // A wheel that was published again under a fix's version still holds the version from before.
    let versions = [nightly.clone(), without_fix(nightly)];
    let mut spellings = Vec::new();
    for spelling in [Spelling::Full, Spelling::Public, Spelling::Semver] {
        spellings.extend(versions.iter().map(|it| (spelling.of(it), spelling)));
    }
    spellings.sort_by_key(|(old, _)| Reverse(old.len()));

    let mut edits = Vec::new();
    for (old, spelling) in spellings {
        for start in memchr::memmem::find_iter(text, &old) {
            let range = start..start + old.len();
            let before = &text[start.saturating_sub(MAX_REQUIREMENT_BYTES)..start];
            if !is_part_of_longer(before, &old, &text[range.end..])
                && !is_poetry_pin(before)
                && let Some(release) = release_of(required_project(before))
            {
                let text = spelling.of(release);
                edits.push(Edit { range, text });
            }
        }
    }
    edits
}

fn is_part_of_longer(before: &[u8], version: &str, after: &[u8]) -> bool {
    // This also keeps the name of a file such as `libx.so.1.0.dev20261220`.
    pattern!(LEADS_IN = r"(?:[0-9][!+]?|[[:alnum:]]\.)\z");
    pattern!(GOES_ON = r"\A(?:\+?[[:alnum:]]|\.[0-9]|[-_.](?:a|b|rc|post|dev)\.?[0-9])");
    pattern!(LOCAL_GOES_ON = r"\A\.[[:alpha:]]");
    pattern!(EXTENSION = r"\A\.(?:data|dist-info|tar|tgz|zip)\b");
    LEADS_IN.is_match(before)
        || GOES_ON.is_match(after)
        || (version.contains('+') && LOCAL_GOES_ON.is_match(after) && !EXTENSION.is_match(after))
}

/// Whether the text ends in `core = "==` or `version = "==`. Only the table around that says which project is meant,
/// so it is left to the code that reads `pyproject.toml`.
fn is_poetry_pin(before: &[u8]) -> bool {
    pattern!(PIN = r#"= *["']==\z"#);
    PIN.is_match(before)
}

/// Returns `core` if the text ends in `core[gpu] ==`, or in pkg-config's `Requires: core =`.
fn required_project(before: &[u8]) -> Option<ProjectName> {
    pattern!(PYTHON = r"([\w.-]+) *(?:\[[^\]]*\])? *\(?(?:===?|[<>~]=) *\z");
    pattern!(PKG_CONFIG = r"^Requires.*[ \t,:]([\w.-]+) *= *\z");
    let found = PYTHON.captures(before).or(PKG_CONFIG.captures(before))?;
    str::from_utf8(&found[1]).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stamp::versions::spelling::edited;

    /// `@` stands for `1.0.dev20261220`.
    fn promoted(text: &str) -> String {
        let text = text.replace('@', "1.0.dev20261220");
        let [nightly, own, core] =
            ["1.0.dev20261220+cpu.fix.1", "2.0+cpu", "5.0"].map(|it| it.parse().unwrap());
        let release_of = |project: Option<ProjectName>| match project {
            None => Some(&own),
            Some(project) => (project.as_str() == "core").then_some(&core),
        };
        let new = edited(
            text.as_bytes(),
            edits(text.as_bytes(), &nightly, release_of),
        );
        let new = String::from_utf8(new).unwrap();
        new.replace("1.0.dev20261220", "@")
    }

    #[test]
    fn each_spelling_of_the_whole_version_is_replaced() {
        assert_eq!(
            promoted("v@, @+cpu '@+cpu.fix.1' a-@+cpu.tar.gz 1.0.0-dev.20261220+cpu is @."),
            "v2.0, 2.0+cpu '2.0+cpu' a-2.0+cpu.tar.gz 2.0.0+cpu is 2.0."
        );
    }

    #[test]
    fn a_longer_version_is_left_alone() {
        let text = "1@ 3.@ 1!@ @1530 @.1 @+cu126 @+cpu2 @+cpu.avx2 @+cpu.fix.12 libx.so.@";
        assert_eq!(promoted(text), text);
    }

    #[test]
    fn a_requirement_gets_the_version_of_the_project_that_it_names() {
        assert_eq!(
            promoted("Core[a] == @\ntool>=@\nRequires: a, core = @\nversion = @"),
            "Core[a] == 5.0\ntool>=@\nRequires: a, core = 5.0\nversion = 2.0"
        );
    }
}
