//! Configures the AWS SDK's client.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    RequestChecksumCalculation, ResponseChecksumValidation, RuntimeComponents, SharedHttpClient,
    StalledStreamProtectionConfig,
};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};

use super::bucket::Bucket;
use super::idle::ReportProgress;
use super::location::S3Location;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Returns a client for the bucket. The AWS variables and profile fill in what `location` leaves open.
pub(super) async fn connect(location: &S3Location) -> io::Result<Bucket> {
    let shared = load_shared_config(location).await?;
    let endpoint = location
        .endpoint
        .clone()
        .or_else(|| std::env::var("AWS_ENDPOINT_URL_S3").ok())
        .or_else(|| shared.endpoint_url().map(str::to_owned));
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .build();
    let mut config = aws_sdk_s3::config::Builder::from(&shared)
        .force_path_style(location.path_style.unwrap_or(endpoint.is_some()))
        // Checksums go in plain headers: some servers store the SDK's trailers as part of the body.
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
        // The modules `idle` and `retry` replace the SDK's stall protection and retries.
        .interceptor(ReportProgress)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts);
    if let Some(endpoint) = &endpoint {
        config = config.endpoint_url(endpoint);
    }
    let resolved = S3Location {
        endpoint,
        region: shared.region().map(ToString::to_string),
        ..location.clone()
    };
    Ok(Bucket::new(Client::from_conf(config.build()), resolved))
}

/// Returns the SDK's usual client, which also trusts the certificates in the file at `path`.
fn client_trusting(path: OsString) -> io::Result<SharedHttpClient> {
    let pem = fs_err::read(path)
        .map_err(|error| io::Error::other(format!("`AWS_CA_BUNDLE` cannot be read: {error}")))?;
    // The SDK would panic on a certificate that does not parse.
    if !reqwest::Certificate::from_pem_bundle(&pem).is_ok_and(|all| {
        !all.is_empty()
            && reqwest::Client::builder()
                .tls_certs_only(all)
                .build()
                .is_ok()
    }) {
        return Err(io::Error::other(
            "`AWS_CA_BUNDLE` is not a file of certificates in PEM form",
        ));
    }
    let trusted = TrustStore::default().with_pem_certificate(pem);
    let context = TlsContext::builder()
        .with_trust_store(trusted)
        .build()
        .map_err(io::Error::other)?;
    Ok(
        aws_smithy_http_client::Builder::new().build_with_connector_fn(
            move |settings, components| {
                let mut builder = Connector::builder()
                    .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                    .tls_context(context.clone())
                    .proxy_config(ProxyConfig::from_env());
                builder.set_connector_settings(settings.cloned());
                builder.set_sleep_impl(components.and_then(RuntimeComponents::sleep_impl));
                builder.build()
            },
        ),
    )
}

async fn load_shared_config(location: &S3Location) -> io::Result<SdkConfig> {
    // The default chain would ask the instance metadata service, which can take seconds.
    let region = RegionProviderChain::first_try(location.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region);
    if let Some(credentials) = &location.credentials {
        loader = loader.credentials_provider(credentials.clone());
    }
    // The AWS tools read this variable, and the SDK does not.
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        loader = loader.http_client(client_trusting(path)?);
    }
    Ok(loader.load().await)
}
