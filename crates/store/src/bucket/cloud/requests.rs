//! The client for a bucket on Google Cloud or Azure, and its requests for single objects.
//!
//! `object_store`'s own calls for them have no checksum, no conditional copy and no key that ends in `/`.

use std::collections::HashSet;
use std::error::Error as StdError;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, Request, StatusCode};
use nightwheel_core::Key;
use nightwheel_core::http::with_causes;
use object_store::azure::AzureCredential;
use object_store::client::HttpResponse;
use parking_lot::Mutex;

use super::client::{Clients, Credentials, NoCredentials, Refusal};
use super::provider::{Headers, Provider, text};
use crate::bucket::BucketLocation;
use crate::bucket::runtime::wait;
use crate::bucket::upload::PartBuffers;
use crate::error::{CANCELLED, Error};
use crate::retry::Retry;
use crate::store::{Condition, ETag, Store, Written};

const COPY_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A store on Google Cloud or Azure. Clones share their connections.
#[derive(Clone)]
pub(crate) struct CloudStore {
    pub(super) provider: Provider,
    pub(super) location: Arc<BucketLocation>,
    pub(super) service_url: String,
    pub(super) clients: Clients,
    /// For the steps of an operation that takes several requests.
    pub(super) retry: Retry,
    pub(super) buffers: Arc<PartBuffers>,
    /// The keys whose last write was throttled.
    pub(super) throttled: Arc<Mutex<HashSet<Key>>>,
}

/// What the service said, if it was reached. The caller may know what a refusal means.
pub(super) type Answer<T = HttpResponse> = Result<T, Refusal>;

pub(super) fn denied(provider: Provider, key: impl Display, cause: impl Display) -> Error {
    Error::Denied {
        key: key.to_string(),
        cause: cause.to_string(),
        hint: provider.credentials_hint(),
    }
}

impl CloudStore {
    /// Waits for a request about `key`, which may be one of `object_store`'s.
    pub(super) fn ask<T, E: StdError + 'static>(
        &self,
        key: impl Display,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<Answer<T>, Error> {
        let error = match wait(&self.retry.cancel, &key, request)? {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error,
        };
        let first: &(dyn StdError + 'static) = &error;
        for cause in std::iter::successors(Some(first), |cause| (*cause).source()) {
            if let Some(refusal) = cause.downcast_ref::<Refusal>() {
                return Ok(Err(refusal.clone()));
            }
            if cause.is::<NoCredentials>() {
                return Err(denied(self.provider, key, cause));
            }
        }
        Err(Error::unreachable(key, with_causes(&error)).transient())
    }

    /// Like [`Self::ask`], where every refusal is an error.
    pub(super) fn require<T, E: StdError + 'static>(
        &self,
        key: impl Display,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        self.ask(&key, request)?
            .map_err(|refusal| self.refused(key, &refusal))
    }

    pub(super) fn refused(&self, key: impl Display, refusal: &Refusal) -> Error {
        match refusal.status.as_u16() {
            404 if !refusal.is_absent() => Error::NoBucket {
                bucket: self.location.bucket.clone(),
            },
            401 | 403 => denied(self.provider, key, refusal),
            400 if refusal.is_bad_checksum() => Error::unreachable(key, refusal).transient(),
            429 => Error::throttled(key, refusal, None),
            // A 404 or 412 that no condition explains may come from a gateway.
            404 | 408 | 409 | 412 | 500 | 502.. => Error::unreachable(key, refusal).transient(),
            _ => Error::rejected(key, refusal),
        }
    }

    fn url(&self, key: &Key) -> String {
        format!(
            "{}/{}",
            self.service_url,
            self.location.encoded_path(key.as_str())
        )
    }

    pub(super) fn send(
        &self,
        method: Method,
        key: &Key,
        query: &str,
        headers: Headers,
        body: Bytes,
    ) -> Result<Answer, Error> {
        let mut request = Request::builder().method(method).uri(self.url(key) + query);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let request = request
            .body(body.into())
            .map_err(|error| Error::rejected(key, error))?;
        self.ask(key, self.clients.http.execute(request))
    }

    /// Sends a request with no headers and no body. Returns `None` if there is no such object.
    pub(super) fn send_plain(
        &self,
        method: Method,
        key: &Key,
    ) -> Result<Option<HttpResponse>, Error> {
        match self.send(method, key, "", Vec::new(), Bytes::new())? {
            Ok(response) => Ok(Some(response)),
            Err(refusal) if refusal.is_absent() => Ok(None),
            Err(refusal) => Err(self.refused(key, &refusal)),
        }
    }

    /// A success that states no version did not come from the service.
    pub(super) fn version(&self, key: &Key, response: &HttpResponse) -> Result<ETag, Error> {
        let name = self.provider.version_header();
        match text(response.headers(), name) {
            "" => {
                let cause = format!("the answer has no `{name}`, so a gateway may have sent it");
                Err(Error::unreachable(key, cause).transient())
            }
            version => Ok(ETag(version.to_owned())),
        }
    }

