//! For the people who download: choosing a file, comparing two nights, and finding the first bad one.

mod bisect;
mod diff;
mod host;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use bisect::{Bisect, Bisection, bisect};
pub use diff::{Difference, FileDifference, diff};
pub use host::Machine;
pub(crate) use host::python_version;

use crate::channel::{self, Channel, Snapshot};
use crate::inspect::archive::{self, Container};
use crate::model::{Cancel, Change, FileName, Listed, Night, ProjectName, Revision, Variant};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Archive(#[from] archive::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{what}")]
    Choice {
        what: String,
        #[help]
        hint: String,
    },
    #[error("{what}")]
    Failed {
        what: String,
        #[help]
        hint: String,
    },
}

fn choice(what: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::Choice {
        what: what.into(),
        hint: hint.into(),
    }
}

/// Which file someone wants.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub project: Option<ProjectName>,
    pub variant: Option<Variant>,
    pub machine: Machine,
    /// `None`: an archive if there is one, and else a wheel.
    pub wheel: Option<bool>,
}

fn names<T: ToString>(items: impl Iterator<Item = T>) -> Vec<String> {
    items
        .map(|item| item.to_string())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

impl Wanted {
    /// Settles the project, the variant and the kind of file from the whole channel, so that every night is asked for the same thing.
    /// Gives the files that fit, best first.
    pub fn settle(&mut self, snapshot: &Snapshot) -> Result<Vec<Listed>, Error> {
        let is = |file: &Listed, variant: &Variant| {
            file.variant
                .as_ref()
                .is_some_and(|own| own.same_as(variant))
        };
        let (mut files, mut targets, mut pythons) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let projects = snapshot.ledger.projects.keys();
        for project in projects.filter(|project| {
            self.project
                .as_ref()
                .is_none_or(|wanted| wanted == *project)
        }) {
            files.extend(snapshot.list_where(project, |file| {
                targets.extend(file.is_offered().then(|| file.target()));
                pythons
                    .extend((file.is_offered() && file.name.is_wheel()).then(|| file.name.kind()));
                file.is_offered()
                    && self.machine.runs(file)
                    && self
                        .variant
                        .as_ref()
                        .is_none_or(|variant| is(file, variant))
            })?);
        }
        let all = Vec::from_iter(targets);
        let nothing = |what: String| Error::Failed {
            what: format!("the channel has no {what}"),
            hint: format!(
                "it has {}",
                if all.is_empty() {
                    names(snapshot.ledger.projects.keys())
                } else {
                    all.clone()
                }
                .join(", ")
            ),
        };
        let wheel = self
            .wheel
            .unwrap_or_else(|| files.iter().all(|file| file.name.is_wheel()));
        files.retain(|file| file.name.is_wheel() == wheel);
        let projects = names(files.iter().map(|file| file.name.project()));
        if projects.len() > 1 {
            return Err(choice(
                "several projects fit this machine",
                format!("name one of {}", projects.join(", ")),
            ));
        }
        let default = snapshot
            .ledger
            .site
            .default_variant
            .as_ref()
            .filter(|default| files.iter().any(|file| is(file, default)));
        let variants = names(
            files
                .iter()
                .map(|file| file.variant.as_ref().map_or("", Variant::as_str)),
        );
        match self.variant.as_ref().or(default) {
            Some(variant) => files.retain(|file| is(file, variant)),
            None if variants.contains(&String::new()) => {
                files.retain(|file| file.variant.is_none())
            }
            None if variants.len() > 1 => {
                return Err(choice(
                    "several variants fit this machine",
                    format!("choose one of {} with `--variant`", variants.join(", ")),
                ));
            }
            None => {}
        }
        files.sort_by(|a, b| b.rank().cmp(&a.rank()));
        if files.is_empty() {
            let variant = self
                .variant
                .as_ref()
                .map(|variant| format!(" in the variant `{variant}`"))
                .unwrap_or_default();
            let python = self
                .machine
                .python
                .filter(|_| wheel && !pythons.is_empty())
                .map(|python| {
                    format!(
                        " and Python {python}; its wheels are for {}",
                        Vec::from_iter(pythons).join(", ")
                    )
                })
                .unwrap_or_default();
            return Err(nothing(format!(
                "{}{variant} for {}{python}",
                self.project.as_ref().map_or("file", ProjectName::as_str),
                self.machine
            )));
        }
        self.wheel = Some(wheel);
        Ok(files)
    }
}

/// Downloads a file into `folder`, unless it is there, and checks its digest.
pub fn fetch(
    channel: &Channel,
    file: &Listed,
    folder: &Path,
    cancel: &Cancel,
) -> Result<PathBuf, Error> {
    fs_err::create_dir_all(folder)?;
    let path = folder.join(file.name.to_string());
    // A file that cannot be read is downloaded again.
    if !crate::model::Digest::of_file(&path).is_ok_and(|(digest, _)| digest == file.sha256) {
        channel
            .store
            .download(&file.key(), file.sha256, &path, cancel)
            .map_err(channel::Error::from)?;
    }
    Ok(path)
}

/// Unpacks a download beside itself, into a folder of its name. An existing folder is never written into.
pub fn unpack(path: &Path, name: &FileName) -> Result<PathBuf, Error> {
    let stem = match name {
        FileName::Archive(archive) => archive.stem(),
        FileName::Wheel(wheel) => wheel.to_string().trim_end_matches(".whl").to_owned(),
    };
    let target = path.with_file_name(&stem);
    if target.exists() {
        return Err(Error::Failed {
            what: format!("`{}` exists already", target.display()),
            hint: "remove it, or choose another folder with `--out`".into(),
        });
    }
    let draft = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
    let inner = draft.path().join(&stem);
    archive::extract(
        &Container::open(path)?,
        if name.is_wheel() {
            &inner
        } else {
            draft.path()
        },
    )?;
    fs_err::rename(inner, &target)?;
    Ok(target)
}

/// The commits after the pins of `from` and up to those of `to`, newest first. Nights can be built in any order,
/// and pruned, so this follows each night's list back to its predecessor, and says so where that chain breaks.
fn changes_between(
    channel: &Channel,
    snapshot: &Snapshot,
    from: Night,
    to: Night,
) -> Result<Vec<Change>, Error> {
    let nights = snapshot
        .ledger
        .listed_nights()
        .rev()
        .filter(|(night, _)| from < *night && *night <= to);
    let manifests = nights
        .map(|(night, _)| snapshot.listed_manifest(night))
        .collect::<Result<Vec<_>, _>>()?;
    let (start, mut changes) = (snapshot.manifest(from)?, Vec::new());
    let recipes: BTreeSet<_> = manifests
        .iter()
        .flat_map(|manifest| manifest.sources.keys())
        .collect();
    for recipe in recipes {
        let stop = start
            .as_ref()
            .and_then(|start| start.sources.get(recipe))
            .map(|source| &source.commit);
        let mut sources = manifests
            .iter()
            .filter_map(|manifest| manifest.sources.get(recipe))
            .peekable();
        let mut next = sources.peek().map(|source| &source.commit);
        for source in sources {
            if next == Some(&source.commit) && next != stop {
                let new = source
                    .changes
                    .iter()
                    .take_while(|change| Some(&change.commit) != stop);
                let reached = new.clone().count() < source.changes.len();
                let unseen: Vec<_> = new
                    .filter(|change| !changes.contains(*change))
                    .cloned()
                    .collect();
                changes.extend(unseen);
                next = if reached {
                    stop
                } else {
                    source.previous.as_ref().filter(|_| source.more == 0)
                };
            }
        }
        if let Some(Revision::Commit(stop)) = stop.filter(|_| next != stop) {
            channel.events.warn(format!(
                "the channel does not record every commit of `{recipe}` since {stop}; `git log` has the rest"
            ));
        }
    }
    Ok(changes)
}
