//! Tells a package's own statements of its version from those of other code that it carries.
//!
//! Nothing marks them, so two things are weighed: whether the file is named after the project, and whether it says a
//! version that the project had. docs/promote.md has the rules as a table.

use nightwheel_core::{Bump, FileKind, Version, bumped, date_in};

use super::forms::{Form, Role, Statement};
use super::layout::Layout;
use super::names::Likeness;
use super::source::{Owner, Source};
use super::spelling::numbers_of;
use super::subject::{Subject, is_vendored};
use crate::archive::{Member, parent};
use crate::stamp::error::Error;

/// The top folders of a source whose versions are samples.
const SAMPLE_FOLDERS: [&str; 6] = ["benchmarks", "doc", "docs", "examples", "test", "tests"];

/// What a stated version is to the package.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    /// Its nightly version, date and all.
    Nightly,
    /// It has the numbers of the nightly version, or of the version before stamping.
    Built,
    /// The patch or minor release before one of those.
    Previous,
    None,
}

/// Reads the members that are wanted and may state a version, each as `prepare` returns it, and finds their owners.
pub(super) fn survey(
    subject: &Subject,
    is_wanted: impl Fn(&str) -> bool,
    prepare: impl Fn(&Member, Vec<u8>) -> Vec<u8>,
) -> Result<Vec<Source>, Error> {
    let mut sources = Vec::new();
    let is_read = |member: &Member| {
        let path = subject.path_of(member);
        Form::of(path).is_some() && is_wanted(path)
    };
    let is_expected = |it: &Version| is_built_as(subject, it);
    subject.read_each(is_read, |member, bytes| {
        let path = subject.path_of(member);
        let stated = Form::of(path).map(|form| form.read(&prepare(member, bytes), &is_expected));
        let stated = stated.unwrap_or_default();
        if stated.statement.is_some()
            || stated.computed.is_some()
            || !stated.requirements.is_empty()
        {
            sources.push(Source {
                member: member.clone(),
                path: path.to_owned(),
                stated,
                owner: Owner::Other,
                name: None,
            });
        }
    })?;

    let layout = Layout::of(subject, &sources);
    let names = Vec::from_iter(sources.iter().map(|it| layout.name_of(it)));
    for (source, name) in sources.iter_mut().zip(names) {
        source.name = name.filter(|_| !is_set_apart(subject, &source.path));
    }
    let judge = Judge::new(subject, &layout, &sources);
    let owners = Vec::from_iter(sources.iter().map(|it| judge.owner_of(it)));
    for (source, owner) in sources.iter_mut().zip(owners) {
        source.owner = owner;
    }
    Ok(sources)
}

/// Whether a member's folder says that it is other code, or a sample.
fn is_set_apart(subject: &Subject, path: &str) -> bool {
    let top = path.split('/').next().unwrap_or_default();
    is_vendored(path) || (subject.kind != FileKind::Wheel && SAMPLE_FOLDERS.contains(&top))
}

pub(super) fn is_built_as(subject: &Subject, version: &Version) -> bool {
    matches!(
        relation(subject, version),
        Relation::Nightly | Relation::Built
    )
}

fn relation(subject: &Subject, version: &Version) -> Relation {
    // CMake's fourth number is a common place for the date.
    let undated = |version: &Version| {
        let numbers = version.release().iter().enumerate();
        let is_date = |number: u64| date_in(&Version::new([number])).is_some();
        let numbers = numbers.take_while(|(index, it)| *index == 0 || !is_date(**it));
        Version::new(numbers.map(|(_, it)| *it))
    };
    let known = [subject.own, subject.original].map(undated);
    let is_followed = |bump| known.contains(&bumped(&numbers_of(version), bump));
    if !known.contains(&undated(version)) {
        if is_followed(Bump::Patch) || is_followed(Bump::Minor) {
            Relation::Previous
        } else {
            Relation::None
        }
    } else if date_in(version).is_some_and(|date| Some(date) == date_in(subject.own)) {
        Relation::Nightly
    } else {
        Relation::Built
    }
}

