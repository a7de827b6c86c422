//! What an upload is asked to do, and what it did.

use std::path::PathBuf;

use nightwheel_core::{
    Digest, FileName, Key, Name, Night, ProjectName, Revision, Variant, Version,
};
use nightwheel_package::stamp::Stamp;
use serde::Serialize;

use crate::local::bundle::Bundling;

/// Which files to publish into a night, and how to name them.
#[derive(Debug, Clone)]
pub struct UploadRequest {
    #[doc(hidden)]
    pub paths: Vec<PathBuf>,
    #[doc(hidden)]
    pub stamp: Stamp,
    /// The name of archives and folders whose own names do not say.
    #[doc(hidden)]
    pub name: Option<Name>,
    /// The version of archives and folders whose own names do not say.
    #[doc(hidden)]
    pub version: Option<Version>,
    #[doc(hidden)]
    pub force: bool,
    /// The projects that later uploads will bring to the night.
    #[doc(hidden)]
    pub siblings: Vec<ProjectName>,
    /// Whether the user named the night, and should hear if a version's own date overrules that.
    #[doc(hidden)]
    pub night_was_named: bool,
    #[doc(hidden)]
    pub dry_run: bool,
    #[doc(hidden)]
    pub bundling: Bundling,
}

impl UploadRequest {
    /// Asks for these wheels, archives or folders to be stamped with `night` and published.
    pub fn new(night: Night, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            stamp: Stamp::new(night),
            name: None,
            version: None,
            force: false,
            siblings: Vec::new(),
            night_was_named: true,
            dry_run: false,
            bundling: Bundling::default(),
        }
    }

    /// Names the archives and folders whose own names say no project and version.
    pub fn named(mut self, name: Name, version: Version) -> Self {
        self.name = Some(name);
        self.version = Some(version);
        self
    }

    /// Sets the files' variant. By default it is the local part of each file's version.
    pub fn variant(mut self, variant: Variant) -> Self {
        self.stamp.expected.variant = Some(variant);
        self
    }

    /// Records the commit that the files were built from.
    pub fn commit(mut self, commit: Revision) -> Self {
        self.stamp.commit = Some(commit);
        self
    }

    /// Names a project that a later upload will bring to the night, so that these wheels can require it.
    pub fn sibling(mut self, project: ProjectName) -> Self {
        self.siblings.push(project);
        self
    }

    /// Publishes the files under their own versions, and not under the night's. A date in a version decides that file's night.
    pub fn keep_version(mut self, keep: bool) -> Self {
        self.stamp.keep_version = keep;
        self
    }

    /// Copies in the libraries that the files need, from this machine.
    pub fn bundle(mut self, bundle: bool) -> Self {
        self.bundling.libraries = bundle;
        self
    }

    /// Takes the debug information out of the files, and publishes it for debuggers to fetch.
    pub fn symbols(mut self, symbols: bool) -> Self {
        self.bundling.symbols = symbols;
        self
    }

    /// Adds a folder in which to look first for libraries, PDBs and dSYMs, or a wheel that the files require.
    pub fn search(mut self, path: impl Into<PathBuf>) -> Self {
        self.bundling.search.push(path.into());
        self
    }

    /// Returns the request as a preview takes it: it replaces the last build, and its version has the commit's hash if that is known.
    pub(crate) fn for_preview(&self) -> Self {
        let mut request = self.clone().force(true);
        let stamp = &mut request.stamp;
        if let Some(scheme) = stamp.scheme.with_commit(stamp.commit.as_ref()) {
            stamp.scheme = scheme;
        }
        request
    }

    /// Publishes different bytes for a name that is taken, under the next build number.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }
}

/// A file that the channel has after an upload.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct UploadedFile {
    /// The name that it is published under.
    pub name: FileName,
    /// The night that lists it.
    pub date: Night,
    /// Where it is, relative to the channel's root.
    pub path: Key,
    /// Its digest.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Whether this upload published it. If not, the channel already had these bytes.
    pub new: bool,
}
