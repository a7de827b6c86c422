//! What the checks share while they judge one package.

use nightwheel_core::{Needs, WheelName};

use super::census::Census;
use super::finding::Finding;
use super::require::Require;
use crate::facts::Facts;

/// An audit in progress. The checks read its references, and add to its findings and needs.
pub(super) struct Audit<'a> {
    pub(super) facts: &'a Facts,
    /// The package's name, if it is a wheel and the name is valid.
    pub(super) wheel: Option<&'a WheelName>,
    pub(super) require: &'a Require,
    pub(super) census: &'a Census<'a>,
    pub(super) findings: Vec<Finding>,
    pub(super) needs: Needs,
}

impl Audit<'_> {
    pub(super) fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }
}
