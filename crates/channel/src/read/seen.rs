//! The local file in which a user remembers the newest signed ledger of a channel.

use etcetera::BaseStrategy;
use nightwheel_core::{Digest, files};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

/// The highest generation that each public key was seen to sign.
pub(crate) type Generations = BTreeMap<String, u64>;

/// The location of one channel's [`Generations`] on this machine.
#[derive(Debug, Clone)]
pub(crate) struct SeenLedgers {
    pub(crate) path: PathBuf,
}

impl SeenLedgers {
    /// Returns `None` for a user who has no home folder.
    pub(crate) fn of_channel(address: &str) -> Option<Self> {
        let folders = etcetera::choose_base_strategy().ok()?;
        let folder = folders.state_dir().unwrap_or_else(|| folders.data_dir());
        Some(Self {
            path: folder
                .join("nightwheel")
                .join("seen")
                .join(format!("{}.json", Digest::of(address))),
        })
    }

    /// Returns an empty map if nothing has been written yet.
    pub(crate) fn read(&self) -> io::Result<Generations> {
        match fs_err::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Generations::new()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// Replaces the file atomically.
    pub(crate) fn write(&self, generations: &Generations) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs_err::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(generations)?)?;
        files::rename(&draft.into_temp_path(), &self.path)
    }
}
