//! Finds out whether strangers can read a store's staged builds, by trying to read one as they would.

use nightwheel_core::http::{self, Http, Throttle};
use nightwheel_core::{BestEffort, Digest, Key};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use url::Url;

use crate::error::Error;
use crate::features::{with_probe_key, write_test_page};
use crate::interface::Store;
use crate::location::Location;

/// What is known about who can read `staging/`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Every address of the store has refused.
    Private,
    /// An address did not answer, asked for a password, or does not serve this store as it is now.
    Unknown,
    /// An address has served it, or the store is a folder, which any web server may be serving.
    Readable,
}

/// `store` is the one at `location`, and users reach it at `public_url` too.
pub fn staging_exposure(
    location: &Location,
    store: &dyn Store,
    public_url: Option<Url>,
) -> Result<Exposure, Error> {
    if location.folder().is_some() {
        return Ok(Exposure::Readable);
    }
    let Some(own_url) = location.backend().url()? else {
        return Ok(Exposure::Unknown);
    };
    let staged = Key::staged(Digest::of(fastrand::u128(..).to_le_bytes()), "probe");
    let exposure = with_probe_key(store, |control| {
        write_test_page(store, control)?;
        write_test_page(store, &staged)?;
        let mut exposure = match status(&own_url, &staged) {
            // Here it asks for the cloud's own credentials. At `public_url`, every user has the password.
            Some(StatusCode::UNAUTHORIZED) => Exposure::Private,
            other => exposure_of(other),
        };
        if let Some(mut url) = public_url {
            http::add_login_from_netrc(&mut url);
            exposure = exposure.max(exposure_of(status(&url, &staged)));
            // A site that is copied from the store now and then would get the staged build later.
            if status(&url, control) == Some(StatusCode::NOT_FOUND) && url != own_url {
                exposure = exposure.max(Exposure::Unknown);
            }
        }
        Ok(exposure)
    });
    store.delete(&staged).best_effort("`publish` collects it");
    exposure
}

fn exposure_of(status: Option<StatusCode>) -> Exposure {
    match status {
        Some(status) if status.is_success() => Exposure::Readable,
        // Azure answers 409 if the account allows no anonymous access.
        Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::CONFLICT) => {
            Exposure::Private
        }
        _ => Exposure::Unknown,
    }
}

/// Returns `None` if the server does not answer.
fn status(root: &Url, key: &Key) -> Option<StatusCode> {
    let mut url = root.clone();
    let folder = root.path().trim_end_matches('/');
    url.set_path(&format!("{folder}/{}", key.encoded()));
    let http = Http::new(std::time::Duration::from_secs(10)).ok()?;
    let response = http.send_once(&url, &Throttle::default(), Client::get);
    Some(response.ok()?.status())
}
