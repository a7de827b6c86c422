//! Signs the ledger and the records, and checks their signatures.
//!
//! The format is minisign's, so users can check them with that tool too.

use std::io::{Cursor, Read, Seek};
use std::str::FromStr;

use base64::Engine;
use minisign::{SecretKey, SecretKeyBox, SignatureBox};
use nightwheel_core::{Key, ParseError, text};

/// The environment variable that holds the secret key, or its path.
pub const KEY_VARIABLE: &str = "NIGHTWHEEL_SIGNING_KEY";
/// The environment variable that holds the secret key's password.
pub const PASSWORD_VARIABLE: &str = "NIGHTWHEEL_SIGNING_PASSWORD";
/// The environment variable that holds the previous secret key, while the key is being rotated.
pub const OLD_KEY_VARIABLE: &str = "NIGHTWHEEL_OLD_SIGNING_KEY";

/// Why something could not be signed.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("`{variable}` holds no usable minisign secret key: {cause}")]
    #[diagnostic(help(
        "give it the text or path of a key from `minisign -G`, \
         and put the key's password, if any, in `{PASSWORD_VARIABLE}`"
    ))]
    /// The secret key could not be loaded.
    BadKey {
        variable: &'static str,
        cause: String,
    },
    /// minisign reported this error.
    #[error("cannot sign a record: {0}")]
    Failed(String),
}

/// Returns the last line of a key file, which is the key itself, given the file's text or its path.
fn key_line(text_or_path: &str) -> String {
    // If it names no readable file, it is taken as the key's text, which the caller then validates.
    let bytes = std::fs::read(text_or_path).unwrap_or_else(|_| text_or_path.into());
    let content = text::decode(&bytes);
    let last_line = content.split_whitespace().last();
    // Joining a comment and a key file leaves the file's byte order mark in the middle.
    last_line.unwrap_or_default().replace('\u{feff}', "")
}

/// Returns the value of an environment variable, unless it is unset or blank.
fn variable_value(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

/// A minisign public key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey(minisign::PublicKey);

impl PublicKey {
    /// Parses only the key itself. Text from a store must never be tried as a path.
    pub fn from_base64(text: &str) -> Result<Self, ParseError> {
        let invalid = |_| ParseError::new(text, "a minisign public key", "one starts with `RW`");
        minisign::PublicKey::from_base64(text)
            .map(Self)
            .map_err(invalid)
    }

    /// Whether `signature` is this key's signature of `bytes`.
    pub fn verifies(&self, bytes: &[u8], signature: &[u8]) -> bool {
        self.verifies_stream(Cursor::new(bytes), signature)
    }

    /// Whether `signature` is this key's signature of what `reader` yields.
    pub fn verifies_stream(&self, reader: impl Read + Seek, signature: &[u8]) -> bool {
        let signature = SignatureBox::from_string(&String::from_utf8_lossy(signature));
        signature.is_ok_and(|signature| {
            minisign::verify(&self.0, &signature, reader, true, false, false).is_ok()
        })
    }
}

impl FromStr for PublicKey {
    type Err = ParseError;

    /// Accepts the key itself, a key file's text, or its path.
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

/// A minisign secret key.
#[derive(Clone)]
pub struct Signer {
    secret: SecretKey,
    /// The matching public key.
    pub public: PublicKey,
    /// The previous key, while the key is being rotated.
    pub replaces: Option<PublicKey>,
}

impl Signer {
    /// Loads the key in [`KEY_VARIABLE`]. Returns `None` if that is unset.
    pub fn from_environment() -> Result<Option<Self>, Error> {
        let replaces = Self::from_variable(OLD_KEY_VARIABLE)?.map(|old| old.public);
        let signer = Self::from_variable(KEY_VARIABLE)?;
        Ok(signer.map(|signer| Self { replaces, ..signer }))
    }

    fn from_variable(variable: &'static str) -> Result<Option<Self>, Error> {
        let Some(text_or_path) = variable_value(variable) else {
            return Ok(None);
        };
        match Self::new(&text_or_path, variable_value(PASSWORD_VARIABLE)) {
            Ok(signer) => Ok(Some(signer)),
            Err(cause) => Err(Error::BadKey { variable, cause }),
        }
    }

    /// Loads a secret key from a key file's text or its path.
    pub fn new(text_or_path: &str, password: Option<String>) -> Result<Self, String> {
        let line = key_line(text_or_path);
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(&line)
            .map_err(|_| "it is neither a key nor a readable file")?;
        // `minisign -W` leaves out the checksum that the crate's own loader asks for.
        let mut secret = SecretKey::from_bytes(&bytes).map_err(|error| error.to_string())?;
        // These two bytes name the key derivation function, and are zero if there is no password.
        let is_encrypted = bytes.get(2..4) != Some(&[0, 0]);
        if is_encrypted {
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

    /// Returns the keys whose signatures this signer accepts: its own, and the previous one.
    pub fn held_keys(&self) -> impl Iterator<Item = &PublicKey> {
        [&self.public].into_iter().chain(&self.replaces)
    }

    /// Returns the signature of `bytes`, which will be stored at `key`.
    pub fn sign(&self, key: &Key, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        self.sign_stream(key, bytes)
    }

    /// Returns the signature of what `reader` yields, which will be stored at `key`.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_from_text_or_from_a_file_in_utf_8_or_utf_16() {
        let content = "\u{feff}untrusted comment: minisign public key\r\nRWkey\r\n";
        let utf_16 = content.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [content.as_bytes().to_vec(), utf_16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), bytes).unwrap();
            assert_eq!(key_line(file.path().to_str().unwrap()), "RWkey");
        }
        assert_eq!(key_line("\u{feff}RWkey"), "RWkey");
    }
}
