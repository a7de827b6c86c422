//! `METADATA` and `WHEEL`: mail-style headers, edited in place so that all else keeps its bytes.

#[derive(Debug, Clone)]
pub struct Headers {
    /// Each field whole, with its continuation lines and its line ending.
    fields: Vec<Vec<u8>>,
    /// The blank line and all after it.
    body: Vec<u8>,
}

fn value_of(field: &[u8], name: &str) -> Option<String> {
    let (key, value) = field.split_at(memchr::memchr(b':', field)?);
    key.eq_ignore_ascii_case(name.as_bytes()).then(|| {
        String::from_utf8_lossy(&value[1..])
            .replace(['\r', '\n'], "")
            .trim()
            .to_owned()
    })
}

impl Headers {
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let mut fields: Vec<Vec<u8>> = Vec::new();
        let mut used = 0;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            match (line, fields.last_mut()) {
                (b"\n" | b"\r\n", _) => break,
                ([b' ' | b'\t', ..], Some(field)) => field.extend(line),
                _ => fields.push(line.to_vec()),
            }
            used += line.len();
        }
        if let Some(last) = fields.last_mut().filter(|last| !last.ends_with(b"\n")) {
            last.push(b'\n');
        }
        Self {
            fields,
            body: bytes[used..].to_vec(),
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.fields.iter().find_map(|field| value_of(field, name))
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.fields
            .iter()
            .filter_map(|field| value_of(field, name))
            .collect()
    }

    /// Replaces every field of this name with `values`, where the first one stood.
    pub fn set(&mut self, name: &str, values: &[String]) {
        if self.all(name) == values {
            return;
        }
        let ending = if self
            .fields
            .first()
            .is_some_and(|field| field.ends_with(b"\r\n"))
        {
            "\r\n"
        } else {
            "\n"
        };
        let at = self
            .fields
            .iter()
            .position(|field| value_of(field, name).is_some())
            .unwrap_or(self.fields.len());
        self.fields.retain(|field| value_of(field, name).is_none());
        self.fields.splice(
            at..at,
            values
                .iter()
                .map(|value| format!("{name}: {value}{ending}").into_bytes()),
        );
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.fields.concat();
        bytes.extend(&self.body);
        bytes
    }
}
