//! Finds what an archive's CMake and pkg-config files ask of the build machine.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{Os, text};

use super::headers::{self, Header};
use super::names::{link_name_of, shared_file_name, stands_for};
use crate::archive::{Container, base_name, is_absolute, parent};
use crate::audit;
use crate::bundle::error::Error;
use crate::bundle::find::finder::Finder;
use crate::bundle::find::graph::Graph;
use crate::bundle::find::search::{Question, usual_folders};
use crate::bundle::find::suppliers::is_drivers_or_pythons;
use crate::bundle::machine::{Found, Lookup};
use crate::config_file::{ConfigFile, Sdk, Syntax, link_name};
use crate::facts::Facts;
use crate::loader::push_new;
use crate::pkg_config::PkgConfig;

/// More modules than this are not followed.
const MAX_MODULES: usize = 500;

pub(crate) struct Needs<'a> {
    pub(super) files: Vec<ConfigFile<'a>>,
    pub(super) sdk: Sdk,
    /// The machine's pkg-config modules that the archive's own require, directly or not. `None` if it lacks one.
    pub(super) modules: BTreeMap<String, Option<PkgConfig>>,
    /// The static and import libraries to copy, by the name that follows `-l`.
    pub(super) archives: BTreeMap<String, (Lookup, Found)>,
    pub(super) headers: Vec<Header>,
}

/// A library that users' builds link to.
#[derive(Default)]
struct Linked {
    /// The file, if a config file names one.
    file: Option<String>,
    /// Where the config files say that it is.
    folders: Vec<String>,
}

impl<'a> Needs<'a> {
    /// Adds the shared libraries that users link to, and what those need, to `graph`.
    pub(crate) fn find(
        container: &Container,
        facts: &'a Facts,
        graph: &mut Graph,
        finder: &mut Finder,
    ) -> Result<Self, Error> {
        let mut files = ConfigFile::all_in(facts);
        files.retain(|file| file.syntax != Syntax::Libtool);
        for file in files.extract_if(.., |file| !file.is_utf8) {
            graph.warnings.push(format!(
                "`{}` is not UTF-8, so its paths and the packages that it needs stay as they are; save it as UTF-8",
                file.member
            ));
        }
        let mut needs = Self {
            sdk: Sdk::of(&files),
            files,
            modules: BTreeMap::new(),
            archives: BTreeMap::new(),
            headers: Vec::new(),
        };
        needs.find_modules(graph, finder)?;
        let mut linked = needs.linked_libraries(graph);
        let own = HashSet::<&str>::from_iter(facts.members().filter_map(|it| link_name(&it.name)));
        linked.retain(|name, _| !own.contains(name.as_str()) && may_be_copied(graph, name));
        needs.find_libraries(linked, graph, finder)?;
        if !graph.linked.is_empty() {
            finder.follow_needs(graph)?;
        }
        let places = needs.header_places(graph);
        let mut headers = headers::find(container, facts, graph.layout, &places, finder)?;
        headers
            .left
            .retain(|name| !graph.request.expected.require.declares(name));
        if let Some(first) = headers.left.first() {
            let others = match headers.left.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            graph.warnings.push(format!(
                "the archive's headers include `{first}`{others}, which go by the name of no bundled library and are not copied; \
                 install them into the archive, or name them with `--external` (`require.external`) if users do without them or have them"
            ));
        }
        needs.headers = headers.copied;
        Ok(needs)
    }

    fn own_modules(&self) -> impl Iterator<Item = PkgConfig> {
        let files = self
            .files
            .iter()
            .filter(|file| file.syntax == Syntax::PkgConfig);
        files.map(|file| PkgConfig::parse(&file.text))
    }

    fn find_modules(&mut self, graph: &Graph, finder: &mut Finder) -> Result<(), Error> {
        let names_in = |file: &PkgConfig, field: &str| {
            Vec::from_iter(
                file.modules(field)
                    .iter()
                    .map(|(name, _)| (*name).to_owned()),
            )
        };
        let mut wanted = BTreeSet::new();
        for file in self.own_modules() {
            wanted.extend(
                [
                    names_in(&file, "Requires"),
                    names_in(&file, "Requires.private"),
                ]
                .concat(),
            );
        }
        let mut folders = None;
        while self.modules.len() < MAX_MODULES {
            let is_declared = |name: &str| graph.request.expected.require.declares(name);
            wanted.retain(|name| {
                !self.sdk.modules.contains(name)
                    && !self.modules.contains_key(name)
                    && !is_declared(name)
            });
            if wanted.is_empty() {
                break;
            }
            let folders = match &mut folders {
                Some(known) => known,
                empty => empty.insert(module_folders(graph, finder)?),
            };
            let lookups = Vec::from_iter(
                wanted
                    .iter()
                    .map(|name| Lookup::in_each(&*folders, &format!("{name}.pc"))),
            );
            for (name, found) in std::mem::take(&mut wanted)
                .into_iter()
                .zip(finder.first_of_each(&lookups)?)
            {
                let mut module = None;
                if let Some((lookup, found)) = found {
                    let bytes = fs_err::read(&found.local)?;
                    let file = PkgConfig::parse(format!(
                        "pcfiledir={}\n{}",
                        lookup.folder,
                        text::decode(&bytes)
                    ));
                    wanted.extend(names_in(&file, "Requires"));
                    module = Some(file);
                }
                self.modules.insert(name, module);
            }
        }
        Ok(())
    }

