//! The local, ssh and Slurm runners, against a real sshd and a real Slurm cluster.

use crate::support::web::{free_port, wait_for_port};
use crate::support::{PURE_WHEEL, Process, Project, eventually, is_alive, kill_processes_in};

/// Writes the config of `scripts/cluster` into a new folder. Returns that, and the port of sshd.
fn configure_cluster() -> (Project, u16) {
    let folder = Project::empty();
    let [ssh, controller, n1, n2] = [(); 4].map(|()| free_port());
    folder.sh(&format!(
        "$REPO/scripts/cluster configure {ssh} {controller} {n1} {n2}"
    ));
    (folder, ssh)
}

struct SshHost {
    _server: Process,
    folder: Project,
}

impl SshHost {
    fn start() -> Self {
        let (folder, port) = configure_cluster();
        let server = folder.spawn("$REPO/scripts/cluster sshd");
        wait_for_port(port);
        Self {
            _server: server,
            folder,
        }
    }

    /// Returns a `[[runner]]` table for this host. Its work folder has a name that needs quoting.
    fn runner(&self, shell: &str) -> String {
        let root = self.folder.root.display();
        format!(
            r#"
            [[runner]]
            kind = "ssh"
            host = "builder"
            slots = 2
            shell = "{shell}"
            dir = "{root}/it's here"
            args = ["-F", "{root}/ssh_config"]
            "#
        )
    }
}

struct SlurmCluster {
    _controller: Process,
    /// The nodes `n1` and `n2`.
    nodes: Vec<Process>,
    folder: Project,
}

impl SlurmCluster {
    fn start() -> Self {
        let (folder, _) = configure_cluster();
        let start = |server: &str| folder.spawn(&format!("$REPO/scripts/cluster {server}"));
        let controller = start("controller");
        let nodes = vec![start("node n1"), start("node n2")];
        eventually("both nodes are idle", || {
            let states = folder.try_sh("SLURM_CONF=$PWD/slurm.conf sinfo -h -o '%D %T'");
            states.out.trim() == "2 idle"
        });
        Self {
            _controller: controller,
            nodes,
            folder,
        }
    }

    /// Returns the command that runs nightwheel with access to this cluster.
    fn nightwheel(&self) -> String {
        let root = self.folder.root.display();
        format!("env SLURM_CONF={root}/slurm.conf nightwheel")
    }
}

impl Drop for SlurmCluster {
    fn drop(&mut self) {
        self.nodes.clear();
        // A job's `slurmstepd` outlives its node, and keeps trying to report to the controller.
        kill_processes_in(&self.folder.root);
    }
}

/// One job succeeds, one fails, and one times out.
const CONTRACT_RECIPE: &str = r#"
version = "1"
matrix.platform = "any"
matrix.variant = ["cpu", "bad", "slow"]

[build]
env.V = "a 'b' $c\né"
run = [
    'test -z "${AWS_SECRET_ACCESS_KEY:-}"; echo printed $VARIANT',
    'test $VARIANT != bad || exit 255',
    'test $VARIANT != slow || { sleep 600 & echo $! >ROOT/pid; wait; }',
    '''
    mkdir out
    printf %s "$V" >out/v
    cp "$RECIPE_DIR/beside" out
    ln -s v out/link
    touch "$CACHE_DIR/kept"
    ''',
]

[[wheel]]
name = "pkg"
dir = "out"

[[archive]]
dir = "out"

[[test]]
run = 'ls "$ARTIFACTS_DIR"/*.whl out/v'

[[override]]
when.variant = "slow"
build.timeout = "6s"
"#;

