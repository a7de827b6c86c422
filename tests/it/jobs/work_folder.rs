//! The work folder, and a new store's folder: nightwheel deletes and overwrites only what it made.

use crate::support::Project;

const RECIPE: &str = r#"
version = "1"
matrix.platform = "any"
build.run = 'echo $NIGHTLY_DATE >>"$CACHE_DIR/nights"'
build.cache = false

[[archive]]
dir = "."
"#;

/// Files of the user's, whose names are as close to nightwheel's own as a user's could be.
const USER_FILES: [&str; 9] = [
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
    let config = format!(
        r#"
        work_dir = "{folder}"
        store.url = "public"
        "#
    );
    Project::with_config(&config).recipe("p", RECIPE)
}

/// Puts old files of the user's into `folder`, and expects `publish` to leave them there.
fn assert_publish_spares_user_files(project: &Project, folder: &str) {
    let paths = USER_FILES.map(|path| format!("{folder}/{path}"));
    for path in &paths {
        project.write(path, "theirs");
    }
    project.sh("find . -exec touch -h -d '40 days ago' {} +");
    project.nw(0, "publish");
    for path in &paths {
        assert_eq!(project.read(path), "theirs", "{path}");
    }
}

#[test]
fn a_folder_with_the_users_files_gets_a_work_folder_inside_it() {
    let project = with_work_dir(".");
    project.write(".gitignore", "target\n");
    assert_publish_spares_user_files(&project, ".");
    assert_eq!(project.read(".gitignore"), "target\n");
    assert!(project.exists(".nightwheel/cache/p/nights"));
}

#[test]
fn an_existing_work_folder_keeps_its_caches_and_loses_only_what_nightwheel_made() {
    let project = with_work_dir("work");
    project.nw(0, "publish --date yesterday");
    let digest = "ab".repeat(32);
    let own_files: [&str; 5] = [
        "work/jobs/old-any/key",
        "work/logs/2025-01-01-old-any.log",
        "work/mirrors/0123456789ab.git/HEAD",
        &format!("work/built/2025-01-01-{digest}/built.json"),
        &format!("work/fetch/{digest}/lock"),
    ];
    for path in own_files {
        project.write(path, "");
    }
    project.write("work/jobs/old-any/key", &digest);
    project.sh("touch work/jobs/old-any.lock work/mirrors/0123456789ab.lock");

    assert_publish_spares_user_files(&project, "work");
    for path in own_files {
        assert!(!project.exists(path), "{path}");
    }
    assert_eq!(project.count_lines("work/cache/p/nights"), 2);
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
