//! A proxy in front of Gitea that plays the ways in which GitHub is documented to differ, and GitHub Pages.
//!
//! It is written from <https://docs.github.com/rest/releases>, <https://docs.github.com/rest/pages> and the pages on their limits.
//! Pages serves a commit only after a build has been asked for, as it does after a push with a workflow's token.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use nightwheel_core::{Digest, Key, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::gitea::Gitea;
use super::memory_store::{Object, Objects};
use super::project::Project;
use super::web::{Request, WebServer, response};

/// May write. Every command of every test has it in `GITHUB_TOKEN`.
pub(crate) const TOKEN: &str = "dummy-github-token";
pub(crate) const READ_ONLY_TOKEN: &str = "dummy-read-only-token";

const REPOSITORY: &str = "/repos/acme/lib";

/// Gets each request, and a function that serves it.
type Hook = dyn Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync;

/// What a test may change.
pub(crate) struct Settings {
    pub(crate) max_assets: usize,
    /// So many of the next uploads end in a 502, and leave an asset in the state `starter`.
    pub(crate) broken_uploads: u32,
    pub(crate) has_pages: bool,
    pub(crate) has_immutable_releases: bool,
}

struct State {
    gitea: Gitea,
    settings: Mutex<Settings>,
    /// The digest of each asset by its id, or `None` for one whose upload did not finish.
    digests: Mutex<HashMap<u64, Option<Digest>>>,
    /// The builds of the site, newest first.
    builds: Mutex<Vec<Value>>,
    /// Gitea does not check that a name is free, and fails if its database is written by two requests at once.
    releasing: Mutex<()>,
}

pub(crate) struct FakeGitHub {
    server: WebServer,
    state: Arc<State>,
    hook: Arc<Mutex<Option<Arc<Hook>>>>,
}

/// Returns a response of the API.
pub(crate) fn answer(status: u16, headers: &[&str], body: &Value) -> Vec<u8> {
    let headers = [
        headers,
        &["x-github-request-id: 1", "content-type: application/json"],
    ]
    .concat();
    let body = if status == 204 {
        String::new()
    } else {
        body.to_string()
    };
    response(&format!("{status} Status"), &headers, body.as_bytes())
}

fn refusal(status: u16, message: &str) -> Vec<u8> {
    answer(status, &[], &json!({ "message": message }))
}

fn invalid(error: &Value) -> Vec<u8> {
    answer(
        422,
        &[],
        &json!({ "message": "Validation Failed", "errors": [error] }),
    )
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8()
        .unwrap()
        .into_owned()
}

/// Returns the token that a request has, as the API or git would send it.
fn token(request: &Request) -> Option<String> {
    match request.header("authorization")?.split_once(' ')? {
        ("Basic", login) => {
            let login = base64::engine::general_purpose::STANDARD
                .decode(login)
                .ok()?;
            Some(String::from_utf8(login).ok()?.split_once(':')?.1.to_owned())
        }
        (_, token) => Some(token.to_owned()),
    }
}

impl State {
    fn serve(&self, request: &Request) -> Vec<u8> {
        let url = url::Url::parse(&format!(
            "http://{}{}",
            request.header("host").unwrap(),
            request.target()
        ))
        .unwrap();
        let path = url.path();
        let writes = request.target().contains("git-receive-pack")
            || (request.method() != "GET" && path.starts_with("/api/"));
        match token(request).as_deref() {
            Some(TOKEN) => {}
            Some(READ_ONLY_TOKEN) if writes => {
                return refusal(403, "Resource not accessible by integration");
            }
            Some(READ_ONLY_TOKEN) | None if !writes => {}
            _ => {
                let challenge = r#"www-authenticate: Basic realm="GitHub""#;
                return answer(401, &[challenge], &json!({ "message": "Bad credentials" }));
            }
        }
        if let Some(rest) = path.strip_prefix(&format!("/api/v3{REPOSITORY}")) {
            self.api(request, &url, &Vec::from_iter(rest.split('/').skip(1)))
        } else if let Some(rest) = path.strip_prefix("/api/uploads/") {
            self.upload(request, &url, rest.parse().unwrap())
        } else if let Some(rest) = path.strip_prefix("/pages/") {
            self.page(request, &decoded(rest))
        } else if path.starts_with("/acme/lib/releases/download/") {
            // Downloads come from another host, whose URLs are signed.
            response(
                "302 Found",
                &[&format!("location: /signed{path}?signature=1")],
                b"",
            )
        } else if path.starts_with("/api/") {
            refusal(404, "Not Found")
        } else {
            let mut request = request.clone();
            request.head = request.head.replacen(" /signed/", " /", 1);
            request.set_header("authorization", &format!("token {}", self.gitea.token));
            request.forward(self.gitea.port)
        }
    }

