//! Plans the changes that make a nightly's members say a release's version, and lists those that cannot be made.

use std::collections::{BTreeMap, HashMap};

use nightwheel_core::{FileKind, ProjectName, Version, public_version};

use super::dated_text;
use super::file::VersionFile;
use super::forms::{Computed, Form, Requirement, Role, Statement};
use super::names::is_same_name;
use super::ownership::{is_built_as, survey};
use super::source::{Owner, Source};
use super::spelling::{Edit, Spelling, edited, numbers_of};
use super::subject::Subject;
use crate::archive::{Member, parent};
use crate::facts::{Contents, Entry};
use crate::stamp::error::Error;

/// What a promotion knows about versions, beyond the name of the file at hand.
#[derive(Debug, Clone, Default)]
pub struct ReleaseVersions {
    /// The version of each project that is released, without a variant.
    pub projects: BTreeMap<ProjectName, Version>,
    /// The members that hold their package's version, by the user's word.
    pub files: Vec<VersionFile>,
}

/// A member that may state another version than the release's.
#[derive(Debug, Clone)]
pub struct VersionDoubt {
    pub path: String,
    /// The rest of a sentence that starts with the member.
    pub problem: String,
    /// Whether the version comes from a binary or from another package, where no promotion could reach it.
    pub is_out_of_reach: bool,
}

pub(crate) struct Release {
    version: Version,
    nightly: Version,
    project: ProjectName,
    projects: BTreeMap<ProjectName, Version>,
    /// By the member's name.
    edits: HashMap<String, Vec<Edit>>,
    /// The versions that the package's own statements had.
    pub(super) replaced: Vec<Version>,
    pub(crate) doubts: Vec<VersionDoubt>,
}

impl Release {
    pub(crate) fn plan(
        subject: &Subject,
        version: &Version,
        given: &ReleaseVersions,
    ) -> Result<Self, Error> {
        let mut release = Self {
            version: version.clone(),
            nightly: subject.own.clone(),
            project: subject.project.clone(),
            projects: given.projects.clone(),
            edits: HashMap::new(),
            replaced: Vec::new(),
            doubts: Vec::new(),
        };
        let mut sources = survey(subject, |_| true, |_, bytes| bytes)?;
        for source in &mut sources {
            let file = given.files.iter().find(|it| it.is_at(&source.path));
            if file.is_some() {
                source.owner = Owner::Package;
            }
            if file.is_none_or(|file| file.pattern.is_none()) {
                release.plan_statement(subject, source);
            }
        }
        for source in &sources {
            for requirement in &source.stated.requirements {
                release.plan_requirement(subject, &sources, source, requirement);
            }
        }
        let has_given_file = (subject.facts.members()).any(|member| {
            given
                .files
                .iter()
                .any(|it| it.is_at(subject.path_of(member)))
        });
        if subject.kind == FileKind::Wheel && !has_given_file {
            release.check_computed(subject, &sources)?;
        }
        Ok(release)
    }

    /// Returns a member's bytes as the release has them.
    pub(super) fn rewrite(&self, member: &Member, mut bytes: Vec<u8>) -> Vec<u8> {
        if let Some(edits) = self.edits.get(&member.name) {
            bytes = edited(&bytes, edits.clone());
        }
        let edits = self.dated_edits(&bytes);
        if edits.is_empty() {
            return bytes;
        }
        edited(&bytes, edits)
    }

    pub(super) fn may_change(&self, member: &Member) -> bool {
        dated_text::is_distinct(&self.nightly) || self.edits.contains_key(&member.name)
    }

    fn dated_edits(&self, bytes: &[u8]) -> Vec<Edit> {
        if !dated_text::is_distinct(&self.nightly) || bytes.contains(&0) {
            return Vec::new();
        }
        dated_text::edits(bytes, &self.nightly, |project| match project {
            Some(other) if other != self.project => self.projects.get(&other),
            _ => Some(&self.version),
        })
    }

    fn add(&mut self, source: &Source, edits: impl IntoIterator<Item = Edit>) {
        for edit in edits {
            let member = source.member.name.clone();
            self.edits.entry(member).or_default().push(edit);
        }
    }

    fn doubt(&mut self, source: &Source, problem: String, is_out_of_reach: bool) {
        self.doubts.push(VersionDoubt {
            path: source.path.clone(),
            problem,
            is_out_of_reach,
        });
    }

    fn plan_statement(&mut self, subject: &Subject, source: &Source) {
        let Some(statement) = &source.stated.statement else {
            return;
        };
        let text = statement.text.escape_debug();
        let problem = match source.owner {
            Owner::Other => return,
            Owner::Package if !statement.slots.is_empty() => {
                let mut slots = statement.slots.clone();
                // Outside a wheel, a `VERSION` file that had only numbers may be one that CMake reads.
                if subject.kind != FileKind::Wheel
                    && Form::of(&source.path) == Some(Form::Plain)
                    && statement.version().is_some_and(|it| it == numbers_of(&it))
                {
                    slots[0].spelling = Spelling::Numeric;
                }
                let edits = Vec::from_iter(slots.iter().map(|slot| slot.fill(&self.version)));
                self.add(source, edits);
                self.replaced.extend(statement.version());
                return;
            }
            Owner::Package if statement.role == Role::Module => {
                format!("adds more to `{text}` to make its `__version__`")
            }
            _ if self.is_said_by(source, statement) => return,
            Owner::Package => format!("says `{text}`, and compares versions in a way of its own"),
            Owner::Unknown => {
                format!("says `{text}`, which may be the package's version or that of other code")
            }
        };
        self.doubt(source, problem, false);
    }

