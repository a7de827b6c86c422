//! The bytes of `ledger.json`: its format number, the features that it requires, and its signature.
//!
//! A ledger that uses no feature is written as format 1, which every release opens. Any other is
//! format 2 and lists the features that it `requires`. A release that does not know one of them
//! refuses the store, so it can neither misread the ledger nor drop a part of it.

use std::io::Cursor;

use nightwheel_core::Key;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::format::{Dependencies, FORMAT, Feature, Features, Ledger, LedgerAdditions};
use crate::sign::{PublicKey, Signer};
use crate::site::json;

const FORMAT_WITH_FEATURES: u32 = 2;

/// The first line of a signed ledger starts with this. The signature covers all the other lines.
const SIGNATURE_PREFIX: &str = "{\"signature\": ";

/// The part of a ledger that every format has in common.
#[derive(Deserialize)]
struct Header {
    format: u64,
    requires: Option<Features>,
}

impl Header {
    /// Returns the features that the ledger uses. Fails unless this release knows them all.
    fn into_features(self) -> Result<Features, Error> {
        if self.format <= FORMAT.into() {
            return Ok(Features::new());
        }
        if self.format == u64::from(FORMAT_WITH_FEATURES)
            && let Some(features) = self.requires
            && !features.contains(&Feature::Unknown)
        {
            return Ok(features);
        }
        Err(Error::NewerFormat(self.format))
    }
}

/// A ledger of format 2, without its signature.
#[derive(Serialize)]
struct WithFeatures {
    requires: Features,
    #[serde(flatten)]
    ledger: Ledger,
    #[serde(flatten)]
    optional: OptionalFields,
}

/// The fields that belong to a feature.
#[derive(Serialize, Deserialize)]
struct OptionalFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    dependencies: Option<Dependencies>,
}

/// A ledger as it was read from a store.
pub(super) struct LedgerFile {
    pub(super) ledger: Ledger,
    pub(super) additions: LedgerAdditions,
    /// Whether its signature was checked. A format 1 ledger has none, even in a signed channel.
    pub(super) is_signed: bool,
}

/// Parses the ledger that is stored at `key`.
///
/// If it is signed, the signature must be by `trusted`, or else by the key that the ledger names.
pub(super) fn decode(
    key: &Key,
    bytes: &[u8],
    trusted: Option<&PublicKey>,
) -> Result<LedgerFile, Error> {
    let damaged = |error: serde_json::Error| Error::damaged(key.clone(), &error);
    let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
    let features = header.into_features()?;
    let ledger: Ledger = serde_json::from_slice(bytes).map_err(damaged)?;
    let named_key = ledger
        .public_key
        .as_deref()
        .map(PublicKey::from_base64)
        .transpose()
        .map_err(|error| Error::damaged(key.clone(), &error))?;

    let claims_signature =
        features.contains(&Feature::SignedLedger) || split_signature(bytes).is_some();
    let mut is_signed = false;
    if claims_signature && let Some(public) = trusted.or(named_key.as_ref()) {
        if !is_signed_by(bytes, public) {
            return Err(Error::BadSignature(key.clone()));
        }
        is_signed = true;
    }
    let mut dependencies = None;
    if features.contains(&Feature::Dependencies) {
        dependencies = serde_json::from_slice::<OptionalFields>(bytes)
            .map_err(damaged)?
            .dependencies;
    }
    Ok(LedgerFile {
        ledger,
        additions: LedgerAdditions {
            features,
            dependencies,
        },
        is_signed,
    })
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

/// Serialises a ledger in the oldest format that can hold it.
///
/// The result requires the features of `additions`, except that it requires a signature and dependencies exactly if it has them.
pub(super) fn encode(
    ledger: &Ledger,
    additions: &LedgerAdditions,
    signer: Option<&Signer>,
) -> Result<String, Error> {
    let mut ledger = ledger.clone();
    let LedgerAdditions {
        features: mut requires,
        dependencies,
    } = additions.clone();
    for (feature, is_used) in [
        (Feature::SignedLedger, signer.is_some()),
        (Feature::Dependencies, dependencies.is_some()),
    ] {
        if is_used {
            requires.insert(feature);
        } else {
            requires.remove(&feature);
        }
    }
    if requires.is_empty() {
        ledger.format = FORMAT;
        return Ok(json(&ledger));
    }
    ledger.format = FORMAT_WITH_FEATURES;
    let text = json(&WithFeatures {
        requires,
        ledger,
        optional: OptionalFields { dependencies },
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
    fn a_ledger_with_no_features_is_written_as_format_1() {
        let ledger = Ledger {
            format: 2,
            ..Ledger::default()
        };
        let text = encode(&ledger, &LedgerAdditions::default(), None).unwrap();
        assert!(text.starts_with("{\n  \"format\": 1,") && !text.contains("requires"));
    }

    #[test]
    fn an_unknown_feature_or_format_is_refused() {
        assert!(decode_with(2, &[]).is_ok());
        assert!(matches!(
            decode_with(2, &["tracks"]),
            Err(Error::NewerFormat(2))
        ));
        assert!(matches!(decode_with(3, &[]), Err(Error::NewerFormat(3))));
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
