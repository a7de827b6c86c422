//! Configures the AWS SDK's client.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig,
};

use super::bucket::Bucket;
use super::idle::ReportProgress;
use super::location::S3Location;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Returns a client for the bucket. The AWS variables and profile fill in what `location` leaves open.
pub(super) async fn connect(location: &S3Location) -> Bucket {
    let shared = load_shared_config(location).await;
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
    Bucket::new(Client::from_conf(config.build()), resolved)
}

async fn load_shared_config(location: &S3Location) -> SdkConfig {
    // The default chain would ask the instance metadata service, which can take seconds.
    let region = RegionProviderChain::first_try(location.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region);
    if let Some(credentials) = &location.credentials {
        loader = loader.credentials_provider(credentials.clone());
    }
    loader.load().await
}
