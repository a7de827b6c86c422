//! `init`: the config and recipe that it writes for a new project.

use crate::support::Project;

#[test]
fn tools_init_writes_a_project_that_publishes_an_installable_wheel() {
    need!("pip");
    let project = Project::empty();
    project.nw(0, "init --name demo");
    project.nw(0, "check");
    project.nw(0, "publish").prints("1 passed");
    project.sh("pip install --target site -i file://$PWD/public/simple demo");
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::empty();
    project.nw(0, "init --name demo");
    project.nw(2, "init --name demo").warns("exists already");
}

/// Runs `init` beside this `CMakeLists.txt`, and expects `text` in the recipe's first line.
#[track_caller]
fn assert_version_line(cmake_lists: &str, text: &str) {
    let project = Project::empty();
    project.write("CMakeLists.txt", cmake_lists);
    project.nw(0, "init --name x");
    // The settings that are commented out must be valid too.
    project.sh("sed -i 's/^# //' publish.toml");
    project.nw(0, "plan --offline");
    project.sh("head -1 recipes/x/recipe.toml").prints(text);
}

#[test]
fn init_takes_a_cmake_projects_version() {
    let cmake_lists = r"
        cmake_minimum_required(VERSION 3.20)
        project(x VERSION 1.4.0 LANGUAGES C)
    ";
    assert_version_line(cmake_lists, r#""1.4.0""#);
}

#[test]
fn init_reads_a_cmake_file_with_comments_crlf_and_a_byte_order_mark() {
    let cmake_lists = r#"# project(old VERSION 9)
PROJECT (x
  VERSION "2.1")"#;
    let as_on_windows = format!("\u{feff}{}", cmake_lists.replace('\n', "\r\n"));
    assert_version_line(&as_on_windows, r#""2.1""#);
}

#[test]
fn init_says_so_when_it_cannot_read_the_version() {
    let cmake_lists = r"
        cmake_minimum_required(VERSION 3.20)
        project(x VERSION ${V})
    ";
    assert_version_line(cmake_lists, "a placeholder");
}

/// Runs `init` in a repository of these files, whose one commit has `tag`. Returns the project.
fn init_tagged(files: &[(&str, &str)], tag: &str) -> Project {
    let project = Project::empty();
    for (path, text) in files {
        project.write(path, text);
    }
    project.commit(".", "2026-06-01T00:00:00Z", "Release");
    project.sh(&format!("git tag {tag}; nightwheel init --name x"));
    project.nw(0, "plan");
    project
}

fn recipe_of(project: &Project, name: &str) -> toml::Table {
    let text = project.read(&format!("recipes/{name}/recipe.toml"));
    text.parse().unwrap()
}

#[test]
fn init_follows_the_tags_of_a_project_whose_back_end_does() {
    let pyproject = "[build-system]\nrequires = ['setuptools', 'setuptools_scm']";
    let project = init_tagged(&[("pyproject.toml", pyproject)], "v0.28.0");
    let recipe = recipe_of(&project, "x");
    assert_eq!(recipe["version"]["tag"].as_str(), Some("v*"));
    assert_eq!(recipe["bump"].as_str(), Some("patch"));
}

#[test]
fn init_bumps_a_version_in_a_file_only_if_that_version_is_released() {
    let files = [
        ("pyproject.toml", "[project]\nname = 'x'\nversion = '1.1'"),
        ("src/x/__init__.py", "__version__ = '1.1'"),
        ("src/x/codec/__init__.py", "__version__ = '7'"),
    ];
    for (tag, is_bumped) in [("v1.1", true), ("v1.0", false)] {
        let recipe = recipe_of(&init_tagged(&files, tag), "x");
        assert_eq!(recipe["version"]["file"].as_str(), Some("pyproject.toml"));
        assert_eq!(recipe.contains_key("bump"), is_bumped);
        let stamped = recipe["version_file"].as_array().unwrap();
        let paths = Vec::from_iter(stamped.iter().filter_map(|it| it["path"].as_str()));
        assert_eq!(paths, ["src/x/__init__.py"]);
    }
}

#[test]
fn init_writes_a_recipe_for_each_package_of_a_family_and_a_test_for_them_all() {
    let files = [
        (
            "api/pyproject.toml",
            "[project]\nname = 'x-api'\nversion = '1.0'",
        ),
        (
            "sdk/pyproject.toml",
            "[project]\nname = 'x-sdk'\nversion = '1.0'",
        ),
        ("examples/demo/pyproject.toml", "[project]\nname = 'demo'"),
    ];
    let project = init_tagged(&files, "v1.0");
    assert_eq!(project.sh("ls recipes").out, "x-api\nx-sdk\n");
    let recipe = recipe_of(&project, "x-sdk");
    assert_eq!(
        recipe["version"]["file"].as_str(),
        Some("sdk/pyproject.toml")
    );
    let config: toml::Table = project.read("publish.toml").parse().unwrap();
    assert_eq!(config["test"][0]["install"].as_bool(), Some(true));
}

#[test]
fn git_ignores_what_a_night_writes_and_keeps_the_users_patterns() {
    let project = Project::empty();
    project.write(".gitignore", "*.o\r\n.nightwheel");
    project.sh(
        "git init -q; nightwheel init --store 'my site'; mkdir 'my site'; touch 'my site/a' a.o",
    );
    assert_eq!(
        project.read(".gitignore"),
        "*.o\r\n.nightwheel\r\n/my site/\r\n"
    );
    assert_eq!(
        project.sh("git status --short | cut -c4- | xargs").out,
        ".gitignore publish.toml recipes/\n"
    );
    project
        .nw(2, "init --store ftp://host other")
        .warns("cannot be at a `ftp://` URL");
    assert!(!project.exists("other"));
}

/// Returns the path of each `[[version_file]]`, with a `#` after it if it is numeric.
fn version_files(recipe: &toml::Table) -> Vec<String> {
    let describe = |table: &toml::Value| {
        let mark = if table.get("numeric").is_some() {
            "#"
        } else {
            ""
        };
        format!("{}{mark}", table["path"].as_str().unwrap())
    };
    let tables = recipe["version_file"].as_array().unwrap();
    tables.iter().map(describe).collect()
}

#[test]
fn init_finds_a_version_in_a_constant_or_in_a_file_of_its_own() {
    let files = [
        ("setup.py", "exec(open('x/version.py').read())"),
        ("x/version.py", "VERSION = \"1.1\""),
        ("x/protocol.py", "VERSION = \"1.1\""),
    ];
    let recipe = recipe_of(&init_tagged(&files, "v1.1"), "x");
    assert_eq!(recipe["version"]["file"].as_str(), Some("x/version.py"));
    assert_eq!(version_files(&recipe), ["x/version.py"]);

    let files = [
        ("pyproject.toml", "[project]\nname = 'x'\nversion = '1.1'"),
        ("x/__init__.py", ""),
        ("x/VERSION.txt", "\u{feff}1.1\r\n"),
        ("core/CMakeLists.txt", "file(STRINGS VERSION.txt V)"),
        ("core/VERSION.txt", "1.1"),
        ("codec/VERSION", "0.3"),
    ];
    let recipe = recipe_of(&init_tagged(&files, "v1.1"), "x");
    assert_eq!(
        version_files(&recipe),
        ["x/VERSION.txt", "core/VERSION.txt#"]
    );
}

/// It installs to an absolute path, which `cmake --install --prefix` does not change.
const INSTALLS_LIBRARY: &str = r#"
    add_library(x SHARED x.c)
    install(TARGETS x LIBRARY DESTINATION ${CMAKE_INSTALL_PREFIX}/lib)
    file(WRITE ${CMAKE_BINARY_DIR}/x.pc "Name: x\nDescription: (x\nVersion: ${PROJECT_VERSION}\n")
    install(FILES ${CMAKE_BINARY_DIR}/x.pc DESTINATION lib/pkgconfig)
"#;

/// Publishes what `init` has written, and expects an archive with the library of version 1.1.1.
#[track_caller]
fn assert_publishes_library(project: &Project) {
    // The back ends are installed already, and there is no index to get them from.
    let recipe = project.read("recipes/x/recipe.toml");
    let recipe = recipe.replace("--no-deps", "--no-deps --no-build-isolation");
    project.write("recipes/x/recipe.toml", recipe);
    project.nw(0, "publish");
    project
        .sh("mkdir top; tar xf public/files/*/*/x-*.tar.gz -C top --strip-components 1; ls top top/lib/libx.so
            PKG_CONFIG_LIBDIR=top/lib/pkgconfig pkg-config --modversion x")
        .prints("\n1.1.1\n")
        .omits("python_only");
}

#[test]
fn tools_a_cmake_projects_nightly_has_the_numbers_of_its_version() {
    need!("cc", "cmake", "make", "pkg-config");
    let lists = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(x VERSION 1.1.0 LANGUAGES C){INSTALLS_LIBRARY}"
    );
    let files = [("CMakeLists.txt", &*lists), ("x.c", "int x;")];
    assert_publishes_library(&init_tagged(&files, "v1.1.0"));
}

#[test]
fn tools_init_writes_an_archive_for_the_library_beside_a_python_package() {
    need!(".tools/venv", "cc", "cmake", "make", "pkg-config");
    let lists = format!(
        "cmake_minimum_required(VERSION 3.20)\nfile(STRINGS VERSION.txt V)\nproject(x VERSION ${{V}} LANGUAGES C){INSTALLS_LIBRARY}"
    );
    let files = [
        ("pyproject.toml", "[project]\nname = 'x'\nversion = '1.1.0'"),
        ("src/x/__init__.py", "__version__ = '1.1.0'"),
        ("libx/CMakeLists.txt", &lists),
        ("libx/VERSION.txt", "1.1.0\n"),
        ("libx/x.c", "int x;"),
    ];
    assert_publishes_library(&init_tagged(&files, "v1.1.0"));
}

#[test]
fn tools_a_library_that_only_scikit_build_can_configure_comes_from_the_wheels_build() {
    need!(".tools/venv", "cc", "cmake", "make", "pkg-config");
    let lists = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(${{SKBUILD_PROJECT_NAME}} VERSION 1.1.0 LANGUAGES C){}\n\
         install(FILES x.c DESTINATION python_only)",
        INSTALLS_LIBRARY.replace("${CMAKE_INSTALL_PREFIX}/", "")
    );
    let pyproject = "build-system = { requires = [], build-backend = 'scikit_build_core.build' }
        [project]\nname = 'x'\nversion = '1.1.0'";
    let files = [
        ("pyproject.toml", pyproject),
        ("src/x/__init__.py", ""),
        ("CMakeLists.txt", &lists),
        ("x.c", "int x;"),
    ];
    assert_publishes_library(&init_tagged(&files, "v1.1.0"));
}

#[test]
fn init_writes_no_archive_for_an_extension_module_or_another_projects_library() {
    let files = [
        ("pyproject.toml", "[project]\nname = 'x'\nversion = '1.1'"),
        (
            "CMakeLists.txt",
            "project(x)
            add_subdirectory(codec)
            add_library(helper SHARED a.c)
            # install(TARGETS helper)
            install(TARGETS helper _core DESTINATION x/lib)
            option(X_INSTALL \"Install it\" OFF)
            if(X_INSTALL)
              install(TARGETS helper)
            elseif(SKBUILD)
              install(TARGETS helper)
            endif()",
        ),
        (
            "codec/CMakeLists.txt",
            "project(codec)\nadd_library(codec a.c)\ninstall(TARGETS codec)",
        ),
    ];
    assert!(!recipe_of(&init_tagged(&files, "v1.1"), "x").contains_key("archive"));
}
