//! A read-only store: a published channel, read over HTTP as an installer would.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use nightwheel_core::http::{self, Http, Throttle};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Key, Night, Timestamp};
use parking_lot::Mutex;
use reqwest::blocking::Client;
use reqwest::{StatusCode, header};
use url::Url;

use crate::catalog::{Asset, Catalog, Links, night_of_asset};
use crate::error::Error;
use crate::spool::Spool;
use crate::store::{Body, Capabilities, Condition, ETag, Head, Listing, Probing, Store, Written};

/// The most that `get` holds in memory. It is far above the size of any record or page.
const MAX_OBJECT_SIZE: u64 = 256 << 20;

/// People paste a channel's address with or without a final `/` or `/index.html`.
fn without_index(address: &str) -> &str {
    address.trim_end_matches("index.html").trim_end_matches('/')
}

pub(crate) struct WebStore {
    /// The channel's URL, whose path ends in `/`.
    root: Url,
    http: Http,
    throttle: Throttle,
    /// The catalogs that have been read, if the site is that of a store on GitHub. `None` for one that it lacks.
    catalogs: Mutex<HashMap<Option<Night>, Option<Arc<Catalog>>>>,
}

impl WebStore {
    pub(crate) fn new(url: &Url) -> Result<Self, Error> {
        let mut root = url.clone();
        root.set_path(&format!("{}/", without_index(url.path())));
        http::add_login_from_netrc(&mut root);
        Ok(Self {
            root,
            http: Http::new(http::IDLE_TIMEOUT)?,
            throttle: Throttle::default(),
            catalogs: Mutex::default(),
        })
    }

    pub(crate) fn address(url: &Url) -> String {
        without_index(&http::redact(url)).to_owned()
    }

    /// Returns the URL of a folder in the channel that is at `url`.
    pub(crate) fn below(url: &Url, folder: &Key) -> Url {
        let mut below = url.clone();
        below.set_path(&format!("{}/{folder}", without_index(url.path())));
        below
    }

    fn url(&self, key: &Key) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{}", self.root.path(), key.encoded()));
        url
    }

    fn catalog(&self, night: Option<Night>) -> Result<Option<Arc<Catalog>>, Error> {
        if let Some(known) = self.catalogs.lock().get(&night) {
            return Ok(known.clone());
        }
        let stored = self.get(&Key::catalog(night))?;
        let catalog = stored.and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok());
        self.catalogs.lock().insert(night, catalog.clone());
        Ok(catalog)
    }

    /// Whether the site is that of a store on GitHub.
    fn has_assets(&self) -> Result<bool, Error> {
        Ok(self.catalog(None)?.is_some())
    }

    /// Returns the release asset that stands for an object which is not at its key.
    fn asset(&self, key: &Key) -> Result<Option<Asset>, Error> {
        let night = night_of_asset(key);
        if night.is_none() || !self.has_assets()? {
            return Ok(None);
        }
        let find = |catalog: Option<Arc<Catalog>>| catalog?.assets.get(key).cloned();
        // The night may have got more files since its catalog was read.
        if find(self.catalogs.lock().get(&night).cloned().flatten()).is_none() {
            self.catalogs.lock().remove(&night);
        }
        Ok(find(self.catalog(night)?))
    }

    fn head_of_asset(&self, key: &Key) -> Result<Option<Head>, Error> {
        let Some(asset) = self.asset(key)? else {
            return Ok(None);
        };
        Ok(head_url(&self.http, &asset.url)?.map(|size| Head {
            tag: ETag(asset.sha256.to_string()),
            size: size.unwrap_or(asset.size),
            headers: None,
            shows_token: false,
        }))
    }

    /// Finds an object's size by reading it, for a server that sends no `Content-Length`.
    fn measure(&self, key: &Key) -> Result<u64, Error> {
        match self.open(key, 0)? {
            Some(mut body) => Ok(io::copy(&mut body, &mut io::sink())?),
            None => Ok(0),
        }
    }
}

/// A bucket that may not be listed answers 403 for a key that it lacks. Every channel has a
/// ledger, so a 403 for that is reported as an error.
fn means_absent(status: StatusCode, key: &Key) -> bool {
    status == StatusCode::NOT_FOUND || (status == StatusCode::FORBIDDEN && *key != Key::ledger())
}

fn failed(error: http::Error) -> Error {
    if error.is_transient() {
        Error::Http(error).transient()
    } else {
        Error::Http(error)
    }
}

fn parse(url: &str) -> Result<Url, Error> {
    url.parse().map_err(|error| Error::rejected(url, error))
}

