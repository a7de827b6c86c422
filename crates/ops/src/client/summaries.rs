//! Gets the summaries of two files that `diff` compares, and moves as few bytes as it can.

use std::collections::HashSet;
use std::io::{self, Read, Seek};
use std::path::Path;

use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Channel};
use nightwheel_core::http::ranged::RangedFile;
use nightwheel_core::{Cancel, describe, is_worth_summarising};
use nightwheel_package::archive::Container;
use nightwheel_package::binary::Depth;
use nightwheel_package::facts::Facts;
use nightwheel_package::summary::{self, Line};
use zip::{ZipArchive, ZipWriter};

use super::download::fetch;
use super::error::Error;

type Summary = Vec<u8>;

/// The summaries may leave out members that the two files have in common.
pub(super) fn of_pair(
    channel: &Channel,
    files: [&Listed; 2],
    cancel: &Cancel,
) -> Result<[Summary; 2], Error> {
    let [old, new] = files;
    // No signature covers a summary, or a part of a file.
    if channel.trusts_a_key() {
        return Ok([
            downloaded(channel, old, cancel)?,
            downloaded(channel, new, cancel)?,
        ]);
    }
    let (old_summary, new_summary) = (published(channel, old)?, published(channel, new)?);
    let are_large_wheels = files
        .iter()
        .all(|file| file.name.is_wheel() && is_worth_summarising(file.size));
    if old_summary.is_none() && new_summary.is_none() && are_large_wheels {
        match of_differing_members(channel, files) {
            Ok(summaries) => return Ok(summaries),
            // A download can resume, and its errors say more.
            Err(error) => channel.events.detail(format!(
                "the wheels are downloaded whole: {}",
                describe(&error)
            )),
        }
    }
    let or_downloaded = |summary: Option<Summary>, file| {
        summary.map_or_else(|| downloaded(channel, file, cancel), Ok)
    };
    Ok([
        or_downloaded(old_summary, old)?,
        or_downloaded(new_summary, new)?,
    ])
}

/// A summary that is damaged, or is another file's, counts as absent.
fn published(channel: &Channel, file: &Listed) -> Result<Option<Summary>, channel::Error> {
    if !is_worth_summarising(file.size) {
        return Ok(None);
    }
    let stored = channel.store.get(&file.key().summary())?;
    let is_whole = |bytes: &Summary| {
        let mut has_ended = false;
        let read = summary::read(&bytes[..], |line| {
            has_ended = line == Line::End(file.sha256);
            Ok(())
        });
        read.is_ok() && has_ended
    };
    Ok(stored.map(|(bytes, _)| bytes).filter(is_whole))
}

fn downloaded(channel: &Channel, file: &Listed, cancel: &Cancel) -> Result<Summary, Error> {
    let folder = tempfile::tempdir()?;
    summarise(&fetch(channel, file, folder.path(), cancel)?, file)
}

fn summarise(path: &Path, file: &Listed) -> Result<Summary, Error> {
    let depth = Depth {
        cpu: false,
        exports: true,
    };
    Ok(summary::of(
        &Facts::gather(&Container::open(path)?, depth)?,
        file.sha256,
    )?)
}

/// What a zip file's directory says about a member: its name, its size and its CRC-32.
type Fingerprint = (String, u64, u32);

/// Reads the two wheels' directories, and then only the members that differ.
fn of_differing_members(channel: &Channel, files: [&Listed; 2]) -> Result<[Summary; 2], Error> {
    let [open_old, open_new] = files.map(|file| {
        move |offset| {
            channel
                .store
                .open(&file.key(), offset)
                .map_err(io::Error::other)
        }
    });
    let mut old =
        ZipArchive::new(RangedFile::new(&open_old, files[0].size)?).map_err(io::Error::from)?;
    let mut new =
        ZipArchive::new(RangedFile::new(&open_new, files[1].size)?).map_err(io::Error::from)?;
    let (old_members, new_members) = (fingerprints(&old)?, fingerprints(&new)?);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("differing.zip");
    copy_differing(&mut old, &old_members, &new_members, &path)?;
    let old_summary = summarise(&path, files[0])?;
    copy_differing(&mut new, &new_members, &old_members, &path)?;
    Ok([old_summary, summarise(&path, files[1])?])
}

fn fingerprints(zip: &ZipArchive<impl Read + Seek>) -> io::Result<Vec<Fingerprint>> {
    let of = |index| {
        let member = zip.by_index_data(index)?;
        Ok((member.name()?.into_owned(), member.size(), member.crc32()))
    };
    (0..zip.len()).map(of).collect()
}

fn copy_differing(
    zip: &mut ZipArchive<impl Read + Seek>,
    own: &[Fingerprint],
    other: &[Fingerprint],
    path: &Path,
) -> io::Result<()> {
    let common: HashSet<&Fingerprint> = other.iter().collect();
    let mut copy = ZipWriter::new(io::BufWriter::new(fs_err::File::create(path)?));
    for (index, member) in own.iter().enumerate() {
        if !common.contains(member) {
            copy.raw_copy_file(zip.by_index_raw(index)?)?;
        }
    }
    copy.finish()?.into_inner()?;
    Ok(())
}
