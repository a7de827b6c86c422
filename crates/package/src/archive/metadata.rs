//! Reads and writes a package's metadata: the email-style headers of `METADATA` and `WHEEL`, and the CSV of `RECORD`.
//!
//! The formats are specified in <https://packaging.python.org/en/latest/specifications/core-metadata/> and
//! <https://packaging.python.org/en/latest/specifications/recording-installed-packages/#the-record-file>.

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// A file of `Name: value` fields, which may be followed by a blank line and a body.
///
/// It is held as bytes and not decoded, so that an edit leaves every other field exactly as it was.
#[derive(Debug, Clone)]
pub struct Headers {
    /// Each field, with its continuation lines and its line ending.
    fields: Vec<Vec<u8>>,
    /// The blank line and everything after it.
    body: Vec<u8>,
}

impl Headers {
    /// Splits `bytes` into fields and a body. Any bytes are accepted, and a byte order mark is dropped.
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes);
        let mut fields: Vec<Vec<u8>> = Vec::new();
        let mut body_start = 0;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            match (line, fields.last_mut()) {
                (b"\n" | b"\r\n", _) => break,
                ([b' ' | b'\t', ..], Some(field)) => field.extend(line),
                _ => fields.push(line.to_vec()),
            }
            body_start += line.len();
        }
        // Without a line ending, the last field would run into one that is added after it.
        if let Some(last) = fields.last_mut()
            && !last.ends_with(b"\n")
        {
            last.push(b'\n');
        }
        Self {
            fields,
            body: bytes[body_start..].to_vec(),
        }
    }

    /// Returns the value of the first field called `name`, in any letter case.
    pub fn get(&self, name: &str) -> Option<String> {
        self.fields.iter().find_map(|field| value_of(field, name))
    }

    /// Returns the value of every field called `name`, in any letter case.
    pub fn all(&self, name: &str) -> Vec<String> {
        self.fields
            .iter()
            .filter_map(|field| value_of(field, name))
            .collect()
    }

    /// Replaces every field called `name` with one for each of `values`, where the first one was or else at the end.
    pub fn set(&mut self, name: &str, values: &[String]) {
        if self.all(name) == values {
            return;
        }
        let ending = self.line_ending();
        let has_name = |field: &Vec<u8>| value_of(field, name).is_some();
        let index = self.fields.iter().position(has_name);
        let index = index.unwrap_or(self.fields.len());
        self.fields.retain(|field| !has_name(field));
        let new_fields = values
            .iter()
            .map(|value| format!("{name}: {value}{ending}").into_bytes());
        self.fields.splice(index..index, new_fields);
    }

    pub(crate) fn has_body(&self) -> bool {
        !self.body.trim_ascii().is_empty()
    }

    pub(crate) fn set_body(&mut self, text: &str) {
        let ending = self.line_ending();
        self.body = format!("{ending}{text}{ending}").into_bytes();
    }

    /// Returns the whole file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.fields.concat();
        bytes.extend(&self.body);
        bytes
    }

    fn line_ending(&self) -> &'static str {
        match self.fields.first() {
            Some(field) if field.ends_with(b"\r\n") => "\r\n",
            _ => "\n",
        }
    }
}

/// Returns the value of `field` on one line, if the field is called `name`.
fn value_of(field: &[u8], name: &str) -> Option<String> {
    let colon = memchr::memchr(b':', field)?;
    if !field[..colon].eq_ignore_ascii_case(name.as_bytes()) {
        return None;
    }
    let value = String::from_utf8_lossy(&field[colon + 1..]).replace(['\r', '\n'], "");
    Some(value.trim().to_owned())
}

use std::io::{self, Read, Seek};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nightwheel_core::Digest;
use tempfile::SpooledTempFile;

/// A longer `RECORD` is built in a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 8 << 20;

/// One row of a `RECORD`, as it is written there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RecordEntry {
    /// The member's path.
    pub path: String,
    /// The algorithm and the digest, such as `sha256=47DEQp…`. It may be empty.
    pub hash: String,
    /// The size in bytes. It may be empty.
    pub size: String,
}

/// Formats a digest for a `RECORD`: the algorithm's name, `=`, and URL-safe Base64 without padding.
pub(crate) fn record_hash(algorithm: &str, digest: &[u8]) -> String {
    format!("{algorithm}={}", URL_SAFE_NO_PAD.encode(digest))
}

/// Parses a `RECORD` one row at a time, or says why a row is invalid. A field that a row lacks is empty.
pub(crate) fn record_rows(bytes: &[u8]) -> impl Iterator<Item = Result<RecordEntry, String>> {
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
pub(crate) struct Record(csv::Writer<SpooledTempFile>);

impl Default for Record {
    fn default() -> Self {
        Self(csv::Writer::from_writer(SpooledTempFile::new(
            MAX_BYTES_IN_MEMORY,
        )))
    }
}

impl Record {
    /// Adds the row of one member.
    pub(crate) fn add(&mut self, path: &str, sha256: Digest, size: u64) -> io::Result<()> {
        let hash = record_hash("sha256", sha256.bytes());
        Ok(self.0.write_record([path, &hash, &size.to_string()])?)
    }

    /// Adds the row of the `RECORD` itself, which has no hash or size.
    pub(crate) fn add_itself(&mut self, path: &str) -> io::Result<()> {
        Ok(self.0.write_record([path, "", ""])?)
    }

    pub(crate) fn into_reader(self) -> io::Result<impl Read> {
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

    fn after_set(bytes: &[u8], name: &str, values: &[&str]) -> Vec<u8> {
        let mut headers = Headers::parse(bytes);
        let values: Vec<String> = values.iter().map(ToString::to_string).collect();
        headers.set(name, &values);
        headers.to_bytes()
    }

    fn parse_record(bytes: &[u8]) -> Result<Vec<RecordEntry>, String> {
        record_rows(bytes).collect()
    }

    #[test]
    fn a_value_is_found_in_any_letter_case_and_unfolded() {
        let headers = Headers::parse(b"\xef\xbb\xbfsummary: one\r\n two\r\n");
        assert_eq!(headers.get("Summary").unwrap(), "one two");
    }

    #[test]
    fn the_body_has_no_fields() {
        let headers = Headers::parse(b"Tag: a\nTag: b\n\nTag: c\n");
        assert_eq!(headers.all("Tag"), ["a", "b"]);
    }

    #[test]
    fn an_edit_keeps_line_endings_and_bytes_that_are_not_utf8() {
        assert_eq!(
            after_set(b"Tag: a\r\nAuthor: \xe9\r\nTag: b\r\n", "Tag", &["c"]),
            b"Tag: c\r\nAuthor: \xe9\r\n"
        );
    }

    #[test]
    fn setting_the_same_value_keeps_its_spelling() {
        assert_eq!(after_set(b"tag:  a\n", "Tag", &["a"]), b"tag:  a\n");
    }

    #[test]
    fn a_new_field_starts_on_a_line_of_its_own() {
        assert_eq!(after_set(b"Tag: a", "Build", &["1"]), b"Tag: a\nBuild: 1\n");
    }

    /// The hash is the one that pip records for every empty `__init__.py`.
    const RECORD: &str = r#""a,b.py",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0
app-1.dist-info/RECORD,,
"#;

    #[test]
    fn a_record_quotes_commas_and_ends_with_its_own_row() {
        let mut record = Record::default();
        record.add("a,b.py", Digest::of(""), 0).unwrap();
        record.add_itself("app-1.dist-info/RECORD").unwrap();
        let mut bytes = Vec::new();
        record
            .into_reader()
            .unwrap()
            .read_to_end(&mut bytes)
            .unwrap();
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
