//! A member that says something about versions, and whose version that is.

use super::forms::Stated;
use super::names::{Likeness, likeness};
use super::subject::Subject;
use crate::archive::Member;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Package,
    Other,
    Unknown,
}

pub(super) struct Source {
    pub(super) member: Member,
    pub(super) path: String,
    pub(super) stated: Stated,
    /// Whose version its statement is.
    pub(super) owner: Owner,
    /// The library or import package that it speaks for. A module somewhere inside a package speaks for none.
    pub(super) name: Option<String>,
}

impl Source {
    /// Whether it speaks for a library or an import package that is named after the project.
    pub(super) fn is_named_after(&self, subject: &Subject) -> bool {
        self.likeness(subject.project.as_str()) != Likeness::Different
    }

    pub(super) fn likeness(&self, other: &str) -> Likeness {
        let name = self.name.as_deref();
        name.map_or(Likeness::Different, |name| likeness(name, other))
    }
}
