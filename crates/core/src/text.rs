//! Turns the bytes of a text file, or of a program's output, into text.

use std::borrow::Cow;

/// What some Windows programs write at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, as Windows PowerShell writes it.
/// The mark is dropped, and invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text
}

/// Quotes a word for a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Like [`quote`], for a command that people read: a word that needs no quotes gets none.
pub fn quote_if_needed(text: &str) -> String {
    if is_plain_word(text) {
        text.to_owned()
    } else {
        quote(text)
    }
}

/// Whether the text has no character that is special to a shell.
pub fn is_plain_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._/:%+@=".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        assert_eq!(decode(b"h\xc3\xa9"), "hé");
        assert_eq!(decode(b"\xef\xbb\xbfh\xc3\xa9"), "hé");
        assert_eq!(decode(b"\xff\xfeh\0\xe9\0"), "hé");
        assert_eq!(decode(b"\xfe\xff\0h\0\xe9"), "hé");
    }

    #[test]
    fn invalid_bytes_are_replaced() {
        assert_eq!(decode(b"h\xe9!"), "h\u{fffd}!");
    }
}
