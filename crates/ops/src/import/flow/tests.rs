//! Kills an import at each of its requests to the store.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use nightwheel_build::config::Config;
use nightwheel_channel::verify::verify;
use nightwheel_core::{Cancel, Events};
use nightwheel_package::audit::Severity;
use nightwheel_store::{Layer, Mortal};

use super::*;

const VERSIONS: [&str; 2] = ["1.dev20260601+cpu", "1.dev20260602+cpu"];

fn write_wheel(folder: &Path, version: &str) {
    let file = fs_err::File::create(folder.join(format!("Demo-{version}-py3-none-any.whl")));
    let mut zip = zip::ZipWriter::new(file.unwrap());
    let name = format!("Demo-{version}.dist-info/METADATA");
    zip.start_file(name, zip::write::SimpleFileOptions::default())
        .unwrap();
    write!(zip, "Name: Demo\nVersion: {version}\n").unwrap();
    zip.finish().unwrap();
}

/// Opens the channel of a project in `folder`, which dies after `requests`.
fn open(folder: &Path, requests: &Arc<AtomicI64>) -> Context {
    fs_err::write(folder.join("publish.toml"), "store.url = 'public'").unwrap();
    let config = Config::load(&folder.join("publish.toml")).unwrap();
    let store = Mortal(requests.clone()).wrap(config.store.open().unwrap());
    Context::with_store(config, store, Events::default(), Cancel::default())
}

fn request(source: &Path) -> ImportRequest {
    ImportRequest {
        source: source.display().to_string(),
        projects: Vec::new(),
        since: None,
        dry_run: false,
    }
}

fn kill_at_each_request(source: &Path) {
    for limit in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let requests = Arc::new(AtomicI64::new(limit));
        let first = import(&mut open(folder.path(), &requests), &request(source));
        if requests.load(Ordering::SeqCst) >= 0 {
            assert_eq!(first.unwrap().imported.len(), VERSIONS.len());
            assert!(limit > 30, "the layer saw only {limit} requests");
            return;
        }

        let mut context = open(folder.path(), &Arc::new(i64::MAX.into()));
        if context.channel.existing().is_ok() {
            let mut problems = verify(&context.channel, true).unwrap().problems;
            // A night's page links back to the front page, which a new channel gets last.
            problems.retain(|it| !it.message.starts_with("links to `index.html`"));
            assert!(
                problems.iter().all(|it| it.severity != Severity::Error),
                "killed after {limit}: {problems:?}"
            );
        }
        let report = import(&mut context, &request(source)).unwrap();
        assert_eq!(
            report.imported.len() + report.known,
            VERSIONS.len(),
            "killed after {limit}"
        );
        let verdict = verify(&context.channel, true).unwrap();
        assert!(
            verdict.problems.is_empty(),
            "killed after {limit}: {:?}",
            verdict.problems
        );
        assert_eq!(verdict.files, VERSIONS.len());
    }
}

fn folder_of_wheels() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for version in VERSIONS {
        write_wheel(folder.path(), version);
    }
    folder
}

#[test]
fn an_import_of_files_that_is_killed_leaves_a_sound_channel_and_resumes() {
    kill_at_each_request(folder_of_wheels().path());
}

#[test]
fn so_does_an_import_of_a_channel() {
    let (wheels, source) = (folder_of_wheels(), tempfile::tempdir().unwrap());
    let mut context = open(source.path(), &Arc::new(i64::MAX.into()));
    import(&mut context, &request(wheels.path())).unwrap();
    kill_at_each_request(&source.path().join("public"));
}
