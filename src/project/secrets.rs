//! Which variables are kept from steps, and which values are masked in what is published.

use std::path::Path;

use super::Config;
use crate::store::Location;
use crate::support::process::{Secrets, secrets_in_urls};

/// Variables that open any S3 store, sign, or stand for a CI job's identity.
const WITHHELD_PREFIXES: [&str; 3] = ["AWS_", "NIGHTWHEEL_", "ACTIONS_ID_TOKEN_"];
const HARMLESS: [&str; 4] = [
    "AWS_CA_BUNDLE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
];

/// For the domain of a store's endpoint, the prefixes of the variables that its provider's own tools
/// take credentials from. Those open the same bucket.
const PROVIDER_PREFIXES: [(&str, &[&str]); 8] = [
    (
        "",
        &[
            "MINIO_ROOT_",
            "MINIO_ACCESS_KEY",
            "MINIO_SECRET_KEY",
            "MC_HOST_",
        ],
    ),
    (
        "googleapis.com",
        &[
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CREDENTIALS",
            "GOOGLE_GHA_CREDS",
            "GOOGLE_OAUTH_",
            "GOOGLE_SERVICE_ACCOUNT",
            "CLOUDSDK_AUTH_",
        ],
    ),
    (
        "cloudflarestorage.com",
        &["CLOUDFLARE_API_", "CF_API_", "R2_"],
    ),
    (
        "aliyuncs.com",
        &[
            "ALIBABA_CLOUD_",
            "ALICLOUD_",
            "ALIYUN_",
            "OSS_ACCESS_KEY",
            "OSS_SESSION_TOKEN",
        ],
    ),
    ("bcebos.com", &["BCE_", "BOS_", "BAIDUCLOUD_"]),
    ("backblazeb2.com", &["B2_"]),
    ("digitaloceanspaces.com", &["DIGITALOCEAN_", "SPACES_"]),
    ("myqcloud.com", &["TENCENTCLOUD_", "COS_SECRET_"]),
];

/// A variable that holds the same value as one of these is a copy of it.
const STORE_SECRETS: [&str; 3] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "NIGHTWHEEL_SIGNING_KEY",
];

/// Words in a variable's name which say that its value is secret.
const SECRET_WORDS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "APIKEY"];
/// A shorter value is more likely a setting than a secret.
const MIN_SECRET_LENGTH: usize = 8;

fn value_of(variable: &str) -> Option<String> {
    std::env::var_os(variable).map(|value| value.to_string_lossy().into_owned())
}

impl Config {
    /// Whether a variable is kept from every step: it opens the store, signs, or reaches people.
    pub fn withholds(&self, variable: &str) -> bool {
        let name = variable.to_ascii_uppercase();
        let mut prefixes = WITHHELD_PREFIXES.iter().chain(self.provider_prefixes());
        let by_name =
            prefixes.any(|prefix| name.starts_with(prefix)) && !HARMLESS.contains(&name.as_str());
        by_name || self.is_notification_url(variable) || holds_store_secret(variable)
    }

    fn provider_prefixes(&self) -> impl Iterator<Item = &'static &'static str> {
        let endpoint = match &self.store {
            Location::S3(location) => location
                .endpoint
                .clone()
                .or_else(|| value_of("AWS_ENDPOINT_URL_S3"))
                .or_else(|| value_of("AWS_ENDPOINT_URL")),
            Location::Folder(_) | Location::Web(_) => None,
        };
        let serves_store = move |domain: &str| {
            endpoint
                .as_ref()
                .is_some_and(|endpoint| endpoint.contains(domain))
        };
        PROVIDER_PREFIXES
            .iter()
            .filter(move |(domain, _)| serves_store(domain))
            .flat_map(|(_, prefixes)| *prefixes)
    }

    fn is_notification_url(&self, variable: &str) -> bool {
        self.file
            .notify
            .iter()
            .any(|notify| notify.url_env.as_deref() == Some(variable))
    }

    /// The values to mask: those of the variables that the config names or whose names say that
    /// they are secret, and the credentials in any variable's URLs.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (name, value) = (
                name.to_string_lossy().into_owned(),
                value.to_string_lossy().into_owned(),
            );
            let upper_name = name.to_ascii_uppercase();
            secrets.extend(secrets_in_urls(&value));
            // A proxy's address may leave out its scheme.
            if upper_name.ends_with("_PROXY") && !value.contains("://") {
                secrets.extend(secrets_in_urls(&format!("http://{value}")));
            }
            let sounds_secret = upper_name
                .split('_')
                .any(|word| SECRET_WORDS.contains(&word));
            if self.file.secrets.contains(&name)
                || self.is_notification_url(&name)
                || (sounds_secret
                    && value.len() >= MIN_SECRET_LENGTH
                    && !Path::new(&value).is_file())
            {
                secrets.push(value);
            }
        }
        Secrets::new(secrets)
    }
}

fn holds_store_secret(variable: &str) -> bool {
    let Some(value) = value_of(variable) else {
        return false;
    };
    let mut secrets = STORE_SECRETS
        .into_iter()
        .filter_map(value_of)
        .filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
    secrets.any(|secret| value == secret || secrets_in_urls(&value).contains(&secret))
}
