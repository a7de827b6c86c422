//! `import` takes whatever pip can download, or says what it lacks. Nothing that a server sends can exhaust it.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;

use crate::support::web::{WebServer, response};
use crate::support::{Project, eventually};

const ALPHA: &str = "alpha-1.0-py3-none-any.whl";
const DOTTED: &str = "acme_tools-1.0+cpu-py3-none-any.whl";

fn channel() -> Project {
    let project = Project::with_config("store.url = 'public'");
    project.wheel(ALPHA, "", "");
    project.wheel(DOTTED, "", "");
    project
}

fn html(text: &str) -> Vec<u8> {
    response("200 OK", &["Content-Type: text/html"], text.as_bytes())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    response(
        "200 OK",
        &["Content-Type: text/html", "Content-Encoding: gzip"],
        &encoder.finish().unwrap(),
    )
}

fn redirect(to: &str) -> Vec<u8> {
    response("301 Moved Permanently", &[&format!("Location: {to}")], b"")
}

fn anchor(href: &str, text: &str) -> String {
    format!("<a href=\"{href}\">{text}</a>")
}

fn link_to(file: &str) -> String {
    anchor(&format!("/f/{}", file.replace('+', "%2B")), file)
}

type Pages = Vec<(String, Vec<u8>)>;

/// Serves the project's wheels below `/f/`, and `pages` at their paths. Any other path gets the status `otherwise`.
fn serve(project: &Project, pages: Pages, otherwise: &'static str) -> WebServer {
    let files = [ALPHA, DOTTED].map(|name| {
        (
            format!("/f/{name}"),
            response("200 OK", &[], &project.read_bytes(name)),
        )
    });
    let answers: HashMap<String, Vec<u8>> = files.into_iter().chain(pages).collect();
    WebServer::start(move |request, _| {
        let path = request
            .target()
            .split('?')
            .next()
            .unwrap()
            .replace("%2B", "+");
        answers
            .get(&path)
            .cloned()
            .unwrap_or_else(|| response(otherwise, &[], b""))
    })
}

fn index(root: &str, list: &str, page: &dyn Fn(&str) -> Vec<u8>) -> Pages {
    vec![
        (format!("{root}/"), page(list)),
        (format!("{root}/alpha/"), page(&link_to(ALPHA))),
        (format!("{root}/acme-tools/"), page(&link_to(DOTTED))),
    ]
}

fn list(folder: &str, end: &str) -> String {
    ["alpha", "Acme.Tools"]
        .map(|name| anchor(&format!("{folder}{name}{end}"), name))
        .concat()
}

fn and(mut pages: Pages, path: &str, answer: Vec<u8>) -> Pages {
    pages.push((path.to_owned(), answer));
    pages
}

fn json_index() -> Pages {
    let page = |key: &str, entries: serde_json::Value| {
        let body = json!({ "meta": { "api-version": "1.0" }, "name": "x", key: entries });
        response(
            "200 OK",
            &["Content-Type: application/vnd.pypi.simple.v1+json"],
            body.to_string().as_bytes(),
        )
    };
    let project = |file: &str| {
        page(
            "files",
            json!([{ "filename": file, "url": format!("../../f/{file}"), "hashes": {} }]),
        )
    };
    let projects = json!([{ "name": "alpha" }, { "name": "Acme.Tools" }]);
    vec![
        ("/s/".into(), page("projects", projects)),
        ("/s/alpha/".into(), project(ALPHA)),
        ("/s/acme-tools/".into(), project(DOTTED)),
    ]
}

/// One index of two projects, as several servers spell it. Each is a name, an address and its pages.
fn spellings() -> Vec<(&'static str, &'static str, Pages)> {
    let plain = list("", "/");
    let moved = index("/v2", &plain, &html)
        .into_iter()
        .flat_map(|(path, page)| [(path.replace("/v2", "/s"), redirect(&path)), (path, page)]);
    vec![
        (
            "a bucket, which has only the address with a slash",
            "/s",
            index("/s", &plain, &html),
        ),
        (
            "both addresses, with no redirect",
            "/s",
            and(index("/s", &plain, &html), "/s", html(&plain)),
        ),
        (
            "a web server, which redirects",
            "/s",
            and(index("/s", &plain, &html), "/s", redirect("/s/")),
        ),
        (
            "links with no slash",
            "/s/",
            index("/s", &list("", ""), &html),
        ),
        (
            "links to `index.html`",
            "/s/",
            index("/s", &list("./", "/index.html"), &html),
        ),
        (
            "GitLab's links, by the project's number",
            "/s",
            index("/s", &list("/api/4/simple/", ""), &html),
        ),
        (
            "links to a host behind a proxy",
            "/s/",
            index("/s", &list("http://127.0.0.1:9/s/", "/"), &html),
        ),
        (
            "links to other parts of the site",
            "/s/",
            index(
                "/s",
                &(anchor("../", "Up")
                    + &anchor("?C=N", "Name")
                    + &anchor("/about.html", "About")
                    + &plain),
                &html,
            ),
        ),
        (
            "compressed pages",
            "/s/",
            index("/s", &plain, &|text| gzip(text.as_bytes())),
        ),
        (
            "capitals and a byte order mark",
            "/s/",
            index("/s", &plain, &|text| {
                html(&format!(
                    "\u{feff}{}",
                    text.replace("<a href", "<A\r\nHREF")
                ))
            }),
        ),
        (
            "signed links",
            "/s/",
            index("/s", &plain, &|text| {
                html(&text.replace(".whl\"", ".whl?sig=1&amp;x=2\""))
            }),
        ),
        ("an index that has moved", "/s/", moved.collect()),
        ("JSON", "/s", json_index()),
        (
            "a page of links",
            "/wheels",
            vec![(
                "/wheels".into(),
                html(&(link_to(ALPHA) + &anchor("blog/", "Blog") + &link_to(DOTTED))),
            )],
        ),
    ]
}

