//! The whole of the `recover` command: the ledger first, and then the pages.

use std::collections::BTreeSet;

use nightwheel_core::Page;
use nightwheel_package::audit::Severity;

use super::verify;
use crate::format::Retention;
use crate::{Channel, Error, Fault, Recovery};

/// Rebuilds the ledger if it needs that. Otherwise renders the pages again if any of them is wrong.
pub fn recover(channel: &Channel, policy: &Retention, dry_run: bool) -> Result<Recovery, Error> {
    let mut recovery = channel.recover(policy, dry_run)?;
    if !recovery.faults.is_empty() {
        return Ok(recovery);
    }
    let mut wrong_pages = BTreeSet::new();
    for problem in verify(channel, false)?.problems {
        let is_page = problem.path.is_directory() || problem.path.as_str().parse::<Page>().is_ok();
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
