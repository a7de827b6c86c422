//! The manual is true: its commands work, the messages that it quotes are real, its links resolve,
//! and its reference pages are current.

use std::path::{Path, PathBuf};

use crate::support::minio::Minio;
use crate::support::{Project, ROOT, eventually};

/// Returns the contents of a page's fenced code blocks in one language.
pub(crate) fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs_err::read_to_string(Path::new(ROOT).join(page)).unwrap();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// Runs a `nightwheel daemon` command until it waits for its next run, and returns its output.
fn daemon_output(project: &Project, command: &str) -> String {
    project.write("log", "");
    let mut daemon = project.spawn(command);
    eventually("the daemon waits for its next run", || {
        project.read("log").contains("the next run is at")
    });
    assert_eq!(daemon.terminate(), Some(0));
    project.read("log")
}

#[test]
fn tools_the_readmes_commands_work() {
    need!(".tools/venv", "cc");
    let project = Project::empty();
    project.sh("cp $REPO/publish.toml .; mkdir recipes; cp -r $REPO/recipes/tinyinfer recipes");
    // The binary is already built, and `scripts/test` would run this test again.
    let mut blocks = code_blocks("README.md", "sh");
    blocks.retain(|block| !block.starts_with("scripts/test"));
    project
        .sh(&blocks
            .concat()
            .replace("cargo run --release --", "nightwheel"))
        .prints("6 of 6 jobs succeeded")
        .prints("Successfully installed tinyinfer");
}

#[test]
fn tools_the_quick_starts_commands_work() {
    need!("pip");
    Project::empty()
        .sh(&code_blocks("docs/quick-start.md", "sh").concat())
        .prints("Hello from a nightly")
        .prints("ok: 2 nights");
}

#[test]
fn tools_the_tutorials_commands_work() {
    need!("minio", "cc");
    let blocks = code_blocks("docs/tutorial.md", "sh");
    let [start_server, commands @ .., start_daemon] = blocks.as_slice() else {
        panic!("the tutorial has too few commands");
    };
    // The test's own server stands in for the tutorial's, because port 9000 may be in use.
    assert!(start_server.contains("minio server --address 127.0.0.1:9000"));
    let minio = Minio::start();
    let script = commands
        .concat()
        .replace("127.0.0.1:9000", &format!("127.0.0.1:{}", minio.port));

    let project = Project::empty();
    let output_of_check = &code_blocks("docs/tutorial.md", "text")[0];
    project
        .sh(&script)
        .prints(output_of_check)
        .prints("1 of 1 jobs succeeded")
        .prints("-py3-none-manylinux_2_")
        .prints("2 + 3 = 5");
    let front_page = format!("http://127.0.0.1:{}/wheels/nightly/index.html", minio.port);
    project
        .sh(&format!("curl --fail --silent {front_page}"))
        .prints("Adder nightlies");
    daemon_output(&project, &format!("env -C adder {}", start_daemon.trim()));
}

const FAILING_CONFIG: &str = r#"
[[runner]]
kind = "local"
platforms = "linux-*"

[[runner]]
kind = "ssh"
name = "mac"
host = "127.0.0.1"
platforms = "macos-*"
"#;

/// Stands in for `ssh` to a host that answers once, with its work folder, and then goes down.
const FAILING_SSH: &str = r#"#!/bin/sh
if mkdir "$0.answered" 2>/dev/null; then echo /work; exit; fi
echo 'Connection refused' >&2
exit 255
"#;

/// Each recipe fails in a different way.
const FAILING_RECIPES: [(&str, &str); 8] = [
    ("core", "build.run = 'make'"),
    ("slow", "build = { run = 'sleep 60', timeout = '1s' }"),
    ("remote", "source.git = 'absent'\nbuild.run = 'true'"),
    ("lib", "check = [{ name = 'format', run = 'sh format.sh' }]"),
    ("tool", "wheel = [{ files = 'dist/*.whl' }]"),
    (
        "native",
        r"
        version = '1.0'
        require.glibc = '2.17'
        build.run = 'mkdir out; cc -shared -fPIC -o out/libx.so x.c'
        archive = [{ dir = 'out' }]
        ",
    ),
    ("model", "test = [{ name = 'smoke', run = 'sh smoke.sh' }]"),
    (
        "app",
        r"
        needs = 'core'
        matrix.platform = 'linux-x86_64'
        ",
    ),
];

