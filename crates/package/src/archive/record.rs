//! Reads and writes a wheel's `RECORD`, a CSV file with the path, hash and size of each member.
//!
//! The format is specified in
//! <https://packaging.python.org/en/latest/specifications/recording-installed-packages/#the-record-file>.

use std::io::{self, Read, Seek};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nightwheel_core::Digest;
use tempfile::SpooledTempFile;

/// A longer `RECORD` is built in a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 8 << 20;

/// One row of a `RECORD`, as it is written there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordEntry {
    /// The member's path.
    pub path: String,
    /// The algorithm and the digest, such as `sha256=47DEQp…`. It may be empty.
    pub hash: String,
    /// The size in bytes. It may be empty.
    pub size: String,
}

/// Formats a digest for a `RECORD`: the algorithm's name, `=`, and URL-safe Base64 without padding.
pub fn record_hash(algorithm: &str, digest: &[u8]) -> String {
    format!("{algorithm}={}", URL_SAFE_NO_PAD.encode(digest))
}

/// Parses a `RECORD`, or says why it is invalid. A field that a row lacks is empty.
pub fn parse_record(bytes: &[u8]) -> Result<Vec<RecordEntry>, String> {
    record_rows(bytes).collect()
}

/// Like [`parse_record`], one row at a time.
pub fn record_rows(bytes: &[u8]) -> impl Iterator<Item = Result<RecordEntry, String>> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes);
    reader.into_records().map(|row| {
        let row = row.map_err(|error| error.to_string())?;
        if row.len() > 3 {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(format!(
                "line {line} has {} fields; a path with a comma needs quotes",
                row.len()
            ));
        }
        let field = |index| row.get(index).unwrap_or_default().to_owned();
        Ok(RecordEntry {
            path: field(0),
            hash: field(1),
            size: field(2),
        })
    })
}

/// Builds a `RECORD` row by row, while its wheel is being written.
pub struct Record(csv::Writer<SpooledTempFile>);

impl Default for Record {
    fn default() -> Self {
        Self(csv::Writer::from_writer(SpooledTempFile::new(
            MAX_BYTES_IN_MEMORY,
        )))
    }
}

impl Record {
    /// Adds the row of one member.
    pub fn add(&mut self, path: &str, sha256: Digest, size: u64) -> io::Result<()> {
        let hash = record_hash("sha256", sha256.bytes());
        Ok(self.0.write_record([path, &hash, &size.to_string()])?)
    }

    /// Adds the row of the `RECORD` itself, which has no hash or size, and returns the file's bytes.
    pub fn finish(self, own_path: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.into_reader(own_path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Like [`Self::finish`], without holding a long file in memory.
    pub fn into_reader(mut self, own_path: &str) -> io::Result<impl Read + use<>> {
        self.0.write_record([own_path, "", ""])?;
        let mut file = self
            .0
            .into_inner()
            .map_err(csv::IntoInnerError::into_error)?;
        file.rewind()?;
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hash is the one that pip records for every empty `__init__.py`.
    const RECORD: &str = r#""a,b.py",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0
app-1.dist-info/RECORD,,
"#;

    #[test]
    fn a_record_quotes_commas_and_ends_with_its_own_row() {
        let mut record = Record::default();
        record.add("a,b.py", Digest::of(""), 0).unwrap();
        let bytes = record.finish("app-1.dist-info/RECORD").unwrap();
        assert_eq!(String::from_utf8(bytes).unwrap(), RECORD);
    }

    #[test]
    fn a_quoted_path_may_have_a_comma() {
        let rows = parse_record(RECORD.as_bytes()).unwrap();
        assert_eq!(rows.len(), 2);
        assert_eq!(rows[0].path, "a,b.py");
        assert_eq!(rows[0].size, "0");
    }

    #[test]
    fn a_short_row_has_empty_fields() {
        let rows = parse_record(b"a.py\r\n").unwrap();
        assert_eq!(rows[0].path, "a.py");
        assert_eq!(rows[0].hash, "");
    }

    #[test]
    fn an_unquoted_comma_is_reported_with_its_line() {
        let error = parse_record(b"a.py,,\na,b.py,,\n").unwrap_err();
        assert!(error.starts_with("line 2 has 4 fields"), "{error}");
    }
}
