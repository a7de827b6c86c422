//! Sends requests to the server, and says what its refusals mean.
//!
//! See <https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api>.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use base64::Engine;
use nightwheel_core::http::{self, Http};
use parking_lot::Mutex;
use reqwest::blocking::RequestBuilder;
use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::location::GitHubLocation;
use crate::error::Error;

/// The variables that may hold the token, in the order in which they are tried.
pub(crate) const TOKEN_VARIABLES: [&str; 2] = ["GITHUB_TOKEN", "GH_TOKEN"];
const TOKEN_HINT: &str = "set `GITHUB_TOKEN` to a token that may write the repository's contents; \
    in a workflow, that takes `permissions: contents: write`";

const MINUTE: Duration = Duration::from_mins(1);
/// GitHub allows 80 requests a minute that create something. Some are left for other jobs.
const MAX_CREATIONS_PER_MINUTE: usize = 60;
/// The server may give fewer. Gitea gives 50.
const PAGE_SIZE: usize = 100;

pub(super) struct Api {
    pub(super) http: Http,
    /// The repository's URL in the API.
    url: String,
    git_url: String,
    /// What errors call the repository.
    name: String,
    token: Option<String>,
    /// When the last minute's `POST` requests were sent.
    creations: Mutex<VecDeque<Instant>>,
}

/// A response that the caller has to interpret: a success, or a 404, 409 or 422.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) body: String,
    headers: HeaderMap,
}

impl Answer {
    fn header(&self, name: &'static str) -> &str {
        http::header_text(&self.headers, HeaderName::from_static(name))
    }

    /// Whether GitHub itself has answered, and not Gitea or Forgejo.
    pub(super) fn is_from_github(&self) -> bool {
        !self.header("x-github-request-id").is_empty()
    }

    /// Returns the status, and the server's own words.
    pub(super) fn cause(&self) -> String {
        let json: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let details = json["errors"].as_array().into_iter().flatten();
        let details = details.filter_map(|it| it["message"].as_str().or(it["code"].as_str()));
        let words = Vec::from_iter(json["message"].as_str().into_iter().chain(details));
        if words.is_empty() {
            return self.status.to_string();
        }
        format!("{} {}", self.status.as_u16(), words.join(": "))
    }

    /// Returns how long to wait, if this says that a rate limit has been reached.
    fn rate_limit(&self) -> Option<Duration> {
        if ![StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS].contains(&self.status) {
            return None;
        }
        if let Ok(seconds) = self.header("retry-after").parse::<u32>() {
            return Some(Duration::from_secs(seconds.into()));
        }
        if self.header("x-ratelimit-remaining") == "0"
            && let Ok(reset) = self.header("x-ratelimit-reset").parse::<u32>()
        {
            // The reset is by the server's clock.
            let now = chrono::DateTime::parse_from_rfc2822(self.header("date"));
            let now = now.map_or(chrono::Utc::now().timestamp(), |it| it.timestamp());
            let seconds = (i64::from(reset) - now).max(1).unsigned_abs();
            return Some(Duration::from_secs(seconds));
        }
        (self.status == StatusCode::TOO_MANY_REQUESTS || self.body.contains("rate limit"))
            .then_some(MINUTE)
    }
}

impl Api {
    pub(super) fn new(location: &GitHubLocation) -> Result<Self, Error> {
        let tokens = TOKEN_VARIABLES.iter().flat_map(std::env::var);
        let mut tokens = tokens.map(|token| token.trim().to_owned());
        Ok(Self {
            http: Http::new(http::IDLE_TIMEOUT)?,
            url: location.api_url(),
            git_url: location.git_url(),
            name: format!("{}/{}", location.owner, location.repository),
            token: tokens.find(|token| !token.is_empty()),
            creations: Mutex::default(),
        })
    }

    pub(super) fn denied(&self, cause: impl Into<String>) -> Error {
        Error::Denied {
            key: self.name.clone(),
            cause: cause.into(),
            hint: TOKEN_HINT,
        }
    }

    pub(super) fn require_token(&self) -> Result<(), Error> {
        match self.token {
            Some(_) => Ok(()),
            None => Err(self.denied("`GITHUB_TOKEN` is not set")),
        }
    }

    /// Returns the `Authorization` header that git's requests need.
    pub(super) fn git_authorization(&self) -> Option<String> {
        let login = format!("x-access-token:{}", self.token.as_ref()?);
        let encoded = base64::engine::general_purpose::STANDARD.encode(login);
        Some(format!("Basic {encoded}"))
    }

    fn send(&self, request: RequestBuilder) -> Result<Answer, Error> {
        let unreachable = |error: reqwest::Error| {
            if error.is_builder() {
                return self.denied("the token has characters that no token has");
            }
            Error::unreachable(&self.name, http::with_causes(&error.without_url())).transient()
        };
        let response = request.send().map_err(unreachable)?;
        let answer = Answer {
            status: response.status(),
            headers: response.headers().clone(),
            body: response.text().map_err(unreachable)?,
        };
        if let Some(wait) = answer.rate_limit() {
            return Err(Error::throttled(&self.name, answer.cause(), Some(wait)));
        }
        match answer.status.as_u16() {
            200..300 | 404 | 409 | 422 => Ok(answer),
            401 | 403 => Err(self.denied(answer.cause())),
            408 | 500.. => Err(Error::unreachable(&self.name, answer.cause()).transient()),
            _ => Err(self.unexpected(&answer)),
        }
    }

    pub(super) fn unexpected(&self, answer: &Answer) -> Error {
        Error::rejected(&self.name, answer.cause())
    }