fn names(output: &str) -> BTreeSet<String> {
    output.lines().map(str::to_owned).collect()
}

#[test]
fn tools_whatever_pip_downloads_from_an_address_is_imported() {
    need!("pip");
    for (index, (what, path, pages)) in spellings().into_iter().enumerate() {
        let project = channel();
        let server = serve(
            &project,
            pages,
            ["403 Forbidden", "404 Not Found"][index % 2],
        );
        let url = server.url() + path;
        let option = if path == "/wheels" {
            "--no-index --find-links"
        } else {
            "--index-url"
        };
        let by_pip = names(
            &project
                .sh(&format!(
                    "pip download -q {option} {url} -d got alpha acme.tools; ls got"
                ))
                .out,
        );
        assert_eq!(by_pip.len(), 2, "{what}");
        for projects in ["", "--project alpha --project acme.tools", "--project 'a*'"] {
            let script = format!(
                "rm -rf public; nightwheel import {url} {projects} >&2; basename -a public/files/*/*/*.whl"
            );
            let output = project.try_sh(&script);
            assert_eq!(
                (output.code, names(&output.out)),
                (0, by_pip.clone()),
                "{what}, {projects}: {}",
                output.err
            );
        }
    }
}

#[test]
fn a_project_that_cannot_be_read_is_named() {
    let project = channel();
    let list = html(&(anchor("alpha/", "alpha") + &anchor("beta/", "beta")));
    let server = serve(
        &project,
        vec![
            ("/s/".into(), list),
            ("/s/alpha/".into(), html(&link_to(ALPHA))),
        ],
        "403 Forbidden",
    );
    for (options, lacking) in [
        ("", "beta"),
        ("--project alpha --project gamma", "gamma"),
        ("--project 'al*' --project 'z*'", "z*"),
    ] {
        let report = project
            .nw(1, &format!("import --json {}/s {options}", server.url()))
            .json();
        assert_eq!(report["failed"].as_array().unwrap().len(), 1);
        assert_eq!(report["failed"][0]["name"], lacking);
    }
    assert!(project.exists("public/simple/alpha/index.html"));
}

#[test]
fn slow_every_hash_that_pip_knows_is_checked() {
    let project = channel();
    let import = |fragment: &str| {
        let page = html(&anchor(&format!("/f/{ALPHA}#{fragment}"), ALPHA));
        let server = serve(&project, vec![("/".into(), page)], "404 Not Found");
        project
            .try_sh(&format!(
                "rm -rf public; nightwheel import {}",
                server.url()
            ))
            .code
    };
    for algorithm in ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"] {
        let hash = |file: &str| {
            project
                .sh(&format!("{algorithm}sum {file} | cut -d' ' -f1"))
                .out
                .trim()
                .to_uppercase()
        };
        assert_eq!(
            import(&format!("egg=alpha&{algorithm}={}", hash(ALPHA))),
            0,
            "{algorithm}"
        );
        assert_eq!(
            import(&format!("{algorithm}={}&egg=alpha", hash(DOTTED))),
            1,
            "{algorithm}"
        );
    }
    assert_eq!(import("sha256=abc"), 1);
}

#[test]
fn other_bytes_under_a_known_name_are_reported_without_a_hash() {
    let project = channel();
    project.wheel(ALPHA, "a = 1", "");
    project.sh(&format!(
        "mkdir old; cp {ALPHA} old; nightwheel import old; touch -d 2026-01-01 old/*"
    ));
    let import_both = |code| {
        let server = serve(
            &project,
            vec![("/".into(), html(&link_to(ALPHA)))],
            "404 Not Found",
        );
        [server.url(), "old".to_owned()].map(|source| project.nw(code, &format!("import {source}")))
    };
    for output in import_both(0) {
        output.prints("in the channel already");
    }
    project.wheel(ALPHA, "a = 2", "");
    project.sh(&format!("cp {ALPHA} old"));
    for output in import_both(1) {
        output.warns("other bytes under that name");
    }
}

