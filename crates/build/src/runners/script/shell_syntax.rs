//! Reads enough of the POSIX shell's grammar, and of Bash's additions, to find a script's pipelines.
//!
//! The grammar is specified in <https://pubs.opengroup.org/onlinepubs/9799919799/utilities/V3_chap02.html>.

use std::ops::Range;

/// How deeply commands and quotes may nest. The scanner recurses into them.
const MAX_DEPTH: usize = 64;
/// The characters that end a word unless they are quoted.
const DELIMITERS: &[u8] = b" \t\n;&|<>()";
/// The longest first, so that each is matched whole.
const REDIRECTIONS: [&str; 12] = [
    "&>>", "<<<", "<<-", "&>", ">>", ">&", ">|", "<<", "<&", "<>", "<", ">",
];

/// Where each command of a pipeline is in the script.
pub(super) type Pipeline = Vec<Range<usize>>;

/// Returns the pipelines of two or more commands that the script waits for, or `None` if it cannot be read.
pub(super) fn find_pipelines(script: &str) -> Option<Vec<Pipeline>> {
    let mut scanner = Scanner {
        text: script.as_bytes(),
        at: 0,
        depth: 0,
        here_documents: Vec::new(),
        pipelines: Vec::new(),
    };
    scanner.list()?;
    scanner.rest().is_empty().then_some(scanner.pipelines)
}

