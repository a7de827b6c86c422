//! Where a store on Google Cloud or Azure is.

use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Provider {
    #[strum(serialize = "gs")]
    Google,
    #[strum(serialize = "az")]
    Azure,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CloudLocation {
    pub provider: Provider,
    /// On Azure, the container.
    pub bucket: String,
    /// What every key starts with. It is empty, or ends in `/`.
    pub prefix: String,
    /// The service's URL, with no `/` at its end. On Azure it includes the account.
    pub endpoint: Option<String>,
    /// Whether an index page is also written under the key that ends in `/`.
    pub directory_keys: bool,
}

impl CloudLocation {
    /// The released `Location` cannot get another variant, so this is spelled as a URL: `gs://BUCKET/PREFIX?endpoint=…`.
    pub fn to_url(&self) -> Result<Url, url::ParseError> {
        let mut url = Url::parse(&format!("{}://{}/", self.provider, self.bucket))?;
        url.set_path(&self.prefix.replace('%', "%25"));
        if let Some(endpoint) = &self.endpoint {
            url.query_pairs_mut().append_pair("endpoint", endpoint);
        }
        if !self.directory_keys {
            url.query_pairs_mut().append_pair("directory_keys", "false");
        }
        Ok(url)
    }

    /// The inverse of [`Self::to_url`]. Returns `None` for a URL of any other scheme.
    pub fn of_url(url: &Url) -> Option<Self> {
        let option = |name: &str| {
            url.query_pairs()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let folders = path.split('/').filter(|part| !part.is_empty());
        Some(Self {
            provider: url.scheme().parse().ok()?,
            bucket: url.host_str()?.to_owned(),
            prefix: folders.flat_map(|folder| [folder, "/"]).collect(),
            endpoint: option("endpoint"),
            directory_keys: option("directory_keys").is_none_or(|value| value != "false"),
        })
    }

    /// Returns the service's URL, or `None` for Azure if nothing names the account.
    pub(super) fn service_url(&self) -> Option<String> {
        self.endpoint.clone().or_else(|| match self.provider {
            Provider::Google => Some("https://storage.googleapis.com".to_owned()),
            Provider::Azure => Some(format!(
                "https://{}.blob.core.windows.net",
                self.azure_account()?
            )),
        })
    }

    /// Azure's own endpoints have the account at the start of the host, and an emulator's in the path.
    pub(super) fn azure_account(&self) -> Option<String> {
        let endpoint = self
            .endpoint
            .as_deref()
            .and_then(|url| Url::parse(url).ok());
        let named = endpoint.and_then(|url| {
            let in_host = url
                .host_str()?
                .split_once(".blob.")
                .map(|(account, _)| account);
            let in_path = url.path_segments()?.find(|part| !part.is_empty());
            in_host.or(in_path).map(str::to_owned)
        });
        let variables = ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"];
        named.or_else(|| variables.iter().find_map(|name| std::env::var(name).ok()))
    }
}

impl std::fmt::Display for CloudLocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}://{}/{}",
            self.provider,
            self.bucket,
            self.prefix.trim_end_matches('/')
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_survives_being_a_url_and_its_endpoint_names_the_account() {
        for endpoint in [
            "https://ours.blob.core.windows.net",
            "http://127.0.0.1:10000/ours",
        ] {
            let location = CloudLocation {
                provider: Provider::Azure,
                bucket: "wheels".into(),
                prefix: "100% é?/#a+b/".into(),
                endpoint: Some(endpoint.into()),
                directory_keys: false,
            };
            let url = location.to_url().unwrap();
            assert_eq!(location.azure_account().as_deref(), Some("ours"));
            assert_eq!(CloudLocation::of_url(&url), Some(location));
        }
    }
}
