//! Replaces secrets with `***` in logs and messages, which are published.

use std::sync::Arc;

/// Masking a shorter value would garble ordinary text.
const MIN_SECRET_LENGTH: usize = 3;
/// A shorter line of a multi-line secret, such as the `{` of a JSON key file, is not masked on its own.
const MIN_LINE_LENGTH: usize = 8;

/// The values to mask.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Vec<Vec<u8>>>);

impl Secrets {
    /// Collects `values`. One of several lines is also masked line by line, because a log may
    /// indent it or change its line endings.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut secrets = Vec::new();
        for value in values {
            let value = value.trim();
            if value.len() >= MIN_SECRET_LENGTH {
                secrets.push(value.as_bytes().to_vec());
            }
            for line in value.lines().map(str::trim) {
                if line.len() >= MIN_LINE_LENGTH {
                    secrets.push(line.as_bytes().to_vec());
                }
            }
        }
        secrets.sort();
        secrets.dedup();
        Self(Arc::new(secrets))
    }

    /// Returns these secrets together with `more`.
    pub(crate) fn and(&self, more: impl IntoIterator<Item = String>) -> Self {
        Self(Arc::new([self.values(), Self::new(more).values()].concat()))
    }

    /// Returns `text` with `***` in place of each secret.
    pub fn mask(&self, text: &str) -> String {
        let mut masker = Masker::new(self.clone());
        let mut bytes = masker.push(text.as_bytes());
        bytes.extend(masker.finish());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn values(&self) -> &[Vec<u8>] {
        &self.0
    }
}

/// Masks a stream, in which a secret may be split across reads or overlap another.
pub struct Masker {
    secrets: Secrets,
    /// Input that is held back, because it may be the start of a secret.
    pending: Vec<u8>,
    /// For each pending byte, whether it is already known to be part of a secret.
    is_secret: Vec<bool>,
    /// Whether the last byte released was masked. A run of masked bytes gets one `***`.
    in_secret: bool,
}

impl Masker {
    /// Starts a stream.
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            pending: Vec::new(),
            is_secret: Vec::new(),
            in_secret: false,
        }
    }

    /// Takes more input, and returns the output that is now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend(bytes);
        self.is_secret.resize(self.pending.len(), false);
        let mut safe_length = self.pending.len();
        for secret in self.secrets.values() {
            // The search advances by one byte, because a secret can overlap itself.
            let mut from = 0;
            while let Some(offset) = memchr::memmem::find(&self.pending[from..], secret) {
                let start = from + offset;
                self.is_secret[start..start + secret.len()].fill(true);
                from = start + 1;
            }
            // The input may end in the middle of this secret.
            let earliest_start = self.pending.len().saturating_sub(secret.len() - 1);
            safe_length = (earliest_start..safe_length)
                .find(|start| secret.starts_with(&self.pending[*start..]))
                .unwrap_or(safe_length);
        }
        self.release(safe_length)
    }

    /// Ends the stream, and returns the output that was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.pending.len())
    }

    /// Removes the first `count` pending bytes, and returns them masked.
    fn release(&mut self, count: usize) -> Vec<u8> {
        let mut output = Vec::with_capacity(count);
        let flags = self.is_secret.drain(..count);
        for (byte, is_secret) in self.pending.drain(..count).zip(flags) {
            if !is_secret {
                output.push(byte);
            } else if !self.in_secret {
                output.extend(b"***");
            }
            self.in_secret = is_secret;
        }
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(ToString::to_string))
    }

    #[test]
    fn a_secret_that_is_split_across_reads_is_masked() {
        let mut masker = Masker::new(secrets(&["hunter2"]));
        assert_eq!(masker.push(b"it is hun"), b"it is ");
        assert_eq!(masker.push(b"ter2, hu"), b"***, ");
        assert_eq!(masker.finish(), b"hu");
    }

    #[test]
    fn overlapping_secrets_get_one_mask() {
        assert_eq!(secrets(&["abcd", "cdef"]).mask("<abcdef>"), "<***>");
        assert_eq!(secrets(&["aba"]).mask("<ababa>"), "<***>");
    }

    #[test]
    fn the_long_lines_of_a_secret_are_masked_on_their_own() {
        let key = secrets(&["{\n  0123456789\n}"]);
        assert_eq!(key.mask("{ 0123456789\r\n}"), "{ ***\r\n}");
    }

    #[test]
    fn an_empty_or_tiny_value_masks_nothing() {
        assert_eq!(secrets(&["", "on"]).mask("python"), "python");
    }
}