/// Streams a release asset from byte `offset` on. No limit of GitHub's API counts such a download.
pub(crate) fn open_url(http: &Http, url: &str, offset: u64) -> Result<Option<Body>, Error> {
    http.open_once(&parse(url)?, &Throttle::default(), offset)
        .map_err(failed)
}

/// Returns `None` if there is no such release asset, and otherwise its size if the server states that.
#[expect(clippy::option_option, reason = "both answers come from one request")]
pub(crate) fn head_url(http: &Http, url: &str) -> Result<Option<Option<u64>>, Error> {
    let url = parse(url)?;
    // Gitea refuses `HEAD` here, so this asks for one byte.
    let request = |client: &Client, url| client.get(url).header(header::RANGE, "bytes=0-0");
    let response = http
        .send_once(&url, &Throttle::default(), request)
        .map_err(failed)?;
    let text = |name| http::header_text(response.headers(), name);
    match response.status() {
        StatusCode::OK => Ok(Some(text(header::CONTENT_LENGTH).parse().ok())),
        StatusCode::PARTIAL_CONTENT => Ok(Some(
            text(header::CONTENT_RANGE)
                .rsplit('/')
                .next()
                .and_then(|it| it.parse().ok()),
        )),
        StatusCode::NOT_FOUND => Ok(None),
        status => Err(http::Error::status(&url, status).into()),
    }
}

/// Reads all of the body of the object at `key`.
pub(crate) fn read_whole(key: &Key, body: Body) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match body.take(MAX_OBJECT_SIZE).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == MAX_OBJECT_SIZE => {
            Err(Error::rejected(key, "it is longer than 256 MiB"))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::unreachable(key, http::with_causes(&error)).transient()),
    }
}

impl Store for WebStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let url = self.url(key);
        let response = self
            .http
            .send_once(&url, &self.throttle, Client::head)
            .map_err(failed)?;
        match response.status() {
            StatusCode::OK => {}
            status if means_absent(status, key) => return self.head_of_asset(key),
            status => return Err(http::Error::status(&url, status).into()),
        }
        let text = |name| http::header_text(response.headers(), name).to_owned();
        let size = match text(header::CONTENT_LENGTH).parse() {
            Ok(size) => size,
            Err(_) => self.measure(key)?,
        };
        Ok(Some(Head {
            shows_token: crate::bucket::shows_token(response.headers()),
            tag: ETag(text(header::ETAG)),
            size,
            headers: Some((text(header::CONTENT_TYPE), text(header::CACHE_CONTROL))),
        }))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let body = self.open(key, 0)?;
        body.map(|body| Ok((read_whole(key, body)?, ETag(String::new()))))
            .transpose()
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        match self.http.open_once(&self.url(key), &self.throttle, offset) {
            Ok(None) => {}
            Err(http::Error::Status { status, .. }) if means_absent(status, key) => {}
            other => return other.map_err(failed),
        }
        self.asset(key)?
            .map_or(Ok(None), |asset| open_url(&self.http, &asset.url, offset))
    }

    fn links(&self, nights: &[Night]) -> Result<Links, Error> {
        if !self.has_assets()? {
            return Ok(Links::default());
        }
        let catalogs = in_parallel(nights, 8, |night| self.catalog(Some(*night)))?;
        let found = nights
            .iter()
            .zip(catalogs)
            .filter_map(|(night, it)| Some((*night, it?)));
        Ok(Links::to_assets(BTreeMap::from_iter(found)))
    }

    fn put_spool(&self, _: &Key, _: &Spool, _: &Condition) -> Result<Written, Error> {
        Err(Error::ReadOnly)
    }

    fn put_file(&self, _: &Key, _: &Path, _: Digest) -> Result<(), Error> {
        Err(Error::ReadOnly)
    }

    fn copy(&self, _: &Key, _: &Key, _: &Condition) -> Result<Written, Error> {
        Err(Error::ReadOnly)
    }

    fn delete(&self, _: &Key) -> Result<(), Error> {
        Err(Error::ReadOnly)
    }

    fn listing(&self, _: &str) -> Listing {
        Box::new(|| Err(Error::ReadOnly))
    }

    fn sweep_unfinished(&self, _: Timestamp) -> Result<usize, Error> {
        Err(Error::ReadOnly)
    }

    /// Installers ask for `simple/p/`, so a channel must answer there.
    fn capabilities(&self, _: Probing) -> Result<Capabilities, Error> {
        Ok(Capabilities {
            directory_keys: Some(true),
            ..Capabilities::FULL
        })
    }
}

impl fmt::Display for WebStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(http::redact(&self.root).trim_end_matches('/'))
    }
}