/// Checks what every runner must do. `nightwheel` is the command that starts the binary.
fn assert_runner_contract(runner_config: &str, runner_name: &str, nightwheel: &str) {
    let project = Project::new(runner_config).recipe("p", CONTRACT_RECIPE);
    project.write("recipes/p/beside", "x");
    project.sh(&format!("{nightwheel} check"));
    project
        .try_sh(&format!("{nightwheel} publish --date 2026-06-20"))
        .exits(1)
        .warns("`test $VARIANT != bad || exit 255` exited with code 255")
        .warns("| printed bad")
        .warns("timed out")
        .prints("1 of 3");
    let value = project.sh(r"
        tar -xf public/latest/*.gz
        test -L p-1*/link
        test -e p-1*/beside
        cat p-1*/v
    ");
    assert_eq!(value.out, "a 'b' $c\né");
    eventually("the timed-out build ends", || {
        !is_alive(&project.read("pid"))
    });

    let job = project.job("2026-06-20", "p-any-cpu");
    let stages = job["attempts"][0]["stages"].as_array().unwrap();
    let on_runner = stages
        .iter()
        .filter(|stage| stage["stage"] == "build" || stage["stage"] == "test")
        .filter(|stage| stage["runner"] == runner_name && stage["waited"].is_f64());
    assert_eq!(on_runner.count(), 2);
}

#[test]
fn slow_the_local_runner_meets_the_contract() {
    // It waits for a timeout.
    assert_runner_contract("", "local", "nightwheel");
}

#[test]
fn tools_an_ssh_host_meets_the_contract_with_sh_and_with_powershell() {
    need!("sshd", "pwsh");
    let host = SshHost::start();
    for shell in ["sh", "pwsh"] {
        assert_runner_contract(&host.runner(shell), "ssh", "nightwheel");
    }
    assert_eq!(host.folder.sh(r#"ls "it's here""#).out, "cache\n");
}

/// The first build writes `pid` and waits for the file `go`. Later builds succeed at once.
const WAITING_RECIPE: &str = r#"
version = "1"
matrix.platform = "any"

[build]
retry_delay = "0s"
run = '''
    echo ${SLURMD_NODENAME:-} >>ROOT/builds
    if [ ! -e ROOT/pid ]; then
        (until [ -e ROOT/go ]; do sleep .2; done) &
        echo $! >ROOT/pid
        wait
    fi
    mkdir out
    touch out/a
'''

[[wheel]]
name = "pkg"
dir = "out"
"#;

/// Starts `publish` for a [`WAITING_RECIPE`], and waits until the build runs.
fn start_waiting_build(project: &Project, nightwheel: &str) -> Process {
    let publisher = project.spawn(&format!("{nightwheel} -v publish"));
    eventually("the build starts", || project.count_lines("pid") == 1);
    publisher
}

/// An ssh `ProxyCommand` that writes down its process id, so that the test can cut the connection.
const RELAY: &str = r#"
import os, select, socket, sys

port, pid_file = sys.argv[1:]
open(pid_file, "w").write(str(os.getpid()))
server = socket.create_connection(("127.0.0.1", int(port)))
while True:
    for source in select.select([0, server.fileno()], [], [])[0]:
        data = os.read(source, 65536)
        if not data:
            sys.exit()
        if source == 0:
            server.sendall(data)
        else:
            os.write(1, data)
"#;

#[test]
fn tools_a_cut_ssh_connection_is_retried_and_leaves_no_process() {
    need!("sshd");
    let host = SshHost::start();
    host.folder.write("relay.py", RELAY);
    host.folder
        .sh("echo ProxyCommand python3 $PWD/relay.py %p $PWD/relay.pid >>ssh_config");
    let project = Project::new(&host.runner("sh")).recipe("p", WAITING_RECIPE);
    let mut publisher = start_waiting_build(&project, "nightwheel");
    host.folder.sh("kill -9 $(cat relay.pid)");

    assert_eq!(publisher.wait(), Some(0), "{}", project.read("log"));
    assert_eq!(project.count_lines("builds"), 2);
    eventually("the first build ends", || !is_alive(&project.read("pid")));
}

#[test]
fn tools_an_unknown_host_key_or_a_platform_with_no_runner_fails_only_its_job() {
    need!("sshd");
    let host = SshHost::start();
    host.folder.write("known_hosts", "");
    // nightwheel must check the key even so.
    host.folder.append("ssh_config", "StrictHostKeyChecking no");
    let ssh_runner = host.runner("sh");
    let runners = format!(
        r#"
        {ssh_runner}
        platforms = "linux-*"

        [[runner]]
        kind = "local"
        platforms = "any"
        "#
    );
    let recipe = r#"
        matrix.platform = ["any", "linux-x86_64", "macos-arm64"]
        build.run = "true"
    "#;
    let project = Project::new(&runners).recipe("p", recipe);
    project.nw(1, "check").warns("`p-macos-arm64` will fail");
    project
        .nw(0, "plan")
        .prints("no runner builds for macos-arm64");
    project
        .nw(1, "publish")
        .warns("Host key verification failed")
        .prints("1 of 3");
}

/// Returns a project whose build on `host` deletes `out/stale`, and makes `out/built`.
fn project_with_stale_file(host: &SshHost) -> Project {
    let recipe = r#"
        version = "1"
        build.run = "rm out/stale; touch out/built"

        [[archive]]
        dir = "out"
    "#;
    let project = Project::new(&host.runner("sh")).recipe("p", recipe);
    project.write("recipes/p/out/stale", "");
    project
}

#[test]
fn tools_only_what_an_ssh_host_sends_back_is_published() {
    need!("sshd");
    let host = SshHost::start();
    let project = project_with_stale_file(&host);
    project.nw(0, "publish");
    let members = project.sh("tar -tf public/latest/*.gz").prints("built");
    assert!(!members.out.contains("stale"), "{members}");
}

/// An `ssh` whose remote commands find only the programs in `ROOT/bin`.
const SSH_WITH_FEW_PROGRAMS: &str = r#"#!/bin/bash
exec ROOT/real-ssh "${@:1:$#-1}" "PATH=ROOT/bin; ${!#}"
"#;

#[test]
fn tools_an_ssh_host_that_cannot_hash_its_output_fails_the_job() {
    need!("sshd");
    let host = SshHost::start();
    let project = project_with_stale_file(&host);
    let root = project.root.to_str().unwrap();
    project.write("wrapper/ssh", SSH_WITH_FEW_PROGRAMS.replace("ROOT", root));
    // These are all that the manual asks of a host, except for the programs that hash.
    project.sh(r"
        chmod +x wrapper/ssh
        ln -s $(which ssh) real-ssh
        mkdir bin
        ln -s $(which bash sh tar gzip mkdir rm chmod cat touch sleep find env od tr) bin
    ");
    let run = |command| project.try_sh(&format!("PATH=$PWD/wrapper:$PATH nightwheel {command}"));
    run("check").exits(1).warns("neither sha256sum nor shasum");
    run("publish")
        .exits(1)
        .warns("neither sha256sum nor shasum");
    project.sh("ln -s $(which false) bin/sha256sum");
    run("publish --force").exits(1).warns("gave no sha256");
}

/// An `ssh` whose server, like Tailscale's, runs the command in a process group that holds other processes.
const SSH_WITH_SHARED_GROUP: &str = r#"#!/bin/bash
exec ROOT/real-ssh "${@:1:$#-1}" "${!#}; code=\$?; echo >>ROOT/survived; exit \$code"
"#;

#[test]
fn tools_a_task_kills_only_its_own_processes_and_gets_the_variables_that_are_passed() {
    need!("sshd");
    let host = SshHost::start();
    let runner = format!("{}\npass_env = 'PASSED'", host.runner("sh"));
    let project = Project::new(&runner).recipe(
        "p",
        "build.run = 'rm ROOT/survived; echo $PASSED ${OTHER:-none} >ROOT/seen'",
    );
    project.write(
        "wrapper/ssh",
        SSH_WITH_SHARED_GROUP.replace("ROOT", project.root.to_str().unwrap()),
    );
    project.sh("chmod +x wrapper/ssh; ln -s $(which ssh) real-ssh; PATH=$PWD/wrapper:$PATH PASSED=yes OTHER=no nightwheel publish");
    assert_eq!(project.read("seen"), "yes none\n");
    // Each connection has survived: those of the build, of the probe for its tools, and of removing their folders.
    assert_eq!(project.count_lines("survived"), 8);
}

#[test]
fn tools_a_preview_on_an_ssh_host_gets_no_secret_and_none_of_the_nightlys_caches() {
    need!("sshd");
    let host = SshHost::start();
    let runner = format!("{}\npass_env = ['JOBS', 'MY_TOKEN']", host.runner("sh"));
    let step = r#"
        build.cache = false
        build.run = 'printf "%s\n" "$JOBS ${MY_TOKEN:-none}" "$CACHE_DIR" "$HOME" >ROOT/seen'
    "#;
    let project = Project::new(&runner).recipe("p", step);
    let [nightly, preview] = ["", "--track pr-7 --expires 1d"].map(|options| {
        project.sh(&format!(
            "JOBS=4 MY_TOKEN=tok-0123456789 nightwheel publish {options}"
        ));
        Vec::from_iter(project.read("seen").lines().map(str::to_owned))
    });
    assert_eq!([&nightly[0], &preview[0]], ["4 tok-0123456789", "4 none"]);
    assert_ne!(nightly[1], preview[1]);
    assert_ne!(nightly[2], preview[2]);
}

#[test]
fn tools_an_ssh_host_uses_the_container_engine_that_it_has_itself() {
    need!("sshd", "podman");
    let host = SshHost::start();
    let project = Project::new(&host.runner("sh"))
        .recipe("p", "build = { container = 'image', run = 'true' }");
    let root = project.root.to_str().unwrap();
    project.write("wrapper/ssh", SSH_WITH_FEW_PROGRAMS.replace("ROOT", root));
    project.sh("chmod +x wrapper/ssh; ln -s $(which ssh) real-ssh; mkdir bin");
    project
        .sh("ln -s $(which bash sh tar gzip mkdir rm chmod cat sleep find head id sha256sum env od tr) bin");
    let publish = "PATH=$PWD/wrapper:$PATH nightwheel publish";
    project
        .try_sh(publish)
        .exits(1)
        .warns("this machine has no `docker`");
    project.write("bin/docker", format!("#!/bin/sh\necho $1 >>{root}/docker"));
    project.sh(&format!("chmod +x bin/docker; {publish}"));
    // One container runs the build, and another asks for the versions of its tools and for its image.
    assert_eq!(project.read("docker"), "run\nrun\nimage\n");
}

#[test]
fn tools_a_slurm_job_fits_its_partitions_time_limit_or_fails_with_the_reason() {
    need!("slurmctld", "slurmd");
    let cluster = SlurmCluster::start();
    cluster
        .folder
        .sh("SLURM_CONF=$PWD/slurm.conf scontrol update PartitionName=main MaxTime=30 MaxNodes=1");
    let project = Project::new(SLURM_RUNNER)
        .recipe("long", "build.run = 'true'")
        .recipe(
            "wide",
            "build = { run = 'true', timeout = '1m', resources.nodes = 2 }",
        );
    let output = project.try_sh(&format!("{} publish", cluster.nightwheel()));
    output
        .exits(1)
        .prints("1 of 2")
        .warns("can never start in the partition `main`, for the reason PartitionNodeLimit");
    project
        .nw(0, "logs long-linux-x86_64")
        .prints("the partition allows only 30:00");
}

/// Stands in for Slurm's commands on a site with several clusters. Only the cluster `gpu` knows the job.
const OTHER_CLUSTER: &str = r#"#!/bin/sh
case $(basename "$0")/$* in
    sbatch/*) echo >>ROOT/submitted; echo '7;gpu' ;;
    squeue/--clusters=gpu\ *) printf 'CLUSTER: gpu\n7 COMPLETED main None\n' ;;
esac
"#;

#[test]
fn a_slurm_job_is_followed_on_the_cluster_that_took_it() {
    let project = Project::new(&format!("{SLURM_RUNNER}args = ['--clusters=cpu,gpu']"))
        .recipe("p", "build.run = 'true'");
    project.write(
        "bin/sbatch",
        OTHER_CLUSTER.replace("ROOT", project.root.to_str().unwrap()),
    );
    project.sh("chmod +x bin/sbatch; ln bin/sbatch bin/squeue; ln bin/sbatch bin/scancel; PATH=$PWD/bin:$PATH nightwheel publish");
    // One is the build, and the other asks for its tools.
    assert_eq!(project.count_lines("submitted"), 2);
}

#[test]
fn tools_slurm_meets_the_contract() {
    need!("slurmctld", "slurmd");
    let cluster = SlurmCluster::start();
    let runner = r#"
        [[runner]]
        kind = "slurm"
        partition = "main"
    "#;
    assert_runner_contract(runner, "slurm", &cluster.nightwheel());
}

#[test]
fn tools_a_local_build_is_staged_while_its_suite_runs_on_two_slurm_nodes() {
    need!("slurmctld", "slurmd");
    let cluster = SlurmCluster::start();
    let runners = r#"
        [[runner]]
        kind = "local"

        [[runner]]
        kind = "slurm"
        labels = "gpu"
    "#;
    let recipe = format!(
        r#"
        version = "1"
        build.run = "test -z $SLURM_JOB_ID; mkdir out; touch out/a"
        {PURE_WHEEL}
        [[test]]
        labels = "gpu"
        resources = {{ nodes = 2, cpus = 2, memory = "100 MiB" }}
        run = '''
            ls ROOT/.nightwheel/unpublished/staging/*
            test ! -e ROOT/public/simple/pkg
            echo $SLURMD_NODENAME $MASTER_ADDR $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE >>ROOT/nodes
        '''
        "#
    );
    let project = Project::new(runners).recipe("p", &recipe);
    project.sh(&format!("{} publish", cluster.nightwheel()));
    assert!(project.exists("public/simple/pkg"));
    insta::assert_snapshot!(project.sh("sort nodes").out, @r"
    n1 n1 2 100
    n2 n1 2 100
    ");

    assert!(!project.exists("public/staging"));
    let staged = project.sh("find .nightwheel -path '*/staging/*' -type f");
    assert_eq!(staged.out, "");
}

const SLURM_RUNNER: &str = r#"
[[runner]]
kind = "slurm"
"#;

#[test]
fn tools_a_slurm_job_is_found_again_after_nightwheel_is_killed() {
    need!("slurmctld", "slurmd");
    let cluster = SlurmCluster::start();
    let project = Project::new(SLURM_RUNNER).recipe("p", WAITING_RECIPE);
    start_waiting_build(&project, &cluster.nightwheel()).kill();

    // The job is found even though the config now prefers another runner.
    let with_local_first = format!(
        r#"
        [[runner]]
        kind = "local"
        {SLURM_RUNNER}
        "#
    );
    project.replace("publish.toml", SLURM_RUNNER, &with_local_first);
    let mut publisher = project.spawn(&format!("{} -v publish", cluster.nightwheel()));
    eventually("the job is found again", || {
        project.read("log").matches("Slurm job").count() == 2
    });
    project.write("go", "");
    assert_eq!(publisher.wait(), Some(0), "{}", project.read("log"));
    assert_eq!(project.count_lines("builds"), 1);
}

#[test]
fn tools_a_build_on_a_lost_slurm_node_runs_again_on_another() {
    need!("slurmctld", "slurmd");
    let mut cluster = SlurmCluster::start();
    let project = Project::new(SLURM_RUNNER).recipe("p", WAITING_RECIPE);
    let mut publisher = start_waiting_build(&project, &cluster.nightwheel());
    let busy_node = usize::from(project.read("builds").trim() == "n2");
    cluster.nodes.remove(busy_node).kill();

    let code = publisher.wait();
    project.write("go", "");
    eventually("the lost node's build ends", || {
        !is_alive(&project.read("pid"))
    });
    let log = project.read("log");
    assert_eq!(code, Some(0), "{log}");
    assert!(log.contains("NODE_FAIL"), "{log}");
    assert_eq!(project.sh("sort builds | xargs").out, "n1 n2\n");
    project.nw(0, "verify").prints("1 files");
}

#[test]
fn tools_libraries_are_bundled_from_the_ssh_host_that_built_the_job() {
    need!("sshd", "cc");
    let recipe = r#"
        version = "1"

        [build]
        run = '''
        mkdir o deps
        echo 'int a() { return 42; }' | cc -xc -fPIC -shared - -o deps/liba.so -Wl,-soname,liba.so
        echo 'int a(); int m() { return a(); }' | cc -xc -fPIC -shared - -xnone deps/liba.so -o o/m.so -Wl,-rpath,'$ORIGIN/../deps'
        '''

        [[archive]]
        dir = "o"
        bundle = true
    "#;
    let host = SshHost::start();
    let project = Project::new(&host.runner("sh")).recipe("p", recipe);
    project.sh("nightwheel publish; tar --strip-components 1 -xf public/latest/*.gz");
    project
        .sh("python3 -c 'import ctypes; print(ctypes.CDLL(\"./m.so\").m())'")
        .prints("42");
    assert!(project.read("nightwheel.cdx.json").contains("it's here"));
}

#[test]
fn tools_a_value_that_only_the_ssh_host_has_is_hidden_too() {
    need!("sshd");
    let host = SshHost::start();
    let project = Project::new(&host.runner("sh")).recipe("p", "build.run = 'echo got $OF_HOST'");
    let wrapper =
        "#!/bin/bash\nexec \"$REAL_SSH\" \"${@:1:$#-1}\" \"export OF_HOST=hunter2hunter2; ${!#}\"";
    project.write("wrapper/ssh", wrapper);
    project.sh(
        "chmod +x wrapper/ssh; REAL_SSH=$(which ssh) PATH=$PWD/wrapper:$PATH nightwheel publish",
    );
    project.nw(0, "logs 'p-*'").prints("got ${OF_HOST}");
}
