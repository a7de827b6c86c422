//! What `diff` compares and `bisect` searches between: a night, or one commit of a night that has several.

use std::collections::BTreeSet;

use nightwheel_core::{Night, Revision};

use super::error::Error;
use crate::error::backticked;

/// A place in a channel's history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Point {
    Night(Night),
    /// The hash may be shortened.
    Commit(Revision),
}

/// Fails unless `wanted` names exactly one of the `known` commits. `what` says in the error which files were looked at.
pub(super) fn check_commit<'a>(
    wanted: &Revision,
    known: impl Iterator<Item = &'a Revision>,
    what: &str,
) -> Result<(), Error> {
    let matching = BTreeSet::from_iter(known.filter(|it| it.matches(wanted)));
    // Two uploads may have shortened one hash differently.
    let longest = matching.iter().max_by_key(|it| it.to_string().len());
    match longest {
        None => Err(no_commit(wanted, what)),
        Some(longest) if matching.iter().all(|it| it.matches(longest)) => Ok(()),
        Some(_) => Err(Error::choice(
            format!("several commits start with {wanted}"),
            format!("give one of {}", backticked(matching)),
        )),
    }
}

pub(super) fn no_commit(commit: &Revision, what: &str) -> Error {
    Error::failed(
        format!("of the commit {commit}, the channel has no {what}"),
        "give the hash of a commit that was built, or uploaded with `--commit`; a night's `manifest.json` has each file's",
    )
}
