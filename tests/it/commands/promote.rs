//! `promote`: a night's files get a release's version, and their binaries keep their bytes.

use serde_json::json;

use crate::support::web::{free_port, wait_for_port};
use crate::support::{PURE_WHEEL, Project};

const FAMILY: &str = r##"
version = "1.0"
matrix = { variant = ["cpu", "cu126"] }
build.run = '''
mkdir -p core/core app sdk/lib sdk/include
echo "__version__ = '$NIGHTLY_VERSION'" >core/core/__init__.py
echo "int answer() { return 42; }" | cc -xc - -shared -fPIC -o core/core/libcore.so
cp core/core/libcore.so sdk/lib
echo "#define VERSION \"$NIGHTLY_VERSION\"" >sdk/include/version.h
echo "import core" >app/app.py
'''

[[wheel]]
name = "core"
dir = "core"

[[wheel]]
name = "app"
dir = "app"
dependencies = ["core==1.0"]

[[archive]]
name = "libcore"
dir = "sdk"

[[test]]
run = "true"
"##;

fn published_family() -> Project {
    let project = Project::new("").recipe("family", FAMILY);
    project.nw(0, "publish --date 2026-06-01");
    project
}

#[test]
fn tools_a_release_passes_twine_and_installs_from_a_real_server() {
    need!("cc", "twine", "pypi-server", "pip");
    let project = published_family();
    let output = project.nw(
        0,
        "promote 2026-06-01 --version 1.1 --variant cpu --no-local --out release",
    );
    assert!(!output.err.contains("warning"), "{output}");
    project.sh("twine check --strict release/*.whl");

    let port = free_port();
    project.sh("mkdir server");
    let _server = project.spawn(&format!(
        "pypi-server run -i 127.0.0.1 -p {port} -a . -P . --disable-fallback server"
    ));
    wait_for_port(port);
    project
        .sh(&format!(
            "twine upload --non-interactive -u me -p none --repository-url http://127.0.0.1:{port} release/*.whl
            pip install --target site --index-url http://127.0.0.1:{port}/simple app
            PYTHONPATH=site python3 -c 'import app; print(\"version\", app.core.__version__)'"
        ))
        .prints("version 1.1\n");
    assert!(
        project
            .read("site/app-1.1.dist-info/METADATA")
            .contains("Requires-Dist: core==1.1\n")
    );

    project.sh("mkdir sdk; tar xf release/libcore-1.1-manylinux*.tar.gz -C sdk; mv sdk/libcore-1.1-manylinux* top; python3 -m zipfile -e public/files/*/*/core-*+cpu-*.whl nightly");
    assert_eq!(
        project.read("top/include/version.h"),
        "#define VERSION \"1.1\"\n"
    );
    for copy in ["top/lib/libcore.so", "site/core/libcore.so"] {
        assert_eq!(
            project.sha256(copy),
            project.sha256("nightly/core/libcore.so")
        );
    }

    let nightly = project.sha256("public/files/*/*/app-*+cpu-*.whl");
    assert_eq!(
        project.json("site/app-1.1.dist-info/nightly.json")["promoted_from"]["sha256"],
        nightly
    );
    assert!(
        project
            .read("release/.provenance/app-1.1-py3-none-any.whl.intoto.json")
            .contains(&nightly)
    );
    assert_eq!(
        project.json("public/ledger.json")["nights"]["2026-06-01"]["kept"],
        true
    );
}

#[test]
fn tools_a_release_goes_to_another_channel_and_is_never_replaced() {
    need!("cc", "uv");
    let project = published_family();
    let promote = "promote 2026-06-01 --version 1.0 --version app=3.0 --to releases";
    let files = project.nw(0, &format!("--json {promote}")).json();
    assert_eq!(files["files"].as_array().unwrap().len(), 6);
    project.sh("uv pip install --target site --index-url releases/cu126/simple app; test -d site/app-3.0+cu126.dist-info -a -d site/core-1.0+cu126.dist-info");
    project.nw(0, "verify --deep releases");

    let before = project.fingerprint("releases");
    project.nw(0, promote);
    project.nw(0, "publish --date 2026-06-02");
    project
        .nw(2, &promote.replace("06-01", "06-02"))
        .warns("exists already, with other bytes");
    assert_eq!(project.fingerprint("releases"), before);
}

