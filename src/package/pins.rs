//! Exact requirements between the wheels of one night, such as `Requires-Dist: core==1.2.0`.
//!
//! Stamping changes the version of `core`, so the requirement has to change with it. The syntax is specified in
//! <https://packaging.python.org/en/latest/specifications/dependency-specifiers/>.

use std::ops::Range;

use crate::inspect::archive::Headers;
use crate::model::{Pin, ProjectName, Variant, Version, parse_version};

/// The other wheels of a night, which a wheel may require by their exact version.
#[derive(Debug, Clone, Default)]
pub struct Siblings(Vec<Sibling>);

#[derive(Debug, Clone)]
struct Sibling {
    project: ProjectName,
    original: Version,
    stamped: Version,
}

impl Sibling {
    /// Whether `pin` names this wheel, by its version before or after stamping.
    fn satisfies(&self, pin: &Pin) -> bool {
        let is_required = |version| base_version(version) == base_version(&pin.version);
        self.project == pin.project && (is_required(&self.original) || is_required(&self.stamped))
    }

    fn is_of_variant(&self, variant: &Variant) -> bool {
        let local_part = format!("+{}", variant.local());
        self.stamped.to_string().ends_with(&local_part)
    }
}

/// Removes the parts that a build back end or an earlier night adds: `1.2.0.dev5+gabc` becomes `1.2.0`.
fn base_version(version: &Version) -> Version {
    version.clone().without_local().with_dev(None)
}

impl Siblings {
    /// Adds a wheel that was built as version `original` and is published as `stamped`.
    pub fn add(&mut self, project: ProjectName, original: Version, stamped: Version) {
        self.0.push(Sibling {
            project,
            original,
            stamped,
        });
    }

    /// Changes each exact requirement on a sibling in `metadata` to the sibling's stamped version.
    pub(super) fn rewrite(&self, metadata: &mut Headers, variant: Option<&Variant>) {
        let mut requirements = metadata.all("Requires-Dist");
        for requirement in &mut requirements {
            if let Some(exact) = parse(requirement)
                && let Some(version) = self.stamped_version(&exact.pin, variant)
            {
                requirement.replace_range(exact.version_span, &version.to_string());
            }
        }
        metadata.set("Requires-Dist", &requirements);
    }

    /// Returns the stamped version of the sibling that `pin` names, in the same variant if there is one.
    /// Otherwise the version has no local part, so that it matches every variant.
    fn stamped_version(&self, pin: &Pin, variant: Option<&Variant>) -> Option<Version> {
        let candidates = || self.0.iter().filter(|sibling| sibling.satisfies(pin));
        if let Some(variant) = variant
            && let Some(sibling) = candidates().find(|sibling| sibling.is_of_variant(variant))
        {
            return Some(sibling.stamped.clone());
        }
        Some(candidates().next()?.stamped.clone().without_local())
    }
}

/// An exact requirement, as found in the text of a `Requires-Dist` field.
struct ExactRequirement {
    pin: Pin,
    /// Where the version is in the text. Only that part is replaced, so extras and markers keep their spelling.
    version_span: Range<usize>,
}

/// Parses `requirement`, and returns `None` unless it has `==` or `===` with one whole version.
fn parse(requirement: &str) -> Option<ExactRequirement> {
    // A marker follows `;` and a URL follows `@`. Either may have an `==` of its own.
    let specifiers = requirement.split([';', '@']).next()?;
    let name = specifiers
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .next()?;
    let (_, rest) = specifiers.split_once("==")?;
    let rest = rest.trim_start_matches(['=', ' ']);
    let version = rest.split([',', ')', ' ']).next()?;
    let start = specifiers.len() - rest.len();
    Some(ExactRequirement {
        pin: Pin {
            project: name.parse().ok()?,
            version: parse_version(version).ok()?,
        },
        version_span: start..start + version.len(),
    })
}

/// Returns each exact requirement in `metadata` once. Retention keeps the wheels that they name.
pub(super) fn exact_requirements(metadata: &Headers) -> Vec<Pin> {
    let mut pins = Vec::new();
    for requirement in metadata.all("Requires-Dist") {
        if let Some(exact) = parse(&requirement)
            && !pins.contains(&exact.pin)
        {
            pins.push(exact.pin);
        }
    }
    pins
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rewrites `requirement` in a night that has `my-core` 1.2.0 in the variants `cpu` and `cu126`.
    fn rewritten(requirement: &str, variant: Option<&str>) -> String {
        let mut siblings = Siblings::default();
        for stamped in ["1.2.0.dev20260620+cpu", "1.2.0.dev20260620+cu126"] {
            siblings.add(
                "my-core".parse().unwrap(),
                "1.2.0".parse().unwrap(),
                stamped.parse().unwrap(),
            );
        }
        let mut metadata = Headers::parse(format!("Requires-Dist: {requirement}\n").as_bytes());
        let variant: Option<Variant> = variant.map(|variant| variant.parse().unwrap());
        siblings.rewrite(&mut metadata, variant.as_ref());
        metadata.get("Requires-Dist").unwrap()
    }

    #[test]
    fn a_requirement_names_the_sibling_of_the_same_variant() {
        assert_eq!(
            rewritten("my-core==1.2.0", Some("cu126")),
            "my-core==1.2.0.dev20260620+cu126"
        );
    }

    #[test]
    fn without_a_sibling_of_the_same_variant_any_variant_will_do() {
        for variant in [None, Some("rocm")] {
            assert_eq!(
                rewritten("my-core==1.2.0.dev5+gabc", variant),
                "my-core==1.2.0.dev20260620"
            );
        }
    }

    #[test]
    fn all_but_the_version_keeps_its_spelling() {
        assert_eq!(
            rewritten("My_Core[gpu] (== 1.2.0) ; extra == 'gpu'", None),
            "My_Core[gpu] (== 1.2.0.dev20260620) ; extra == 'gpu'"
        );
    }

    #[test]
    fn other_requirements_are_left_alone() {
        for requirement in [
            "my-core>=1.2.0",
            "my-core==1.2.*",
            "my-core==1.1.0",
            "other==1.2.0",
            "my-core; python_version == 1.2.0",
            "my-core @ https://example.org/core?v==1.2.0",
        ] {
            assert_eq!(rewritten(requirement, None), requirement);
        }
    }

    #[test]
    fn each_exact_requirement_is_listed_once() {
        let metadata = Headers::parse(
            br"Requires-Dist: core==1.0; extra == 'a'
Requires-Dist: numpy>=2
Requires-Dist: core==1.0; extra == 'b'
",
        );
        let core = Pin {
            project: "core".parse().unwrap(),
            version: "1.0".parse().unwrap(),
        };
        assert_eq!(exact_requirements(&metadata), [core]);
    }
}
