//! Decides which platforms a package is for, and reports the tags and binaries that disagree.

use std::collections::HashSet;

use nightwheel_core::{Os, Platform, PlatformTag};

use crate::archive::parent;
use crate::audit::context::{Audit, Census};
use crate::audit::finding::{Code, Finding};

/// The platforms that a package turns out to be for.
#[derive(Default)]
pub(crate) struct Placement {
    /// The platform that it is published for, or `None` if no tag fits its binaries.
    pub(crate) main: Option<Platform>,
    /// The platforms that it has code for and is meant for, with `main` first. It is empty if there is no such code.
    pub(crate) served: Vec<Platform>,
    /// Whether it has binaries that are more than data.
    has_code: bool,
    /// Whether any of its tags names a known platform.
    has_known_claim: bool,
}

/// Places a package whose name has the tags `claimed`, and that was built for the platform `job` if there is one.
/// Without `claims_its_tag`, those tags are a placeholder that nobody chose.
pub(crate) fn place(
    audit: &mut Audit,
    claimed: &[PlatformTag],
    claims_its_tag: bool,
    job: Option<Platform>,
) -> Placement {
    let census = audit.census;
    let placement = Placement::decide(census, claimed, claims_its_tag, job);
    if let Some(job) = job
        && placement.has_code
        && placement.main != Some(job)
    {
        let but = format!("the job is for {job}");
        let finding = placement.mismatch(census, Code::WrongPlatform, &but);
        audit.findings.extend(finding);
    }
    for claim in claimed {
        if let Some(finding) = placement.check_claim(census, claim, job) {
            audit.report(finding.about_claim());
        }
    }
    report_foreign_binaries(audit, &placement.served, job.is_some());
    placement
}

impl Placement {
    fn decide(
        census: &Census,
        claimed: &[PlatformTag],
        claims_its_tag: bool,
        job: Option<Platform>,
    ) -> Self {
        let claims: Vec<Platform> = claimed
            .iter()
            .filter_map(|claim| census.platform_of(claim))
            .collect();
        let claims_any = claims.contains(&Platform::Any);
        // In a job for one platform, the same modules are what the job was meant to build.
        let is_optional =
            claims_any && matches!(job, None | Some(Platform::Any)) && census.has_only_accelerators;
        // So is a program or a static library for the job's platform, unless the author offers one for each of several.
        let is_jobs_product = job.is_some_and(|job| census.has_code_for(job))
            && !(claims_its_tag && census.has_several_platforms());
        let is_all_data = is_optional || (!is_jobs_product && census.is_all_data(claims_any));
        let is_pure = is_all_data && claims_any;

        let mut served = Vec::new();
        for &platform in job.iter().chain(&claims) {
            if !is_pure && !served.contains(&platform) && census.has_code_for(platform) {
                served.push(platform);
            }
        }
        if served.is_empty() && !is_all_data {
            served.extend(census.likeliest_platform());
        }

        let has_code = !is_all_data || !served.is_empty();
        let main = if has_code {
            served.first().copied()
        } else if job.is_some() {
            job
        } else if claimed.is_empty() {
            Some(Platform::Any)
        } else {
            claims.first().copied()
        };
        Self {
            main,
            served,
            has_code,
            has_known_claim: !claims.is_empty(),
        }
    }

    fn check_claim(
        &self,
        census: &Census,
        claim: &PlatformTag,
        job: Option<Platform>,
    ) -> Option<Finding> {
        let Some(platform) = census.platform_of(claim) else {
            let message = format!("`{claim}` is not a tag that can be proved");
            let proves_another = !self.has_known_claim && !self.served.is_empty();
            return Some(Finding::new(Code::UnknownTag, message).error_if(proves_another));
        };
        if self.served.contains(&platform) {
            return None;
        }
        if self.has_code {
            let code = match platform {
                Platform::Any => Code::NativeInAny,
                _ => Code::WrongPlatform,
            };
            return self.mismatch(census, code, &format!("the tag says `{claim}`"));
        }
        let job = job?;
        if platform == Platform::Any || platform == job {
            return None;
        }
        let message = format!("the tag says `{claim}`, but the job is for {job}");
        Some(Finding::new(Code::WrongPlatform, message))
    }

    /// Returns a finding that names one binary as an example of what the package is really built for.
    fn mismatch(&self, census: &Census, code: Code, but: &str) -> Option<Finding> {
        let native = census.native_to(&self.served);
        let example = native.first().copied().or(census.units.first())?;
        Some(example.finding(
            code,
            format!("is built for {}, but {but}", example.target()),
        ))
    }
}

/// Reports each binary for another platform. It is data, and only a warning, unless Python would import it or a
/// job built it beside its own libraries.
fn report_foreign_binaries(audit: &mut Audit, served: &[Platform], is_in_job: bool) {
    let census = audit.census;
    let mut native_members = HashSet::new();
    let mut native_modules = HashSet::new();
    let mut native_folders = HashSet::new();
    for unit in census.native_to(served) {
        native_members.insert(unit.member);
        native_modules.extend(unit.extension_module());
        native_folders.insert((unit.image.os, parent(unit.member)));
    }
    for unit in &census.units {
        let is_native = served.iter().any(|platform| unit.runs_on(*platform));
        // The other slices of a fat file do no harm, whereas a static library of mixed objects fails to link.
        let is_spare_slice = unit.image.os == Os::MacOs && native_members.contains(unit.member);
        if is_native || is_spare_slice {
            continue;
        }
        let would_be_imported = unit
            .extension_module()
            .is_some_and(|module| !native_modules.contains(module));
        let is_misbuilt = is_in_job
            && native_folders.contains(&(unit.image.os, parent(unit.member)))
            && !unit.path_names_a_machine();
        let target = unit.target();
        audit.report(match served.first() {
            Some(main) if would_be_imported || is_misbuilt => unit.finding(
                Code::WrongPlatform,
                format!("is built for {target}, but the package is for {main}"),
            ),
            _ => unit.finding(
                Code::ForeignBinary,
                format!("is built for {target} and does not count toward the tag"),
            ),
        });
    }
}
