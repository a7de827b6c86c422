//! Source distributions are stamped, listed, yanked, pruned, imported and promoted like wheels.

use crate::support::Project;

const BUILD_SDIST: &str =
    "$REPO/.tools/venv/bin/python -m build --sdist --no-isolation --skip-dependency-check";

fn pyproject(back_end: &str, rest: &str) -> String {
    format!("[build-system]\nrequires = []\nbuild-backend = '{back_end}'\n{rest}")
}

/// Uploads the sdist of the project in `src`, and expects pip to build the stamped version from it.
#[track_caller]
fn assert_builds_stamped(files: &[(&str, &str)]) {
    let project = Project::new("");
    project.write(
        "src/my_pkg/__init__.py",
        "\"\"\"Ours.\"\"\"\n__version__ = '1.2'\n",
    );
    for (path, text) in files {
        project.write(&format!("src/{path}"), text);
    }
    project.commit("src", "2026-06-01T00:00:00Z", "First");
    project.sh(&format!(
        "cd src; git tag v1.2; {BUILD_SDIST} --outdir ../dist"
    ));
    project
        .nw(0, "upload --date 2026-06-01 dist/*")
        .prints("my_pkg-1.2.dev20260601.tar.gz");
    project.sh("pip wheel --pre --no-deps --no-build-isolation --index-url file://$PWD/public/simple my-pkg; ls my_pkg-1.2.dev20260601-*.whl");
}

#[test]
fn tools_a_wheel_built_by_setuptools_has_the_stamped_version() {
    need!(".tools/venv", "pip");
    let script = "\"\"\"Builds it.\"\"\"\nfrom setuptools import setup\nsetup(name='My.Pkg', version='.'.join('12'), packages=['my_pkg'])\n";
    assert_builds_stamped(&[("setup.py", script)]);
    let config = "[metadata]\nname = my-pkg\nversion = attr: my_pkg.__version__\n";
    assert_builds_stamped(&[
        ("setup.cfg", config),
        ("pyproject.toml", &pyproject("setuptools.build_meta", "")),
    ]);
    let from_tag = "[project]\nname = 'my-pkg'\ndynamic = ['version']\n[tool.setuptools_scm]";
    assert_builds_stamped(&[(
        "pyproject.toml",
        &pyproject("setuptools.build_meta", from_tag),
    )]);
}

#[test]
fn tools_so_has_one_built_by_another_back_end() {
    need!(".tools/venv", "pip");
    let dynamic = "[project]\nname = 'my_pkg'\ndescription = 'Ours'\ndynamic = ['version']\n";
    for (back_end, rest) in [
        ("flit_core.buildapi", dynamic.to_owned()),
        (
            "hatchling.build",
            format!("{dynamic}[tool.hatch.version]\npath = 'my_pkg/__init__.py'"),
        ),
        (
            "poetry.core.masonry.api",
            "[tool.poetry]\nname = 'my-pkg'\nversion = '1.2'\ndescription = ''\nauthors = []"
                .to_owned(),
        ),
        (
            "scikit_build_core.build",
            format!(
                "{dynamic}[tool.scikit-build]\nwheel.cmake = false\nmetadata.version.provider = 'scikit_build_core.metadata.setuptools_scm'\n[tool.setuptools_scm]"
            ),
        ),
    ] {
        assert_builds_stamped(&[("pyproject.toml", &pyproject(back_end, &rest))]);
    }
}

fn with_recipe(more_config: &str) -> Project {
    let recipe = format!(
        r#"
        matrix = {{ platform = "any", variant = ["cpu", "gpu"] }}
        build.run = ["echo >>ROOT/builds", "{}"]
        sdist = [{{ files = "dist/*.tar.gz", when = {{ variant = "cpu" }} }}]
        wheel = [{{ files = "dist/*.whl" }}]
        "#,
        BUILD_SDIST
            .replace("--sdist", "--sdist --wheel")
            .replace("$REPO", crate::support::ROOT)
    );
    let project = Project::new(more_config).recipe("pkg", &recipe);
    project.write("recipes/pkg/pkg.py", "");
    project.write(
        "recipes/pkg/pyproject.toml",
        pyproject(
            "flit_core.buildapi",
            "[project]\nname = 'pkg'\nversion = '1.0'\ndescription = 'Ours'",
        ),
    );
    project
}

