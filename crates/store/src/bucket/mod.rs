//! The stores in a cloud's bucket: `s3` through the AWS SDK, and `cloud` for Google and Azure.
//!
//! Both libraries are async. `runtime` waits for each single request, so all above it is blocking code.

mod cloud;
mod runtime;
mod s3;
mod upload;

pub(crate) use cloud::{CloudStore, Provider, shows_token};
pub use runtime::close_connections;
pub(crate) use s3::S3Store;

use nightwheel_core::Key;

/// A prefix in a bucket.
#[derive(Debug, Clone)]
pub struct BucketLocation {
    /// The bucket's name. On Azure, the container's.
    pub bucket: String,
    /// What every key starts with. It is empty, or ends in `/`.
    pub prefix: String,
    pub server: ServerSettings,
}

/// What the config says about the server that holds a store.
#[derive(Debug, Clone)]
pub struct ServerSettings {
    /// The server's URL, with no `/` at its end. On Azure it includes the account. By default the
    /// service's own variables decide.
    pub endpoint: Option<String>,
    /// For S3. By default the AWS variables and profile decide, and otherwise it is `us-east-1`.
    pub region: Option<String>,
    /// For S3: whether the bucket's name goes in the path and not in the host name. By default it
    /// does with a custom endpoint.
    pub path_style: Option<bool>,
    /// For S3: whether the server checks the condition on a write. If not, only one publisher may run at a time.
    pub conditional_writes: bool,
    /// For S3: whether each upload carries a SHA-256 for the server to check.
    pub checksums: bool,
    /// Whether an index page is also written under the key that ends in `/`.
    pub directory_keys: bool,
    /// For GitHub: the branch that Pages serves. By default it is `gh-pages`.
    pub branch: Option<String>,
    /// For S3. By default the AWS variables and profile decide.
    pub credentials: Option<aws_sdk_s3::config::Credentials>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            endpoint: None,
            region: None,
            path_style: None,
            conditional_writes: true,
            checksums: true,
            directory_keys: true,
            branch: None,
            credentials: None,
        }
    }
}

impl BucketLocation {
    /// The container from which Azure serves a static website. Anyone can read all of it there.
    pub const AZURE_WEBSITE: &str = "$web";

    /// Parses `BUCKET[/PREFIX]`. An error is the reason.
    pub(crate) fn parse(path: &str, server: ServerSettings) -> Result<Self, String> {
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let folders: Vec<_> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if bucket.is_empty()
            || !(bucket.chars().all(is_allowed) || bucket == Self::AZURE_WEBSITE)
            || folders.iter().any(|folder| folder.starts_with('.'))
        {
            return Err("`store.url` has no valid bucket and prefix".into());
        }
        Ok(Self {
            bucket: bucket.to_owned(),
            prefix: folders.iter().flat_map(|folder| [folder, "/"]).collect(),
            server,
        })
    }

    /// Returns an object's name in the bucket, which starts with the store's prefix.
    fn full_key(&self, key: impl std::fmt::Display) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Returns `BUCKET/PREFIX/KEY`, percent-encoded.
    fn encoded_path(&self, key: &str) -> String {
        let full_key = self.full_key(key);
        let encoded = full_key.parse().map_or(full_key, |key: Key| key.encoded());
        format!("{}/{encoded}", self.bucket)
    }

    /// Returns the store's URL as the config spells it.
    fn url(&self, scheme: &str) -> String {
        let prefix = self.prefix.trim_end_matches('/');
        format!("{scheme}://{}/{prefix}", self.bucket)
    }

    #[cfg(test)]
    fn example(endpoint: Option<&str>, path_style: Option<bool>) -> Self {
        let server = ServerSettings {
            endpoint: endpoint.map(str::to_owned),
            region: Some("eu-west-1".into()),
            path_style,
            ..ServerSettings::default()
        };
        Self::parse("b/p", server).unwrap()
    }
}
