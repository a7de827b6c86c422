//! Which pages the channel's aliases have, and what each of them shows.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{
    AliasPath, Digest, FileName, Key, Night, PathValues, Platform, ProjectName, Revision, Variant,
};

use super::pinned_by_commit::PinnedByCommit;
use super::records::Records;
use crate::Error;
use crate::format::{Alias, AliasForm, Ledger, Listed, Manifest};

/// The part of a channel that some of its aliases' pages are made from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AliasScope {
    /// For the paths that hold neither `{date}` nor `{commit}`.
    Channel,
    /// For those that hold `{date}`.
    Night(Night),
    /// For the others. An unchanged commit has files on several nights.
    Commit(Revision),
}

/// What is at one key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct AliasPage {
    pub(crate) is_json: bool,
    pub(crate) content: AliasContent,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum AliasContent {
    /// An index's list of projects.
    Projects(BTreeSet<ProjectName>),
    /// The links to a dependency's files, which the record with this digest has.
    Upstream(Digest),
    Files {
        /// A page of links has none.
        project: Option<ProjectName>,
        /// With none, the files may have any variant.
        variant: Option<Variant>,
        files: AliasFiles,
    },
    /// A copy of the archive at this key.
    Archive { key: Key, size: u64, sha256: Digest },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum AliasFiles {
    These(Vec<Listed>),
    /// Those of these projects' lists, which are too long to hold.
    OfAllNights {
        projects: BTreeSet<ProjectName>,
        platform: Option<Platform>,
    },
}

pub(crate) type AliasPages = BTreeMap<Key, AliasPage>;

impl AliasPage {
    /// Whether the page lists this file from a project's list, or did before the file was pruned.
    pub(crate) fn follows(&self, file: &Listed) -> bool {
        let AliasContent::Files {
            variant,
            files: AliasFiles::OfAllNights { projects, platform },
            ..
        } = &self.content
        else {
            return false;
        };
        file.name.file_kind().in_index()
            && has_variant(file, variant.as_ref())
            && platform.is_none_or(|it| file.runs_on(it))
            && projects.contains(&file.name.project())
    }
}

fn has_variant(file: &Listed, variant: Option<&Variant>) -> bool {
    variant.is_none() || file.is_in_index_of(variant)
}

impl AliasScope {
    fn of_values(values: PathValues) -> Self {
        let of_commit = || values.commit.map_or(Self::Channel, Self::Commit);
        values.date.map_or_else(of_commit, Self::Night)
    }

    fn is_for(&self, alias: &Alias) -> bool {
        let path = &alias.path;
        match self {
            Self::Channel => !path.has_date() && !path.has_commit(),
            Self::Night(_) => path.has_date(),
            Self::Commit(_) => !path.has_date() && path.has_commit(),
        }
    }

    /// Returns the scopes in which the channel has pages.
    pub(crate) fn all(ledger: &Ledger) -> BTreeSet<Self> {
        let nights = ledger.listed_nights().flat_map(|(night, entry)| {
            let commits = entry.commits.iter().cloned().map(Self::Commit);
            commits.chain([Self::Night(night)])
        });
        let scopes = nights.chain([Self::Channel]);
        scopes
            .filter(|it| ledger.site.aliases.iter().any(|alias| it.is_for(alias)))
            .collect()
    }

    /// Returns the scopes that may have a page at `key`.
    pub(crate) fn of_key(key: &Key, ledger: &Ledger) -> BTreeSet<Self> {
        let roles = ledger.site.aliases.iter().flat_map(|it| it.roles_of(key));
        roles.map(|(_, values)| Self::of_values(values)).collect()
    }

    /// Returns its pages. Fails if two aliases would share one, or if one for the newest archive fits several.
    pub(crate) fn pages(&self, records: &dyn Records) -> Result<AliasPages, Error> {
        let ledger = records.ledger();
        if !ledger.site.aliases.iter().any(|it| self.is_for(it)) {
            return Ok(AliasPages::new());
        }
        let has_commits =
            (ledger.site.aliases.iter()).any(|it| self.is_for(it) && it.path.has_commit());
        let mut files = Vec::new();
        let mut pinned = PinnedByCommit::default();
        match self {
            Self::Channel => files.extend(ledger.latest.values().cloned()),
            Self::Night(night) => {
                if ledger.is_listed(*night)
                    && let Some(manifest) = records.manifest(*night)?
                {
                    let manifest = manifest.as_indexes_show_it();
                    files.extend(manifest.own_and_borrowed().cloned());
                    if has_commits {
                        pinned.add(records, &manifest, &files)?;
                    }
                }
            }
            Self::Commit(commit) => {
                for (night, _) in ledger
                    .listed_nights()
                    .filter(|(_, it)| it.commits.contains(commit))
                {
                    let Some(manifest) = records.manifest(night)? else {
                        continue;
                    };
                    let manifest = manifest.as_indexes_show_it();
                    let own = manifest
                        .listed()
                        .filter(|it| it.commit.as_ref() == Some(commit));
                    let own = Vec::from_iter(own.cloned());
                    pinned.add(records, &manifest, &own)?;
                    files.extend(own);
                }
            }
        }
        self.pages_of_files(ledger, &files, &pinned)
    }

    /// Like [`Self::pages`], if the scope has these `files`. The channel's are its newest archives.
    pub(crate) fn pages_of_files(
        &self,
        ledger: &Ledger,
        files: &[Listed],
        pinned: &PinnedByCommit,
    ) -> Result<AliasPages, Error> {
        let mut pages = AliasPages::new();
        for alias in ledger.site.aliases.iter().filter(|it| self.is_for(it)) {
            for copy in self.copies(alias, ledger, files, pinned) {
                for (key, content) in copy.pages()? {
                    let is_json = alias.form == AliasForm::Json;
                    match pages.entry(key) {
                        Entry::Vacant(slot) => slot.insert(AliasPage { is_json, content }),
                        Entry::Occupied(taken) => {
                            return Err(Error::AliasesCollide(taken.key().clone()));
                        }
                    };
                }
            }
        }
        Ok(pages)
    }

    /// Returns a copy of the alias for each set of values that its path gets in this scope.
    fn copies<'a>(
        &self,
        alias: &'a Alias,
        ledger: &'a Ledger,
        files: &'a [Listed],
        pinned: &'a PinnedByCommit,
    ) -> Vec<AliasCopy<'a>> {
        let covers_all_nights = *self == Self::Channel && alias.form != AliasForm::Latest;
        let mut commits = BTreeSet::from([None]);
        if alias.path.has_commit() {
            commits = files
                .iter()
                .filter_map(|it| it.commit.as_ref())
                .filter(|it| it.is_full_hash())
                .map(Some)
                .collect();
        }
        let mut copies = Vec::new();
        for commit in commits {
            let of_commit = || {
                files
                    .iter()
                    .filter(move |it| commit.is_none() || it.commit.as_ref() == commit)
                    .chain(commit.map(|it| pinned.of(it)).unwrap_or_default())
            };
            let mut variants = BTreeSet::from([alias.variant.as_ref()]);
            if alias.path.has_variant() {
                let known = if covers_all_nights {
                    ledger.indexes.variants()
                } else {
                    let is_of_its_kind = |it: &&Listed| {
                        it.name.file_kind().in_latest() == (alias.form == AliasForm::Latest)
                    };
                    of_commit()
                        .filter(is_of_its_kind)
                        .filter_map(|it| it.variant.as_ref())
                        .collect()
                };
                let is_wanted =
                    |it: &&Variant| alias.variant.as_ref().is_none_or(|own| own.same_as(it));
                variants = known.into_iter().filter(is_wanted).map(Some).collect();
            }
            for variant in variants {
                let values = PathValues {
                    variant: variant.cloned(),
                    date: if let Self::Night(night) = self {
                        Some(*night)
                    } else {
                        None
                    },
                    commit: commit.cloned(),
                };
                let files = of_commit().filter(|it| alias.takes(it) && has_variant(it, variant));
                copies.push(AliasCopy {
                    alias,
                    ledger,
                    path: alias.path.filled(&values),
                    variant,
                    files: (!covers_all_nights).then(|| files.collect()),
                });
            }
        }
        copies
    }
}

