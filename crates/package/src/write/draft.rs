//! A package that is not written yet: the members of another one, renamed, replaced, added to and removed.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::PathBuf;

use nightwheel_core::Digest;
use tempfile::TempPath;

use super::packer::Packer;
use crate::archive::{Container, Kind, Member};
use crate::facts::Facts;

/// A regular file whose bytes are not in memory.
pub(crate) trait NewFile {
    /// Adds the file to `packer` as `member`, and returns the digest of its bytes.
    fn pack(&self, member: &Member, packer: &mut Packer) -> io::Result<Digest>;
}

impl NewFile for PathBuf {
    fn pack(&self, member: &Member, packer: &mut Packer) -> io::Result<Digest> {
        packer.add_and_hash(member, fs_err::File::open(self)?)
    }
}

impl NewFile for TempPath {
    fn pack(&self, member: &Member, packer: &mut Packer) -> io::Result<Digest> {
        self.to_path_buf().pack(member, packer)
    }
}

/// The bytes of a member that is added or replaced.
pub(crate) enum Contents<'a> {
    /// It is a folder or a link.
    None,
    Bytes(Vec<u8>),
    File(Box<dyn NewFile + 'a>),
}

/// One member of a draft. There may be half a million, so the usual kind is kept small.
pub(super) enum Entry<'a> {
    /// The regular file at `index` of the source.
    Kept {
        name: Cow<'a, str>,
        index: usize,
    },
    New(Box<(Member, Contents<'a>)>),
}

/// The package that a draft starts from.
#[derive(Clone, Copy)]
pub(super) struct Base<'a> {
    pub(super) container: &'a Container,
    /// Its digests are reused, so that a member need not be hashed again.
    pub(super) facts: &'a Facts,
}

/// Changes some regular files of the source while they are written, so that the source is read only once.
pub(crate) trait Rewrite<E> {
    /// Whether the member may change. It has its old name.
    fn applies_to(&self, member: &Member) -> bool;

    /// Reads such a member, and returns its new bytes.
    fn apply(&self, member: &Member, content: &mut dyn Read) -> Result<Vec<u8>, E>;
}

/// The members of a new package, in their order. `E` is the error that rewriting a member may give.
pub(crate) struct Draft<'a, E> {
    pub(super) base: Option<Base<'a>>,
    pub(super) entries: Vec<Entry<'a>>,
    pub(super) rewrite: Option<&'a dyn Rewrite<E>>,
    pub(super) keeps_compression: bool,
    pub(super) drops_comments: bool,
    /// The name of a wheel's `RECORD`.
    pub(super) record: Option<String>,
}

impl<'a> Entry<'a> {
    fn new(member: Member, contents: Contents<'a>) -> Self {
        Self::New(Box::new((member, contents)))
    }

    fn name(&self) -> &str {
        match self {
            Self::Kept { name, .. } => name,
            Self::New(new) => &new.0.name,
        }
    }
}

impl<'a, E> Draft<'a, E> {
    /// Starts with no members.
    pub(crate) fn new() -> Self {
        Self {
            base: None,
            entries: Vec::new(),
            rewrite: None,
            keeps_compression: false,
            drops_comments: false,
            record: None,
        }
    }

    /// Starts with the members of `container`, from which `facts` were gathered.
    pub(crate) fn of(container: &'a Container, facts: &'a Facts) -> Self {
        let entries = facts
            .members()
            .enumerate()
            .map(|(index, member)| match member.kind {
                Kind::File => Entry::Kept {
                    name: Cow::from(&member.name),
                    index,
                },
                _ => Entry::new(member.clone(), Contents::None),
            });
        Self {
            base: Some(Base { container, facts }),
            entries: entries.collect(),
            ..Self::new()
        }
    }

    /// Starts with the regular files of the zip file `container`, and with copies in place of its symlinks.
    pub(crate) fn of_files(container: &'a Container, facts: &'a Facts) -> Self {
        let mut entries = Vec::new();
        facts.each_file_through_symlinks(|name, index| entries.push(Entry::Kept { name, index }));
        Self {
            base: Some(Base { container, facts }),
            entries,
            keeps_compression: true,
            ..Self::new()
        }
    }

    /// Has untouched members copied as they are stored, with their times. Both packages must be zip files.
    pub(crate) fn keep_compression(&mut self) {
        self.keeps_compression = true;
    }

    /// Has a zip member that has a comment compressed anew, because a copy as it is stored would keep that.
    pub(crate) fn drop_comments(&mut self) {
        self.drops_comments = true;
    }

    /// Renames each member, and each target of a hard link, for which `new_name` returns a name.
    pub(crate) fn rename(&mut self, new_name: impl Fn(&str) -> Option<String>) {
        for entry in &mut self.entries {
            match (new_name(entry.name()), &mut *entry) {
                (Some(new), Entry::Kept { name, .. }) => *name = new.into(),
                (Some(new), Entry::New(added)) => added.0.name = new,
                (None, _) => {}
            }
            if let Entry::New(added) = entry
                && let Kind::HardLink(target) = &mut added.0.kind
                && let Some(new) = new_name(target)
            {
                *target = new;
            }
        }
    }

    /// Puts what `replacement` returns in a member's place. It sees a file of the source under its old name.
    pub(crate) fn replace(
        &mut self,
        mut replacement: impl FnMut(&Member) -> Option<(Member, Contents<'a>)>,
    ) {
        for entry in &mut self.entries {
            let old = match &*entry {
                Entry::Kept { index, .. } => self.base.map(|it| &it.facts.entries[*index].member),
                Entry::New(new) => Some(&new.0),
            };
            if let Some((member, contents)) = old.and_then(&mut replacement) {
                *entry = Entry::new(member, contents);
            }
        }
    }

    pub(crate) fn rewrite(&mut self, rewrite: &'a dyn Rewrite<E>) {
        self.rewrite = Some(rewrite);
    }

    pub(crate) fn remove(&mut self, is_removed: impl Fn(&str) -> bool) {
        self.entries.retain(|entry| !is_removed(entry.name()));
    }

    pub(crate) fn add(&mut self, member: Member, contents: Contents<'a>) {
        self.entries.push(Entry::new(member, contents));
    }

    /// Adds a regular file with the usual permissions.
    pub(crate) fn add_bytes(&mut self, name: String, bytes: Vec<u8>) {
        self.add(Member::file(name, &bytes), Contents::Bytes(bytes));
    }

    /// Moves these members to the end. Unless the draft keeps its compression, the source is read from start to
    /// end, so its files must stay in their order.
    pub(crate) fn move_to_end(&mut self, is_moved: impl Fn(&str) -> bool) {
        self.entries.sort_by_key(|entry| is_moved(entry.name()));
    }

    /// Makes it a wheel, which ends in a new `RECORD` in the folder `dist_info`. The old one goes, with its signatures.
    pub(crate) fn add_record(&mut self, dist_info: &str) {
        let record = format!("{dist_info}/RECORD");
        self.remove(|name| matches!(name.strip_prefix(&record), Some("" | ".jws" | ".p7s")));
        self.record = Some(record);
    }
}
