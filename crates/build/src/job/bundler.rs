//! Applies a recipe's `bundle` and `symbols` to what a build made.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use nightwheel_core::Digest;
use nightwheel_package::archive::Container;
use nightwheel_package::audit::Expected;
use nightwheel_package::bundle::{self, BundledLibrary, Machine, Request, Reworked};
use regex::{Captures, Regex};

use super::JobError;
use super::steps::build_machine::BuildMachine;
use super::steps::executor::Executor;
use super::values::Checkout;
use crate::config::Portability;
use crate::plan::Job;
use crate::runners::remove_tree;

/// `$NAME` or `${NAME}` in a folder to search.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$\{?([A-Za-z_]\w*)\}?").expect("the pattern is valid"));

pub(super) struct Bundler<'a> {
    machine: BuildMachine<'a>,
    executor: &'a Executor<'a>,
    /// The job's own wheels, and those of the jobs that it needs.
    pub(super) peers: Vec<PathBuf>,
    scratch: PathBuf,
    bundled: RefCell<Vec<BundledLibrary>>,
}

/// An archive's name, and its folder in the source.
pub(super) type ArchivePlace<'a> = (&'a str, &'a str);

impl<'a> Bundler<'a> {
    pub(super) fn new(
        job: &'a Job,
        checkout: &'a Checkout,
        executor: &'a Executor<'a>,
    ) -> Result<Self, JobError> {
        let root = &executor.workspace.root;
        let scratch = root.join("bundled");
        remove_tree(&scratch)?;
        let needed = walkdir::WalkDir::new(root.join("needs"))
            .sort_by_file_name()
            .into_iter()
            .flatten();
        Ok(Self {
            machine: BuildMachine::new(
                &job.id,
                &job.settings.build.steps(),
                &checkout.variables,
                executor,
            ),
            executor,
            peers: needed.map(walkdir::DirEntry::into_path).collect(),
            scratch,
            bundled: RefCell::default(),
        })
    }

    /// Returns the digests of the machine's own libraries that have been bundled so far, by their paths.
    pub(super) fn libraries_of_machine(&self) -> Result<BTreeMap<String, Digest>, JobError> {
        self.machine.of_machine_itself(&self.bundled.borrow())
    }

    pub(super) fn rework(
        &self,
        contents: Container,
        settings: &Portability,
        archive: Option<ArchivePlace>,
        expected: &Expected,
    ) -> Result<Reworked, JobError> {
        let result = self.try_rework(contents, settings, archive, expected);
        let reworked = result.map_err(|error| self.machine.explain(error))?;
        for library in &reworked.bundled {
            self.executor
                .log
                .line(&format!("bundled {} as {}", library.origin, library.member));
        }
        self.bundled
            .borrow_mut()
            .extend_from_slice(&reworked.bundled);
        Ok(reworked)
    }

    fn try_rework(
        &self,
        contents: Container,
        settings: &Portability,
        archive: Option<ArchivePlace>,
        expected: &Expected,
    ) -> Result<Reworked, bundle::Error> {
        let libraries = settings
            .bundle
            .folders()
            .map(|it| self.expand(it))
            .transpose()?;
        let symbols = settings
            .symbols
            .folders()
            .map(|it| self.expand(it))
            .transpose()?;
        let request = Request {
            symbols: symbols.map(|own| [own, libraries.clone().unwrap_or_default()].concat()),
            libraries,
            included: self.expand(settings.bundle.included())?,
            expected,
            peers: &self.peers,
            location: archive.map(|(_, folder)| format!("./{folder}")),
            name: archive.map_or("", |(name, _)| name).to_owned(),
            is_final: false,
        };
        bundle::rework(contents, &request, &self.machine, &self.scratch)
    }

    /// Replaces the variables in these folders by the values that they had in the build. One that was not set stays as it is.
    fn expand(&self, folders: &[String]) -> Result<Vec<String>, bundle::Error> {
        let found = folders
            .iter()
            .flat_map(|folder| VARIABLE.captures_iter(folder));
        let names = Vec::from_iter(found.filter_map(|it| Some(it.get(1)?.as_str())));
        if names.is_empty() {
            return Ok(folders.to_vec());
        }
        let values = self.machine.variables(&names)?;
        let value_of = |found: &Captures| {
            values
                .get(&found[1])
                .map_or(&found[0], String::as_str)
                .to_owned()
        };
        Ok(folders
            .iter()
            .map(|folder| VARIABLE.replace_all(folder, value_of).into_owned())
            .collect())
    }
}