    fn gitea(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
        self.gitea.api(method, &format!("{REPOSITORY}{path}"), body)
    }

    fn api(&self, request: &Request, url: &url::Url, path: &[&str]) -> Vec<u8> {
        let method = request.method();
        let forward = || {
            self.gitea(
                method,
                &url.path()[format!("/api/v3{REPOSITORY}").len()..],
                request.body.clone(),
            )
        };
        let as_release =
            |(status, release): (u16, Value)| answer(status, &[], &self.release(release, url));
        let _turn = (method != "GET").then(|| self.releasing.lock());
        match (method, path) {
            ("GET", []) | ("DELETE", ["releases", _]) => {
                let (status, body) = forward();
                answer(status, &[], &body)
            }
            ("GET", ["releases", "tags", _]) => as_release(forward()),
            ("POST", ["releases"]) => match forward() {
                (409, _) => invalid(
                    &json!({ "resource": "Release", "code": "already_exists", "field": "tag_name" }),
                ),
                created => as_release(created),
            },
            ("GET", ["releases", id, "assets"]) => self.list_assets(id, url),
            ("DELETE", ["releases", "assets", id]) => {
                let has_it = |release: &&Value| {
                    release["assets"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .any(|it| it["id"] == json!(id.parse::<u64>().unwrap()))
                };
                match self.releases().iter().find(has_it) {
                    Some(release) => refusal(
                        self.gitea(
                            "DELETE",
                            &format!("/releases/{}/assets/{id}", release["id"]),
                            "",
                        )
                        .0,
                        "",
                    ),
                    None => refusal(404, "Not Found"),
                }
            }
            ("GET", ["immutable-releases"]) => answer(
                200,
                &[],
                &json!({ "enabled": self.settings.lock().has_immutable_releases }),
            ),
            ("GET", ["pages", "builds"]) if self.settings.lock().has_pages => {
                answer(200, &[], &json!(*self.builds.lock()))
            }
            ("POST", ["pages", "builds"]) if self.settings.lock().has_pages => {
                let commit =
                    String::from_utf8(self.gitea.git(&["rev-parse", "gh-pages"]).unwrap()).unwrap();
                let build = json!({ "status": "built", "commit": commit.trim(), "created_at": chrono::Utc::now() });
                self.builds.lock().insert(0, build);
                answer(201, &[], &json!({ "status": "queued" }))
            }
            _ => refusal(404, "Not Found"),
        }
    }

    fn releases(&self) -> Vec<Value> {
        let page = |number| {
            self.gitea("GET", &format!("/releases?page={number}"), "")
                .1
                .as_array()
                .unwrap()
                .clone()
        };
        (1..)
            .map(page)
            .take_while(|it| !it.is_empty())
            .flatten()
            .collect()
    }

    fn release(&self, mut release: Value, url: &url::Url) -> Value {
        if release["id"].is_number() {
            let origin = url.origin().ascii_serialization();
            release["upload_url"] = json!(format!(
                "{origin}/api/uploads/{}{{?name,label}}",
                release["id"]
            ));
            release["immutable"] = json!(self.settings.lock().has_immutable_releases);
            release["assets"] = self.assets(&release["assets"]).into();
        }
        release
    }

    fn assets(&self, of_gitea: &Value) -> Vec<Value> {
        let assets = of_gitea.as_array().into_iter().flatten();
        assets.map(|asset| self.asset(asset.clone())).collect()
    }

    fn asset(&self, mut asset: Value) -> Value {
        let digest = self
            .digests
            .lock()
            .get(&asset["id"].as_u64().unwrap())
            .copied();
        asset["state"] = json!(if digest == Some(None) {
            "starter"
        } else {
            "uploaded"
        });
        asset["digest"] = json!(digest.flatten().map(|it| format!("sha256:{it}")));
        asset
    }

    /// A page has far fewer than GitHub's 100, so that every long list takes several.
    fn list_assets(&self, release: &str, url: &url::Url) -> Vec<u8> {
        let _turn = self.releasing.lock();
        let (status, assets) = self.gitea("GET", &format!("/releases/{release}/assets"), "");
        let page = url.query_pairs().find(|(name, _)| name == "page");
        let page: usize = page.map_or(1, |(_, it)| it.parse().unwrap());
        let assets = self.assets(&assets);
        let mut pages = assets.chunks(10).skip(page - 1);
        let body = json!(pages.next().unwrap_or_default());
        let next = pages
            .next()
            .map(|_| format!(r#"link: <?page={}>; rel="next""#, page + 1));
        answer(status, next.as_deref().as_slice(), &body)
    }

    fn upload(&self, request: &Request, url: &url::Url, release: u64) -> Vec<u8> {
        let _turn = self.releasing.lock();
        let (_, name) = url.query_pairs().find(|(key, _)| key == "name").unwrap();
        let name = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c),
            ".",
        );
        let path = format!("/releases/{release}/assets");
        let (200, Value::Array(assets)) = self.gitea("GET", &path, "") else {
            return refusal(404, "Not Found");
        };
        let mut settings = self.settings.lock();
        if settings.has_immutable_releases {
            return refusal(422, "Cannot upload assets to an immutable release.");
        } else if request.body.is_empty() {
            return invalid(
                &json!({ "code": "custom", "field": "size", "message": "size must be greater than or equal to 1" }),
            );
        } else if assets
            .iter()
            .any(|it| it["name"].as_str().unwrap().eq_ignore_ascii_case(&name))
        {
            return invalid(
                &json!({ "resource": "ReleaseAsset", "code": "already_exists", "field": "name" }),
            );
        } else if assets.len() >= settings.max_assets {
            return invalid(
                &json!({ "code": "custom", "message": "file_count limited to 1000 assets per release" }),
            );
        }
        let breaks = settings.broken_uploads > 0;
        settings.broken_uploads -= u32::from(breaks);
        let body = if breaks {
            b"?".to_vec()
        } else {
            request.body.clone()
        };
        let path = format!("/api/v1{REPOSITORY}{path}?name={}", Key(name).encoded());
        let (status, asset) = self
            .gitea
            .send("POST", &path, "application/octet-stream", body);
        let asset: Value = serde_json::from_slice(&asset).unwrap();
        let digest = (!breaks).then(|| Digest::of(&request.body));
        self.digests
            .lock()
            .insert(asset["id"].as_u64().unwrap(), digest);
        if breaks {
            return refusal(502, "Bad Gateway");
        }
        answer(status, &[], &self.asset(asset))
    }

    fn page(&self, request: &Request, path: &str) -> Vec<u8> {
        let commit = self
            .builds
            .lock()
            .first()
            .map(|it| it["commit"].as_str().unwrap().to_owned());
        let read = |path: &str| {
            self.gitea
                .git(&["cat-file", "blob", &format!("{}:{path}", commit.as_ref()?)])
        };
        let key = Key(path.to_owned()).or_index_page();
        let is_left_out = path
            .split('/')
            .any(|name| name.starts_with(['_', '.', '#']))
            && read(".nojekyll").is_none();
        let Some(body) = read(key.as_str()).filter(|_| !is_left_out) else {
            return response("404 Not Found", &[], b"");
        };
        let headers = [
            &format!("content-type: {}", key.content_type()),
            "cache-control: max-age=600",
        ];
        let mut whole = response("200 OK", &headers, &body);
        if request.method() == "HEAD" {
            whole.truncate(whole.len() - body.len());
        }
        whole
    }
}

impl FakeGitHub {
    pub(crate) fn start() -> Self {
        let settings = Settings {
            max_assets: 1000,
            broken_uploads: 0,
            has_pages: true,
            has_immutable_releases: false,
        };
        let state = Arc::new(State {
            gitea: Gitea::start(),
            settings: Mutex::new(settings),
            digests: Mutex::default(),
            builds: Mutex::default(),
            releasing: Mutex::default(),
        });
        let hook: Arc<Mutex<Option<Arc<Hook>>>> = Arc::default();
        // The server's thread never ends, so it must not keep Gitea alive.
        let (weak, own_hook) = (Arc::downgrade(&state), hook.clone());
        let server = WebServer::start(move |request, _| {
            let serve = || {
                weak.upgrade()
                    .map_or_else(Vec::new, |it| it.serve(&request))
            };
            let hook = own_hook.lock().clone();
            hook.map_or_else(serve, |hook| hook(&request, &serve))
        });
        Self {
            server,
            state,
            hook,
        }
    }

