//! Files that are odd and still work must be published, and those that installers refuse must not.

use crate::support::Project;
use crate::support::compilers::compile;
use crate::support::wheels::{Member, with_dist_info, zip};

const PURE: &str = "p-1-py3-none-any.whl";

/// Writes [`PURE`] with a module and `more`, after `change` has been made to the text of its `RECORD`.
fn pure_wheel(more: &[(&str, &str)], metadata: &str, change: impl Fn(&str) -> String) -> Project {
    let members = [("p.py", "x = 1")]
        .iter()
        .chain(more)
        .map(|(name, text)| Member::new(name, *text));
    let mut members = with_dist_info(PURE, members.collect(), metadata);
    let record = members.last_mut().unwrap();
    record.bytes = change(str::from_utf8(&record.bytes).unwrap()).into();
    let project = Project::with_config("store.url = 'public'");
    project.write(PURE, zip(&members));
    project
}

#[test]
fn tools_an_archive_is_read_in_any_usual_compression_and_nothing_unread_is_ok() {
    need!("cc", "xz", "bzip2");
    let project = compile(
        "mkdir sdk-1.0; so sdk-1.0/l.so 'int f() {}'; head -c 999 /dev/urandom >sdk-1.0.tar.br",
    );
    for extension in ["tar.xz", "tar.bz2"] {
        project.sh(&format!(
            "tar -caf sdk-1.0-win_amd64.{extension} sdk-1.0; tar -caf sdk-1.0.{extension} sdk-1.0"
        ));
        assert!(
            project
                .verdict(&format!("sdk-1.0-win_amd64.{extension}"))
                .contains("WRONG-PLATFORM")
        );
        project
            .nw(0, &format!("upload --dry-run sdk-1.0.{extension}"))
            .prints("manylinux_2_5_x86_64");
    }
    assert_eq!(project.verdict("sdk-1.0.tar.br"), "null UNREADABLE");
}

#[test]
fn a_record_that_is_stale_or_oddly_spelt_is_mended_even_under_the_same_version() {
    let changes: [fn(&str) -> String; 4] = [
        |record| record.replace("\"p.py\"", "./p.py").replace(",5\n", ",6\n"),
        |record| record.replace("WHEEL\",sha256=", "WHEEL\",sha256=A"),
        |record| record.replacen("sha256=", "md5=", 1),
        |record| format!("{record}__pycache__/p.cpython-311.pyc,,\n"),
    ];
    for change in changes {
        let project = pure_wheel(&[], "", change);
        assert_eq!(project.verdict(PURE), "any record-mismatch");
        project.nw(0, "upload --keep-version *.whl");
        assert_eq!(project.verdict("public/files/*/*/*.whl"), "any");
    }
}

#[test]
fn what_installers_refuse_is_not_published() {
    let long_name = "n".repeat(256);
    for (members, metadata, code) in [
        (&[][..], "Requires-Dist: numpy (>=1.0'\n", "bad-metadata"),
        (&[("p-1.data/other/x", "")], "", "bad-metadata"),
        (
            &[(
                "p-1.dist-info/entry_points.txt",
                "[console_scripts]\nrun = p",
            )],
            "",
            "bad-metadata",
        ),
        (&[("./p.py", "x = 2")], "", "duplicate-member"),
        (&[(&long_name, "")], "", "windows-name"),
    ] {
        let project = pure_wheel(members, metadata, str::to_owned);
        project.nw(2, "upload --keep-version *.whl").warns(code);
        assert!(!project.exists("public/files"));
    }
}

#[test]
fn a_members_name_cannot_start_a_line_of_output() {
    let project = pure_wheel(&[("a\n::error::forged", "")], "", str::to_owned);
    let output = project.try_sh("nightwheel inspect *.whl").prints("forged");
    assert!(!output.out.contains("\n::error"), "{output}");
}

#[test]
fn tools_an_any_wheel_may_have_an_accelerator_beside_its_python_module() {
    need!("cc");
    let project = compile("so m.so 'int PyInit_m() {}'; touch m.py");
    let module = "m.cpython-311-x86_64-linux-gnu.so=m.so";
    project.wheel_from_files(PURE, &format!("m.py {module}"));
    project.nw(0, "upload *.whl").prints("-py3-none-any.whl");
    project.wheel_from_files(PURE, module);
    project.nw(1, "inspect *.whl");
}

