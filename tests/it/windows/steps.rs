//! How steps run on Windows: `cmd`, Git's Bash, MSVC's environment, and the end of their processes.

use crate::support::{Project, eventually};

const NIGHT: &str = "2026-06-20";

/// Publishes a job for each of `steps`, and returns the project. Each job is named after its index.
fn publish_steps(steps: &[&str], script: &str) -> Project {
    let mut project = Project::new("");
    for (index, step) in steps.iter().enumerate() {
        project = project.recipe(
            &format!("p{index}"),
            &format!("matrix.platform = 'any'\nbuild.run = '''\n{step}'''"),
        );
    }
    project.wine_sh(
        1,
        &format!("mkdir bin; {script}; wine nightwheel publish --date {NIGHT}"),
    );
    project
}

fn log(project: &Project, job: &str) -> String {
    let log = project.nw(0, &format!("logs {job}")).out;
    // The log repeats each step before it runs, and there `echo` stands before every word that is looked for.
    Vec::from_iter(log.lines().filter(|line| !line.contains("echo"))).join("\n")
}

#[test]
fn wine_a_cmd_step_ends_at_its_first_failing_line() {
    need!("wine", ".tools/windows/nightwheel.exe");
    // Wine's `call` turns every failure's code into 1, so the codes are not compared.
    let cases = [
        ("cmd /c exit 3\necho AFTER", false),
        ("cmd /c exit -5\necho AFTER", false),
        ("if 1==1 (\ncmd /c exit 4\necho AFTER\n)\necho AFTER", false),
        ("no-such-program\necho AFTER", false),
        ("bad.bat\necho AFTER", false),
        ("good\necho AFTER", false),
        ("good\necho AFTER\nexit /b 0", false),
        (
            "cmd /c exit 3\necho AFTER\nif errorlevel 1 exit /b 1",
            false,
        ),
        ("cmd /c exit 3 || cmd /c exit 4\necho AFTER", false),
        ("set X=AF\necho %X%TER\nif 1==1 exit /b 0\nbad.bat", true),
        ("good.bat\necho AFTER", true),
        (
            "cmd /c exit 1\nif errorlevel 8 exit /b 1\nset X=AF\necho %X%TER",
            true,
        ),
        ("set X=AF\necho %X%TER", true),
        ("bad.bat 2>&1 | cmd /c exit 0", false),
        ("if 1==1 bad.bat | cmd /c exit 0\necho AFTER", false),
        ("set X=AF\ncmd /c echo %X%TER | find \"TER\"", true),
    ];
    let batch_files = r"printf 'exit /b 7\r\n' >bin/bad.bat; printf 'rem\r\n' >bin/good.bat";
    let project = publish_steps(&cases.map(|(step, _)| step), batch_files);
    for (index, (step, succeeds)) in cases.into_iter().enumerate() {
        let id = format!("p{index}-any");
        let log = log(&project, &id);
        assert_eq!(log.contains("AFTER"), succeeds, "{step}\n{log}");
        assert_eq!(
            project.job(NIGHT, &id)["outcome"] == "ok",
            succeeds,
            "{step}\n{log}"
        );
    }
    assert!(log(&project, "p5-any").contains("Put `call` before"));
}

/// A program that prints its own path and its arguments, and then what a build would see.
const STAND_IN: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    printf("%s\n", _pgmptr);
    for (int index = 1; index < count; index++) printf("%s ", words[index]);
    printf("\nplatform %s, compiler %s\n", getenv("PLATFORM"), getenv("COMPILER"));
}
"#;