    /// Returns one of the machine's modules and all that it publicly requires, or `None` if the machine lacks one of them.
    pub(super) fn with_required(&self, name: &str) -> Option<Vec<(&str, &PkgConfig)>> {
        let mut all: Vec<(&str, &PkgConfig)> = Vec::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            if all.iter().all(|(other, _)| *other != name) && !self.sdk.modules.contains(name) {
                let (name, module) = self.modules.get_key_value(name)?;
                let module = module.as_ref()?;
                all.push((name, module));
                pending.extend(
                    module
                        .modules("Requires")
                        .into_iter()
                        .rev()
                        .map(|(name, _)| name),
                );
            }
        }
        Some(all)
    }

    /// Returns the machine's modules whose options go into users' builds.
    fn public_modules(&self) -> Vec<(&str, &PkgConfig)> {
        let mut all = Vec::new();
        for file in self.own_modules() {
            for (name, _) in file.modules("Requires") {
                all.extend(self.with_required(name).into_iter().flatten());
            }
        }
        all
    }

    fn linked_libraries(&self, graph: &Graph) -> BTreeMap<String, Linked> {
        let mut linked = BTreeMap::<String, Linked>::new();
        let mut add = |flags: Vec<&str>| {
            let folders = flags.iter().filter_map(|flag| flag.strip_prefix("-L"));
            let folders = Vec::from_iter(folders.filter(|it| is_absolute(it)).map(str::to_owned));
            for flag in flags {
                if let Some(name) = flag
                    .strip_prefix("-l")
                    .filter(|name| !name.starts_with(':'))
                {
                    linked
                        .entry(name.to_owned())
                        .or_default()
                        .folders
                        .extend(folders.clone());
                } else if let Some(name) = link_name(flag).filter(|_| is_absolute(flag)) {
                    let library = linked.entry(name.to_owned()).or_default();
                    library.file = Some(base_name(flag).to_owned());
                    library.folders.insert(0, parent(flag).to_owned());
                }
            }
        };
        for file in self.own_modules() {
            add(file.flags("Libs").collect());
        }
        for (_, module) in self.public_modules() {
            add(module.flags("Libs").collect());
        }
        let mut others = Vec::new();
        for file in self
            .files
            .iter()
            .filter(|file| file.syntax == Syntax::CMake)
        {
            let paths = file.absolute_paths();
            let paths = paths
                .iter()
                .filter(|it| it.before.contains("LIBRAR") && !it.before.contains("find_"));
            add(paths.map(|it| it.path.as_str()).collect());
            let items =
                Vec::from_iter(file.link_items().into_iter().map(|range| &file.text[range]));
            add(items.clone());
            others.extend(items.into_iter().filter(|item| !item.contains(['/', '$'])));
        }
        // A bare word or a target counts only if a binary needs a library of that name.
        for name in graph
            .libraries()
            .filter_map(|(_, library)| link_name_of(library))
        {
            for item in others.iter().filter(|item| stands_for(item, name)) {
                let name = if item.contains("::") {
                    name
                } else {
                    item.trim_start_matches("-l")
                };
                linked.entry(name.to_owned()).or_default();
            }
        }
        linked
    }

    fn find_libraries(
        &mut self,
        mut linked: BTreeMap<String, Linked>,
        graph: &mut Graph,
        finder: &mut Finder,
    ) -> Result<(), Error> {
        let os = graph.os;
        let is_shared = |library: &Linked| {
            let is_archive = |file: &String| base_name(file).rsplit('.').next() == Some("a");
            os != Os::Windows && !library.file.as_ref().is_some_and(is_archive)
        };
        // The library that the binaries load is the one to link to, whatever else the machine has of that name.
        let loaded = graph
            .libraries()
            .filter_map(|(index, it)| Some((link_name_of(it)?.to_owned(), index)));
        for (name, index) in Vec::from_iter(loaded) {
            if linked.get(&name).is_some_and(is_shared) {
                linked.remove(&name);
                graph.linked.insert(name, index);
            }
        }
        let known_folders = library_folders(graph, finder);
        for library in linked.values_mut() {
            library.folders.extend(known_folders.iter().cloned());
        }

        let shared = Vec::from_iter(linked.iter().filter(|(_, library)| is_shared(library)));
        let questions = Vec::from_iter(shared.iter().map(|(name, library)| Question {
            run_paths: library.folders.clone(),
            ..Question::for_file(
                library.file.as_ref().unwrap_or(&shared_file_name(name, os)),
                graph.platform,
            )
        }));
        for ((name, _), index) in shared.into_iter().zip(finder.libraries(graph, &questions)?) {
            let is_declared = |index: &usize| {
                let soname = graph.binaries[*index].code.own_name.as_deref();
                soname.is_some_and(|it| graph.request.expected.require.declares(it))
            };
            graph.linked.extend(
                index
                    .filter(|it| !is_declared(it))
                    .map(|it| (name.clone(), it)),
            );
        }

        linked.retain(|name, _| !graph.linked.contains_key(name));
        let lookups_for = |(name, library): (&String, &Linked)| {
            let usual = match os {
                Os::Windows => vec![
                    format!("{name}.lib"),
                    format!("lib{name}.dll.a"),
                    format!("lib{name}.a"),
                ],
                Os::Linux | Os::MacOs => vec![format!("lib{name}.a")],
            };
            let files = match &library.file {
                Some(_) if is_shared(library) => Vec::new(),
                Some(file) => vec![file.clone()],
                None => usual,
            };
            Vec::from_iter(
                files
                    .iter()
                    .flat_map(|file| Lookup::in_each(&library.folders, file)),
            )
        };
        let lookups = Vec::from_iter(linked.iter().map(lookups_for));
        let found = linked.into_keys().zip(finder.first_of_each(&lookups)?);
        self.archives = found
            .filter_map(|(name, found)| Some((name, found?)))
            .collect();
        Ok(())
    }

    /// Returns where the headers of the libraries that users link to may be.
    fn header_places(&self, graph: &Graph) -> headers::Places {
        let mut places = headers::Places::default();
        let shared = graph
            .linked
            .iter()
            .map(|(name, index)| (name, graph.binaries[*index].origins.clone()));
        let archives = self
            .archives
            .iter()
            .map(|(name, (lookup, _))| (name, vec![lookup.folder.clone()]));
        for (name, folders) in shared.chain(archives) {
            places.add_library(name, &folders);
        }
        for (name, module) in self.public_modules() {
            let is_copied = |flag: &str| {
                flag.strip_prefix("-l").is_some_and(|it| {
                    graph.linked.contains_key(it) || self.archives.contains_key(it)
                })
            };
            if module.flags("Libs").any(is_copied) {
                places.add_module(
                    name,
                    module
                        .flags("Cflags")
                        .filter_map(|flag| flag.strip_prefix("-I")),
                );
            }
        }
        places
    }
}