#[test]
fn tools_tags_for_phones_browsers_and_armv6_are_kept_unless_the_binaries_contradict_them() {
    need!("cc", ".tools/venv");
    let project = compile(
        r#"
        so linux.so 'int PyInit_m() { return puts(0); }'
        echo 'int PyInit_m() { return 0; }' >m.c
        zig cc -shared -nostdlib -target arm-linux-gnueabihf -mcpu=arm1176jzf_s m.c -o arm.so
        echo 'asm(".section .note.android.ident,\"a\",@note; .long 8,4,1; .asciz \"Android\"; .long 24");' >>m.c
        cc -shared -nostdlib m.c -o android.so
        printf '\0asm\1\0\0\0' >wasm.so
        "#,
    );
    for (tag, binary) in [
        ("linux_armv6l", "arm.so"),
        ("android_24_armeabi_v7a", "arm.so"),
        (
            "android_24_x86_64",
            "m.cpython-313-x86_64-linux-android.so=android.so",
        ),
        ("pyodide_2024_0_wasm32", "wasm.so"),
        ("ios_13_0_arm64_iphoneos", "m.c"),
    ] {
        let name = format!("p-1-cp313-cp313-{tag}.whl");
        project.wheel_from_files(&name, binary);
        project
            .nw(0, &format!("upload {name}"))
            .prints(&format!("-{tag}.whl"));
        project.wheel_from_files(&name, "m.so=linux.so");
        project
            .nw(2, &format!("upload --force {name}"))
            .warns("wrong-platform");
    }
    project.nw(0, "verify --deep");
}

#[test]
fn tools_a_module_that_will_not_import_is_found() {
    need!("cc");
    let project = compile(
        r"
        so old.so 'int puts() {}' -nostdlib -Wl,-soname,libc.so.6
        so new.so 'int PyInit_m() { return puts() + __isoc23_strtoll(); }' -fno-builtin -nostdlib old.so
        so m.so 'int PyInit_m() { return puts(0); }'
        ",
    );
    let tags = "cp311-cp311-manylinux_2_28_x86_64";
    project.wheel_from_files(&format!("p-1-{tags}.whl"), "m.so=new.so");
    project
        .nw(1, "inspect *.whl")
        .prints("__isoc23_strtoll")
        .prints("2.38");
    project.assert_wheel(
        tags,
        "m.cpython-311-x86_64-linux-musl.so=m.so",
        "manylinux_2_5_x86_64 EXTENSION-MISMATCH",
    );
}

#[test]
fn tools_what_only_looks_wrong_in_a_module_is_no_error() {
    need!("cc", ".tools/venv");
    let project = compile(
        r"
        so m.so 'int PyInit_m() { return PyUnicode_AsUTF8AndSize(); }'
        echo 'int PyInit_m() { return 0; }' >m.c
        zig cc -shared -nostdlib -target x86-linux-gnu m.c -o x86.so
        ",
    );
    project.assert_wheel(
        "cp37-abi3-linux_x86_64",
        "m.abi3.so=m.so",
        "manylinux_2_5_x86_64 stable-abi-too-new",
    );
    let module = "m.pypy39-pp73-x86-linux-gnu.so=x86.so";
    project.assert_wheel("pp39-pypy39_pp73-linux_i686", module, "manylinux_2_5_i686");
}

#[test]
fn tools_a_part_of_windows_is_no_outside_library() {
    need!(".tools/venv");
    let project = compile("dll a.dll x86_64 gdiplus.dll Start");
    project.wheel_from_files("p-1-py3-none-win_amd64.whl", "a.dll");
    assert_eq!(project.verdict("--external other.dll *.whl"), "win_amd64");
}

#[test]
fn no_mark_of_version_control_becomes_a_variant() {
    for (local, expected) in [
        ("78.g1a2b3c4", "p-1.dev20260601-"),
        ("0.untagged.5.g1a2b3c4.dirty", "p-1.dev20260601-"),
        ("svn1234", "p-1.dev20260601-"),
        ("rocm6.2.g1a2b3c4", "p-1.dev20260601+rocm6.2-"),
    ] {
        let project = Project::new("");
        project.wheel(&format!("p-1+{local}-py3-none-any.whl"), "", "");
        project
            .nw(0, "upload --dry-run --date 2026-06-01 *.whl")
            .prints(expected);
    }
}

#[test]
fn a_path_that_would_lose_something_is_refused() {
    let project = Project::new("");
    project.write("sdk-1.0/nightly.json", r#"{"mine": true}"#);
    project.nw(2, "upload sdk-1.0").warns("rename it");
    project.write(&format!("{PURE}/p.py"), "");
    project
        .try_sh("nightwheel upload *.whl")
        .warns("is a folder");
    Project::with_config("store.url = 's3:/bucket'")
        .nw(2, "status")
        .warns("://");
}