#[test]
fn wine_bash_is_the_one_beside_git_and_not_the_launcher_of_wsl() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::new("").recipe(
        "p",
        "build = { shell = 'bash', run = 'true', env.LOCALAPPDATA = 'Z:ROOT' }",
    );
    project.write("stand-in.c", STAND_IN);
    let script = r#"
        mkdir -p Microsoft/WindowsApps 'My Git/cmd' 'My Git/bin'
        x86_64-w64-mingw32-gcc stand-in.c -o 'My Git/bin/bash.exe'
        cp 'My Git/bin/bash.exe' 'My Git/cmd/git.exe'
        cp 'My Git/bin/bash.exe' Microsoft/WindowsApps
        sed -i '/LOCALAPPDATA/s|/|\\|g' recipes/p/recipe.toml
        WINEPATH=$(echo "Z:$PWD/Microsoft/WindowsApps;Z:$PWD/My Git/cmd;" | tr / '\\')$WINEPATH wine nightwheel publish
    "#;
    project.wine_sh(0, script);
    let log = log(&project, "p-windows-x86_64");
    assert!(
        log.contains("My Git") && log.contains("-e -o pipefail ../steps/build-1.sh"),
        "{log}"
    );
}

#[test]
fn wine_msvc_gives_steps_its_environment_and_leaves_the_platform() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let recipe = r#"
        msvc = "14.29"
        matrix.platform = ["windows-x86_64", "windows-arm64", "any"]
        build.run = ["show", "type ..\\Directory.Build.rsp", "echo server %_MSPDBSRV_ENDPOINT_%"]
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("stand-in.c", STAND_IN);
    project.sh("mkdir bin; x86_64-w64-mingw32-gcc stand-in.c -o bin/show.exe");
    project
        .nw_exe(1, "publish --job '*x86_64'")
        .warns("MSVC 14.29 for amd64 was not found");

    // These stand in for Visual Studio. Its script sets `Platform` too.
    let folder = project
        .root
        .join("VS (x86)")
        .display()
        .to_string()
        .replace('/', "\\");
    project.write("bin/vswhere.bat", format!("@echo Z:{folder}\r\n"));
    project.write(
        "VS (x86)/VC/Auxiliary/Build/vcvarsall.bat",
        "set COMPILER=%*\r\nset Platform=x64\r\n",
    );
    project.nw_exe(0, "publish");
    for (job, seen, for_msbuild) in [
        (
            "p-windows-x86_64",
            "windows-x86_64, compiler amd64 -vcvars_ver=14.29",
            "x64",
        ),
        (
            "p-windows-arm64",
            "windows-arm64, compiler amd64_arm64 -vcvars_ver=14.29",
            "ARM64",
        ),
        ("p-any", "any, compiler (null)", ""),
    ] {
        let log = log(&project, job);
        let expected = [
            format!("platform {seen}"),
            format!("-property:Platform={for_msbuild}\n"),
            format!("server nightwheel-{job}-"),
        ];
        assert!(expected.iter().all(|text| log.contains(text)), "{log}");
    }
}

/// The build starts a grandchild that waits until it is killed. A later build does nothing.
fn project_with_long_build(timeout: &str) -> Project {
    let recipe = format!(
        r#"
        build.run = 'if not exist "%RECIPE_DIR%\..\..\started" python "%RECIPE_DIR%\parent.py"'
        build.timeout = "{timeout}"
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    let root = project.root.display();
    project.write(
        "recipes/p/parent.py",
        format!("import subprocess, sys\nsubprocess.run([sys.executable, 'Z:{root}/child.py'])"),
    );
    project.write(
        "child.py",
        format!("import time\nopen('Z:{root}/started', 'w').close()\ntime.sleep(600)"),
    );
    project
}

fn grandchild_runs(project: &Project) -> bool {
    // The brackets keep this very command from matching.
    project.try_sh(r#"pgrep -f "$PWD/[c]hild.py""#).code == 0
}

#[test]
fn wine_a_timeout_ends_every_process_of_the_step() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = project_with_long_build("10s");
    project.nw_exe(1, "publish").warns("timed out after 10s");
    assert!(project.exists("started"));
    eventually("the grandchild ends", || !grandchild_runs(&project));
}

#[test]
fn wine_a_killed_nightwheel_leaves_no_process_and_the_next_run_finishes_the_night() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = project_with_long_build("1h");
    let coordinator = project.spawn_in_wine("nightwheel publish");
    eventually("the build starts", || project.exists("started"));
    assert!(grandchild_runs(&project));
    coordinator.kill();
    eventually("the grandchild ends", || !grandchild_runs(&project));
    project.nw_exe(0, "publish").prints("1 of 1 jobs succeeded");
}
