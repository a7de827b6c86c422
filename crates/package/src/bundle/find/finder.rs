//! Asks the machine for libraries, round after round, until every need of the package is settled.

use std::collections::{HashMap, HashSet};

use super::graph::Graph;
use super::search::{Answer, Answers, Question, SearchPath};
use super::trial::{self, Outcome};
use crate::archive::{Container, base_name, parent};
use crate::audit;
use crate::binary::Depth;
use crate::bundle::binary::{Binary, BinaryOrigin, Provider};
use crate::bundle::error::Error;
use crate::bundle::machine::{Found, Lookup, Machine};
use crate::facts::{Contents, Entry, Facts};
use crate::loader::{key_of, push_new};

const MAX_LIBRARIES: usize = 1000;

pub(crate) struct Finder<'a> {
    machine: &'a dyn Machine,
    /// The folders to search before any other.
    pub(crate) first: &'a [String],
    /// `None` until there is something to search for.
    search_path: Option<SearchPath>,
    files: HashMap<Lookup, Option<Found>>,
    /// What each file turned out to be, by its origin.
    entries: HashMap<String, Entry>,
    answers: Answers,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(machine: &'a dyn Machine, first: &'a [String]) -> Self {
        Self {
            machine,
            first,
            search_path: None,
            files: HashMap::new(),
            entries: HashMap::new(),
            answers: Answers::default(),
        }
    }

    pub(crate) fn machine(&self) -> &'a dyn Machine {
        self.machine
    }

    /// Finds what meets every need, and adds the libraries to copy.
    pub(crate) fn follow_needs(&mut self, graph: &mut Graph) -> Result<(), Error> {
        loop {
            let mut outcome = trial::run(graph, &self.answers);
            if outcome.questions.is_empty() {
                return settle(graph, outcome);
            }
            while !outcome.questions.is_empty() {
                self.answer(graph, &outcome.questions)?;
                outcome = trial::follow_up(graph, &self.answers, outcome.askers);
            }
        }
    }

    /// Returns the index of the library that answers each question, if there is one.
    pub(crate) fn libraries(
        &mut self,
        graph: &mut Graph,
        questions: &[Question],
    ) -> Result<Vec<Option<usize>>, Error> {
        self.answer(graph, questions)?;
        let index_for = |question| match self.answers.get(question)? {
            Answer::Library { index, .. } => Some(*index),
            _ => None,
        };
        Ok(questions.iter().map(index_for).collect())
    }

    /// Returns the first file of each list that the machine has.
    pub(crate) fn first_of_each(
        &mut self,
        lookups: &[Vec<Lookup>],
    ) -> Result<Vec<Option<(Lookup, Found)>>, Error> {
        self.fetch(lookups)?;
        let found = |lookup: &Lookup| Some((lookup.clone(), self.files.get(lookup)?.clone()?));
        Ok(lookups
            .iter()
            .map(|list| list.iter().find_map(found))
            .collect())
    }

    fn fetch(&mut self, lookups: &[Vec<Lookup>]) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let mut new = lookups.concat();
        new.retain(|lookup| !self.files.contains_key(lookup) && seen.insert(lookup.clone()));
        if !new.is_empty() {
            let answers = self.machine.fetch(&new)?;
            self.files.extend(new.into_iter().zip(answers));
        }
        Ok(())
    }

    fn answer(&mut self, graph: &mut Graph, questions: &[Question]) -> Result<(), Error> {
        if questions.is_empty() {
            return Ok(());
        }
        let search_path = match &mut self.search_path {
            Some(known) => known,
            empty => empty.insert(SearchPath::new(self.machine, graph.platform, self.first)?),
        };
        let lookups = Vec::from_iter(questions.iter().map(|it| search_path.lookups(it)));
        self.fetch(&lookups)?;
        let most = graph.members().count() + MAX_LIBRARIES;
        for (question, lookups) in questions.iter().zip(lookups) {
            let answer = self.choose(graph, question, &lookups)?;
            self.answers
                .insert(question.clone(), key_of(&question.name, graph.os), answer);
            if graph.binaries.len() > most {
                return Err(Error::TooManyLibraries(graph.file_name.to_owned()));
            }
        }
        Ok(())
    }

    fn read(&mut self, lookup: &Lookup) -> Result<Option<(Found, &Entry)>, Error> {
        let Some(Some(found)) = self.files.get(lookup) else {
            return Ok(None);
        };
        if !self.entries.contains_key(&found.origin) {
            let file = Container::open(&found.local)?.unopened();
            let entries = Facts::gather(&file, Depth::default())?.entries.into_iter();
            self.entries
                .extend(entries.map(|entry| (found.origin.clone(), entry)));
        }
        let entry = self.entries.get(&found.origin);
        Ok(entry.map(|entry| (found.clone(), entry)))
    }

    /// Takes the first of the files that is a usable library.
    fn choose(
        &mut self,
        graph: &mut Graph,
        question: &Question,
        lookups: &[Lookup],
    ) -> Result<Answer, Error> {
        let mut rejected = Vec::new();
        for lookup in lookups {
            let Some((found, entry)) = self.read(lookup)? else {
                continue;
            };
            let origin = found.origin.clone();
            let name = base_name(&lookup.name).to_owned();
            let source = BinaryOrigin::Machine { found, name };
            let library = Binary::new(source, entry, graph.platform, graph.layout.is_wheel());
            let mut library = match usable(library, entry, question) {
                Ok(library) => library,
                Err(why) => {
                    push_new(&mut rejected, format!("`{origin}` {why}"));
                    continue;
                }
            };
            // glibc takes `$ORIGIN` from the path that it opened, and dyld from the real one.
            let path = lookup.path();
            let is_same =
                |other: &Binary| !other.is_member() && other.code.sha256 == library.code.sha256;
            if let Some(index) = graph.binaries.iter().position(is_same) {
                return Ok(Answer::Library { index, path });
            }
            if let Some(folder) = graph.dependencies.folder_of(&origin, self.machine)? {
                return Ok(Answer::Dependency(folder));
            }
            library.origins.push(parent(&path).to_owned());
            push_new(&mut library.origins, parent(&origin).to_owned());
            graph.binaries.push(library);
            let index = graph.binaries.len() - 1;
            return Ok(Answer::Library { index, path });
        }
        let mut folders = Vec::new();
        for lookup in lookups {
            push_new(&mut folders, lookup.folder.clone());
        }
        Ok(Answer::NotFound { folders, rejected })
    }
}

