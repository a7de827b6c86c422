//! `Requires-Dist: sibling==1.2.0`, between the wheels of one night.

use std::ops::Range;

use crate::inspect::archive::Headers;
use crate::model::{Pin, ProjectName, Variant, Version, parse_version};

/// The wheels that a wheel may pin, with the versions that they were built and published under.
#[derive(Debug, Clone, Default)]
pub struct Siblings(Vec<Sibling>);

#[derive(Debug, Clone)]
struct Sibling {
    project: ProjectName,
    original: Version,
    stamped: Version,
}

/// `1.2.0.dev5+gabc` and `1.2.0` name one source, before and after a back end or an earlier night marked it.
fn base(version: &Version) -> Version {
    version.clone().without_local().with_dev(None)
}

impl Siblings {
    pub fn add(&mut self, project: ProjectName, original: Version, stamped: Version) {
        self.0.push(Sibling {
            project,
            original,
            stamped,
        });
    }

    /// The sibling's version in the same variant. Failing that, one with no local part, which matches every variant.
    fn stamped(&self, pin: &Pin, variant: Option<&Variant>) -> Option<Version> {
        let pinned = |sibling: &&Sibling| {
            sibling.project == pin.project
                && [&sibling.original, &sibling.stamped]
                    .into_iter()
                    .any(|known| base(known) == base(&pin.version))
        };
        let in_variant = |sibling: &&Sibling| {
            variant.is_some_and(|variant| {
                sibling
                    .stamped
                    .to_string()
                    .ends_with(&format!("+{}", variant.local()))
            })
        };
        let mut matching = self.0.iter().filter(pinned).peekable();
        let any = matching.peek()?.stamped.clone().without_local();
        Some(
            matching
                .find(in_variant)
                .map_or(any, |sibling| sibling.stamped.clone()),
        )
    }

    pub(super) fn rewrite(&self, metadata: &mut Headers, variant: Option<&Variant>) {
        let rewrite = |mut requirement: String| {
            if let Some((pin, place)) = parse(&requirement)
                && let Some(version) = self.stamped(&pin, variant)
            {
                requirement.replace_range(place, &version.to_string());
            }
            requirement
        };
        let requirements: Vec<String> = metadata
            .all("Requires-Dist")
            .into_iter()
            .map(rewrite)
            .collect();
        metadata.set("Requires-Dist", &requirements);
    }
}

/// The pin in a requirement, and where its version stands. The text is edited in place, so markers keep their spelling.
fn parse(requirement: &str) -> Option<(Pin, Range<usize>)> {
    let specifiers = requirement.split([';', '@']).next()?;
    let name = specifiers
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .next()?;
    let after = specifiers
        .split_once("==")?
        .1
        .trim_start_matches(['=', ' ']);
    let text = after.split([',', ')', ' ']).next()?;
    let start = specifiers.len() - after.len();
    Some((
        Pin {
            project: name.parse().ok()?,
            version: parse_version(text).ok()?,
        },
        start..start + text.len(),
    ))
}

/// Every exact pin, for retention to honour.
pub(super) fn of(metadata: &Headers) -> Vec<Pin> {
    let mut pins: Vec<Pin> = Vec::new();
    for (pin, _) in metadata
        .all("Requires-Dist")
        .iter()
        .filter_map(|requirement| parse(requirement))
    {
        if !pins.contains(&pin) {
            pins.push(pin);
        }
    }
    pins
}
