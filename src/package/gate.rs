//! Decides from an audit whether a file is published, and under which tags.

use super::Error;
use crate::inspect::audit::{Code, Expected, Finding, Report};
use crate::model::PlatformTag;

const MOST_SHOWN: usize = 10;

pub(super) struct Passed {
    /// At least one.
    pub(super) tags: Vec<PlatformTag>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn list(findings: &[Finding]) -> String {
    let mut lines: Vec<String> = findings
        .iter()
        .take(MOST_SHOWN)
        .map(|finding| format!("\n  {finding}"))
        .collect();
    if findings.len() > MOST_SHOWN {
        lines.push(format!(
            "\n  and {} more, which `nightwheel inspect` lists",
            findings.len() - MOST_SHOWN
        ));
    }
    lines.concat()
}

pub(super) fn refusal(file: &str, findings: Vec<Finding>) -> Error {
    Error::Refused {
        file: file.to_owned(),
        hint: findings
            .first()
            .map_or("", |finding| finding.fix)
            .to_owned(),
        findings,
    }
}

pub(super) fn pass(report: &Report, expected: &Expected, is_wheel: bool) -> Result<Passed, Error> {
    let file = &report.file;
    // The size that counts is that of the file as published.
    let findings = report
        .findings
        .iter()
        .filter(|finding| finding.code != Code::TooLarge)
        .cloned();
    let (errors, mild): (Vec<_>, Vec<_>) = findings.partition(Finding::is_error);
    let (false_claims, faults): (Vec<_>, Vec<_>) =
        errors.into_iter().partition(|finding| finding.about_claim);
    if !faults.is_empty() {
        return Err(refusal(file, faults));
    }
    let Some(fitting) = report.fitting.clone() else {
        return Err(refusal(
            file,
            vec![Finding::new(
                Code::UnknownTag,
                "its binaries or its tag are for no platform that nightwheel knows",
            )],
        ));
    };
    let mut warnings = Vec::new();
    let mild: Vec<_> = mild
        .into_iter()
        .filter(|finding| !finding.about_claim)
        .collect();
    if !mild.is_empty() {
        warnings.push(format!("in `{file}`:{}", list(&mild)));
    }
    // Stamping rewrites `WHEEL` and the version anyway; these say nothing about the platform.
    let false_claims: Vec<_> = false_claims
        .into_iter()
        .filter(|finding| ![Code::WheelTagMismatch, Code::NameMismatch].contains(&finding.code))
        .collect();
    if !false_claims.is_empty() {
        warnings.push(format!(
            "`{file}` is published as `{fitting}`, because its own tag is false:{}",
            list(&false_claims)
        ));
    }
    let undeclared = mild
        .iter()
        .any(|finding| finding.code == Code::OutsideLibrary);
    let mut tags: Vec<PlatformTag> = Vec::new();
    for claim in report.claimed.iter().filter(|_| false_claims.is_empty()) {
        let tag = match claim {
            PlatformTag::Linux(_) if is_wheel && undeclared => {
                warnings.push(format!(
                    "`{file}` stays `{claim}`, and would be `{fitting}` if its outside libraries were declared"
                ));
                claim
            }
            PlatformTag::Linux(_) => &fitting,
            _ if expected.require.is_narrower(claim) || claim.platform().is_none() => &fitting,
            _ => claim,
        };
        if !tags.contains(tag) {
            tags.push(tag.clone());
        }
    }
    // A fat build that names one slice must still serve the platform of its job.
    let serves_job = |tag: &PlatformTag| {
        tag.platform() == fitting.platform()
            || *tag == PlatformTag::Any
            || matches!(
                tag,
                PlatformTag::Linux(_)
                    | PlatformTag::MacOs {
                        arch: crate::model::MacArch::Universal2,
                        ..
                    }
            )
    };
    if !tags.iter().any(serves_job) {
        tags = vec![fitting];
    }
    Ok(Passed { tags, warnings })
}