/// An alias with values in place of its path's fields.
struct AliasCopy<'a> {
    alias: &'a Alias,
    ledger: &'a Ledger,
    path: Key,
    variant: Option<&'a Variant>,
    /// The files that it takes, or `None` if they are those of all nights.
    files: Option<Vec<&'a Listed>>,
}

impl AliasCopy<'_> {
    fn pages(&self) -> Result<Vec<(Key, AliasContent)>, Error> {
        // An address with no fields is there from the start.
        if self.alias.path.has_fields() && self.projects().is_empty() {
            return Ok(Vec::new());
        }
        Ok(match self.alias.form {
            AliasForm::Simple | AliasForm::Json => self.index(),
            AliasForm::Links => {
                let keys = Alias::keys_of_links(self.path.clone()).into_iter();
                keys.map(|key| (key, self.files_of(None))).collect()
            }
            AliasForm::Latest => {
                Vec::from_iter(self.newest_archive()?.map(|it| (self.path.clone(), it)))
            }
        })
    }

    fn projects(&self) -> BTreeSet<ProjectName> {
        if let Some(files) = &self.files {
            return files.iter().map(|file| file.name.project()).collect();
        }
        let indexes = &self.ledger.indexes;
        let projects = match self.variant {
            Some(variant) => indexes.projects(None, Some(variant)),
            None => indexes.all_projects().collect(),
        };
        projects
            .into_iter()
            .filter(|it| self.alias.has_project(it))
            .cloned()
            .collect()
    }

    /// Returns the page of one project, or with `None` of all.
    fn files_of(&self, project: Option<&ProjectName>) -> AliasContent {
        let files = match &self.files {
            Some(files) => {
                let is_its = |file: &&Listed| project.is_none_or(|it| *it == file.name.project());
                AliasFiles::These(files.iter().copied().filter(is_its).cloned().collect())
            }
            None => AliasFiles::OfAllNights {
                projects: project.map_or_else(|| self.projects(), |it| [it.clone()].into()),
                platform: self.alias.platform,
            },
        };
        AliasContent::Files {
            project: project.cloned(),
            variant: self.variant.cloned(),
            files,
        }
    }

    fn index(&self) -> Vec<(Key, AliasContent)> {
        let mut contents = BTreeMap::new();
        // As with `simple/`, only an index of all nights lists the dependencies.
        if let Some(dependencies) = self
            .ledger
            .dependencies
            .as_ref()
            .filter(|_| self.files.is_none())
        {
            let lists = dependencies.lists.iter();
            contents.extend(
                lists.map(|(project, list)| (project.clone(), AliasContent::Upstream(*list))),
            );
        }
        for project in self.projects() {
            let content = self.files_of(Some(&project));
            contents.insert(project, content);
        }
        let projects = AliasContent::Projects(contents.keys().cloned().collect());
        let pages = contents
            .into_iter()
            .map(|(project, it)| (self.path.join(project.as_str()).index_page(), it));
        // At the store's root the front page has that place. Installers never ask for it.
        let root = (!self.alias.path.is_root()).then(|| (self.path.index_page(), projects));
        pages.chain(root).collect()
    }

    fn newest_archive(&self) -> Result<Option<AliasContent>, Error> {
        let variant = self.variant.or(self.ledger.site.default_variant.as_ref());
        let files = self.files.iter().flatten();
        let files = Vec::from_iter(files.filter(|file| has_variant(file, variant)));
        let Some(newest) = files.iter().max_by_key(|file| file.rank()) else {
            return Ok(None);
        };
        let is_other_target = |file: &Listed| {
            file.name.project() != newest.name.project()
                || (self.alias.platform.is_none() && file.platform != newest.platform)
                || (variant.is_none() && file.variant != newest.variant)
        };
        if let Some(other) = files.iter().find(|file| is_other_target(file)) {
            return Err(Error::AmbiguousAlias {
                path: self.path.clone(),
                targets: [newest.target(), other.target()],
            });
        }
        Ok(Some(AliasContent::Archive {
            key: newest.key(),
            size: newest.size,
            sha256: newest.sha256,
        }))
    }
}

