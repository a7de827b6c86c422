//! The definitions in scripts/deploy, and what a service needs from a night.

use crate::support::Project;

#[test]
fn tools_systemd_accepts_the_units() {
    need!("systemd-analyze");
    let output = Project::empty().sh(r#"
        cp $REPO/scripts/deploy/*.{service,timer} .
        sed -i "s|/usr/local/bin/nightwheel|$(which nightwheel)|" *.service
        systemd-analyze verify ./nightwheel*
    "#);
    assert_eq!(output.err, "");
}

#[test]
fn tools_systemd_finds_nothing_in_the_units_that_stops_ssh_podman_or_a_gpu() {
    need!("systemd-analyze");
    for unit in ["nightwheel.service", "nightwheel-publish.service"] {
        let analysis = format!(
            "systemd-analyze security --offline=true --json=short $REPO/scripts/deploy/{unit}"
        );
        let settings = Project::empty().sh(&analysis).json();
        // Each of these hides the home folder or a device, or implies `NoNewPrivileges`.
        for name in [
            "NoNewPrivileges=",
            "ProtectHome=",
            "ProtectClock=",
            "PrivateDevices=",
            "ProtectControlGroups=",
            "ProtectKernelTunables=",
            "ProtectKernelModules=",
            "ProtectKernelLogs=",
            "LockPersonality=",
            "RestrictRealtime=",
            "RestrictSUIDSGID=",
            "CapabilityBoundingSet=~CAP_SET(UID|GID|PCAP)",
        ] {
            let setting = settings
                .as_array()
                .unwrap()
                .iter()
                .find(|setting| setting["name"] == name);
            assert_eq!(setting.unwrap()["set"], false, "{unit}: {name}");
        }
    }
}

/// Prints the arguments that launchd and Task Scheduler would give to nightwheel, after the config's path.
const READ_DEFINITIONS: &str = r#"
import os, plistlib, xml.etree.ElementTree as tree
folder = os.environ["REPO"] + "/scripts/deploy/"
print(*plistlib.load(open(folder + "nightwheel.plist", "rb"))["ProgramArguments"][3:])
arguments = tree.parse(folder + "nightwheel-task.xml").findtext(".//{*}Exec/{*}Arguments")
print(arguments.split("publish.toml ")[1].split(" >")[0])
"#;

#[test]
fn the_launchd_and_task_scheduler_definitions_parse_and_name_real_commands() {
    let project = Project::empty();
    project.write("read.py", READ_DEFINITIONS);
    let commands = project.sh("python3 read.py").out;
    assert_eq!(commands.lines().count(), 2);
    for command in commands.lines() {
        project.nw(0, &format!("{command} --help"));
    }
}

#[test]
fn a_compiler_that_is_killed_fails_only_its_job() {
    let recipe = r#"
        matrix.variant = ["cpu", "huge"]
        build.run = '[ $VARIANT != huge ] || kill -s KILL $$'
    "#;
    let project = Project::new("").recipe("p", recipe);
    project
        .nw(1, "publish")
        .warns("was killed by a signal")
        .prints("1 of 2 jobs succeeded");
}
