//! `--force` and `--fix` replace files, and everything that reads the channel then agrees on which are current.

use crate::support::Project;

const OLD: &str = "pkg-1.0.dev20260620-py3-none-any.whl";

/// Writes a recipe with a wheel that has this Python tag, and an archive in this format.
fn with_recipe(project: Project, python: &str, format: &str) -> Project {
    let recipe = format!(
        r#"
        version = "1.0"
        matrix.platform = "any"
        build.run = "mkdir out; echo >out/pkg.py; echo >>ROOT/builds"
        wheel = [{{ name = "pkg", dir = "out", tag = "{python}-none" }}]
        archive = [{{ name = "kit", dir = "out", format = "{format}" }}]
        "#
    );
    project.recipe("pkg", &recipe)
}

/// Publishes 2026-06-20, and then again with `option`, under another tag and format.
fn rebuilt_with(option: &str) -> Project {
    let project = with_recipe(Project::new(""), "py3", "zip");
    project.nw(0, "publish --date 2026-06-20");
    let project = with_recipe(project, "py38", "tar.gz");
    project.nw(0, &format!("publish --date 2026-06-20 {option}"));
    project
}

/// Returns the names that an index page lists and does not show as yanked.
fn offered(project: &Project, page: &str) -> Vec<String> {
    let page = project.read(&format!("{page}/index.html"));
    let links = page
        .lines()
        .filter(|line| line.starts_with("<a ") && !line.contains("data-yanked"));
    let name = |link: &str| link.split(['>', '<']).nth(2).unwrap().to_owned();
    links.map(name).collect()
}

#[test]
fn an_unchanged_night_takes_only_the_files_that_replaced_the_others() {
    for option in ["--force", "--fix 1"] {
        let project = rebuilt_with(option);
        assert!(!offered(&project, "public/simple/pkg").contains(&OLD.to_owned()));
        assert!(!project.exists("public/latest/kit-any.zip"));

        project.nw(0, "publish --date 2026-06-21");
        assert_eq!(project.count_lines("builds"), 2);
        let sums = project.sh("cut -c67- public/nights/2026-06-21/SHA256SUMS | sort");
        assert_eq!(
            sums.out,
            "kit-1.0.dev20260621-any.tar.gz\npkg-1.0.dev20260621-py38-none-any.whl\n"
        );
        project.nw(0, "verify --deep");
    }
}

#[test]
fn undoing_a_yank_does_not_revive_a_replaced_wheel() {
    let project = rebuilt_with("--force");
    project.nw(0, "yank 2026-06-20");
    project.nw(0, "yank --undo 2026-06-20");
    assert_eq!(
        offered(&project, "public/simple/pkg"),
        ["pkg-1.0.dev20260620-py38-none-any.whl"]
    );
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-20"
    );
}

#[test]
fn an_earlier_build_is_shown_as_yanked_only_while_installers_would_fall_back_on_it() {
    let project = Project::new("");
    for code in ["v = 1", "v = 2"] {
        project.wheel("pkg-1.0-py3-none-any.whl", code, "");
        project.nw(0, "upload --date 2026-06-20 --force pkg-*");
    }
    let rebuilt = "pkg-1.0.dev20260620-1-py3-none-any.whl";
    assert_eq!(offered(&project, "public/simple/pkg"), [rebuilt, OLD]);

    project.nw(0, &format!("yank {rebuilt}"));
    assert!(offered(&project, "public/simple/pkg").is_empty());
    project.nw(0, &format!("yank --undo {rebuilt}"));
    assert_eq!(offered(&project, "public/simple/pkg"), [rebuilt, OLD]);
}

#[test]
fn promote_takes_the_replacements_and_refuses_a_yanked_wheel_that_has_none() {
    let project = rebuilt_with("--fix 1");
    project.nw(0, "promote 2026-06-20 --version 1.0 --out dist");
    assert_eq!(
        project.sh("ls dist").out,
        "kit-1.0-any.tar.gz\npkg-1.0-py38-none-any.whl\n"
    );

    let project = Project::new("");
    for python in ["py312", "py313"] {
        project.wheel(&format!("pkg-1.0-{python}-none-any.whl"), "", "");
        project.nw(0, &format!("upload --date 2026-06-20 pkg-*{python}*"));
    }
    project.nw(0, "yank '*py312*'");
    project
        .nw(2, "promote 2026-06-20 --version 1.0 --out dist")
        .warns("py312-none-any.whl` is yanked");
}

#[test]
fn a_mirror_follows_a_replacement() {
    let project = with_recipe(Project::new(""), "py3", "zip");
    project.write("mirror/publish.toml", "store.url = 'public'");
    project.nw(0, "publish --date 2026-06-20");
    project.sh("cd mirror; nightwheel import ../public");
    let project = with_recipe(project, "py38", "zip");
    project.nw(0, "publish --date 2026-06-20 --force");
    project.sh("cd mirror; nightwheel import ../public; nightwheel verify --deep");
    assert_eq!(
        offered(&project, "mirror/public/simple/pkg"),
        ["pkg-1.0.dev20260620-py38-none-any.whl"]
    );
}