#[test]
fn tools_a_recipe_publishes_one_for_all_variants_and_it_ages_like_a_wheel() {
    need!(".tools/venv");
    let project = with_recipe("[retention]\nnights = 1");
    project.nw(0, "publish --date 2026-06-01");
    for index in ["simple", "gpu/simple"] {
        assert!(
            project
                .read(&format!("public/{index}/pkg/index.html"))
                .contains(">pkg-1.0.dev20260601.tar.gz<")
        );
    }
    assert!(!project.exists("public/latest"));

    // An unchanged night stamps it again, and builds nothing.
    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(project.count_lines("builds"), 2);
    project
        .sh("tar xOf public/files/2026-06-02/*/*.tar.gz pkg-1.0.dev20260602/pyproject.toml")
        .prints("1.0.dev20260602");
    project.nw(0, "yank pkg-1.0.dev20260602.tar.gz");
    let page = project.read("public/simple/pkg/index.html");
    assert_eq!(page.matches("data-yanked").count(), 1);
    project.nw(0, "publish --date 2026-06-03");
    assert!(
        !project
            .read("public/simple/pkg/index.html")
            .contains("dev20260601")
    );
    project.nw(0, "verify --deep");
}

#[test]
fn tools_one_is_promoted_and_imported() {
    need!(".tools/venv", "twine", "pip");
    let project = with_recipe("");
    project.nw(0, "publish --date 2026-06-01");
    let output = project.nw(
        0,
        "promote 2026-06-01 --version 1.1 --variant cpu --no-local --out release",
    );
    assert!(!output.err.contains("still holds"), "{output}");
    project.sh("twine check --strict release/*; pip wheel --no-deps --no-build-isolation release/pkg-1.1.tar.gz; ls pkg-1.1-*.whl");

    project.nw(0, "import release").prints("imported 2 files");
    assert!(
        project
            .read("public/simple/pkg/index.html")
            .contains(&format!(
                "pkg-1.1.tar.gz#sha256={}",
                project.sha256("release/pkg-1.1.tar.gz")
            ))
    );
}

#[test]
fn its_pins_follow_its_siblings_and_a_forced_upload_leaves_it_alone() {
    let project = Project::new("");
    project.wheel("core-1.0-py3-none-any.whl", "", "");
    project.write(
        "app-1.0/PKG-INFO",
        "Metadata-Version: 2.2\nName: app\nVersion: 1.0\nRequires-Dist: core==1.0\n",
    );
    project.write(
        "app-1.0/pyproject.toml",
        "[project]\nname = 'app'\nversion = '1.0'\ndependencies = [\n  'core==1.0', # ours\n]\n",
    );
    let upload =
        "tar czf app-1.0.tar.gz app-1.0; nightwheel upload --date 2026-06-01 app-1.0.tar.gz *.whl";
    project.sh(&format!(
        "{upload}; {upload}; tar xf public/files/*/*/*.tar.gz"
    ));
    assert!(
        project
            .read("app-1.0.dev20260601/PKG-INFO")
            .contains("core==1.0.dev20260601")
    );
    assert!(
        project
            .read("app-1.0.dev20260601/pyproject.toml")
            .contains("\"core==1.0.dev20260601\", # ours")
    );

    project.write("app-1.0/app.py", "");
    project.try_sh(upload).exits(1);
    project
        .sh(&format!("{upload} --force"))
        .warns("takes no build number");
    project
        .sh(&format!("{upload} --fix 1"))
        .prints("app-1.0.dev20260601+fix.1.tar.gz");
}

