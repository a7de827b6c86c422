//! What a package must keep to: a recipe's `[require]` table, and the statements about CUDA that it, a variant's name
//! or a library's name makes.
//!
//! A false tag is only corrected, whereas a package that exceeds one of these limits is refused.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::{ByteSize, Many, OsVersion, ParseError, Pattern, PlatformTag, string_schema};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::finding::{Code, Finding};
use crate::archive::base_name;
use crate::binary::{CpuLevel, GpuCode};

string_schema!(CpuLevel, CudaClaim);

#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Require {
    /// The newest glibc that Linux files may need: `"2.28"`.
    pub glibc: Option<OsVersion>,
    /// The newest macOS that macOS files may need: `"11.0"`.
    pub macos: Option<OsVersion>,
    /// The highest x86 level that the code may use: `x86-64`, `x86-64-v2` or `noavx`, `avx`, `x86-64-v3`, `x86-64-v4`.
    pub cpu: Option<CpuLevel>,
    /// The CUDA version, cuDNN version and GPU architectures that the binaries must have: `["12", "cudnn9", "sm_75", "compute_90"]`.
    pub cuda: Many<CudaClaim>,
    /// The largest size that a published file may have: `"900 MB"`.
    pub max_size: Option<ByteSize>,
    /// Libraries that a driver or dependency supplies: `["libcuda.so.*"]`. Once set, any other outside library is an error.
    pub external: Option<Many<Pattern>>,
    /// Whether a job fails if one of its test suites could not run, or if it has none.
    pub tested: bool,
}

impl Require {
    /// Returns a finding if the file `name`, which has `size` bytes, is larger than `max_size`.
    pub fn check_size(&self, name: &str, size: u64) -> Option<Finding> {
        let ByteSize(limit) = self.max_size?;
        if size <= limit {
            return None;
        }
        let message = format!("`{name}` has {size} bytes, and `require.max_size` allows {limit}");
        Some(Finding::new(Code::TooLarge, message))
    }

    /// Whether `tag` names a newer glibc or macOS than is required, so that a supported system would not install it.
    pub(crate) fn is_narrower(&self, tag: &PlatformTag) -> bool {
        match tag {
            PlatformTag::Manylinux { glibc, .. } => self.glibc.is_some_and(|limit| *glibc > limit),
            PlatformTag::MacOs { minimum, .. } => self.macos.is_some_and(|limit| *minimum > limit),
            _ => false,
        }
    }

    /// Whether a pattern in `external` matches the path or the file name of `library`.
    pub fn declares(&self, library: &str) -> bool {
        let name = base_name(library);
        self.external
            .iter()
            .flatten()
            .any(|pattern| pattern.matches(library) || pattern.matches(name))
    }

    /// Whether `external` names the library that a linker finds as `file`, perhaps by a soname such as `libz.so.1`.
    pub(crate) fn declares_any_version(&self, file: &str) -> bool {
        let mut patterns = self.external.iter().flatten();
        self.declares(file) || patterns.any(|it| it.to_string().starts_with(base_name(file)))
    }
}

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
