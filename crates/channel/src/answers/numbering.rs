//! Decides whether a file can be published under its name, or needs a build number.
//!
//! A name never refers to two different contents. A forced rebuild therefore gets the next build
//! number, which installers prefer.

use nightwheel_core::{Artifact, BuildTag, Night};

use crate::Error;
use crate::format::Listed;

/// What to do with a file, given the names that its project has used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// Publish it under the name that it has.
    AsNamed,
    /// Do nothing: its bytes are already published as this file.
    Known(Box<Listed>),
    /// Publish it with this build number.
    Next(BuildTag),
}

/// Decides how to publish `file`. `list` has its project's files, or at least those of its version.
///
/// Without `force`, a name that has been used for other bytes is an error.
pub(crate) fn numbering(list: &[Listed], file: &Artifact, force: bool) -> Result<Numbering, Error> {
    if force {
        Ok(forced(list, file))
    } else {
        unforced(list, file)
    }
}

/// Returns the highest build of this name if all are from other nights, as happens under a version that has no date.
pub(crate) fn from_another_night<'a>(
    list: &'a [Listed],
    file: &'a Artifact,
    night: Night,
) -> Option<&'a Listed> {
    let highest = builds_of(list, file).max_by_key(|known| known.name.build());
    highest.filter(|_| builds_of(list, file).all(|known| known.date != night))
}

/// Returns the files whose names differ from that of `file` in the build number at most.
fn builds_of<'a>(
    list: &'a [Listed],
    file: &'a Artifact,
) -> impl DoubleEndedIterator<Item = &'a Listed> {
    list.iter()
        .filter(|known| known.name.same_but_build(&file.name))
}

pub(crate) fn has_same_bytes(known: &Listed, file: &Artifact) -> bool {
    known.sha256 == file.sha256 || known.unnumbered == Some(file.sha256)
}

fn unforced(list: &[Listed], file: &Artifact) -> Result<Numbering, Error> {
    let published =
        builds_of(list, file).rfind(|known| has_same_bytes(known, file) && !known.pruned);
    if let Some(known) = published {
        return Ok(Numbering::Known(Box::new(known.clone())));
    }
    match list.iter().find(|known| known.name == file.name) {
        // If the store lost these bytes, they may be published again. The commit decides that.
        Some(known) if known.pruned && known.sha256 == file.sha256 => Ok(Numbering::AsNamed),
        Some(known) if known.pruned => Err(Error::NameOfGoneFile(Box::new(file.name.clone()))),
        Some(known) => Err(Error::NameTaken {
            name: Box::new(file.name.clone()),
            date: known.date,
        }),
        None => Ok(Numbering::AsNamed),
    }
}

fn forced(list: &[Listed], file: &Artifact) -> Numbering {
    let name = &file.name;
    // Only the highest build counts. To go back to earlier bytes takes a new number, or installers
    // would not choose them.
    if let Some(newest) = builds_of(list, file).max_by_key(|known| known.name.build())
        && has_same_bytes(newest, file)
        && newest.is_offered()
    {
        return Numbering::Known(Box::new(newest.clone()));
    }
    // The new number must also be above those of files with another tag for the same platform.
    let competes = |known: &&Listed| {
        known.name.version() == name.version()
            && known.name.flavor() == name.flavor()
            && (known.platform == file.platform || known.name.same_but_build(name))
    };
    let highest = list
        .iter()
        .filter(competes)
        .map(|known| known.name.build().map_or(0, |build| build.number))
        .max();
    match highest {
        Some(highest) if name.build().is_none_or(|own| own.number <= highest) => {
            Numbering::Next(BuildTag {
                number: highest.saturating_add(1),
                suffix: String::new(),
            })
        }
        _ => Numbering::AsNamed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{artifact, listed};
    use nightwheel_core::Digest;

    const NAME: &str = "demo-1.0-py3-none-manylinux_2_17_x86_64.whl";
    const BUILD_1: &str = "demo-1.0-1-py3-none-manylinux_2_17_x86_64.whl";

    fn published(name: &str, content: &str) -> Listed {
        listed("2026-12-20", name, content)
    }

    fn next(number: u64) -> Numbering {
        let suffix = String::new();
        Numbering::Next(BuildTag { number, suffix })
    }

    #[test]
    fn an_unused_name_needs_no_number() {
        let list = [published(
            "demo-0.9-py3-none-manylinux_2_17_x86_64.whl",
            "a",
        )];
        for force in [false, true] {
            let decision = numbering(&list, &artifact(NAME, "b"), force);
            assert_eq!(decision.unwrap(), Numbering::AsNamed);
        }
    }

    #[test]
    fn the_same_bytes_are_recognised_under_a_build_number() {
        let mut rebuilt = published(BUILD_1, "b with a number");
        rebuilt.unnumbered = Some(Digest::of("b"));
        let list = [published(NAME, "a"), rebuilt.clone()];
        for force in [false, true] {
            let decision = numbering(&list, &artifact(NAME, "b"), force);
            assert_eq!(
                decision.unwrap(),
                Numbering::Known(Box::new(rebuilt.clone()))
            );
        }
    }

    #[test]
    fn other_bytes_need_force_and_get_the_next_number() {
        let list = [published(NAME, "a")];
        let file = artifact(NAME, "b");
        assert!(matches!(
            numbering(&list, &file, false),
            Err(Error::NameTaken { .. })
        ));
        assert_eq!(numbering(&list, &file, true).unwrap(), next(1));
    }

    #[test]
    fn going_back_to_earlier_bytes_takes_a_new_number() {
        let list = [published(NAME, "a"), published(BUILD_1, "b")];
        assert_eq!(
            numbering(&list, &artifact(NAME, "a"), true).unwrap(),
            next(2)
        );
    }

    #[test]
    fn a_pruned_name_stays_reserved_for_its_own_bytes() {
        let list = [published(NAME, "a").to_pruned()];
        let same = numbering(&list, &artifact(NAME, "a"), false);
        assert_eq!(same.unwrap(), Numbering::AsNamed);
        let other = numbering(&list, &artifact(NAME, "b"), false);
        assert!(matches!(other, Err(Error::NameOfGoneFile(_))));
    }

    #[test]
    fn numbers_are_counted_per_platform_and_not_per_tag() {
        let list = [
            published("demo-1.0-3-py3-none-manylinux_2_28_x86_64.whl", "a"),
            published("demo-1.0-7-py3-none-win_amd64.whl", "b"),
        ];
        assert_eq!(
            numbering(&list, &artifact(NAME, "c"), true).unwrap(),
            next(4)
        );
    }
}
