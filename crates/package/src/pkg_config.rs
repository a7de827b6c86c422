//! Reads and edits `.pc` files, for the audit, bundling and stamping. pc(5) specifies the format.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes;

use crate::config_file::regex;

/// How much text a file's variables may expand to in all. They could double a value's length with every line.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// A variable such as `prefix=/usr`, or a field such as `Libs: -lz`.
pub(crate) struct Definition {
    name: String,
    /// With its lines joined and its variables expanded. A variable that is not defined stays as `${name}`.
    pub(crate) value: String,
    /// Where the value is written in the file, without the spaces or a variable's quotes around it.
    pub(crate) range: Range<usize>,
}

pub(crate) struct PkgConfig {
    variables: HashMap<String, Definition>,
    fields: Vec<Definition>,
    /// What is left of [`MAX_EXPANDED_BYTES`].
    room: Cell<usize>,
}

impl PkgConfig {
    pub(crate) fn parse(file: impl AsRef<[u8]>) -> Self {
        static LINE: LazyLock<bytes::Regex> = LazyLock::new(|| {
            let value = r"(?:\\\r?\n|\\#|[^#\r\n])*";
            let line =
                format!(r"(?mR-u)^(?:\xef\xbb\xbf)?[ \t]*([\w.]+)[ \t]*([:=])[ \t]*({value})");
            bytes::Regex::new(&line).expect("the pattern is valid")
        });
        /// `-l z` is one option, as `-lz` is.
        static SPLIT_OPTION: LazyLock<regex::Regex> =
            LazyLock::new(|| regex(r"((?:^|[ \t])-[lLI])[ \t]+"));
        let mut parsed = Self {
            variables: HashMap::new(),
            fields: Vec::new(),
            room: Cell::new(MAX_EXPANDED_BYTES),
        };
        for line in LINE.captures_iter(file.as_ref()) {
            let (_, [name, separator, value]) = line.extract();
            let is_variable = separator == b"=";
            let mut start = line.get_match().end() - value.len();
            // A line may be continued into an empty one.
            let mut value = value.trim_ascii_end();
            while let Some(rest) = value.strip_suffix(b"\\") {
                value = rest.trim_ascii_end();
            }
            if let [first @ (b'"' | b'\''), inside @ .., last] = value
                && is_variable
                && first == last
                && !inside.contains(first)
            {
                (start, value) = (start + 1, inside);
            }
            let mut definition = Definition {
                name: String::from_utf8_lossy(name).into_owned(),
                value: parsed.expand(value),
                range: start..start + value.len(),
            };
            if is_variable {
                parsed.variables.insert(definition.name.clone(), definition);
            } else {
                definition.value = SPLIT_OPTION
                    .replace_all(&definition.value, "$1")
                    .into_owned();
                parsed.fields.push(definition);
            }
        }
        parsed
    }

    /// Returns what a part of a value stands for.
    pub(crate) fn expand(&self, written: &[u8]) -> String {
        static VARIABLE: LazyLock<regex::Regex> = LazyLock::new(|| regex(r"\$\{([^}]*)\}"));
        let text = String::from_utf8_lossy(written);
        let joined = text.replace("\\\r\n", "").replace("\\\n", "");
        let expanded = VARIABLE.replace_all(&joined, |found: &regex::Captures| {
            match self.variable(&found[1]) {
                Some(Definition { value, .. }) if value.len() <= self.room.get() => {
                    self.room.update(|room| room - value.len());
                    value.clone()
                }
                _ => found[0].to_owned(),
            }
        });
        expanded.trim().to_owned()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&Definition> {
        self.variables.get(name)
    }

    /// Returns each line of a field. pkg-config joins repeated ones, and ignores the case of their names.
    pub(crate) fn field(&self, name: &str) -> impl Iterator<Item = &Definition> {
        let fields = self.fields.iter();
        fields.filter(move |field| field.name.eq_ignore_ascii_case(name))
    }

    /// Returns the options of a field such as `Libs`.
    pub(crate) fn flags(&self, field: &str) -> impl Iterator<Item = &str> {
        let lines = self.field(field);
        lines.flat_map(|line| line.value.split_whitespace())
    }

    /// Returns each module of a field such as `Requires`, and the same with its version, as in `zlib >= 1.2`.
    pub(crate) fn modules<'a>(&'a self, field: &'a str) -> Vec<(&'a str, &'a str)> {
        static MODULE: LazyLock<regex::Regex> =
            LazyLock::new(|| regex(r"([^ \t,<>=!]+)(?:[ \t]*[<>=!]+[ \t]*[^ \t,]+)?"));
        let lines = self.field(field);
        let found = lines.flat_map(|line| MODULE.captures_iter(&line.value));
        let found = found.map(|found| found.extract());
        found.map(|(whole, [name])| (name, whole)).collect()
    }
}