#[test]
fn a_files_night_is_found_where_head_is_refused_or_the_date_follows_a_word() {
    let project = channel();
    let dated = "beta-2.0.dev0+git20260520.2c45a56-py3-none-any.whl";
    project.wheel(dated, "", "");
    let files = [ALPHA, dated].map(|name| project.read_bytes(name));
    let server = WebServer::start(
        move |request, _| match (request.method(), request.target()) {
            ("GET", "/") => html(&(link_to(ALPHA) + &link_to(dated))),
            ("GET", path) if path.starts_with("/f/") => response(
                "200 OK",
                &["Last-Modified: Mon, 01 Jun 2026 10:00:00 GMT"],
                &files[usize::from(path.contains("beta"))],
            ),
            _ => response("403 Forbidden", &[], b""),
        },
    );
    let report = project
        .nw(0, &format!("import --json {}", server.url()))
        .json();
    assert_eq!(
        [0, 1].map(|index| report["imported"][index]["date"].clone()),
        ["2026-06-01", "2026-05-20"]
    );
}

#[test]
fn an_index_in_a_folder_gives_its_yanks_and_hashes() {
    let project = channel();
    project.sh("mkdir -p old/packages; mv *.whl old/packages");
    let write_page = |attributes: &str, fragment: &str| {
        project.write(
            "old/simple/alpha/index.html",
            format!("<a href='../../packages/{ALPHA}{fragment}' {attributes}>x</a>"),
        );
    };
    write_page("", "#md5=00");
    project
        .nw(1, "import old")
        .warns("does not have the md5")
        .prints("imported 1 file ");
    write_page("data-yanked=slow", "");
    project.nw(0, "import old");
    assert!(
        project
            .read("public/simple/alpha/index.html")
            .contains("data-yanked=\"slow\"")
    );
    write_page("", "");
    assert_eq!(
        project.nw(0, "import old --json").json()["unyanked"],
        json!([ALPHA])
    );
    project.nw(0, &format!("yank {ALPHA} --reason ours"));
    project.nw(0, "import old");
    assert!(
        project
            .read("public/simple/alpha/index.html")
            .contains("data-yanked=\"ours\"")
    );
}

/// Runs nightwheel with 1 GB for its data and 100 MB for a file.
fn limited(arguments: &str) -> String {
    format!("ulimit -d 1000000 -f 100000; nightwheel {arguments}")
}

#[test]
fn slow_input_past_a_limit_is_refused() {
    let project = channel();
    let long_base = format!(
        "<base href=/{}/>{}",
        "a".repeat(10_000),
        "<a href=b.whl>".repeat(50_000)
    );
    let huge_entry = format!("{{\"files\":[{{\"yanked\":[{}0]}}]}}", "0,".repeat(1 << 20));
    let short_file = json!({ "files": [{ "filename": ALPHA, "url": "/big", "size": 500, "upload-time": "2026-06-01T00:00:00Z" }] });
    let endless = [&b"HTTP/1.1 200 OK\r\n\r\n"[..], &vec![0; 1 << 20]].concat();
    for (page, cause) in [
        (gzip(&vec![b' '; 65 << 20]), "past the limit of 64.0 MiB"),
        (
            b"HTTP/1.1 200 OK\r\ncontent-length: 100000000\r\n\r\n".to_vec(),
            "past the limit of 64.0 MiB",
        ),
        (html(&long_base), "48 MiB for the links of one page"),
        (
            html(&long_base.replace("aa", "aaaa")),
            "16 KiB for one link",
        ),
        (html(&huge_entry), "16 KiB for one link"),
        (html(&short_file.to_string()), "more than the 500 bytes"),
    ] {
        let server = serve(
            &project,
            vec![("/s/".into(), page), ("/big".into(), endless.clone())],
            "404 Not Found",
        );
        let output = project
            .try_sh(&limited(&format!("import {}/s/", server.url())))
            .warns(cause);
        assert!([1, 2].contains(&output.code));
    }

    project.write(
        "app-1.0/PKG-INFO",
        "Metadata-Version: 2.2\nName: app\nVersion: 1.0\n",
    );
    project.write(
        "app-1.0/pyproject.toml",
        format!("a = [{}]", "1,".repeat(7_000_000)),
    );
    project.sh("tar czf app-1.0.tar.gz app-1.0");
    project
        .try_sh(&limited("upload app-1.0.tar.gz"))
        .exits(2)
        .warns("past the limit of 1.0 MiB");
}

#[test]
fn slow_an_upstream_that_drips_holds_back_neither_the_pages_nor_the_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "store.url = 'public'\ndependencies.index = 'http://{}'\n",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
                while stream.write_all(b" ").is_ok() {
                    std::thread::sleep(Duration::from_millis(100));
                }
            });
        }
    });
    let project = Project::with_config(&config);
    project.wheel(ALPHA, "", "Requires-Dist: dep\n");
    let upload = project.spawn(&format!("nightwheel upload {ALPHA}"));
    eventually("the wheel is listed", || {
        project.exists("public/simple/alpha/index.html")
    });
    upload.kill();

    project.append("publish.toml", "schedule.deadline = '1s'");
    project
        .sh(&format!("timeout 60 nightwheel upload {ALPHA}"))
        .warns("is not answering");
}
