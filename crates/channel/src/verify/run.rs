//! Runs the checks, and repeats them if a publisher got in the way.

use super::Verdict;
use super::checker::Checker;
use crate::{Channel, Error};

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
        let verdict = checker.into_verdict();
        runs += 1;
        // If a publisher has committed meanwhile, pages that look wrong may only be newer.
        if verdict.ok || runs == MAX_RUNS || channel.snapshot()?.ledger.generation == generation {
            return Ok(verdict);
        }
    }
}
