//! The keys of `[store]`. Their comments are the text of the config reference.

use std::path::Path;

use nightwheel_core::Span;
use nightwheel_store::{Location, ServerSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::yes;
use super::{Problem, WebUrl};

/// `[store]`
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreSettings {
    /// Where the channel is written: a folder, `s3://bucket/prefix`, `gs://bucket/prefix`, `az://container/prefix` or `github://owner/repo/prefix`.
    pub url: String,
    /// The URL at which users reach the channel. The pages use it in the commands that they show.
    pub public_url: Option<WebUrl>,
    /// The URL of the S3 server, if it is not AWS. For `az://` it is `https://ACCOUNT.blob.core.windows.net`, and by default `AZURE_STORAGE_ACCOUNT` names the account.
    /// For `github://` it is the root of the API, if the server is not github.com.
    pub endpoint: Option<WebUrl>,
    /// For `github://`: the branch that holds the pages. Default: `gh-pages`.
    pub branch: Option<String>,
    /// The bucket's region. Default: that of the AWS variables or profile, else `us-east-1`.
    pub region: Option<String>,
    /// Whether the bucket's name goes in the URL's path and not in its host name. Default: on if there is an `endpoint`.
    pub path_style: Option<bool>,
    /// Turn this off for a server that does not support `If-Match`. Then only one publisher may run at a time.
    #[serde(default = "yes")]
    pub conditional_writes: bool,
    /// Whether uploads to S3 carry the header `x-amz-checksum-sha256`, if the server checks it.
    #[serde(default = "yes")]
    pub checksums: bool,
    /// Whether each index page is also written under the key that ends in `/`, if the server allows that, so that pip can use the bucket's own URL.
    #[serde(default = "yes")]
    pub directory_keys: bool,
    /// How long a job stays claimed after the last sign of life from the machine that builds it.
    #[serde(default = "default_lease")]
    pub lease: Span,
}

fn default_lease() -> Span {
    Span::seconds(120)
}

impl StoreSettings {
    /// Returns where a store is that has this `url` and no other setting. An error is the reason.
    pub fn location_of(url: &str) -> Result<Location, String> {
        Location::parse(url, Path::new(""), ServerSettings::default())
    }

    /// Returns where the store is. A relative path starts from `folder`.
    pub(super) fn location(&self, folder: &Path) -> Result<Location, Problem> {
        let endpoint = self.endpoint.as_ref().map(ToString::to_string);
        let server = ServerSettings {
            endpoint: endpoint.map(|url| url.trim_end_matches('/').to_owned()),
            region: self.region.clone(),
            path_style: self.path_style,
            conditional_writes: self.conditional_writes,
            checksums: self.checksums,
            directory_keys: self.directory_keys,
            branch: self.branch.clone(),
            credentials: None,
        };
        Location::parse(&self.url, folder, server).map_err(|reason| {
            if reason.contains("`store.branch`") {
                return Problem::new("store.branch", reason, "use only letters, digits, `-`, `_`, `.` and `/`");
            }
            Problem::new("store.url", reason, "write a folder, or `s3://bucket/prefix`, `gs://…`, `az://…` or `github://owner/repo/prefix`; a server's address goes in `endpoint`")
        })
    }
}
