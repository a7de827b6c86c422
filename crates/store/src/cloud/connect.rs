//! Sets up the clients, with the credentials that each service's own tools would find.

use std::sync::Arc;
use std::time::Duration;

use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use super::location::{CloudLocation, Provider};
use super::signing::{Credentials, Signing};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The wait for a response includes the time that it takes to send a part.
const READ_TIMEOUT: Duration = Duration::from_mins(3);

pub(super) struct Clients {
    /// Adds a checksum and the credentials to each request.
    pub(super) http: HttpClient,
    /// Sends its requests through `http`.
    pub(super) library: Arc<dyn ObjectStore>,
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
    location: &CloudLocation,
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
    // The retry layer tries the whole operation again.
    let retry = RetryConfig {
        max_retries: 3,
        ..RetryConfig::default()
    };

    match location.provider {
        Provider::Google => {
            let builder = GoogleCloudStorageBuilder::from_env()
                .with_bucket_name(&location.bucket)
                .with_base_url(service_url)
                .with_retry(retry);
            let credentials = Credentials::Google(builder.clone().build()?.credentials().clone());
            let http = signing(&credentials);
            let library = builder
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
            let account = location.azure_account().unwrap_or_default();
            let mut builder = MicrosoftAzureBuilder::from_env()
                .with_account(&account)
                .with_container_name(&location.bucket)
                .with_endpoint(service_url.to_owned())
                .with_retry(retry);
            // This is the name that `az` uses.
            if let Ok(key) = std::env::var("AZURE_STORAGE_KEY") {
                builder = builder.with_access_key(key);
            }
            let credentials = Credentials::Azure {
                provider: builder.clone().build()?.credentials().clone(),
                account,
            };
            let http = signing(&credentials);
            let library = builder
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