    /// `headers` may hold a checksum, which then takes the place of the true one.
    pub(super) fn send_put(
        &self,
        key: &Key,
        bytes: Bytes,
        content_type: &str,
        mut headers: Headers,
    ) -> Result<Answer, Error> {
        headers.extend(self.provider.properties(key, content_type));
        if self.provider == Provider::Azure {
            headers.push(("x-ms-blob-type", "BlockBlob".into()));
        }
        self.send(Method::PUT, key, "", headers, bytes)
    }

    pub(super) fn put_object(
        &self,
        key: &Key,
        bytes: Bytes,
        content_type: &str,
        condition: &Condition,
    ) -> Result<Written, Error> {
        // A write that fails its condition still uses up the name's one write a second, and a read does not.
        if self.throttled.lock().remove(key) && !condition.holds(|| self.head(key))? {
            return Ok(Written::Conflict);
        }
        let header = self.provider.condition(condition);
        match self.send_put(key, bytes, content_type, Vec::from_iter(header))? {
            Ok(response) => self.version(key, &response).map(|_| Written::Done),
            Err(refusal) if refusal.is_absent() && matches!(condition, Condition::Unchanged(_)) => {
                Ok(Written::Conflict)
            }
            Err(refusal) if refusal.is_failed_condition() && *condition != Condition::Always => {
                Ok(Written::Conflict)
            }
            Err(refusal) => {
                if refusal.status == StatusCode::TOO_MANY_REQUESTS {
                    self.throttled.lock().insert(key.clone());
                }
                Err(self.refused(key, &refusal))
            }
        }
    }

    pub(super) fn copy_object(
        &self,
        from: &Key,
        to: &Key,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let mut headers = Vec::from_iter(self.provider.condition(condition));
        match self.provider {
            Provider::Google => {
                headers.extend([
                    (
                        "x-goog-copy-source",
                        self.location.encoded_path(from.as_str()),
                    ),
                    ("x-goog-metadata-directive", "REPLACE".into()),
                ]);
                headers.extend(self.provider.properties(to, to.content_type()));
            }
            Provider::Azure => headers.push(("x-ms-copy-source", self.azure_source(from)?)),
        }
        match self.send(Method::PUT, to, "", headers, Bytes::new())? {
            Ok(response) if self.provider == Provider::Azure => {
                self.finish_azure_copy(to, response)
            }
            Ok(response) => self.version(to, &response).map(|_| Written::Done),
            Err(refusal)
                if refusal.is_absent() && self.send_plain(Method::HEAD, from)?.is_none() =>
            {
                Err(Error::missing(from))
            }
            Err(refusal)
                if (refusal.is_absent() || refusal.is_failed_condition())
                    && *condition != Condition::Always =>
            {
                Ok(Written::Conflict)
            }
            Err(refusal) => Err(self.refused(to, &refusal)),
        }
    }

    /// A shared access signature covers only the URL that has it.
    ///
    /// Azure forgets that URL when the copy's properties are set. A server that does not, such as Azurite, shows it to every reader, and `verify` then fails.
    fn azure_source(&self, key: &Key) -> Result<String, Error> {
        let url = self.url(key);
        if let Credentials::Azure { provider, .. } = &self.clients.credentials
            && let AzureCredential::SASToken(pairs) =
                &*wait(&self.retry.cancel, key, provider.get_credential())?
                    .map_err(|error| denied(self.provider, key, error))?
        {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(pairs)
                .finish();
            return Ok(format!("{url}?{query}"));
        }
        Ok(url)
    }

    /// Azure may finish a copy later, and gives it the source's headers, which would let caches keep it for ever.
    /// Each step is retried on its own, because the copy's condition no longer holds.
    fn finish_azure_copy(&self, key: &Key, mut response: HttpResponse) -> Result<Written, Error> {
        while text(response.headers(), "x-ms-copy-status") == "pending" {
            if !self.retry.cancel.wait(COPY_POLL_INTERVAL) {
                return Err(Error::unreachable(key, CANCELLED));
            }
            match self.retry.run(|| self.send_plain(Method::HEAD, key))? {
                Some(head) => response = head,
                None => return Ok(Written::Conflict),
            }
        }
        if let status @ ("failed" | "aborted") = text(response.headers(), "x-ms-copy-status") {
            return Err(Error::damaged(key, format!("the copy has {status}")));
        }
        self.retry.run(|| {
            let headers = Provider::Azure.properties(key, key.content_type());
            match self.send(Method::PUT, key, "?comp=properties", headers, Bytes::new())? {
                Ok(_) => Ok(Written::Done),
                Err(refusal) if refusal.is_absent() => Ok(Written::Conflict),
                Err(refusal) => Err(self.refused(key, &refusal)),
            }
        })
    }
}