struct Judge<'a> {
    subject: &'a Subject<'a>,
    /// The statements that speak for a library or an import package, and whose role is certain.
    principals: Vec<(&'a Source, &'a Statement, Relation)>,
    has_namesake_module: bool,
}

impl<'a> Judge<'a> {
    fn new(subject: &'a Subject<'a>, layout: &Layout, sources: &'a [Source]) -> Self {
        let principals = sources.iter().filter_map(|source| {
            let statement = source.stated.statement.as_ref()?;
            (source.name.is_some() && statement.role.is_certain())
                .then(|| (source, statement, relation_of(subject, statement)))
        });
        Self {
            subject,
            principals: principals.collect(),
            has_namesake_module: layout.has_namesake(),
        }
    }

    fn owner_of(&self, source: &Source) -> Owner {
        let Some(statement) = &source.stated.statement else {
            return Owner::Other;
        };
        let role = statement.role;
        match (relation_of(self.subject, statement), self.likeness(source)) {
            _ if is_set_apart(self.subject, &source.path) => Owner::Other,
            (Relation::Nightly, _)
            | (Relation::Built, Likeness::Same | Likeness::Related)
            | (Relation::Previous, Likeness::Same) => Owner::Package,
            (Relation::Built, _) if self.is_sole_candidate(source, role) => Owner::Package,
            (Relation::Built, _) if role == Role::VersionTuple && self.is_beside_own(source) => {
                Owner::Package
            }
            _ if !role.is_certain() => Owner::Other,
            (_, Likeness::Same) if role == Role::Module => Owner::Package,
            // A binding may well be named after the library that it carries.
            (Relation::Built, _) | (_, Likeness::Same | Likeness::Related) => Owner::Unknown,
            _ if source.name.is_some() && self.lacks_own_statement(role) => Owner::Unknown,
            _ => Owner::Other,
        }
    }

    /// Whether a module is in the folder of one that is named after the project and has its version.
    fn is_beside_own(&self, source: &Source) -> bool {
        let mut own = self
            .principals
            .iter()
            .filter(|(other, ..)| other.is_named_after(self.subject));
        own.any(|(other, ..)| parent(&other.path) == parent(&source.path))
    }

    /// A name that another file states the nightly version for is as good as the project's.
    fn likeness(&self, source: &Source) -> Likeness {
        let stamped = (self.principals.iter()).filter(|(.., it)| *it == Relation::Nightly);
        let names = stamped.filter_map(|(source, ..)| source.name.as_deref());
        let names = names.chain([self.subject.project.as_str()]);
        let best = names.map(|name| source.likeness(name)).min();
        best.unwrap_or(Likeness::Different)
    }

    /// Whether no file of this role has the project's name, and all that have its version are of one library.
    fn is_sole_candidate(&self, source: &Source, role: Role) -> bool {
        let is_rival = |(other, statement, relation): &(&Source, &Statement, Relation)| {
            let is_unrelated = |name| source.likeness(name) == Likeness::Different;
            statement.role == role
                && (other.is_named_after(self.subject)
                    || (*relation == Relation::Built
                        && other.name.as_deref().is_some_and(is_unrelated)))
        };
        let is_plausible = role.is_certain()
            || (self.subject.kind == FileKind::Wheel && !self.has_namesake_module);
        source.name.is_some() && is_plausible && !self.principals.iter().any(is_rival)
    }

    /// Whether a statement of this role is to be expected of the package, and none is known to be its own.
    fn lacks_own_statement(&self, role: Role) -> bool {
        let is_expected = match self.subject.kind {
            FileKind::Wheel => role == Role::Module && !self.has_namesake_module,
            FileKind::Archive => role == Role::Library,
            FileKind::Sdist => false,
        };
        let may_be_own = |(source, statement, relation): &(&Source, &Statement, Relation)| {
            statement.role == role
                && (source.is_named_after(self.subject)
                    || matches!(relation, Relation::Nightly | Relation::Built))
        };
        is_expected && !self.principals.iter().any(may_be_own)
    }
}

fn relation_of(subject: &Subject, statement: &Statement) -> Relation {
    let version = statement.version();
    version.map_or(Relation::None, |it| relation(subject, &it))
}
