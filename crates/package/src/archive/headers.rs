//! Reads and edits the email-style headers of a wheel's `METADATA` and `WHEEL`.
//!
//! The format is specified in <https://packaging.python.org/en/latest/specifications/core-metadata/>.

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// A file of `Name: value` fields, which may be followed by a blank line and a body.
///
/// It is held as bytes and not decoded, so that an edit leaves every other field exactly as it was.
///
/// ```
/// let mut metadata = super::Headers::parse(b"Name: app\nVersion: 1.0\n\nREADME");
/// metadata.set("Version", &["1.1".to_owned()]);
/// assert_eq!(metadata.to_bytes(), b"Name: app\nVersion: 1.1\n\nREADME");
/// ```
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

    pub fn has_body(&self) -> bool {
        !self.body.trim_ascii().is_empty()
    }

    pub fn set_body(&mut self, text: &str) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn after_set(bytes: &[u8], name: &str, values: &[&str]) -> Vec<u8> {
        let mut headers = Headers::parse(bytes);
        let values: Vec<String> = values.iter().map(ToString::to_string).collect();
        headers.set(name, &values);
        headers.to_bytes()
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
}
