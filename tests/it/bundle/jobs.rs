//! `bundle` in a recipe.

use super::fixtures::CHAIN;
use crate::support::Project;
use crate::support::compilers::compile;

const RECIPE: &str = r#"
version = "1"
source.path = "ROOT/source"

[build]
env = { DEPS = "ROOT/it's moved" }
run = "mkdir -p out/p sdk/lib; cp ROOT/m.so out/p; cp ROOT/m.so sdk/lib; echo >>ROOT/builds"

[[wheel]]
name = "p"
dir = "out"
bundle = { search = ["$UNSET/lib", "${DEPS}"] }

[[archive]]
name = "sdk"
dir = "sdk"
bundle = { search = "$DEPS" }
"#;

fn with_recipe() -> Project {
    let script = format!(
        "{CHAIN}
        so libcuda.so.1 'int cuda() {{}}' -Wl,-soname,libcuda.so.1
        so m.so 'int m() {{ return a() + 1; }}' -Wl,--no-as-needed deps/liba.so.1 libcuda.so.1
        mkdir source; touch source/file
        mv deps \"it's moved\""
    );
    compile(&script).recipe("p", RECIPE)
}

#[test]
fn tools_a_job_bundles_and_an_unchanged_night_keeps_the_result_and_its_tag() {
    need!("cc", "uv");
    let project = with_recipe();
    project.nw(0, "publish --date 2026-06-20");
    project
        .nw(0, "logs p-linux-x86_64")
        .prints("moved/libb.so.1.2 as p.libs/libb-");
    project.nw(0, "publish --date 2026-06-21");
    assert_eq!(project.count_lines("builds"), 1);

    project.sh("rm -r \"it's moved\"");
    project.install("public/files/2026-06-21/*/p-*-manylinux_2_5_x86_64.whl");
    project.sh(
        "tar --strip-components 1 -xf public/files/2026-06-21/*/sdk-*-manylinux_2_5_x86_64.tar.gz",
    );
    for library in ["site/p/m.so", "lib/m.so"] {
        let call = format!(
            "LD_LIBRARY_PATH=$PWD python3 -c 'import ctypes; print(ctypes.CDLL(\"{library}\").m())'"
        );
        project.sh(&call).prints("42");
    }
}

#[test]
fn tools_a_missing_library_fails_the_job_and_a_corrected_search_keeps_the_build() {
    need!("cc");
    let project = with_recipe();
    project.sh("mv \"it's moved\" away");
    project
        .nw(1, "publish")
        .warns("`p/m.so` needs `liba.so.1`")
        .warns("looked in $UNSET/lib, ")
        .warns("bundle.search");
    project.replace(
        "recipes/p/recipe.toml",
        "$UNSET/lib",
        "$RECIPE_DIR/../../away",
    );
    project.replace(
        "recipes/p/recipe.toml",
        "\"$DEPS",
        "\"$RECIPE_DIR/../../away",
    );
    project.nw(0, "publish");
    assert_eq!(project.count_lines("builds"), 1);
}

#[test]
fn tools_what_is_declared_external_is_part_of_a_bundled_build() {
    need!("cc");
    let project = with_recipe();
    project.nw(0, "publish --date 2026-06-20");
    project.append("recipes/p/recipe.toml", "[require]\nexternal = 'libb.*'");
    project.nw(0, "publish --date 2026-06-21");
    let listing = project
        .sh("python3 -m zipfile -l public/files/2026-06-21/*/*.whl")
        .out;
    assert!(
        listing.contains("liba-") && !listing.contains("libb-"),
        "{listing}"
    );
}

#[test]
fn a_mistyped_key_is_named_with_its_line() {
    let project = Project::new("").recipe(
        "p",
        "version = '1'\n[[archive]]\ndir = '.'\nbundle = { serach = 'lib' }",
    );
    project
        .nw(2, "plan")
        .warns("{ search = ")
        .warns("recipe.toml");
    project.replace(
        "recipes/p/recipe.toml",
        "bundle = { serach = 'lib' }",
        "bundel = true",
    );
    project.nw(2, "plan").warns("`bundle`");
}
