//! A wheel's `RECORD`: CSV rows of path, hash and size.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordEntry {
    pub path: String,
    /// `sha256=…`, or empty.
    pub hash: String,
    pub size: String,
}

pub fn record_hash(algorithm: &str, digest: &[u8]) -> String {
    format!("{algorithm}={}", URL_SAFE_NO_PAD.encode(digest))
}

pub fn parse_record(bytes: &[u8]) -> Result<Vec<RecordEntry>, String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
    let mut entries = Vec::new();
    for row in reader.records() {
        let row = row.map_err(|error| error.to_string())?;
        if row.len() > 3 {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(format!("line {line} has {} fields; a path with a comma needs quotes", row.len()));
        }
        let field = |at| row.get(at).unwrap_or_default().to_owned();
        entries.push(RecordEntry { path: field(0), hash: field(1), size: field(2) });
    }
    Ok(entries)
}

pub fn write_record(entries: &[RecordEntry]) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for entry in entries {
        writer.write_record([&entry.path, &entry.hash, &entry.size])?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