#[test]
fn a_promoted_release_is_never_pruned_although_its_version_holds_a_date() {
    let project = Project::new("");
    project.upload_nights("2026-06-{01..03}");
    project.write(
        "releases/publish.toml",
        "store.url = 'public'\nretention.nights = 1",
    );
    for day in ["01", "02", "03"] {
        project.nw(
            0,
            &format!("promote 2026-06-{day} --version 2.32.0.202606{day} --to releases/public"),
        );
    }
    project.sh("cd releases; nightwheel prune");
    assert_eq!(offered(&project, "releases/public/simple/p").len(), 3);
}

#[test]
fn latest_and_download_take_the_highest_version_as_installers_do() {
    let project = Project::new("");
    for (date, version) in [("2026-06-20", "2.0"), ("2026-06-21", "1.0")] {
        project.write(&format!("kit-{version}/x"), "");
        project.nw(0, &format!("upload --date {date} kit-{version}"));
    }
    assert_eq!(
        project.json("public/latest/kit-any.json")["version"],
        "2.0.dev20260620"
    );
    project
        .nw(0, "download kit")
        .prints("kit-2.0.dev20260620")
        .warns("has only a lower version");
    project
        .nw(0, "download kit --date 2026-06-21")
        .prints("kit-1.0.dev20260621");
}

#[test]
fn a_forced_build_after_a_fix_has_the_fixs_version() {
    let project = Project::new("");
    for (code, option) in [("v = 1", ""), ("v = 2", "--fix 1"), ("v = 3", "--force")] {
        project.wheel("pkg-1.0-py3-none-any.whl", code, "");
        project.nw(0, &format!("upload --date 2026-06-20 {option} pkg-*"));
    }
    let newest = "pkg-1.0.dev20260620+fix.1-1-py3-none-any.whl";
    project.nw(0, "download pkg").prints(newest);
    project.wheel("pkg-1.0-py3-none-any.whl", "v = 4", "");
    project
        .nw(0, "upload --date 2026-06-20 --force pkg-1.0-*")
        .warns("`--fix 2` gives a version");
}

#[test]
fn a_fix_moves_the_pin_of_a_sibling_of_its_variant() {
    let project = Project::new("");
    let upload = |arguments| {
        project.nw(
            0,
            &format!("upload --date 2026-06-20 --variant cpu {arguments}"),
        )
    };
    project.wheel("core-1.0-py3-none-any.whl", "v = 1", "");
    project.wheel("lib-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0");
    upload("core-* lib-*");
    project.wheel("core-1.0-py3-none-any.whl", "v = 2", "");
    upload("--fix 1 core-*");

    let mended = "lib-1.0.dev20260620+cpu-1-py3-none-any.whl";
    assert_eq!(offered(&project, "public/cpu/simple/lib"), [mended]);
    project
        .sh(&format!("cat public/files/*/*/{mended}.metadata"))
        .prints("core==1.0.dev20260620+cpu.fix.1");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-20"
    );
}

#[test]
fn a_wheel_that_a_rebuild_no_longer_makes_is_not_carried_into_later_nights() {
    let project = with_recipe(Project::new(""), "py3", "zip");
    project.nw(0, "publish --date 2026-06-20");
    project.replace(
        "recipes/pkg/recipe.toml",
        r#"name = "pkg""#,
        r#"name = "renamed""#,
    );
    project.nw(0, "publish --date 2026-06-20 --force");
    project.nw(0, "publish --date 2026-06-21");
    assert_eq!(offered(&project, "public/simple/pkg"), [OLD]);
    assert_eq!(offered(&project, "public/simple/renamed").len(), 2);
}

#[test]
fn promote_refuses_a_night_whose_rebuild_was_removed() {
    let project = rebuilt_with("--fix 1");
    project.nw(0, "remove 'pkg-*fix*' --only-named --reason leak");
    project
        .nw(2, "promote 2026-06-20 --version 1.0 --out dist")
        .warns(&format!("`{OLD}` was replaced by"));
}

#[test]
fn promote_takes_the_version_that_is_left_when_another_is_yanked() {
    let project = Project::new("");
    for version in ["2.0", "1.0"] {
        project.wheel(&format!("pkg-{version}-py3-none-any.whl"), "", "");
        project.nw(0, &format!("upload --date 2026-06-20 pkg-{version}-*"));
    }
    project.nw(0, "yank 'pkg-2*'");
    project
        .nw(0, "promote 2026-06-20 --version 3.0 --out dist --json")
        .prints(OLD);
}

#[test]
fn the_fix_of_a_wheel_with_no_variant_stays_below_the_variants() {
    let project = Project::new("");
    project.wheel("p-1+cpu-py3-none-any.whl", "", "");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-20 *.whl");
    project.wheel("p-1-py3-none-any.whl", "# fixed", "");
    project.nw(0, "upload --date 2026-06-20 --fix 1 p-1-*");
    let mut names = offered(&project, "public/cpu/simple/p");
    names.sort_by_key(|name| {
        name.split('-')
            .nth(1)
            .unwrap()
            .parse::<nightwheel_core::Version>()
            .unwrap()
    });
    assert!(
        names[1].contains("+0fix.1-") && names[2].contains("+cpu-"),
        "{names:?}"
    );
}
