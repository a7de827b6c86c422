//! What the code needs of the GPU and the CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Audit, Code, Finding, Unit};
use crate::inspect::archive::base_name;
use crate::inspect::binary::{CpuLevel, GpuCode};
use crate::inspect::facts::Contents;
use crate::model::{Cuda, ParseError, Variant};

/// One thing that a variant's name or `require.cuda` says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum CudaClaim {
    /// `cu126`, `cuda12` or `12.6`: the major version.
    Runtime(u16),
    /// `cudnn95`: the major version.
    Cudnn(u16),
    /// `sm75`, `sm_90a`, `compute_90`
    Code(GpuCode),
}

/// The major version in `126`, `12.6`, `92` or `910`. Two digits are one number if they start with 1.
fn major(digits: &str) -> Option<u16> {
    let digits = digits
        .trim_start_matches(['_', '-'])
        .split('.')
        .next()?
        .trim_end_matches('x');
    digits.parse::<u32>().ok()?;
    digits
        .get(..if digits.starts_with('1') { 2 } else { 1 })?
        .parse()
        .ok()
}

impl FromStr for CudaClaim {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        let toolkit = lower
            .strip_prefix("cuda")
            .or_else(|| lower.strip_prefix("cu"))
            .unwrap_or(&lower);
        let claim = lower.strip_prefix("cudnn").and_then(major).map(Self::Cudnn);
        claim
            .or_else(|| lower.parse().ok().map(Self::Code))
            .or_else(|| major(toolkit).map(Self::Runtime))
            .ok_or_else(|| {
                ParseError::new(
                    text,
                    "a CUDA requirement",
                    "write one like \"12\", \"cudnn9\", \"sm_75\" or \"compute_90\"",
                )
            })
    }
}

impl fmt::Display for CudaClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Runtime(major) => write!(f, "cuda{major}"),
            Self::Cudnn(major) => write!(f, "cudnn{major}"),
            Self::Code(code) => code.fmt(f),
        }
    }
}

/// The claim that a library's name makes: `libcudart.so.12`, `cudart64_110.dll`, `libcudnn_ops-a1b2c3d4.so.9`.
/// cuFFT, cuRAND and cuSOLVER are left out: their numbers do not follow the toolkit's.
fn linked(library: &str) -> Option<CudaClaim> {
    let lower = base_name(library).to_ascii_lowercase();
    let (name, version) = match lower.strip_suffix(".dll") {
        Some(stem) => stem.split_once("64_")?,
        None => lower.strip_prefix("lib")?.split_once(".so.")?,
    };
    let major = major(version.split(['_', '-']).next()?)?;
    match name.split(['-', '_']).next()? {
        "cudnn" => Some(CudaClaim::Cudnn(major)),
        "cudart" | "cublas" | "cublaslt" | "nvrtc" | "nvjitlink" => Some(CudaClaim::Runtime(major)),
        _ => None,
    }
}

/// Each thing that the binaries show, with a member that shows it.
type Evidence<'a> = Vec<(CudaClaim, &'a str)>;

pub(super) fn check_cuda(audit: &mut Audit, native: &[&Unit], variant: Option<&Variant>) -> Cuda {
    let mut code: BTreeMap<GpuCode, &str> = BTreeMap::new();
    for entry in &audit.facts.entries {
        if let Contents::Binary(binary) = &entry.contents {
            code.extend(
                binary
                    .gpu
                    .iter()
                    .map(|gpu| (*gpu, entry.member.name.as_str())),
            );
        }
    }
    let mut evidence: Evidence = code
        .iter()
        .map(|(code, member)| (CudaClaim::Code(*code), *member))
        .collect();
    for unit in native {
        let names = unit
            .image
            .needed
            .iter()
            .map(|needed| needed.name.as_str())
            .chain([unit.member]);
        evidence.extend(names.filter_map(linked).map(|claim| (claim, unit.member)));
    }
    let mut cuda = Cuda::default();
    for (shown, _) in &evidence {
        match shown {
            CudaClaim::Runtime(major) => drop(cuda.runtime.insert(*major)),
            CudaClaim::Cudnn(major) => drop(cuda.cudnn.insert(*major)),
            CudaClaim::Code(code) if code.ptx => cuda.ptx.push(code.to_string()),
            CudaClaim::Code(code) => cuda.sass.push(code.to_string()),
        }
    }
    if let Some(variant) = variant {
        // A bare number in a variant could mean anything.
        let local = variant.local().replace("sm.", "sm");
        let words = local
            .split('.')
            .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
        for claim in words.filter_map(|word| word.parse().ok()) {
            audit.findings.extend(check_claim(
                claim,
                &evidence,
                &format!("the variant `{variant}`"),
                false,
            ));
        }
    }
    for claim in &audit.require.cuda {
        audit
            .findings
            .extend(check_claim(*claim, &evidence, "`require.cuda`", true));
    }
    audit.needs.cuda = cuda.clone();
    cuda
}

