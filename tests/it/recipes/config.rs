//! Reading `publish.toml` and recipes: errors, encodings, the matrix and overrides.

use crate::support::Project;

#[test]
fn an_unknown_key_points_at_its_line_even_in_an_override() {
    let recipe = r"[matrix]
platform = ['any']

[[override]]
when = { platform = 'windows-*' }
build.timout = '1h'
";
    let project = Project::new("").recipe("pkg", recipe);
    insta::assert_snapshot!(project.nw(2, "plan").err, @r"
    error: unknown key `timout`
      --> recipes/pkg/recipe.toml:6:7
       6 | build.timout = '1h'
         |       ^^^^^^

    hint: did you mean `timeout`?
    ");
}

/// Expects `publish` to refuse the recipe with `error` and a line number, and to write nothing.
#[track_caller]
fn assert_refused(recipe: &str, error: &str) {
    let project = Project::new("").recipe("pkg", recipe);
    project.nw(2, "publish").warns(error).warns("recipe.toml:");
    assert!(!project.exists("public"));
}

#[test]
fn a_bad_value_is_explained_at_its_line() {
    let on_line_two = r#"
        version = "one"
    "#;
    assert_refused(on_line_two, "recipe.toml:2");
    assert_refused("matrix.platform = ['linux']", "`linux` is not a platform");
    assert_refused("matrix.python = [3.10]", "3.10 is the same as 3.1");
    assert_refused("matrix.variant = 'latest'", "the store uses that name");
    assert_refused("archive = [{ dir = '../x' }]", "no `..`");
    assert_refused("build.timeout = 'soon'", "not a length of time");
    assert_refused("schedule.cron = '0 0 30 2 *'", "never fires");
    assert_refused("source.path = 'gone'", "there is no folder `gone`");
}

#[test]
fn a_misspelt_axis_gets_a_suggestion() {
    let as_an_axis = r#"
        [matrix]
        platform = ["linux-x86"]
        variants = ["a"]
    "#;
    assert_refused(as_an_axis, "did you mean `variant`?");
    let in_exclude = "matrix.exclude = [{ varient = 'x' }]";
    assert_refused(in_exclude, "did you mean `variant`?");
}

#[test]
fn two_variants_with_one_local_version_are_refused() {
    let recipe = "matrix.variant = ['cu12-8', 'cu12_8']";
    assert_refused(recipe, "both are `+cu12.8`");
}

#[test]
fn two_jobs_that_would_publish_one_file_name_are_refused() {
    let recipe = r#"
        version = "1"
        matrix.python = ["3.11", "3.12"]

        [[archive]]
        dir = "o"
    "#;
    assert_refused(recipe, "would both publish");
}

#[test]
fn a_recipe_that_needs_itself_is_refused() {
    assert_refused("needs = 'pkg'", "in a circle");
}

#[test]
fn an_override_cannot_change_the_repository() {
    let recipe = r#"
        [[override]]
        when.variant = "a"
        source.git = "x"
    "#;
    assert_refused(recipe, "the same for every cell");
}

#[test]
fn a_table_in_place_of_a_list_of_tables_is_explained() {
    let recipe = r#"
        version = "1"

        [wheel]
        name = "pkg"
        dir = "out"
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.nw(2, "check").warns("double brackets");
}

#[test]
fn a_folder_without_a_config_suggests_init() {
    Project::empty().nw(2, "plan").warns("nightwheel init");
}

const MATRIX_WITH_OVERRIDES: &str = r#"
[matrix]
platform = ["linux-x86_64", "macos-arm64"]
variant = ["cpu", "noavx"]
py = ["3.12"]
exclude = [{ platform = "macos-*", variant = "noavx" }]
include = [{ platform = "windows-x86_64", variant = "cu129", cuda = "12.9.0" }]

[build]
run = "false"
env = { A = "a", B = "b" }

[[override]]
when.platform = "*"
build = { run = "echo $A$B$MATRIX_CUDA >>ROOT/out", env.B = "c" }

[[override]]
when.cuda = "12.*"
build.env.B = "d"
"#;

#[test]
fn the_matrix_expands_in_order() {
    let project = Project::new("").recipe("p", MATRIX_WITH_OVERRIDES);
    let plan = project.nw(0, "plan --json").json();
    let jobs = plan["jobs"].as_array().unwrap();
    let ids: Vec<_> = jobs.iter().map(|job| job["id"].as_str().unwrap()).collect();
    let expected = [
        "p-linux-x86_64-cpu-3.12",
        "p-linux-x86_64-noavx-3.12",
        "p-macos-arm64-cpu-3.12",
        "p-windows-x86_64-cu129",
    ];
    assert_eq!(ids, expected);
}

#[test]
fn the_later_override_wins() {
    let project = Project::new("").recipe("p", MATRIX_WITH_OVERRIDES);
    let values = project.sh("nightwheel -q publish; sort -u out | xargs");
    assert_eq!(values.out, "ac ad12.9.0\n");
}

#[test]
fn files_saved_on_windows_work_in_utf_8_and_utf_16() {
    let config = r#"[store]
        url = "sortie é"
    "#;
    let recipe = r#"[matrix]
        platform = ["Linux-X86_64"]

        [build]
        run = '''
        echo one
        touch "$RECIPE_DIR/ran"
        '''
    "#;
    let with_bom_and_crlf = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let recipe = with_bom_and_crlf(recipe);
    let utf16: Vec<u8> = recipe.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [recipe.into_bytes(), utf16] {
        let project = Project::empty();
        project.write("né here/publish.toml", with_bom_and_crlf(config));
        project.write("né here/recipes/pkg/Recipe.toml", bytes);
        project
            .sh("cd 'né here/recipes'; nightwheel publish")
            .prints("pkg-linux-x86_64");
        assert!(project.exists("né here/recipes/pkg/ran"));
        assert!(project.exists("né here/sortie é/ledger.json"));
    }
}

#[test]
fn check_warns_of_wheels_with_and_without_a_variant() {
    let recipe = r#"
        [matrix]
        platform = ["macos-arm64"]
        include = [{ platform = "linux-x86_64", variant = "cpu" }]

        [[wheel]]
        files = "*.whl"
    "#;
    Project::new("")
        .recipe("p", recipe)
        .nw(0, "check")
        .warns("a lock file takes one version")
        .prints("conditional writes: yes");
}
