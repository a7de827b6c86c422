//! Extension modules against a wheel's Python and ABI tags.

use crate::support::compilers::compile;

/// `ok.so` uses only the stable ABI, and `private.so` does not.
const MODULES: &str = r"
so ok.so 'int PyList_New(); int PyInit_m() { return PyList_New(); }'
so private.so 'int _PyDict_NewPresized(); int PyInit_m() { return _PyDict_NewPresized(); }'
";
const FITS: &str = "manylinux_2_5_x86_64";
const MISMATCH: &str = "manylinux_2_5_x86_64 EXTENSION-MISMATCH";

#[test]
fn tools_a_modules_suffix_must_match_the_tags() {
    need!("cc");
    let project = compile(MODULES);
    let for_311 = "m.cpython-311-x86_64-linux-gnu.so=ok.so";
    project.assert_wheel("cp311-cp311-linux_x86_64", for_311, FITS);
    project.assert_wheel("cp312-cp312-linux_x86_64", for_311, MISMATCH);
    let for_arm = "m.cpython-311-aarch64-linux-gnu.so=ok.so";
    project.assert_wheel("cp311-cp311-linux_x86_64", for_arm, MISMATCH);
    let free_threaded = "m.cpython-313t-x86_64-linux-gnu.so=ok.so";
    project.assert_wheel("cp313-cp313t-linux_x86_64", free_threaded, FITS);
    project.assert_wheel("cp313-cp313t-linux_x86_64", "m.abi3.so=ok.so", MISMATCH);
}

#[test]
fn tools_an_abi3_module_may_use_only_the_stable_abi() {
    need!("cc");
    let project = compile(MODULES);
    project.assert_wheel("cp38-abi3-linux_x86_64", "m.abi3.so=ok.so", FITS);
    project.assert_wheel(
        "cp38-abi3-linux_x86_64",
        "m.abi3.so=private.so",
        "manylinux_2_5_x86_64 NOT-STABLE-ABI",
    );
}

#[test]
fn tools_a_wheels_name_must_have_the_tags_of_its_wheel_file() {
    need!("cc");
    let project = compile(MODULES);
    let module = "m.cpython-311-aarch64-linux-gnu.so=ok.so";
    project.wheel_from_files("p-1-cp311-cp311-linux_x86_64.whl", module);
    project.sh("mv p-1-*.whl p-1-py3-none-win32.whl");
    let verdict = project.verdict("p-1-py3-none-win32.whl");
    assert!(verdict.contains("WHEEL-TAG-MISMATCH"), "{verdict}");
}
