//! Writes a draft through a packer, and makes a wheel's `RECORD` on the way.

use std::collections::BTreeMap;
use std::io::{self, Read};

use nightwheel_core::Digest;

use super::draft::{Base, Contents, Draft, Entry};
use super::packer::Packer;
use crate::archive::{self, Kind, Member, Record};

/// Is told the name, the description and the digest of each member that has been written, other than `RECORD`.
type OnMember<'a> = &'a mut dyn FnMut(&str, &Member, Digest) -> io::Result<()>;

/// Writes `draft`, and returns the package's digest and size.
pub(crate) fn write<E: From<io::Error> + From<archive::Error>>(
    draft: Draft<E>,
    packer: Packer,
    on_member: OnMember,
) -> Result<(Digest, u64), E> {
    let mut writer = Writer {
        packer,
        record: draft.record.clone().map(WheelRecord::new),
        on_member,
    };
    let written = match draft.base {
        Some(base) if draft.keeps_compression => writer.copy_zip(&draft, base)?,
        Some(base) => writer.repack(&draft, base)?,
        None => 0,
    };
    if let Some((_, name, _)) = writer.advance(&draft.entries, written)? {
        return Err(
            io::Error::other(format!("`{name}` went missing while it was being packed")).into(),
        );
    }
    drop(draft);
    if let Some(record) = writer.record {
        record.pack(&mut writer.packer)?;
    }
    Ok(writer.packer.finish()?)
}

struct Writer<'a> {
    packer: Packer,
    record: Option<WheelRecord>,
    on_member: OnMember<'a>,
}

impl Writer<'_> {
    /// Writes the new members from position `from` on, up to the next file of the source. Returns that file's
    /// position in the draft, its new name, and its index in the source.
    fn advance<'e>(
        &mut self,
        entries: &'e [Entry],
        from: usize,
    ) -> io::Result<Option<(usize, &'e str, usize)>> {
        for (position, entry) in entries.iter().enumerate().skip(from) {
            match entry {
                Entry::Kept { name, index } => return Ok(Some((position, name, *index))),
                Entry::New(new) => self.add_new(&new.0, &new.1)?,
            }
        }
        Ok(None)
    }

    /// Reads the source from start to end, and compresses every member anew. Returns how many entries it has written.
    fn repack<E: From<io::Error> + From<archive::Error>>(
        &mut self,
        draft: &Draft<E>,
        base: Base,
    ) -> Result<usize, E> {
        let mut next = self.advance(&draft.entries, 0)?;
        base.container
            .for_each(|member, content| -> Result<(), E> {
                let Some((position, name, index)) = next else {
                    return Ok(());
                };
                let known = &base.facts.entries[index];
                if member.kind != Kind::File || member.name != known.member.name {
                    return Ok(());
                }
                let renamed = member.renamed(name);
                if let Some(rewrite) = draft.rewrite.filter(|it| it.applies_to(member)) {
                    self.add_bytes(&renamed, &rewrite.apply(member, content.reader)?)?;
                } else {
                    self.packer.add(&renamed, content.reader)?;
                    self.list(name, member, known.sha256)?;
                }
                next = self.advance(&draft.entries, position + 1)?;
                Ok(())
            })?;
        Ok(next.map_or(draft.entries.len(), |(position, ..)| position))
    }

    /// Copies each untouched member as it is stored. Returns how many entries it has written.
    fn copy_zip<E: From<io::Error> + From<archive::Error>>(
        &mut self,
        draft: &Draft<E>,
        base: Base,
    ) -> Result<usize, E> {
        let indexes = Vec::from_iter(draft.entries.iter().filter_map(|entry| match entry {
            Entry::Kept { index, .. } => Some(*index),
            Entry::New(_) => None,
        }));
        let path = base.container.path();
        // A member that has been read can no longer be copied as it is stored, so rewriting takes a second reader.
        let mut second_reader = None;
        let mut written = 0;
        archive::each_zip_file(path, &indexes, |mut stored| -> Result<(), E> {
            let Some((position, name, index)) = self.advance(&draft.entries, written)? else {
                return Ok(());
            };
            written = position + 1;
            let known = &base.facts.entries[index];
            if let Some(rewrite) = draft.rewrite.filter(|it| it.applies_to(&known.member)) {
                let zip = match &mut second_reader {
                    Some(zip) => zip,
                    None => second_reader.insert(archive::open_zip(path)?),
                };
                let bytes = rewrite.apply(
                    &known.member,
                    &mut zip.by_index(index).map_err(io::Error::from)?,
                )?;
                if Digest::of(&bytes) != known.sha256 {
                    return Ok(self.add_bytes(&known.member.renamed(name), &bytes)?);
                }
            }
            if draft.drops_comments && !stored.comment().is_empty() {
                self.packer.add(&known.member.renamed(name), &mut stored)?;
            } else {
                self.packer.copy_from_zip(stored, name)?;
            }
            Ok(self.list(name, &known.member, known.sha256)?)
        })?;
        Ok(written)
    }

    fn add_new(&mut self, member: &Member, contents: &Contents) -> io::Result<()> {
        match contents {
            Contents::None => {
                self.packer.add(member, &mut io::empty())?;
                self.list(&member.name, member, Digest::of(""))
            }
            Contents::Bytes(bytes) => self.add_bytes(member, bytes),
            Contents::File(file) => {
                let sha256 = file.pack(member, &mut self.packer)?;
                if let Some(record) = &mut self.record {
                    record
                        .new_files
                        .insert(member.name.clone(), (sha256, member.size));
                }
                (self.on_member)(&member.name, member, sha256)
            }
        }
    }

    fn add_bytes(&mut self, member: &Member, mut bytes: &[u8]) -> io::Result<()> {
        let member = Member {
            size: bytes.len() as u64,
            ..member.clone()
        };
        let sha256 = Digest::of(bytes);
        if self.record.is_some() {
            self.packer
                .add_without_seeking(&member.name, member.mode, &mut bytes)?;
        } else {
            self.packer.add(&member, &mut bytes)?;
        }
        self.list(&member.name, &member, sha256)
    }

    fn list(&mut self, name: &str, member: &Member, sha256: Digest) -> io::Result<()> {
        if let Some(record) = self.record.as_mut().filter(|_| member.kind == Kind::File) {
            record.others.add(name, sha256, member.size)?;
        }
        (self.on_member)(name, member, sha256)
    }
}

/// The `RECORD` of the wheel that is being written.
///
/// The order of its rows and the way in which it is compressed are part of the wheel's digest, which a repeated upload
/// must reproduce.
struct WheelRecord {
    name: String,
    /// The files that came from outside the source, or were edited. Their rows go first.
    new_files: BTreeMap<String, (Digest, u64)>,
    others: Record,
}

impl WheelRecord {
    fn new(name: String) -> Self {
        Self {
            name,
            new_files: BTreeMap::new(),
            others: Record::default(),
        }
    }

    fn pack(mut self, packer: &mut Packer) -> io::Result<()> {
        self.others.add_itself(&self.name)?;
        let mut others = self.others.into_reader()?;
        if self.new_files.is_empty() {
            return packer.add_without_seeking(&self.name, 0o644, &mut others);
        }
        let mut first = Record::default();
        for (name, (sha256, size)) in &self.new_files {
            first.add(name, *sha256, *size)?;
        }
        let mut bytes = Vec::new();
        first.into_reader()?.chain(others).read_to_end(&mut bytes)?;
        packer.add(&Member::file(self.name, &bytes), &mut bytes.as_slice())
    }
}
