//! A file that has been packaged but not yet published.

use std::path::PathBuf;

use crate::{Digest, FileName, Needs, Pin, Platform, Revision, Variant, Version};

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
