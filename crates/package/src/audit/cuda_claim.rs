//! Statements about CUDA, as they are made by a variant's name, by `require.cuda` or by a library's name.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::ParseError;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::archive::base_name;
use crate::binary::GpuCode;

/// One thing that a variant's name or `require.cuda` says about CUDA.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum CudaClaim {
    /// The major version of the toolkit, written as `cu126`, `cuda12` or `12.6`.
    Runtime(u16),
    /// The major version of cuDNN, written as `cudnn9` or `cudnn95`.
    Cudnn(u16),
    /// A GPU architecture, written as `sm75`, `sm_90a` or `compute_90`.
    Code(GpuCode),
}

impl CudaClaim {
    /// Returns the version that a library's name shows, as `libcudart.so.12` and `cudart64_110.dll` do.
    ///
    /// cuFFT, cuRAND and cuSOLVER show none, because their numbers do not follow the toolkit's.
    pub(super) fn of_library(library: &str) -> Option<Self> {
        let lower = base_name(library).to_ascii_lowercase();
        let (name, version) = match lower.strip_suffix(".dll") {
            Some(stem) => stem.split_once("64_")?,
            None => lower.strip_prefix("lib")?.split_once(".so.")?,
        };
        let major = major_version(version.split(['_', '-']).next()?)?;
        match name.split(['-', '_']).next()? {
            "cudnn" => Some(Self::Cudnn(major)),
            "cudart" | "cublas" | "cublaslt" | "nvrtc" | "nvjitlink" => Some(Self::Runtime(major)),
            _ => None,
        }
    }

    /// Whether both are about the same thing: the toolkit, cuDNN or GPU architectures.
    pub(super) fn has_same_subject(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

/// Returns the major version in `126`, `12.6`, `92` or `910`. It has two digits if it starts with 1, and otherwise one.
fn major_version(text: &str) -> Option<u16> {
    let before_dot = text.trim_start_matches(['_', '-']).split('.').next()?;
    let digits = before_dot.trim_end_matches('x');
    digits.parse::<u32>().ok()?;
    let length = if digits.starts_with('1') { 2 } else { 1 };
    digits.get(..length)?.parse().ok()
}

impl FromStr for CudaClaim {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        if let Some(major) = lower.strip_prefix("cudnn").and_then(major_version) {
            return Ok(Self::Cudnn(major));
        }
        if let Ok(code) = lower.parse() {
            return Ok(Self::Code(code));
        }
        let version = lower
            .strip_prefix("cuda")
            .or_else(|| lower.strip_prefix("cu"));
        if let Some(major) = major_version(version.unwrap_or(&lower)) {
            return Ok(Self::Runtime(major));
        }
        let fix = r#"write one like "12", "cudnn9", "sm_75" or "compute_90""#;
        Err(ParseError::new(text, "a CUDA requirement", fix))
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

#[cfg(test)]
mod tests {
    use super::CudaClaim::{Cudnn, Runtime};
    use super::*;

    #[test]
    fn a_version_without_a_dot_is_split_after_its_major_part() {
        for (text, expected) in [
            ("cu126", Runtime(12)),
            ("cuda12x", Runtime(12)),
            ("11.8", Runtime(11)),
            ("cu92", Runtime(9)),
            ("cudnn910", Cudnn(9)),
        ] {
            assert_eq!(text.parse::<CudaClaim>().unwrap(), expected, "{text}");
        }
        assert!("cpu".parse::<CudaClaim>().is_err());
    }

    #[test]
    fn only_libraries_that_are_numbered_like_the_toolkit_show_its_version() {
        for (library, expected) in [
            ("libcudart.so.12", Some(Runtime(12))),
            ("bin/cudart64_110.dll", Some(Runtime(11))),
            ("libcudnn_ops-a1b2c3d4.so.9", Some(Cudnn(9))),
            ("libcufft.so.11", None),
        ] {
            assert_eq!(CudaClaim::of_library(library), expected, "{library}");
        }
    }
}
