//! One suite for all runners, against a real sshd and a real Slurm cluster; and the GitHub workflow.

use serde_json::Value;

use crate::support::servers::{Minio, await_port, free_port};
use crate::support::{PURE, Project, Running, eventually, is_alive};

struct Cluster {
    servers: Vec<Running>,
    folder: Project,
}

impl Cluster {
    fn start(servers: &[&str]) -> Self {
        let (folder, ports) = (Project::empty(), [(); 4].map(|()| free_port()));
        folder.sh(&format!(
            "$REPO/scripts/cluster configure {} {} {} {}",
            ports[0], ports[1], ports[2], ports[3]
        ));
        let cluster = Self {
            servers: servers
                .iter()
                .map(|server| folder.start(&format!("$REPO/scripts/cluster {server}"), "log"))
                .collect(),
            folder,
        };
        if servers == ["sshd"] {
            await_port(ports[0]);
        } else {
            eventually("both nodes are idle", || {
                cluster
                    .folder
                    .try_sh("SLURM_CONF=$PWD/slurm.conf sinfo -h -o '%D %T'")
                    .out
                    .trim()
                    == "2 idle"
            });
        }
        cluster
    }

    fn ssh(&self, shell: &str) -> String {
        let root = self.folder.root.display();
        format!(
            "[[runner]]\nkind = 'ssh'\nhost = 'builder'\nslots = 2\nshell = '{shell}'\ndir = \"{root}/it's here\"\nargs = ['-F', '{root}/ssh_config']\n"
        )
    }

    fn env(&self) -> String {
        format!("env SLURM_CONF={}/slurm.conf", self.folder.root.display())
    }
}

const SLURM: [&str; 3] = ["controller", "node n1", "node n2"];
/// The first try waits to be disturbed, and later ones succeed.
const SLOW: &str = "version = '1'\nmatrix.platform = 'any'\n[build]\nretry_delay = '0s'\nrun = 'echo ${SLURMD_NODENAME:-} >>ROOT/builds; [ -e ROOT/pid ] || { (until [ -e ROOT/go ]; do sleep .2; done) & echo $! >ROOT/pid; wait; }; mkdir out; touch out/a'";

