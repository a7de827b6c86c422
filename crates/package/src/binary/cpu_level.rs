//! The levels of x86 processors, by the instruction sets that they have.
//!
//! The x86-64 levels are specified in <https://gitlab.com/x86-psABIs/x86-64-ABI>.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::ParseError;
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A level of x86 processor. These are the four levels of the psABI, with AVX alone as a step between v2 and v3.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub enum CpuLevel {
    /// `x86-64`: SSE2
    Baseline,
    /// `x86-64-v2` or `noavx`: SSE4.2 and POPCNT
    V2,
    /// `avx`: the first generation of AVX
    Avx,
    /// `x86-64-v3` or `avx2`: AVX2, FMA and BMI
    V3,
    /// `x86-64-v4` or `avx512`: AVX-512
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
                let fix = "use `x86-64`, `x86-64-v2` (or `noavx`), `avx`, \
                           `x86-64-v3` (or `avx2`) or `x86-64-v4` (or `avx512`)";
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
    /// The lowest level whose processors have the set.
    pub level: CpuLevel,
    /// The instruction, such as `vfmadd231ps`.
    pub mnemonic: String,
    /// Where the instruction is in the file.
    pub offset: u64,
}