#[test]
fn tools_a_request_that_cannot_be_met_writes_nothing() {
    need!("cc");
    let project = published_family();
    for (options, message) in [
        (
            "2026-06-01 --version 1.0 --no-local",
            "two files would both be released",
        ),
        (
            "2026-06-01 --version 1.0 --variant cu128",
            "has no files of the variant `cu128`",
        ),
        ("2026-06-01 --version core=1.0", "no version is given for"),
        (
            "2026-06-01 --version 1.0 --version cor=1.0",
            "has no files of `cor`",
        ),
        ("2026-06-01 --version 1.0+cpu", "leave out the `+` part"),
    ] {
        project
            .nw(2, &format!("promote {options} --out release"))
            .warns(message);
    }
    project
        .nw(1, "promote 2026-06-09 --version 1.0 --out release")
        .warns("no night 2026-06-09");
    assert!(!project.exists("release"));
    assert_ne!(
        project.json("public/ledger.json")["nights"]["2026-06-01"]["kept"],
        true
    );
}

#[test]
fn a_night_whose_files_were_all_removed_points_to_the_other_nights() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.nw(0, "remove '*' --reason leak");
    project
        .nw(2, "promote 2026-06-01 --version 1.0 --out release")
        .warns("choose a night that has files");
}

#[test]
fn slow_an_unfit_night_is_refused_unless_forced() {
    let recipe = format!(
        "version = '1'\nmatrix = {{ platform = 'any', variant = ['cpu', 'gpu'] }}\nbuild.run = ['test ! -e ROOT/$MATRIX_VARIANT', 'mkdir out; touch out/pkg.py']\nbuild.cache = false\n{PURE_WHEEL}\n[[test]]\nname = 'slow'\nrun = 'test ! -e ROOT/flaky'\nallow_failure = true"
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.write("gpu", "");
    project.nw(1, "publish --date 2026-06-01");
    project.sh("rm gpu");
    project.sh("nightwheel publish --date 2026-06-02; nightwheel yank 2026-06-02");
    project.sh("touch flaky; nightwheel publish --date 2026-06-03");
    for (variant, commit) in [("cpu", "a"), ("gpu", "b")] {
        project.wheel("pkg-1-py3-none-any.whl", "", "");
        project.nw(
            0,
            &format!(
                "upload --date 2026-06-04 --variant {variant} --commit {} pkg-1-py3-none-any.whl",
                commit.repeat(40)
            ),
        );
    }
    for (day, objection) in [
        (1, "it is incomplete: `pkg-any-gpu`"),
        (2, "is yanked"),
        (3, "it is untested: the suite `slow`"),
        (4, "it is of mixed commits"),
    ] {
        let promote = format!("promote 2026-06-0{day} --version 1.{day} --out release");
        project.nw(2, &promote).warns(objection).warns("--force");
        project
            .nw(0, &format!("{promote} --force"))
            .warns(objection);
        assert!(project.exists(&format!("release/pkg-1.{day}+cpu-py3-none-any.whl")));
    }
}

#[test]
fn tools_what_pypi_would_refuse_is_named() {
    need!("cc");
    let project = Project::new("");
    project.sh(r"
        echo 'int gemm() { return 1; }' | cc -xc - -shared -fPIC -o libopenblas.so
        echo 'int gemm(); int f() { return gemm(); }' | cc -xc - -shared -fPIC -o app.so -L. -lopenblas
    ");
    let requirements =
        "Requires-Dist: core==1.0\nRequires-Dist: tool @ https://example.org/tool.zip\n";
    project.wheel_from_files_with("app-1.0-py3-none-linux_x86_64.whl", "app.so", requirements);
    project.wheel("core-1.0-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-01 *.whl");
    let report = project
        .nw(
            0,
            "--json promote 2026-06-01 --version 1.0 --project app --out release",
        )
        .warns("it has the tag `linux_x86_64`")
        .warns("it requires a direct URL")
        .warns("it requires the nightly `core==1.0.dev20260601`")
        .warns("no record of any test")
        .json();
    assert_eq!(
        report["files"][0]["name"],
        json!("app-1.0-py3-none-linux_x86_64.whl")
    );
}
