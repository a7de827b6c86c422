//! What an S3 store says about itself, and how its features are probed.

use std::sync::Arc;

use super::credentials;
use super::location::S3Location;
use super::store::S3Store;
use crate::model::Key;
use crate::store::backend::Backend;
use crate::store::features::{self, Features};
use crate::store::{Error, Store};

impl Backend for S3Location {
    fn open(&self) -> Result<Arc<dyn Store>, Error> {
        Ok(Arc::new(S3Store::connect(self)?))
    }

    fn address(&self) -> String {
        let endpoint = self.endpoint.as_deref().unwrap_or("s3:/");
        format!("{endpoint}/{}/{}", self.bucket, self.prefix)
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

    /// Conditions and checksums each get a client that uses only that feature, so that a server
    /// which rejects one does not seem to lack the other.
    fn probe(&self, _: &dyn Store, page: &Key) -> Result<Features, Error> {
        let conditional = S3Store::connect(&Self {
            conditional_writes: true,
            checksums: false,
            ..self.clone()
        })?;
        features::write_test_page(&conditional, page)?;
        let checksummed = S3Store::connect(&Self {
            conditional_writes: false,
            checksums: true,
            ..self.clone()
        })?;
        Ok(Features {
            conditional_writes: features::honours_conditions(&conditional)?,
            directory_keys: Some(features::accepts_directory_keys(&conditional)?),
            checksums: features::supports(&checksummed, |key| checksummed.test_checksums(key))?,
            url: conditional.url(),
        })
    }
}
