//! Which environment variables may hold credentials for a bucket, so that steps do not get them.

/// A service that speaks S3's protocol, and whose own tools read credentials for the same bucket.
struct Provider {
    /// The domain of its endpoints.
    domain: &'static str,
    /// How the names of its tools' variables start.
    prefixes: &'static [&'static str],
}

const PROVIDERS: [Provider; 7] = [
    Provider {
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
    Provider {
        domain: "cloudflarestorage.com",
        prefixes: &["CLOUDFLARE_API_", "CF_API_", "R2_"],
    },
    Provider {
        domain: "aliyuncs.com",
        prefixes: &[
            "ALIBABA_CLOUD_",
            "ALICLOUD_",
            "ALIYUN_",
            "OSS_ACCESS_KEY",
            "OSS_SESSION_TOKEN",
        ],
    },
    Provider {
        domain: "bcebos.com",
        prefixes: &["BCE_", "BOS_", "BAIDUCLOUD_"],
    },
    Provider {
        domain: "backblazeb2.com",
        prefixes: &["B2_"],
    },
    Provider {
        domain: "digitaloceanspaces.com",
        prefixes: &["DIGITALOCEAN_", "SPACES_"],
    },
    Provider {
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
pub(super) fn prefixes(configured: Option<&str>) -> Vec<&'static str> {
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
    for provider in PROVIDERS {
        if endpoint.contains(provider.domain) {
            prefixes.extend(provider.prefixes);
        }
    }
    prefixes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_variables_count_only_at_its_own_endpoints() {
        let r2 = prefixes_at(Some("https://account.r2.cloudflarestorage.com"));
        assert!(r2.contains(&"R2_") && r2.contains(&"AWS_") && !r2.contains(&"B2_"));
        assert_eq!(prefixes_at(None), ["AWS_"]);
    }
}
