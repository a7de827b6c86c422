//! Publishing, maintaining and reading a channel from Windows.

use crate::support::minio::Minio;
use crate::support::wheels::{Member, zip};
use crate::support::{PURE_WHEEL, Project, eventually};

#[test]
fn wine_the_quick_start_ends_with_a_wheel_that_a_windows_python_imports() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let script = r#"
        mkdir 'é & (co)' && cd 'é & (co)'
        wine nightwheel init --name demo
        wine nightwheel check
        wine nightwheel publish
        wine nightwheel verify --deep
        wine python -m venv .venv
        wine .venv/Scripts/python.exe -m pip install --index-url public/simple demo
        wine .venv/Scripts/python.exe -c 'import demo, sys; print(demo.greeting(), "on", sys.platform)'
    "#;
    Project::empty()
        .wine_sh(0, script)
        .prints("1 passed")
        .prints("Hello from a nightly on win32");
}

#[test]
fn wine_init_writes_a_python_that_windows_has() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::empty();
    project.write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'");
    project.nw_exe(0, "init --name p");
    let recipe = project.read("recipes/p/recipe.toml");
    assert!(
        recipe.contains("\"python -m pip wheel") && recipe.contains("windows-x86_64"),
        "{recipe}"
    );
}

/// Uploads three nights, prunes two, and reads the last one back.
fn assert_life_of_a_channel(project: &Project) {
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.sh("mkdir -p sdk-1/lib; echo z >sdk-1/lib/z.1.2; ln -s z.1.2 sdk-1/lib/z.1; ln -s z.1 sdk-1/lib/z; ln -s lib sdk-1/lib64");
    project.sh("tar -czf sdk-1.0.tar.gz sdk-1");
    let script = r#"
        for day in 1 2 3; do wine nightwheel upload --date 2026-06-0$day p-1-*.whl sdk-1.0.tar.gz; done
        printf '\n[retention]\nnights = 1\ngrace = "0s"\n' >>publish.toml
        wine nightwheel prune
        wine nightwheel verify --deep
        wine nightwheel download sdk --archive --extract --out got
    "#;
    project
        .wine_sh(0, script)
        .prints("14 objects past their grace period")
        .prints("1 nights, 2 files");
    // Symlinks have become copies.
    assert_eq!(project.sh("cat got/*/lib64/z; find got -type l").out, "z\n");
    project.nw(0, "verify --deep").prints("1 nights, 2 files");
}

#[test]
fn wine_a_folder_is_uploaded_to_pruned_verified_and_downloaded_from() {
    need!("wine", ".tools/windows/nightwheel.exe");
    assert_life_of_a_channel(&Project::new(""));
}

#[test]
fn wine_a_bucket_is_uploaded_to_pruned_verified_and_downloaded_from() {
    need!("wine", ".tools/windows/nightwheel.exe", "minio", "curl");
    let minio = Minio::start();
    assert_life_of_a_channel(&Project::on_s3(minio.port, ""));
}

#[test]
fn wine_racing_publishers_lose_no_file() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::new("");
    for index in 1..=6 {
        project.wheel(&format!("p{index}-1-py3-none-any.whl"), "", "");
    }
    let script = r"
        for index in 1 2 3 4 5 6; do wine nightwheel upload p$index-*.whl & uploads+=($!); done
        for upload in ${uploads[@]}; do wait $upload; done
    ";
    project.wine_sh(0, script);
    project.nw_exe(0, "verify --deep").prints("6 files");
}

/// Keeps the ledger open, as Python does it: without letting others replace it. Closes it once a draft has waited a while.
const HOLD_LEDGER: &str = r#"
import glob, time
with open("public/ledger.json"):
    open("held", "w").close()
    seen = set()
    while not seen & (drafts := set(glob.glob("public/.nightwheel/draft-*"))):
        seen = drafts
        time.sleep(1)
open("released", "w").close()
"#;

#[test]
fn wine_a_file_that_another_program_has_open_is_replaced_once_that_lets_go() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw_exe(0, "upload --date 2026-06-01 p-1-*");
    project.write("hold.py", HOLD_LEDGER);
    let _holder = project.spawn_in_wine("python hold.py");
    eventually("the ledger is open", || project.exists("held"));
    project.nw_exe(0, "upload --date 2026-06-02 p-1-*");
    assert!(project.exists("released"));
    project.nw(0, "verify").prints("2 nights");
}

/// Keeps a folder open for a few seconds and shares it with nobody, as a run that tries to remove it does for an instant.
const HOLD_FOLDER: &str = r#"
import _winapi, time
BACKUP_SEMANTICS = 0x02000000
_winapi.CreateFile("public/files", _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, BACKUP_SEMANTICS, 0)
open("held", "w").close()
time.sleep(4)
"#;

#[test]
fn wine_a_folder_that_another_program_has_open_is_listed_once_that_lets_go() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload p-1-*");
    project.write("hold.py", HOLD_FOLDER);
    let _holder = project.spawn_in_wine("python hold.py");
    eventually("the folder is open", || project.exists("held"));
    project.nw_exe(0, "prune");
}

#[test]
fn wine_names_that_windows_cannot_have_are_refused_and_not_lost() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let project = Project::new("");
    project.wheel("aux-1-py3-none-any.whl", "", "");
    project
        .nw_exe(2, "upload aux-1-*")
        .warns("Windows reserves the name `aux`");
    project.write("sdk-1.0.zip", zip(&[Member::new("sdk/include/con.h", "")]));
    project.nw(0, "upload sdk-1.0.zip");
    project
        .wine_sh(
            1,
            "wine nightwheel download sdk --archive --extract || exit 1",
        )
        .warns("Windows reserves the name `con.h`");
}

#[test]
fn wine_an_unchanged_night_is_reused_under_the_version_that_a_command_prints() {
    need!("wine", ".tools/windows/nightwheel.exe");
    let recipe = format!(
        r#"
        version = {{ command = 'python -c "print(6 * 7)"' }}
        source.path = "../../repo"
        build.run = "mkdir out && copy v out"
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    project.write("repo/v", "1");
    project.nw_exe(0, "publish --date 2026-06-01..2026-06-02");
    project
        .sh("ls public/files/*/*/*.whl")
        .prints("pkg-42.dev20260602-");
    project
        .nw(0, "logs p-windows-x86_64")
        .prints("nothing to build");
}
