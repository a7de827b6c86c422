//! Keeps the requirements between the wheels of one night true, such as `Requires-Dist: core==1.2.0`.
//!
//! Stamping changes the version of `core`. A requirement that held for the version as it was built,
//! and does not hold for the stamped one, becomes an exact requirement on the stamped one.

use nightwheel_core::{
    Bump, Night, Pin, Platform, ProjectName, Requirement, Variant, Version, VersionFormat,
    base_version, date_in, public_version, variant_of, without_fix,
};

use crate::archive::Headers;

/// The other wheels of a night, which a wheel may require.
#[derive(Debug, Clone, Default)]
pub struct Siblings {
    known: Vec<Sibling>,
    announced: Vec<Announced>,
}

/// A wheel whose versions are known, or foreseen.
#[derive(Debug, Clone)]
pub struct Sibling {
    pub project: ProjectName,
    /// Its version before stamping.
    pub original: Version,
    pub stamped: Version,
    pub platform: Platform,
}

/// A project that the night is going to have, at a version that only a requirement on it can tell.
#[derive(Debug, Clone)]
pub struct Announced {
    pub project: ProjectName,
    pub bump: Bump,
    pub format: VersionFormat,
    pub night: Night,
    /// The version that it was last built as. A pin on that or an older one means a release.
    pub above: Option<Version>,
}

/// The wheel whose requirements are rewritten.
#[derive(Clone, Copy)]
pub struct Dependent<'a> {
    pub platform: Platform,
    pub variant: Option<&'a Variant>,
}

impl Sibling {
    /// Whether `requirement` held for this wheel before it was stamped with another version.
    fn was_meant_by(&self, requirement: &Requirement) -> bool {
        if self.project != requirement.project || self.original == self.stamped {
            return false;
        }
        let bases = [base_version(&self.original), base_version(&self.stamped)];
        match requirement.exact() {
            Some(version) => bases.contains(&base_version(version)),
            None => {
                requirement.allows(&self.original) || bases.iter().any(|it| requirement.allows(it))
            }
        }
    }

    fn variant(&self) -> Option<Variant> {
        variant_of(&self.stamped).ok().flatten()
    }

    fn shares_a_machine_with(&self, platform: Platform) -> bool {
        self.platform.runs(platform) || platform.runs(self.platform)
    }
}

impl Siblings {
    /// Adds a wheel that was built as version `original` and is published as `stamped`.
    pub fn add(&mut self, project: ProjectName, original: Version, stamped: Version) {
        self.known.push(Sibling {
            project,
            original,
            stamped,
            platform: Platform::Any,
        });
    }

    pub fn extend(&mut self, siblings: impl IntoIterator<Item = Sibling>) {
        self.known.extend(siblings);
    }

    pub fn announce(&mut self, announced: Announced) {
        self.announced.push(announced);
    }

    pub fn has(&self, project: &ProjectName) -> bool {
        self.known.iter().any(|it| it.project == *project)
    }

    /// Returns the text that `requirement` must have in the stamped wheel, or `None` if it can stay.
    pub fn rewrite(&self, requirement: &Requirement, wheel: Dependent) -> Option<String> {
        let mut meant: Vec<&Sibling> = Vec::new();
        meant.extend(self.known.iter().filter(|it| it.was_meant_by(requirement)));
        if meant
            .iter()
            .any(|it| it.shares_a_machine_with(wheel.platform))
        {
            meant.retain(|it| it.shares_a_machine_with(wheel.platform));
        }
        let version = if meant.is_empty() {
            let mut announced = self.announced.iter();
            let announced = announced.find(|it| it.project == requirement.project)?;
            let exact = requirement
                .exact()
                .filter(|it| Some(*it) > announced.above.as_ref())?;
            // A build that was told its nightly version has the bump in its pins already.
            match VersionFormat::of(exact).filter(VersionFormat::has_date) {
                Some(format) => format.foresee(exact, Bump::None, announced.night)?,
                None => announced
                    .format
                    .foresee(exact, announced.bump, announced.night)?,
            }
        } else if requirement.exact().is_none()
            && meant.iter().all(|it| requirement.allows(&it.stamped))
        {
            return None;
        } else {
            version_to_pin(&meant, requirement, wheel.variant)?
        };
        let text = requirement.pinned_to(&version);
        (text != requirement.to_string()).then_some(text)
    }

