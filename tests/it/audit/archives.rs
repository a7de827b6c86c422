//! The structure of archives and folders: links, names, paths and limits.

use crate::support::Project;

/// Runs `script` in an empty folder. Expects this verdict on the folder, and on its tarball.
#[track_caller]
fn assert_verdict(script: &str, expected: &str) {
    let project = Project::empty();
    project.sh(&format!(
        "mkdir top; (cd top; {script}); tar -czf a.tar.gz top"
    ));
    assert_eq!(project.verdict("a.tar.gz"), expected);
    assert_eq!(project.verdict("top"), expected);
}

#[test]
fn a_symlink_must_lead_to_a_member() {
    assert_verdict("ln -s gone a", "any BROKEN-SYMLINK");
    assert_verdict("ln -s ../../etc a", "any ESCAPING-SYMLINK");
    assert_verdict("ln -s b a; ln -s a b", "any ESCAPING-SYMLINK");
}

#[test]
fn names_must_work_on_every_system() {
    assert_verdict("touch Readme README", "any CASE-COLLISION");
    assert_verdict(r"touch 'a\b'", "any BACKSLASH-IN-NAME");
    assert_verdict(&format!("touch {}", "x".repeat(200)), "any windows-name");
}

#[test]
fn a_path_of_the_build_machine_is_a_warning() {
    let script = r#"
        echo 'set(L "/home/ci/build/libz.a")' >x.cmake
        echo 'prefix=${pcfiledir}/../..' >x.pc
    "#;
    assert_verdict(script, "any build-path");
}

#[test]
fn a_truncated_binary_is_an_error() {
    assert_verdict("head -c 3000 /bin/ls >cut", "any MALFORMED-BINARY");
}

/// Writes only the headers of archives that are too big, too deep, or have too many members.
const OVERSIZED_HEADERS: &str = r#"
import gzip, struct, tarfile

big = tarfile.TarInfo("big")
big.size = 65 << 30
open("big.tar.gz", "wb").write(gzip.compress(big.tobuf(tarfile.GNU_FORMAT)))

deep = tarfile.TarInfo("a/" * 200 + "b")
open("deep.tar.gz", "wb").write(gzip.compress(deep.tobuf(tarfile.GNU_FORMAT)))

count = 500001
directory = (struct.pack("<I24xH16x", 0x02014B50, 1) + b"a") * count
end64 = struct.pack("<IQHHIIQQQQ", 0x06064B50, 44, 45, 45, 0, 0, count, count, len(directory), 30)
locator = struct.pack("<IIQI", 0x07064B50, 0, 30 + len(directory), 1)
end = struct.pack("<IHHHHIIH", 0x06054B50, 0, 0, 0xFFFF, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0)
open("many.zip", "wb").write(b"PK\3\4" + bytes(26) + directory + end64 + locator + end)
"#;

#[test]
fn an_archive_over_a_limit_is_refused_from_its_headers() {
    let project = Project::empty();
    project.write("make.py", OVERSIZED_HEADERS);
    project.sh("python3 make.py");
    for file in ["big.tar.gz", "deep.tar.gz", "many.zip"] {
        assert_eq!(project.verdict(file), "null PAST-LIMIT", "{file}");
    }
}
