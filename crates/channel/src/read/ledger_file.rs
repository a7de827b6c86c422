//! The bytes of `ledger.json`: its format number and its signature.

use std::io::Cursor;

use nightwheel_core::Key;
use serde::Deserialize;

use crate::Error;
use crate::format::{FORMAT, Ledger};
use crate::sign::{PublicKey, Signer};
use crate::site::json;

/// The first line of a signed ledger starts with this. The signature covers all the other lines.
const SIGNATURE_PREFIX: &str = "{\"signature\": ";

/// The part of a ledger that says how to read the rest.
#[derive(Deserialize)]
struct Header {
    format: u64,
    /// The optional features that a ledger of format 2 uses.
    #[serde(default)]
    requires: Vec<String>,
}

impl Header {
    fn requires(&self, feature: &str) -> bool {
        self.requires.iter().any(|it| it == feature)
    }
}

/// A ledger as it was read from a store.
pub(crate) struct LedgerFile {
    pub(crate) ledger: Ledger,
    /// Whether its signature was checked. A format 1 ledger has none, even in a signed channel.
    pub(crate) is_signed: bool,
}

/// Parses the ledger that is stored at `key`.
///
/// If it is signed, the signature must be by `trusted`, or else by the key that the ledger names.
pub(crate) fn decode(
    key: &Key,
    bytes: &[u8],
    trusted: Option<&PublicKey>,
) -> Result<LedgerFile, Error> {
    let damaged = |error: serde_json::Error| Error::damaged(key.clone(), &error);
    let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
    if header.format > FORMAT.into() {
        return Err(Error::NewerFormat(header.format));
    }
    let mut ledger: Ledger = serde_json::from_slice(bytes).map_err(damaged)?;
    ledger.has_debug_files |= header.requires("symbols");
    let named_key = ledger
        .public_key
        .as_deref()
        .map(PublicKey::from_base64)
        .transpose()
        .map_err(|error| Error::damaged(key.clone(), &error))?;

    let claims_signature = (ledger.format > 1 && named_key.is_some())
        || header.requires("signed-ledger")
        || split_signature(bytes).is_some();
    let mut is_signed = false;
    if claims_signature && let Some(public) = trusted.or(named_key.as_ref()) {
        if !is_signed_by(bytes, public) {
            return Err(Error::BadSignature(key.clone()));
        }
        is_signed = true;
    }
    Ok(LedgerFile { ledger, is_signed })
}

fn is_signed_by(bytes: &[u8], public: &PublicKey) -> bool {
    split_signature(bytes).is_some_and(|(signature, rest)| {
        public.verifies_stream(Cursor::new(rest), signature.as_bytes())
    })
}

/// Returns the signature and the bytes that it covers, if the first line holds only a signature.
fn split_signature(bytes: &[u8]) -> Option<(String, &[u8])> {
    let (first_line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
    let quoted = first_line
        .strip_prefix(SIGNATURE_PREFIX.as_bytes())?
        .strip_suffix(b",\n")?;
    Some((serde_json::from_slice(quoted).ok()?, rest))
}

/// Serialises a ledger in the newest format.
pub(crate) fn encode(ledger: &Ledger, signer: Option<&Signer>) -> Result<String, Error> {
    let text = json(&Ledger {
        format: FORMAT,
        ..ledger.clone()
    });
    let Some(signer) = signer else {
        return Ok(text);
    };
    // The signature's line takes the place of the line that opens the object.
    let rest = text.trim_start_matches("{\n");
    let signature = signer.sign_stream(&Key::ledger(), rest.as_bytes())?;
    let quoted = serde_json::Value::from(String::from_utf8_lossy(&signature));
    Ok(format!("{SIGNATURE_PREFIX}{quoted},\n{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_with(format: u64, requires: &[&str]) -> Result<LedgerFile, Error> {
        let mut ledger = serde_json::json!(Ledger::default());
        ledger["format"] = format.into();
        ledger["requires"] = requires.into();
        decode(&Key::ledger(), ledger.to_string().as_bytes(), None)
    }

    #[test]
    fn a_ledger_of_any_format_is_written_as_the_newest() {
        let old = decode_with(2, &["symbols"]).unwrap().ledger;
        let text = encode(&old, None).unwrap();
        assert!(text.starts_with("{\n  \"format\": 3,") && !text.contains("requires"));
        assert!(text.contains("\"has_debug_files\": true"));
    }

    #[test]
    fn a_later_format_is_refused() {
        assert!((1..=3).all(|format| decode_with(format, &[]).is_ok()));
        assert!(matches!(decode_with(4, &[]), Err(Error::NewerFormat(4))));
    }

    #[test]
    fn nothing_can_hide_on_the_signatures_line() {
        assert_eq!(
            split_signature(b"{\"signature\": \"s\",\nrest"),
            Some(("s".into(), &b"rest"[..]))
        );
        assert_eq!(
            split_signature(b"{\"signature\": \"s\", \"history\": \"x\",\nrest"),
            None
        );
    }
}
