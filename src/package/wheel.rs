//! Rewrites a wheel under a new name. Only `METADATA`, `WHEEL` and `RECORD` are compressed again.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use zip::ZipWriter;
use zip::write::{PreparedZipFile, SimpleFileOptions};

use super::{Error, Package, Siblings};
use crate::inspect::archive::{self, Headers, Kind, Output, Record};
use crate::model::{Digest, PlatformTag, WheelName};

/// The new file's digest and size, and its `METADATA`.
pub(super) fn write(
    package: &Package,
    name: &WheelName,
    siblings: &Siblings,
    path: &Path,
) -> Result<((Digest, u64), Headers), Error> {
    let facts = &package.facts;
    let headers = |file| {
        facts
            .dist_headers(file)
            .unwrap_or_else(|| Headers::parse(b""))
    };
    let (mut metadata, mut wheel) = (headers("METADATA"), headers("WHEEL"));
    metadata.set("Version", &[name.version.to_string()]);
    if !package.stamp.keep_version {
        siblings.rewrite(&mut metadata, package.variant.as_ref());
    }
    let (mut stated, mut tags) = (wheel.all("Tag"), name.tags());
    stated.sort();
    tags.sort();
    if stated != tags {
        wheel.set("Tag", &name.tags());
    }
    wheel.set(
        "Build",
        &Vec::from_iter(name.build.as_ref().map(ToString::to_string)),
    );
    if name.platforms != [PlatformTag::Any] && facts.file_name.ends_with("-any.whl") {
        wheel.set("Root-Is-Purelib", &["false".into()]);
    }

    let replaced = [
        ("METADATA", metadata.to_bytes()),
        ("WHEEL", wheel.to_bytes()),
    ];
    let same_folder =
        facts.dist_infos()[0].eq_ignore_ascii_case(&format!("{}.dist-info", name.stem()));
    let unchanged = same_folder
        && facts.symlinks().is_empty()
        && replaced
            .iter()
            .all(|(file, bytes)| facts.dist_file(file) == Some(bytes));
    let digest = if unchanged {
        let mut copy = Output::create(path)?;
        io::copy(
            &mut io::BufReader::with_capacity(
                1 << 20,
                fs_err::File::open(package.container.path())?,
            ),
            &mut copy,
        )?;
        copy.finish()?
    } else {
        rewrite(package, name, &replaced, path)?
    };
    Ok((digest, metadata))
}

/// The members to write, each with the entry that holds its bytes. Installers would write a symlink as a
/// text file, so a link gets its target's contents.
fn members(package: &Package) -> Vec<(String, usize)> {
    let (entries, links) = (&package.facts.entries, package.facts.symlinks());
    let files: HashMap<&str, usize> = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| entry.member.kind == Kind::File)
        .map(|(at, entry)| (entry.member.name.as_str(), at))
        .collect();
    let real = |name: &str| archive::resolve(name, |link| links.get(link).copied());
    let mut members = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let name = &entry.member.name;
        match &entry.member.kind {
            Kind::File => members.push((name.clone(), at)),
            Kind::Symlink(_) => {
                let Some(target) = real(name) else { continue };
                match files.get(target.as_str()) {
                    Some(&file) => members.push((name.clone(), file)),
                    None => members.extend(entries.iter().filter_map(|inner| {
                        let rest = inner.member.name.strip_prefix(&target)?.strip_prefix('/')?;
                        Some((
                            format!("{name}/{rest}"),
                            *files.get(real(&inner.member.name)?.as_str())?,
                        ))
                    })),
                }
            }
            _ => {}
        }
    }
    members
}

fn rewrite(
    package: &Package,
    name: &WheelName,
    replaced: &[(&str, Vec<u8>)],
    path: &Path,
) -> Result<(Digest, u64), Error> {
    let facts = &package.facts;
    let (old_info, new_info) = (facts.dist_infos()[0], format!("{}.dist-info", name.stem()));
    let is_data = |top: &str| {
        top.strip_suffix(".data")
            .and_then(|stem| stem.rsplit_once('-')?.0.parse().ok())
            .as_ref()
            == Some(&name.project)
    };
    let options = SimpleFileOptions::default()
        .system(zip::System::Unix)
        .unix_permissions(0o644)
        .last_modified_time(archive::zip_time(package.stamp.night.midnight_utc()));
    let mut source = archive::open_zip(package.container.path())?;
    let mut zip = ZipWriter::new(Output::create(path)?);
    let mut record = Record::default();
    // The specification asks for the `.dist-info` last, so that it can be read from the end of the file.
    let mut members = members(package);
    members.sort_by_key(|(member, _)| member.split('/').next() == Some(old_info));
    for (member, at) in members {
        let renamed = match member.split_once('/') {
            // A signature of the old `RECORD` would be wrong.
            Some((top, "RECORD" | "RECORD.jws" | "RECORD.p7s" | "METADATA" | "WHEEL"))
                if top == old_info =>
            {
                continue;
            }
            Some((top, rest)) if top == old_info => format!("{new_info}/{rest}"),
            Some((top, rest)) if is_data(top) => format!("{}.data/{rest}", name.stem()),
            _ => member,
        };
        zip.raw_copy_file_rename(source.by_index_raw(at)?, &renamed)?;
        record.add(
            &renamed,
            facts.entries[at].sha256,
            facts.entries[at].member.size,
        )?;
    }
    // These are compressed first, so that the writer need not go back to fill in their sizes.
    let mut add = |file: &str, bytes: &[u8]| {
        zip.add_prepared_file(PreparedZipFile::from_data(
            format!("{new_info}/{file}"),
            options,
            bytes,
        )?)
    };
    for (file, bytes) in replaced {
        add(file, bytes)?;
        record.add(
            &format!("{new_info}/{file}"),
            Digest::of(bytes),
            bytes.len() as u64,
        )?;
    }
    add("RECORD", &record.finish(&format!("{new_info}/RECORD"))?)?;
    Ok(zip.finish()?.finish()?)
}
