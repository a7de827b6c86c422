//! Turns the bytes of a text file, or of a program's output, into text.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, as Windows PowerShell writes it.
/// The mark is dropped, and invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text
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
