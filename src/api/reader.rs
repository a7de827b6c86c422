//! Reads a published channel.

use std::path::{Path, PathBuf};

use nightwheel_channel::format::Listed;
use nightwheel_channel::sign::PublicKey;
use nightwheel_channel::site::Status;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{Cancel, Events, Night};
use nightwheel_ops::client;
use nightwheel_store::Location;

use super::Error;

/// A channel as its users see it. Each call reads the channel's current state.
pub struct ChannelReader {
    channel: Channel,
}

impl ChannelReader {
    /// Opens the channel whose root is at an `https://`, `http://` or `file://` URL, or in a folder.
    pub fn open(address: &str) -> Result<Self, Error> {
        Self::at(&Location::of_channel(address), Events::default())
    }

    pub(crate) fn at(location: &Location, events: Events) -> Result<Self, Error> {
        let channel = Channel::open(location, ChannelOptions::new(events))?;
        Ok(Self { channel })
    }

    /// Refuses whatever this minisign public key has not signed.
    pub fn trusting(self, key: PublicKey) -> Self {
        Self {
            channel: self.channel.trusting(key),
        }
    }

    /// Returns what `status.json` says: the recent nights, and each job's last good one.
    pub fn status(&self) -> Result<Status, Error> {
        let ledger = self.channel.existing()?.ledger;
        Ok(Status::of(&ledger, ledger.generation))
    }

    /// Returns the files of one night, yanked ones included.
    pub fn files(&self, night: Night) -> Result<Vec<Listed>, Error> {
        let manifest = self.channel.existing()?.listed_manifest(night)?;
        Ok(manifest.listed().cloned().collect())
    }

    /// Downloads a file into `folder`, checks its digest, and returns its path.
    pub fn download(&self, file: &Listed, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let cancel = Cancel::default();
        Ok(client::fetch(
            &self.channel,
            file,
            folder.as_ref(),
            &cancel,
        )?)
    }
}