#[test]
fn tools_pins_in_setup_py_and_setup_cfg_follow_their_siblings_too() {
    need!(".tools/venv", "pip", "unzip");
    let script = "from setuptools import setup\nsetup(name='p', version='1', py_modules=[], install_requires=['my_core' + '==1', 'six'], extras_require={'x': 'my.core[a] == 1'})";
    let config = "[metadata]\nname = p\nversion = 1\n[options]\npy_modules =\ninstall_requires = my-core==1\n  six\n[options.extras_require]\nx =\n  My_Core[a]==1\n";
    for (path, text) in [("setup.py", script), ("setup.cfg", config)] {
        let project = Project::new("");
        project.write("src/pyproject.toml", pyproject("setuptools.build_meta", ""));
        project.write(&format!("src/{path}"), text);
        project.wheel("my_core-1-py3-none-any.whl", "", "");
        project.sh(&format!(
            "{BUILD_SDIST} --outdir . src; nightwheel upload --date 2026-06-01 *.whl *.gz"
        ));
        project.sh("pip wheel --pre --no-deps --no-build-isolation --index-url file://$PWD/public/simple p");
        let metadata = project
            .sh("unzip -p p-*.whl '*/METADATA'")
            .prints("Requires-Dist: six")
            .out;
        assert_eq!(metadata.matches("==1.dev20260601").count(), 2, "{metadata}");
    }
}

#[test]
fn tools_no_tag_of_setuptools_is_added_to_the_stamped_version() {
    need!(".tools/venv", "pip");
    let settings =
        "[project]\nname = 'my-pkg'\nversion = '1.2'\n[tool.distutils.egg_info]\ntag-build = 'dev'";
    assert_builds_stamped(&[(
        "pyproject.toml",
        &pyproject("setuptools.build_meta", settings),
    )]);
    let script = "('Builds '\n'it.'); from __future__ import annotations; from setuptools import setup\n\
        setup(name='my-pkg', version='1.2', packages=['my_pkg'], options={'egg_info': {'tag_build': 'dev'}})\n";
    assert_builds_stamped(&[("setup.py", script)]);
}

#[test]
fn tools_a_wheel_from_a_promoted_sdist_requires_the_siblings_own_version() {
    need!(".tools/venv", "pip");
    let settings = "[project]\nname = 'app'\nversion = '1.0'\ndependencies = ['core==1.0']";
    let script = "from setuptools import setup\nsetup(name='app', version='1.0', install_requires=['core==1.0'])";
    let poetry = |dependency: &str| {
        let settings = format!(
            "[tool.poetry]\nname = 'app'\nversion = '1.0'\ndescription = ''\nauthors = []\ndependencies.{dependency}"
        );
        pyproject("poetry.core.masonry.api", &settings)
    };
    for (path, text) in [
        (
            "pyproject.toml",
            pyproject("setuptools.build_meta", settings),
        ),
        ("setup.py", script.to_owned()),
        ("pyproject.toml", poetry("Core = '1.0'")),
        ("pyproject.toml", poetry("core = { version = '==1.0' }")),
        (
            "pyproject.toml",
            poetry(
                "core = [{ version = '^1.0', platform = 'linux' }, { version = '<1', platform = 'darwin' }]",
            ),
        ),
    ] {
        let project = Project::new("");
        project.write("src/app.py", "");
        project.write(&format!("src/{path}"), text);
        project.wheel("core-1.0-py3-none-any.whl", "", "");
        project.sh(&format!(
            "{BUILD_SDIST} --outdir . src; nightwheel upload --date 2026-06-01 *.whl *.tar.gz"
        ));
        for (options, pin) in [
            ("--version core=5.0", "5.0"),
            ("--project app", "1.0.dev20260601"),
        ] {
            project
                .sh(&format!(
                    "rm -rf out; nightwheel promote 2026-06-01 --version 2.0 {options} --out out; cd out
                    pip wheel --no-deps --no-build-isolation app-2.0.tar.gz
                    python3 -m zipfile -e app-2.0-*.whl built
                    # Poetry writes `Core (==5.0) ; marker`.
                    sed 's/: Core/: core/; s/ (==/==/; s/).*//' built/app-2.0.dist-info/METADATA"
                ))
                .prints(&format!("Requires-Dist: core=={pin}\n"));
        }
    }
}
