//! A real Gitea on loopback, with the public repository `acme/lib`. Its git server and its releases stand in for GitHub's.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::process::Process;
use super::programs::{ROOT, offline_command};
use super::project::Project;
use super::web::{Request, free_port, wait_for_port};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Gitea {
    _process: Process,
    data: Project,
    pub(crate) port: u16,
    pub(crate) token: String,
}

/// Returns a command that runs Gitea in the folder of `data`.
fn gitea(data: &Project, arguments: &str) -> Command {
    // The other user may not be allowed into the folders above the program.
    let mut command = offline_command(data.root.join("gitea").to_str().unwrap());
    command
        .args(arguments.split(' '))
        .args(["--config", "app.ini", "--work-path"])
        .arg(&data.root)
        .current_dir(&data.root)
        .env("HOME", &data.root)
        .env_remove("GIT_CONFIG_GLOBAL");
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Gitea {
    pub(crate) fn start() -> Self {
        let (data, port) = (Project::empty(), free_port());
        let root = data.root.display();
        data.write(
            "app.ini",
            format!(
                "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
                 [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
                 [repository]\nROOT = {root}/repositories\n\
                 [security]\nINSTALL_LOCK = true\n\
                 [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n[indexer]\nISSUE_INDEXER_TYPE = db\n[log]\nLEVEL = Error\n"
            ),
        );
        data.sh(&format!(
            r#"
            program={ROOT}/.tools/conda-gitea/bin/gitea
            [ -e $program ] || program=$(command -v gitea)
            cp $program gitea
            [ "$(id -u)" != 0 ] || chown -R {NOBODY}:{NOBODY} .
            "#
        ));
        let run = |arguments| {
            let output = gitea(&data, arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        run("migrate");
        let created = run(
            "admin user create --username acme --password dummy-password --email acme@example.org --must-change-password=false --access-token",
        );
        let is_token = |word: &&str| word.len() == 40;
        let token = created
            .split_whitespace()
            .find(is_token)
            .unwrap()
            .to_owned();
        let mut web = gitea(&data, "web");
        let process = Process(
            web.stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_for_port(port);

        let server = Self {
            _process: process,
            data,
            port,
            token,
        };
        let repository = json!({ "name": "lib", "auto_init": true, "default_branch": "main" });
        assert_eq!(
            server.api("POST", "/user/repos", repository.to_string()).0,
            201
        );
        // Each hook starts Gitea's whole program, which takes most of a push's time. Only Gitea's own pages need what they report of a branch.
        server.data.sh(&format!(
            r#"
            cd {}/hooks
            rm pre-receive update
            printf '#!/bin/sh\nrefs=$(grep refs/tags/) || exit 0\necho "$refs" | hooks/post-receive.d/gitea\n' >post-receive
            "#,
            server.repository().display()
        ));
        server
    }

    /// Returns the folder of the bare repository.
    pub(crate) fn repository(&self) -> PathBuf {
        self.data.root.join("repositories/acme/lib.git")
    }

    /// Runs git in the bare repository, and returns what it prints, or `None` if it fails.
    pub(crate) fn git(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut git = offline_command("git");
        let output = git
            .arg("--git-dir")
            .arg(self.repository())
            .args(arguments)
            .output()
            .unwrap();
        output.status.success().then_some(output.stdout)
    }

    /// Sends a request as the repository's owner, and returns the status and the body.
    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> (u16, Vec<u8>) {
        // A response in HTTP/1.0 has no chunks.
        let head = format!(
            "{method} {path} HTTP/1.0\r\nhost: 127.0.0.1\r\nauthorization: token {}\r\ncontent-type: {content_type}\r\ncontent-length: {}\r\n",
            self.token,
            body.len()
        );
        let response = Request { head, body }.forward(self.port);
        let start = memchr::memmem::find(&response, b"\r\n\r\n").unwrap() + 4;
        let status = str::from_utf8(&response[9..12]).unwrap().parse().unwrap();
        (status, response[start..].to_vec())
    }

    /// `path` is below `/api/v1`.
    pub(crate) fn api(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
        let (status, body) = self.send(
            method,
            &format!("/api/v1{path}"),
            "application/json",
            body.into(),
        );
        (status, serde_json::from_slice(&body).unwrap_or_default())
    }
}
