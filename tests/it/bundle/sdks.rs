//! SDKs whose CMake and pkg-config files name other packages. Users' builds run with those packages gone.

use crate::support::Project;
use crate::support::compilers::compile;

/// Installs the package `markup` into `deps`, whose library has another soname than its link name, and a static `libextra.a`.
/// The SDK's `m.h` includes markup's headers, and its `m()` returns 40.
const MACHINE: &str = r#"
    mkdir -p deps/lib/pkgconfig deps/include/markup sdk/lib/pkgconfig sdk/lib/cmake/m sdk/include
    so deps/lib/libhidden.so.3 'int hidden() { return 1; }' -Wl,-soname,libhidden.so.3
    ln -s libhidden.so.3 deps/lib/libhidden.so
    so deps/lib/libmarkup-0.so.2.9 'int markup() { return 1; }' -Wl,-soname,libmarkup-0.so.2
    ln -s libmarkup-0.so.2.9 deps/lib/libmarkup-0.so.2
    ln -s libmarkup-0.so.2 deps/lib/libmarkup.so
    echo 'int extra() { return 1; }' | cc -c -xc - -o extra.o; ar rc deps/lib/libextra.a extra.o
    echo '#include "parts.h"' >deps/include/markup/markup.h
    printf '#include <stdio.h>\nint markup(void);\n' >deps/include/markup/parts.h
    echo 'int unrelated;' >deps/include/unrelated.h
    for name in markup hidden; do
        printf '%s\n' prefix=$PWD/deps "Name: $name" 'Description: d' 'Version: 2' \
            "Libs: -L\${prefix}/lib -l$name" 'Cflags: -I${prefix}/include -DMARKUP=1' >deps/lib/pkgconfig/$name.pc
    done
    echo 'int rare;' >deps/include/markup/rare.h
    printf '#include <markup/markup.h>\nint m(void), extra(void);\n' >sdk/include/m.h
    so sdk/lib/libm1.so 'int m() { return 38 + markup() + hidden(); }' -Ldeps/lib -lmarkup -lhidden -Wl,-rpath,$PWD/deps/lib
"#;

/// Bundles the SDK, expects no finding, and unpacks it as `elsewhere/sdk` on a machine without `deps`.
fn bundle_and_move(project: &Project) {
    let output = project.nw(0, "bundle sdk");
    assert!(!output.err.contains("warning"), "{output}");
    project.assert_stable("sdk");
    project.sh("rm -r deps sdk; mkdir elsewhere; tar -C elsewhere -xf wheelhouse/*");
    assert!(!project.exists("elsewhere/sdk/include/unrelated.h"));
    assert!(project.exists("elsewhere/sdk/include/markup/rare.h"));
}