/// Returns the errors of jobs that fail because of their recipes or their runners.
fn job_errors() -> String {
    let mut project = Project::new(FAILING_CONFIG);
    for (name, text) in FAILING_RECIPES {
        project = project.recipe(name, text);
    }
    project.write("recipes/lib/format.sh", "exit 1");
    project.write("recipes/model/smoke.sh", "exit 1");
    project.write(
        "recipes/native/x.c",
        "#include <pthread.h>\nvoid *start = pthread_create;",
    );
    let mut errors = project.nw(1, "publish").err;

    let project = Project::new(FAILING_CONFIG).recipe(
        "app",
        r"
        matrix.platform = ['windows-x86_64', 'macos-arm64']
        build = { run = 'true', retry_delay = '0s' }
        ",
    );
    project.write("bin/ssh", FAILING_SSH);
    project.sh("chmod +x bin/ssh");
    // The first run loses the host, and the second cannot reach it.
    for _ in 0..2 {
        let script = "PATH=$PWD/bin:$PATH nightwheel publish";
        errors += &project.try_sh(script).exits(1).err;
    }

    let project = Project::new("[schedule]\ndeadline = '3s'");
    let project = project.recipe("slow", "build.run = 'sleep 60'");
    errors + &project.nw(1, "publish").err
}

/// Returns the messages about a job that never reported, missed nights, a taken name and an old ledger.
fn channel_errors() -> String {
    let project = Project::new("[schedule]\ncron = '0 2 * * *'\ncatch_up = 0");
    let project = project.recipe("app", "build.run = 'true'");
    let mut errors = project.nw(1, "publish --date 2026-06-01 --close").err;
    project.sh("cp public/ledger.json old.json");
    errors += &daemon_output(&project, "nightwheel daemon");

    let upload = "upload --date 2026-06-01 --name data --version 1.0 data";
    project.write("data/file", "first");
    project.nw(0, upload);
    project.write("data/file", "second");
    errors += &project.nw(1, upload).err;

    project.sh("cp old.json public/ledger.json");
    errors + &project.nw(1, "publish").err
}

/// Returns the errors for missing credentials, wrong credentials and a server that is down.
fn store_errors() -> String {
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "region = 'us-east-1'");
    let project = project.recipe("app", "build.run = 'true'");
    let mut errors = String::new();
    for variables in [
        "-u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY HOME=$PWD",
        "AWS_SECRET_ACCESS_KEY=wrong",
    ] {
        let script = format!("env {variables} nightwheel publish");
        errors += &project.try_sh(&script).exits(2).err;
    }
    drop(minio);
    errors + &project.nw(1, "publish").err
}

/// Whether `line` is what `quote` shows, where each `…` in the quote stands for any text.
fn is_quoted_by(line: &str, quote: &str) -> bool {
    let Some((start, rest_of_quote)) = quote.split_once('…') else {
        return line == quote;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (0..=rest.len())
        .filter_map(|skipped| rest.get(skipped..))
        .any(|end| is_quoted_by(end, rest_of_quote))
}

#[test]
fn tools_the_failure_messages_in_the_manual_are_real() {
    // It waits for a deadline and for retries.
    need!("minio", "cc", "make");
    let output = job_errors() + &channel_errors() + &store_errors();
    let quotes = code_blocks("docs/why-a-night-failed.md", "text").concat();
    assert!(!quotes.is_empty());
    let unmatched: Vec<&str> = quotes
        .lines()
        .filter(|quote| !output.lines().any(|line| is_quoted_by(line, quote)))
        .collect();
    assert!(
        unmatched.is_empty(),
        "docs/why-a-night-failed.md quotes\n{}\n\nbut nightwheel printed\n{output}",
        unmatched.join("\n")
    );
}

/// Returns the fragments that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in fs_err::read_to_string(page).unwrap().lines() {
        if line.starts_with('#') {
            let mut heading = line.trim_start_matches('#').trim().to_lowercase();
            heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
            anchors.push(heading.replace(' ', "-"));
        }
    }
    anchors
}

#[test]
fn the_manuals_links_resolve() {
    let root = Path::new(ROOT);
    let mut pages: Vec<PathBuf> = fs_err::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect();
    pages.extend([
        root.join("README.md"),
        root.join("ARCHITECTURE.md"),
        root.join("TESTING.md"),
        root.join("CHANGELOG.md"),
    ]);
    for page in pages {
        for rest in fs_err::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.contains("://") {
                continue;
            }
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() {
                page.clone()
            } else {
                page.with_file_name(path)
            };
            assert!(
                target.exists()
                    && (anchor.is_empty() || anchors(&target).contains(&anchor.to_owned())),
                "{} has the broken link `{link}`",
                page.display()
            );
        }
    }
}

#[test]
fn the_reference_pages_are_current() {
    let project = Project::empty();
    for page in ["commands", "config", "findings"] {
        project.sh(&format!(
            "nightwheel generate reference {page} | diff - $REPO/docs/{page}.md"
        ));
    }
    project
        .sh("nightwheel generate completions bash | bash -n; nightwheel generate man")
        .prints("OPTIONS OF PUBLISH");
    assert_eq!(
        project.nw(0, "generate schema recipe").json()["additionalProperties"],
        false
    );
}
