//! What a project's file list records about each of its files.

use nightwheel_core::{
    ArchiveFormat, Artifact, Digest, FileName, Key, NameParts, Night, Page, Platform, PlatformTag,
    Revision, Timestamp, Variant, Version, is_release,
};
use serde::{Deserialize, Serialize};

/// Whether a file is a nightly or a release. Retention never prunes a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VersionKind {
    Nightly,
    /// A final release, or a candidate for one.
    Release,
}

impl VersionKind {
    /// Returns the kind of a file that comes with nothing but its version to tell.
    pub fn of(version: &Version) -> Self {
        if is_release(version) {
            Self::Release
        } else {
            Self::Nightly
        }
    }
}

/// A file's entry in its project's list. It has everything that an index page needs.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
// `upgrade.rs` implements the two traits, around the functions that this derives.
#[serde(remote = "Self")]
pub struct Listed {
    /// The file's name, which is never used for other bytes.
    pub name: FileName,
    /// The night that published it.
    pub date: Night,
    /// Decided when it came in. It is `None` only while an entry of an earlier format is being read.
    #[serde(default)]
    pub(crate) kind: Option<VersionKind>,
    /// The digest of its bytes.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Where it lies, if `import --in-place` has found it in the store. Such a file is never pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted_at: Option<Key>,
    /// The platform that it was built for.
    pub platform: Platform,
    /// The variant that it was built as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    /// When it was published.
    pub uploaded: Timestamp,
    /// The source that it was built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Revision>,
    /// The digest that the file had before it got a build number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unnumbered: Option<Digest>,
    /// A digest of what it holds, which is the same under every night's version. If the file was
    /// removed, nothing with this digest is published again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Digest>,
    /// The digest of a wheel's `METADATA`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Digest>,
    /// A wheel's `Requires-Python`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// The reason why an operator, or the index that it was imported from, has yanked it. That may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// Whether that yank is the one of the source that it was imported from, so that it ends when the source undoes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) yanked_by_source: bool,
    /// The file that has taken its place. A replaced file is never current again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<Box<FileName>>,
    /// Whether the indexes show it as yanked, although no operator has yanked it, because an installer
    /// would otherwise choose it and should not. See [`Self::yank_reason`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shown_as_yanked: bool,
    /// For a wheel with no variant: the variants whose indexes show it as yanked, where that is not all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) held_back_in: Vec<Variant>,
    /// Whether the file is gone. Its name stays reserved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
    /// Why it is gone, if `remove` took it down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<String>,
}

/// A file's name, digest and time of upload.
pub type UniqueId<'a> = (&'a FileName, Digest, Timestamp);

impl Listed {
    /// Returns the entry that a packaged file gets in its project's list if it is published on `night`.
    pub fn new(artifact: &Artifact, night: Night, kind: VersionKind, uploaded: Timestamp) -> Self {
        Self {
            name: artifact.name.clone(),
            date: night,
            kind: Some(kind),
            sha256: artifact.sha256,
            size: artifact.size,
            adopted_at: None,
            platform: artifact.platform,
            variant: artifact.variant.clone(),
            uploaded,
            commit: artifact.commit.clone(),
            unnumbered: artifact.unnumbered,
            contents: artifact.contents,
            metadata: artifact.metadata.as_ref().map(Digest::of),
            requires_python: artifact.requires_python.clone(),
            yanked: None,
            yanked_by_source: false,
            replaced_by: None,
            shown_as_yanked: false,
            held_back_in: Vec::new(),
            pruned: false,
            removed: None,
        }
    }

    /// Returns the file's key in the store.
    pub fn key(&self) -> Key {
        self.adopted_at
            .clone()
            .unwrap_or_else(|| Key::file(self.date, self.sha256, &self.name))
    }

