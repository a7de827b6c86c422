//! Writes for a POSIX shell: quoting, checked pipelines, and the status file that a script leaves.

pub use nightwheel_core::text::quote;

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

use super::shell_syntax::find_pipelines;

/// Returns `step` such that a failure inside a pipeline fails the pipeline.
///
/// `pipefail` alone is not enough. Debian's `sh` lacks it, and it takes a writer that SIGPIPE has ended for
/// a failed one, so `if ldconfig -p | grep -q libz` would go the wrong way. Each writer is therefore wrapped
/// in calls of the functions in `launch.sh`. The step's own text stays as it is, on the same lines.
pub(super) fn with_checked_pipelines(step: &str) -> String {
    if !step.contains('|') {
        return step.to_owned();
    }
    let Some(pipelines) = find_pipelines(step) else {
        return format!("nightwheel_need_pipefail; {step}");
    };
    // A call after the pipeline would replace `PIPESTATUS`. Only Bash has that, and Bash needs no such call.
    let checks_status = !step.contains("PIPESTATUS");
    let mut insertions = Vec::new();
    for (number, commands) in pipelines.iter().enumerate() {
        let [writers @ .., reader] = &commands[..] else {
            continue;
        };
        if checks_status {
            insertions.push((commands[0].start, " { ".to_owned()));
            let end = format!("; nightwheel_pipeline_ended {number}; }} ");
            insertions.push((reader.end, end));
        }
        for writer in writers {
            let start = format!(" {{ nightwheel_writer {number} && :; ");
            insertions.extend([(writer.start, start), (writer.end, "; } ".to_owned())]);
        }
    }
    insertions.sort_by_key(|(offset, _)| *offset);
    let mut text = step.to_owned();
    for (offset, insertion) in insertions.iter().rev() {
        text.insert_str(*offset, insertion);
    }
    text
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
