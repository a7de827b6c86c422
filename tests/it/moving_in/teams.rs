//! Six teams adopt small imitations of their buckets with the manual's configs, and publish three more nights.
//! The install commands are those of each team's own documentation, with only the host changed.

use std::fmt::Write;
use std::sync::Arc;

use nightwheel_core::Key;
use nightwheel_store::{Spool, Store};

use crate::manual::code_blocks;
use crate::support::Project;
use crate::support::minio::{Minio, open_bucket};

/// The days of June 2026 that the old scripts have published, and those that nightwheel does.
const OLD_DAYS: [u8; 2] = [1, 2];
const NEW_DAYS: [u8; 3] = [3, 4, 5];

struct Team {
    project: Project,
    minio: Minio,
    bucket: Arc<dyn Store>,
    /// The wheels' tags for the Python of the tests.
    tags: String,
    old_files: Vec<(String, Vec<u8>)>,
}

fn commit_of(day: u8) -> String {
    // Later commits have lower hashes.
    format!("{:x}", 16 - day).repeat(40)
}

impl Team {
    fn start() -> Self {
        need!("minio", "curl", "pip", "uv");
        let (project, minio) = (Project::empty(), Minio::start());
        let python = project
            .sh("mkdir empty; python -c 'import sys; print(sys.version_info.minor)'")
            .out;
        let endpoint = format!("http://127.0.0.1:{}", minio.port);
        Self {
            bucket: open_bucket("s3://nightly/host", &endpoint),
            tags: format!(
                "cp3{0}-cp3{0}-manylinux_2_28_{1}",
                python.trim(),
                std::env::consts::ARCH
            ),
            old_files: Vec::new(),
            project,
            minio,
        }
    }

    /// What takes the place of the team's `https://HOST`.
    fn host(&self) -> String {
        format!("http://127.0.0.1:{}/nightly/host", self.minio.port)
    }

    /// Writes the config that is the manual's `index`-th, with retention that keeps one night.
    fn configure(&self, index: usize) {
        let config =
            code_blocks("docs/moving-in.md", "toml")[index].replace("BUCKET", "nightly/host");
        let endpoint = format!("store.endpoint = 'http://127.0.0.1:{}'", self.minio.port);
        self.project.write(
            "publish.toml",
            format!("retention = {{ nights = 1, grace = '0s' }}\n{endpoint}\n{config}"),
        );
    }

    /// Writes a wheel whose module sets `BUILD`, and returns its name.
    fn wheel(&self, name: &str, version: &str, build: &str, metadata: &str) -> String {
        let file = format!("{name}-{version}-{}.whl", self.tags);
        self.project
            .wheel(&file, &format!("BUILD = '{build}'\n"), metadata);
        file
    }

    fn put_file(&mut self, folder: &str, file: &str) -> String {
        let (key, bytes) = (format!("{folder}/{file}"), self.project.read_bytes(file));
        self.bucket
            .overwrite(&key.parse().unwrap(), bytes.clone())
            .unwrap();
        self.old_files.push((key.clone(), bytes));
        key
    }

    /// Stores a page that links to the objects `files`, under each of `keys`.
    fn put_page(&self, keys: &[&str], files: &[String]) {
        for key in keys {
            let key: Key = key.parse().unwrap();
            let mut html = String::new();
            for file in files {
                writeln!(
                    html,
                    "<a href=\"{}\">{file}</a>",
                    Key(file.clone()).link_from(&key)
                )
                .unwrap();
            }
            let mut page = Spool::from(html.into_bytes());
            page.content_type = Some("text/html");
            self.bucket.overwrite(&key, page).unwrap();
        }
    }

    fn put_folder_page(&self, folder: &str, files: &[String]) {
        self.put_page(
            &[&format!("{folder}/"), &format!("{folder}/index.html")],
            files,
        );
    }