/// Returns a `.pc` file in which `field` has the value that `change` makes of its old one, as that is written.
pub(crate) fn with_field(text: &str, field: &str, change: impl FnOnce(&str) -> String) -> String {
    let file = PkgConfig::parse(text);
    let ranges = Vec::from_iter(file.field(field).map(|line| line.range.clone()));
    let old = Vec::from_iter(ranges.iter().map(|range| &text[range.clone()])).join(" ");
    let new = change(&old);
    let new = new.trim();
    let Some((first, repeats)) = ranges.split_first() else {
        // The last line may be unfinished, or be continued, and must not take in the new one.
        let mut text = text.to_owned();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        if text.ends_with("\\\n") || text.ends_with("\\\r\n") {
            text.push('\n');
        }
        return format!("{text}{field}: {new}\n");
    };
    let mut text = text.to_owned();
    for range in repeats.iter().rev() {
        text.replace_range(range.clone(), "");
    }
    let before = text[..first.start].trim_end_matches([' ', '\t']);
    let space = if new.is_empty() { "" } else { " " };
    format!("{before}{space}{new}{}", &text[first.end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_pkg_config_reads_it() {
        let file = PkgConfig::parse(
            "\u{feff}a='/x'\r\nb=${a}/lib\r\nLIBS: -L${b} \\\r\n -lm # -lc\r\nLibs: -l z \\\r\n\r\n\
             CFlags: -DA\\\nB -DC=\\#\nRequires: zlib >= 1.2, \\\n b,c=3 d\nRequires: e\n",
        );
        assert_eq!(
            Vec::from_iter(file.flags("Libs")),
            ["-L/x/lib", "-lm", "-lz"]
        );
        assert_eq!(Vec::from_iter(file.flags("Cflags")), ["-DAB", r"-DC=\#"]);
        assert_eq!(
            file.modules("Requires"),
            [
                ("zlib", "zlib >= 1.2"),
                ("b", "b"),
                ("c", "c=3"),
                ("d", "d"),
                ("e", "e")
            ]
        );
    }

    #[test]
    fn variables_that_multiply_stop_growing() {
        let doubled = "a=${a}${a}\n".repeat(15);
        let uses = "Libs: ${a}\n".repeat(1000);
        let file = PkgConfig::parse(format!("a=x\n{doubled}{uses}"));
        let length: usize = file.flags("Libs").map(str::len).sum();
        assert!(length < 2 * MAX_EXPANDED_BYTES);
        assert_eq!(file.flags("Libs").next().map(str::len), Some(1 << 15));
    }

    #[test]
    fn a_field_is_changed_however_it_is_written() {
        for (old, new) in [
            ("Name: a", "Name: a\nCflags: -DN\n"),
            ("Libs: -la \\", "Libs: -la \\\n\nCflags: -DN\n"),
            ("Cflags: -DA \\\n\nName: a", "Cflags: -DA -DN \\\n\nName: a"),
            ("Cflags:\r\n", "Cflags: -DN\r\n"),
            (
                "\u{feff}CFlags: -I${i} # é\n",
                "\u{feff}CFlags: -I${i} -DN # é\n",
            ),
            (
                "Cflags: -DA\nCflags: -DB\n",
                "Cflags: -DA -DB -DN\nCflags: \n",
            ),
        ] {
            assert_eq!(with_field(old, "Cflags", |old| format!("{old} -DN")), new);
        }
    }
}
