//! Makes a failure inside a pipeline fail the pipeline, in the default shell of Linux and macOS.
//!
//! `pipefail` alone is not enough. Debian's `sh` lacks it, and it takes a writer that SIGPIPE has ended for
//! a failed one, so `if ldconfig -p | grep -q libz` would go the wrong way. Each writer is therefore wrapped
//! in calls of the functions in `launch.sh`. The step's own text stays as it is, on the same lines.

use super::shell_syntax::find_pipelines;

/// Returns `step` with its pipelines checked.
pub(super) fn checked(step: &str) -> String {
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
