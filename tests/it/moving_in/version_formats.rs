//! `version_format`: siblings, unchanged nights, fixes, retention and releases work under each scheme.

use serde_json::json;

use crate::support::Project;

const WITH_DISTANCE: &str = "{base}.dev{distance}+g{commit}";

/// Returns a project whose recipes `core` and `app` build one repository, which is one commit past the tag `v1.2.0`.
fn with_recipes(format: &str) -> Project {
    let recipe = |name: &str, more: &str| {
        format!(
            r#"
            version = {{ tag = "v*" }}
            version_format = "{format}"
            bump = "patch"
            source.git = "../../repo"
            matrix = {{ platform = "any", variant = "cpu" }}
            build.run = "mkdir -p out/{name}; cp _version.py out/{name}; touch out/{name}/__init__.py"
            version_file = [{{ path = "_version.py" }}]
            wheel = [{{ name = "{name}", dir = "out"{more} }}]
            "#
        )
    };
    let project = Project::new("")
        .recipe("core", &recipe("core", ""))
        .recipe("app", &recipe("app", ", dependencies = ['core==1.2.0']"));
    project.write("repo/_version.py", "__version__ = '1.2.0'\n");
    project.commit("repo", "2026-05-01T00:00:00Z", "Release");
    project.sh("git -C repo tag v1.2.0");
    project
}

fn commit(project: &Project, day: u8, code: &str) -> String {
    project.append("repo/_version.py", code);
    project.commit("repo", &format!("2026-06-0{day}T00:00:00Z"), "Work")[..7].to_owned()
}

/// Returns the versions of `app` and `core` that uv installs from an index.
fn installed(project: &Project, index: &str) -> Vec<String> {
    let script = format!(
        "rm -rf site; uv pip install -q --prerelease allow --target site --index-url file://$PWD/public/{index} app; ls -d site/*.dist-info"
    );
    let versions = project.sh(&script).out;
    versions
        .lines()
        .map(|line| {
            line.split('-')
                .nth(1)
                .unwrap()
                .trim_end_matches(".dist")
                .to_owned()
        })
        .collect()
}

