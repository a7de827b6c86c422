//! `init`: the config and recipe that it writes for a new project.

use crate::support::Project;

#[test]
fn init_writes_a_project_that_publishes_an_installable_wheel() {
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
