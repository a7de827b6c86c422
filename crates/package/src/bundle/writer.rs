//! Writes a draft as a new package. From one zip file to another, untouched members are copied as they are stored.

use std::io::{self, BufWriter, Seek};
use std::path::Path;

use nightwheel_core::{ArchiveFormat, Platform, Timestamp};

use super::draft::{Draft, File};
use super::error::Error;
use super::layout::Layout;
use super::request::Request;
use crate::archive::{
    Deflated, Format, Kind, MIN_ZIP64_BYTES, Member, Packer, Record, canonical, open_zip,
};

/// The time of what is written: the start of 1980, which is the earliest that a zip file can hold.
const TIME: Timestamp = Timestamp::from_timestamp_nanos(315_532_800_000_000_000);

struct Writer<'a> {
    draft: &'a Draft<'a>,
    packer: Packer,
    is_zip: bool,
    /// What goes before each member's name.
    prefix: String,
}

pub(super) fn write(
    draft: &Draft,
    layout: &Layout,
    platform: Platform,
    request: &Request,
    path: &Path,
) -> Result<(), Error> {
    let is_from_zip = draft.container.format() == Format::Zip;
    let format = draft
        .container
        .format()
        .as_archive_format()
        .unwrap_or(ArchiveFormat::usual_for(platform));
    let format = (request.is_final || is_from_zip).then_some(format);
    let mut writer = Writer {
        draft,
        packer: match format {
            Some(format) => Packer::create(path, format, TIME)?,
            None => Packer::create_plain_tar(path, TIME)?,
        },
        is_zip: format == Some(ArchiveFormat::Zip),
        prefix: match layout {
            Layout::Archive { top_folder: None } => format!("{}/", request.name),
            _ => String::new(),
        },
    };
    draft.hash_changed_files()?;
    if is_from_zip && writer.is_zip {
        writer.copy_zip(layout)?;
    } else {
        writer.repack()?;
    }
    writer.packer.finish()?;
    Ok(())
}

impl Writer<'_> {
    fn name(&self, member: &str) -> String {
        format!("{}{}", self.prefix, canonical(member))
    }

    fn repack(&mut self) -> Result<(), Error> {
        let draft = self.draft;
        let mut changed = draft.changed_files();
        draft
            .container
            .for_each(|member, content| -> Result<(), Error> {
                if let Some(file) = changed.remove(member.name.as_str()) {
                    return self.add_file(&member.name, file);
                }
                self.add_member(member, content.reader)
            })?;
        changed
            .iter()
            .try_for_each(|(name, file)| self.add_file(name, file))?;
        self.add_links()
    }

    /// A wheel gets a new `RECORD`.
    fn copy_zip(&mut self, layout: &Layout) -> Result<(), Error> {
        let draft = self.draft;
        let record_name = match layout {
            Layout::Wheel { stem } => Some(format!("{stem}.dist-info/RECORD")),
            Layout::Archive { .. } => None,
        };
        let mut source = open_zip(draft.container.path())?;
        let mut record = Record::default();
        let mut changed = draft.changed_files();
        for (name, file) in &changed {
            record.add(name, file.checksums()?.sha256, file.content.len())?;
        }
        for (index, entry) in draft.facts.entries.iter().enumerate() {
            let member = &entry.member;
            let is_record = record_name.as_ref().is_some_and(|name| {
                member.name == *name || member.name.starts_with(&format!("{name}."))
            });
            if let Some(file) = changed.remove(member.name.as_str()) {
                self.add_file(&member.name, file)?;
            } else if member.kind != Kind::File {
                self.add_member(member, &mut io::empty())?;
            } else if !is_record && !draft.removed.contains(&member.name) {
                self.packer
                    .copy_from_zip(source.by_index_raw(index)?, &self.name(&member.name))?;
                record.add(&member.name, entry.sha256, member.size)?;
            }
        }
        changed
            .iter()
            .try_for_each(|(name, file)| self.add_file(name, file))?;
        self.add_links()?;
        if let Some(name) = record_name {
            let bytes = record.finish(&name)?;
            self.packer
                .add(&Member::file(name, &bytes), &mut bytes.as_slice())?;
        }
        Ok(())
    }

    /// Adds an untouched member, unless it has been removed.
    fn add_member(&mut self, member: &Member, content: &mut dyn io::Read) -> Result<(), Error> {
        if self.draft.removed.contains(&member.name) || member.name.is_empty() {
            return Ok(());
        }
        let renamed = Member {
            name: self.name(&member.name),
            kind: match &member.kind {
                Kind::HardLink(target) => Kind::HardLink(self.name(target)),
                other => other.clone(),
            },
            ..member.clone()
        };
        Ok(self.packer.add(&renamed, content)?)
    }

    fn add_file(&mut self, name: &str, file: &File) -> Result<(), Error> {
        let member = Member {
            name: self.name(name),
            kind: Kind::File,
            mode: file.mode,
            size: file.content.len(),
        };
        match &file.blocks {
            Some(blocks)
                if self.is_zip
                    && member.size < MIN_ZIP64_BYTES
                    && blocks.cover_most_of(&file.content) =>
            {
                let mut output = BufWriter::new(tempfile::tempfile_in(self.draft.scratch)?);
                blocks.deflate(&file.content, &mut output)?;
                let mut output = output
                    .into_inner()
                    .map_err(io::IntoInnerError::into_error)?;
                let deflated = Deflated {
                    range: 0..output.stream_position()?,
                    file: output,
                    crc32: file.checksums()?.crc32,
                };
                self.packer.add_deflated(&member, deflated)?;
            }
            _ => self.packer.add(&member, &mut file.content.reader())?,
        }
        Ok(())
    }

    fn add_links(&mut self) -> Result<(), Error> {
        for (name, target) in &self.draft.links {
            let link = Member {
                name: name.clone(),
                kind: Kind::Symlink(target.clone()),
                mode: 0o777,
                size: 0,
            };
            self.add_member(&link, &mut io::empty())?;
        }
        Ok(())
    }
}
