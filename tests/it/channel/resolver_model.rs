//! A property test: on random nights, nightwheel and uv agree about which wheels can be installed.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

use crate::support::{Project, test_size};

const NIGHT: &str = "2026-06-01";
const PROJECTS: [&str; 4] = ["a", "b", "c", "d"];
const VERSIONS: [&str; 3] = ["1.2.0", "1.2.5", "2.0"];
const VARIANTS: [&str; 2] = ["cpu", "cu126"];

/// A platform tag, and uv's name for a machine that takes it.
const MACHINES: [(&str, &str); 3] = [
    ("manylinux1_x86_64", "x86_64-unknown-linux-gnu"),
    ("win_amd64", "x86_64-pc-windows-msvc"),
    ("macosx_11_0_arm64", "aarch64-apple-darwin"),
];

const MARKERS: [&str; 7] = [
    "sys_platform == 'win32'",
    "platform_system != 'Windows'",
    "platform_machine == 'x86_64' and python_version < '3.12'",
    "python_version >= '3.12' or os_name == 'nt'",
    "python_full_version >= '3.11.0'",
    "extra == 'fast'",
    "extra == 'fast' and sys_platform == 'linux'",
];

/// Where a wheel is installed.
#[derive(Debug, Clone, Copy)]
struct Target {
    machine: (&'static str, &'static str),
    python: u8,
    variant: &'static str,
}

#[derive(Debug)]
struct Wheel {
    project: &'static str,
    version: &'static str,
    /// `None` for a pure wheel, which has no variant either.
    target: Option<Target>,
    metadata: String,
}

impl Wheel {
    fn tags(&self) -> String {
        self.target.map_or("py3-none-any".into(), |it| {
            format!("cp3{0}-cp3{0}-{1}", it.python, it.machine.0)
        })
    }

    fn folder(&self) -> &'static str {
        self.target.map_or("pure", |it| it.variant)
    }

    /// Whether `name` is this wheel's after stamping.
    fn became(&self, name: &str) -> bool {
        name.starts_with(&format!("{}-", self.project))
            && name.contains(&self.tags())
            && self.target.is_none_or(|it| name.contains(it.variant))
    }
}

fn targets(machines: usize, pythons: std::ops::RangeInclusive<u8>) -> Vec<Target> {
    let mut targets = Vec::new();
    for &machine in &MACHINES[..machines] {
        for python in pythons.clone() {
            targets.extend(VARIANTS.map(|variant| Target {
                machine,
                python,
                variant,
            }));
        }
    }
    targets
}

/// Returns a requirement on `project`, which is usually one that `version` meets.
fn random_requirement(random: &mut Rng, project: &str, version: &str) -> String {
    let version = match random.u8(..8) {
        0 => random.choice(VERSIONS).unwrap(),
        _ => version,
    };
    let operators = [
        "==", "==", "==", ">=", "~=", "<=", ">=", "~=", "<", "!=", ">",
    ];
    let range = match random.u8(..8) {
        0 => String::new(),
        1 => format!("=={}.*", &version[..3]),
        2 => format!(">={version},<3"),
        _ => format!("{}{version}", random.choice(operators).unwrap()),
    };
    let extra = if random.u8(..3) == 0 { "[fast]" } else { "" };
    match random.choice(MARKERS).filter(|_| random.bool()) {
        Some(marker) => format!("{project}{extra}{range}; {marker}"),
        None => format!("{project}{extra}{range}"),
    }
}

fn random_night(random: &mut Rng) -> Vec<Wheel> {
    let projects = PROJECTS[..random.usize(2..=4)].iter();
    let projects: Vec<_> = projects
        .map(|name| (*name, random.choice(VERSIONS).unwrap()))
        .collect();
    let mut grid = targets(2, 11..=12);
    random.shuffle(&mut grid);
    grid.truncate(random.usize(1..=3));

    let mut wheels = Vec::new();
    for &(project, version) in &projects {
        let mut metadata = String::from("Provides-Extra: fast\n");
        for &(other, its_version) in &projects {
            if other != project && random.bool() {
                let requirement = random_requirement(random, other, its_version);
                writeln!(metadata, "Requires-Dist: {requirement}").unwrap();
            }
        }
        let mut built_for: Vec<Option<Target>> = grid.iter().copied().map(Some).collect();
        if random.u8(..3) == 0 {
            built_for = vec![None];
            if random.u8(..4) == 0 {
                metadata.push_str("Requires-Python: >=3.12\n");
            }
        } else if built_for.len() > 1 && random.u8(..3) == 0 {
            built_for.swap_remove(random.usize(..built_for.len()));
        }
        wheels.extend(built_for.into_iter().map(|target| Wheel {
            project,
            version,
            target,
            metadata: metadata.clone(),
        }));
    }
    random.shuffle(&mut wheels);
    wheels
}