/// Returns the library if it can meet the need, and otherwise why not.
fn usable(library: Option<Binary>, entry: &Entry, question: &Question) -> Result<Binary, String> {
    let Some(library) = library.filter(|it| it.has_arches(&question.arches)) else {
        return Err(match &entry.contents {
            Contents::Binary(binary) if !binary.images.is_empty() => {
                let targets = Vec::from_iter(binary.images.iter().map(audit::target_of));
                format!("is built for {}", targets.join(" and "))
            }
            Contents::Malformed(why) => format!("cannot be read: {why}"),
            _ => "is not a library".to_owned(),
        });
    };
    if base_name(parent(library.label())) == "stubs" {
        return Err("is a stub, which is only for linking".to_owned());
    }
    if let (Some(own), Some(toolset)) = (library.linker, question.toolset)
        && audit::is_runtime_too_old(own, toolset)
    {
        return Err(format!(
            "is from Visual C++ {own}, which is too old for code from {toolset}"
        ));
    }
    Ok(library)
}

/// Puts the outcome of the last trial into the graph, or fails for what that trial could not load.
fn settle(graph: &mut Graph, mut outcome: Outcome) -> Result<(), Error> {
    if !outcome.missing.is_empty() {
        return Err(Error::NotFound {
            file: graph.file_name.to_owned(),
            missing: outcome.missing.into_values().collect(),
        });
    }
    if let Some(error) = outcome.refusal {
        return Err(error);
    }
    for (index, binary) in graph.binaries.iter_mut().enumerate() {
        for (at, need) in binary.needs.iter_mut().enumerate() {
            need.provider = outcome
                .providers
                .remove(&(index, at))
                .unwrap_or(Provider::Unknown);
        }
    }
    graph.set_processes(outcome.processes);
    graph.included = outcome.included;
    graph.warnings = outcome.warnings;
    graph.use_one_of_each_copy();
    Ok(())
}