fn behaves_as_every_runner_must(runner: &str, name: &str, env: &str) {
    let build = "[build]\nenv.V = \"a 'b' $c\\né\"\nrun = ['test -z \"${AWS_SECRET_ACCESS_KEY:-}\"; echo printed $VARIANT', 'test $VARIANT != bad || exit 255', 'test $VARIANT != slow || { sleep 600 & echo $! >ROOT/pid; wait; }', \
                 'mkdir out; printf %s \"$V\" >out/v; cp \"$RECIPE_DIR/beside\" out; ln -s v out/link; touch \"$CACHE_DIR/kept\"']";
    let rest = "[[archive]]\ndir = 'out'\n[[test]]\nrun = 'ls \"$ARTIFACTS_DIR\"/*.whl out/v'\n[[override]]\nwhen.variant = 'slow'\nbuild.timeout = '6s'";
    let project = Project::new(runner).recipe(
        "p",
        &format!(
            "version = '1'\nmatrix = {{ platform = 'any', variant = ['cpu', 'bad', 'slow'] }}\n{build}\n{PURE}{rest}"
        ),
    );
    project.write("recipes/p/beside", "x");
    project.sh(&format!("{env} nightwheel check"));
    project
        .try_sh(&format!("{env} nightwheel publish --date 2026-06-20"))
        .exits(1)
        .says("`test $VARIANT != bad || exit 255` exited with code 255")
        .says("| printed bad")
        .says("timed out")
        .says("1 of 3");
    assert_eq!(
        project
            .sh("tar -xf public/latest/*.gz; test -L p-1*/link -a -e p-1*/beside; cat p-1*/v")
            .out,
        "a 'b' $c\né"
    );
    eventually("a timeout leaves no process", || {
        !is_alive(&project.read("pid"))
    });
    let job = project.job("2026-06-20", "p-any-cpu");
    let stages = job["attempts"][0]["stages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|stage| stage["runner"] == name && stage["waited"].is_f64());
    assert_eq!(
        stages
            .filter(|stage| stage["stage"] == "build" || stage["stage"] == "test")
            .count(),
        2
    );
}

#[test]
fn the_local_runner_behaves() {
    behaves_as_every_runner_must("", "local", "");
}

#[test]
fn an_ssh_host_behaves_in_either_language() {
    need!("sshd", "pwsh");
    let cluster = Cluster::start(&["sshd"]);
    for shell in ["sh", "pwsh"] {
        behaves_as_every_runner_must(&cluster.ssh(shell), "ssh", "");
    }
    assert_eq!(cluster.folder.sh("ls \"it's here\"").out, "cache\n");
}

#[test]
fn a_cut_connection_leaves_no_process_and_an_unknown_host_key_fails_only_its_job() {
    need!("sshd");
    let cluster = Cluster::start(&["sshd"]);
    // The connection goes through a relay of this test's own, which notes its process id.
    cluster.folder.write("relay.py", "import os, select, socket, sys\nopen(sys.argv[2], 'w').write(str(os.getpid()))\ns = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\nwhile True:\n    for end in select.select([0, s.fileno()], [], [])[0]:\n        data = os.read(end, 65536) or sys.exit()\n        os.write(1, data) if end else s.sendall(data)");
    cluster
        .folder
        .sh("echo \"ProxyCommand python3 $PWD/relay.py %p $PWD/relay.pid\" >>ssh_config");
    let project = Project::new(&cluster.ssh("sh")).recipe("p", &format!("{SLOW}\n{PURE}"));
    let mut publisher = project.start("nightwheel publish", "log");
    eventually("the build starts", || project.lines("pid") == 1);
    cluster.folder.sh("kill -9 $(cat relay.pid)");
    assert_eq!(
        (publisher.wait(), project.lines("builds")),
        (Some(0), 2),
        "{}",
        project.read("log")
    );
    eventually("the first build ends", || !is_alive(&project.read("pid")));

    cluster
        .folder
        .sh("echo >known_hosts; echo 'StrictHostKeyChecking no' >>ssh_config");
    let runners = format!(
        "{}platforms = 'linux-*'\n[[runner]]\nkind = 'local'\nplatforms = 'any'",
        cluster.ssh("sh")
    );
    let project = Project::new(&runners).recipe(
        "p",
        "matrix.platform = ['any', 'linux-x86_64', 'macos-arm64']\nbuild.run = 'true'",
    );
    project.nw(1, "check").says("`p-macos-arm64` will fail");
    project
        .nw(0, "plan")
        .says("no runner builds for macos-arm64");
    project
        .nw(1, "publish")
        .says("Host key verification failed")
        .says("1 of 3");
}

#[test]
fn only_what_an_ssh_host_sends_back_is_published() {
    need!("sshd");
    let cluster = Cluster::start(&["sshd"]);
    let recipe =
        "version = '1'\nbuild.run = 'rm out/stale; touch out/built'\n[[archive]]\ndir = 'out'";
    let project = Project::new(&cluster.ssh("sh")).recipe("p", recipe);
    project.write("recipes/p/out/stale", "");
    let members = project
        .sh("nightwheel -q publish --date 2026-06-01; tar -tf public/latest/*.gz")
        .out;
    assert!(
        members.contains("built") && !members.contains("stale"),
        "{members}"
    );

    // The host's `PATH` is cut down to what the docs ask for, less the programs that hash.
    cluster.folder.sh(
        r#"mkdir bin; for program in bash sh tar gzip mkdir rm chmod cat touch sleep find; do ln -s $(which $program) bin; done
        printf '#!/bin/sh\nexec %s "$@"\n' "$(which ssh)" >real-ssh; chmod +x real-ssh"#,
    );
    let root = cluster.folder.root.display();
    project.write(
        "wrap/ssh",
        format!("#!/bin/bash\nexec {root}/real-ssh \"${{@:1:$#-1}}\" \"PATH={root}/bin; ${{!#}}\""),
    );
    let with_poor_host = |command: &str| {
        project.try_sh(&format!(
            "chmod +x wrap/ssh; PATH=$PWD/wrap:$PATH nightwheel {command}"
        ))
    };
    with_poor_host("check")
        .exits(1)
        .warns("neither sha256sum nor shasum");
    with_poor_host("publish --force")
        .exits(1)
        .warns("neither sha256sum nor shasum");
    cluster.folder.sh("ln -s $(which false) bin/sha256sum");
    with_poor_host("publish --force")
        .exits(1)
        .warns("gave no sha256");
}

#[test]
fn slurm_behaves_and_runs_a_suite_on_two_nodes() {
    need!("slurmctld", "slurmd");
    let cluster = Cluster::start(&SLURM);
    behaves_as_every_runner_must(
        "[[runner]]\nkind = 'slurm'\npartition = 'main'",
        "slurm",
        &cluster.env(),
    );
    let suite = "[[test]]\nlabels = 'gpu'\nresources = { nodes = 2, cpus = 2, memory = '100 MiB' }\nrun = 'ls ROOT/public/staging/*; test ! -e ROOT/public/simple/pkg; echo $SLURMD_NODENAME $MASTER_ADDR $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE >>ROOT/nodes'";
    let project = Project::new("[[runner]]\nkind = 'local'\n[[runner]]\nkind = 'slurm'\nlabels = 'gpu'").recipe(
        "p",
        &format!("version = '1'\nbuild.run = 'test -z $SLURM_JOB_ID; mkdir out; touch out/a'\n{PURE}{suite}"),
    );
    project
        .sh(&format!(
            "{} nightwheel publish; ls public/simple/pkg; sort nodes",
            cluster.env()
        ))
        .says("n1 n1 2 100\nn2 n1 2 100");
    project
        .sh("touch -d '9 days ago' public/staging/*/*; nightwheel prune; test ! -e public/staging");
}

#[test]
fn a_night_on_slurm_outlives_its_coordinator_and_a_node() {
    need!("slurmctld", "slurmd");
    let mut cluster = Cluster::start(&SLURM);
    let start = |cluster: &Cluster| {
        let project =
            Project::new("[[runner]]\nkind = 'slurm'").recipe("p", &format!("{SLOW}\n{PURE}"));
        let publisher = project.start(&format!("{} nightwheel -v publish", cluster.env()), "log");
        eventually("the build starts", || project.lines("pid") == 1);
        (project, publisher)
    };
    let (project, publisher) = start(&cluster);
    drop(publisher);
    project.sh("sed -i \"s/^.*runner.*/&\\nkind = 'local'\\n&/\" publish.toml");
    let mut publisher = project.start(&format!("{} nightwheel -v publish", cluster.env()), "log");
    eventually("the job is found again", || {
        project.read("log").matches("Slurm job").count() == 2
    });
    project.write("go", "");
    assert_eq!(
        (publisher.wait(), project.lines("builds")),
        (Some(0), 1),
        "{}",
        project.read("log")
    );

    let (project, mut publisher) = start(&cluster);
    drop(
        cluster
            .servers
            .remove(if project.read("builds").trim() == "n1" {
                1
            } else {
                2
            }),
    );
    let code = publisher.wait();
    project.write("go", "");
    eventually("the lost node's build ends", || {
        !is_alive(&project.read("pid"))
    });
    assert_eq!(
        (code, project.sh("sort builds | xargs").out.trim()),
        (Some(0), "n1 n2"),
        "{}",
        project.read("log")
    );
    assert!(project.read("log").contains("NODE_FAIL"));
    project.nw(0, "verify").says("1 files");
}

#[test]
fn the_longest_job_starts_first() {
    let project = Project::new("[[runner]]\nkind = 'local'\nslots = 1").recipe("p", "matrix.seconds = [0, 2, 3]\n[build]\ncache = false\nrun = 'echo $MATRIX_SECONDS >>ROOT/order; sleep $MATRIX_SECONDS'");
    assert_eq!(
        project
            .sh("nightwheel -q publish --date 2026-06-01..2026-06-02; xargs <order")
            .out,
        "0 2 3 3 2 0\n"
    );
}

#[test]
fn the_workflows_commands_give_the_same_night_as_one_publish() {
    need!("minio", "actionlint");
    let minio = Minio::start();
    let project = Minio::project(minio.port, "").recipe("p", &format!("version = '1'\nsource.git = 'ROOT/repo'\nmatrix.variant = ['a', 'b', 'bad', 'lost']\nbuild.run = 'test $VARIANT != bad; mkdir out; cp v out'\n{PURE}"));
    project.write("repo/v", "1");
    project.commit("repo", "2026-06-01T00:00:00Z", "One");
    project.sh("git init -q; nightwheel init --github; actionlint; sed 's|^url.*|url = \"public\"|' publish.toml >one.toml; nightwheel --config one.toml publish || true");
    let workflow = project.read(".github/workflows/nightly.yml");
    let steps: Vec<_> = workflow
        .lines()
        .filter_map(|line| line.trim().strip_prefix("run: "))
        .filter(|line| line.contains("nightwheel "))
        .collect();
    let on_own_machine = |name: &str, variables: &str, step: &str| {
        project.try_sh(&format!("mkdir {name}; cp -r publish.toml recipes {name}; cd {name}; export GITHUB_ACTIONS=true GITHUB_OUTPUT=../output GITHUB_STEP_SUMMARY=../summary {variables}; {step}"))
    };
    on_own_machine("plan", "NIGHTLY_DATE=", steps[0]).exits(0);
    project.sh("echo 2 >repo/v; git -C repo commit -qam Two");
    let matrix: Value =
        serde_json::from_str(project.read("output").strip_prefix("matrix=").unwrap()).unwrap();
    let cells = &matrix["include"].as_array().unwrap()[..3];
    std::thread::scope(|scope| {
        for (at, cell) in cells.iter().enumerate() {
            let (variables, step) = (
                format!(
                    "JOB={} NIGHTLY_DATE={} COMMITS={} LABELS={}",
                    cell["id"], cell["date"], cell["commits"], cell["labels"]
                ),
                steps[1],
            );
            scope.spawn(move || {
                on_own_machine(&format!("job{at}"), &variables, step).exits(i32::from(at == 2))
            });
        }
    });
    on_own_machine("close", "", steps[2])
        .exits(1)
        .says("-lost::it never reported")
        .says("::error title=p-linux-x86_64-bad::");
    assert!(
        project
            .read("summary")
            .contains("| p-linux-x86_64-bad | failed |")
    );
    project.sh(&format!("nightwheel publish --job '*lost'; diff <(curl -sf {}/nights/{}/SHA256SUMS | sort) <(sort public/nights/*/SHA256SUMS)", minio.url(), cells[0]["date"]));
}
