use std::path::{Path, PathBuf};

use super::output::or_dash;
use super::{Done, Session, Stop, options};
use crate::inspect::archive::Container;
use crate::inspect::audit::{self, Expected, Report};
use crate::inspect::binary::Depth;
use crate::inspect::facts::Facts;
use crate::support::parallel::in_parallel;

/// Of each code, without `-v`.
const MOST_SHOWN: usize = 5;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Wheels, archives, folders or single binaries
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Decode x86 code, and report its instruction sets
    #[arg(long)]
    cpu: bool,
    #[command(flatten)]
    requirements: options::Requirements,
}

fn inspect(path: &Path, expected: &Expected, cpu: bool) -> Report {
    let full = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match Container::open(&full).and_then(|container| {
        Facts::gather(
            &container,
            Depth {
                cpu,
                exports: false,
            },
        )
    }) {
        Ok(facts) => audit::judge(&facts, expected),
        Err(error) => Report::unreadable(
            full.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            &error,
        ),
    }
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    if let Some(path) = args.paths.iter().find(|path| !path.exists()) {
        return Err(Stop::usage(
            format!("there is no `{}`", path.display()),
            "name a wheel, an archive, a folder or a binary",
        ));
    }
    let expected = args.requirements.expected();
    let reports = in_parallel(&args.paths, 2, |path| {
        Ok::<_, Stop>(inspect(
            path,
            &expected,
            args.cpu || expected.require.cpu.is_some(),
        ))
    })?;
    let ok = reports.iter().all(|report| report.ok);
    session.out.result(&reports, ok, || {
        reports
            .iter()
            .flat_map(|report| lines(report, session.out.verbose))
            .collect()
    });
    Ok(ok)
}

fn lines(report: &Report, verbose: bool) -> Vec<String> {
    let mut lines = vec![format!(
        "{}: {}",
        report.file,
        if report.ok { "ok" } else { "NOT OK" }
    )];
    let mut fact = |label: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| format!("  {label:8} {}", items.join(" "))));
    };
    let cuda = &report.cuda;
    fact(
        "claimed",
        report.claimed.iter().map(ToString::to_string).collect(),
    );
    fact("proved", vec![or_dash(report.proved.as_ref())]);
    let linked = cuda
        .runtime
        .iter()
        .map(|major| format!("cuda{major}"))
        .chain(cuda.cudnn.iter().map(|major| format!("cudnn{major}")));
    fact(
        "cuda",
        linked
            .chain(cuda.sass.iter().chain(&cuda.ptx).cloned())
            .collect(),
    );
    fact(
        "cpu",
        report
            .cpu
            .iter()
            .flat_map(|cpu| {
                [cpu.level.to_string()]
                    .into_iter()
                    .chain(cpu.sets.iter().cloned())
            })
            .collect(),
    );
    fact("outside", report.needs.external.iter().cloned().collect());
    for same in report
        .findings
        .chunk_by(|a, b| (a.severity, a.code) == (b.severity, b.code))
    {
        let shown = if verbose {
            same.len()
        } else {
            same.len().min(MOST_SHOWN)
        };
        lines.extend(same[..shown].iter().map(|finding| {
            format!(
                "  {}: {finding}",
                if finding.is_error() {
                    "error"
                } else {
                    "warning"
                }
            )
        }));
        lines.extend(
            (shown < same.len())
                .then(|| format!("    and {} more, which -v lists", same.len() - shown)),
        );
        lines.push(format!("    hint: {}", same[0].fix));
    }
    lines
}
