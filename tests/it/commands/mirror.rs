//! A mirror ends up equal to its source, whatever has failed on the way.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::invariants::{objects_in, visible_state};
use crate::support::web::{WebServer, response};
use crate::support::{PURE_WHEEL, Project};

/// A channel on the web, whose server refuses the paths that hold a given text.
struct Source {
    project: Project,
    server: WebServer,
    refused: Arc<Mutex<Option<&'static str>>>,
}

impl Source {
    fn serve(project: Project) -> Self {
        let (root, refused) = (project.root.join("public"), Arc::new(Mutex::new(None)));
        let server = WebServer::start({
            let refused = refused.clone();
            move |request, _| {
                let path = request.target()[1..].replace("%2B", "+");
                match std::fs::read(root.join(&path)) {
                    _ if refused.lock().is_some_and(|text| path.contains(text)) => {
                        response("403 Forbidden", &[], b"")
                    }
                    Ok(bytes) => response("200 OK", &[], &bytes),
                    Err(_) => response("404 Not Found", &[], b""),
                }
            }
        });
        Self {
            project,
            server,
            refused,
        }
    }

    fn import(&self, mirror: &Project, refused: Option<&'static str>) -> crate::support::Output {
        *self.refused.lock() = refused;
        mirror.nw(
            refused.is_some().into(),
            &format!("import {}", self.server.url()),
        )
    }

    #[track_caller]
    fn assert_mirrored_by(&self, mirror: &Project) {
        self.import(mirror, None);
        let seen = |project: &Project| {
            let logs = project.sh("cd public; find . -name '*.log' | sort").out;
            let status = project.json("public/status.json");
            // A page lists files in the order of their arrival, which means nothing to installers.
            let pages = visible_state(&objects_in(&project.root.join("public")));
            let links = pages.into_iter().map(|(key, links)| {
                (
                    key,
                    BTreeSet::from_iter(links.split("<br>").map(str::to_owned)),
                )
            });
            (Vec::from_iter(links), logs, status["last_complete"].clone())
        };
        assert_eq!(seen(mirror), seen(&self.project));
        mirror.nw(0, "verify --deep");
    }
}

#[test]
fn tools_whatever_was_refused_once_is_fetched_by_the_next_run() {
    need!("cc");
    let build = "build.run = ['test ! -e ROOT/broken', 'mkdir out; echo \"int f() { return 1; }\" | cc -xc - -g -shared -Wl,--build-id -o out/libf.so']";
    let recipe = format!("version = '1'\n{build}\n{PURE_WHEEL}symbols = true");
    let source = Source::serve(Project::new("").recipe("pkg", &recipe));
    source.project.write("broken", "");
    source.project.nw(1, "publish --date 2026-06-01");
    let kinds = [".log", "symbols/", ".whl", ".intoto.json"];
    let mirrors = kinds.map(|_| Project::new(""));
    for mirror in &mirrors {
        source
            .import(mirror, Some(".log"))
            .warns(".log` was not imported");
    }

    source
        .project
        .sh("rm broken; nightwheel publish --date 2026-06-01");
    for (mirror, kind) in mirrors.iter().zip(kinds) {
        source.import(mirror, Some(kind)).warns("was not imported");
        mirror.nw(0, "verify");
        source.assert_mirrored_by(mirror);
    }
}

#[test]
fn slow_yanks_are_followed_both_ways() {
    let (source, mirror) = (Source::serve(Project::new("")), Project::new(""));
    source.project.upload_nights("2026-06-0{1,2}");
    for yank in [
        "2026-06-02 --reason slow",
        "2026-06-02 --reason wrong",
        "2026-06-02 --undo",
        "2026-06-01",
        "2026-06-01 --undo",
    ] {
        source.project.nw(0, &format!("yank {yank}"));
        source.assert_mirrored_by(&mirror);
    }
}

#[test]
fn a_channel_whose_ledger_cannot_be_read_is_not_taken_for_loose_files() {
    let (source, mirror) = (Source::serve(Project::new("")), Project::new(""));
    source.project.upload_nights("2026-06-01");
    source
        .import(&mirror, Some("ledger.json"))
        .warns("its ledger cannot be read");
    source.project.sh("rm public/ledger.json");
    mirror
        .nw(
            1,
            &format!("import {}/public", source.project.root.display()),
        )
        .warns("`nightwheel recover`");
    assert!(!mirror.exists("public/ledger.json"));
}
