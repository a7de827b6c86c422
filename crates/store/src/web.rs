//! A read-only store: a published channel, read over HTTP as an installer would.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::http::{self, Http, Throttle};
use nightwheel_core::{Digest, Key, Timestamp};
use reqwest::blocking::Client;
use reqwest::{StatusCode, header};
use url::Url;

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

impl Store for WebStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let url = self.url(key);
        let response = self
            .http
            .send_once(&url, &self.throttle, Client::head)
            .map_err(failed)?;
        match response.status() {
            StatusCode::OK => {}
            status if means_absent(status, key) => return Ok(None),
            status => return Err(http::Error::status(&url, status).into()),
        }
        let text = |name| http::header_text(response.headers(), name).to_owned();
        let size = match text(header::CONTENT_LENGTH).parse() {
            Ok(size) => size,
            Err(_) => self.measure(key)?,
        };
        Ok(Some(Head {
            tag: ETag(text(header::ETAG)),
            size,
            headers: Some((text(header::CONTENT_TYPE), text(header::CACHE_CONTROL))),
        }))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let Some(body) = self.open(key, 0)? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        match body.take(MAX_OBJECT_SIZE).read_to_end(&mut bytes) {
            Ok(length) if length as u64 == MAX_OBJECT_SIZE => {
                Err(Error::rejected(key, "it is longer than 256 MiB"))
            }
            Ok(_) => Ok(Some((bytes, ETag(String::new())))),
            Err(error) => Err(Error::unreachable(key, http::with_causes(&error)).transient()),
        }
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        match self.http.open_once(&self.url(key), &self.throttle, offset) {
            Err(http::Error::Status { status, .. }) if means_absent(status, key) => Ok(None),
            other => other.map_err(failed),
        }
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
