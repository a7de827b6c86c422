//! Random packages of libraries and programs, with the real loader as the judge.
//!
//! Each library says when an instance of it is loaded, and each program calls through all that it reaches. What they
//! print must be the same before bundling, and after it with the originals gone. `SEED=N` tries one package.

mod graph;
mod linux;
mod windows;

use std::collections::BTreeSet;
use std::ops::Range;

use crate::support::{Project, test_size};

/// A package that has been drawn, as shell scripts. The package is in the folder `p`, and the machine's libraries in `ext`.
struct Case {
    build: String,
    /// Sets what the build machine has in its environment.
    environment: String,
    /// Runs each program of `p` by each of its names.
    run: String,
    /// Changes `p` as packing it would, once it has been run.
    before_packing: String,
    bundle_options: String,
    form: Form,
    /// The platform tag of its wheel.
    tag: &'static str,
    /// Whether it has two different libraries of one name, which not every package can hold.
    has_twins: bool,
    /// Changes the bundled `p` as users might, after which it must still work.
    afterwards: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Folder,
    Tar,
    Wheel,
}

#[derive(Default, Debug)]
struct Tally {
    same: u64,
    refused: u64,
    /// The draws whose original does not run.
    discarded: u64,
}

impl Case {
    /// Packs `p`, and returns the path to bundle.
    fn pack(&self, project: &Project) -> String {
        project.sh(&self.before_packing);
        match self.form {
            Form::Folder => "p".to_owned(),
            Form::Tar => {
                project.sh("tar --sort=name -cf p.tar p");
                "p.tar".to_owned()
            }
            Form::Wheel => {
                let wheel = format!("p-1-py3-none-{}.whl", self.tag);
                project.wheel_from_files(&wheel, &project.sh("find -L p -type f | sort").out);
                wheel
            }
        }
    }

    /// `run` runs a script on the platform of the package, and returns what it printed if it succeeded.
    fn check(
        &self,
        seed: u64,
        tally: &mut Tally,
        run: impl Fn(&Project, &str) -> Result<String, String>,
    ) {
        let project = Project::empty();
        let context = format!("SEED={seed}\n{}\n{}", self.build, self.before_packing);
        project.sh(&self.build);
        let Ok(before) = run(&project, &format!("{}\n{}", self.environment, self.run)) else {
            tally.discarded += 1;
            return;
        };
        let input = self.pack(&project);
        let bundle = format!(
            "{}\nnightwheel bundle {} {input}",
            self.environment, self.bundle_options
        );
        let output = project.try_sh(&bundle);
        let reasons = [
            "because another file has that name",
            "but after bundling it would load",
        ];
        if output.code == 2 && self.has_twins && reasons.iter().any(|it| output.err.contains(it)) {
            tally.refused += 1;
            return;
        }
        // A finding is shown with its code in brackets.
        let is_clean = !output.err.contains("-library]") && !output.err.contains("-path]");
        assert!(
            output.code == 0 && (is_clean || self.has_twins),
            "{context}\n{bundle}\n{output}"
        );

        project.sh("
            nightwheel bundle --out twice wheelhouse/*
            rm -rf p ext
            mkdir -p 'users/own folder'
            cd 'users/own folder'
            case $(echo ../../wheelhouse/*) in
                *.gz) tar -xf ../../wheelhouse/* ;;
                *) python3 -m zipfile -e ../../wheelhouse/* . && chmod -R +x . ;;
            esac
        ");
        for change in BTreeSet::from(["", &self.afterwards]) {
            let after = run(
                &project,
                &format!("cd 'users/own folder'\n{change}\n{}", self.run),
            );
            assert_eq!(
                after.as_ref(),
                Ok(&before),
                "{context}\n{bundle}\n{change}\n{output}"
            );
        }
        let again = project.try_sh("diff -r wheelhouse twice");
        assert!(
            again.code == 0,
            "bundling it again changed it\n{context}\n{bundle}"
        );
        tally.same += 1;
    }
}

#[expect(clippy::print_stdout, reason = "the figures state these counts")]
fn check_seeds(
    seeds: Range<u64>,
    draw: fn(u64) -> Case,
    run: impl Fn(&Project, &str) -> Result<String, String>,
) {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    let mut tally = Tally::default();
    for seed in chosen.map_or(seeds, |it: u64| it..it + 1) {
        draw(seed).check(seed, &mut tally, &run);
    }
    println!("{tally:?}");
    let others = tally.refused + tally.discarded;
    assert!(
        chosen.is_some() || tally.same >= 2 * others,
        "too few were compared"
    );
}

fn check_linux_seeds(first: u64) {
    check_seeds(
        first..first + test_size(20, 1500),
        linux::draw,
        |project, script| {
            let output = project.try_sh(script);
            if output.code == 0 {
                Ok(output.out)
            } else {
                Err(output.to_string())
            }
        },
    );
}

#[test]
fn tools_random_linux_packages_load_the_same_after_bundling() {
    need!("cc", "ld.gold", "ld.lld", "mold");
    check_linux_seeds(0);
}

/// The seeds are split, so that two cores share them.
#[test]
fn tools_further_random_linux_packages_load_the_same_after_bundling() {
    need!("cc", "ld.gold", "ld.lld", "mold");
    check_linux_seeds(100_000);
}

#[test]
fn wine_random_windows_packages_load_the_same_after_bundling() {
    need!(
        "wine",
        "x86_64-w64-mingw32-gcc",
        ".tools/windows/nightwheel.exe"
    );
    check_seeds(0..test_size(8, 1000), windows::draw, |project, script| {
        let output = project.try_wine_sh(&format!("export WINEPATH=\n{script}"));
        if output.code == 0 {
            Ok(output.out)
        } else {
            Err(output.to_string())
        }
    });
}
