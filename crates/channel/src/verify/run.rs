//! The whole of `verify` and of `recover`. The checks are repeated if a publisher got in the way.

use std::collections::BTreeSet;

use nightwheel_core::Page;
use nightwheel_package::audit::Severity;

use super::Verdict;
use super::checker::Checker;
use crate::format::Retention;
use crate::{Channel, Error, Fault, Recovery};

const MAX_RUNS: u32 = 3;

/// Checks that the records, files and pages agree with the ledger.
///
/// With `deep`, it also downloads every file and checks its digest.
pub fn verify(channel: &Channel, deep: bool) -> Result<Verdict, Error> {
    let mut runs = 0;
    loop {
        let snapshot = channel.existing()?;
        let generation = snapshot.ledger.generation;
        let checker = Checker::new(snapshot, deep);
        checker.check_ledger()?;
        checker.check_records()?;
        checker.check_pages(&checker.snapshot.ledger.pages())?;
        checker.check_aliases()?;
        let verdict = checker.into_verdict();
        runs += 1;
        // If a publisher has committed meanwhile, pages that look wrong may only be newer.
        if verdict.ok || runs == MAX_RUNS || channel.snapshot()?.ledger.generation == generation {
            return Ok(verdict);
        }
    }
}

/// Rebuilds the ledger if it needs that. Otherwise renders the pages again if any of them is wrong.
pub fn recover(channel: &Channel, policy: &Retention, dry_run: bool) -> Result<Recovery, Error> {
    let mut recovery = channel.recover(policy, dry_run)?;
    if !recovery.faults.is_empty() {
        return Ok(recovery);
    }
    let mut wrong_pages = BTreeSet::new();
    let of_aliases = channel.snapshot()?.pages_with_aliases()?;
    for problem in verify(channel, false)?.problems {
        let is_page = of_aliases.contains(&Page::Alias(problem.path.clone()))
            || problem.path.is_directory()
            || problem.path.as_str().parse::<Page>().is_ok();
        if is_page && problem.severity == Severity::Error {
            wrong_pages.insert(problem.path);
        }
    }
    if !wrong_pages.is_empty() && !dry_run {
        channel.repair()?;
    }
    for path in wrong_pages {
        recovery.faults.push(Fault::PageWrong { path });
    }
    Ok(recovery)
}
