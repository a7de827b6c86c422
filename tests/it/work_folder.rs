//! nightwheel deletes and overwrites only what it made.

use crate::support::Project;

const RECIPE: &str = r#"
version = "1"
matrix.platform = "any"
build.run = 'echo $NIGHTLY_DATE >>"$CACHE_DIR/nights"'
build.cache = false
[[archive]]
dir = "."
"#;

/// Files of the user's, named as much like nightwheel's own as a user's could be.
const THEIRS: [&str; 9] = [
    "tmp/notes",
    "tmp/.tmpAb12Cd/draft",
    "logs/2025/a.log",
    "logs/2025-01-01-train.log",
    "jobs/train.sbatch",
    "jobs/p-any/results",
    "built/2025-01-01-model",
    "mirrors/debian.git/HEAD",
    "fetch/data/lock",
];

fn with_work_dir(folder: &str) -> Project {
    let project = Project::empty().recipe("p", RECIPE);
    project.write(
        "publish.toml",
        format!("work_dir = '{folder}'\n[store]\nurl = 'public'"),
    );
    project
}

fn publish_beside_their_files(project: &Project, folder: &str) {
    THEIRS
        .iter()
        .for_each(|path| project.write(&format!("{folder}/{path}"), "theirs"));
    project.sh("find . -exec touch -h -d '40 days ago' {} +; nightwheel publish");
    for path in THEIRS {
        assert_eq!(
            project.read(&format!("{folder}/{path}")),
            "theirs",
            "{path}"
        );
    }
}

#[test]
fn a_folder_with_the_users_files_gets_a_work_folder_inside_it() {
    let project = with_work_dir(".");
    project.write(".gitignore", "target\n");
    publish_beside_their_files(&project, ".");
    assert_eq!(project.read(".gitignore"), "target\n");
    assert!(project.has(".nightwheel/cache/p/nights"));
}

#[test]
fn an_existing_work_folder_keeps_its_caches_and_loses_only_what_nightwheel_made() {
    let project = with_work_dir("work");
    project.nw(0, "publish --date yesterday");
    let digest = "ab".repeat(32);
    let ours = [
        ("jobs/old-any/key".to_owned(), digest.as_str()),
        ("logs/2025-01-01-old-any.log".to_owned(), ""),
        ("mirrors/0123456789ab.git/HEAD".to_owned(), ""),
        (format!("built/2025-01-01-{digest}/built.json"), ""),
        (format!("fetch/{digest}/lock"), ""),
    ];
    ours.iter()
        .for_each(|(path, text)| project.write(&format!("work/{path}"), text));
    project.sh("touch work/jobs/old-any.lock work/mirrors/0123456789ab.lock");
    publish_beside_their_files(&project, "work");
    assert!(
        ours.iter()
            .all(|(path, _)| !project.has(&format!("work/{path}")))
    );
    assert_eq!(project.lines("work/cache/p/nights"), 2);
}

#[test]
fn a_new_store_overwrites_no_file_of_another_site() {
    for page in ["index.html", "status.json", "feed.xml", "badge.svg"] {
        let project = with_work_dir("work");
        project.write(&format!("public/{page}"), "theirs");
        project.nw(2, "publish").warns(page);
        assert_eq!(project.read(&format!("public/{page}")), "theirs");
    }
}
