//! Splits Python source into statements and tokens. It accepts any bytes, and checks no syntax.
//!
//! The rules are those of <https://docs.python.org/3/reference/lexical_analysis.html>.

use std::ops::Range;

use crate::text::BYTE_ORDER_MARK;

/// A name, a keyword, a run of digits, a string with its prefix and quotes, or any other single character.
#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub start: usize,
    pub text: &'a [u8],
}

impl<'a> Token<'a> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Returns what is between the quotes of a string that is neither formatted nor bytes.
    pub fn string_contents(&self) -> Option<Token<'a>> {
        let prefix = usize::from(b"rRuU".contains(self.text.first()?));
        let quotes = opening_quotes(&self.text[prefix..])?;
        Some(Token {
            start: self.start + prefix + quotes.len(),
            text: self.text[prefix + quotes.len()..].strip_suffix(quotes)?,
        })
    }
}

/// The tokens up to a `;` or the end of a logical line. There is at least one.
#[derive(Debug)]
pub struct Statement<'a> {
    /// Where its line starts, or where the `;` before it ends.
    pub start: usize,
    pub follows_semicolon: bool,
    /// Whether its line belongs to a block, such as that of an `if` or a class.
    pub is_indented: bool,
    pub tokens: Vec<Token<'a>>,
}

/// Returns the statements of a module, without its comments.
pub fn statements(source: &[u8]) -> impl Iterator<Item = Statement<'_>> {
    let mut position = if source.starts_with(BYTE_ORDER_MARK) {
        BYTE_ORDER_MARK.len()
    } else {
        0
    };
    let (mut follows_semicolon, mut line_start) = (false, position);
    std::iter::from_fn(move || {
        while position < source.len() {
            let statement = Statement {
                start: position,
                follows_semicolon,
                is_indented: matches!(source.get(line_start), Some(b' ' | b'\t')),
                tokens: read_statement(source, &mut position),
            };
            follows_semicolon = source[position - 1] == b';';
            if !follows_semicolon {
                line_start = position;
            }
            if !statement.tokens.is_empty() {
                return Some(statement);
            }
        }
        None
    })
}

/// Moves `position` past the next `;` or line break that is outside all brackets.
fn read_statement<'a>(source: &'a [u8], position: &mut usize) -> Vec<Token<'a>> {
    let (mut tokens, mut depth) = (Vec::new(), 0_usize);
    while let rest @ [first, ..] = &source[*position..] {
        let start = *position;
        *position += token_length(rest);
        match first {
            b';' | b'\r' | b'\n' if depth == 0 => break,
            b' ' | b'\t' | b'\x0c' | b'\r' | b'\n' | b'#' | b'\\' => continue,
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let text = &source[start..*position];
        tokens.push(Token { start, text });
    }
    tokens
}

/// Returns the length of the token, comment, line break or escaped character that `rest` starts with.
fn token_length(rest: &[u8]) -> usize {
    let run = |belongs: fn(u8) -> bool| rest.iter().take_while(|it| belongs(**it)).count();
    let word = run(|it| it.is_ascii_alphanumeric() || it == b'_' || !it.is_ascii());
    let is_prefix = word <= 2 && rest[..word].iter().all(|it| b"rRuUbBfFtT".contains(it));
    match (rest, opening_quotes(&rest[word..])) {
        (_, Some(quotes)) if is_prefix => word + string_length(&rest[word..], quotes),
        ([b'#', ..], _) => run(|it| it != b'\r' && it != b'\n'),
        ([b'\\', b'\r', b'\n', ..], _) => 3,
        ([b'\\', _, ..] | [b'\r', b'\n', ..], _) => 2,
        _ => word.max(1),
    }
}

fn opening_quotes(text: &[u8]) -> Option<&'static [u8]> {
    let all: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
    all.into_iter().find(|quotes| text.starts_with(quotes))
}

/// A short string that is never closed ends with its line.
fn string_length(text: &[u8], quotes: &[u8]) -> usize {
    let mut length = quotes.len();
    loop {
        match &text[length..] {
            rest if rest.starts_with(quotes) => return length + quotes.len(),
            [] => return length,
            [b'\r' | b'\n', ..] if quotes.len() == 1 => return length,
            escape @ [b'\\', ..] => length += token_length(escape),
            _ => length += 1,
        }
    }
}
