//! Audits a package again after bundling.

use nightwheel_core::PlatformTag;

use super::audited::{Package, check_kind};
use super::error::Error;
use super::gate;
use super::input::Input;
use super::settings::Stamp;
use crate::audit::{self, Expected};
use crate::binary::Depth;
use crate::bundle::Reworked;
use crate::facts::Facts;

/// Returns `expected` with the libraries declared that bundling has left outside on purpose.
fn allowing_outside(reworked: &Reworked, mut expected: Expected) -> Expected {
    for library in &reworked.outside {
        let patterns = expected.require.external.get_or_insert_default();
        patterns.0.extend(globset::escape(library).parse());
    }
    expected
}

impl Package {
    /// Like [`Self::audit`]. The package keeps the debug files and the warnings.
    pub fn audit_reworked(
        reworked: &Reworked,
        input: Input,
        mut stamp: Stamp,
    ) -> Result<Self, Error> {
        stamp.expected = allowing_outside(reworked, stamp.expected);
        let mut package = Self::audit(reworked.container.clone(), input, stamp)?;
        package.warnings.extend(reworked.warnings.iter().cloned());
        package.debug_files.clone_from(&reworked.debug_files);
        Ok(package)
    }
}

/// Returns the tag that an archive proves, and the warnings about it. Unlike a [`Package`], it needs no name or version.
pub fn prove_archive(
    reworked: &Reworked,
    expected: &Expected,
) -> Result<(PlatformTag, Vec<String>), Error> {
    let expected = allowing_outside(reworked, expected.clone());
    let depth = Depth {
        cpu: expected.require.cpu.is_some(),
        exports: false,
    };
    let facts = Facts::gather(&reworked.container, depth)?;
    check_kind(&facts, false)?;
    if let Some(finding) = expected.require.check_size(&facts.file_name, facts.size) {
        return Err(Error::refused(&facts.file_name, vec![finding]));
    }
    let mut passed = gate::pass(&audit::judge(&facts, &expected), &expected.require, true)?;
    let warnings = passed
        .warnings
        .iter()
        .map(ToString::to_string)
        .chain(reworked.warnings.iter().cloned());
    Ok((passed.tags.remove(0), warnings.collect()))
}
