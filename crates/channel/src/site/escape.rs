//! Escapes text for HTML, XML and SVG.

/// Makes text safe in an element or a quoted attribute.
///
/// Control characters, which XML forbids, become U+FFFD. `/` is left as it is, because simple
/// tools that extract links from a page would not decode it.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            _ if c.is_control() && c != '\n' && c != '\t' => escaped.push('\u{fffd}'),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_control_characters_are_replaced() {
        assert_eq!(
            escape(r#"<a b="c/d">&'"#),
            "&lt;a b=&quot;c/d&quot;&gt;&amp;&#39;"
        );
        assert_eq!(escape("a\x1b[0m\n\t"), "a\u{fffd}[0m\n\t");
    }
}
