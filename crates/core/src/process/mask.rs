//! Hides secrets in logs and messages, which are published.

use std::sync::Arc;

/// Masking a shorter value would garble ordinary text.
const MIN_SECRET_LENGTH: usize = 3;
/// A shorter line of a multi-line secret, such as the `{` of a JSON key file, is not masked on its own.
const MIN_LINE_LENGTH: usize = 8;

/// A value to hide.
#[derive(Clone, PartialEq, Eq)]
struct Secret {
    value: Vec<u8>,
    /// The variable that holds it, if it is only suspected of being secret.
    variable: Option<String>,
}

impl Secret {
    /// One of several lines is also masked line by line, because a log may indent it or change its line endings.
    fn with_lines(value: &str, variable: Option<&str>) -> Vec<Self> {
        let whole = Some(value.trim()).filter(|value| value.len() >= MIN_SECRET_LENGTH);
        let lines = value.lines().map(str::trim);
        let texts = whole
            .into_iter()
            .chain(lines.filter(|it| it.len() >= MIN_LINE_LENGTH));
        let secret = |text: String| Self {
            value: text.into(),
            variable: variable.map(str::to_owned),
        };
        texts.flat_map(spellings).map(secret).collect()
    }

    fn replacement(&self) -> String {
        match &self.variable {
            Some(name) => format!("${{{name}}}"),
            None => "***".to_owned(),
        }
    }
}

/// Returns a text as it is, and as the commands that people debug with print it between quotes.
fn spellings(text: &str) -> [String; 7] {
    let escape = |special: &str| {
        let with_backslash = |c| special.contains(c).then_some('\\').into_iter().chain([c]);
        text.chars().flat_map(with_backslash).collect()
    };
    [
        text.to_owned(),
        // Bash's `export -p` and `set -x`, and dash's `export -p`.
        escape(r#"\"$`"#),
        text.replace('\'', r"'\''"),
        text.replace('\'', r#"'"'"'"#),
        // JSON, and Python's `repr` with either kind of quotes.
        escape(r#"\""#),
        escape(r"\"),
        escape(r"\'"),
    ]
}

/// The values to hide, the shortest first.
///
/// A known secret becomes `***` in every text. The value of a variable that may be one becomes `${NAME}`, and only in
/// what commands print.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Vec<Secret>>);

impl FromIterator<Secret> for Secrets {
    fn from_iter<T: IntoIterator<Item = Secret>>(secrets: T) -> Self {
        let mut secrets = Vec::from_iter(secrets);
        secrets.sort_by_cached_key(|it| (it.value.len(), it.value.clone(), it.variable.clone()));
        secrets.dedup_by(|later, first| later.value == first.value);
        Self(Arc::new(secrets))
    }
}

impl Secrets {
    /// Collects known secrets.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let values = values.into_iter();
        values
            .flat_map(|it| Secret::with_lines(&it, None))
            .collect()
    }

    /// Collects the variables, as names and values, that may hold secrets.
    pub fn of_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let secrets = |(name, value): (String, String)| Secret::with_lines(&value, Some(&name));
        variables.into_iter().flat_map(secrets).collect()
    }

    /// Returns these secrets together with `more`.
    pub fn and(&self, more: &Self) -> Self {
        self.0.iter().chain(&*more.0).cloned().collect()
    }

    /// Leaves out the variables whose values are a part of a `public` text, which the channel shows anyway.
    pub fn except(&self, public: &[&str]) -> Self {
        let is_public = |it: &Secret| {
            let mut texts = public.iter().map(|text| text.as_bytes());
            texts.any(|text| memchr::memmem::find(text, &it.value).is_some())
        };
        self.filtered(|it| it.variable.is_none() || !is_public(it))
    }

    fn filtered(&self, keep: impl Fn(&Secret) -> bool) -> Self {
        Self(Arc::new(
            self.0.iter().filter(|it| keep(it)).cloned().collect(),
        ))
    }

    /// Returns a message with `***` in place of each known secret.
    pub fn mask(&self, text: &str) -> String {
        self.filtered(|it| it.variable.is_none()).mask_output(text)
    }

    /// Returns a text that may quote a command's output, with every one of the values hidden.
    pub fn mask_output(&self, text: &str) -> String {
        let mut masker = Masker::new(self.clone());
        let mut bytes = masker.push(text.as_bytes());
        bytes.extend(masker.finish());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Masks a stream, in which a secret may be split across reads or overlap another.
pub struct Masker {
    secrets: Secrets,
    /// Input that is held back, because it may be the start of a secret.
    pending: Vec<u8>,
    /// For each pending byte, the index of the longest secret that it is known to be a part of.
    part_of: Vec<Option<usize>>,
    /// Whether the last byte released was masked. A run of masked bytes gets one replacement.
    in_secret: bool,
}

impl Masker {
    /// Starts a stream.
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            pending: Vec::new(),
            part_of: Vec::new(),
            in_secret: false,
        }
    }

    /// Hides `more` from here on, and returns the output that was held back.
    pub fn add(&mut self, more: &Secrets) -> Vec<u8> {
        let output = self.finish();
        self.secrets = self.secrets.and(more);
        output
    }

    /// Takes more input, and returns the output that is now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend(bytes);
        self.part_of.resize(self.pending.len(), None);
        let mut safe_length = self.pending.len();
        for (index, Secret { value: secret, .. }) in self.secrets.0.iter().enumerate() {
            // The search advances by one byte, because a secret can overlap itself.
            let mut from = 0;
            while let Some(offset) = memchr::memmem::find(&self.pending[from..], secret) {
                let start = from + offset;
                for part_of in &mut self.part_of[start..start + secret.len()] {
                    *part_of = Some(index).max(*part_of);
                }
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
        for (byte, part_of) in self.pending.drain(..count).zip(self.part_of.drain(..count)) {
            match part_of {
                None => output.push(byte),
                Some(_) if self.in_secret => {}
                Some(index) => output.extend(self.secrets.0[index].replacement().bytes()),
            }
            self.in_secret = part_of.is_some();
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
    fn a_variable_shows_as_its_name_and_only_in_output() {
        let variables = [
            ("A", "first value"),
            ("B", "second value"),
            ("C", "hunter22"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let all = Secrets::of_variables(variables).and(&secrets(&["hunter22"]));
        let text = "first value, second value, hunter22";
        assert_eq!(all.mask_output(text), "${A}, ${B}, ***");
        assert_eq!(all.mask(text), "first value, second value, ***");
        let public = all.except(&["first value", "hunter22"]);
        assert_eq!(public.mask_output(text), "first value, ${B}, ***");
    }

    #[test]
    fn a_secret_is_masked_as_shells_json_and_python_quote_it() {
        let secret = secrets(&[r#"a$b'c"d\e"#]);
        for quoted in [
            r#"a\$b'c\"d\\e"#,
            r#"a$b'\''c"d\e"#,
            r#"a$b'"'"'c"d\e"#,
            r#"a$b'c\"d\\e"#,
            r#"a$b\'c"d\\e"#,
        ] {
            assert_eq!(secret.mask(quoted), "***", "{quoted}");
        }
    }

    #[test]
    fn an_empty_or_tiny_value_masks_nothing() {
        assert_eq!(secrets(&["", "on"]).mask("python"), "python");
    }
}
