//! The HTTP client for both services. It finds the credentials that their own tools would, signs each
//! request, and turns each response that is not a success into a [`Refusal`].

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use http_body_util::BodyExt;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue};
use hyper::{Method, StatusCode};
use md5::{Digest, Md5};
use object_store::azure::{
    AzureAuthorizer, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ClientOptions, RetryConfig};

use super::federation::{Federated, Federation, variable};
use super::provider::{CHECKSUM, Provider, azure_account};
use crate::bucket::BucketLocation;
use crate::bucket::runtime::CONNECT_TIMEOUT;

/// The wait for a response includes the time that it takes to send a part.
const READ_TIMEOUT: Duration = Duration::from_mins(3);

/// What `object_store` is used for.
pub(super) trait Library: PaginatedListStore + MultipartStore {}

impl<T: PaginatedListStore + MultipartStore> Library for T {}

#[derive(Clone)]
pub(super) struct Clients {
    /// Adds a checksum and the credentials to each request.
    pub(super) http: HttpClient,
    /// Sends its requests through `http`.
    pub(super) library: Arc<dyn Library>,
    pub(super) credentials: Credentials,
}

/// Gives `object_store` a client that exists already.
#[derive(Debug)]
struct Existing(HttpClient);

impl HttpConnector for Existing {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// Sends no request yet. Each builder is used twice: for its credentials, and for a store that leaves the signing to [`Signing`].
pub(super) fn connect(
    provider: Provider,
    location: &BucketLocation,
    service_url: &str,
) -> object_store::Result<Clients> {
    let options = ClientOptions::new()
        .with_allow_http(service_url.starts_with("http:"))
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_timeout_disabled()
        .with_read_timeout(READ_TIMEOUT);
    let inner = ReqwestConnector::default().connect(&options)?;
    let signing = |credentials: &Credentials| {
        HttpClient::new(Signing {
            inner,
            credentials: credentials.clone(),
        })
    };
    // A failure to fetch a token is final for the store, so the library retries that and nothing else.
    let retries = |max_retries| RetryConfig {
        max_retries,
        ..RetryConfig::default()
    };

    match provider {
        Provider::Google => {
            let mut builder = GoogleCloudStorageBuilder::from_env()
                .with_bucket_name(&location.bucket)
                .with_base_url(service_url)
                .with_retry(retries(3));
            let federation =
                Federation::of_google().map_err(|reason| object_store::Error::Generic {
                    store: "sign-in",
                    source: reason.into(),
                })?;
            if let Some(federation) = federation {
                builder = builder.with_credentials(Federated::new(federation, |bearer| {
                    GcpCredential { bearer }
                }));
            }
            let credentials = Credentials::Google(builder.clone().build()?.credentials().clone());
            let http = signing(&credentials);
            let library = builder
                .with_retry(retries(0))
                .with_skip_signature(true)
                .with_http_connector(Existing(http.clone()))
                .build()?;
            Ok(Clients {
                http,
                library: Arc::new(library),
                credentials,
            })
        }
        Provider::Azure => {
            let account = azure_account(location).unwrap_or_default();
            let mut builder = MicrosoftAzureBuilder::from_env()
                .with_account(&account)
                .with_container_name(&location.bucket)
                .with_endpoint(service_url.to_owned())
                .with_retry(retries(3));
            // This is the name that `az` uses.
            if let Some(key) = variable("AZURE_STORAGE_KEY") {
                builder = builder.with_access_key(key);
            }
            if let Some(federation) = Federation::of_azure() {
                builder = builder
                    .with_credentials(Federated::new(federation, AzureCredential::BearerToken));
            }
            let credentials = Credentials::Azure {
                provider: builder.clone().build()?.credentials().clone(),
                account,
            };
            let http = signing(&credentials);
            let library = builder
                .with_retry(retries(0))
                .with_skip_signature(true)
                .with_http_connector(Existing(http.clone()))
                .build()?;
            Ok(Clients {
                http,
                library: Arc::new(library),
                credentials,
            })
        }
    }
}

pub(super) fn checksum(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(Md5::digest(bytes))
}

#[derive(Debug, Clone)]
pub(super) enum Credentials {
    Google(GcpCredentialProvider),
    Azure {
        provider: AzureCredentialProvider,
        account: String,
    },
}

/// The request was not sent, because there are no credentials for it.
#[derive(Debug, thiserror::Error)]
#[error("no credentials were found: {0}")]
pub(super) struct NoCredentials(String);

impl Credentials {
    async fn authorize(
        &self,
        request: &mut HttpRequest,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        match self {
            Self::Google(provider) => {
                let mut value = HeaderValue::try_from(format!(
                    "Bearer {}",
                    provider.get_credential().await?.bearer
                ))?;
                value.set_sensitive(true);
                request.headers_mut().insert(AUTHORIZATION, value);
            }
            Self::Azure { provider, account } => {
                AzureAuthorizer::new(&*provider.get_credential().await?, account)
                    .try_authorize(request)?;
            }
        }
        Ok(())
    }
}

/// Gives every request its checksum and its credentials. Azure signs the checksum too, so this does both.
#[derive(Debug)]
struct Signing {
    inner: HttpClient,
    credentials: Credentials,
}

#[async_trait::async_trait]
impl HttpService for Signing {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == Method::PUT {
            let body = request.body().clone().collect().await?.to_bytes();
            let headers = request.headers_mut();
            headers.insert(CONTENT_LENGTH, body.len().into());
            if !body.is_empty() {
                let value = checksum(&body)
                    .try_into()
                    .expect("base64 is valid in a header");
                headers.entry(CHECKSUM).or_insert(value);
            }
        }
        if let Err(error) = self.credentials.authorize(&mut request).await {
            return Err(HttpError::new(
                HttpErrorKind::InvalidRequest,
                NoCredentials(error.to_string()),
            ));
        }
        let response = self.inner.execute(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        // The library would give the status of a listing or a part only in the text of its error.
        Err(HttpError::new(
            HttpErrorKind::Unknown,
            Refusal::of(response).await,
        ))
    }
}

/// A response that is not a success.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{} {code}", status.as_u16())]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    /// The service's own word for it, such as `BlobAlreadyExists`. It may be empty.
    pub(super) code: String,
}

const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

impl Refusal {
    async fn of(response: HttpResponse) -> Self {
        let (parts, body) = response.into_parts();
        let body = body.bytes().await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let in_body = body
            .split_once("<Code>")
            .and_then(|(_, rest)| rest.split('<').next());
        let in_header = parts
            .headers
            .get("x-ms-error-code")
            .and_then(|value| value.to_str().ok());
        Self {
            status: parts.status,
            code: in_header.or(in_body).unwrap_or_default().to_owned(),
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && !NO_BUCKET.contains(&self.code.as_str())
    }

    /// Azure answers 409 to whoever loses the race to create an object.
    pub(super) fn is_failed_condition(&self) -> bool {
        self.status == StatusCode::PRECONDITION_FAILED || self.code == "BlobAlreadyExists"
    }

    pub(super) fn is_bad_checksum(&self) -> bool {
        ["BadDigest", "Md5Mismatch"].contains(&self.code.as_str())
    }
}
