//! A file that has been packaged but not yet published: what it needs, and its debug information.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, FileName, Key, OsVersion, Platform, ProjectName, Revision, Variant, Version,
    public_version,
};

/// A packaged file on this machine, ready to be published.
#[derive(Debug, Clone)]
pub struct Artifact {
    /// Where the file is on this machine.
    pub path: PathBuf,
    /// The name that it will be published under.
    pub name: FileName,
    /// The version that the build gave it, before the night's date was stamped in.
    pub original: Version,
    /// The digest of its bytes.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// The digest that it had before it was given a build number.
    pub unnumbered: Option<Digest>,
    /// A digest of what it holds, which is the same under every night's version.
    pub contents: Option<Digest>,
    /// The platform that it was built for.
    pub platform: Platform,
    /// The variant that it was built as.
    pub variant: Option<Variant>,
    /// The source that it was built from.
    pub commit: Option<Revision>,
    /// The contents of a wheel's `METADATA`.
    pub metadata: Option<Vec<u8>>,
    /// A wheel's `Requires-Python`.
    pub requires_python: Option<String>,
    /// A wheel's exact requirements.
    pub pins: Vec<Pin>,
    /// What it needs of the machine that runs it.
    pub needs: Needs,
}

impl Artifact {
    /// Returns where packaging leaves the file's summary, if it writes one.
    pub fn summary_path(&self) -> PathBuf {
        self.path.with_added_extension("summary")
    }
}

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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
            || (!self.version.is_local() && public_version(version) == self.version);
        same && name.file_kind().in_index() && name.project() == self.project
    }
}

/// Whether a file of this size gets a summary. A smaller one is as quick to download.
pub fn is_worth_summarising(size: u64) -> bool {
    size >= 2 << 20
}

/// A PDB, or the debug information of an ELF file or of a slice of a Mach-O file.
#[derive(Debug, Clone)]
pub struct DebugFile {
    /// Where debuggers look for it.
    pub key: Key,
    /// `None` if an earlier night has published it.
    pub local: Option<LocalFile>,
}

/// A file on this machine.
#[derive(Debug, Clone)]
pub struct LocalFile {
    pub path: PathBuf,
    pub sha256: Digest,
}