    /// Returns a value that tells a project's files apart.
    pub fn unique_id(&self) -> UniqueId<'_> {
        (&self.name, self.sha256, self.uploaded)
    }

    /// Whether a machine of this platform can use the file.
    pub fn runs_on(&self, machine: Platform) -> bool {
        // The tags for macOS can be wider than the platform of the job that built the file.
        let tags = self.name.platform_tags().iter();
        let is_macos = |it: &Platform| matches!(it, Platform::MacOs(_));
        let wider = tags.filter_map(PlatformTag::platform).filter(is_macos);
        wider.chain([self.platform]).any(|it| machine.runs(it))
    }

    /// Whether the index of `variant` lists the file. One with no variant is in every index.
    pub fn is_in_index_of(&self, variant: Option<&Variant>) -> bool {
        let own = self.variant.as_ref();
        own.is_none_or(|own| variant.is_some_and(|variant| variant.same_as(own)))
    }

    /// Whether it was built from `commit`, whose hash may be shortened.
    pub fn is_of_commit(&self, commit: &Revision) -> bool {
        self.commit.as_ref().is_some_and(|own| own.matches(commit))
    }

    /// Whether it is a release, and not a nightly.
    pub fn is_release(&self) -> bool {
        self.kind == Some(VersionKind::Release)
    }

    /// Returns `NAME-PLATFORM[-VARIANT]`, which stays the same from night to night.
    pub fn target(&self) -> String {
        target_of(&self.name, self.platform, self.variant.as_ref())
    }

    /// Returns the name of the file's copy under `latest/`, if its kind gets one.
    pub fn stable_name(&self) -> Option<String> {
        let format = self.latest_format()?;
        Some(format!("{}{}", self.target(), format.extension()))
    }

    /// Like [`Self::stable_name`], without the variant.
    pub(crate) fn plain_stable_name(&self) -> Option<String> {
        let target = target_of(&self.name, self.platform, None);
        Some(format!("{target}{}", self.latest_format()?.extension()))
    }

    /// Returns the slot of the pointer that goes with this file's copy `latest/NAME`.
    pub(crate) fn slot_in<'n>(&self, name: &'n str) -> &'n str {
        let extension = self.latest_format().map_or("", ArchiveFormat::extension);
        name.strip_suffix(extension).unwrap_or(name)
    }

    /// Returns the pages of this file's copy `latest/NAME`: the copy, and its pointer.
    pub(crate) fn latest_pages(&self, name: &str) -> [Page; 2] {
        let slot = self.slot_in(name).to_owned();
        [
            Page::Latest(name.to_owned()),
            Page::Pointer { night: None, slot },
        ]
    }

    /// Returns the format of the file's copy under `latest/`, if its kind gets one.
    pub(crate) fn latest_format(&self) -> Option<ArchiveFormat> {
        match self.name.parts() {
            NameParts::Archive(archive) => Some(archive.format),
            NameParts::Sdist(_) | NameParts::Wheel(_) => None,
        }
    }

    /// Returns the pointer for this file's target, in a night's folder.
    pub(crate) fn pointer(&self, night: Night) -> Page {
        Page::Pointer {
            night: Some(night),
            slot: self.target(),
        }
    }

    /// Whether it changes if its source has yanked it for this `reason`, or with `None` has not. An operator's own yank stands.
    pub fn would_follow_yank(&self, reason: Option<&str>) -> bool {
        (self.yanked.is_none() || self.yanked_by_source) && self.yanked.as_deref() != reason
    }

    /// Gives it the yank that it has at its source.
    pub(crate) fn follow_yank(&mut self, reason: Option<String>) {
        self.yanked_by_source = reason.is_some();
        self.yanked = reason;
    }

    /// Returns the entry of its copy in a mirror.
    pub(crate) fn to_mirrored(&self) -> Self {
        let mut copy = Self {
            adopted_at: None,
            ..self.clone()
        };
        copy.follow_yank(self.yanked.clone());
        copy
    }

    /// Returns this entry as it is once the file is gone.
    pub fn to_pruned(&self) -> Self {
        Self {
            pruned: true,
            ..self.clone()
        }
    }

    /// Returns this entry as it is once `copy` has brought back the bytes that the store had lost.
    pub(crate) fn to_restored(&self, copy: &Self) -> Self {
        Self {
            pruned: false,
            metadata: copy.metadata,
            ..self.clone()
        }
    }

    /// Returns this entry as it is once `remove` has taken the file down. An earlier reason stands.
    pub fn to_removed(&self, reason: &str) -> Self {
        Self {
            removed: self.removed.clone().or(Some(reason.to_owned())),
            ..self.to_pruned()
        }
    }

    /// Returns the digest of the contents that must not be published again, if the file was removed.
    pub fn barred_contents(&self) -> Option<Digest> {
        self.contents.filter(|_| self.removed.is_some())
    }
}

/// See [`Listed::target`].
pub(crate) fn target_of(name: &FileName, platform: Platform, variant: Option<&Variant>) -> String {
    let name = match name.parts() {
        NameParts::Wheel(wheel) => wheel.project.as_str(),
        NameParts::Sdist(sdist) => return format!("{}-source", sdist.project),
        NameParts::Archive(archive) => archive.name.as_str(),
    };
    match variant {
        Some(variant) => format!("{name}-{platform}-{variant}"),
        None => format!("{name}-{platform}"),
    }
}

impl AsRef<Self> for Listed {
    fn as_ref(&self) -> &Self {
        self
    }
}
