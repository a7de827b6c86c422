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
