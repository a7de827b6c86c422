//! Finds out from a Python project's CMake files whether it also installs a C or C++ library.

use std::path::Path;

use nightwheel_core::text::is_plain_word;
use nightwheel_package::archive::{base_name, parent};
use nightwheel_package::stamp::{is_same_name, without_cmake_comments};

use super::layout::{own_paths, pyproject, read, text_at};

const LISTS: &str = "CMakeLists.txt";
/// How far below the top CMakeLists.txt other CMake files are looked for.
const MAX_DEPTH: usize = 4;
/// The words that make an `add_library` something other than a library to link against.
const NO_LIBRARY: [&str; 4] = ["ALIAS", "IMPORTED", "MODULE", "OBJECT"];
/// A plain CMake run finds these only if they are installed, and it is pip that installs them for a wheel's build.
const BUILD_REQUIREMENTS: [&str; 4] = ["Cython", "nanobind", "pybind11", "Torch"];

/// How a project's library gets installed.
pub(super) enum Library {
    /// By a CMake run of its own on this folder, which is relative to the top one.
    Standalone(String),
    /// From the build tree of scikit-build-core, because the CMake files work only under that.
    BuiltWithWheel,
}

/// A call such as `install(TARGETS x)`.
struct Command {
    /// In lower case.
    name: String,
    arguments: Vec<String>,
    /// The arguments of the `if` of each block that it is in. An `else` has none.
    conditions: Vec<Vec<String>>,
}

impl Library {
    /// `name` is the recipe's, for a project that does not state one.
    pub(super) fn of(root: &Path, name: &str) -> Option<Self> {
        let pyproject = pyproject(root);
        let name = text_at(&pyproject, &["project", "name"]).unwrap_or(name);
        // Bindings that are released on their own keep the library in a folder.
        let is_own =
            |folder: &String| is_plain_word(folder) && is_own_project(&root.join(folder), name);
        let folder = if root.join(LISTS).is_file() {
            ".".to_owned()
        } else {
            own_paths(root, 1).into_iter().find(is_own)?
        };
        let top = root.join(&folder);
        let all = own_commands(&top, name);
        let mut installs = all.iter().filter(|it| it.installs_a_library(&all));
        if !commands(&top.join(LISTS))
            .iter()
            .any(Command::needs_back_end)
        {
            let is_installed = installs.any(|it| !it.is_off_by_default(&all));
            return is_installed.then_some(Self::Standalone(folder));
        }
        let back_end = text_at(&pyproject, &["build-system", "build-backend"]);
        (back_end == Some("scikit_build_core.build") && installs.next().is_some())
            .then_some(Self::BuiltWithWheel)
    }
}

/// Returns the name in the folder's `project()`, if it has one.
fn project_name(folder: &Path) -> Option<String> {
    let mut commands = commands(&folder.join(LISTS)).into_iter();
    let project = commands.find(|it| it.name == "project")?;
    project.arguments.into_iter().next()
}

fn is_own_project(folder: &Path, name: &str) -> bool {
    project_name(folder).is_some_and(|it| is_same_name(&it, name))
}

/// Returns the commands of the CMake files below `top`, but for those of the other projects that it carries.
fn own_commands(top: &Path, name: &str) -> Vec<Command> {
    let mut files = own_paths(top, MAX_DEPTH);
    files.retain(|path| base_name(path) == LISTS || path.rsplit('.').next() == Some("cmake"));
    let folders = files.iter().map(|path| parent(path));
    let others = Vec::from_iter(folders.filter(|folder| {
        !folder.is_empty()
            && project_name(&top.join(folder)).is_some_and(|it| !is_same_name(&it, name))
    }));
    let is_own = |path: &&String| !others.iter().any(|it| Path::new(path).starts_with(it));
    let files = files.iter().filter(is_own);
    files.flat_map(|path| commands(&top.join(path))).collect()
}

fn commands(path: &Path) -> Vec<Command> {
    let code = without_cmake_comments(read(path).as_bytes());
    let code = String::from_utf8_lossy(&code);
    let (mut commands, mut conditions) = (Vec::new(), Vec::new());
    let mut rest = &*code;
    while let Some((before, after)) = rest.split_once('(') {
        let (inside, after) = split_at_closing_bracket(after);
        rest = after;
        let name = before.trim().to_lowercase();
        let words = inside.split_whitespace();
        let arguments = Vec::from_iter(words.map(|it| it.trim_matches('"').to_owned()));
        if matches!(&*name, "elseif" | "else" | "endif") {
            conditions.pop();
        }
        match &*name {
            "if" | "elseif" => conditions.push(arguments),
            "else" => conditions.push(Vec::new()),
            _ => commands.push(Command {
                name,
                arguments,
                conditions: conditions.clone(),
            }),
        }
    }
    commands
}

fn split_at_closing_bracket(text: &str) -> (&str, &str) {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (index, character) in text.char_indices() {
        match character {
            _ if is_escaped => {}
            '"' => is_quoted = !is_quoted,
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted && depth == 0 => return (&text[..index], &text[index + 1..]),
            ')' if !is_quoted => depth -= 1,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    (text, "")
}

impl Command {
    fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|it| it == word)
    }

    /// Whether it installs a library to where linkers look, and not into a Python package.
    fn installs_a_library(&self, all: &[Self]) -> bool {
        let libraries = all
            .iter()
            .filter(|it| it.name == "add_library" && !NO_LIBRARY.iter().any(|word| it.has(word)));
        let mut libraries = libraries.filter_map(|it| it.arguments.first());
        let has_variable = || self.arguments.get(1).is_some_and(|it| it.contains("${"));
        let destinations = self
            .arguments
            .windows(2)
            .filter(|it| it[0] == "DESTINATION");
        let mut destinations =
            destinations.map(|it| it[1].trim_start_matches("${CMAKE_INSTALL_PREFIX}/"));
        let is_for_libraries = |folder: &str| {
            let first = folder.split('/').next().unwrap_or_default().to_uppercase();
            matches!(&*first, "LIB" | "LIB64")
                || (first.contains("${") && first.contains("LIB") && !first.contains("SKBUILD"))
        };
        self.name == "install"
            && self.has("TARGETS")
            && (!self.has("DESTINATION") || destinations.any(is_for_libraries))
            && libraries.any(|it| self.has(it) || it.contains("${") || has_variable())
    }

    /// Whether it runs only under scikit-build, or only with an option that is not on by default.
    fn is_off_by_default(&self, all: &[Self]) -> bool {
        let is_off = |word: &String| {
            let mut options = all.iter().filter(|it| it.name == "option");
            word.contains("SKBUILD")
                || options.any(|it| it.arguments.first() == Some(word) && it.has("OFF"))
        };
        let is_false = |condition: &Vec<String>| {
            condition.iter().any(is_off) && !condition.iter().any(|it| it == "NOT" || it == "OR")
        };
        self.conditions.iter().any(is_false)
    }

    /// Whether it fails unless a wheel's build back end is what runs CMake.
    fn needs_back_end(&self) -> bool {
        let finds_requirement =
            self.name == "find_package" && BUILD_REQUIREMENTS.iter().any(|it| self.has(it));
        let uses_variable = self.arguments.iter().any(|it| it.contains("${SKBUILD_"));
        self.conditions.is_empty()
            && (finds_requirement || (self.name == "project" && uses_variable))
    }
}
