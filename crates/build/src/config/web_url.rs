//! The URLs that config files hold.

use std::str::FromStr;

use nightwheel_core::{ParseError, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An `http` or `https` URL.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct WebUrl(pub url::Url);
string_schema!(WebUrl);

impl WebUrl {
    pub fn pypi() -> Self {
        "https://pypi.org/simple".parse().expect("it is a URL")
    }
}

impl FromStr for WebUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self)
            .ok_or_else(|| ParseError::new(text, "a URL", "start it with `https://` or `http://`"))
    }
}

impl std::fmt::Display for WebUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
