//! Mach-O files. Nothing here can run them, so other readers check them.

use super::fixtures::bundled;
use crate::support::compilers::compile;

#[test]
fn tools_condas_libraries_are_bundled_and_signed_again() {
    need!("llvm-objdump", ".tools/libraries", ".tools/venv");
    let project = compile(
        "
        lib=$REPO/.tools/libraries/osx-arm64/lib
        dylib m.so aarch64-macos.11.0 'int cblas_ddot(), TLS_method(); int m() { return cblas_ddot() + TLS_method(); }' \
            $lib/libopenblas.0.dylib $lib/libssl.3.dylib -Wl,-rpath,$lib,-headerpad_max_install_names
        ",
    );
    let wheel = "p-1-py3-none-macosx_11_0_arm64.whl";
    project.wheel_from_files(wheel, "p/m.so=m.so");
    let names = bundled(&project.nw(0, &format!("bundle --json {wheel}")));
    for name in [
        "libopenblas-#.0.dylib",
        "libgfortran-#.5.dylib",
        "libssl-#.3.dylib",
        "libcrypto-#.3.dylib",
    ] {
        assert!(names.contains(name), "{names}");
    }
    assert_eq!(project.verdict("wheelhouse/*"), "macosx_11_0_arm64");
    project.sh("python3 -m zipfile -e wheelhouse/* site");
    project.assert_sound("site/p/m.so site/p.libs/*");
    project.sh(r#"
        for file in site/p/m.so site/p.libs/*; do
            llvm-objdump --macho --dylibs-used $file | awk '/@loader_path/ { print substr($1, 13) }' | while read -r path; do
                test -f ${file%/*}$path
            done
            rpaths=$(llvm-objdump --macho --rpaths $file | sed 1d)
            [ -z "$rpaths" ]
        done
    "#);
    project
        .try_sh("printf x | dd of=site/p/m.so bs=1 seek=9000 conv=notrunc; python $REPO/scripts/check_binaries.py site/p/m.so")
        .exits(1)
        .prints("signature does not match");
}

/// Builds the fat `m.dylib` and `deps/liba.dylib`, which name each other by absolute paths. Their slices stay beside them.
const FAT: &str = r"
    mkdir deps
    for arch in aarch64 x86_64; do
        dylib deps/$arch aarch64-macos.11.0 'int a() { return 1; }' -target $arch-macos.11.0 -Wl,-install_name,$PWD/deps/liba.dylib,-headerpad_max_install_names
        cp deps/$arch a.dylib
        dylib $arch $arch-macos.11.0 'int a(); int m() { return a(); }' a.dylib -Wl,-install_name,$PWD/sdk/lib/libm1.dylib,-headerpad_max_install_names
    done
    lipo=$(dirname $(readlink -f $(which llvm-objdump)))/llvm-lipo
    $lipo -create aarch64 x86_64 -output m.dylib
    $lipo -create deps/aarch64 deps/x86_64 -output deps/liba.dylib
";

#[test]
fn tools_every_slice_is_changed_and_a_library_must_have_them_all() {
    need!("llvm-objdump", ".tools/venv");
    let project = compile(FAT);
    project.sh(r#"
        mkdir -p sdk/lib/cmake
        cp m.dylib sdk/lib/libm1.dylib
        printf '  IMPORTED_%s "%s"\n' LOCATION $PWD/sdk/lib/libm1.dylib SONAME $PWD/sdk/lib/libm1.dylib >sdk/lib/cmake/m.cmake
    "#);
    project
        .nw(0, "bundle sdk")
        .prints("sdk-macosx_11_0_universal2.tar.gz");
    project.assert_stable("sdk");
    project.sh("mkdir out; tar -C out -xf wheelhouse/*");
    project.assert_sound("out/sdk/lib/*.dylib");
    let listing = project
        .sh("llvm-objdump --macho --arch=all --dylibs-used out/sdk/lib/*.dylib")
        .out;
    for name in [
        "@rpath/libm1.dylib",
        "@rpath/liba.dylib",
        "@loader_path/liba.dylib",
    ] {
        assert_eq!(listing.matches(name).count(), 2, "{listing}");
    }
    assert_eq!(
        project.read("out/sdk/lib/cmake/m.cmake"),
        "  IMPORTED_LOCATION \"${CMAKE_CURRENT_LIST_DIR}/../libm1.dylib\"\n  IMPORTED_SONAME \"@rpath/libm1.dylib\"\n"
    );

    project.sh("cp deps/aarch64 deps/liba.dylib");
    project
        .nw(2, "bundle sdk")
        .warns("liba.dylib` is built for macos-arm64");
}

#[test]
fn tools_a_header_with_no_room_is_an_error_that_names_the_linker_option() {
    need!(".tools/venv");
    let project = compile(
        "
        dylib liba.dylib x86_64-macos.11.0 'int a() { return 1; }' -Wl,-install_name,@rpath/liba.dylib
        dylib m.so x86_64-macos.11.0 'int a(); int m() { return a(); }' liba.dylib -Wl,-headerpad,0
        ",
    );
    let wheel = "p-1-py3-none-macosx_11_0_x86_64.whl";
    project.wheel_from_files(wheel, &format!("{}m.so=m.so", "p/".repeat(100)));
    project
        .nw(2, &format!("bundle --search . {wheel}"))
        .warns("-headerpad_max_install_names");
}

#[test]
fn tools_no_load_command_is_left_twice() {
    need!("llvm-objdump", ".tools/venv");
    let project = compile(
        r"
        mkdir deps
        for name in liba.dylib liba.1.dylib; do
            dylib deps/$name aarch64-macos.11.0 'int a() { return 1; }' -Wl,-install_name,$PWD/deps/$name,-headerpad_max_install_names
        done
        dylib m.so aarch64-macos.11.0 'int a(); int m() { return a(); }' deps/liba.dylib deps/liba.1.dylib \
            -Wl,-rpath,@loader_path/one,-rpath,@loader_path/two,-headerpad_max_install_names
        ln -sf liba.1.dylib deps/liba.dylib
        # Linkers now drop a repeated run path themselves.
        sed -i s,@loader_path/two,@loader_path/one, m.so
        ",
    );
    let wheel = "p-1-py3-none-macosx_11_0_arm64.whl";
    project.wheel_from_files(wheel, "m.so");
    project
        .try_sh(&format!("nightwheel inspect {wheel}"))
        .prints("names `@loader_path/one` twice");
    project.nw(0, &format!("bundle {wheel}"));
    project.assert_stable(wheel);
    project
        .nw(0, "inspect wheelhouse/*")
        .omits("repeated-load-command");
    project.sh("python3 -m zipfile -e wheelhouse/* site");
    project.assert_sound("site/m.so");
    let commands = project
        .sh("llvm-objdump --macho --rpaths --dylibs-used site/m.so")
        .prints("@loader_path/p.libs/liba-")
        .prints("@loader_path/p.libs/./liba-");
    assert_eq!(commands.out.matches("@loader_path/one").count(), 1);
}

#[test]
fn tools_dyld_library_path_reaches_steps_and_bundling_past_a_shell_that_drops_it() {
    need!(".tools/venv");
    let recipe = r#"
        matrix.platform = "macos-arm64"
        build.env = { DYLD_LIBRARY_PATH = "ROOT/it's here" }
        build.run = 'printenv DYLD_LIBRARY_PATH >ROOT/seen'

        [[wheel]]
        files = "*.whl"
        bundle = true
    "#;
    let project = compile(
        r#"
        mkdir "it's here" protected
        dylib liba.dylib aarch64-macos.11.0 'int a() { return 1; }' -Wl,-install_name,/gone/liba.dylib,-headerpad_max_install_names
        dylib m.so aarch64-macos.11.0 'int a(); int m() { return a(); }' liba.dylib -Wl,-headerpad_max_install_names
        mv liba.dylib "it's here"
        # macOS starts its own shells without these variables.
        printf '#!/bin/sh\nunset DYLD_LIBRARY_PATH\nexec /bin/sh "$@"\n' >protected/sh
        chmod +x protected/sh
        "#,
    )
    .recipe("p", recipe);
    project.wheel_from_files("p-1-py3-none-macosx_11_0_arm64.whl", "m.so");
    project
        .sh("mv *.whl recipes/p; PATH=$PWD/protected:$PATH nightwheel build; python3 -m zipfile -l dist/*.whl")
        .prints("p.libs/liba-");
    assert!(project.read("seen").ends_with("/it's here\n"));
}
