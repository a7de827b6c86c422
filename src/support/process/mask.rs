//! Keeps secrets out of logs and messages, which are published.

use std::sync::Arc;

/// Values to hide.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Vec<Vec<u8>>>);

impl Secrets {
    /// A value of several lines is also hidden line by line, since a log may indent it or change its line endings.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut all = Vec::new();
        for value in values {
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= 8);
            all.extend(
                lines
                    .chain([value.trim()])
                    .filter(|text| text.len() >= 3)
                    .map(|text| text.as_bytes().to_vec()),
            );
        }
        all.sort();
        all.dedup();
        Self(Arc::new(all))
    }

    /// These secrets, and more.
    pub(crate) fn and(&self, more: impl IntoIterator<Item = String>) -> Self {
        Self(Arc::new([&self.0[..], &Self::new(more).0[..]].concat()))
    }

    pub fn mask(&self, text: &str) -> String {
        let mut masker = Masker::new(self.clone());
        let mut bytes = masker.push(text.as_bytes());
        bytes.extend(masker.finish());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Masks a stream, in which a secret may be split across reads or overlap another.
pub struct Masker {
    secrets: Secrets,
    /// Bytes that may be the start of a secret, and which of them are already known to be in one.
    held: Vec<u8>,
    hidden: Vec<bool>,
    in_secret: bool,
}

impl Masker {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
            hidden: Vec::new(),
            in_secret: false,
        }
    }

    /// Takes more input, and gives what is now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        self.hidden.resize(self.held.len(), false);
        let mut safe = self.held.len();
        for secret in self.secrets.0.iter() {
            let mut from = 0;
            while let Some(at) = memchr::memmem::find(&self.held[from..], secret) {
                self.hidden[from + at..][..secret.len()].fill(true);
                from += at + 1;
            }
            let earliest = self.held.len().saturating_sub(secret.len() - 1);
            safe = (earliest..safe)
                .find(|at| secret.starts_with(&self.held[*at..]))
                .unwrap_or(safe);
        }
        self.release(safe)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, count: usize) -> Vec<u8> {
        let mut shown = Vec::with_capacity(count);
        for (byte, hidden) in self.held.drain(..count).zip(self.hidden.drain(..count)) {
            match (hidden, self.in_secret) {
                (false, _) => shown.push(byte),
                (true, false) => shown.extend(b"***"),
                (true, true) => {}
            }
            self.in_secret = hidden;
        }
        shown
    }
}
