//! The binaries whose debug information is wanted, and the files that may have it.

use crate::bundle::edit::Patched;
use crate::bundle::error::Error;
use crate::bundle::machine::{Lookup, Machine};
use crate::bundle::working_copy::WorkingCopy;

/// A binary that is in the working copy, and whose debug information is wanted.
pub(crate) struct Subject {
    pub(crate) member: String,
    /// The file name that it had when it was linked.
    pub(crate) name: String,
    /// Where it lay on the machine.
    pub(crate) folders: Vec<String>,
    /// Whether it is a bundled library, which is not expected to have debug information.
    pub(crate) is_copy: bool,
}

/// Returns the members with such a name, and then the files that the machine has. Only members come with a name.
pub(super) fn candidates(
    working: &mut WorkingCopy,
    machine: &dyn Machine,
    is_named_so: impl Fn(&str) -> bool,
    lookups: &[Lookup],
) -> Result<Vec<(Option<String>, Patched)>, Error> {
    let names = working.facts.members().map(|it| it.name.as_str());
    let members = Vec::from_iter(names.filter(|name| is_named_so(name)));
    working.unpack(members.iter().copied())?;
    let mut candidates = Vec::new();
    for name in members {
        let file = working.file(name);
        candidates.extend(file.map(|file| (Some(name.to_owned()), file.content.clone())));
    }
    if !lookups.is_empty() {
        for file in machine.fetch(lookups)?.into_iter().flatten() {
            candidates.push((None, Patched::open(&file.local)?));
        }
    }
    Ok(candidates)
}
