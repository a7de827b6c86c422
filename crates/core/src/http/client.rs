//! A blocking HTTP client with timeouts and retries.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use backon::BlockingRetryable;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{self, HeaderMap, HeaderName};
use url::Url;

use super::error::{Error, is_transient_status, redact, with_causes};
use crate::retry;

/// How long a connection may be silent before it is dropped and the request is retried.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// A blocking HTTP client.
#[derive(Clone)]
pub struct Http(Client);

impl Http {
    /// `timeout` is how long a connection, a response, or the next bytes of one may take.
    pub fn new(timeout: Duration) -> Result<Self, Error> {
        let client = Client::builder()
            .user_agent(concat!("nightwheel/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(timeout)
            .timeout(timeout)
            .build()
            .map_err(|error| io::Error::other(with_causes(&error)))?;
        Ok(Self(client))
    }

    /// Returns the client itself, for a caller that must see every response.
    pub fn client(&self) -> &Client {
        &self.0
    }

    /// Sends the request that `request` builds, and retries it after a network failure or a status
    /// of 408, 429 or 5xx. A response with any other status is returned.
    pub fn send(
        &self,
        url: &Url,
        request: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        with_retries(|throttle| self.send_once(url, throttle, &request))
    }

    /// Streams the body from byte `offset` on, whether or not the server supports ranges. Returns
    /// `None` if there is no such object.
    pub fn open(&self, url: &Url, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        with_retries(|throttle| self.open_once(url, throttle, offset))
    }

    /// Like [`Self::send`], with no retries.
    pub fn send_once(
        &self,
        url: &Url,
        throttle: &Throttle,
        request: impl FnOnce(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        throttle.wait();
        match request(&self.0, url.clone()).send() {
            Ok(response) if is_transient_status(response.status()) => {
                throttle.pause_for(retry_after(response.headers()));
                Err(Error::status(url, response.status()))
            }
            Ok(response) => Ok(response),
            Err(error) => Err(Error::Unreachable {
                url: redact(url),
                cause: with_causes(&error.without_url()),
            }),
        }
    }

    /// Like [`Self::open`], with no retries.
    pub fn open_once(
        &self,
        url: &Url,
        throttle: &Throttle,
        offset: u64,
    ) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let request = |client: &Client, url: Url| match offset {
            0 => client.get(url),
            _ => client
                .get(url)
                .header(header::RANGE, format!("bytes={offset}-")),
        };
        let mut response = self.send_once(url, throttle, request)?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => {
                // This is the whole body, so the bytes before `offset` are skipped here.
                io::copy(&mut response.by_ref().take(offset), &mut io::sink())?;
            }
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Some(Box::new(io::empty()))),
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
            status => return Err(Error::status(url, status)),
        }
        Ok(Some(Box::new(response)))
    }
}

fn with_retries<T>(send_once: impl Fn(&Throttle) -> Result<T, Error>) -> Result<T, Error> {
    let throttle = Throttle::default();
    (|| send_once(&throttle))
        .retry(retry::delays(retry::MAX_TRIES))
        .when(Error::is_transient)
        .notify(retry::log)
        .call()
}

/// Holds back the next requests to a server until its `Retry-After` has passed. The backoff counts
/// towards that time, so a retry waits for the longer of the two.
#[derive(Default)]
pub struct Throttle {
    not_before: Mutex<Option<Instant>>,
}

impl Throttle {
    fn pause_for(&self, pause: Duration) {
        let mut not_before = self.not_before.lock();
        *not_before = (*not_before).max(Some(Instant::now() + pause));
    }

    fn wait(&self) {
        let not_before = *self.not_before.lock();
        if let Some(time) = not_before {
            std::thread::sleep(time.saturating_duration_since(Instant::now()));
        }
    }
}

/// Returns the pause that a response asks for. Only a number of seconds counts, and not a date.
fn retry_after(headers: &HeaderMap) -> Duration {
    let seconds = header_text(headers, header::RETRY_AFTER).parse();
    Duration::from_secs(seconds.unwrap_or(0)).min(MAX_RETRY_AFTER)
}

/// Returns a header's value. It is empty if the header is absent or is not ASCII.
pub fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// `user` and `password` are percent-encoded. A URL with no host stays as it is.
pub fn set_login(url: &mut Url, user: &str, password: Option<&str>) {
    if url.set_username(user).is_ok() {
        url.set_password(password).unwrap_or_default();
    }
}

/// Gives a URL that has no login the host's from the file that `NETRC` names or from `~/.netrc`, as pip and uv do.
pub fn add_login_from_netrc(url: &mut Url) {
    // Most users have no such file, and a server that needs the login says so.
    let Some(netrc) = netrc::Netrc::new()
        .ok()
        .filter(|_| url.username().is_empty())
    else {
        return;
    };
    let login = url.host_str().and_then(|host| netrc.hosts.get(host));
    if let Some(login) = login.or(netrc.hosts.get("default")) {
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        set_login(url, &encoded(&login.login), Some(&encoded(&login.password)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_and_limited() {
        for (value, seconds) in [("2", 2), ("3600", 30), ("Fri, 31 Dec 1999 23:59:59 GMT", 0)] {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after(&headers), Duration::from_secs(seconds));
        }
    }

    #[test]
    fn a_shorter_pause_does_not_end_a_longer_one() {
        let start = Instant::now();
        let throttle = Throttle::default();
        throttle.pause_for(Duration::from_millis(20));
        throttle.pause_for(Duration::ZERO);
        throttle.wait();
        assert!(start.elapsed() >= Duration::from_millis(20));
    }
}
