//! The result of an audit. `nightwheel inspect --json` prints it.

use std::collections::BTreeSet;

use nightwheel_core::{Cuda, Needs, PlatformTag, WheelName};
use serde::Serialize;

use super::finding::{Code, Finding};
use crate::archive;
use crate::binary::CpuLevel;

/// What an audit found out about one package.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The package's file name.
    pub file: String,
    /// The platform tags in that name.
    pub claimed: Vec<PlatformTag>,
    /// The widest tag that the binaries allow, or `None` if the package cannot be read or no tag fits.
    pub proved: Option<PlatformTag>,
    /// Whether no finding is an error.
    pub ok: bool,
    /// What is wrong with the package, errors first.
    pub findings: Vec<Finding>,
    /// The CUDA versions and GPU architectures that the binaries show.
    pub cuda: Cuda,
    /// The x86 instruction sets in use, if the code was decoded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    /// What the package needs of a machine.
    pub needs: Needs,
    /// The tag to publish under if the claimed one is not kept.
    ///
    /// Unlike `proved`, it is never wider than the package's platform: a Linux package with no native code proves
    /// `any`, but a manylinux tag fits it.
    #[serde(skip)]
    pub fitting: Option<PlatformTag>,
}

impl Report {
    /// Returns the report for a package that could not be read.
    pub fn unreadable(file: String, error: &archive::Error) -> Self {
        let code = match error {
            archive::Error::PastLimit { .. } => Code::PastLimit,
            archive::Error::Unreadable { .. } | archive::Error::Escapes { .. } => Code::Unreadable,
        };
        let claimed = file
            .parse::<WheelName>()
            .map(|name| name.platforms)
            .unwrap_or_default();
        Self {
            file,
            claimed,
            findings: vec![Finding::new(code, error.to_string())],
            ..Self::default()
        }
    }
}

/// The x86 instruction sets in a package's code. Code that chooses among them at run time shows them all.
#[derive(Debug, Clone, Serialize)]
pub struct Cpu {
    /// The lowest level whose processors have every set.
    pub level: CpuLevel,
    /// The sets, such as `avx2` and `fma`.
    pub sets: BTreeSet<String>,
}