    pub(crate) fn gitea(&self) -> &Gitea {
        &self.state.gitea
    }

    pub(crate) fn settings(&self) -> MutexGuard<'_, Settings> {
        self.state.settings.lock()
    }

    pub(crate) fn set_hook(
        &self,
        hook: impl Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
    ) {
        *self.hook.lock() = Some(Arc::new(hook));
    }

    pub(crate) fn clear_hook(&self) {
        *self.hook.lock() = None;
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("{}/api/v3", self.server.url())
    }

    /// Returns the URL for `git clone`, with a token that may write.
    pub(crate) fn git_url(&self) -> String {
        format!(
            "http://x:{TOKEN}@127.0.0.1:{}/acme/lib.git",
            self.server.port
        )
    }

    /// Returns where Pages serves the channel.
    pub(crate) fn public_url(&self) -> String {
        format!("{}/pages/nightly", self.server.url())
    }

    /// Returns the `[store]` table of the channel `nightly`.
    pub(crate) fn store_table(&self) -> String {
        format!(
            "[store]\nurl = 'github://acme/lib/nightly'\nendpoint = '{}'\npublic_url = '{}'\n",
            self.endpoint(),
            self.public_url()
        )
    }

    /// `more_config` is the rest of `publish.toml`. It starts inside the `[store]` table.
    pub(crate) fn project(&self, more_config: &str) -> Project {
        Project::with_config(&format!(
            "default_variant = 'cpu'\n{}{more_config}",
            self.store_table()
        ))
    }

