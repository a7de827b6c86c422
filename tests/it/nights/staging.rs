//! Builds that are not published stay where a channel's users cannot read them.

use crate::support::Project;
use crate::support::minio::Minio;

/// Its suite fails until the file `open` exists.
const HELD_BACK: &str = r#"
version = "1"
build.run = "echo >>ROOT/builds; mkdir out; touch out/pkg.py"
wheel = [{ name = "pkg", dir = "out" }]
test = [{ run = "test -e ROOT/open" }]
"#;

#[test]
fn a_folder_store_never_holds_a_staged_build() {
    let private = HELD_BACK.replace("test = [", "publish = false\n# [");
    let project = Project::new("")
        .recipe("pkg", HELD_BACK)
        .recipe("private", &private);
    project.nw(1, "publish");
    assert!(!project.exists("public/staging") && !project.exists("public/files"));

    project.sh("touch open; nightwheel publish");
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn a_build_that_is_staged_in_the_work_folder_expires() {
    let project = Project::new("").recipe("pkg", HELD_BACK);
    let staged = || project.sh("ls .nightwheel/unpublished/staging").out;
    project.nw(1, "publish --date 2026-06-01");
    let old = staged();
    assert_ne!(old, "");

    project.sh("touch -d '4 days ago' .nightwheel/unpublished/staging/*");
    project.write("recipes/pkg/change", "");
    project.nw(1, "publish --date 2026-06-02");
    assert!(!staged().contains(&old) && !staged().is_empty());
}

#[test]
fn publish_deletes_what_is_staged_in_public_with_no_retention() {
    let project = Project::new("").recipe("pkg", HELD_BACK);
    project.sh("touch open; nightwheel publish --date 2026-06-01");
    let leftover = format!("public/staging/{0}/{0}", "a".repeat(64));
    project.write(&leftover, "a build that failed its tests");
    project.nw(0, "publish --date 2026-06-02");
    assert!(!project.exists(&leftover));
}

#[test]
fn tools_a_bucket_holds_staged_builds_only_while_strangers_cannot_read_them() {
    need!("curl", "minio");
    let minio = Minio::start();
    let staged = || {
        minio
            .request("GET", "?list-type=2&prefix=ch%2Fstaging", "")
            .exits(0)
            .out
    };
    let project = Project::on_s3(minio.port, "").recipe("pkg", HELD_BACK);
    project.nw(1, "publish --date 2026-06-01");
    assert!(!staged().contains("<Key>"));

    minio.request("DELETE", "?policy=", "").exits(0);
    project.sh("rm -r .nightwheel");
    project.nw(1, "publish --date 2026-06-01");
    assert!(staged().contains("built.json"));

    // Another machine tests that build again, and does not make its own.
    project.sh("rm -r .nightwheel; touch open; nightwheel publish --date 2026-06-01");
    assert_eq!(project.count_lines("builds"), 2);
    assert!(!staged().contains("<Key>"));
}

#[test]
fn a_work_folder_inside_the_store_is_refused() {
    let project = Project::with_config("work_dir = 'public/work'\nstore.url = 'public'")
        .recipe("pkg", HELD_BACK);
    project.nw(2, "publish").warns("`work_dir`");
    assert_eq!(project.count_lines("builds"), 0);
}
