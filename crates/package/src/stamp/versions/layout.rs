//! The import packages among a package's members, and which modules speak for them.

use std::collections::HashSet;

use super::forms::Computed;
use super::names::{Likeness, likeness};
use super::source::Source;
use super::subject::Subject;
use crate::archive::{base_name, parent};

pub(super) struct Layout<'a> {
    subject: &'a Subject<'a>,
    /// The folders that have an `__init__.py`.
    packages: HashSet<&'a str>,
    /// The outermost packages that import their `__version__`, each with the module that it comes from.
    origins: HashSet<(String, String)>,
}

impl<'a> Layout<'a> {
    pub(super) fn of(subject: &'a Subject<'a>, sources: &[Source]) -> Self {
        let paths = subject.facts.members().map(|it| subject.path_of(it));
        let mut layout = Self {
            subject,
            packages: (paths.filter_map(|it| it.strip_suffix("/__init__.py"))).collect(),
            origins: HashSet::new(),
        };
        for source in sources {
            if let Some(Computed::Module(module)) = &source.stated.computed
                && let Some(package) = source.path.strip_suffix("/__init__.py")
                && layout.outermost_package(package) == Some(package)
            {
                layout.origins.insert((package.to_owned(), module.clone()));
            }
        }
        layout
    }

    fn outermost_package<'p>(&self, folder: &'p str) -> Option<&'p str> {
        let ends = folder.match_indices('/').map(|(index, _)| index);
        let mut folders = ends.map(|end| &folder[..end]).chain([folder]);
        folders.find(|it| self.packages.contains(it))
    }

    /// Returns the library or import package that a source speaks for, if any.
    pub(super) fn name_of(&self, source: &Source) -> Option<String> {
        if let Some(name) = (source.stated.statement.as_ref()).and_then(|it| it.name.clone()) {
            return Some(name);
        }
        let path = source.path.as_str();
        let module = path.strip_suffix("/__init__.py");
        let module = module.or(path.strip_suffix(".py")).unwrap_or(path);
        let (folder, stem) = (parent(module), base_name(module).to_lowercase());
        let is_about_its_folder = stem.contains("version") || stem.trim_matches('_') == "about";
        let name = match self.outermost_package(module) {
            Some(package) if package == module && !is_about_its_folder => package,
            Some(package) if package != module => {
                let is_origin = (self.origins).contains(&(package.to_owned(), stem));
                (is_origin || (package == folder && is_about_its_folder)).then_some(package)?
            }
            _ if module == "setup" || (is_about_its_folder && folder.is_empty()) => {
                self.subject.project.as_str()
            }
            _ if is_about_its_folder => folder,
            _ => module,
        };
        Some(name.to_owned())
    }

    /// Whether any import package or top-level module is named after the project.
    pub(super) fn has_namesake(&self) -> bool {
        let subject = self.subject;
        let paths = subject.facts.members().map(|it| subject.path_of(it));
        let modules = paths.filter_map(|it| it.strip_suffix(".py"));
        let names = modules.map(|it| self.outermost_package(it).unwrap_or(it));
        let names = HashSet::<&str>::from_iter(names);
        (names.iter()).any(|it| likeness(it, subject.project.as_str()) != Likeness::Different)
    }
}
