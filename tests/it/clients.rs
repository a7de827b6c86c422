//! `download`, `diff`, `bisect` and `serve`, from a channel's URL alone; and four installers.

use serde_json::json;

use crate::support::servers::{Minio, await_port, free_port};
use crate::support::{PURE, Project, Running};

pub(crate) fn serve(project: &Project, options: &str) -> (Running, String) {
    let port = free_port();
    let server = project.start(
        &format!("nightwheel serve --listen {port} {options}"),
        "served",
    );
    await_port(port);
    (server, format!("http://127.0.0.1:{port}"))
}

#[test]
fn download_picks_what_fits_falls_back_resumes_and_checks() {
    let project = Project::new("");
    project.sh("mkdir sdk; seq 99999 >sdk/data; up() { nightwheel upload --name sdk --version 1 --date 2026-06-0$1 --platform $2 --variant $3 sdk; }; up 1 linux-x86_64 cpu; up 1 linux-x86_64 cu126; up 2 windows-x86_64 cpu");
    let ((_server, url), user) = (serve(&project, ""), Project::empty());
    let download =
        |code, options: &str| user.nw(code, &format!("download --channel {url} {options}"));
    download(0, "--extract")
        .says("2026-06-02 has no such file; taking that of 2026-06-01")
        .says("+cpu-manylinux");
    user.sh("test -s sdk-1.dev20260601+cpu-*/data; file=$(ls *.gz); head -c 5000 $file >$file.part; rm $file");
    download(0, "sdk --date 2026-06-01");
    download(0, "--platform windows-x86_64").says("win_amd64.zip");
    download(1, "--platform macos-arm64").says("it has sdk-linux-x86_64-cpu");
    project.sh("printf X | dd of=$(ls public/files/*/*/*cu126*.gz) conv=notrunc");
    download(1, "--variant cu126").says("was expected");
    assert_eq!(user.sh("gzip -t *.gz; ls | wc -l").out, "3\n");
}

#[test]
fn diff_shows_commits_files_members_tags_libraries_symbols_and_dependencies() {
    let recipe = |more: &str| {
        format!(
            "version = '1'\nsource.git = '../../repo'\nbuild.run = 'mkdir out; cc -w -shared -fPIC -o out/l.so l.c -Wl,--as-needed -lm'\n{PURE}{more}"
        )
    };
    let project = Project::new("").recipe("p", &recipe(""));
    project.write("repo/l.c", "int old() {}");
    project.commit("repo", "2026-06-01T00:00:00Z", "First");
    project.nw(0, "publish --date 2026-06-01");
    project.write(
        "repo/l.c",
        "double exp(double); double new(double x) { return exp(x); }",
    );
    project.commit("repo", "2026-06-02T00:00:00Z", "Use exp");
    let project = project.recipe(
        "p",
        &recipe("dependencies = 'numpy'\n[[archive]]\ndir = 'out'"),
    );
    project.nw(0, "publish --date 2026-06-02");
    let (_server, url) = serve(&project, "");
    let ran = Project::empty().nw(0, &format!("diff 2026-06-01 2026-06-02 --channel {url}"));
    [
        "Use exp",
        "new:  p-1.dev20260602",
        "member     l.so: ",
        "+ manylinux_2_31",
        "+ l.so: libm.so.6",
        "- l.so: old",
        "+ l.so: new",
        "+ numpy",
    ]
    .into_iter()
    .fold(ran, crate::support::Ran::says);
}

#[test]
fn bisect_finds_a_regression_among_thirty_nights_in_six_steps() {
    let project = Project::new("");
    for day in (1..=30).filter(|day| *day != 23) {
        project.wheel("p-1-py3-none-any.whl", &format!("day = {day}"), "");
        project.sh(&format!("mkdir -p sdk-1.0; echo {day} >sdk-1.0/day; nightwheel upload --date 2026-06-{day:02} --commit c0ffee{day:02} *.whl sdk-1.0"));
    }
    let ((_server, url), user) = (serve(&project, ""), Project::empty());
    let bisect = |what: &str| {
        user.nw(
            0,
            &format!("bisect --json --channel {url} --good 2026-06-01 --bad 2026-06-30 {what}"),
        )
        .json()
    };
    let found = bisect("-- python -c 'import p; assert p.day < 19'");
    assert_eq!(
        (&found["first_bad"], &found["good_commit"]),
        (&json!("2026-06-19"), &json!("c0ffee18"))
    );
    assert!(found["steps"].as_u64() <= Some(6));
    let found = bisect(
        "sdk --check-ends -- sh -c 'day=$(cat $NIGHTLY_DIR/day); [ $day != 22 ] || exit 125; [ $day -lt 23 ]'",
    );
    assert_eq!(
        (&found["last_good"], &found["skipped"], &found["first_bad"]),
        (
            &json!("2026-06-21"),
            &json!(["2026-06-22"]),
            &json!("2026-06-24")
        )
    );
}