    /// Runs an install command in which `HOST` stands for the host. Returns each module's `BUILD` and the version of its project.
    #[track_caller]
    fn install(&self, command: &str, modules: &[&str]) -> String {
        let modules = modules.join(" ");
        let show = "import sys, importlib, importlib.metadata as m; print(*(f'{importlib.import_module(n).BUILD} {m.version(n)}' for n in sys.argv[1:]), sep=', ')";
        let is_uv = command.starts_with("uv ");
        let (before, python) = if is_uv {
            ("uv venv -q", ".venv/bin/python")
        } else {
            ("export PIP_TARGET=site PYTHONPATH=site", "python")
        };
        let script = format!(
            "rm -rf site .venv; export PIP_INDEX_URL=file://$PWD/empty UV_INDEX_URL=file://$PWD/empty; {before}
            {} >&2
            {python} -c \"{show}\" {modules}",
            command.replace("HOST", &self.host())
        );
        self.project.sh(&script).out.trim().to_owned()
    }

    fn upload(&self, day: u8, arguments: &str) {
        self.project
            .nw(0, &format!("upload --date 2026-06-{day:02} {arguments}"));
    }

    /// Prunes, and then checks the channel and the URL of every old file, as a lock file has it.
    fn finish(&self) {
        self.project.nw(0, "prune");
        let verdict = self.project.nw(0, "verify --deep --json").json();
        assert_eq!(verdict["problems"], serde_json::json!([]));
        for (key, bytes) in &self.old_files {
            self.project.sh(&format!(
                "curl -sf -o fetched {}/{}",
                self.host(),
                Key(key.clone()).encoded()
            ));
            assert!(self.project.read_bytes("fetched") == *bytes, "{key}");
        }
    }
}

#[test]
fn tools_paddle_moves_in() {
    let mut team = Team::start();
    for cuda in ["cu126", "cu129"] {
        let folder = format!("packages/nightly/{cuda}/paddlepaddle-gpu");
        let files = OLD_DAYS.map(|day| {
            let file = team.wheel(
                "paddlepaddle_gpu",
                &format!("3.3.0.dev2026060{day}"),
                cuda,
                "",
            );
            team.put_file(&folder, &file)
        });
        team.put_folder_page(&folder, &files);
    }
    let latest = "paddle-pipeline/Develop-Cpu-LinuxCentos-Gcc82-OnInfer-Py38-Compile/latest";
    let pack = |text: &str| {
        format!(
            "mkdir -p paddle_inference; echo {text} >paddle_inference/version.txt; tar czf paddle_inference.tgz paddle_inference; rm -r paddle_inference"
        )
    };
    team.project.sh(&pack("old"));
    team.put_file(latest, "paddle_inference.tgz");
    team.old_files.pop();

    let install = |cuda: &str| {
        let command = format!(
            "python -m pip install --pre paddlepaddle-gpu -i HOST/packages/nightly/{cuda}/"
        );
        team.install(&command, &["paddlepaddle_gpu"])
    };
    let fetch = format!(
        "curl -sf {}/{latest}/paddle_inference.tgz | tar xzO paddle_inference/version.txt",
        team.host()
    );
    team.configure(0);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 2 files")
        .prints("took over 1 page");
    assert_eq!(install("cu126"), "cu126 3.3.0.dev20260602");
    for day in NEW_DAYS {
        team.upload(
            day,
            &team.wheel("paddlepaddle_gpu", "3.3.0", &format!("night{day}"), ""),
        );
    }
    team.finish();
    assert_eq!(install("cu126"), "night5 3.3.0.dev20260605");
    assert_eq!(install("cu129"), "cu129 3.3.0.dev20260602");

    team.configure(1);
    team.project.nw(0, "import --in-place");
    team.project.sh(&fetch).prints("old");
    for day in NEW_DAYS {
        team.project.sh(&pack(&format!("night{day}")));
        team.upload(
            day,
            "--name paddle_inference --version 3.3.0 paddle_inference.tgz",
        );
    }
    team.finish();
    team.project.sh(&fetch).prints("night5");
}