/// Whether the library of a link name is neither the platform's nor one that stays outside.
fn may_be_copied(graph: &Graph, name: &str) -> bool {
    let file = shared_file_name(name, graph.os);
    let is_loaded = graph
        .libraries()
        .any(|(_, it)| link_name_of(it) == Some(name));
    let stays_outside = audit::is_platforms_link_name(name, graph.platform)
        || is_drivers_or_pythons(&file)
        || graph.request.expected.require.declares_any_version(&file);
    is_loaded || !stays_outside
}

/// Returns the folders in which the machine has shown libraries so far. On Windows, import libraries are in `lib` beside those.
fn library_folders(graph: &Graph, finder: &Finder) -> Vec<String> {
    let origins = graph.libraries().flat_map(|(_, library)| &library.origins);
    let mut folders = Vec::new();
    for folder in finder.first.iter().chain(origins) {
        push_new(&mut folders, folder.clone());
        if graph.os == Os::Windows {
            push_new(&mut folders, format!("{folder}/../lib"));
        }
    }
    folders
}

fn module_folders(graph: &Graph, finder: &Finder) -> Result<Vec<String>, Error> {
    const VARIABLE: &str = "PKG_CONFIG_PATH";
    let machine = finder.machine();
    let mut folders = Vec::new();
    let mut beside = library_folders(graph, finder);
    if !machine.is_windows() && graph.os != Os::Windows {
        beside.extend(usual_folders(graph.platform));
    }
    let listed = machine
        .variables(&[VARIABLE])?
        .remove(VARIABLE)
        .unwrap_or_default();
    let listed = listed.split(if machine.is_windows() { ';' } else { ':' });
    folders.extend(listed.filter(|it| !it.is_empty()).map(str::to_owned));
    for folder in beside {
        push_new(&mut folders, format!("{folder}/pkgconfig"));
        push_new(&mut folders, format!("{folder}/../share/pkgconfig"));
    }
    Ok(folders)
}