/// A method that returns `None` has met something that it cannot read.
struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
    /// The delimiters of the here-documents that start on the next line.
    here_documents: Vec<Vec<u8>>,
    pipelines: Vec<Pipeline>,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn sees(&self, text: &str) -> bool {
        self.rest().starts_with(text.as_bytes())
    }

    fn take(&mut self, text: &str) -> bool {
        let is_there = self.sees(text);
        if is_there {
            self.at += text.len();
        }
        is_there
    }

    fn sees_keyword(&self, keyword: &str) -> bool {
        let next = self.rest().get(keyword.len());
        self.sees(keyword) && next.is_none_or(|byte| DELIMITERS.contains(byte))
    }

    fn take_keyword(&mut self, keywords: &[&str]) -> bool {
        keywords
            .iter()
            .any(|keyword| self.sees_keyword(keyword) && self.take(keyword))
    }

    /// Moves up to the next `byte`, or to the end, and returns what it has passed.
    fn take_until(&mut self, byte: u8) -> &'a [u8] {
        let rest = self.rest();
        let length = memchr::memchr(byte, rest).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn nested<T>(&mut self, scan: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = (self.depth < MAX_DEPTH).then(|| scan(self))?;
        self.depth -= 1;
        result
    }

    /// Skips blanks and a comment, but no line break.
    fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
        if self.sees("#") {
            self.take_until(b'\n');
        }
    }

    /// Also skips line breaks, and the here-documents that follow them.
    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.take("\n") {
            for delimiter in std::mem::take(&mut self.here_documents) {
                while self.take_until(b'\n').trim_ascii_start() != delimiter && self.take("\n") {}
                self.take("\n");
            }
            self.skip_blanks();
        }
    }

    /// Reads commands up to the end, or up to whatever closes the construct that they are in.
    fn list(&mut self) -> Option<()> {
        loop {
            self.skip_lines();
            let closes = ["}", "fi", "done", "esac"].map(|word| self.sees_keyword(word));
            if self.rest().is_empty()
                || closes.contains(&true)
                || [")", ";;", ";&"].iter().any(|text| self.sees(text))
            {
                return Some(());
            }
            let is_between_pipelines = ["&&", "||", ";", "&"].iter().any(|it| self.take(it))
                || self.take_keyword(&["then", "elif", "else", "do", "!", "time -p", "time"]);
            if !is_between_pipelines {
                self.nested(Self::pipeline)?;
            }
        }
    }

    fn pipeline(&mut self) -> Option<()> {
        let mut commands = vec![self.command()?];
        while !self.sees("||") && (self.take("|&") || self.take("|")) {
            self.skip_lines();
            commands.push(self.command()?);
        }
        let is_in_background = self.sees("&") && !self.sees("&&");
        if commands.len() > 1 && !is_in_background {
            self.pipelines.push(commands);
        }
        Some(())
    }

    /// Reads one command with its redirections, and the blanks after it.
    fn command(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        self.compound_command()?;
        loop {
            let end = self.at;
            self.skip_blanks();
            if self.take("<(") || self.take(">(") {
                self.list_until(")")?;
            } else if let Some(operator) = REDIRECTIONS.iter().find(|it| self.take(it)) {
                if matches!(*operator, "<<" | "<<-") {
                    self.skip_blanks();
                    let mut delimiter = self.word()?.to_vec();
                    delimiter.retain(|byte| !b"'\"\\".contains(byte));
                    self.here_documents.push(delimiter);
                }
            } else if self.take("(") {
                // This defines a function.
                self.skip_blanks();
                self.take(")").then_some(())?;
                self.skip_lines();
                self.compound_command()?;
            } else if self.word()?.is_empty() {
                return (end > start).then_some(start..end);
            }
        }
    }

    /// Reads nothing if the command is a simple one.
    fn compound_command(&mut self) -> Option<()> {
        if self.sees("((") {
            self.at += 1;
            self.enclosed(b')')
        } else if self.take("(") {
            self.list_until(")")
        } else if self.take_keyword(&["{"]) {
            self.list_until("}")
        } else if self.take_keyword(&["if"]) {
            self.list_until("fi")
        } else if self.take_keyword(&["while", "until", "for", "select"]) {
            // The head of a `for` loop reads like a command.
            self.list_until("done")
        } else if self.take_keyword(&["case"]) {
            self.case_items()
        } else if self.take_keyword(&["[["]) {
            self.words_until("]]")
        } else if self.take_keyword(&["function"]) {
            self.skip_blanks();
            self.word()?;
            self.skip_lines();
            // Any `()` is read as after the name of a function without this keyword.
            if self.take_keyword(&["{"]) {
                self.list_until("}")?;
            }
            Some(())
        } else {
            Some(())
        }
    }

    fn list_until(&mut self, end: &str) -> Option<()> {
        self.list()?;
        self.take(end).then_some(())
    }

    fn case_items(&mut self) -> Option<()> {
        self.words_until("in")?;
        loop {
            self.skip_lines();
            if self.take_keyword(&["esac"]) {
                return Some(());
            }
            self.take("(");
            self.enclosed(b')')?;
            self.list()?;
            if ![";;&", ";;", ";&"].iter().any(|end| self.take(end)) {
                return self.take_keyword(&["esac"]).then_some(());
            }
        }
    }

    /// Reads words and operators that are no commands, up to and including `keyword`.
    fn words_until(&mut self, keyword: &str) -> Option<()> {
        loop {
            self.skip_lines();
            if self.take_keyword(&[keyword]) {
                return Some(());
            }
            if self.word()?.is_empty() {
                self.rest().first()?;
                self.at += 1;
            }
        }
    }

    fn word(&mut self) -> Option<&'a [u8]> {
        let start = self.at;
        while let Some(byte) = self.rest().first() {
            // An array's elements are part of its assignment.
            if self.take("=(") {
                self.enclosed(b')')?;
            } else if DELIMITERS.contains(byte) {
                break;
            } else {
                self.piece(false)?;
            }
        }
        self.text.get(start..self.at)
    }

    /// Reads up to and including `end`, which closes a quote or a bracket.
    fn enclosed(&mut self, end: u8) -> Option<()> {
        self.nested(|this| {
            while *this.rest().first()? != end {
                if end == b')' && this.take("(") {
                    this.enclosed(b')')?;
                } else {
                    this.piece(end == b'"')?;
                }
            }
            this.at += 1;
            Some(())
        })
    }

    /// Reads one character, or a whole quote or expansion.
    fn piece(&mut self, in_double_quotes: bool) -> Option<()> {
        if self.sees("$((") {
            self.at += 2;
            self.enclosed(b')')
        } else if self.take("$(") {
            self.list_until(")")
        } else if self.take("${") {
            self.enclosed(b'}')
        } else if self.take("`") {
            self.backquoted()
        } else if self.take("\"") {
            self.enclosed(b'"')
        } else if !in_double_quotes && self.take("$'") {
            while !self.take("'") {
                self.character()?;
            }
            Some(())
        } else if !in_double_quotes && self.take("'") {
            self.take_until(b'\'');
            self.take("'").then_some(())
        } else {
            self.character()
        }
    }

    /// Reads one byte, with the backslash that escapes it.
    fn character(&mut self) -> Option<()> {
        self.take("\\");
        self.rest().first()?;
        self.at += 1;
        Some(())
    }

    /// Reads the commands of a substitution in backquotes, and the closing one.
    fn backquoted(&mut self) -> Option<()> {
        let (whole, start) = (self.text, self.at);
        while !self.sees("`") {
            self.character()?;
        }
        self.text = &whole[..self.at];
        self.at = start;
        self.list()?;
        self.text = whole;
        self.take("`").then_some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns each pipeline's commands joined with ` ▸ `, the innermost first.
    fn pipelines(script: &str) -> Option<Vec<String>> {
        let spell = |commands: Pipeline| {
            Vec::from_iter(commands.into_iter().map(|range| &script[range])).join(" ▸ ")
        };
        Some(find_pipelines(script)?.into_iter().map(spell).collect())
    }

    #[test]
    fn a_pipeline_is_found_wherever_a_command_can_stand() {
        for (script, expected) in [
            ("cd é && A=1 a 2>&1 | b >|f # c | d", "A=1 a 2>&1 ▸ b >|f"),
            ("if ! a|b; then :; fi", "a ▸ b"),
            ("v=\"$(a 'x)' | b)\"", "a 'x)' ▸ b"),
            ("v=`a | b`", "a ▸ b"),
            ("f() {\n a |\n b\n}", "a ▸ b"),
            ("function f { a |& b; }", "a ▸ b"),
            ("case $x in a|b) c | d ;; (*) ;; esac", "c ▸ d"),
            ("for x in 1; do a; done | b", "for x in 1; do a; done ▸ b"),
            ("(a; b) | { c; } >f", "(a; b) ▸ { c; } >f"),
            ("a <<'END' | b\nit's c | d\nEND\ne", "a <<'END' ▸ b"),
            ("diff <(a | b) c", "a ▸ b"),
        ] {
            assert_eq!(pipelines(script).unwrap(), [expected], "{script}");
        }
    }

    #[test]
    fn other_bars_are_no_pipelines() {
        for script in [
            r#"a || b 'c|d' "e|f" g\|h ${i:-j|k} $'\'|'"#,
            "echo $((1 | 2)); ((3 | 4)); x=(a b)",
            "[[ $a =~ ^(b|c)$ || -n $d ]]",
            "a | b &",
        ] {
            assert_eq!(pipelines(script).unwrap(), [""; 0], "{script}");
        }
    }

    #[test]
    fn a_script_with_a_syntax_error_or_endless_nesting_is_not_read() {
        for script in ["a |", "| a", "'a | b", "if a | b", &"$(".repeat(100_000)] {
            assert_eq!(pipelines(script), None);
        }
    }

    proptest! {
        #[test]
        fn every_command_is_a_whole_part_of_the_script(
            script in r#"([ a\n|&;<>(){}$'"`\\#=é]|if |fi|case |in |esac|\[\[ | \]\]|function ){0,24}"#
        ) {
            for range in find_pipelines(&script).into_iter().flatten().flatten() {
                prop_assert!(script.get(range).is_some_and(|command| !command.is_empty()));
            }
        }
    }
}
