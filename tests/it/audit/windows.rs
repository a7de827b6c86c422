//! PE files: architectures, imports, delay imports and Python's DLLs.

use crate::support::compilers::compile;

#[test]
fn tools_an_imported_dll_must_be_in_the_wheel_or_in_windows() {
    need!(".tools/venv");
    let script = r"
        dll system.dll x86_64 KERNEL32.dll f
        dll own.dll x86_64 HELPER.dll f
    ";
    let project = compile(script);
    project.assert_wheel(
        "py3-none-win_amd64",
        "own.dll libs/helper.dll=system.dll",
        "win_amd64",
    );
    project.assert_wheel("py3-none-win_amd64", "own.dll", "win_amd64 outside-library");
}

#[test]
fn tools_a_delay_import_counts_as_an_import() {
    need!(".tools/venv");
    let project = compile("dll delayed.dll x86_64 cudnn64_8.dll f -delayload:cudnn64_8.dll");
    project.assert_wheel(
        "py3-none-win_amd64",
        "delayed.dll",
        "win_amd64 outside-library",
    );
    assert_eq!(
        project.verdict("--variant cu126_cudnn95 --external 'cud*' delayed.dll"),
        "win_amd64 CUDA-MISMATCH cuda-unproved"
    );
}

#[test]
fn tools_the_debug_runtime_is_an_error() {
    need!(".tools/venv");
    let project = compile("dll debug.dll x86_64 vcruntime140d.dll f");
    project.assert_wheel("py3-none-win_amd64", "debug.dll", "win_amd64 DEBUG-RUNTIME");
}

#[test]
fn tools_the_tag_must_match_the_architecture() {
    need!(".tools/venv");
    let script = r"
        dll arm.dll aarch64 api-ms-win-crt-heap-l1-1-0.dll f
        dll x86.dll x86 user32.dll f -safeseh:no -lldmingw
    ";
    let project = compile(script);
    project.assert_wheel("py3-none-win_amd64", "arm.dll", "win_arm64 WRONG-PLATFORM");
    project.assert_wheel("py3-none-win32", "x86.dll", "win32");
}

#[test]
fn tools_an_extension_module_must_import_the_python_of_its_tag() {
    need!(".tools/venv");
    let script = r"
        dll py311.pyd x86_64 python311.dll PyList_New
        dll py3.pyd x86_64 python3.dll PyType_GetName
    ";
    let project = compile(script);
    project.assert_wheel("cp311-cp311-win_amd64", "m.pyd=py311.pyd", "win_amd64");
    project.assert_wheel(
        "cp312-cp312-win_amd64",
        "m.pyd=py311.pyd",
        "win_amd64 PYTHON-DLL-MISMATCH",
    );
    project.assert_wheel(
        "cp39-abi3-win_amd64",
        "m.pyd=py3.pyd",
        "win_amd64 STABLE-ABI-TOO-NEW",
    );
}

#[test]
fn tools_a_dll_in_a_linux_wheel_is_a_warning() {
    need!("cc", ".tools/venv");
    let script = r"
        so l.so 'int f() {}'
        dll system.dll x86_64 KERNEL32.dll f
    ";
    compile(script).assert_wheel(
        "py3-none-linux_x86_64",
        "l.so system.dll",
        "manylinux_2_5_x86_64 foreign-binary",
    );
}
