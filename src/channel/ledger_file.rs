//! The bytes of `ledger.json`: its format number, the features that it requires, and its signature.
//!
//! A ledger that uses nothing new is written as format 1, which every release opens. Any other is
//! format 2 and lists the features that it `requires`. A release that does not know one of them
//! refuses the store, so it can neither misread the ledger nor drop a part of it.

use std::io::Cursor;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::channel::sign::{PublicKey, Signer};
use crate::channel::site::json;
use crate::model::{FORMAT, Key, Ledger};

const FORMAT_WITH_FEATURES: u32 = 2;

/// The first line of a signed ledger starts with this. The signature covers all the other lines.
const SIGNATURE_PREFIX: &str = "{\"signature\": ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Feature {
    /// The ledger carries its own signature, which a writer must renew.
    SignedLedger,
    #[serde(other)]
    Unknown,
}

/// The part of a ledger that every format has in common.
#[derive(Deserialize)]
struct Header {
    format: u64,
    requires: Option<Vec<Feature>>,
}

#[derive(Serialize)]
struct WithFeatures<'a> {
    requires: &'a [Feature],
    #[serde(flatten)]
    ledger: &'a Ledger,
}

/// A ledger as it was read from a store.
pub(super) struct LedgerFile {
    pub(super) ledger: Ledger,
    /// Whether its signature was checked. A format 1 ledger has none, even in a signed channel.
    pub(super) is_signed: bool,
}

/// Parses the ledger stored at `key`. It must be signed by `trusted`, or else by the key that it names.
pub(super) fn decode(
    key: &Key,
    bytes: &[u8],
    trusted: Option<&PublicKey>,
) -> Result<LedgerFile, Error> {
    let damaged = |error: serde_json::Error| Error::damaged(key.clone(), &error);
    let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
    let features = match header.requires {
        _ if header.format <= FORMAT.into() => Vec::new(),
        Some(features)
            if header.format == u64::from(FORMAT_WITH_FEATURES)
                && !features.contains(&Feature::Unknown) =>
        {
            features
        }
        _ => return Err(Error::NewerFormat(header.format)),
    };
    let ledger: Ledger = serde_json::from_slice(bytes).map_err(damaged)?;
    let named = ledger
        .public_key
        .as_deref()
        .map(PublicKey::from_base64)
        .transpose();
    let named = named.map_err(|error| Error::damaged(key.clone(), &error))?;

    let signed = split_signature(bytes);
    let claims_signature = signed.is_some() || features.contains(&Feature::SignedLedger);
    let Some(public) = trusted.or(named.as_ref()).filter(|_| claims_signature) else {
        return Ok(LedgerFile {
            ledger,
            is_signed: false,
        });
    };
    if signed.is_some_and(|(signature, rest)| {
        public.verifies_stream(Cursor::new(rest), signature.as_bytes())
    }) {
        Ok(LedgerFile {
            ledger,
            is_signed: true,
        })
    } else {
        Err(Error::BadSignature(key.clone()))
    }
}

/// Returns the signature and the bytes that it covers, if the first line holds a signature and nothing else.
fn split_signature(bytes: &[u8]) -> Option<(String, &[u8])> {
    let (first_line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
    let quoted = first_line
        .strip_prefix(SIGNATURE_PREFIX.as_bytes())?
        .strip_suffix(b",\n")?;
    Some((serde_json::from_slice(quoted).ok()?, rest))
}

/// Serialises a ledger in the oldest format that can hold it.
pub(super) fn encode(ledger: &Ledger, signer: Option<&Signer>) -> Result<String, Error> {
    let Some(signer) = signer else {
        return Ok(json(&Ledger {
            format: FORMAT,
            ..ledger.clone()
        }));
    };
    let ledger = Ledger {
        format: FORMAT_WITH_FEATURES,
        ..ledger.clone()
    };
    let text = json(&WithFeatures {
        requires: &[Feature::SignedLedger],
        ledger: &ledger,
    });
    let rest = text.trim_start_matches("{\n");
    let signature = signer.sign_stream(&Key::ledger(), rest.as_bytes())?;
    let quoted = serde_json::Value::from(String::from_utf8_lossy(&signature));
    Ok(format!("{SIGNATURE_PREFIX}{quoted},\n{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_with(format: u64, requires: serde_json::Value) -> Result<LedgerFile, Error> {
        let mut ledger = serde_json::json!(Ledger::default());
        ledger["format"] = format.into();
        ledger["requires"] = requires;
        decode(&Key::ledger(), ledger.to_string().as_bytes(), None)
    }

    #[test]
    fn an_unsigned_ledger_is_written_as_format_1() {
        let text = encode(
            &Ledger {
                format: 2,
                ..Ledger::default()
            },
            None,
        )
        .unwrap();
        assert!(text.starts_with("{\n  \"format\": 1,") && !text.contains("requires"));
    }

    #[test]
    fn an_unknown_feature_or_format_is_refused() {
        assert!(decode_with(2, serde_json::json!([])).is_ok());
        assert!(matches!(
            decode_with(2, serde_json::json!(["tracks"])),
            Err(Error::NewerFormat(2))
        ));
        assert!(matches!(
            decode_with(3, serde_json::json!([])),
            Err(Error::NewerFormat(3))
        ));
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
