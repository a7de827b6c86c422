//! Finds out a server's quirks once, and keeps them in the store for every later run.

use nightwheel_core::{Digest, Key};

use super::quirks::{Conditions, Quirks};
use super::store::S3Store;
use crate::backend::Backend;
use crate::{Error, Store, features};

impl S3Store {
    /// Returns a client that uses no other feature than these, so that a server which rejects one does not seem to lack the others.
    fn with_only(&self, conditions: Conditions, checksums: bool) -> Self {
        self.with_features(Quirks {
            conditions,
            checksums,
            directory_keys: true,
        })
    }

    /// A bucket may be reached through several gateways, so each address has its own record.
    fn quirks_key(&self) -> Key {
        Key::server_quirks(Digest::of(self.bucket.location.address()))
    }

    /// Tests every feature, whatever the config turns off.
    pub(super) fn probe_and_save(&self) -> Result<Quirks, Error> {
        let mut conditions = Conditions::Ignored;
        for form in [Conditions::Honoured, Conditions::HonouredWithoutQuotes] {
            if features::honours_conditions(&self.with_only(form, false))? {
                conditions = form;
                break;
            }
        }
        let checksummed = self.with_only(Conditions::Ignored, true);
        let quirks = Quirks {
            conditions,
            checksums: features::supports(&checksummed, |key| checksummed.test_checksums(key))?,
            directory_keys: features::accepts_directory_keys(
                &self.with_only(Conditions::Ignored, false),
            )?,
        };
        *self.bucket.quirks.lock() = Some(quirks);
        <dyn Store>::overwrite(
            self,
            &self.quirks_key(),
            serde_json::json!(quirks).to_string(),
        )?;
        Ok(quirks)
    }

    /// Returns what an earlier run has found out. A record that cannot be parsed counts as absent, so the server is probed again.
    pub(super) fn kept_quirks(&self) -> Result<Option<Quirks>, Error> {
        let known = *self.bucket.quirks.lock();
        if known.is_some() || self.bucket.lacks_quirks.get().is_some() {
            return Ok(known);
        }
        let record = self.get(&self.quirks_key())?;
        let kept = record.and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok());
        match kept {
            Some(_) => *self.bucket.quirks.lock() = kept,
            None => *self.bucket.lacks_quirks.get_or_init(|| ()),
        }
        Ok(kept)
    }
}
