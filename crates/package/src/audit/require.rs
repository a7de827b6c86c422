//! A recipe's `[require]` table: the limits that a package must keep to.
//!
//! A false tag is only corrected, whereas a package that exceeds one of these limits is refused.

use nightwheel_core::{ByteSize, Many, OsVersion, Pattern, PlatformTag, string_schema};
use serde::{Deserialize, Serialize};

use super::cuda_claim::CudaClaim;
use super::finding::{Code, Finding};
use crate::archive::base_name;
use crate::binary::CpuLevel;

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
    pub fn is_narrower(&self, tag: &PlatformTag) -> bool {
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
}
