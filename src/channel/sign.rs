//! minisign signatures on records.

use std::io::{Cursor, Read, Seek};
use std::str::FromStr;

use base64::Engine;
use minisign::{SecretKey, SecretKeyBox, SignatureBox};

use crate::model::{Key, ParseError};

pub const KEY_VARIABLE: &str = "NIGHTWHEEL_SIGNING_KEY";
pub const PASSWORD_VARIABLE: &str = "NIGHTWHEEL_SIGNING_PASSWORD";
/// Holds the key that signed the channel so far, to hand over to a new one.
pub const OLD_KEY_VARIABLE: &str = "NIGHTWHEEL_OLD_SIGNING_KEY";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("`{variable}` holds no usable minisign secret key: {cause}")]
    #[diagnostic(help(
        "give it the text or path of a key from `minisign -G`, and put the key's password, if any, in `{PASSWORD_VARIABLE}`"
    ))]
    BadKey {
        variable: &'static str,
        cause: String,
    },
    #[error("cannot sign a record: {0}")]
    Failed(String),
}

/// A key file's last line, given its text or its path.
fn key_line(text_or_path: &str) -> String {
    // What is no readable file is taken for the key's text, and refused if it is not that either.
    let text = std::fs::read_to_string(text_or_path).unwrap_or_else(|_| text_or_path.to_owned());
    text.split_whitespace()
        .last()
        .unwrap_or_default()
        .trim_start_matches('\u{feff}')
        .to_owned()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey(minisign::PublicKey);

impl PublicKey {
    /// Takes only the key itself. Text from a store must never be tried as a path.
    pub(crate) fn from_base64(text: &str) -> Result<Self, ParseError> {
        let invalid = |_| ParseError::new(text, "a minisign public key", "one starts with `RW`");
        minisign::PublicKey::from_base64(text)
            .map(Self)
            .map_err(invalid)
    }

    pub fn verifies(&self, bytes: &[u8], signature: &[u8]) -> bool {
        self.verifies_stream(Cursor::new(bytes), signature)
    }

    pub fn verifies_stream(&self, reader: impl Read + Seek, signature: &[u8]) -> bool {
        let signature = SignatureBox::from_string(&String::from_utf8_lossy(signature));
        signature.is_ok_and(|signature| {
            minisign::verify(&self.0, &signature, reader, true, false, false).is_ok()
        })
    }
}

impl FromStr for PublicKey {
    type Err = ParseError;

    /// Takes the key itself, a key file's text, or its path.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        minisign::PublicKey::from_base64(&key_line(text))
            .map(Self)
            .map_err(|_| {
                ParseError::new(
                    text,
                    "a minisign public key",
                    "give the line that starts with `RW`, or the path of `minisign.pub`",
                )
            })
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.to_base64())
    }
}

#[derive(Clone)]
pub struct Signer {
    secret: SecretKey,
    pub public: PublicKey,
    /// The key that this one takes over from.
    pub replaces: Option<PublicKey>,
}

impl Signer {
    pub fn from_environment() -> Result<Option<Self>, Error> {
        let value = |name| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        let load = |variable| {
            let key = value(variable).map(|text| Self::new(&text, value(PASSWORD_VARIABLE)));
            key.transpose()
                .map_err(|cause| Error::BadKey { variable, cause })
        };
        let replaces = load(OLD_KEY_VARIABLE)?.map(|old| old.public);
        Ok(load(KEY_VARIABLE)?.map(|signer| Self { replaces, ..signer }))
    }

    pub fn new(text_or_path: &str, password: Option<String>) -> Result<Self, String> {
        let line = key_line(text_or_path);
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(&line)
            .map_err(|_| "it is neither a key nor a readable file")?;
        // `minisign -W` leaves out the checksum that the crate's own loader asks for.
        let mut secret = SecretKey::from_bytes(&bytes).map_err(|error| error.to_string())?;
        if bytes.get(2..4) != Some(&[0, 0]) {
            // With no password at all, the crate would ask for one on the terminal.
            let boxed = SecretKeyBox::from_string(&format!("untrusted comment: key\n{line}\n"));
            secret = boxed
                .and_then(|boxed| boxed.into_secret_key(Some(password.unwrap_or_default())))
                .map_err(|error| error.to_string())?;
        }
        let public =
            minisign::PublicKey::from_secret_key(&secret).map_err(|error| error.to_string())?;
        Ok(Self {
            secret,
            public: PublicKey(public),
            replaces: None,
        })
    }

    /// The keys whose signatures this signer vouches for: its own, and the one that it takes over from.
    pub fn held_keys(&self) -> impl Iterator<Item = &PublicKey> {
        [&self.public].into_iter().chain(&self.replaces)
    }

    pub fn sign(&self, key: &Key, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        self.sign_stream(key, bytes)
    }

    pub fn sign_stream(&self, key: &Key, reader: impl Read) -> Result<Vec<u8>, Error> {
        let signature = minisign::sign(
            None,
            &self.secret,
            reader,
            Some(&format!("nightwheel {key}")),
            Some("signature of a nightwheel record"),
        );
        signature
            .map(|signature| signature.to_bytes())
            .map_err(|error| Error::Failed(error.to_string()))
    }
}
