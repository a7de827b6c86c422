//! Copies a night's files into a folder that installers can use as an index.

use std::collections::BTreeMap;
use std::path::Path;

use nightwheel_channel::Snapshot;
use nightwheel_channel::answers::installable_files;
use nightwheel_channel::format::{FileRecord, Manifest};
use nightwheel_core::{Platform, ProjectName, Variant};

use super::error::JobError;
use super::run::NightRun;
use crate::runners::remove_tree;

/// Returns the files of the night that a machine of this platform gets from the index of `variant`.
/// With no platform, it returns those of every platform.
pub(super) fn files_for(
    snapshot: &Snapshot,
    manifest: &Manifest,
    platform: Option<Platform>,
    variant: Option<&Variant>,
) -> Result<Vec<FileRecord>, JobError> {
    let mut files = installable_files(snapshot, manifest)?;
    files.retain(|FileRecord { listed, .. }| {
        listed.is_in_index_of(variant) && platform.is_none_or(|it| listed.runs_on(it))
    });
    Ok(files)
}

/// Downloads the files into `folder`, and gives each project a page there, as PEP 503 describes.
pub(super) fn write(run: &NightRun, files: &[FileRecord], folder: &Path) -> Result<(), JobError> {
    remove_tree(folder)?;
    fs_err::create_dir_all(folder)?;
    let mut links: BTreeMap<ProjectName, Vec<String>> = BTreeMap::new();
    for FileRecord { listed: file, .. } in files {
        let name = file.name.to_string();
        let store = &run.channel.store;
        store.download(&file.key(), file.sha256, &folder.join(&name), run.cancel)?;
        if file.name.file_kind().in_index() {
            // A file's name has no character that HTML would need escaped.
            let link = format!("<a href=\"../{name}#sha256={}\">{name}</a>", file.sha256);
            links.entry(file.name.project()).or_default().push(link);
        }
    }
    for (project, links) in links {
        let own_folder = folder.join(project.as_str());
        fs_err::create_dir_all(&own_folder)?;
        let page = format!("<!DOCTYPE html>\n{}\n", links.join("\n"));
        fs_err::write(own_folder.join("index.html"), page)?;
    }
    Ok(())
}
