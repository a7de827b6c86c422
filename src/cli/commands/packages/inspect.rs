//! `nightwheel inspect`

use std::convert::Infallible;
use std::path::PathBuf;

use nightwheel_core::parallel::in_parallel;
use nightwheel_package::audit::Report;
use nightwheel_package::audit_path;

use crate::api::Error;
use crate::cli::options;
use crate::cli::report::reference::severity_word;
use crate::cli::report::text::or_dash;
use crate::cli::session::{CommandResult, Exit, Session};

/// How many findings of one code are shown without `-v`.
const MAX_SHOWN: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Wheels, archives, folders or single binaries
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Decode x86 code, and report its instruction sets
    #[arg(long)]
    cpu: bool,
    #[command(flatten)]
    requirements: options::Requirements,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    if let Some(path) = args.paths.iter().find(|path| !path.exists()) {
        return Err(Error::usage(
            format!("there is no `{}`", path.display()),
            "name a wheel, an archive, a folder or a binary",
        ));
    }
    let expected = args.requirements.expected();
    let cpu = args.cpu || expected.require.cpu.is_some();
    let Ok(reports) = in_parallel(&args.paths, 2, |path| {
        Ok::<_, Infallible>(audit_path(path, &expected, cpu))
    });
    let ok = reports.iter().all(|report| report.ok);
    session.out.outcome(&reports, ok, || {
        let mut lines = Vec::new();
        for report in &reports {
            lines.extend(fact_lines(report));
            lines.extend(finding_lines(report, session.out.verbose));
        }
        lines
    });
    Ok(Exit::success_if(ok))
}

fn fact_lines(report: &Report) -> Vec<String> {
    let cuda = &report.cuda;
    let mut gpu = Vec::from_iter(cuda.runtime.iter().map(|major| format!("cuda{major}")));
    gpu.extend(cuda.cudnn.iter().map(|major| format!("cudnn{major}")));
    gpu.extend(cuda.sass.iter().chain(&cuda.ptx).cloned());
    let mut cpu = Vec::new();
    if let Some(found) = &report.cpu {
        cpu.push(found.level.to_string());
        cpu.extend(found.sets.iter().cloned());
    }

    let verdict = if report.ok { "ok" } else { "NOT OK" };
    let mut lines = vec![format!("{}: {verdict}", report.file)];
    for (label, words) in [
        (
            "claimed",
            report.claimed.iter().map(ToString::to_string).collect(),
        ),
        ("proved", vec![or_dash(report.proved.as_ref())]),
        ("cuda", gpu),
        ("cpu", cpu),
        ("outside", report.needs.external.iter().cloned().collect()),
    ] {
        if !words.is_empty() {
            lines.push(format!("  {label:8} {}", words.join(" ")));
        }
    }
    lines
}

fn finding_lines(report: &Report, verbose: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in report
        .findings
        .chunk_by(|a, b| a.severity == b.severity && a.code == b.code)
    {
        let shown = if verbose {
            alike.len()
        } else {
            alike.len().min(MAX_SHOWN)
        };
        for finding in &alike[..shown] {
            lines.push(format!("  {}: {finding}", severity_word(finding.severity)));
        }
        if shown < alike.len() {
            lines.push(format!(
                "    and {} more, which -v lists",
                alike.len() - shown
            ));
        }
        lines.push(format!("    hint: {}", alike[0].fix));
    }
    lines
}