#[test]
fn serve_negotiates_and_keeps_to_the_store() {
    let project = Project::new("");
    project.wheel("my_pkg-1-py3-none-any.whl", "", "");
    let file = project.nw(0, "upload --json *.whl").json()["files"][0]["path"]
        .as_str()
        .unwrap()
        .to_owned();
    project.sh("ln -s ../publish.toml public/link");
    let (_server, url) = serve(&project, "--auth me:pw");
    let get = |options: &str, path: &str| {
        project.sh(&format!(
            "curl -si --path-as-is -u me:pw {options} {url}/{path}"
        ))
    };
    get("-u me:other", "simple/").says("401");
    get("-L", "simple/My.Pkg")
        .says("301")
        .says("Links for my-pkg");
    get(
        "-H 'Accept: text/html;q=0.1, application/vnd.pypi.simple.v1+json'",
        "simple/my-pkg/",
    )
    .says("\"api-version\":\"1.1\"")
    .says("\"size\":")
    .says("\"upload-time\":");
    get("-H 'Accept: image/png'", "simple/").says("406");
    get("-r 0-1", &file).says("206").says("\r\n\r\nPK");
    get("-r 99999-", &file).says("416");
    get("-X PUT", &file).says("405");
    let tag = get("-I", &file)
        .out
        .lines()
        .find_map(|line| line.strip_prefix("etag: ").map(str::to_owned))
        .unwrap();
    get(&format!("-H 'If-None-Match: {tag}'"), &file).says("304");
    for path in [
        "../publish.toml",
        "%2e%2e/publish.toml",
        "link",
        ".nightwheel/lock",
        "/etc/passwd",
        "files",
    ] {
        get("", path).says("404");
    }
    project.nw(
        0,
        &format!("verify --deep {}", url.replace("://", "://me:pw@")),
    );
}

#[test]
fn four_installers_use_a_served_bucket_and_uv_locks_without_a_wheel() {
    need!("minio", "poetry", "pdm");
    let minio = Minio::start();
    let project = Minio::project(minio.port, "");
    for tag in ["manylinux1_x86_64", "win_amd64", "macosx_11_0_arm64"] {
        project.wheel(&format!("p-1-py3-none-{tag}.whl"), "print('imported')", "");
    }
    project.nw(0, "upload --variant cpu --date 2026-06-20 *.whl");
    let (_server, url) = serve(&project, "");
    let base = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['p==1.dev20260620+cpu']\n";
    for (table, install) in [
        (
            String::new(),
            format!("pip --python .venv/bin/python install -i {url}/simple p"),
        ),
        (
            String::new(),
            format!("uv pip install --index-url {url}/simple p"),
        ),
        (
            format!(
                "[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = 'nightly'\nurl = '{url}/simple/'"
            ),
            "POETRY_KEYRING_ENABLED=false poetry install".into(),
        ),
        (
            format!("[[tool.pdm.source]]\nname = 'pypi'\nurl = '{url}/simple'\nverify_ssl = false"),
            "PDM_CHECK_UPDATE=false pdm install --no-self".into(),
        ),
    ] {
        let user = Project::empty();
        user.write("pyproject.toml", format!("{base}{table}"));
        user.sh(&format!(
            "python -m venv .venv; . .venv/bin/activate; export HOME=$PWD; {install}; python -c 'import p'"
        ))
        .says("imported");
    }
    let port = minio.port;
    let watched = crate::support::servers::Web::start(move |request, _| request.forward(port));
    project.write(
        "app/pyproject.toml",
        format!("{base}[tool.uv]\nrequired-environments = ['sys_platform == \"darwin\"', 'sys_platform == \"win32\"']"),
    );
    project
        .sh(&format!(
            "cd app; uv lock --default-index http://127.0.0.1:{}/nightly/ch/simple; cat uv.lock",
            watched.port
        ))
        .says("win_amd64.whl")
        .says("macosx_11_0_arm64.whl");
    assert!(watched.seen(".whl HTTP").is_empty() && !watched.seen(".whl.metadata").is_empty());
}

#[test]
fn the_commits_between_two_nights_do_not_depend_on_the_order_of_their_builds() {
    let project = Project::new("").recipe("p", "source.git = '../../repo'");
    project.write("repo/x", "");
    for day in 1..=4 {
        project.commit(
            "repo",
            &format!("2026-06-0{day}T01:00:00Z"),
            &format!("Day {day}"),
        );
    }
    project.sh("for day in 1 4 3 2; do nightwheel publish --date 2026-06-0$day; done");
    project
        .nw(0, "diff 2026-06-03 2026-06-04")
        .says("1 commits")
        .says("Day 4");
    project
        .nw(0, "diff 2026-06-01 2026-06-04")
        .says("3 commits");
}
