//! The small text formats that pages share with other objects of the store.

use serde::Serialize;

use crate::format::Listed;

/// Every page that states its generation does so within this many bytes of its start.
const MAX_GENERATION_OFFSET: usize = 300;

/// Returns the line for a file in the format that `sha256sum -c` reads.
pub fn checksum_line(file: &Listed) -> String {
    format!("{}  {}\n", file.sha256, file.name)
}

/// Returns the generation that a page states, in a comment or as a JSON key.
pub fn generation_of(page: &[u8]) -> Option<u64> {
    let start = String::from_utf8_lossy(&page[..page.len().min(MAX_GENERATION_OFFSET)]);
    let (_, after_word) = start.split_once("generation")?;
    let number = after_word.trim_start_matches(['"', ':', ' ']);
    let (digits, _) = number.split_once(|c: char| !c.is_ascii_digit())?;
    digits.parse().ok()
}

/// Returns indented JSON that ends in a newline. Every map in `value` must have strings as keys.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has string keys") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_is_read_from_html_and_json_but_not_if_it_is_cut_off() {
        assert_eq!(generation_of(b"<!-- generation 12 -->"), Some(12));
        assert_eq!(generation_of(br#"{ "generation": 34, "#), Some(34));
        assert_eq!(generation_of(b"<!-- generation 12"), None);
        assert_eq!(generation_of(b"<html>"), None);
    }
}
