//! Decodes x86 code to learn which instruction sets it uses.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::str::FromStr;

use iced_x86::{
    CpuidFeature as Feature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic,
};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::input::View;
use super::{Fault, Image};
use crate::model::{Arch, ParseError};

const CHUNK: u64 = 1 << 20;
const LONGEST_INSTRUCTION: u64 = 15;
/// Code sections hold tables too. Those decode as nonsense every few instructions, so an instruction
/// counts only with this many plausible ones on each side.
const MARGIN: u64 = 24;

/// The x86-64 levels of the psABI, with the first generation of AVX between two of them.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub enum CpuLevel {
    /// `x86-64`: SSE2
    Baseline,
    /// `x86-64-v2` or `noavx`: SSE4.2 and POPCNT
    V2,
    /// `avx`
    Avx,
    /// `x86-64-v3` or `avx2`: AVX2, FMA and BMI
    V3,
    /// `x86-64-v4` or `avx512`
    V4,
}

impl FromStr for CpuLevel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let plain = text.to_ascii_lowercase().replace(['-', '_', '.'], "");
        Ok(match plain.strip_prefix("x8664").unwrap_or(&plain) {
            "" if !plain.is_empty() => Self::Baseline,
            "v1" | "baseline" | "sse2" => Self::Baseline,
            "v2" | "noavx" | "sse42" => Self::V2,
            "avx" => Self::Avx,
            "v3" | "avx2" => Self::V3,
            "v4" | "avx512" => Self::V4,
            _ => {
                let fix = "use `x86-64`, `x86-64-v2` (or `noavx`), `avx`, `x86-64-v3` (or `avx2`) or `x86-64-v4` (or `avx512`)";
                return Err(ParseError::new(text, "a CPU level", fix));
            }
        })
    }
}

impl fmt::Display for CpuLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Baseline => "x86-64",
            Self::V2 => "x86-64-v2",
            Self::Avx => "avx",
            Self::V3 => "x86-64-v3",
            Self::V4 => "x86-64-v4",
        })
    }
}

/// The first use of an instruction set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sighting {
    pub level: CpuLevel,
    pub mnemonic: String,
    /// In the file.
    pub offset: u64,
}

/// The lowest level whose processors have the feature. `None` for the baseline, and for features such as
/// AES and SHA that belong to no level and that code probes for before use.
fn level(feature: Feature, instruction: &Instruction) -> Option<CpuLevel> {
    match feature {
        // Compilers emit `tzcnt` for any processor: old ones run it as `bsf`.
        _ if instruction.mnemonic() == Mnemonic::Tzcnt => None,
        _ if instruction.encoding() == EncodingKind::EVEX => Some(CpuLevel::V4),
        Feature::SSE3
        | Feature::SSSE3
        | Feature::SSE4_1
        | Feature::SSE4_2
        | Feature::POPCNT
        | Feature::CMPXCHG16B => Some(CpuLevel::V2),
        Feature::AVX => Some(CpuLevel::Avx),
        Feature::AVX2
        | Feature::FMA
        | Feature::F16C
        | Feature::BMI1
        | Feature::BMI2
        | Feature::LZCNT
        | Feature::MOVBE => Some(CpuLevel::V3),
        Feature::AVX512F
        | Feature::AVX512BW
        | Feature::AVX512DQ
        | Feature::AVX_VNNI
        | Feature::AMX_TILE
        | Feature::AMX_INT8
        | Feature::AMX_BF16 => Some(CpuLevel::V4),
        _ => None,
    }
}

fn is_nonsense(instruction: &Instruction) -> bool {
    use Mnemonic::{Enter, Hlt, Iret, Iretd, Loope, Loopne, Retf, Xlatb};
    instruction.is_invalid()
        || (instruction.is_privileged() && instruction.mnemonic() != Hlt)
        || matches!(
            instruction.mnemonic(),
            Enter | Iret | Iretd | Loope | Loopne | Retf | Xlatb
        )
}

pub(super) fn scan(view: &mut View, image: &Image) -> Result<BTreeMap<String, Sighting>, Fault> {
    let bits = match image.arch {
        Ok(Arch::X86_64) => 64,
        Ok(Arch::I686) => 32,
        _ => return Ok(BTreeMap::new()),
    };
    let mut found: BTreeMap<Feature, Sighting> = BTreeMap::new();
    let mut code = image.code.clone();
    code.sort_by_key(|range| range.start);
    for range in code {
        // Sightings that still await their margin, each with its instruction's number.
        let mut waiting: VecDeque<(u64, Feature, Sighting)> = VecDeque::new();
        let (mut count, mut trusted_from) = (0, 0);
        let mut offset = range.start;
        while offset < range.end {
            let bytes = view.bytes(
                offset,
                (range.end - offset).min(CHUNK + LONGEST_INSTRUCTION),
            )?;
            let mut decoder = Decoder::with_ip(bits, &bytes, offset, DecoderOptions::NONE);
            let mut instruction = Instruction::default();
            while decoder.can_decode() && (decoder.position() as u64) < CHUNK {
                decoder.decode_out(&mut instruction);
                count += 1;
                // Padding at the very end need not be a whole instruction.
                if is_nonsense(&instruction) && instruction.ip() + LONGEST_INSTRUCTION < range.end {
                    waiting.clear();
                    trusted_from = count + MARGIN;
                }
                while let Some((_, feature, sighting)) =
                    waiting.pop_front_if(|(at, ..)| *at + MARGIN <= count)
                {
                    found.entry(feature).or_insert(sighting);
                }
                for &feature in instruction
                    .cpuid_features()
                    .iter()
                    .filter(|_| count > trusted_from)
                {
                    if let Some(level) =
                        level(feature, &instruction).filter(|_| !found.contains_key(&feature))
                    {
                        let mnemonic = format!("{:?}", instruction.mnemonic()).to_lowercase();
                        waiting.push_back((
                            count,
                            feature,
                            Sighting {
                                level,
                                mnemonic,
                                offset: view.start() + instruction.ip(),
                            },
                        ));
                    }
                }
            }
            offset += decoder.position() as u64;
        }
        for (_, feature, sighting) in waiting {
            found.entry(feature).or_insert(sighting);
        }
    }
    Ok(found
        .into_iter()
        .map(|(feature, sighting)| (format!("{feature:?}").to_lowercase(), sighting))
        .collect())
}