    /// Waits until one more request may create something. GitHub may ban a client that keeps running into its limits.
    fn pace(&self) {
        let mut creations = self.creations.lock();
        if creations.len() == MAX_CREATIONS_PER_MINUTE
            && let Some(oldest) = creations.pop_front()
        {
            std::thread::sleep(MINUTE.saturating_sub(oldest.elapsed()));
        }
        creations.push_back(Instant::now());
    }

    /// Sends a request to a URL of the API, with whatever `finish` adds to it.
    pub(super) fn call_url(
        &self,
        method: Method,
        url: &str,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, Error> {
        let creates = method == Method::POST;
        let mut request = self.http.client().request(method, url);
        request = request.header(header::ACCEPT, "application/vnd.github+json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let answer = self.send(finish(request))?;
        if creates && answer.is_from_github() {
            self.pace();
        }
        Ok(answer)
    }

    /// Sends a request with no body. `path` is below the repository's URL.
    pub(super) fn call(&self, method: Method, path: &str) -> Result<Answer, Error> {
        self.call_url(method, &format!("{}{path}", self.url), |request| request)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Answer, Error> {
        self.call_url(Method::POST, &format!("{}{path}", self.url), |request| {
            request
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.to_string())
        })
    }

    /// Parses the body of a success. Any other answer is an error.
    pub(super) fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, Error> {
        if !answer.status.is_success() {
            return Err(self.unexpected(answer));
        }
        serde_json::from_str(&answer.body).map_err(|error| {
            let cause = format!("the answer is not that of GitHub's API: {error}");
            Error::unreachable(&self.name, cause).transient()
        })
    }

    /// Returns `None` for a 404.
    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        let answer = self.call(Method::GET, path)?;
        (answer.status != StatusCode::NOT_FOUND)
            .then(|| self.parse(&answer))
            .transpose()
    }

    /// Returns the description of the repository, which git has shown to exist.
    pub(super) fn repository<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.get("")?.ok_or_else(|| {
            Error::unsuitable(
                format!("{} answered 404", self.url),
                "`store.endpoint` must be the root of the API, which ends in `/api/v3` on GitHub Enterprise Server and in `/api/v1` on Gitea",
            )
        })
    }

    /// Reads every page of a list. One that does not exist is empty.
    pub(super) fn get_all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        for page in 1.. {
            let path = format!("{path}?per_page={PAGE_SIZE}&page={page}");
            let answer = self.call(Method::GET, &path)?;
            if answer.status == StatusCode::NOT_FOUND {
                break;
            }
            all.extend(self.parse::<Vec<T>>(&answer)?);
            if !answer.header("link").contains("rel=\"next\"") {
                break;
            }
        }
        Ok(all)
    }

    /// Deleting what does not exist succeeds.
    pub(super) fn delete(&self, path: &str) -> Result<(), Error> {
        let answer = self.call(Method::DELETE, path)?;
        if answer.status.is_success() || answer.status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(self.unexpected(&answer))
    }

    /// Returns the refs whose names start with `prefix`, each with the id that it points at.
    ///
    /// This is git's own request (`ls-refs` in gitprotocol-v2), which no limit of the API counts. It takes one round trip, and `git ls-remote` several.
    pub(super) fn refs(&self, prefix: &str) -> Result<BTreeMap<String, String>, Error> {
        let packet = |line: &str| format!("{:04x}{line}\n", line.len() + 5);
        let (command, argument) = (
            packet("command=ls-refs"),
            packet(&format!("ref-prefix {prefix}")),
        );
        let url = format!("{}/git-upload-pack", self.git_url);
        let mut request = (self.http.client().post(url))
            .header("git-protocol", "version=2")
            .header(
                header::CONTENT_TYPE,
                "application/x-git-upload-pack-request",
            )
            .body(format!("{command}0001{argument}0000"));
        if let Some(authorization) = self.git_authorization() {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let answer = self.send(request)?;
        if !answer.status.is_success() {
            return Err(Error::unsuitable(
                format!(
                    "there is no repository at {}, or the token may not see it",
                    self.git_url
                ),
                "correct `store.url` and `store.endpoint`, or give `GITHUB_TOKEN` access to it",
            ));
        }
        // Each line is a packet: four digits of length, an id, a space and a name. The last packet is `0000`.
        let Some(lines) = answer.body.strip_suffix("0000") else {
            return Err(Error::unreachable(&self.name, "the answer is not git's").transient());
        };
        let refs = lines
            .lines()
            .filter_map(|line| line.get(4..)?.split_once(' '));
        let refs = refs.filter(|(_, name)| name.starts_with(prefix));
        Ok(refs
            .map(|(id, name)| (name.to_owned(), id.to_owned()))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_after(status: u16, headers: &[(&'static str, &str)], body: &str) -> Option<u64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        let answer = Answer {
            status: status.try_into().unwrap(),
            headers: headers.collect(),
            body: body.into(),
        };
        answer.rate_limit().map(|wait| wait.as_secs())
    }

    #[test]
    fn a_rate_limit_is_waited_for_as_github_advises() {
        let used_up = [
            ("date", "Mon, 04 Jan 2027 00:00:00 GMT"),
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "1799022600"),
        ];
        assert_eq!(wait_after(403, &used_up, ""), Some(1800));
        assert_eq!(wait_after(200, &used_up, ""), None);
        assert_eq!(wait_after(429, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(
            wait_after(403, &[], "You have exceeded a secondary rate limit"),
            Some(60)
        );
        assert_eq!(
            wait_after(403, &[], "Resource not accessible by integration"),
            None
        );
    }
}
