//! What a packaged file needs: of the machine that runs it, and of other packages.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{FileName, OsVersion, ProjectName, Version};

/// The GPU code in a file, and the CUDA libraries that the file links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuda {
    /// The architectures that it has machine code for.
    pub sass: Vec<String>,
    /// The architectures that it has PTX for, which the driver can compile for later GPUs.
    pub ptx: Vec<String>,
    /// The major versions of the CUDA libraries that it links.
    #[serde(default)]
    pub runtime: BTreeSet<u16>,
    /// The major versions of cuDNN that it links.
    #[serde(default)]
    pub cudnn: BTreeSet<u16>,
}

impl Cuda {
    /// Whether the file does not use CUDA at all.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a file needs of the machine that runs it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The minimum version of glibc.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glibc: Option<OsVersion>,
    /// The minimum version of macOS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macos: Option<OsVersion>,
    /// The CPU features that it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    /// Its GPU code and CUDA libraries.
    #[serde(skip_serializing_if = "Cuda::is_empty")]
    pub cuda: Cuda,
    /// Libraries that neither the package nor the platform provides.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub external: BTreeSet<String>,
}

/// An exact requirement of a wheel: `Requires-Dist: project==version`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// The project that is required.
    pub project: ProjectName,
    /// The version after `==`.
    pub version: Version,
}

impl Pin {
    /// Whether a file satisfies the requirement. As PEP 440 says, a required version with no local
    /// part matches every local part.
    pub fn matches(&self, name: &FileName) -> bool {
        let version = name.version();
        let same = *version == self.version
            || (!self.version.is_local() && version.clone().without_local() == self.version);
        same && name.file_kind().in_index() && name.project() == self.project
    }
}

/// Whether a file of this size gets a summary. A smaller one is as quick to download.
pub fn is_worth_summarising(size: u64) -> bool {
    size >= 2 << 20
}
