//! Zip and tar files, `RECORD`, `METADATA`, and the audit of what they give.
#![no_main]

use std::sync::LazyLock;

use nightwheel_package::{archive, audit, binary, facts};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join(if bytes.starts_with(b"PK") {
        "p-1-cp39-abi3-linux_x86_64.whl"
    } else {
        "p.tar"
    });
    // A new file each time: some file systems flush one that is truncated and written again.
    std::fs::remove_file(&path).ok();
    std::fs::write(&path, bytes).unwrap();
    let container = archive::Container::open(&path).unwrap();
    if let Ok(facts) = facts::Facts::gather(&container, binary::Depth::default()) {
        let report = audit::judge(
            &facts,
            &audit::Expected::default(),
            audit::TagInName::Claimed,
        );
        assert_eq!(
            report.ok,
            !report.findings.iter().any(audit::Finding::is_error)
        );
    }
});