fn check_claim(
    claim: CudaClaim,
    evidence: &Evidence,
    source: &str,
    required: bool,
) -> Option<Finding> {
    let relevant: Vec<_> = evidence
        .iter()
        .filter(|(shown, _)| std::mem::discriminant(shown) == std::mem::discriminant(&claim))
        .collect();
    let any = |test: &dyn Fn(GpuCode, GpuCode) -> bool| {
        relevant.iter().any(|(shown, _)| matches!((*shown, claim), (CudaClaim::Code(shown), CudaClaim::Code(wanted)) if test(shown, wanted)))
    };
    // Machine code for an earlier GPU of the same generation runs as it is. A suffix must be matched exactly.
    let runs = |shown: GpuCode, wanted: GpuCode| {
        wanted.suffix.is_none()
            && !wanted.ptx
            && shown.suffix != Some('a')
            && shown.runs_on(wanted.number)
    };
    if relevant.iter().any(|(shown, _)| *shown == claim)
        || (!required && any(&|shown, wanted| !shown.ptx && runs(shown, wanted)))
    {
        return None;
    }
    let Some((_, member)) = relevant.first() else {
        let code = if required {
            Code::CudaMismatch
        } else {
            Code::CudaUnproved
        };
        return Some(Finding::new(
            code,
            format!("{source} says `{claim}`, and no binary shows it"),
        ));
    };
    let shown: BTreeSet<String> = relevant
        .iter()
        .map(|(shown, _)| shown.to_string())
        .collect();
    let rest = format!(
        "and the other binaries have {}, but {source} says `{claim}`",
        Vec::from_iter(shown).join(", ")
    );
    let compiled_on_first_use = !required && any(&runs);
    Some(
        Finding::at(
            if compiled_on_first_use {
                Code::CudaUnproved
            } else {
                Code::CudaMismatch
            },
            member,
            rest,
        )
        .symbol(Some(&claim.to_string())),
    )
}

/// The x86 instruction sets in the code. Code that chooses at run time shows all that it can use.
#[derive(Debug, Clone, Serialize)]
pub struct Cpu {
    pub level: CpuLevel,
    pub sets: BTreeSet<String>,
}

pub(super) fn check_cpu(audit: &mut Audit, native: &[&Unit]) -> Option<Cpu> {
    audit.needs.cpu = native
        .iter()
        .filter_map(|unit| unit.image.details.isa_level)
        .max()
        .map(|level| level.to_string());
    if !audit.facts.depth.cpu
        || !native
            .iter()
            .any(|unit| unit.image.arch.as_ref().is_ok_and(|arch| arch.is_x86()))
    {
        return None;
    }
    let mut cpu = Cpu {
        level: CpuLevel::Baseline,
        sets: BTreeSet::new(),
    };
    for unit in native {
        cpu.sets.extend(unit.image.cpu.keys().cloned());
        let Some((set, worst)) = unit
            .image
            .cpu
            .iter()
            .max_by_key(|(_, sighting)| sighting.level)
        else {
            continue;
        };
        cpu.level = cpu.level.max(worst.level);
        if let Some(limit) = audit.require.cpu.filter(|limit| worst.level > *limit) {
            let rest = format!(
                "uses {set} (`{}` at offset {:#x}), which needs {}, but `require.cpu` is {limit}",
                worst.mnemonic, worst.offset, worst.level
            );
            audit.findings.push(
                Finding::at(Code::RequireCpu, unit.member, rest).symbol(Some(&worst.mnemonic)),
            );
        }
    }
    audit.needs.cpu = Some(cpu.level.to_string());
    Some(cpu)
}
