//! The commands that a new recipe builds with, and the archive that they leave.

use super::cmake::Library;

const ARCHIVE: &str = r#"[[archive]]
name = "@NAME@"
dir = "install"
bundle = true    # copy in the libraries that it needs, and that users may not have"#;
const NO_ARCHIVE: &str = r#"# To publish a C or C++ archive too, make the build install into a folder, and name that folder here.
# [[archive]]
# dir = "install"
# bundle = true"#;
const WITHOUT_PYTHON_FILES: &str =
    r#"include = ["bin/**", "include/**", "lib*/**", "share/**"]    # the rest is the wheel's"#;

/// The parts of a recipe that depend on what it builds.
pub(super) struct Steps {
    commands: Vec<String>,
    archive: String,
}

impl Steps {
    pub(super) fn for_cmake() -> Self {
        Self {
            commands: cmake("", "build").into(),
            archive: ARCHIVE.to_owned(),
        }
    }

    pub(super) fn for_python(library: Option<&Library>) -> Self {
        let pip =
            |more: &str| format!("@PYTHON@ -m pip wheel --no-deps{more} --wheel-dir wheelhouse .");
        let (commands, archive) = match library {
            None => (vec![pip("")], NO_ARCHIVE.to_owned()),
            // Back ends use `build` too, so CMake gets a folder of its own there.
            Some(Library::Standalone(folder)) => {
                let cmake = cmake(&format!(" -S {folder}"), "build/archive");
                (
                    [pip("")].into_iter().chain(cmake).collect(),
                    ARCHIVE.to_owned(),
                )
            }
            Some(Library::BuiltWithWheel) => (
                vec![
                    pip(" --config-settings build-dir=build/wheel"),
                    "cmake --install build/wheel --config Release --prefix install".to_owned(),
                ],
                format!("{ARCHIVE}\n{WITHOUT_PYTHON_FILES}"),
            ),
        };
        Self { commands, archive }
    }

    pub(super) fn fill_in(&self, template: &str) -> String {
        let list = match &self.commands[..] {
            [one] => format!("[\"{one}\"]"),
            all => format!("[\n    \"{}\",\n]", all.join("\",\n    \"")),
        };
        template
            .replace("@STEPS@", &list)
            .replace("@ARCHIVE@", &self.archive)
    }
}

/// The prefix is given from the start, because a project that installs to `${CMAKE_INSTALL_PREFIX}/lib` ignores a later `--prefix`.
fn cmake(source: &str, build: &str) -> [String; 3] {
    [
        format!(
            "cmake{source} -B {build} -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=install"
        ),
        format!("cmake --build {build} --config Release --parallel @CORES@"),
        format!("cmake --install {build} --config Release"),
    ]
}
