//! What a store on Google Cloud or Azure says about itself, and how its features are probed.

use std::sync::Arc;

use nightwheel_core::Key;
use url::Url;

use super::location::{CloudLocation, Provider};
use super::store::CloudStore;
use crate::backend::Backend;
use crate::features::{self, Features};
use crate::{Error, Store};

impl Backend for CloudLocation {
    fn open(&self) -> Result<Arc<dyn Store>, Error> {
        Ok(Arc::new(CloudStore::connect(self)?))
    }

    fn address(&self) -> String {
        format!(
            "{}/{}/{}",
            self.service_url().unwrap_or_default(),
            self.bucket,
            self.prefix
        )
    }

    fn url(&self) -> Result<Option<Url>, Error> {
        Ok(CloudStore::connect(self)?.url())
    }

    fn credential_prefixes(&self) -> Vec<&'static str> {
        match self.provider {
            Provider::Google => vec![
                "GOOGLE_APPLICATION_CREDENTIALS",
                "GOOGLE_BEARER_TOKEN",
                "GOOGLE_CREDENTIALS",
                "GOOGLE_GHA_CREDS",
                "GOOGLE_OAUTH_",
                "GOOGLE_SERVICE_ACCOUNT",
                "SERVICE_ACCOUNT",
                "CLOUDSDK_AUTH_",
            ],
            Provider::Azure => vec!["AZURE_"],
        }
    }

    fn relies_on_server_features(&self) -> bool {
        true
    }

    fn probe(&self, store: &dyn Store, page: &Key) -> Result<Features, Error> {
        features::write_test_page(store, page)?;
        let direct = CloudStore::connect(self)?;
        Ok(Features {
            conditional_writes: features::honours_conditions(store)?,
            checksums: features::supports(store, |key| direct.test_checksums(key))?,
            directory_keys: Some(features::accepts_directory_keys(store)?),
        })
    }
}