fn states(project: &Project) -> Vec<String> {
    let status = project.json("public/status.json");
    status["nights"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state"].as_str().unwrap().to_owned())
        .collect()
}

fn files_of(project: &Project, day: u8) -> Vec<String> {
    let manifest = project.json(&format!("public/nights/2026-06-0{day}/manifest.json"));
    manifest["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

/// `version` gives the public version and the local part before the variant, from the day, the distance and the commit.
fn assert_works_under(format: &str, version: impl Fn(u8, u8, &str) -> String) {
    need!("uv");
    let project = with_recipes(format);
    let first = commit(&project, 1, "");
    project.nw(0, "publish --date 2026-06-01");
    assert_eq!(
        installed(&project, "simple"),
        [version(1, 1, &first), version(1, 1, &first)]
    );

    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(
        project.job("2026-06-02", "core-any-cpu")["outcome"],
        "unchanged"
    );
    assert_eq!(
        files_of(&project, 2).len(),
        if format.contains("{date}") { 2 } else { 0 }
    );
    assert_eq!(
        installed(&project, "nights/2026-06-02/simple"),
        [version(2, 1, &first), version(2, 1, &first)]
    );

    let second = commit(&project, 3, "NEW = 1");
    project.nw(0, "publish --date 2026-06-03");
    project.nw(0, "publish --date 2026-06-03 --job 'core-*' --fix 1");
    let third = version(3, 2, &second);
    assert_eq!(
        installed(&project, "simple"),
        [third.clone(), format!("{third}.fix.1")]
    );
    assert_eq!(states(&project), ["complete"; 3]);

    project.append("publish.toml", "[retention]\nnights = 1");
    project.nw(0, "prune");
    assert_eq!(
        project
            .read("public/simple/core/index.html")
            .matches(&format!(">core-{}-", version(1, 1, &first)))
            .count(),
        0
    );
    project.nw(
        0,
        "promote 2026-06-03 --version 1.2.1 --no-local --out release",
    );
    project.sh("rm -rf site; uv pip install --no-index --find-links release --target site app; ls site").prints("core-1.2.1.dist-info");
    project
        .sh("cat site/core/_version.py")
        .prints("__version__ = '1.2.1'");
    project.nw(0, "verify --deep");
}

#[test]
fn tools_a_dated_pre_release_works() {
    assert_works_under("{base}a{date}", |day, _, _| {
        format!("1.2.1a2026060{day}+cpu")
    });
}

#[test]
fn tools_a_date_among_the_numbers_works() {
    assert_works_under("{base}.{date}", |day, _, _| {
        format!("1.2.1.2026060{day}+cpu")
    });
}

#[test]
fn tools_a_distance_and_a_commit_work() {
    assert_works_under(WITH_DISTANCE, |_, distance, commit| {
        format!("1.2.1.dev{distance}+g{commit}.cpu")
    });
}

#[test]
fn tools_a_distance_that_looks_like_a_release_works() {
    assert_works_under("{base}a{distance}", |_, distance, _| {
        format!("1.2.1a{distance}+cpu")
    });
}

#[test]
fn slow_a_changed_recipe_of_the_same_commit_gets_a_build_number() {
    let project = with_recipes("{base}.dev{distance}");
    commit(&project, 1, "");
    project.nw(0, "publish --date 2026-06-01");
    project.replace("recipes/core/recipe.toml", "touch ", "touch out/more.py ");
    project.sh("nightwheel publish --date 2026-06-02; nightwheel publish --date 2026-06-03");
    assert_eq!(
        files_of(&project, 2),
        ["core-1.2.1.dev1+cpu-1-py3-none-any.whl"]
    );
    assert_eq!(files_of(&project, 3), [""; 0]);
    assert_eq!(states(&project), ["complete"; 3]);
}

#[test]
fn tools_an_unchanged_upload_counts_for_its_night() {
    need!("uv");
    let project = Project::with_config(
        "store.url = 'public'\nexpect = [{ project = ['app', 'core'] }]\nretention.nights = 1",
    );
    let upload = |day: u8, name: &str, distance: u8| {
        let requires = if name == "app" {
            "Requires-Dist: core==1.0\n"
        } else {
            ""
        };
        project.wheel(
            &format!("{name}-1.0-py3-none-any.whl"),
            &format!("BUILT_ON = {day}"),
            requires,
        );
        project.nw(0, &format!("upload --date 2026-06-0{day} --version-format '{{base}}.dev{{distance}}' --distance {distance} {name}-1.0-*"))
    };
    for (day, app, core) in [(1, 10, 20), (2, 11, 20), (3, 11, 21)] {
        upload(day, "app", app);
        upload(day, "core", core);
    }
    upload(3, "app", 11).prints("already published on 2026-06-02");
    assert_eq!(files_of(&project, 3), ["core-1.0.dev21-py3-none-any.whl"]);
    assert_eq!(states(&project), ["complete"; 3]);
    project.nw(0, "prune");
    for index in ["simple", "complete/simple", "nights/2026-06-03/simple"] {
        assert_eq!(installed(&project, index), ["1.0.dev11", "1.0.dev20"]);
    }
    project.nw(0, "yank core-1.0.dev20-py3-none-any.whl");
    assert_ne!(states(&project)[0], "complete");
}

#[test]
fn a_hash_that_would_sort_below_is_refused_and_a_fix_sorts_above() {
    let project = Project::with_config("store.url = 'public'");
    let upload = |code, commit: &str, more: &str| {
        project.wheel("p-1-py3-none-any.whl", commit, "");
        project.nw(code, &format!("upload --date 2026-06-01 --version-format '{{base}}.dev{{date}}+g{{commit}}' --commit {commit} {more} p-1-*"))
    };
    upload(0, "bbbbbbb", "");
    upload(2, "aaaaaaa", "")
        .warns("would sort below `p-1.dev20260601+gbbbbbbb")
        .warns("`{distance}`");
    upload(0, "ccccccc", "");
    upload(0, "aaaaaaa", "--fix 1").prints("p-1.dev20260601+gccccccc.fix.1-");
}

#[test]
fn a_field_that_cannot_be_known_is_refused_with_the_reason() {
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    for (options, reason) in [
        ("--commit abcdef1", "add `--distance"),
        ("--distance 3", "add `--commit"),
        ("--distance 3 --commit abcd", "first seven digits"),
    ] {
        project
            .nw(
                2,
                &format!("upload --version-format '{WITH_DISTANCE}' {options} p-1-*"),
            )
            .warns(reason);
    }
    project
        .nw(2, "upload --version-format '{base}-nightly{date}' p-1-*")
        .warns("PEP 440");
    for (format, reason) in [
        ("{base}.dev{distance}", "takes it from no tag"),
        ("{base}+g{commit}", "a folder has no `{commit}`"),
    ] {
        project.write(
            "recipes/p/recipe.toml",
            format!("version = '1'\nversion_format = '{format}'\narchive = [{{ dir = '.' }}]"),
        );
        project.nw(2, "plan").warns(reason).warns("recipe.toml:2");
    }
    assert!(!project.exists("public"));
}

#[test]
fn slow_check_says_whether_the_next_nightly_sorts_above_an_import() {
    let project = with_recipes("{base}.dev{date}");
    commit(&project, 1, "");
    for name in ["core-1.2.1a20260530", "app-1.2.1.dev1", "numpy-2.0"] {
        project.wheel(&format!("{name}-py3-none-any.whl"), "", "");
    }
    project.sh("mkdir old; mv *.whl old; nightwheel import old");
    project
        .nw(0, "check")
        .warns("will sort below the imported 1.2.1a20260530")
        .warns(r#"set `version_format = "{base}a{date}"` in its recipe"#)
        .prints(r#"follows the imported 1.2.1.dev1; `version_format = "{base}.dev{distance}"` would keep its scheme"#)
        .omits("numpy");
    project.replace("recipes/core/recipe.toml", ".dev{date}", "a{date}");
    let versions = project.nw(0, "check --json").json()["next_versions"].take();
    assert_eq!(
        (&versions[1]["sorts_above"], &versions[1]["format"]),
        (&json!(true), &json!(null))
    );
    project.nw(0, "publish");
    assert_eq!(
        project.nw(0, "check --json").json()["next_versions"],
        json!([])
    );
}

#[test]
fn check_does_not_take_a_short_date_or_a_unix_time_for_a_distance() {
    let project = Project::with_config("store.url = 'public'");
    for name in ["short-1.0.dev260530", "unix-1.0.dev1780099200"] {
        project.wheel(&format!("{name}-py3-none-any.whl"), "", "");
    }
    project.sh("mkdir old; mv *.whl old; nightwheel import old");
    project
        .nw(0, "check")
        .prints("follows the imported 1.0.dev260530")
        .warns("will sort below the imported 1.0.dev1780099200")
        .warns("give `upload` `--bump patch`")
        .omits("{distance}");
}

#[test]
fn an_archive_keeps_its_top_folder_on_an_unchanged_night_and_in_a_release() {
    let project = Project::new("").recipe(
        "sdk",
        "version = '1.0'\narchive = [{ dir = '.', top_folder = 'libtorch' }]",
    );
    project.sh("for day in 1 2; do nightwheel publish --date 2026-06-0$day; done; nightwheel promote 2026-06-02 --version 1.0 --out release");
    for archive in ["public/files/2026-06-02/*/*.tar.gz", "release/*.tar.gz"] {
        project
            .sh(&format!("tar tzf {archive}"))
            .prints("libtorch/nightly.json");
    }
    project.sh(
        "nightwheel download --extract --out got sdk; ls got/sdk-1.0.dev20260602-*/nightly.json",
    );
}

#[test]
fn tools_a_fix_on_an_unchanged_night_reaches_the_users_of_a_sibling() {
    need!("uv");
    for retention in ["", "[retention]\nnights = 1"] {
        let project = with_recipes("{base}.dev{distance}");
        project.append("publish.toml", retention);
        commit(&project, 1, "");
        project.sh(
            "for day in 1 2; do nightwheel publish --date 2026-06-0$day; done; nightwheel prune",
        );
        project.nw(0, "publish --date 2026-06-02 --job 'core-*' --fix 1");
        let fixed = ["1.2.1.dev1+cpu", "1.2.1.dev1+cpu.fix.1"];
        for index in ["simple", "complete/simple", "nights/2026-06-02/simple"] {
            assert_eq!(installed(&project, index), fixed, "{index} {retention}");
        }
        project
            .sh("nightwheel publish --date 2026-06-03; nightwheel prune; nightwheel verify --deep");
        assert_eq!(files_of(&project, 3), [""; 0]);
        for index in ["simple", "nights/2026-06-03/simple"] {
            assert_eq!(installed(&project, index), fixed, "{index} {retention}");
        }
    }
}

#[test]
fn tools_an_uploaded_fix_reaches_the_users_of_a_repeated_sibling() {
    need!("uv");
    let project = Project::with_config("store.url = 'public'");
    let upload = "upload --variant cpu --version-format '{base}.dev{distance}' --distance 4";
    project.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0\n");
    project.wheel("core-1.0-py3-none-any.whl", "", "");
    for day in [1, 2] {
        project.nw(0, &format!("{upload} --date 2026-06-0{day} core-* app-*"));
    }
    project.wheel("core-1.0-py3-none-any.whl", "MENDED = True", "");
    project.nw(0, &format!("{upload} --date 2026-06-02 --fix 1 core-*"));
    for index in ["cpu/simple", "nights/2026-06-02/cpu/simple"] {
        assert_eq!(
            installed(&project, index),
            ["1.0.dev4+cpu", "1.0.dev4+cpu.fix.1"]
        );
    }
    project.nw(0, "verify --deep");
}

#[test]
fn a_fix_of_one_platform_on_an_unchanged_night_leaves_lock_files_a_whole_version() {
    let project = Project::with_config("store.url = 'public'");
    let upload = |day: u8, more: &str| {
        project.nw(0, &format!("upload --date 2026-06-0{day} --version-format '{{base}}.dev{{distance}}' --distance 4 {more}"));
    };
    let fixes_in = |index: &str| {
        let page = project.read(&format!("public/{index}/core/index.html"));
        page.matches(">core-1.dev4+fix.1-").count()
    };
    for tag in ["manylinux1_x86_64", "win_amd64"] {
        project.wheel(&format!("core-1-py3-none-{tag}.whl"), "", "");
    }
    upload(1, "core-*");
    upload(2, "core-*");
    project.wheel("core-1-py3-none-win_amd64.whl", "MENDED = True", "");
    upload(2, "--fix 1 core-*win*");
    assert_eq!((fixes_in("simple"), fixes_in("complete/simple")), (1, 0));
    upload(2, "--fix 1 core-*linux*");
    assert_eq!((fixes_in("simple"), fixes_in("complete/simple")), (2, 2));
}

#[test]
fn tools_an_uploaded_fix_from_a_later_commit_reaches_the_users_of_a_sibling() {
    need!("uv");
    // On the second day, the night's files are repeated ones.
    for days in [1, 2] {
        let project = Project::with_config("store.url = 'public'");
        let upload = |day: u8, distance: u8, more: &str| {
            let commit = distance.to_string().repeat(7);
            project.nw(0, &format!("upload --date 2026-06-0{day} --variant cpu --version-format '{WITH_DISTANCE}' --distance {distance} --commit {commit} {more}"));
        };
        project.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0\n");
        project.wheel("core-1.0-py3-none-any.whl", "", "");
        upload(1, 3, "core-* app-*");
        (1..=days).for_each(|day| upload(day, 4, "core-* app-*"));
        project.wheel("core-1.0-py3-none-any.whl", "MENDED = True", "");
        upload(days, 5, "--fix 1 core-*");
        for index in ["cpu/simple", "complete/cpu/simple"] {
            assert_eq!(
                installed(&project, index),
                ["1.0.dev4+g4444444.cpu", "1.0.dev4+g4444444.cpu.fix.1"],
                "{index}, day {days}"
            );
        }
        assert!(
            !project
                .read("public/cpu/simple/app/index.html")
                .contains("g3333333.cpu-1-")
        );
    }
}

#[test]
fn tools_a_jobs_fix_from_a_later_commit_reaches_the_users_of_a_sibling() {
    need!("uv");
    for days in [1, 2] {
        let project = with_recipes(WITH_DISTANCE);
        let version = format!("1.2.1.dev1+g{}.cpu", commit(&project, 1, ""));
        project.sh(&format!(
            "for day in $(seq {days}); do nightwheel publish --date 2026-06-0$day; done"
        ));
        let mended = commit(&project, 3, "MENDED = True");
        project.nw(
            0,
            &format!(
                "publish --date 2026-06-0{days} --job 'core-*' --commit core={mended} --fix 1"
            ),
        );
        let fixed = format!("{version}.fix.1");
        assert_eq!(
            installed(&project, "complete/simple"),
            [version, fixed.clone()],
            "day {days}"
        );
        project
            .sh("cat site/core/_version.py")
            .prints("MENDED")
            .prints(&fixed);
        project.sh("nightwheel publish --date 2026-06-03; nightwheel verify --deep");
        assert_eq!(
            installed(&project, "simple")[0],
            format!("1.2.1.dev2+g{mended}.cpu")
        );
        project.sh("grep MENDED site/core/_version.py");
    }
}

#[test]
fn a_night_with_several_commits_is_promoted_at_its_last() {
    let project = Project::with_config("store.url = 'public'");
    project.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: core==1.0\n");
    for distance in [9, 10] {
        project.wheel(
            "core-1.0-py3-none-any.whl",
            &format!("DISTANCE = {distance}"),
            "",
        );
        project.nw(0, &format!("upload --date 2026-06-01 --version-format '{WITH_DISTANCE}' --distance {distance} --commit abcdef{distance} core-* app-*"));
    }
    project.nw(0, "promote 2026-06-01 --version 1.0 --out release");
    project
        .sh("unzip -p release/core-1.0-*.whl core.py")
        .prints("DISTANCE = 10");
    project
        .nw(
            0,
            "promote 2026-06-01 --version 1.0 --project app --out alone",
        )
        .warns("requires the nightly `core==1.0.dev10+gabcdef1`");
    project.nw(0, &format!("upload --date 2026-06-01 --version-format '{WITH_DISTANCE}' --distance 11 --commit abcdef11 core-*"));
    project
        .nw(2, "promote 2026-06-01 --version 1.0 --out mixed")
        .warns("`app` pins `core==1.0.dev10+gabcdef1`, and the release would be made of 1.0.dev11+gabcdef1");
}

#[test]
fn tools_siblings_that_are_fixed_from_a_later_commit_resolve_under_a_dated_hash() {
    need!("uv");
    let project = with_recipes("{base}.dev{date}+g{commit}");
    let version = format!("1.2.1.dev20260601+g{}.cpu", commit(&project, 1, ""));
    project.nw(0, "publish --date 2026-06-01");
    let mended = commit(&project, 3, "MENDED = True");
    project.nw(
        0,
        &format!("publish --date 2026-06-01 --job 'core-*' --commit core={mended} --fix 1"),
    );
    assert_eq!(
        installed(&project, "complete/simple"),
        [version.clone(), format!("{version}.fix.1")]
    );
    project.nw(
        0,
        &format!("publish --date 2026-06-01 --commit core={mended} --commit app={mended} --fix 2"),
    );
    assert_eq!(
        installed(&project, "complete/simple"),
        [format!("{version}.fix.2"), format!("{version}.fix.2")]
    );
}

#[test]
fn a_fix_stands_for_its_version_on_later_nights() {
    // The fix is made on the version's own night or on an unchanged one, and from its commit or a later one.
    for (fix_day, fix_distance) in [(1, 4), (1, 5), (2, 4), (2, 5)] {
        let project = Project::with_config("store.url = 'public'");
        let upload = |day: u8, distance: u8, code: &str, more: &str| {
            project.wheel("core-1-py3-none-any.whl", code, "");
            let commit = distance.to_string().repeat(7);
            project.nw(0, &format!("upload --date 2026-06-0{day} --version-format '{WITH_DISTANCE}' --distance {distance} --commit {commit} {more} core-*"))
        };
        let released = |day: u8| {
            project.nw(
                0,
                &format!("promote 2026-06-0{day} --version 1 --out release{day}"),
            );
            project
                .sh(&format!("unzip -p release{day}/*.whl core.py"))
                .out
        };
        for day in 1..=fix_day {
            upload(day, 4, "faulty", "");
        }
        upload(fix_day, fix_distance, "fixed", "--fix 2");
        upload(3, 4, "faulty", "").prints("already published");
        assert_eq!(released(3), "fixed");
        upload(4, 4, "forced", "--force").prints("core-1.dev4+g4444444.fix.2-1-");
        upload(5, 4, "fixed again", "--fix 1").prints("core-1.dev4+g4444444.fix.2-2-");
        assert_eq!(released(5), "fixed again");
        project.nw(0, "verify --deep");
    }
}

#[test]
fn tools_changed_recipes_of_a_fixed_commit_keep_the_fixs_version() {
    need!("uv");
    let project = with_recipes("{base}.dev{distance}");
    commit(&project, 1, "");
    project.sh("nightwheel publish --date 2026-06-01; nightwheel publish --date 2026-06-01 --job 'core-*' --fix 1");
    for name in ["app", "core"] {
        project.replace(
            &format!("recipes/{name}/recipe.toml"),
            "touch ",
            &format!("touch out/{name}/more.py "),
        );
    }
    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(states(&project), ["complete"; 2]);
    assert_eq!(
        installed(&project, "simple"),
        ["1.2.1.dev1+cpu", "1.2.1.dev1+cpu.fix.1"]
    );
    project.sh("ls site/app/more.py site/core/more.py");
}