#[test]
fn tools_pkg_config_works_without_the_modules_whose_libraries_are_bundled() {
    need!("cc", "pkg-config");
    let project = compile(MACHINE);
    project.write(
        "sdk/lib/pkgconfig/m.pc",
        "libdir=ROOT/build/lib\r\nincludedir=ROOT/build/include\r\nName: m\r\nDescription: m\r\nVersion: 1\r\n\
         Requires: markup >= 2\r\nRequires.private: hidden\r\nLibs: -L${libdir} -lm1 -lextra # ours\r\nCflags: -I${includedir}\r\n"
            .replace("ROOT", project.root.to_str().unwrap()),
    );
    project
        .nw(0, "inspect sdk")
        .prints("build-path")
        .prints("needs `markup`, `hidden`, `-lextra` from the user's machine");
    bundle_and_move(&project);
    project.write(
        "main.c",
        "#include <m.h>\nint main() { return m() + markup() * MARKUP + extra(); }",
    );
    project
        .sh(r"
            export PKG_CONFIG_LIBDIR=elsewhere/sdk/lib/pkgconfig
            cc main.c -o user $(pkg-config --cflags --libs m)
            pkg-config --static --libs m
        ")
        .prints("-lhidden");
    project
        .try_sh("LD_LIBRARY_PATH=elsewhere/sdk/lib ./user")
        .exits(42);
}

#[test]
fn tools_find_package_works_however_the_sdk_names_its_dependencies() {
    need!("cc", "cmake", "ninja", "pkg-config");
    for (search, link_to) in [
        (
            "",
            "ROOT/deps/lib/libmarkup.so;/usr/lib/x86_64-linux-gnu/libm.so",
        ),
        ("", "-lmarkup"),
        (
            "find_dependency(Markup 2 CONFIG)\nfind_dependency(Hidden)",
            "Markup::markup",
        ),
        ("find_package(Markup REQUIRED parser)", "markup"),
        (
            "find_dependency(PkgConfig)\npkg_check_modules(Markup REQUIRED IMPORTED_TARGET markup)",
            "PkgConfig::Markup",
        ),
    ] {
        let project = compile(MACHINE);
        let config = format!(
            r#"include(CMakeFindDependencyMacro)
{search}
add_library(m::m SHARED IMPORTED)
set_target_properties(m::m PROPERTIES
  IMPORTED_LOCATION "ROOT/sdk/lib/libm1.so"
  INTERFACE_INCLUDE_DIRECTORIES "ROOT/sdk/include;ROOT/deps/include"
  INTERFACE_LINK_LIBRARIES "{link_to};\$<LINK_ONLY:ROOT/deps/lib/libextra.a>")
"#
        );
        project.write(
            "sdk/lib/cmake/m/mConfig.cmake",
            config.replace("ROOT", project.root.to_str().unwrap()),
        );
        let findings = project.nw(0, "inspect sdk").prints("build-path").out;
        assert_eq!(findings.contains("needs `Markup`"), !search.is_empty());
        bundle_and_move(&project);

        project.write(
            "user/main.c",
            "#include <m.h>\nint main() { return m() + markup() + extra(); }",
        );
        project.write(
            "user/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(m REQUIRED)\n\
             add_executable(user main.c)\ntarget_link_libraries(user m::m)",
        );
        project.sh(
            "cmake -GNinja -S user -B build -DCMAKE_PREFIX_PATH=$PWD/elsewhere/sdk; ninja -C build",
        );
        project.try_sh("build/user").exits(42);
    }
}

#[test]
fn tools_what_an_sdk_still_needs_from_the_machine_is_a_finding_unless_it_is_declared() {
    need!("cc");
    let project = compile(MACHINE);
    project.write(
        "sdk/lib/cmake/m/mConfig.cmake",
        "find_dependency(Eigen3)\nset(M_INCLUDE_DIRS /usr/include/eigen3)\n",
    );
    project.write("sdk/lib/pkgconfig/m.pc", "Name: m\nRequires: eigen3\n");
    project
        .nw(0, "bundle sdk")
        .warns("names `/usr/include/eigen3` on line 2")
        .warns("needs `Eigen3` from the user's machine")
        .warns("needs `eigen3` from the user's machine");
    let output = project
        .nw(0, "bundle --external '?igen3' sdk")
        .warns("build-path");
    assert!(!output.err.contains("outside-package"), "{output}");
}

#[test]
fn tools_a_static_sdk_gets_the_shared_libraries_that_only_its_users_link_to() {
    need!("cc", "pkg-config");
    let project = compile(MACHINE);
    project.sh(r"
        rm sdk/lib/libm1.so
        echo 'int m() { return 41 + markup(); }' | cc -w -c -xc - -o m.o; ar rc sdk/lib/libm1.a m.o
        printf '%s\n' 'Name: m' 'Description: m' 'Version: 1' 'Requires: markup' 'Libs: -L${pcfiledir}/.. -lm1' >sdk/lib/pkgconfig/m.pc
        echo '#include <unrelated.h>' >sdk/include/more.h
    ");
    project
        .nw(0, "bundle --search deps/lib sdk")
        .warns("include `unrelated.h`, which go by the name of no bundled library");
    project.sh("
        rm -r deps sdk; tar -xf wheelhouse/*
        echo 'int main() { return m(); }' >main.c
        cc -w main.c -o user $(PKG_CONFIG_LIBDIR=sdk/lib/pkgconfig pkg-config --libs m)
    ");
    project.try_sh("LD_LIBRARY_PATH=sdk/lib ./user").exits(42);
}

#[test]
fn tools_a_job_bundles_debians_openssl_with_all_of_its_headers() {
    need!("cc", "cmake", "ninja", "/usr/include/openssl/sha.h");
    let recipe = r#"
        version = "1"
        build.run = "cc -shared -fPIC m.c -lssl -o sdk/lib/libm1.so"

        [[archive]]
        dir = "sdk"
        bundle = true
    "#;
    let project = Project::new("").recipe("m", recipe);
    project.write(
        "recipes/m/m.c",
        "void *TLS_method(); int m() { return TLS_method() != 0; }",
    );
    project.write(
        "recipes/m/sdk/include/m.h",
        "#include <openssl/ssl.h>\nint m(void);",
    );
    project.write(
        "recipes/m/sdk/lib/cmake/m/mConfig.cmake",
        r#"find_package(OpenSSL REQUIRED)
add_library(m::m INTERFACE IMPORTED)
set_target_properties(m::m PROPERTIES INTERFACE_LINK_LIBRARIES "${CMAKE_CURRENT_LIST_DIR}/../../libm1.so;OpenSSL::SSL")"#,
    );
    project.write(
        "user/main.c",
        "#include <m.h>\n#include <openssl/cms.h>\nint main() { return m() + (OpenSSL_version_num() == OPENSSL_VERSION_NUMBER); }",
    );
    project.write(
        "user/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(m REQUIRED)\n\
         add_executable(user main.c)\ntarget_link_libraries(user m::m)",
    );
    project
        .sh("
            nightwheel build; mkdir sdk; tar -C sdk --strip-components 1 -xf dist/*.gz
            cmake -GNinja -S user -B build -DCMAKE_PREFIX_PATH=$PWD/sdk -DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON
            ninja -C build; ninja -C build -t deps; ldd build/user
        ")
        .prints("sdk/include/openssl/cms.h")
        .omits("/usr/include/openssl")
        .omits("linux-gnu/libcrypto");
    project.try_sh("build/user").exits(2);
}

#[test]
fn tools_a_config_file_that_is_not_utf8_keeps_its_bytes_and_is_named() {
    need!("cc");
    let project = compile(MACHINE);
    let latin1 = b"# J\xfcrgen\nName: m\nDescription: m\nVersion: 1\nRequires: markup\n";
    project.write("sdk/lib/pkgconfig/m.pc", latin1);
    project.nw(0, "bundle sdk").warns("m.pc` is not UTF-8");
    project.sh("mkdir out; tar -C out -xf wheelhouse/*");
    assert_eq!(project.read_bytes("out/sdk/lib/pkgconfig/m.pc"), latin1);
}