    /// Returns how many requests so far have `text` in their first line or their headers.
    pub(crate) fn count(&self, text: &str) -> usize {
        self.server.requests_with(text).len()
    }

    /// Returns how many pushes and how many requests to the API `work` makes.
    pub(crate) fn cost_of(&self, work: impl FnOnce()) -> (usize, usize) {
        let counts = || {
            (
                self.count("POST /acme/lib.git/git-receive-pack"),
                self.count(" /api/"),
            )
        };
        let before = counts();
        work();
        (counts().0 - before.0, counts().1 - before.1)
    }

    /// Returns the releases, as Gitea describes them.
    pub(crate) fn releases(&self) -> Vec<Value> {
        self.state.releases()
    }

    /// Returns `TAG/NAME` for each asset, sorted.
    pub(crate) fn assets(&self) -> Vec<String> {
        let mut names = Vec::new();
        for release in self.releases() {
            let assets = release["assets"].as_array().unwrap().iter();
            names.extend(assets.map(|it| {
                format!(
                    "{}/{}",
                    release["tag_name"].as_str().unwrap(),
                    it["name"].as_str().unwrap()
                )
            }));
        }
        names.sort();
        names
    }

    /// Returns what git prints in the repository.
    #[track_caller]
    pub(crate) fn git(&self, arguments: &str) -> String {
        let printed = self.gitea().git(&Vec::from_iter(arguments.split(' ')));
        String::from_utf8(printed.unwrap())
            .unwrap()
            .trim()
            .to_owned()
    }

    /// Runs a script in a checkout of the branch, and pushes what it has changed as someone other than nightwheel.
    pub(crate) fn edit_branch(&self, script: &str) {
        Project::empty().sh(&format!(
            "git clone -q --branch gh-pages {} .\n{script}\ngit add -A; git commit -q --allow-empty -m Edit; git push -q",
            self.git_url()
        ));
    }

    /// Changes what [`Self::objects`] returns, as someone other than nightwheel. The assets and their catalogs stay as they are.
    pub(crate) fn edit_objects(&self, change: impl FnOnce(&mut Objects)) {
        let mut objects = self.objects();
        change(&mut objects);
        let copy = Project::empty();
        let downloads = format!("\"{}/acme/lib/releases/download/", self.server.url());
        for (key, object) in objects {
            if !key.is_directory() && !key.as_str().starts_with("files/nightly-") {
                copy.write(
                    key.as_str(),
                    String::from_utf8(object.bytes)
                        .unwrap()
                        .replace("\"/files/", &downloads),
                );
            }
        }
        self.edit_branch(&format!(
            "rm -r nightly; cp -r {} nightly; rm -r nightly/records/objects; git checkout nightly/records/objects",
            copy.root.display()
        ));
    }

    /// Returns the channel as the branch and the releases have it now, in the form of a bucket that has keys for folders.
    ///
    /// An asset is at `files/TAG/NAME`, and the pages link to it there.
    pub(crate) fn objects(&self) -> Objects {
        let mut objects = Objects::new();
        let mut add = |key: Key, bytes| {
            objects.insert(
                key,
                Object {
                    bytes,
                    modified: Timestamp::default(),
                },
            )
        };
        let downloads = format!("{}/acme/lib/releases/download/", self.server.url());
        let archive = self
            .gitea()
            .git(&["archive", "--format=tar", "gh-pages:nightly"]);
        for entry in tar::Archive::new(&archive.unwrap_or_default()[..])
            .entries()
            .unwrap()
        {
            let entry = entry.unwrap();
            if entry.header().entry_type().is_file() {
                let key: Key = entry.path().unwrap().to_str().unwrap().parse().unwrap();
                let mut text = std::io::read_to_string(entry).unwrap();
                if !key.as_str().starts_with(Key::CATALOGS) {
                    text = text.replace(&downloads, "/files/");
                }
                if let Some(folder) = key.directory() {
                    add(folder, text.clone().into());
                }
                add(key, text.into());
            }
        }
        for asset in self.assets() {
            let path = format!(
                "/acme/lib/releases/download/{}",
                Key(asset.clone()).encoded()
            );
            add(
                Key(format!("files/{asset}")),
                self.gitea().send("GET", &path, "text/plain", Vec::new()).1,
            );
        }
        objects
    }
}
