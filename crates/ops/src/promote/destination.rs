//! The folder or the other channel that a release goes to.

use std::collections::BTreeMap;
use std::path::Path;

use nightwheel_channel::format::SiteSettings;
use nightwheel_channel::{self as channel, Channel, ChannelOptions, Incoming, Snapshot};
use nightwheel_core::Digest;
use nightwheel_store::Location;

use crate::context::Context;
use crate::error::Error;

/// The folder for the statements. It is hidden, so that a shell's `OUT/*` leaves it out.
const PROVENANCE_FOLDER: &str = ".provenance";

/// A release is never replaced by other bytes.
pub(super) fn check_folder(out: &Path, release: &[Incoming]) -> Result<(), Error> {
    for file in release {
        let path = out.join(file.record.listed.name.to_string());
        if path.exists() && Digest::of_file(&path)?.0 != file.record.listed.sha256 {
            return Err(Error::Released(path.display().to_string()));
        }
    }
    Ok(())
}

pub(super) fn copy_to_folder(out: &Path, release: &[Incoming]) -> Result<(), Error> {
    let statements = out.join(PROVENANCE_FOLDER);
    fs_err::create_dir_all(&statements)?;
    // A file gets its name only once it is whole.
    let copy = |from: &Path, to: &Path| {
        let draft = statements.join("draft");
        fs_err::copy(from, &draft)?;
        fs_err::create_dir_all(to.parent().unwrap_or(out))?;
        nightwheel_core::files::rename(&draft, to)
    };
    let debug_files = release.iter().flat_map(|file| &file.debug_files);
    let debug_files = debug_files.filter_map(|it| Some((&it.key, it.local.as_ref()?)));
    for (key, file) in BTreeMap::from_iter(debug_files) {
        copy(&file.path, &out.join(key.as_str()))?;
    }
    for file in release {
        let name = file.record.listed.name.to_string();
        fs_err::write(
            statements.join(format!("{name}.intoto.json")),
            &file.statement,
        )?;
        copy(&file.path, &out.join(name))?;
    }
    Ok(())
}

pub(super) fn open_other_channel(
    context: &Context,
    address: &str,
    source: &Snapshot,
) -> Result<Channel, Error> {
    let location: Location = context.config.other_location(address)?;
    if location.address() == context.config.store.address() {
        return Err(Error::OwnChannel);
    }
    // The config's settings are those of its own channel.
    let options = ChannelOptions {
        settings: SiteSettings::default(),
        ..context.channel.options()
    };
    let other = Channel::open(&location, options)?;
    if other.snapshot()?.ledger.site.is_preview() {
        return Err(Error::ReleaseInPreview);
    }
    Ok(other.inheriting_settings(&source.ledger.site)?)
}

pub(super) fn check_channel(other: &Channel, release: &[Incoming]) -> Result<(), Error> {
    let known = other
        .open_for_writing()?
        .files_by_name(release.iter().map(|file| &file.record.listed.name))?;
    for file in release.iter().map(|file| &file.record.listed) {
        match known.get(&file.name) {
            Some(own) if own.sha256 != file.sha256 => {
                return Err(Error::Released(file.name.to_string()));
            }
            Some(own) if own.pruned => {
                return Err(channel::Error::NameOfGoneFile(Box::new(file.name.clone())).into());
            }
            _ => {}
        }
    }
    Ok(())
}
