//! Wheels from PyPI, against the tags that auditwheel, macholib and pefile find for them.

use crate::support::{Project, ROOT};

/// `scripts/setup` downloads only the wheels up to this size.
const MAX_MEGABYTES: u32 = 4;

#[test]
fn tools_real_wheels_get_the_tags_that_other_tools_find() {
    need!(".tools/wheels");
    let table = std::fs::read_to_string(format!("{ROOT}/scripts/wheels.tsv")).unwrap();
    let project = Project::empty();
    let mut compared = 0;
    for line in table.lines().skip(1) {
        let columns: Vec<_> = line.split('\t').collect();
        let [file, megabytes, tag, ..] = columns[..] else {
            panic!("too few columns in `{line}`")
        };
        if megabytes.parse::<u32>().unwrap() <= MAX_MEGABYTES {
            let output = project.nw(0, &format!("inspect --json $REPO/.tools/wheels/{file}"));
            assert_eq!(output.json()[0]["proved"], tag, "{file}");
            compared += 1;
        }
    }
    assert!(compared > 10);
}