    /// Whether a published `requirement` misses the sibling that it is meant for, as it does if that
    /// sibling came later, or with another version than was foreseen. `platform` is that of the wheel that has it.
    pub fn is_stale(&self, requirement: &Requirement, platform: Platform) -> bool {
        let exact = requirement.exact();
        // Its own variant may still come, if others have.
        let differs_in_variant = |sibling: &Sibling| {
            sibling.variant().is_some()
                && exact.map(public_version) == Some(public_version(&sibling.stamped))
        };
        let of_project = || {
            self.known
                .iter()
                .filter(|it| it.project == requirement.project)
        };
        let is_met =
            of_project().any(|it| requirement.allows(&it.stamped) || differs_in_variant(it));
        // A pre-release or post-release of a sibling's very numbers was meant for a nightly of it.
        let is_nightly_of = |sibling: &Sibling| {
            exact.is_some_and(|it| {
                let has_suffix = it.any_prerelease() || it.is_post();
                date_in(it).is_some() || (has_suffix && it.release() == sibling.stamped.release())
            })
        };
        // A fix of the pinned variant has another local part, so the pin no longer matches on the fix's platform.
        let is_missed_fix = |fix: &Sibling| {
            exact.map(without_fix) == Some(without_fix(&fix.stamped))
                && fix.shares_a_machine_with(platform)
                && !of_project()
                    .any(|it| requirement.allows(&it.stamped) && fix.platform.runs(it.platform))
        };
        of_project().any(is_missed_fix)
            || (!is_met && of_project().any(|it| is_nightly_of(it) || it.was_meant_by(requirement)))
    }
}

/// Returns the newest version of the `meant` siblings. It has their local part if they are of the
/// wanted variant, and every platform has that very version. Otherwise it matches any local part.
fn version_to_pin(
    meant: &[&Sibling],
    requirement: &Requirement,
    variant: Option<&Variant>,
) -> Option<Version> {
    let of_variant = |wanted: Option<&Variant>| -> Vec<&Sibling> {
        let is_wanted =
            |it: &&Sibling| it.variant().map(|it| it.local()) == wanted.map(Variant::local);
        meant.iter().copied().filter(is_wanted).collect()
    };
    // A requirement such as `core==1.2.0+cpu` names a variant itself.
    let named = requirement.exact().and_then(|it| variant_of(it).ok()?);
    let choices = [named.as_ref().or(variant), variant, None].map(of_variant);
    if let Some(fitting) = choices.iter().find(|it| !it.is_empty()) {
        let newest = fitting.iter().map(|it| &it.stamped).max()?;
        let has_newest = |sibling: &&Sibling| {
            let mut others = fitting.iter();
            others.any(|it| it.stamped == *newest && sibling.platform.runs(it.platform))
        };
        if fitting.iter().all(has_newest) {
            return Some(newest.clone());
        }
    }
    meant.iter().map(|it| public_version(&it.stamped)).max()
}

/// Returns the requirements that a release starts from: as they were `built` for the `siblings` that are released too, and else as `published`.
pub(super) fn for_release(
    published: Vec<String>,
    built: Vec<String>,
    siblings: &Siblings,
) -> Vec<String> {
    let is_released =
        |field: &str| Requirement::parse(field).is_ok_and(|it| siblings.has(&it.project));
    let pairs = published.into_iter().zip(built);
    pairs
        .map(|(published, built)| {
            if is_released(&built) {
                built
            } else {
                published
            }
        })
        .collect()
}

