//! What the rest of nightwheel needs to know about a kind of store before it is opened.
//!
//! To add a backend:
//!
//! 1. Implement [`Store`] in a new file. Send each request once, and report a transient failure as
//!    [`Error::Unreachable`]. The layers add retries, tracing and cancellation.
//! 2. Implement [`Backend`] for the type that says where such a store is.
//! 3. Return that from `Location::backend`, in `location.rs`.

use std::sync::Arc;

use nightwheel_core::Key;
use url::Url;

use crate::error::Error;
use crate::features::{Features, honours_conditions, write_test_page};
use crate::interface::Store;

/// The place of a store of one kind.
pub(super) trait Backend {
    /// Opens the store, with no layers.
    fn open(&self) -> Result<Arc<dyn Store>, Error>;

    /// Returns a name that tells this store from every other. It has no credentials, and does not
    /// depend on the working folder.
    fn address(&self) -> String;

    /// Returns where the store's own server would serve its objects to anyone, if there is such a place.
    fn url(&self) -> Result<Option<Url>, Error> {
        Ok(None)
    }

    /// Returns the prefixes of the environment variables that may hold credentials for the store.
    fn credential_prefixes(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether conditional writes and checksums are left to a server, which may lack them.
    fn relies_on_server_features(&self) -> bool {
        false
    }

    /// Whether the store retries transient failures itself. It then gets no retry layer, which
    /// would multiply the number of tries.
    fn retries_itself(&self) -> bool {
        false
    }

    /// Tests what the opened `store` supports, whatever the config turns off. It leaves the test
    /// page at `page`, for the caller to read and delete.
    fn probe(&self, store: &dyn Store, page: &Key) -> Result<Features, Error> {
        write_test_page(store, page)?;
        Ok(Features {
            conditional_writes: honours_conditions(store)?,
            checksums: true,
            directory_keys: None,
        })
    }
}