#[test]
fn tools_oneflow_moves_in() {
    let mut team = Team::start();
    for variant in ["cpu", "cu118"] {
        let files = OLD_DAYS.map(|day| {
            let file = team.wheel(
                "oneflow",
                &format!("1.0.0.dev2026060{day}+{variant}"),
                "old",
                "",
            );
            let key = [team.put_file(&format!("commit/{}/{variant}", commit_of(day)), &file)];
            team.put_page(
                &[&format!(
                    "branch/master/{variant}/{}/index.html",
                    commit_of(day)
                )],
                &key,
            );
            team.put_folder_page(&format!("nightly/date/2026060{day}/{variant}"), &key);
            key[0].clone()
        });
        team.put_folder_page(&format!("branch/master/{variant}"), &files);
    }
    let of_pull_request = team.wheel("oneflow", "9.0.0.dev20260602+cu118", "unreviewed", "");
    let of_pull_request = team.put_file("pr/7/cu118", &of_pull_request);
    team.put_folder_page("pr/7/cu118", &[of_pull_request]);

    let install = |path: &str| {
        team.install(
            &format!("python3 -m pip install --pre oneflow -f HOST/{path}"),
            &["oneflow"],
        )
    };
    team.configure(2);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 4 files")
        .warns("`pr/7/cu118/index.html`");
    assert_eq!(
        install("branch/master/cu118"),
        "old 1.0.0.dev20260602+cu118"
    );
    for day in NEW_DAYS {
        for variant in ["cpu", "cu118"] {
            let file = team.wheel("oneflow", "1.0.0", "new", "");
            team.upload(
                day,
                &format!("--variant {variant} --commit {} {file}", commit_of(day)),
            );
        }
    }
    let by_commit = |day| format!("branch/master/cu118/{}/index.html", commit_of(day));
    assert_eq!(install(&by_commit(4)), "new 1.0.0.dev20260604+cu118");
    team.finish();
    assert_eq!(install("branch/master/cpu"), "new 1.0.0.dev20260605+cpu");
    assert_eq!(install(&by_commit(1)), "old 1.0.0.dev20260601+cu118");
    assert_eq!(
        install("nightly/date/20260605/cu118"),
        "new 1.0.0.dev20260605+cu118"
    );
}

#[test]
fn tools_pytorch_moves_in() {
    let mut team = Team::start();
    let pack = |text: &str| {
        format!(
            "mkdir -p libtorch; echo {text} >libtorch/build-version; rm -f libtorch-*.zip; python -m zipfile -c libtorch-shared-with-deps-latest.zip libtorch; rm -r libtorch"
        )
    };
    team.project
        .wheel("filelock-3.20.0-py3-none-any.whl", "", "");
    for variant in ["cpu", "cu126"] {
        let folder = format!("whl/nightly/{variant}");
        let (mut torch, mut vision) = (Vec::new(), Vec::new());
        for day in OLD_DAYS {
            let suffix = format!("dev2026060{day}+{variant}");
            let file = team.wheel(
                "torch",
                &format!("2.11.0.{suffix}"),
                "old",
                "Requires-Dist: filelock\n",
            );
            torch.push(team.put_file(&folder, &file));
            let pin = format!("Requires-Dist: torch==2.11.0.dev2026060{day}\n");
            let file = team.wheel("torchvision", &format!("0.26.0.{suffix}"), "old", &pin);
            vision.push(team.put_file(&folder, &file));
        }
        let filelock = team.put_file(&folder, "filelock-3.20.0-py3-none-any.whl");
        for (name, files) in [
            ("torch", torch),
            ("torchvision", vision),
            ("filelock", vec![filelock]),
        ] {
            team.put_folder_page(&format!("{folder}/{name}"), &files);
        }
        team.put_folder_page(&folder, &[]);
    }
    team.project.sh(&pack("old"));
    team.put_file(
        "libtorch/nightly/cu126",
        "libtorch-shared-with-deps-latest.zip",
    );
    team.old_files.pop();

    let install = |tool: &str, variant: &str| {
        let command = format!(
            "{tool} install --pre torch torchvision --index-url HOST/whl/nightly/{variant}"
        );
        team.install(&command, &["torch", "torchvision"])
    };
    team.configure(3);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 9 files");
    assert_eq!(
        install("pip3", "cu126"),
        "old 2.11.0.dev20260602+cu126, old 0.26.0.dev20260602+cu126"
    );
    for day in NEW_DAYS {
        let torch = team.wheel("torch", "2.11.0", "new", "Requires-Dist: filelock\n");
        let vision = team.wheel(
            "torchvision",
            "0.26.0",
            "new",
            "Requires-Dist: torch==2.11.0\n",
        );
        team.upload(day, &format!("--variant cpu {torch} {vision}"));
        team.project.sh(&pack(&format!("night{day}")));
        team.upload(
            day,
            &format!(
                "--variant cu126 {torch} {vision} --name libtorch --version 2.11.0 libtorch-*.zip"
            ),
        );
    }
    team.finish();
    assert_eq!(
        install("pip3", "cu126"),
        "new 2.11.0.dev20260605+cu126, new 0.26.0.dev20260605+cu126"
    );
    assert_eq!(
        install("uv pip", "cpu"),
        "new 2.11.0.dev20260605+cpu, new 0.26.0.dev20260605+cpu"
    );
    let url = format!(
        "{}/libtorch/nightly/cu126/libtorch-shared-with-deps-latest.zip",
        team.host()
    );
    team.project
        .sh(&format!(
            "curl -sf -o new.zip {url}; python -m zipfile -e new.zip .; cat libtorch/build-version"
        ))
        .prints("night5");
}