    fn is_said_by(&self, source: &Source, statement: &Statement) -> bool {
        let expected = match Form::of(&source.path) {
            Some(Form::CMakeVersion(_)) => numbers_of(&self.version),
            _ => public_version(&self.version),
        };
        statement.version().map(Version::without_local) == Some(expected)
    }

    /// Moves a requirement along with the library that it names, or notes that it would shut that library out.
    fn plan_requirement(
        &mut self,
        subject: &Subject,
        sources: &[Source],
        source: &Source,
        requirement: &Requirement,
    ) {
        let Some((old, new)) = self.change_of(subject, sources, requirement) else {
            return;
        };
        let (old, asked) = (numbers_of(&old), &requirement.version);
        if old == numbers_of(asked) && requirement.allows(asked) {
            self.add(source, [requirement.slot.fill(&new)]);
        } else if requirement.allows(&old) && !requirement.allows(&new) {
            let name = &requirement.name;
            let problem = format!("limits `{name}` by {asked}, which rules out {new}");
            self.doubt(source, problem, false);
        }
    }

    /// Returns the old and the new version of the library that a requirement names, if it is getting another.
    fn change_of(
        &self,
        subject: &Subject,
        sources: &[Source],
        requirement: &Requirement,
    ) -> Option<(Version, Version)> {
        let mut carried = sources.iter().filter_map(|source| {
            let statement = source.stated.statement.as_ref()?;
            let name = statement.name.as_ref()?;
            (statement.role == Role::Library && name.eq_ignore_ascii_case(&requirement.name))
                .then_some((source.owner, statement))
        });
        if let Some((owner, statement)) = carried.next() {
            let is_rewritten = owner == Owner::Package && !statement.slots.is_empty();
            let old = statement.version().filter(|_| is_rewritten)?;
            return Some((old, self.version.clone()));
        }
        let mut others = self.projects.iter().filter(|(it, _)| **it != self.project);
        let (_, new) = others.find(|(it, _)| is_same_name(it.as_str(), &requirement.name))?;
        let old = &requirement.version;
        is_built_as(subject, old).then(|| (old.clone(), new.clone()))
    }

    /// A `__version__` that is no literal is trusted if something that it may be made from gets the release's version.
    fn check_computed(&mut self, subject: &Subject, sources: &[Source]) -> Result<(), Error> {
        let own = sources.iter().filter(|it| it.is_named_after(subject));
        let computed = Vec::from_iter(own.filter(|it| it.stated.computed.is_some()));
        let Some(first) = computed.first() else {
            return Ok(());
        };
        let is_from = |origin: &Computed| {
            (computed.iter()).any(|it| it.stated.computed.as_ref() == Some(origin))
        };
        let has_input = sources.iter().any(|it| self.can_be_input(it));
        if has_input || is_from(&Computed::Metadata) || !self.doubts.is_empty() {
            return Ok(());
        }
        let mut has_dated_text = false;
        subject.read_each(
            |member| !parent(&member.name).ends_with(".dist-info"),
            |_, bytes| has_dated_text |= !self.dated_edits(&bytes).is_empty(),
        )?;
        if has_dated_text {
            return Ok(());
        }
        let is_binary = |it: &Entry| matches!(it.contents, Contents::Binary(_));
        let has_numbers_only = sources.iter().any(|it| it.owner == Owner::Package);
        let is_out_of_reach = !has_numbers_only
            && (subject.facts.entries.iter().any(is_binary) || !is_from(&Computed::Expression));
        let problem = if has_numbers_only {
            format!(
                "makes its `__version__` from numbers that cannot say {}",
                self.version
            )
        } else {
            "takes its `__version__` from something that cannot be rewritten".to_owned()
        };
        if !is_out_of_reach || *subject.original != public_version(&self.version) {
            self.doubt(first, problem, is_out_of_reach);
        }
        Ok(())
    }

    /// Whether Python code could read the release's version from this source.
    fn can_be_input(&self, source: &Source) -> bool {
        let has_room = |statement: &Statement| {
            let numbers = statement.slots.iter().map(|slot| match slot.spelling {
                Spelling::Number(index) => index + 1,
                _ => usize::MAX,
            });
            let kept = self
                .version
                .release()
                .iter()
                .take(numbers.max().unwrap_or(1));
            statement.has_suffixes() || Version::new(kept) == public_version(&self.version)
        };
        source.owner == Owner::Package
            && matches!(Form::of(&source.path), Some(Form::Python | Form::Plain))
            && source.stated.statement.as_ref().is_some_and(has_room)
    }
}
