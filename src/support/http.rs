//! HTTP requests that time out, retry with backoff, and resume.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{StatusCode, header};
use url::Url;

use crate::model::{BestEffort, Cancel, Digest};

/// How long a connection may be silent before it is given up and tried again.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

const TRIES: u32 = 5;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot reach {url}: {cause}")]
    #[diagnostic(help("check the address, the network and any proxy"))]
    Unreachable { url: String, cause: String },
    #[error("{url} answered {status}")]
    #[diagnostic(help("check the address, and who may read it"))]
    Status { url: String, status: StatusCode },
    #[error("{url} has sha256 {actual}, but {expected} was expected")]
    #[diagnostic(help("the file changed or was damaged on the way; nothing of it was kept"))]
    WrongDigest {
        url: String,
        expected: Digest,
        actual: Digest,
    },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// How long to wait after this many failures: a doubling time, at random within its upper half.
pub fn backoff(failures: u32) -> Duration {
    let most = 100 << failures.min(6);
    Duration::from_millis(fastrand::u64(most / 2..=most))
}

/// An error with its causes, which is where HTTP libraries put the reason.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut parts: Vec<String> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    parts.dedup();
    parts.join(": ")
}

/// A URL without the parts that may hold credentials.
pub fn redact(url: &Url) -> String {
    let mut url = url.clone();
    if url.set_username("").is_ok() {
        url.set_password(None)
            .expect("a URL that can have a user can have a password");
    }
    url.set_query(None);
    url.into()
}

pub struct Http(Client);

impl Http {
    /// `patience` is how long an answer, or the next bytes of one, may take.
    pub fn new(patience: Duration) -> Result<Self, Error> {
        let builder = Client::builder()
            .user_agent(concat!("nightwheel/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(patience)
            .timeout(patience);
        builder
            .build()
            .map(Self)
            .map_err(|error| Error::Io(io::Error::other(with_causes(&error))))
    }

    /// Sends a request until its answer is one that another try would not change.
    pub fn send(
        &self,
        url: &Url,
        request: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut failures = 0;
        loop {
            let mut wait = backoff(failures);
            let error = match request(&self.0, url.clone()).send() {
                Ok(response)
                    if !response.status().is_server_error()
                        && ![408, 429].contains(&response.status().as_u16()) =>
                {
                    return Ok(response);
                }
                Ok(response) => {
                    let asked = response
                        .headers()
                        .get(header::RETRY_AFTER)
                        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
                    wait = wait.max(Duration::from_secs(asked.unwrap_or(0).min(30)));
                    Error::Status {
                        url: redact(url),
                        status: response.status(),
                    }
                }
                Err(error) => Error::Unreachable {
                    url: redact(url),
                    cause: with_causes(&error.without_url()),
                },
            };
            failures += 1;
            if failures == TRIES {
                return Err(error);
            }
            std::thread::sleep(wait);
        }
    }

    /// The body from `offset` on, whether or not the server knows ranges. `None` if there is no such object.
    pub fn open(&self, url: &Url, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let mut response = self.send(url, |client, url| match offset {
            0 => client.get(url),
            _ => client
                .get(url)
                .header(header::RANGE, format!("bytes={offset}-")),
        })?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => drop(io::copy(
                &mut (&mut response).take(offset),
                &mut io::sink(),
            )?),
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Some(Box::new(io::empty()))),
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
            status => {
                return Err(Error::Status {
                    url: redact(url),
                    status,
                });
            }
        }
        Ok(Some(Box::new(response)))
    }
}

/// Fills `path` from a source that can be opened at any offset. It goes on from `path.part`, and
/// from where a connection broke. `path` appears only with the right digest.
pub fn download<E: From<Error>>(
    path: &Path,
    expected: Digest,
    origin: &str,
    cancel: &Cancel,
    open: impl Fn(u64) -> Result<Box<dyn Read + Send>, E>,
) -> Result<(), E> {
    let local = |error: io::Error| E::from(Error::Io(error));
    let part = path.with_added_extension("part");
    let mut file = fs_err::OpenOptions::new()
        .create(true)
        .read(true)
        .write(true)
        .open(&part)
        .map_err(local)?;
    let (mut failures, mut may_restart) = (0, file.metadata().map_err(local)?.len() > 0);
    let mut buffer = vec![0; 1 << 18];
    loop {
        let offset = file.seek(io::SeekFrom::End(0)).map_err(local)?;
        let mut reader = match open(offset) {
            Ok(reader) => reader,
            Err(error) => {
                if offset == 0 {
                    fs_err::remove_file(&part)
                        .best_effort("it is empty, and the error below matters more");
                }
                return Err(error);
            }
        };
        let broke = loop {
            match reader.read(&mut buffer) {
                _ if cancel.is_cancelled() => return Err(local(io::ErrorKind::Interrupted.into())),
                Ok(0) => break None,
                Ok(count) => {
                    failures = 0;
                    file.write_all(&buffer[..count]).map_err(local)?;
                }
                Err(error) => break Some(error),
            }
        };
        if let Some(error) = broke {
            failures += 1;
            if failures == TRIES {
                return Err(Error::Unreachable {
                    url: origin.to_owned(),
                    cause: with_causes(&error),
                }
                .into());
            }
            std::thread::sleep(backoff(failures));
            continue;
        }
        let (actual, _) = Digest::of_file(&part).map_err(local)?;
        if actual == expected {
            drop(file);
            return fs_err::rename(&part, path).map_err(local);
        }
        // What an earlier run left may have been of another file.
        if !std::mem::take(&mut may_restart) {
            drop(file);
            fs_err::remove_file(&part).map_err(local)?;
            return Err(Error::WrongDigest {
                url: origin.to_owned(),
                expected,
                actual,
            }
            .into());
        }
        file.set_len(0).map_err(local)?;
    }
}

/// Answers requests until the process ends.
pub fn serve(listener: std::net::TcpListener, routes: axum::Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime
        .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
}
