//! Fetches an index's pages and files, from the web or from a `file:` URL.

use std::cell::Cell;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use nightwheel_core::http::ranged::RangedFile;
use nightwheel_core::http::{self, Http, Throttle, header_text};
use nightwheel_core::{Cancel, ProjectName, Timestamp, text};
use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LAST_MODIFIED};
use url::Url;

use super::error::Error;
use super::link::{Link, Listing};
use super::{client as remote_zip, html, json};

const ACCEPTED: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1, */*;q=0.01";
const MAX_PAGE_BYTES: u64 = 256 << 20;

/// A client for one index. The login in the index's URL goes only to that host, and any other may have one in `~/.netrc`.
pub(crate) struct IndexClient {
    http: Http,
    pub root: Url,
    retries: bool,
}

impl IndexClient {
    pub(crate) fn new(root: &Url) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new(http::IDLE_TIMEOUT)?,
            root: root.clone(),
            retries: true,
        })
    }

    /// Returns a client for an answer that is not worth waiting for.
    pub(crate) fn impatient(root: &Url) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new(std::time::Duration::from_secs(5))?,
            root: root.clone(),
            retries: false,
        })
    }

    fn with_login(&self, url: &Url) -> Url {
        let mut url = url.clone();
        if url.username().is_empty() && url.origin() == self.root.origin() {
            http::set_login(&mut url, self.root.username(), self.root.password());
        }
        http::add_login_from_netrc(&mut url);
        url
    }

    fn send(
        &self,
        url: &Url,
        request: impl Fn(&Client, Url) -> reqwest::blocking::RequestBuilder,
    ) -> Result<Response, Error> {
        let url = self.with_login(url);
        Ok(if self.retries {
            self.http.send(&url, request)?
        } else {
            self.http.send_once(&url, &Throttle::default(), request)?
        })
    }

    /// Returns a project's page, or `None` if the index has none.
    pub(crate) fn project(&self, name: &ProjectName) -> Result<Option<Listing>, Error> {
        match self.page(&self.project_url(name)) {
            // A bucket that may not be listed answers so for a key that it lacks.
            Err(Error::Http(http::Error::Status {
                status: StatusCode::FORBIDDEN,
                ..
            })) => Ok(None),
            other => other,
        }
    }

    pub(crate) fn project_url(&self, name: &ProjectName) -> Url {
        let mut url = self.root.clone();
        let root = self.root.path().trim_end_matches("index.html");
        url.set_path(&format!("{}/{name}/", root.trim_end_matches('/')));
        url
    }

    /// Returns `None` if there is no such page.
    pub(crate) fn page(&self, url: &Url) -> Result<Option<Listing>, Error> {
        let (url, is_json, body): (Url, bool, Box<dyn Read>) = if let Some(path) = local_path(url) {
            let path = if path.is_dir() {
                path.join("index.html")
            } else {
                path
            };
            if !path.is_file() {
                return Ok(None);
            }
            (
                Url::from_file_path(&path).unwrap_or(url.clone()),
                false,
                Box::new(fs_err::File::open(path)?),
            )
        } else {
            let response =
                self.send(url, |client, url| client.get(url).header(ACCEPT, ACCEPTED))?;
            match response.status() {
                StatusCode::OK => {}
                StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
                status => return Err(http::Error::status(url, status).into()),
            }
            let is_json = header_text(response.headers(), CONTENT_TYPE).contains("json");
            (response.url().clone(), is_json, Box::new(response))
        };
        let bytes = read_up_to(body, MAX_PAGE_BYTES, &url)?;
        let text = text::decode(&bytes);
        let links = if is_json {
            json::links(&url, &text).map_err(|error| Error::malformed(&url, error))?
        } else {
            html::links(&url, &text)
        };
        Ok(Some(Listing { url, links }))
    }

    /// Returns when the server says that a file was last changed.
    pub(crate) fn modified(&self, link: &Link) -> Result<Option<Timestamp>, Error> {
        match local_path(&link.url) {
            Some(path) => Ok(Some(fs_err::metadata(path)?.modified()?.into())),
            None => Ok(last_modified(&self.send(&link.url, Client::head)?)),
        }
    }

    /// Downloads a file to `path`, resuming if it can, and checks its hashes. Returns when it was last changed, if the server said.
    pub(crate) fn download(
        &self,
        link: &Link,
        path: &Path,
        cancel: &Cancel,
    ) -> Result<Option<Timestamp>, Error> {
        let modified = Cell::new(None);
        let open = |offset| -> Result<Box<dyn Read + Send>, Error> {
            if let Some(source) = local_path(&link.url) {
                let mut file = fs_err::File::open(source)?;
                modified.set(Some(file.metadata()?.modified()?.into()));
                file.seek(io::SeekFrom::Start(offset))?;
                return Ok(Box::new(file));
            }
            if offset > 0 {
                let rest = self.http.open(&self.with_login(&link.url), offset)?;
                return Ok(
                    rest.ok_or_else(|| http::Error::status(&link.url, StatusCode::NOT_FOUND))?
                );
            }
            let response = self.get(&link.url)?;
            modified.set(last_modified(&response));
            Ok(Box::new(response))
        };
        http::download_if_matching(path, link.sha256(), &http::redact(&link.url), cancel, open)?;
        if link.sha256().is_none() {
            link.check_other_hash(path)?;
        }
        Ok(modified.get())
    }

    fn get(&self, url: &Url) -> Result<Response, Error> {
        let response = self.send(url, Client::get)?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(http::Error::status(url, status).into()),
        }
    }

    /// Returns the `METADATA` of a wheel on the web: from the file beside it as PEP 658 has it, or else from the wheel's end.
    pub(crate) fn metadata(&self, wheel: &Link) -> Result<Vec<u8>, Error> {
        if wheel.has_metadata {
            let mut url = wheel.url.clone();
            url.set_path(&format!("{}.metadata", wheel.url.path()));
            return read_up_to(self.get(&url)?, MAX_METADATA_BYTES, &url);
        }
        let size = match wheel.size {
            Some(size) => size,
            // The body is not read. Unlike `HEAD`, this works with every server, and with a signed URL.
            None => header_text(self.get(&wheel.url)?.headers(), CONTENT_LENGTH)
                .parse()
                .map_err(|_| Error::malformed(&wheel.url, "the server gives no size"))?,
        };
        remote_zip::metadata(&self.http, &self.with_login(&wheel.url), size)
            .map_err(|error| Error::malformed(&wheel.url, error))
    }
}

fn local_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

fn last_modified(response: &Response) -> Option<Timestamp> {
    let time = chrono::DateTime::parse_from_rfc2822(header_text(response.headers(), LAST_MODIFIED));
    Some(time.ok()?.to_utc())
}

fn read_up_to(body: impl Read, limit: u64, url: &Url) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match body.take(limit).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == limit => Err(Error::malformed(
            url,
            format!("it is longer than the limit of {} MiB", limit >> 20),
        )),
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::Http(http::Error::Unreachable {
            url: http::redact(url),
            cause: http::with_causes(&error),
        })),
    }
}

pub(super) const MAX_METADATA_BYTES: u64 = 16 << 20;

/// Returns the `METADATA` of the wheel at `url`, which has `size` bytes.
pub(super) fn metadata(http: &Http, url: &Url, size: u64) -> io::Result<Vec<u8>> {
    let open = |offset| http.open(url, offset).map_err(io::Error::other);
    let mut zip = zip::ZipArchive::new(RangedFile::new(&open, size)?)?;
    let is_metadata = |name: &str| {
        name.split_once('/')
            .is_some_and(|(top, rest)| top.ends_with(".dist-info") && rest == "METADATA")
    };
    let name = zip
        .file_names()
        .flatten()
        .find(|name| is_metadata(name))
        .map(String::from);
    let name = name.ok_or_else(|| io::Error::other("it has no `METADATA`"))?;
    let mut bytes = Vec::new();
    zip.by_name(&name)?
        .take(MAX_METADATA_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
