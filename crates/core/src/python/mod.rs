//! Reads the statements of a Python module, adds code to it, and writes strings for it.

mod statements;

use std::fmt::Write;

pub use statements::{Statement, Token, statements};

/// Returns the module with `code` after what must stay first: comments, the docstring, and imports from `__future__`.
/// `code` starts and ends with a line break.
pub fn with_code_first(source: &[u8], code: &str) -> Vec<u8> {
    let mut statements = statements(source).peekable();
    statements.next_if(is_docstring);
    let (end, resume) = match statements.find(|it| !is_future_import(it)) {
        // It starts a line from now on, so it must lose the blanks before it.
        Some(first) if first.follows_semicolon => (first.start, first.tokens[0].start),
        Some(first) => (first.start, first.start),
        None => (source.len(), source.len()),
    };
    [&source[..end], code.as_bytes(), &source[resume..]].concat()
}

fn is_docstring(statement: &Statement) -> bool {
    let is_part = |it: &Token| it.is("(") || it.is(")") || it.string_contents().is_some();
    statement.tokens.iter().all(is_part)
}

fn is_future_import(statement: &Statement) -> bool {
    matches!(&statement.tokens[..], [from, module, ..] if from.is("from") && module.is("__future__"))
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

    fn with_code(source: &str) -> String {
        String::from_utf8(with_code_first(source.as_bytes(), "\ncode\n")).unwrap()
    }

    #[test]
    fn code_is_added_after_what_must_come_first() {
        for prelude in [
            "",
            "\u{feff}",
            "\u{feff}# coding: utf-8\r\n",
            "\"\"\"One.\n\nimport two\n\\\"\"\" three\"\"\"\n",
            "r'''One'''  # two\n\nfrom __future__ import annotations\n",
            "'One'\nfrom __future__ import (\n    annotations,\n    division,\n)\n",
            "from __future__ import \\\r\n    annotations\r\n",
            "('One, '  # it's (\n 'two.')\nfrom __future__ import annotations\n",
            "'One, ' \"two.\"; from __future__ import annotations;  # three;\n",
            "from __future__ import (  # see note (1)\n    annotations,\n)\n",
        ] {
            let rest = "import os\n\"\"\"Later.\"\"\"\n";
            assert_eq!(
                with_code(&format!("{prelude}{rest}")),
                format!("{prelude}\ncode\n{rest}")
            );
        }
        assert_eq!(with_code("'''One'''"), "'''One'''\ncode\n");
    }

    #[test]
    fn a_statement_that_shares_a_line_with_the_docstring_comes_after_the_code() {
        assert_eq!(with_code("'One'; import os\n"), "'One';\ncode\nimport os\n");
    }

    #[test]
    fn a_string_that_is_no_docstring_is_an_ordinary_statement() {
        for source in ["'a'.join(b)\n", "f'{a}'\n", "'never closed\\", "\\"] {
            assert_eq!(with_code(source).replace("\ncode\n", ""), source);
        }
        assert!(with_code("'a'.join(b)\n").starts_with("\ncode\n"));
    }
}
