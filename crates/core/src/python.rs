//! Where code may be added to a Python module, and how to write a string in it.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Returns the module with `code` before its first ordinary statement.
pub fn with_code_first(source: &[u8], code: &str) -> Vec<u8> {
    let (before, after) = source.split_at(end_of_prelude(source));
    [before, code.as_bytes(), after].concat()
}

/// Returns the end of what must stay first in a module: comments, the docstring, and imports from `__future__`.
fn end_of_prelude(source: &[u8]) -> usize {
    static PRELUDE: LazyLock<Regex> = LazyLock::new(|| {
        let long = |quote: char| format!(r"{quote}{{3}}(?:\\.|[^\\])*?{quote}{{3}}");
        let short = |quote: char| format!(r"{quote}(?:\\.|[^\\\n{quote}])*{quote}");
        let docstring = format!(
            "[rRuU]?(?:{}|{}|{}|{})",
            long('"'),
            long('\''),
            short('"'),
            short('\'')
        );
        let future = r"from[ \t]+__future__[ \t]+import[ \t]*(?:\([^)]*\)|(?:\\\r?\n|[^\n#(])*)";
        let line = format!(r"(?:{docstring}|{future})?[ \t\f]*(?:#[^\n]*)?\r?(?:\n|\z)");
        Regex::new(&format!(r"(?s-u)\A(?:\xef\xbb\xbf)?(?:{line})*")).expect("the pattern is valid")
    });
    PRELUDE.find(source).map_or(0, |found| found.end())
}

/// Returns a Python string in ASCII, which means the same in a file of any encoding.
pub fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        if character.is_ascii_alphanumeric() || "./_-+ ".contains(character) {
            literal.push(character);
        } else {
            write!(literal, "\\U{:08x}", u32::from(character)).expect("a string takes any text");
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_added_after_what_must_come_first() {
        for prelude in [
            "",
            "\u{feff}# coding: utf-8\r\n",
            "\"\"\"One.\n\nimport two\n\\\"\"\" three\"\"\"\n",
            "r'''One'''  # two\n\nfrom __future__ import annotations\n",
            "'One'\nfrom __future__ import (\n    annotations,\n    division,\n)\n",
            "from __future__ import \\\n    annotations\n",
        ] {
            let source = format!("{prelude}import os\n\"\"\"Later.\"\"\"\n");
            assert_eq!(
                end_of_prelude(source.as_bytes()),
                prelude.len(),
                "{prelude}"
            );
        }
        assert_eq!(end_of_prelude(b"'''One'''"), 9);
    }
}