#[test]
fn tools_therock_moves_in() {
    let mut team = Team::start();
    let extra = |version: &str| {
        format!(
            "Provides-Extra: device-gfx942\nRequires-Dist: rocm-sdk-device-gfx942=={version}; extra == 'device-gfx942'\n"
        )
    };
    let (mut rocm, mut device, mut torch) = (Vec::new(), Vec::new(), Vec::new());
    for day in OLD_DAYS {
        let version = format!("10.1.0a2026060{day}");
        let file = team.wheel("rocm", &version, "old", &extra(&version));
        rocm.push(team.put_file("whl-multi-arch", &file));
        let file = team.wheel("rocm_sdk_device_gfx942", &version, "old", "");
        device.push(team.put_file("whl-multi-arch", &file));
        let file = team.wheel(
            "torch",
            &format!("2.11.0+rocm{version}"),
            "old",
            &format!("Requires-Dist: rocm=={version}\n"),
        );
        torch.push(team.put_file("whl-multi-arch", &file));
    }
    for (name, files) in [
        ("rocm", rocm),
        ("rocm-sdk-device-gfx942", device),
        ("torch", torch),
    ] {
        team.put_folder_page(&format!("whl-multi-arch/{name}"), &files);
    }
    team.project.write(
        "therock-dist-linux-gfx94X-dcgpu-10.1.0a20260602.tar.gz",
        "a tarball",
    );
    team.put_file(
        "tarball-multi-arch",
        "therock-dist-linux-gfx94X-dcgpu-10.1.0a20260602.tar.gz",
    );

    let install = || {
        let command = r#"pip install --index-url HOST/whl-multi-arch/ "rocm[device-gfx942]" torch"#;
        team.install(command, &["rocm_sdk_device_gfx942", "torch"])
    };
    team.configure(4);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 6 files");
    assert_eq!(
        install(),
        "old 10.1.0a20260602, old 2.11.0+rocm10.1.0a20260602"
    );
    team.project
        .nw(0, "check")
        .warns("will sort below the imported 10.1.0a20260602")
        .warns("`--version-format '{base}a{date}'`")
        .warns("`--version-format '{base}+rocm10.1.0a{date}'`");
    for day in NEW_DAYS {
        let format = "--version-format '{base}a{date}'";
        team.upload(
            day,
            &format!(
                "{format} {}",
                team.wheel("rocm", "10.1.0", "new", &extra("10.1.0"))
            ),
        );
        team.upload(
            day,
            &format!(
                "{format} {}",
                team.wheel("rocm_sdk_device_gfx942", "10.1.0", "new", "")
            ),
        );
        let torch = team.wheel("torch", "2.11.0", "new", "Requires-Dist: rocm==10.1.0\n");
        team.upload(
            day,
            &format!("--version-format '{{base}}+rocm10.1.0a{{date}}' {torch}"),
        );
    }
    team.finish();
    assert_eq!(
        install(),
        "new 10.1.0a20260605, new 2.11.0+rocm10.1.0a20260605"
    );
}

