//! pip, uv, Poetry and PDM against a channel in a bucket.

use crate::support::Project;
use crate::support::minio::Minio;
use crate::support::web::WebServer;

const PYPROJECT: &str = r#"
[project]
name = "app"
version = "1"
requires-python = ">=3.9"
dependencies = ["p==1.dev20260620+cpu"]
"#;

/// Returns a project that has uploaded `p` for three platforms.
fn channel_in_bucket(minio: &Minio) -> Project {
    let project = Project::on_s3(minio.port, "");
    for tag in ["manylinux1_x86_64", "win_amd64", "macosx_11_0_arm64"] {
        project.wheel(&format!("p-1-py3-none-{tag}.whl"), "print('imported')", "");
    }
    project.nw(0, "upload --variant cpu --date 2026-06-20 *.whl");
    project
}

/// Expects the command `install` to put `p` into a new virtual environment.
#[track_caller]
fn assert_installs(more_pyproject: &str, install: &str) {
    let user = Project::empty();
    user.write("pyproject.toml", format!("{PYPROJECT}{more_pyproject}"));
    let script = format!(
        r"
        python -m venv .venv
        . .venv/bin/activate
        export HOME=$PWD
        {install}
        python -c 'import p'
        "
    );
    user.sh(&script).prints("imported");
}

#[test]
fn tools_four_installers_install_from_a_served_bucket() {
    need!("minio", "curl", "pip", "uv", "poetry", "pdm");
    let minio = Minio::start();
    let project = channel_in_bucket(&minio);
    let server = project.serve("");
    let index = format!("{}/simple", server.url);

    assert_installs(
        "",
        &format!("pip --python .venv/bin/python install -i {index} p"),
    );
    assert_installs("", &format!("uv pip install --index-url {index} p"));
    let poetry = format!(
        r#"
        [tool.poetry]
        package-mode = false

        [[tool.poetry.source]]
        name = "nightly"
        url = "{index}/"
        "#
    );
    assert_installs(&poetry, "POETRY_KEYRING_ENABLED=false poetry install");
    let pdm = format!(
        r#"
        [[tool.pdm.source]]
        name = "pypi"
        url = "{index}"
        verify_ssl = false
        "#
    );
    assert_installs(&pdm, "PDM_CHECK_UPDATE=false pdm install --no-self");
}

#[test]
fn tools_uv_locks_for_other_platforms_without_downloading_a_wheel() {
    need!("minio", "curl", "uv");
    let minio = Minio::start();
    channel_in_bucket(&minio);
    let port = minio.port;
    let proxy = WebServer::start(move |request, _| request.forward(port));
    let environments = r#"
        [tool.uv]
        required-environments = ['sys_platform == "darwin"', 'sys_platform == "win32"']
    "#;
    let user = Project::empty();
    user.write("pyproject.toml", format!("{PYPROJECT}{environments}"));
    let index = format!("{}/nightly/ch/simple", proxy.url());
    user.sh(&format!("uv lock --default-index {index}; cat uv.lock"))
        .prints("win_amd64.whl")
        .prints("macosx_11_0_arm64.whl");
    assert!(proxy.requests_with(".whl HTTP").is_empty());
    assert!(!proxy.requests_with(".whl.metadata").is_empty());
}
