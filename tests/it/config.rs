use crate::support::Project;

fn ids(project: &Project) -> String {
    project.nw(0, "plan --json").json()["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["id"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn an_unknown_key_points_at_its_line_even_in_an_override() {
    let project = Project::new("").recipe(
        "pkg",
        "[matrix]\nplatform = ['any']\n\n[[override]]\nwhen = { platform = 'windows-*' }\nbuild.timout = '1h'\n",
    );
    insta::assert_snapshot!(project.nw(2, "plan").err, @r"
    error: unknown key `timout`
      --> recipes/pkg/recipe.toml:6:7
       6 | build.timout = '1h'
         |       ^^^^^^

    hint: did you mean `timeout`?
    ");
}

#[test]
fn each_bad_value_is_explained_at_its_line() {
    for (recipe, said) in [
        ("\nversion = 'one'", "recipe.toml:2"),
        (
            "[matrix]\nplatform = ['linux-x86']\nvariants = ['a']",
            "did you mean `variant`?",
        ),
        (
            "[matrix]\nplatform = ['linux']",
            "`linux` is not a platform",
        ),
        ("[matrix]\npython = [3.10]", "3.10 is the same as 3.1"),
        (
            "[matrix]\nvariant = ['cu12-8', 'cu12_8']",
            "both are `+cu12.8`",
        ),
        ("[matrix]\nvariant = 'latest'", "the store uses that name"),
        (
            "version = '1'\n[matrix]\npython = ['3.11', '3.12']\n[[archive]]\ndir = 'o'",
            "would both publish",
        ),
        (
            "[matrix]\nexclude = [{ varient = 'x' }]",
            "did you mean `variant`?",
        ),
        ("[[archive]]\ndir = '../x'", "no `..`"),
        ("[build]\ntimeout = 'soon'", "not a length of time"),
        ("[schedule]\ncron = '0 0 30 2 *'", "never fires"),
        ("needs = 'pkg'", "in a circle"),
        ("[source]\npath = 'gone'", "there is no folder `gone`"),
        (
            "[[override]]\nwhen.variant = 'a'\nsource.git = 'x'",
            "the same for every cell",
        ),
    ] {
        let project = Project::new("").recipe("pkg", recipe);
        project.nw(2, "publish").says(said).says("recipe.toml:");
        assert!(!project.has("public"));
    }
    Project::empty().nw(2, "plan").says("nightwheel init");
}

#[test]
fn the_matrix_expands_in_order_and_the_later_override_wins() {
    let matrix = "[matrix]\nplatform = ['linux-x86_64', 'macos-arm64']\nvariant = ['cpu', 'noavx']\npy = ['3.12']\nexclude = [{ platform = 'macos-*', variant = 'noavx' }]\ninclude = [{ platform = 'windows-x86_64', variant = 'cu129', cuda = '12.9.0' }]";
    let overrides = "[build]\nrun = 'false'\nenv = { A = 'a', B = 'b' }\n[[override]]\nwhen.platform = '*'\nbuild = { run = 'echo $A$B$MATRIX_CUDA >>ROOT/out', env.B = 'c' }\n[[override]]\nwhen.cuda = '12.*'\nbuild.env.B = 'd'";
    let project = Project::new("").recipe("p", &format!("{matrix}\n{overrides}"));
    assert_eq!(
        ids(&project),
        "p-linux-x86_64-cpu-3.12 p-linux-x86_64-noavx-3.12 p-macos-arm64-cpu-3.12 p-windows-x86_64-cu129"
    );
    assert_eq!(
        project.sh("nightwheel -q publish; sort -u out").out,
        "ac\nad12.9.0\n"
    );
}

#[test]
fn files_as_people_save_them_work() {
    let text = "[matrix]\r\nplatform = ['Linux-X86_64']\r\n[build]\r\nrun = '''\r\necho one\r\ntouch \"$RECIPE_DIR/ran\"\r\n'''\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        let project = Project::empty();
        project.write(
            "né here/publish.toml",
            "\u{feff}[store]\r\nurl = 'sortie é'\r\n",
        );
        project.write("né here/recipes/pkg/Recipe.toml", bytes);
        project
            .sh("cd 'né here/recipes'; nightwheel publish; test -e pkg/ran -a -e '../sortie é/ledger.json'")
            .says("pkg-linux-x86_64");
    }
}

#[test]
fn check_warns_of_wheels_with_and_without_a_variant() {
    let project = Project::new("").recipe("p", "[matrix]\nplatform = ['macos-arm64']\ninclude = [{ platform = 'linux-x86_64', variant = 'cpu' }]\n[[wheel]]\nfiles = '*.whl'");
    project
        .nw(0, "check")
        .says("a lock file takes one version")
        .says("conditional writes: yes");
}

#[test]
fn init_gives_a_config_that_publishes_and_overwrites_nothing() {
    let project = Project::empty();
    project.sh("nightwheel init --name demo; nightwheel check; nightwheel publish; pip install --target site -i file://$PWD/public/simple demo").says("1 passed");
    project.nw(2, "init --name demo").says("exists already");
}
