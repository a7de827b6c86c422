//! The requests for single objects. None of them retries.

use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, Method, Request, StatusCode};
use nightwheel_core::Key;
use object_store::azure::AzureCredential;
use object_store::client::{HttpResponse, HttpResponseBody};

use super::connect::Clients;
use super::dialect::Headers;
use super::failure::Refusal;
use super::location::{CloudLocation, Provider};
use super::signing::{Credentials, checksum};
use crate::{Condition, ETag, Error, Head, Written};

const COPY_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Objects {
    pub(super) location: CloudLocation,
    pub(super) service_url: String,
    pub(super) clients: Clients,
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

impl Objects {
    /// Returns `BUCKET/PREFIX/KEY`, percent-encoded.
    fn path(&self, key: &Key) -> String {
        let full = format!("{}{key}", self.location.prefix);
        format!(
            "{}/{}",
            self.location.bucket,
            full.parse().map_or(full, |key: Key| key.encoded())
        )
    }

    pub(super) fn url(&self, key: &Key) -> String {
        format!("{}/{}", self.service_url, self.path(key))
    }

    async fn send(
        &self,
        method: Method,
        key: &Key,
        query: &str,
        headers: Headers,
        body: Bytes,
    ) -> Result<Result<HttpResponse, Refusal>, Error> {
        let mut request = Request::builder().method(method).uri(self.url(key) + query);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let request = request.body(body.into()).map_err(|error| Error::Rejected {
            key: key.to_string(),
            cause: error.to_string(),
        })?;
        match self.clients.http.execute(request).await {
            Ok(response) if response.status().is_success() => Ok(Ok(response)),
            Ok(response) => Ok(Err(Refusal::of(response).await)),
            Err(error) => Err(self.location.failed(key.as_str(), &error)),
        }
    }

    /// A success that states no version did not come from the service.
    fn version(&self, key: &Key, response: &HttpResponse) -> Result<ETag, Error> {
        let name = self.location.provider.version_header();
        match text(response.headers(), name) {
            "" => Err(Error::Unreachable {
                key: key.to_string(),
                cause: format!("the answer has no `{name}`, so a gateway may have sent it"),
            }),
            version => Ok(ETag(version.to_owned())),
        }
    }

    async fn read(&self, method: Method, key: &Key) -> Result<Option<HttpResponse>, Error> {
        match self.send(method, key, "", Vec::new(), Bytes::new()).await? {
            Ok(response) => Ok(Some(response)),
            Err(refusal) if refusal.is_absent() => Ok(None),
            Err(refusal) => Err(self.location.refused(key.as_str(), &refusal)),
        }
    }

    pub(super) async fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let Some(response) = self.read(Method::HEAD, key).await? else {
            return Ok(None);
        };
        let header = |name| text(response.headers(), name).to_owned();
        Ok(Some(Head {
            tag: self.version(key, &response)?,
            size: header("content-length")
                .parse()
                .map_err(|error| self.location.failed(key.as_str(), &error))?,
            headers: Some((header("content-type"), header("cache-control"))),
        }))
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let Some(response) = self.read(Method::GET, key).await? else {
            return Ok(None);
        };
        let version = self.version(key, &response)?;
        let stated = self.location.provider.stated_checksum(response.headers());
        let bytes = response
            .into_body()
            .bytes()
            .await
            .map_err(|error| self.location.failed(key.as_str(), &error))?;
        if stated.is_some_and(|stated| stated != checksum(&bytes)) {
            return Err(Error::Unreachable {
                key: key.to_string(),
                cause: "its bytes do not match their checksum".into(),
            });
        }
        Ok(Some((bytes.into(), version)))
    }

    pub(super) async fn open(
        &self,
        key: &Key,
        offset: u64,
    ) -> Result<Option<HttpResponseBody>, Error> {
        let range = (offset > 0).then(|| ("range", format!("bytes={offset}-")));
        match self
            .send(Method::GET, key, "", Vec::from_iter(range), Bytes::new())
            .await?
        {
            Ok(response) => self
                .version(key, &response)
                .map(|_| Some(response.into_body())),
            Err(refusal) if refusal.is_absent() => Ok(None),
            Err(refusal) if refusal.status == StatusCode::RANGE_NOT_SATISFIABLE => {
                Ok(Some(Bytes::new().into()))
            }
            Err(refusal) => Err(self.location.refused(key.as_str(), &refusal)),
        }
    }

    /// `headers` may hold a checksum, which then takes the place of the true one.
    pub(super) async fn send_put(
        &self,
        key: &Key,
        bytes: Bytes,
        mut headers: Headers,
    ) -> Result<Result<HttpResponse, Refusal>, Error> {
        let provider = self.location.provider;
        headers.extend(provider.properties(key));
        headers
            .extend((provider == Provider::Azure).then(|| ("x-ms-blob-type", "BlockBlob".into())));
        self.send(Method::PUT, key, "", headers, bytes).await
    }

    pub(super) async fn put(
        &self,
        key: &Key,
        bytes: Bytes,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let header = self.location.provider.condition(condition);
        match self.send_put(key, bytes, Vec::from_iter(header)).await? {
            Ok(response) => self.version(key, &response).map(|_| Written::Done),
            Err(refusal) if refusal.is_absent() && matches!(condition, Condition::Unchanged(_)) => {
                Ok(Written::Conflict)
            }
            Err(refusal) if refusal.is_failed_condition() && *condition != Condition::Always => {
                Ok(Written::Conflict)
            }
            Err(refusal) => Err(self.location.refused(key.as_str(), &refusal)),
        }
    }

    pub(super) async fn delete(&self, key: &Key) -> Result<(), Error> {
        self.read(Method::DELETE, key).await.map(drop)
    }

    pub(super) async fn copy(
        &self,
        from: &Key,
        to: &Key,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let provider = self.location.provider;
        let mut headers = Vec::from_iter(provider.condition(condition));
        match provider {
            Provider::Google => {
                headers.extend([
                    ("x-goog-copy-source", self.path(from)),
                    ("x-goog-metadata-directive", "REPLACE".into()),
                ]);
                headers.extend(provider.properties(to));
            }
            Provider::Azure => headers.push(("x-ms-copy-source", self.azure_source(from).await?)),
        }
        match self
            .send(Method::PUT, to, "", headers, Bytes::new())
            .await?
        {
            Ok(response) if provider == Provider::Azure => {
                self.finish_azure_copy(to, response).await
            }
            Ok(response) => self.version(to, &response).map(|_| Written::Done),
            Err(refusal) if refusal.is_absent() && self.head(from).await?.is_none() => {
                Err(Error::missing(from))
            }
            Err(refusal)
                if (refusal.is_absent() || refusal.is_failed_condition())
                    && *condition != Condition::Always =>
            {
                Ok(Written::Conflict)
            }
            Err(refusal) => Err(self.location.refused(to.as_str(), &refusal)),
        }
    }

    /// A shared access signature covers only the URL that has it.
    async fn azure_source(&self, key: &Key) -> Result<String, Error> {
        let url = self.url(key);
        if let Credentials::Azure { provider, .. } = &self.clients.credentials
            && let AzureCredential::SASToken(pairs) = &*provider
                .get_credential()
                .await
                .map_err(|error| self.location.denied(key.as_str(), error))?
        {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(pairs)
                .finish();
            return Ok(format!("{url}?{query}"));
        }
        Ok(url)
    }

    /// Azure may finish a copy later, and gives it the source's headers, which would let caches keep it for ever.
    async fn finish_azure_copy(
        &self,
        key: &Key,
        mut response: HttpResponse,
    ) -> Result<Written, Error> {
        while text(response.headers(), "x-ms-copy-status") == "pending" {
            tokio::time::sleep(COPY_POLL_INTERVAL).await;
            match self.read(Method::HEAD, key).await? {
                Some(head) => response = head,
                None => return Ok(Written::Conflict),
            }
        }
        if let status @ ("failed" | "aborted") = text(response.headers(), "x-ms-copy-status") {
            return Err(Error::Damaged {
                key: key.to_string(),
                cause: format!("the copy has {status}"),
            });
        }
        match self
            .send(
                Method::PUT,
                key,
                "?comp=properties",
                Provider::Azure.properties(key),
                Bytes::new(),
            )
            .await?
        {
            Ok(_) => Ok(Written::Done),
            Err(refusal) if refusal.is_absent() => Ok(Written::Conflict),
            Err(refusal) => Err(self.location.refused(key.as_str(), &refusal)),
        }
    }
}
