//! Decides from an audit's report whether a file is published, and under which platform tags.
//!
//! docs/tags.md has the rules as a table.

use nightwheel_core::{MacArch, Platform, PlatformTag};

use super::error::{Error, Warning};
use crate::audit::{Code, Finding, OtherPlatform, Report, Require, TagInName};

/// The gate's decision about a file that may be published.
#[derive(Debug)]
pub(super) struct Passed {
    /// The platform tags to publish under. There is at least one.
    pub(super) tags: Vec<PlatformTag>,
    /// The platform that the file is listed under.
    pub(super) platform: Platform,
    pub(super) warnings: Vec<Warning>,
}

/// A report's findings, grouped by what the gate does about them.
#[derive(Default)]
struct Triage {
    /// Errors that no tag would fix. The file is refused.
    fatal: Vec<Finding>,
    /// Errors that show the file's platform tag to be false. The tag is replaced.
    false_claims: Vec<Finding>,
    /// Warnings that still hold once the file is stamped. They are passed on.
    warnings: Vec<Finding>,
}

impl Triage {
    fn of(findings: &[Finding]) -> Self {
        let mut triage = Self::default();
        for finding in findings {
            let group = match finding.code {
                // The size limit applies to the file as published, so it is checked after writing.
                Code::TooLarge => continue,
                _ if !finding.about_claim && finding.is_error() => &mut triage.fatal,
                _ if !finding.about_claim => &mut triage.warnings,
                // Stamping rewrites `WHEEL` and the version anyway, and these say nothing about the platform.
                Code::WheelTagMismatch | Code::NameMismatch => continue,
                _ if finding.is_error() => &mut triage.false_claims,
                _ => continue,
            };
            group.push(finding.clone());
        }
        triage
    }
}

/// Lets the audited file through with the tags to publish it under, or refuses it.
pub(super) fn pass(
    report: &Report,
    require: &Require,
    tag_in_name: TagInName,
) -> Result<Passed, Error> {
    let file = &report.file;
    let triage = Triage::of(&report.findings);
    if !triage.fatal.is_empty() {
        return Err(Error::refused(file, triage.fatal));
    }
    let Some(fitting) = &report.fitting else {
        let message = "its binaries or its tag are for no platform that nightwheel knows";
        let finding = Finding::new(Code::UnknownTag, message);
        return Err(Error::refused(file, vec![finding]));
    };

    let is_undeclared = |finding: &Finding| finding.code == Code::OutsideLibrary;
    // A manylinux or musllinux tag promises that no outside library is needed, so nightwheel gives none
    // to a file that needs one.
    let chosen = match fitting {
        PlatformTag::Manylinux { arch, .. } | PlatformTag::Musllinux { arch, .. }
            if triage.warnings.iter().any(is_undeclared) =>
        {
            &PlatformTag::Linux(*arch)
        }
        _ => fitting,
    };
    let mut warnings = Vec::new();
    if !triage.warnings.is_empty() {
        warnings.push(Warning::Findings {
            file: file.clone(),
            findings: triage.warnings,
        });
    }

    let mut tags = Vec::new();
    if triage.false_claims.is_empty() {
        for claim in &report.claimed {
            let tag = match claim {
                PlatformTag::Linux(_) => chosen,
                PlatformTag::Other(_)
                    if fitting.platform().is_none() || OtherPlatform::of(claim).is_some() =>
                {
                    claim
                }
                _ if require.is_narrower(claim) || claim.platform().is_none() => chosen,
                _ => claim,
            };
            if !tags.contains(tag) {
                tags.push(tag.clone());
            }
        }
    } else if tag_in_name == TagInName::Claimed {
        warnings.push(Warning::FalseTag {
            file: file.clone(),
            published_as: chosen.clone(),
            findings: triage.false_claims,
        });
    }
    // A fat macOS build whose tag names only one slice must still install on the platform of its job.
    if !tags.iter().any(|tag| covers(tag, fitting)) {
        tags = vec![chosen.clone()];
    }
    if chosen != fitting && tags.contains(chosen) {
        warnings.push(Warning::BareLinuxTag {
            file: file.clone(),
            kept: chosen.clone(),
            possible: fitting.clone(),
        });
    }
    Ok(Passed {
        platform: platform_of(&tags, fitting),
        tags,
        warnings,
    })
}

/// Whether a file tagged `tag` installs on the platform that `fitting` names.
fn covers(tag: &PlatformTag, fitting: &PlatformTag) -> bool {
    match tag {
        PlatformTag::Any
        | PlatformTag::Linux(_)
        | PlatformTag::MacOs {
            arch: MacArch::Universal2,
            ..
        } => true,
        _ => tag.platform() == fitting.platform(),
    }
}

