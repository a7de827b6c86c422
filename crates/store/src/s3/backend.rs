//! What an S3 store says about itself, and how its features are probed.

use std::sync::Arc;

use nightwheel_core::Key;
use url::Url;

use super::credentials;
use super::location::S3Location;
use super::quirks::Conditions;
use super::store::S3Store;
use crate::backend::Backend;
use crate::features::{self, Features};
use crate::{Error, Store};

impl Backend for S3Location {
    fn open(&self) -> Result<Arc<dyn Store>, Error> {
        Ok(Arc::new(S3Store::connect(self)?))
    }

    fn address(&self) -> String {
        let endpoint = self.endpoint.as_deref().unwrap_or("s3:/");
        format!("{endpoint}/{}/{}", self.bucket, self.prefix)
    }

    /// The endpoint and the region may come from the environment, so this has to connect.
    fn url(&self) -> Result<Option<Url>, Error> {
        Ok(S3Store::connect(self)?.url())
    }

    fn credential_prefixes(&self) -> Vec<&'static str> {
        credentials::prefixes(self.endpoint.as_deref())
    }

    fn relies_on_server_features(&self) -> bool {
        true
    }

    /// One operation can be thousands of requests, as an upload in parts or a listing is.
    fn retries_itself(&self) -> bool {
        true
    }

    /// What it finds replaces what the store has kept.
    fn probe(&self, _: &dyn Store, page: &Key) -> Result<Features, Error> {
        let store = S3Store::connect(self)?;
        let quirks = store.probe_and_save()?;
        features::write_test_page(&store, page)?;
        Ok(Features {
            conditional_writes: quirks.conditions != Conditions::Ignored,
            directory_keys: Some(quirks.directory_keys),
            checksums: quirks.checksums,
        })
    }
}
