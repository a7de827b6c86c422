//! Ways to fill a channel with made-up nights, through the library or the binary.

use std::path::Path;
use std::sync::Arc;

use nightwheel_channel::format::{Expectations, Retention, SiteSettings};
use nightwheel_channel::{
    Batch, Builder, Channel, ChannelOptions, Delivery, Error, Incoming, Provenance,
};
use nightwheel_core::{Artifact, Digest, Events, FileName, JobId, Needs, Night, Span, variant_of};
use nightwheel_store::Store;

use super::memory_store::{MemoryStore, TestClock};
use super::project::Project;

/// Returns the options of a channel whose default variant is `cpu`.
pub(crate) fn channel_options(clock: Arc<TestClock>) -> ChannelOptions {
    let settings = SiteSettings {
        title: Some("Tinyinfer nightlies".into()),
        default_variant: "cpu".parse().ok(),
        public_url: None,
        aliases: None,
        track: None,
        retention: Some(retention(60, 7 * 24 * 3600)),
    };
    ChannelOptions {
        clock,
        settings,
        ..ChannelOptions::new(Events::default())
    }
}

pub(crate) fn open_channel(store: Arc<dyn Store>, clock: Arc<TestClock>) -> Channel {
    Channel::new(store, channel_options(clock))
}

impl MemoryStore {
    pub(crate) fn channel(&self) -> Channel {
        open_channel(Arc::new(self.clone()), self.clock.clone())
    }
}

/// Returns the night of this day in June 2026.
pub(crate) fn june(day: u32) -> Night {
    format!("2026-06-{day:02}").parse().unwrap()
}

/// Writes a made-up file whose bytes are its name.
pub(crate) fn fake_artifact(folder: &Path, name: &str) -> Artifact {
    let path = folder.join(name);
    std::fs::write(&path, name).unwrap();
    let parsed: FileName = name.parse().unwrap();
    Artifact {
        path,
        sha256: Digest::of(name),
        size: name.len() as u64,
        unnumbered: None,
        contents: None,
        platform: parsed.platform_tags()[0].platform().unwrap(),
        variant: variant_of(parsed.version()).unwrap(),
        commit: None,
        metadata: parsed.is_wheel().then(|| b"Name: x\n".to_vec()),
        requires_python: None,
        pins: Vec::new(),
        needs: Needs::default(),
        original: parsed.version().clone(),
        name: parsed,
    }
}

/// Writes a made-up wheel and archive of the project `p`, stamped for `night`.
pub(crate) fn wheel_and_archive(project: &Project, night: Night, variant: &str) -> [Artifact; 2] {
    ["py3-none-any.whl", "win_amd64.zip"].map(|ending| {
        let name = format!("p-1.dev{}+{variant}-{ending}", night.number());
        fake_artifact(&project.root, &name)
    })
}

/// Returns the files as `job` brings them, or with `None` as an upload does.
pub(crate) fn batch_of(night: Night, files: &[Artifact], job: Option<&JobId>) -> Batch {
    let incoming = |file: &Artifact| {
        Incoming::built(
            file.clone(),
            night,
            job.cloned(),
            Vec::new(),
            &Provenance::default(),
        )
    };
    Vec::from_iter(files.iter().map(incoming)).into()
}

/// Uploads files and commits them, but leaves the pages unwritten.
pub(crate) fn commit_files(
    channel: &Channel,
    night: Night,
    files: &[Artifact],
) -> Result<(), Error> {
    let delivery = Delivery {
        night,
        force: false,
        builder: Builder::Upload(Expectations::default()),
    };
    channel.publish(&batch_of(night, files, None), &delivery)?;
    Ok(())
}

/// Does what `nightwheel upload` does.
pub(crate) fn upload(channel: &Channel, night: Night, files: &[Artifact]) -> Result<(), Error> {
    commit_files(channel, night, files)?;
    channel.render()
}

/// Does what `nightwheel yank` does.
pub(crate) fn yank(channel: &Channel, night: Night, files: &[Artifact]) -> Result<(), Error> {
    let names: Vec<_> = files
        .iter()
        .map(|file| (night, file.name.clone()))
        .collect();
    channel.yank(&names, Some("bad"))?;
    channel.render()
}

/// Returns a policy that retains the newest `nights`.
pub(crate) fn retention(nights: u32, grace_seconds: u64) -> Retention {
    Retention {
        nights: nights.try_into().ok(),
        grace: Span::seconds(grace_seconds),
        ..Retention::default()
    }
}

impl Project {
    /// Uploads the wheel `p` and the archive `sdk` for each of `dates`, which bash expands.
    pub(crate) fn upload_nights(&self, dates: &str) {
        self.wheel("p-1-py3-none-any.whl", "", "");
        self.sh(&format!(
            r"
            mkdir -p sdk-1.0
            touch sdk-1.0/x
            for date in {dates}; do
                nightwheel upload --date $date p-1-py3-none-any.whl sdk-1.0
            done
            "
        ));
    }

    /// Writes a store's objects into the folder `public`.
    pub(crate) fn copy_store(&self, store: &MemoryStore) {
        for (key, object) in store.contents() {
            self.write(&format!("public/{key}"), object.bytes);
        }
    }
}
