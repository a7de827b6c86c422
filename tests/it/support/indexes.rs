//! Other people's package indexes, written by dumb-pypi and served by Python's own web server.

use serde_json::{Value, json};

use super::process::Process;
use super::project::Project;
use super::web::{free_port, wait_for_port};

/// A web server for a folder of the project.
pub(crate) struct StaticSite {
    _process: Process,
    pub(crate) url: String,
}

impl Project {
    pub(crate) fn serve_folder(&self, folder: &str) -> StaticSite {
        let port = free_port();
        let process = self.spawn(&format!(
            "python3 -m http.server -b 127.0.0.1 -d {folder} {port}"
        ));
        wait_for_port(port);
        StaticSite {
            _process: process,
            url: format!("http://127.0.0.1:{port}"),
        }
    }

    /// Moves the files into `upstream/packages`, and writes the index `upstream/simple` of all that have been added.
    /// `fields` are dumb-pypi's, such as `yanked_reason`.
    pub(crate) fn add_upstream(&self, files: &[&str], fields: &Value) {
        self.sh("mkdir -p upstream/packages; touch upstream.jsonl");
        for file in files {
            let mut entry =
                json!({ "filename": file, "hash": format!("sha256={}", self.sha256(file)) });
            entry
                .as_object_mut()
                .unwrap()
                .extend(fields.as_object().unwrap().clone());
            self.sh(&format!("mv {file} upstream/packages; sed -i '/\"{file}\"/d' upstream.jsonl; echo '{entry}' >>upstream.jsonl"));
        }
        self.sh("dumb-pypi --package-list-json upstream.jsonl --packages-url ../../packages --output-dir upstream");
    }
}