/// Returns the platform to list a file under. `fitting` decides, because a tag can be wider than the job's platform.
fn platform_of(tags: &[PlatformTag], fitting: &PlatformTag) -> Platform {
    match tags.iter().find_map(PlatformTag::platform) {
        None | Some(Platform::Any) => Platform::Any,
        Some(tagged) => fitting.platform().unwrap_or(tagged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stamp::Identity;
    use crate::stamp::input::Input;
    use nightwheel_core::OsVersion;

    const OLD: &str = "manylinux_2_17_x86_64";
    const NEW: &str = "manylinux_2_34_x86_64";

    fn report(claimed: &str, fitting: &str, findings: Vec<Finding>) -> Report {
        Report {
            file: "app".to_owned(),
            claimed: vec![claimed.parse().unwrap()],
            fitting: Some(fitting.parse().unwrap()),
            findings,
            ..Report::default()
        }
    }

    fn about_claim(code: Code) -> Finding {
        Finding {
            about_claim: true,
            ..Finding::new(code, "the cause")
        }
    }

    fn pass_as(input: &Input, report: &Report) -> Passed {
        pass(report, &Require::default(), input.tag_in_name()).unwrap()
    }

    fn tags(passed: &Passed) -> Vec<String> {
        passed.tags.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_true_tag_is_kept_although_a_wider_one_is_proved() {
        let passed = pass_as(&Input::Wheel, &report(NEW, OLD, vec![]));
        assert_eq!(tags(&passed), [NEW]);
        assert_eq!(passed.warnings, []);
    }

    #[test]
    fn a_true_tag_that_is_narrower_than_required_is_widened() {
        let require = Require {
            glibc: Some(OsVersion(2, 28)),
            ..Require::default()
        };
        let passed = pass(&report(NEW, OLD, vec![]), &require, TagInName::Claimed).unwrap();
        assert_eq!(tags(&passed), [OLD]);
    }

    #[test]
    fn a_false_tag_is_replaced_with_a_warning() {
        let report = report(OLD, NEW, vec![about_claim(Code::GlibcTooNew)]);
        let passed = pass_as(&Input::Wheel, &report);
        assert_eq!(tags(&passed), [NEW]);
        assert_eq!(
            passed.warnings[0].to_string(),
            "`app` is published as `manylinux_2_34_x86_64`, because its own tag is false:\n  \
             the cause [glibc-too-new]"
        );
    }

    #[test]
    fn the_placeholder_tag_of_a_wheel_from_folders_is_replaced_silently() {
        let report = report("any", NEW, vec![about_claim(Code::NativeInAny)]);
        let passed = pass_as(&Input::WheelFromFolders, &report);
        assert_eq!(tags(&passed), [NEW]);
        assert_eq!(passed.warnings, []);
    }

    #[test]
    fn an_undeclared_library_keeps_a_bare_linux_tag_on_a_wheel_and_on_an_archive() {
        let outside = Finding::new(Code::OutsideLibrary, "needs `libcuda.so.1`");
        let report = report("linux_x86_64", OLD, vec![outside]);
        let wheel = pass_as(&Input::Wheel, &report);
        assert_eq!(tags(&wheel), ["linux_x86_64"]);
        assert!(matches!(
            wheel.warnings[..],
            [Warning::Findings { .. }, Warning::BareLinuxTag { .. }]
        ));

        let archive = Input::Archive(Identity {
            top_folder: crate::stamp::TopFolder::default(),
            name: "lib".parse().unwrap(),
            version: "1.0".parse().unwrap(),
            format: None,
        });
        assert_eq!(tags(&pass_as(&archive, &report)), ["linux_x86_64"]);
    }

    #[test]
    fn a_tag_for_the_other_slice_gives_way_to_the_platform_of_the_job() {
        let report = report("macosx_10_9_x86_64", "macosx_11_0_arm64", vec![]);
        assert_eq!(
            tags(&pass_as(&Input::Wheel, &report)),
            ["macosx_11_0_arm64"]
        );
    }

    #[test]
    fn what_stamping_rewrites_or_checks_later_is_not_held_against_a_file() {
        let findings = vec![
            about_claim(Code::WheelTagMismatch),
            about_claim(Code::NameMismatch),
            Finding::new(Code::TooLarge, "before it was packed again"),
        ];
        let passed = pass_as(&Input::Wheel, &report(NEW, OLD, findings));
        assert_eq!(tags(&passed), [NEW]);
        assert_eq!(passed.warnings, []);
    }

    #[test]
    fn an_error_that_no_tag_fixes_refuses_the_file_and_ten_are_listed() {
        let findings = vec![Finding::new(Code::RecordMismatch, "the cause"); 12];
        let report = report(OLD, OLD, findings);
        let error = pass(&report, &Require::default(), TagInName::Claimed).unwrap_err();
        let text = error.to_string();
        assert_eq!(text.matches("[record-mismatch]").count(), 10);
        assert!(text.ends_with("and 2 more, which `nightwheel inspect` lists"));
    }
}
