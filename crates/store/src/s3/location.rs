//! Where a store in an S3 bucket is, and which of the server's features it uses.

use url::Url;

/// The address and the settings of a store in an S3 bucket.
#[derive(Debug, Clone)]
pub struct S3Location {
    /// The bucket's name.
    pub bucket: String,
    /// What every key starts with. It is empty, or ends in `/`.
    pub prefix: String,
    /// The server's URL. By default the AWS variables and profile decide.
    pub endpoint: Option<String>,
    /// By default the AWS variables and profile decide, and otherwise it is `us-east-1`.
    pub region: Option<String>,
    /// Whether the bucket's name goes in the path and not in the host name. By default it does
    /// with a custom endpoint.
    pub path_style: Option<bool>,
    /// Whether the server checks the condition on a write. If not, only one publisher may run at a time.
    pub conditional_writes: bool,
    /// Whether each upload carries a SHA-256 for the server to check.
    pub checksums: bool,
    /// Whether an index page is also written under the key that ends in `/`.
    pub directory_keys: bool,
    /// By default the AWS variables and profile decide.
    pub credentials: Option<aws_sdk_s3::config::Credentials>,
}

impl S3Location {
    /// Returns the URL at which the bucket's own endpoint serves the store.
    pub(super) fn public_address(&self) -> Option<Url> {
        let Self { bucket, prefix, .. } = self;
        let Some(endpoint) = &self.endpoint else {
            let region = self.region.as_ref()?;
            let url = format!("https://{bucket}.s3.{region}.amazonaws.com/{prefix}");
            return url.parse().ok();
        };
        let endpoint = endpoint.trim_end_matches('/');
        let root = if self.path_style == Some(false) {
            endpoint.replacen("://", &format!("://{bucket}."), 1)
        } else {
            format!("{endpoint}/{bucket}")
        };
        format!("{root}/{prefix}").parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(endpoint: Option<&str>, path_style: Option<bool>) -> String {
        let location = S3Location {
            bucket: "b".into(),
            prefix: "p/".into(),
            endpoint: endpoint.map(str::to_owned),
            region: Some("eu-west-1".into()),
            path_style,
            conditional_writes: true,
            checksums: true,
            directory_keys: true,
            credentials: None,
        };
        location.public_address().unwrap().into()
    }

    #[test]
    fn the_bucket_goes_in_the_path_only_with_a_custom_endpoint() {
        let custom = Some("https://s3.example/");
        assert_eq!(url(None, None), "https://b.s3.eu-west-1.amazonaws.com/p/");
        assert_eq!(url(custom, None), "https://s3.example/b/p/");
        assert_eq!(url(custom, Some(false)), "https://b.s3.example/p/");
    }
}
