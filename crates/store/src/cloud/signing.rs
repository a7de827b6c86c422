//! Gives every request its checksum and its credentials. Azure signs the checksum too, so this does both.

use base64::Engine;
use http_body_util::BodyExt;
use hyper::Method;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue};
use md5::{Digest, Md5};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::gcp::GcpCredentialProvider;

/// Both services refuse a body that does not match this header.
pub(super) const CHECKSUM: &str = "content-md5";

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

#[derive(Debug)]
pub(super) struct Signing {
    pub(super) inner: HttpClient,
    pub(super) credentials: Credentials,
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
        self.inner.execute(request).await
    }
}
