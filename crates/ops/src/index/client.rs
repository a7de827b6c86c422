//! Fetches an index's pages and files, from the web or from a `file:` URL.

use std::cell::Cell;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use nightwheel_core::http::ranged::RangedFile;
use nightwheel_core::http::{self, Http, Throttle, header_text};
use nightwheel_core::{Cancel, Pattern, ProjectName, Timestamp};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, LAST_MODIFIED};
use url::Url;

use super::error::Error;
use super::limits::{
    MAX_FILE_BYTES, MAX_METADATA_BYTES, MAX_PAGE_BYTES, MAX_PAGE_TIME, MAX_TOTAL_MEMORY,
};
use super::link::Link;
use super::listing::Listing;
use super::page::{parse_page, read_more};

const ACCEPTED: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1, */*;q=0.01";

/// A client for one index. The login in the index's URL goes only to that host, and any other may have one in `~/.netrc`.
#[derive(Clone)]
pub(crate) struct IndexClient {
    http: Http,
    pub root: Url,
    retries: bool,
    /// The projects that are looked for in a long list of projects.
    wanted: Arc<[Pattern]>,
    /// No call outlasts this.
    cancel: Cancel,
    /// The memory that the links of all its pages take.
    memory: Arc<AtomicUsize>,
}

/// What a server says of a file without sending it.
#[derive(Clone, Copy)]
pub(crate) struct FileHead {
    pub size: Option<u64>,
    pub modified: Option<Timestamp>,
}

impl IndexClient {
    pub(crate) fn new(root: &Url, cancel: &Cancel) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new(http::IDLE_TIMEOUT)?,
            root: root.clone(),
            retries: true,
            wanted: Arc::default(),
            cancel: cancel.clone(),
            memory: Arc::default(),
        })
    }

    /// Returns a client for answers that are not worth waiting for.
    pub(crate) fn impatient(root: &Url, cancel: &Cancel) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new(Duration::from_secs(5))?,
            retries: false,
            ..Self::new(root, &cancel.with_deadline(Some(MAX_PAGE_TIME)))?
        })
    }

    pub(crate) fn looking_for(self, projects: &[Pattern]) -> Self {
        Self {
            wanted: projects.into(),
            ..self
        }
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
        request: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let url = self.with_login(url);
        Ok(if self.retries {
            self.http.send(&url, request)?
        } else {
            self.http.send_once(&url, &Throttle::default(), request)?
        })
    }

    /// Runs requests for `url`, and stops waiting for them when the time is up, however slowly the server sends.
    pub(crate) fn in_time<T: Send + 'static>(
        &self,
        url: &Url,
        requests: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cancel = self.cancel.with_deadline(Some(MAX_PAGE_TIME));
        let client = Self {
            cancel: cancel.clone(),
            ..self.clone()
        };
        let result = cancel.race(move || requests(&client));
        result.unwrap_or_else(|| Err(Error::OutOfTime(http::redact(url))))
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
        Self::url_below(&self.root, name.as_str())
    }

    /// Returns the URL at which pip looks for a project in the index at `index`.
    pub(crate) fn url_below(index: &Url, project: &str) -> Url {
        let mut url = index.clone();
        let folder = index.path().trim_end_matches("index.html");
        url.set_path(&format!("{}/{project}/", folder.trim_end_matches('/')));
        url
    }

    /// Returns `None` if there is no such page.
    pub(crate) fn page(&self, url: &Url) -> Result<Option<Listing>, Error> {
        let own = url.clone();
        let listing = self.in_time(url, move |client| client.read_page(&own))?;
        listing.iter().try_for_each(|it| self.count_memory(it))?;
        Ok(listing)
    }

    /// Fails if the links of this page and of those before it take too much memory.
    pub(crate) fn count_memory(&self, listing: &Listing) -> Result<(), Error> {
        let memory = listing.files.iter().map(Link::memory).sum();
        if self.memory.fetch_add(memory, Ordering::Relaxed) + memory > MAX_TOTAL_MEMORY {
            let limit = format!("{} MiB for the links of all pages", MAX_TOTAL_MEMORY >> 20);
            return Err(Error::past_limit(&self.root, limit));
        }
        Ok(())
    }

    fn read_page(&self, url: &Url) -> Result<Option<Listing>, Error> {
        let is_wanted = |text: &str| {
            let is_named = |name| self.wanted.iter().any(|it| it.matches_project(&name));
            !self.wanted.is_empty() && text.parse().is_ok_and(is_named)
        };
        if let Some(mut path) = local_path(url) {
            if path.is_dir() {
                path.push("index.html");
            }
            if !path.is_file() {
                return Ok(None);
            }
            let url = Url::from_file_path(&path).unwrap_or(url.clone());
            return parse_page(url, fs_err::File::open(path)?, &is_wanted).map(Some);
        }
        let response = self.send(url, |client, url| {
            let request = client.get(url).header(ACCEPT, ACCEPTED);
            request.header(ACCEPT_ENCODING, "gzip")
        })?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
            status => return Err(http::Error::status(url, status).into()),
        }
        if head_of(&response).size > Some(MAX_PAGE_BYTES) {
            return Err(Error::too_long(url, MAX_PAGE_BYTES));
        }
        parse_page(response.url().clone(), self.decoded(response), &is_wanted).map(Some)
    }

    /// A file's `Content-Encoding` is never undone, because its hash is that of the bytes as they are stored.
    fn decoded(&self, response: Response) -> Box<dyn Read> {
        let encoding = header_text(response.headers(), CONTENT_ENCODING).to_ascii_lowercase();
        let body = Cancellable(response, self.cancel.clone());
        match encoding.as_str() {
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
            "deflate" => Box::new(ZlibDecoder::new(body)),
            _ => Box::new(body),
        }
    }

    pub(crate) fn head(&self, link: &Link) -> Result<FileHead, Error> {
        if let Some(path) = local_path(&link.url) {
            let metadata = fs_err::metadata(path)?;
            return Ok(FileHead {
                size: Some(metadata.len()),
                modified: Some(metadata.modified()?.into()),
            });
        }
        let url = self.with_login(&link.url);
        match self
            .http
            .send_once(&url, &Throttle::default(), Client::head)
        {
            Ok(response) if response.status() == StatusCode::OK => Ok(head_of(&response)),
            // A signed URL allows only `GET`. Its body is not read.
            _ => Ok(head_of(&self.get(&link.url)?)),
        }
    }

    /// Downloads a file to `path`, resuming if it can, and checks its size and hashes. Returns when it was last changed, if the server said.
    pub(crate) fn download(&self, link: &Link, path: &Path) -> Result<Option<Timestamp>, Error> {
        let modified = Cell::new(None);
        let limit = link.size.unwrap_or(u64::MAX).min(MAX_FILE_BYTES);
        let too_long = || match link.size.filter(|size| *size == limit) {
            Some(size) => Error::LongerThanStated {
                url: http::redact(&link.url),
                size,
            },
            None => Error::too_long(&link.url, limit),
        };
        if link.size > Some(limit) {
            return Err(too_long());
        }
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
            let head = head_of(&response);
            if head.size > Some(limit) {
                return Err(too_long());
            }
            modified.set(head.modified);
            Ok(Box::new(response))
        };
        let expected = http::Expected {
            sha256: link.hashes.sha256(),
            max_size: limit,
        };
        match http::download_if_matching(
            path,
            expected,
            &http::redact(&link.url),
            &self.cancel,
            open,
        ) {
            Err(Error::Http(http::Error::TooLong { .. })) => return Err(too_long()),
            other => other?,
        }
        link.check_other_hashes(path)?;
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
        let own = wheel.clone();
        self.in_time(&wheel.url, move |client| client.read_metadata(&own))
    }

    fn read_metadata(&self, wheel: &Link) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let is_whole = if wheel.has_metadata {
            let mut url = wheel.url.clone();
            url.set_path(&format!("{}.metadata", wheel.url.path()));
            read_more(
                self.decoded(self.get(&url)?),
                &mut bytes,
                MAX_METADATA_BYTES,
                &url,
            )?
        } else {
            let size = match wheel.size {
                Some(size) => Some(size),
                // The body is not read. Unlike `HEAD`, this works with every server, and with a signed URL.
                None => head_of(&self.get(&wheel.url)?).size,
            };
            let size =
                size.ok_or_else(|| Error::malformed(&wheel.url, "the server gives no size"))?;
            bytes = metadata_in_wheel(&self.http, &self.with_login(&wheel.url), size)
                .map_err(|error| Error::malformed(&wheel.url, error))?;
            bytes.len() as u64 <= MAX_METADATA_BYTES
        };
        if !is_whole {
            return Err(Error::too_long(&wheel.url, MAX_METADATA_BYTES));
        }
        Ok(bytes)
    }
}

/// A body that nobody goes on reading once its caller has stopped waiting.
struct Cancellable(Response, Cancel);

impl Read for Cancellable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.0.read(buffer)
    }
}

fn local_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

fn head_of(response: &Response) -> FileHead {
    let time = chrono::DateTime::parse_from_rfc2822(header_text(response.headers(), LAST_MODIFIED));
    FileHead {
        size: header_text(response.headers(), CONTENT_LENGTH).parse().ok(),
        modified: time.ok().map(|time| time.to_utc()),
    }
}

/// Returns the `METADATA` of the wheel at `url`, which has `size` bytes. It stops one byte past the limit.
fn metadata_in_wheel(http: &Http, url: &Url, size: u64) -> io::Result<Vec<u8>> {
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
        .take(MAX_METADATA_BYTES + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