/// Asks uv whether `name` can be installed on `target` from `sources`.
fn uv_resolves(project: &Project, name: &str, target: Target, sources: &str) -> bool {
    let (python, machine) = (target.python, target.machine.1);
    let output = project.try_sh(&format!(
        "echo {name} | UV_NO_CACHE=0 uv pip compile - --cache-dir uv --python $(which python) --no-build {sources} \
         --python-version 3.{python}.99 --python-platform {machine}"
    ));
    assert!(
        output.code == 0 || output.err.contains("No solution found"),
        "{output}"
    );
    output.code == 0
}

/// Uploads the wheels one by one, and returns the names of those that nightwheel finds unresolved.
fn publish(project: &Project, wheels: &[Wheel], bump: &str) -> BTreeSet<String> {
    project.sh("mkdir pure cpu cu126");
    for wheel in wheels {
        let name = format!("{}-{}-{}.whl", wheel.project, wheel.version, wheel.tags());
        let folder = wheel.folder();
        project.wheel(&name, "", &wheel.metadata);
        let variant = wheel.target.map(|it| format!("--variant {}", it.variant));
        let variant = variant.unwrap_or_default();
        project.sh(&format!(
            "mv {name} {folder}; nightwheel upload --date {NIGHT} {bump} {variant} {folder}/{name}"
        ));
    }
    let manifest = project.json(&format!("public/nights/{NIGHT}/manifest.json"));
    let gaps = manifest["gaps"].as_array().into_iter().flatten();
    let names = gaps.flat_map(|gap| gap["wheels"].as_array().unwrap());
    names.map(|it| it.as_str().unwrap().to_owned()).collect()
}

/// Checks one random night, and returns whether it is complete.
fn check_night(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let wheels = random_night(&mut random);
    let bump = random.choice(["", "--bump patch", "--bump minor"]).unwrap();
    let project = Project::with_config("store.url = 'public'");
    let unresolved = publish(&project, &wheels, bump);

    let index_of = |variant: &str| {
        let index = format!("public/nights/{NIGHT}/{variant}/simple");
        project.exists(&index).then_some(index)
    };
    let installs = |wheel: &Wheel, target: Target| {
        let index = index_of(target.variant).unwrap_or(format!("public/nights/{NIGHT}/simple"));
        let sources = format!("--index-url file://$PWD/{index}");
        uv_resolves(&project, wheel.project, target, &sources)
    };
    for wheel in &wheels {
        let is_accepted = !unresolved.iter().any(|name| wheel.became(name));
        let context = format!("seed {seed} {bump}: {wheel:?} among {wheels:#?}");
        if let Some(target) = wheel.target {
            assert_eq!(is_accepted, installs(wheel, target), "{context}");
            let as_built = format!("--no-index -f pure -f {}", target.variant);
            let held_before = || uv_resolves(&project, wheel.project, target, &as_built);
            assert!(is_accepted || !held_before(), "stamping broke {context}");
        } else {
            // A pure wheel names no target, so uv must share nightwheel's view on at least one.
            let mut everywhere = targets(2, 11..=12).into_iter().chain(targets(3, 9..=14));
            let agrees = everywhere.any(|target| installs(wheel, target) == is_accepted);
            assert!(agrees, "{context}");
        }
    }
    let is_complete = project.json("public/status.json")["last_complete"] == NIGHT;
    assert_eq!(is_complete, unresolved.is_empty(), "seed {seed}");
    is_complete
}

#[test]
fn tools_a_night_is_complete_exactly_if_uv_can_install_each_of_its_wheels() {
    need!("uv");
    let nights = 0..test_size(30, 1000);
    let verdicts: Vec<bool> = nights.map(check_night).collect();
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}
