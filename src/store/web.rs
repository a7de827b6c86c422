//! A channel as its users see it: over HTTP, read-only.

use std::fmt;
use std::io::Read;
use std::path::Path;

use reqwest::{StatusCode, header};
use url::Url;

use super::{Condition, Entry, Error, Head, Store, Tag, Written};
use crate::model::{Digest, Key, Timestamp};
use crate::support::http::{self, Http};

pub struct WebStore {
    root: Url,
    http: Http,
}

impl WebStore {
    pub fn new(url: &Url) -> Result<Self, Error> {
        let mut root = url.clone();
        root.set_path(&format!(
            "{}/",
            url.path()
                .trim_end_matches("index.html")
                .trim_end_matches('/')
        ));
        Ok(Self {
            root,
            http: Http::new(http::IDLE_TIMEOUT)?,
        })
    }

    fn url(&self, key: &Key) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{}", self.root.path(), key.encoded()));
        url
    }
}

/// A bucket that may not be listed answers 403 for a key that it lacks. For the ledger that is worth an error.
fn is_absent(key: &Key, status: StatusCode) -> bool {
    status == StatusCode::NOT_FOUND || (status == StatusCode::FORBIDDEN && *key != Key::ledger())
}

impl Store for WebStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let url = self.url(key);
        let response = self.http.send(&url, reqwest::blocking::Client::head)?;
        let text = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_owned()
        };
        match response.status() {
            StatusCode::OK => {}
            status if is_absent(key, status) => return Ok(None),
            status => {
                return Err(http::Error::Status {
                    url: http::redact(&url),
                    status,
                }
                .into());
            }
        }
        let size = match text(header::CONTENT_LENGTH).parse() {
            Ok(size) => size,
            Err(_) => self.open(key, 0)?.map_or(Ok(0), |mut body| {
                std::io::copy(&mut body, &mut std::io::sink())
            })?,
        };
        Ok(Some(Head {
            tag: Tag(text(header::ETAG)),
            size,
            headers: Some((text(header::CONTENT_TYPE), text(header::CACHE_CONTROL))),
        }))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error> {
        /// Far above any record or page.
        const LONGEST: u64 = 1 << 30;
        let mut failures = 0;
        loop {
            let Some(body) = self.open(key, 0)? else {
                return Ok(None);
            };
            let mut bytes = Vec::new();
            match body.take(LONGEST).read_to_end(&mut bytes) {
                Ok(length) if length as u64 == LONGEST => {
                    return Err(Error::Rejected {
                        key: key.to_string(),
                        cause: "it is longer than 1 GiB".into(),
                    });
                }
                Ok(_) => return Ok(Some((bytes, Tag(String::new())))),
                Err(error) if failures == 4 => {
                    return Err(Error::Unreachable {
                        key: key.to_string(),
                        cause: http::with_causes(&error),
                    });
                }
                Err(_) => std::thread::sleep(http::backoff(failures)),
            }
            failures += 1;
        }
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        match self.http.open(&self.url(key), offset) {
            Err(http::Error::Status { status, .. }) if is_absent(key, status) => Ok(None),
            other => Ok(other?),
        }
    }

    fn put(&self, _: &Key, _: &[u8], _: &Condition) -> Result<Written, Error> {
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

    fn list(&self, _: &str) -> Result<Vec<Entry>, Error> {
        Err(Error::ReadOnly)
    }

    fn sweep_unfinished(&self, _: Timestamp) -> Result<usize, Error> {
        Err(Error::ReadOnly)
    }

    /// Installers ask for `simple/p/`, so a channel must answer there.
    fn has_directory_keys(&self) -> bool {
        true
    }
}

impl fmt::Display for WebStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(http::redact(&self.root).trim_end_matches('/'))
    }
}