#[test]
fn tools_vllm_moves_in() {
    let mut team = Team::start();
    team.tags = format!("cp38-abi3-manylinux_2_28_{}", std::env::consts::ARCH);
    for day in OLD_DAYS {
        let commit = commit_of(day);
        for (suffix, folders) in [("", &["", "/cu129"][..]), (".cu130", &["/cu130"])] {
            let version = format!("0.11.2.dev27{day}+g{}{suffix}", &commit[..9]);
            let file = team.wheel("vllm", &version, "old", "");
            let key = [team.put_file(&commit, &file)];
            for folder in folders {
                for top in [&commit, "nightly"] {
                    team.put_folder_page(&format!("{top}{folder}"), &[]);
                    team.put_folder_page(&format!("{top}{folder}/vllm"), &key);
                }
            }
        }
    }
    let install = |path: &str| {
        team.install(
            &format!("uv pip install -U vllm --torch-backend=auto --extra-index-url HOST/{path}"),
            &["vllm"],
        )
    };
    team.configure(5);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 4 files");
    assert_eq!(install("nightly"), "old 0.11.2.dev272+geeeeeeeee");
    team.project
        .nw(0, "check")
        .prints("`--version-format '{base}.dev{distance}+g{commit}'` would keep its scheme");
    for day in NEW_DAYS {
        for variant in ["cu129", "cu130"] {
            let file = team.wheel("vllm", "0.11.2", "new", "");
            let source = format!("--distance 27{day} --commit {}", commit_of(day));
            team.upload(day, &format!("--version-format '{{base}}.dev{{distance}}+g{{commit}}' {source} --variant {variant} {file}"));
        }
    }
    assert_eq!(install(&commit_of(4)), "new 0.11.2.dev274+gccccccc.cu129");
    team.finish();
    assert_eq!(install("nightly"), "new 0.11.2.dev275+gbbbbbbb.cu129");
    assert_eq!(install("nightly/cu130"), "new 0.11.2.dev275+gbbbbbbb.cu130");
    assert_eq!(install(&commit_of(1)), "old 0.11.2.dev271+gfffffffff");
    assert_eq!(
        install(&format!("{}/cu130", commit_of(2))),
        "old 0.11.2.dev272+geeeeeeeee.cu130"
    );
}

#[test]
fn tools_mlc_moves_in() {
    const NAMES: [&str; 2] = ["mlc_llm_nightly_cu128", "mlc_ai_nightly_cu128"];
    let mut team = Team::start();
    let mut files = Vec::new();
    for (name, distance) in NAMES
        .into_iter()
        .flat_map(|name| [(name, 536), (name, 537)])
    {
        let file = team.wheel(name, &format!("0.20.dev{distance}"), "old", "");
        files.push(team.put_file("releases/download/v0.9.dev0", &file));
    }
    team.put_page(&["wheels"], &files);

    let install = || {
        team.install("python -m pip install --pre -U -f HOST/wheels mlc-llm-nightly-cu128 mlc-ai-nightly-cu128", &NAMES)
    };
    team.configure(6);
    team.project
        .nw(0, "import --in-place")
        .prints("imported 4 files");
    assert_eq!(install(), "old 0.20.dev537, old 0.20.dev537");
    for day in NEW_DAYS {
        // The second project has one new commit in all three nights.
        for (name, distance) in NAMES.into_iter().zip([540 + u32::from(day), 538]) {
            let file = team.wheel(name, "0.20", &format!("night{day}"), "");
            team.upload(
                day,
                &format!(
                    "--version-format '{{base}}.dev{{distance}}' --distance {distance} {file}"
                ),
            );
        }
    }
    team.finish();
    assert_eq!(install(), "night5 0.20.dev545, night3 0.20.dev538");
}
