//! Parsing file names, versions and tags, against Python's `packaging` on seeded random samples.

use nightwheel_core::{
    Bump, FileName, Night, PlatformTag, VersionScheme, WheelName, parse_version,
};
use serde_json::{Value, json};

use crate::support::Project;

/// Returns one of `choices`, which are separated by `|`.
fn pick<'a>(random: &mut fastrand::Rng, choices: &'a str) -> &'a str {
    let choices: Vec<_> = choices.split('|').collect();
    random.choice(choices).unwrap()
}

/// Text that is often, but not always, valid.
struct Sample {
    file_name: String,
    version: String,
    variant: String,
}

impl Sample {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pick_each = |parts: &[&str]| -> String {
            parts.iter().map(|part| pick(&mut random, part)).collect()
        };
        let version = pick_each(&[
            "||v|2!",
            "0|1|01|2024",
            "|.0|.10|.2.3|.1.2.3.4|.x",
            "||a1|rc2|.RC3|b|preview4",
            "|||.post1|_rev2",
            "||.dev0|.dev5|dev",
            "|||+cpu|+cu12.8|+G1_x.007|+",
        ]);
        let platforms = [
            "any|win32|linux_x86_64|manylinux2014_aarch64.manylinux_2_17_aarch64",
            "macosx_10_9_universal2|musllinux_1_2_s390x|ios_13_0_arm64",
        ];
        let tags = pick_each(&[
            "py3|cp311|py2.py3",
            "-",
            "none|abi3|cp311",
            "-",
            &platforms.join("|"),
        ]);
        let project = pick_each(&["a|My_Pkg|a.b|x9|A_b.c"]);
        let build = pick_each(&["|||-1|-17404|-2x|-x"]);
        Self {
            file_name: format!("{project}-{version}{build}-{tags}.whl"),
            version,
            variant: pick_each(&["cpu|cu12_8|CU129-cudnn910.sm89|a.007"]),
        }
    }

    /// Returns the sample with what nightwheel makes of it, for [`COMPARE_WITH_PACKAGING`].
    fn to_case(&self) -> Value {
        let night: Night = "2026-06-20".parse().unwrap();
        let parsed = self.file_name.parse::<WheelName>().ok().map(|wheel| {
            json!({
                "project": wheel.project,
                "version": wheel.version,
                "tags": wheel.tags(),
                "file_name": wheel.to_string(),
            })
        });
        let variant = self.variant.parse().ok();
        let stamp = |bump| {
            let base = parse_version(&self.version).ok()?;
            Some(VersionScheme::default().version(&base, bump, night, variant.as_ref()))
        };
        json!({
            "file_name": self.file_name,
            "version": self.version,
            "variant": self.variant,
            "parsed": parsed,
            "stamped": stamp(Bump::None),
            "bumped": stamp(Bump::Patch),
        })
    }
}

const COMPARE_WITH_PACKAGING: &str = r#"
import json
from packaging.utils import parse_wheel_filename
from packaging.version import Version

valid = 0
for case in json.load(open("cases.json")):
    ours = case["parsed"]
    try:
        theirs = parse_wheel_filename(case["file_name"])
    except ValueError:
        assert ours is None, case
        continue
    project, version, _, tags = theirs
    assert ours and (ours["project"], ours["version"]) == (project, str(version)), case
    assert set(ours["tags"]) == set(map(str, tags)), case
    assert parse_wheel_filename(ours["file_name"]) == theirs, case

    base, new = Version(case["version"]), Version(case["stamped"])
    assert str(new) == case["stamped"], case
    assert (new.epoch, new.release, new.pre) == (base.epoch, base.release, base.pre), case
    assert new.dev == 20260620, case
    assert new.local == Version("0+" + case["variant"]).local, case
    assert Version(case["bumped"]) > base, case
    valid += 1
assert 1000 < valid < 3000, valid
"#;

#[test]
fn tools_names_and_versions_agree_with_packaging() {
    need!(".tools/venv");
    let cases: Value = (0..3000).map(|seed| Sample::new(seed).to_case()).collect();
    let project = Project::empty();
    project.write("cases.json", cases.to_string());
    project.write("check.py", COMPARE_WITH_PACKAGING);
    project.sh("python check.py");
}

/// Returns a sample's file name with up to two characters changed, as a wheel or an archive.
fn mutated_name(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut characters: Vec<char> = Sample::new(seed).file_name.chars().collect();
    for _ in 0..random.usize(..3) {
        let index = random.usize(..characters.len());
        characters[index] = random
            .choice(['-', '.', 'é', '_', '9', '+', '/', ' '])
            .unwrap();
    }
    String::from_iter(characters).replace(".whl", pick(&mut random, ".whl|.tar.gz"))
}

#[test]
fn no_text_makes_a_parser_panic_and_what_parses_round_trips() {
    let mut parsed = 0;
    for seed in 0..20_000 {
        let text = mutated_name(seed);
        if let Ok(name) = text.parse::<FileName>() {
            assert_eq!(name.to_string().parse::<FileName>().unwrap(), name);
            parsed += 1;
        }
        let tag_text = text.rsplit('-').next().unwrap().split('.').next().unwrap();
        if let Ok(tag) = tag_text.parse::<PlatformTag>() {
            assert_eq!(tag.to_string(), tag_text.to_lowercase());
        }
        assert!(text.parse::<Night>().is_err());
    }
    assert!(parsed > 1000);
}
