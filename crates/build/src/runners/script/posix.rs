//! What the runners that control a machine through a POSIX shell have in common.

/// Quotes a word for a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(crate) fn quote_all(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

/// The file that a script writes when its steps have ended: `CODE STEP [SHA256]`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct StatusFile<'a> {
    pub code: i32,
    pub step: usize,
    /// The digest of the packed outputs, from a runner that sends them back. Otherwise empty.
    pub digest: &'a str,
}

impl<'a> StatusFile<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace();
        Some(Self {
            code: words.next()?.parse().ok()?,
            step: words.next()?.parse().ok()?,
            digest: words.next().unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_inside_a_word_cannot_end_it() {
        assert_eq!(quote("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn a_status_file_that_was_cut_short_is_no_status() {
        let status = StatusFile::parse("2 1 abc  -\n").unwrap();
        assert_eq!((status.code, status.step, status.digest), (2, 1, "abc"));
        assert_eq!(StatusFile::parse("0"), None);
    }
}
