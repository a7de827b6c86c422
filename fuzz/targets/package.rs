//! Zip and tar files, `RECORD`, `METADATA`, and the audit of what they give.
#![no_main]

use nightwheel::{archive, audit, binary, survey};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(if bytes.starts_with(b"PK") { "p-1-cp39-abi3-linux_x86_64.whl" } else { "p.tar" });
    std::fs::write(&path, bytes).unwrap();
    let container = archive::Container::open(&path).unwrap();
    if let Ok(facts) = survey::Facts::gather(&container, binary::Depth::default()) {
        let report = audit::judge(&facts, &audit::Expected::default());
        assert_eq!(report.ok, !report.findings.iter().any(audit::Finding::is_error));
    }
});