/// Returns each exact requirement in `metadata` once. Retention keeps the wheels that they name.
pub(super) fn exact_requirements(metadata: &Headers) -> Vec<Pin> {
    let mut pins = Vec::new();
    for field in metadata.all("Requires-Dist") {
        if let Ok(requirement) = Requirement::parse(&field)
            && let Some(version) = requirement.exact()
        {
            let pin = Pin {
                project: requirement.project.clone(),
                version: version.clone(),
            };
            if !pins.contains(&pin) {
                pins.push(pin);
            }
        }
    }
    pins
}

#[cfg(test)]
mod tests {
    use super::*;

    fn siblings(stamped: &[(&str, &str)]) -> Siblings {
        let mut siblings = Siblings::default();
        for (version, platform) in stamped {
            siblings.known.push(Sibling {
                project: "my-core".parse().unwrap(),
                original: "1.2.0".parse().unwrap(),
                stamped: version.parse().unwrap(),
                platform: platform.parse().unwrap(),
            });
        }
        siblings
    }

    fn rewritten_among(siblings: &Siblings, text: &str, variant: Option<&str>) -> String {
        let variant: Option<Variant> = variant.map(|variant| variant.parse().unwrap());
        let wheel = Dependent {
            platform: Platform::Any,
            variant: variant.as_ref(),
        };
        let requirement = Requirement::parse(text).ok();
        let new = requirement.and_then(|requirement| siblings.rewrite(&requirement, wheel));
        new.unwrap_or(text.to_owned())
    }

    /// Rewrites `text` in a night that has `my-core` 1.2.0 in the variants `cpu` and `cu126`.
    fn rewritten(text: &str, variant: Option<&str>) -> String {
        let night = siblings(&[
            ("1.2.0.dev20260620+cpu", "any"),
            ("1.2.0.dev20260620+cu126", "any"),
        ]);
        rewritten_among(&night, text, variant)
    }

    #[test]
    fn a_requirement_names_the_sibling_of_the_same_variant() {
        let pinned = "my-core==1.2.0.dev20260620+cu126";
        assert_eq!(rewritten("my-core==1.2.0", Some("cu126")), pinned);
        assert_eq!(rewritten("my-core==1.2.0+cu126", None), pinned);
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
    fn a_range_that_stamping_would_break_becomes_a_pin() {
        for range in [">=1.2.0", "~=1.2.0", ">=1.2,<2", "===1.2.0", ">=1,==1.2.0"] {
            assert_eq!(
                rewritten(&format!("my-core{range}"), None),
                "my-core==1.2.0.dev20260620"
            );
        }
        let bumped = siblings(&[("1.3.0.dev20260620", "any")]);
        for range in ["<1.3", "<=1.2.0", "==1.2.*", "!=1.3.*"] {
            assert_eq!(
                rewritten_among(&bumped, &format!("my-core{range}"), None),
                "my-core==1.3.0.dev20260620"
            );
        }
    }

    #[test]
    fn a_requirement_that_still_holds_or_never_did_is_left_alone() {
        for requirement in [
            "my-core>=1.0",
            "my-core>=2",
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
    fn a_fix_is_pinned_only_if_every_platform_has_it() {
        let mut night = vec![
            ("1.2.0.dev20260620", "linux-x86_64"),
            ("1.2.0.dev20260620", "windows-x86_64"),
            ("1.2.0.dev20260620+fix.1", "linux-x86_64"),
        ];
        let pin = |night: &[_]| rewritten_among(&siblings(night), "my-core==1.2.0", None);
        assert_eq!(pin(&night), "my-core==1.2.0.dev20260620");
        night.push(("1.2.0.dev20260620+fix.1", "windows-x86_64"));
        assert_eq!(pin(&night), "my-core==1.2.0.dev20260620+fix.1");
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
