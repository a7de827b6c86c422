//! Works out which CUDA versions and GPUs a package is built for, and checks that against its variant and `require.cuda`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nightwheel_core::{Cuda, Variant};

use super::context::{Audit, Unit};
use super::finding::{Code, Finding};
use super::require::CudaClaim;
use crate::binary::GpuCode;
use crate::facts::{Contents, Facts};

/// Something that the binaries show about CUDA, with a member that shows it.
struct Evidence<'a> {
    shows: CudaClaim,
    member: &'a str,
}

/// Who makes a claim.
#[derive(Clone, Copy)]
enum Claimant<'a> {
    /// A variant's name is a description. It is an error only if the binaries contradict it.
    Variant(&'a Variant),
    /// `require.cuda` must be shown exactly.
    Require,
}

impl fmt::Display for Claimant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variant(variant) => write!(f, "the variant `{variant}`"),
            Self::Require => f.write_str("`require.cuda`"),
        }
    }
}

/// Checks the claims of `variant` and `require.cuda`, and returns what the binaries show.
pub(super) fn check(audit: &mut Audit, native: &[&Unit], variant: Option<&Variant>) -> Cuda {
    let evidence = gather_evidence(audit.facts, native);
    if let Some(variant) = variant {
        for claim in claims_of(variant) {
            audit
                .findings
                .extend(check_claim(claim, Claimant::Variant(variant), &evidence));
        }
    }
    for &claim in &audit.require.cuda {
        audit
            .findings
            .extend(check_claim(claim, Claimant::Require, &evidence));
    }
    let cuda = summarise(&evidence);
    audit.needs.cuda = cuda.clone();
    cuda
}

/// GPU code counts in any member. Versions come from the names of the native libraries and of those that they need.
fn gather_evidence<'a>(facts: &'a Facts, native: &[&Unit<'a>]) -> Vec<Evidence<'a>> {
    let mut member_by_code: BTreeMap<GpuCode, &str> = BTreeMap::new();
    for entry in &facts.entries {
        if let Contents::Binary(binary) = &entry.contents {
            for &code in &binary.gpu {
                member_by_code.insert(code, &entry.member.name);
            }
        }
    }
    let mut evidence = Vec::new();
    for (code, member) in member_by_code {
        let shows = CudaClaim::Code(code);
        evidence.push(Evidence { shows, member });
    }
    for unit in native {
        let member = unit.member;
        let needed = unit.image.needed.iter().map(|needed| needed.name.as_str());
        for shows in needed.chain([member]).filter_map(CudaClaim::of_library) {
            evidence.push(Evidence { shows, member });
        }
    }
    evidence
}

fn summarise(evidence: &[Evidence]) -> Cuda {
    let mut cuda = Cuda::default();
    for item in evidence {
        match item.shows {
            CudaClaim::Runtime(major) => {
                cuda.runtime.insert(major);
            }
            CudaClaim::Cudnn(major) => {
                cuda.cudnn.insert(major);
            }
            CudaClaim::Code(code) if code.ptx => cuda.ptx.push(code.to_string()),
            CudaClaim::Code(code) => cuda.sass.push(code.to_string()),
        }
    }
    cuda
}

/// Returns the claims among the words of a variant's name. A bare number is not one, because it could mean anything.
fn claims_of(variant: &Variant) -> Vec<CudaClaim> {
    // The local version of the variant `sm_75` is `sm.75`.
    let local = variant.local().replace("sm.", "sm");
    local
        .split('.')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()))
        .filter_map(|word| word.parse().ok())
        .collect()
}

fn check_claim(claim: CudaClaim, claimant: Claimant, evidence: &[Evidence]) -> Option<Finding> {
    let relevant: Vec<_> = evidence
        .iter()
        .filter(|item| item.shows.has_same_subject(claim))
        .collect();
    if relevant.iter().any(|item| item.shows == claim) {
        return None;
    }
    let code = match claimant {
        Claimant::Require => Code::CudaMismatch,
        Claimant::Variant(_) => {
            let usable = || {
                relevant
                    .iter()
                    .filter_map(|item| usable_for(item.shows, claim))
            };
            if usable().any(|code| !code.ptx) {
                return None;
            }
            // PTX works, but only after the driver has compiled it on first use.
            if relevant.is_empty() || usable().any(|code| code.ptx) {
                Code::CudaUnproved
            } else {
                Code::CudaMismatch
            }
        }
    };
    let Some(example) = relevant.first() else {
        let message = format!("{claimant} says `{claim}`, and no binary shows it");
        return Some(Finding::new(code, message));
    };
    let shown: BTreeSet<String> = relevant.iter().map(|item| item.shows.to_string()).collect();
    let shown = Vec::from_iter(shown).join(", ");
    let problem = format!("and the other binaries have {shown}, but {claimant} says `{claim}`");
    Some(Finding::about(code, example.member, problem).with_symbol(Some(&claim.to_string())))
}

/// Returns the `shown` code if it runs on the GPU that `claim` names, as `sm_80` does for a claim of `sm_86`.
/// A claim of PTX, or one with a suffix, must be matched exactly.
fn usable_for(shown: CudaClaim, claim: CudaClaim) -> Option<GpuCode> {
    let (CudaClaim::Code(shown), CudaClaim::Code(claim)) = (shown, claim) else {
        return None;
    };
    if claim.ptx
        || claim.suffix.is_some()
        || shown.suffix == Some('a')
        || !shown.runs_on(claim.number)
    {
        return None;
    }
    Some(shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(claim: &str, claimant: Claimant, shown: &str) -> Option<Code> {
        let evidence = [Evidence {
            shows: shown.parse().unwrap(),
            member: "libapp.so",
        }];
        check_claim(claim.parse().unwrap(), claimant, &evidence).map(|finding| finding.code)
    }

    #[test]
    fn a_variant_is_an_error_only_if_its_gpu_cannot_run_the_code() {
        let variant = "sm86".parse().unwrap();
        let with = |shown| verdict("sm86", Claimant::Variant(&variant), shown);
        assert_eq!(with("sm_80"), None);
        assert_eq!(with("compute_75"), Some(Code::CudaUnproved));
        assert_eq!(with("cuda12"), Some(Code::CudaUnproved));
        assert_eq!(with("sm_75"), Some(Code::CudaMismatch));
    }

    #[test]
    fn a_requirement_must_be_shown_exactly() {
        let with = |shown| verdict("sm86", Claimant::Require, shown);
        assert_eq!(with("sm_86"), None);
        assert_eq!(with("sm_80"), Some(Code::CudaMismatch));
    }
}
