//! Names, versions and tags, against Python's `packaging` on seeded samples.

use nightwheel::model::{
    Bump, FileName, Night, PlatformTag, WheelName, nightly_version, parse_version,
};
use serde_json::{Value, json};

use crate::support::Project;

fn pick(random: &mut fastrand::Rng, choices: &str) -> String {
    random
        .choice(choices.split('|').collect::<Vec<_>>())
        .unwrap()
        .to_owned()
}

fn sample(seed: u64) -> [String; 3] {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut join = |parts: &[&str]| {
        parts
            .iter()
            .map(|choices| pick(&mut random, choices))
            .collect::<String>()
    };
    let version = join(&[
        "||v|2!",
        "0|1|01|2024",
        "|.0|.10|.2.3|.1.2.3.4|.x",
        "||a1|rc2|.RC3|b|preview4",
        "|||.post1|_rev2",
        "||.dev0|.dev5|dev",
        "|||+cpu|+cu12.8|+G1_x.007|+",
    ]);
    let tags = join(&[
        "py3|cp311|py2.py3",
        "-",
        "none|abi3|cp311",
        "-",
        "any|win32|linux_x86_64|manylinux2014_aarch64.manylinux_2_17_aarch64|macosx_10_9_universal2|musllinux_1_2_s390x|ios_13_0_arm64",
    ]);
    let name = format!(
        "{}-{version}{}-{tags}.whl",
        join(&["a|My_Pkg|a.b|x9|A_b.c"]),
        join(&["|||-1|-17404|-2x|-x"])
    );
    [
        name,
        version,
        join(&["cpu|cu12_8|CU129-cudnn910.sm89|a.007"]),
    ]
}

#[test]
fn names_and_versions_agree_with_packaging() {
    let night: Night = "2026-06-20".parse().unwrap();
    let cases = (0..3000).map(sample).map(|[name, version, variant]| {
        let parsed = name.parse::<WheelName>().ok().map(|wheel| {
            json!([
                wheel.project,
                wheel.version,
                wheel.tags(),
                wheel.to_string()
            ])
        });
        let stamp = |bump| {
            parse_version(&version)
                .ok()
                .map(|base| nightly_version(&base, bump, night, variant.parse().ok().as_ref()))
        };
        json!([
            name,
            parsed,
            version,
            variant,
            stamp(Bump::None),
            stamp(Bump::Patch)
        ])
    });
    let project = Project::empty();
    project.write("cases.json", Value::from_iter(cases).to_string());
    project.write("check.py", r#"
import json
from packaging.utils import parse_wheel_filename
from packaging.version import Version
valid = 0
for name, ours, version, variant, stamped, bumped in json.load(open("cases.json")):
    try:
        theirs = parse_wheel_filename(name)
    except ValueError:
        assert ours is None, name
        continue
    assert ours and ours[:2] == [theirs[0], str(theirs[1])] and set(ours[2]) == set(map(str, theirs[3])), (name, ours)
    assert parse_wheel_filename(ours[3]) == theirs, name
    base, new = Version(version), Version(stamped)
    assert str(new) == stamped and (new.epoch, new.release, new.pre, new.dev) == (base.epoch, base.release, base.pre, 20260620), stamped
    assert new.local == Version("0+" + variant).local and Version(bumped) > base, (version, bumped)
    valid += 1
print(1000 < valid < 3000)
"#);
    project.sh("python check.py").says("True");
}

#[test]
fn no_text_makes_a_parser_panic_and_what_parses_reads_back() {
    let mut parsed = 0;
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = sample(seed)[0].chars().collect();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..text.len());
            text[at] = pick(&mut random, "-|.|é|_|9|+|/| ").chars().next().unwrap();
        }
        let text = String::from_iter(text).replace(".whl", &pick(&mut random, ".whl|.tar.gz"));
        if let Ok(name) = text.parse::<FileName>() {
            assert_eq!(name.to_string().parse::<FileName>().unwrap(), name);
            parsed += 1;
        }
        let tag = text.rsplit('-').next().unwrap().split('.').next().unwrap();
        assert!(
            tag.parse::<PlatformTag>()
                .ok()
                .is_none_or(|parsed| parsed.to_string() == tag.to_lowercase())
        );
        assert!(text.parse::<Night>().is_err());
    }
    assert!(parsed > 1000);
}
