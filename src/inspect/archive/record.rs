//! A wheel's `RECORD`: CSV rows of path, hash and size.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::model::Digest;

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
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes);
    let mut entries = Vec::new();
    for row in reader.records() {
        let row = row.map_err(|error| error.to_string())?;
        if row.len() > 3 {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(format!(
                "line {line} has {} fields; a path with a comma needs quotes",
                row.len()
            ));
        }
        let field = |at| row.get(at).unwrap_or_default().to_owned();
        entries.push(RecordEntry {
            path: field(0),
            hash: field(1),
            size: field(2),
        });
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

/// A `RECORD` that is written as its wheel is.
pub struct Record(csv::Writer<Vec<u8>>);

impl Default for Record {
    fn default() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }
}

impl Record {
    pub fn add(&mut self, path: &str, sha256: Digest, size: u64) -> std::io::Result<()> {
        Ok(self.0.write_record([
            path,
            &record_hash("sha256", sha256.bytes()),
            &size.to_string(),
        ])?)
    }

    /// Ends with the row of the `RECORD` itself, which has no hash.
    pub fn finish(mut self, own_path: &str) -> std::io::Result<Vec<u8>> {
        self.0.write_record([own_path, "", ""])?;
        self.0.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}
