//! What the tests of bundling share.

use serde_json::Value;

use crate::support::compilers::{COMPILERS, compile};
use crate::support::{Output, Project};

pub(super) const WHEEL: &str = "p-1-py3-none-linux_x86_64.whl";

/// Builds `m.so`, whose `m()` returns 42 with the help of `deps/liba.so.1`, which needs `deps/libb.so.1`.
pub(super) const CHAIN: &str = r"
    mkdir -p deps
    echo 'B_1 { global: b; };' >b.map
    so deps/libb.so.1.2 'int b() { return 40; }' -Wl,-soname,libb.so.1,--version-script=b.map
    ln -s libb.so.1.2 deps/libb.so.1
    so deps/liba.so.1 'int a() { return b() + 1; }' -Wl,-soname,liba.so.1 deps/libb.so.1 -Wl,-rpath,'$ORIGIN'
    so m.so 'int m() { return a() + 1; }' deps/liba.so.1 -Wl,-rpath,$PWD/deps
";

/// Returns a project with the libraries of [`CHAIN`], and with [`WHEEL`], which holds only `p/m.so`.
pub(super) fn with_chain() -> Project {
    let project = compile(CHAIN);
    project.wheel_from_files(WHEEL, "p/m.so=m.so");
    project
}

impl Project {
    /// Runs a script that can call the functions of [`COMPILERS`].
    #[track_caller]
    pub(super) fn build(&self, script: &str) -> Output {
        self.sh(&format!("{COMPILERS}{script}"))
    }

    /// Installs wheels into the folder `site`.
    #[track_caller]
    pub(super) fn install(&self, wheels: &str) {
        self.sh(&format!(
            "rm -rf site; uv pip install -q --python python3 --no-deps --target site {wheels}"
        ));
    }

    /// Loads a library into Python, and returns what its `m()` returns.
    #[track_caller]
    pub(super) fn call(&self, library: &str) -> String {
        let output = self.sh(&format!(
            "python3 -c 'import ctypes; print(ctypes.CDLL(\"{library}\").m())'"
        ));
        output.out.trim().to_owned()
    }

    #[track_caller]
    pub(super) fn assert_sound(&self, binaries: &str) {
        self.sh(&format!(
            "python $REPO/scripts/check_binaries.py {binaries}"
        ));
    }

    /// Expects that bundling the file in `wheelhouse` changes nothing, and that `arguments` give the same bytes again on one core.
    #[track_caller]
    pub(super) fn assert_stable(&self, arguments: &str) {
        self.sh(&format!(
            "
            RAYON_NUM_THREADS=1 nightwheel bundle --out again {arguments}
            nightwheel bundle --out twice wheelhouse/*
            diff -r wheelhouse again
            diff -r wheelhouse twice
            "
        ));
    }

    /// Checks an SBOM against the official schema and its digests against the files below `root`, and returns its components.
    #[track_caller]
    pub(super) fn sbom(&self, root: &str, path: &str) -> Vec<Value> {
        let validate = "
import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(sys.stdin.read()))";
        self.sh(&format!("python -c '{validate}' <{root}/{path}"));
        let components = self.json(&format!("{root}/{path}"))["components"]
            .as_array()
            .unwrap()
            .clone();
        for component in &components {
            let location = component["evidence"]["occurrences"][0]["location"]
                .as_str()
                .unwrap();
            assert_eq!(
                component["hashes"][0]["content"],
                self.sha256(&format!("{root}/{location}"))
            );
        }
        components
    }
}

/// Returns the file names in `bundle --json`'s list of libraries, with `#` for each name's hash.
pub(super) fn bundled(output: &Output) -> String {
    let hash = regex::Regex::new("-[0-9a-f]{8}").unwrap();
    let libraries = output.json()["files"][0]["bundled"]
        .as_array()
        .unwrap()
        .clone();
    let members = libraries
        .iter()
        .map(|library| library["member"].as_str().unwrap());
    let mut names = Vec::from_iter(members.map(|member| hash.replace(member, "-#").into_owned()));
    names.sort();
    names.join(" ")
}
