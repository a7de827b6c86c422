//! Configures the AWS SDK's client, and knows which variables may hold credentials, so that steps do not get them.

use std::ffi::OsString;
use std::io;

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
use url::Url;

use super::body::ReportProgress;
use crate::bucket::runtime::CONNECT_TIMEOUT;
use crate::bucket::{BucketLocation, ServerSettings};

/// Returns a client, and the settings with the endpoint and the region that it really uses. The AWS
/// variables and profile fill in what `server` leaves open.
pub(super) async fn connect(server: &ServerSettings) -> io::Result<(Client, ServerSettings)> {
    let shared = load_shared_config(server).await?;
    let endpoint = server
        .endpoint
        .clone()
        .or_else(|| std::env::var("AWS_ENDPOINT_URL_S3").ok())
        .or_else(|| shared.endpoint_url().map(str::to_owned));
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .build();
    let mut config = aws_sdk_s3::config::Builder::from(&shared)
        .force_path_style(server.path_style.unwrap_or(endpoint.is_some()))
        // Checksums go in plain headers: some servers store the SDK's trailers as part of the body.
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
        // `ReportProgress` replaces the SDK's stall protection. Its retries would not cover a body that breaks off or fails its checksum.
        .interceptor(ReportProgress)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts);
    if let Some(endpoint) = &endpoint {
        config = config.endpoint_url(endpoint);
    }
    let resolved = ServerSettings {
        endpoint,
        region: shared.region().map(ToString::to_string),
        ..server.clone()
    };
    Ok((Client::from_conf(config.build()), resolved))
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

async fn load_shared_config(server: &ServerSettings) -> io::Result<SdkConfig> {
    // The default chain would ask the instance metadata service, which can take seconds.
    let region = RegionProviderChain::first_try(server.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region);
    if let Some(credentials) = &server.credentials {
        loader = loader.credentials_provider(credentials.clone());
    }
    // The AWS tools read this variable, and the SDK does not.
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        loader = loader.http_client(client_trusting(path)?);
    }
    Ok(loader.load().await)
}

/// A service that speaks S3's protocol, and whose own tools read credentials for the same bucket.
struct Vendor {
    /// The domain of its endpoints.
    domain: &'static str,
    /// How the names of its tools' variables start.
    prefixes: &'static [&'static str],
}

const VENDORS: [Vendor; 7] = [
    Vendor {
        domain: "googleapis.com",
        prefixes: &[
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CREDENTIALS",
            "GOOGLE_GHA_CREDS",
            "GOOGLE_OAUTH_",
            "GOOGLE_SERVICE_ACCOUNT",
            "CLOUDSDK_AUTH_",
        ],
    },
    Vendor {
        domain: "cloudflarestorage.com",
        prefixes: &["CLOUDFLARE_API_", "CF_API_", "R2_"],
    },
    Vendor {
        domain: "aliyuncs.com",
        prefixes: &[
            "ALIBABA_CLOUD_",
            "ALICLOUD_",
            "ALIYUN_",
            "OSS_ACCESS_KEY",
            "OSS_SESSION_TOKEN",
        ],
    },
    Vendor {
        domain: "bcebos.com",
        prefixes: &["BCE_", "BOS_", "BAIDUCLOUD_"],
    },
    Vendor {
        domain: "backblazeb2.com",
        prefixes: &["B2_"],
    },
    Vendor {
        domain: "digitaloceanspaces.com",
        prefixes: &["DIGITALOCEAN_", "SPACES_"],
    },
    Vendor {
        domain: "myqcloud.com",
        prefixes: &["TENCENTCLOUD_", "COS_SECRET_"],
    },
];

/// MinIO is self-hosted, so any custom endpoint may be one.
const MINIO_PREFIXES: [&str; 4] = [
    "MINIO_ROOT_",
    "MINIO_ACCESS_KEY",
    "MINIO_SECRET_KEY",
    "MC_HOST_",
];

/// Returns the prefixes for a bucket at the `configured` endpoint, or else at the one that the
/// environment names.
pub(super) fn credential_prefixes(configured: Option<&str>) -> Vec<&'static str> {
    let from_environment = std::env::var_os("AWS_ENDPOINT_URL_S3")
        .or_else(|| std::env::var_os("AWS_ENDPOINT_URL"))
        .map(|endpoint| endpoint.to_string_lossy().into_owned());
    prefixes_at(configured.or(from_environment.as_deref()))
}

/// With no `endpoint`, the bucket is on AWS itself.
fn prefixes_at(endpoint: Option<&str>) -> Vec<&'static str> {
    let mut prefixes = vec!["AWS_"];
    let Some(endpoint) = endpoint else {
        return prefixes;
    };
    prefixes.extend(MINIO_PREFIXES);
    for vendor in VENDORS {
        if endpoint.contains(vendor.domain) {
            prefixes.extend(vendor.prefixes);
        }
    }
    prefixes
}

/// Returns the URL at which the bucket's own endpoint serves the store.
pub(super) fn own_url(location: &BucketLocation) -> Option<Url> {
    let BucketLocation {
        bucket,
        prefix,
        server,
    } = location;
    let Some(endpoint) = &server.endpoint else {
        let region = server.region.as_ref()?;
        let url = format!("https://{bucket}.s3.{region}.amazonaws.com/{prefix}");
        return url.parse().ok();
    };
    let endpoint = endpoint.trim_end_matches('/');
    let root = if server.path_style == Some(false) {
        endpoint.replacen("://", &format!("://{bucket}."), 1)
    } else {
        format!("{endpoint}/{bucket}")
    };
    format!("{root}/{prefix}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_variables_count_only_at_its_own_endpoints() {
        let r2 = prefixes_at(Some("https://account.r2.cloudflarestorage.com"));
        assert!(r2.contains(&"R2_") && r2.contains(&"AWS_") && !r2.contains(&"B2_"));
        assert_eq!(prefixes_at(None), ["AWS_"]);
    }

    #[test]
    fn the_bucket_goes_in_the_path_only_with_a_custom_endpoint() {
        let url = |endpoint, path_style| {
            String::from(own_url(&BucketLocation::example(endpoint, path_style)).unwrap())
        };
        let custom = Some("https://s3.example/");
        assert_eq!(url(None, None), "https://b.s3.eu-west-1.amazonaws.com/p/");
        assert_eq!(url(custom, None), "https://s3.example/b/p/");
        assert_eq!(url(custom, Some(false)), "https://b.s3.example/p/");
    }
}