/// Why a night's archives do not reach an alias for the newest archive.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum StaleAlias {
    #[error("`{1}` will not be at the alias `{0}`, which takes another format")]
    #[diagnostic(help(
        "give `upload` an archive in that format, or set `format` in `[[archive]]`; if the alias is for other archives, give it a `project` or a `platform`"
    ))]
    OtherFormat(AliasPath, FileName),
    #[error("`{1}` will not be at the alias `{0}`, because it has no variant")]
    #[diagnostic(help("give `upload` a `--variant`, or give the recipe's matrix a `variant`"))]
    NoVariant(AliasPath, FileName),
}

/// Returns the aliases that fit some of the night's archives, and take none of those.
pub(crate) fn stale_aliases(ledger: &Ledger, manifest: &Manifest) -> Vec<StaleAlias> {
    // An archive with no variant is in each copy of an alias, but makes no copy by itself.
    let has_variants = ledger.latest.values().any(|it| it.variant.is_some());
    let stale = |alias: &Alias| {
        let archives = Vec::from_iter(manifest.listed().filter(|file| {
            file.is_offered()
                && file.latest_format().is_some()
                && alias.has_project_and_platform_of(file)
                && has_variant(file, alias.variant.as_ref())
        }));
        let (path, archive) = (alias.path.clone(), archives.first()?.name.clone());
        if !archives.iter().any(|it| alias.takes(it)) {
            return Some(StaleAlias::OtherFormat(path, archive));
        }
        (path.has_variant() && !has_variants).then_some(StaleAlias::NoVariant(path, archive))
    };
    let aliases = ledger.site.aliases.iter();
    aliases
        .filter(|it| it.form == AliasForm::Latest)
        .filter_map(stale)
        .collect()
}
