//! Decodes x86 code to find the instruction sets that it uses.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use iced_x86::{
    CpuidFeature as Feature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic,
};
use nightwheel_core::Arch;

use super::image::{CpuLevel, Image, Sighting};
use super::input::{Error, View};

const CHUNK_BYTES: u64 = 1 << 20;
const MAX_INSTRUCTION_BYTES: u64 = 15;
/// Code sections also hold data, such as jump tables. Data decodes to something implausible every few
/// instructions, so an instruction counts only if it has this many plausible ones on each side.
const MARGIN: u64 = 24;

/// Returns the first use of each instruction set in `image`, by the set's name. It is empty unless the code is x86.
pub(super) fn scan(view: &mut View, image: &Image) -> Result<BTreeMap<String, Sighting>, Error> {
    let bitness = match image.arch {
        Ok(Arch::X86_64) => 64,
        Ok(Arch::I686) => 32,
        _ => return Ok(BTreeMap::new()),
    };
    let mut found = BTreeMap::new();
    let mut sections = image.code.clone();
    sections.sort_by_key(|section| section.start);
    for section in sections {
        scan_section(view, section, bitness, &mut found)?;
    }
    Ok(found
        .into_iter()
        .map(|(feature, sighting)| (format!("{feature:?}").to_lowercase(), sighting))
        .collect())
}

/// A use of a feature that counts once `MARGIN` plausible instructions have followed it.
struct UnconfirmedUse {
    instruction_number: u64,
    feature: Feature,
    sighting: Sighting,
}

fn scan_section(
    view: &mut View,
    section: Range<u64>,
    bitness: u32,
    found: &mut BTreeMap<Feature, Sighting>,
) -> Result<(), Error> {
    let mut candidates: VecDeque<UnconfirmedUse> = VecDeque::new();
    let mut instruction_number = 0;
    let mut distrusted_until = 0;
    let mut offset = section.start;
    while offset < section.end {
        // The extra bytes hold the rest of an instruction that starts at the end of the chunk.
        let length = (section.end - offset).min(CHUNK_BYTES + MAX_INSTRUCTION_BYTES);
        let bytes = view.bytes(offset, length)?;
        let mut decoder = Decoder::with_ip(bitness, &bytes, offset, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        while decoder.can_decode() && (decoder.position() as u64) < CHUNK_BYTES {
            decoder.decode_out(&mut instruction);
            instruction_number += 1;
            // Padding at the very end of a section need not be a whole instruction.
            if is_implausible(&instruction)
                && instruction.ip() + MAX_INSTRUCTION_BYTES < section.end
            {
                candidates.clear();
                distrusted_until = instruction_number + MARGIN;
            }
            let is_confirmed = |first: &mut UnconfirmedUse| {
                first.instruction_number + MARGIN <= instruction_number
            };
            while let Some(confirmed) = candidates.pop_front_if(is_confirmed) {
                found.entry(confirmed.feature).or_insert(confirmed.sighting);
            }
            if instruction_number <= distrusted_until {
                continue;
            }
            for &feature in instruction.cpuid_features() {
                if let Some(level) = level_of(feature, &instruction)
                    && !found.contains_key(&feature)
                {
                    let sighting = Sighting {
                        level,
                        mnemonic: format!("{:?}", instruction.mnemonic()).to_lowercase(),
                        offset: view.start() + instruction.ip(),
                    };
                    candidates.push_back(UnconfirmedUse {
                        instruction_number,
                        feature,
                        sighting,
                    });
                }
            }
        }
        offset += decoder.position() as u64;
    }
    for candidate in candidates {
        found.entry(candidate.feature).or_insert(candidate.sighting);
    }
    Ok(())
}

/// Returns the lowest level whose processors have `feature`. It is `None` for the baseline, and for features such
/// as AES and SHA, which belong to no level and which code checks for before it uses them.
fn level_of(feature: Feature, instruction: &Instruction) -> Option<CpuLevel> {
    match feature {
        // Compilers emit `tzcnt` for any processor, because old ones run it as `bsf`.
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

/// Whether no compiler would put `instruction` in a program, which suggests that its bytes are data.
fn is_implausible(instruction: &Instruction) -> bool {
    use Mnemonic::{Enter, Hlt, Iret, Iretd, Loope, Loopne, Retf, Xlatb};
    instruction.is_invalid()
        || (instruction.is_privileged() && instruction.mnemonic() != Hlt)
        || matches!(
            instruction.mnemonic(),
            Enter | Iret | Iretd | Loope | Loopne | Retf | Xlatb
        )
}
