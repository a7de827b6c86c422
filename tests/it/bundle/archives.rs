//! Archives of C libraries.

use super::fixtures::CHAIN;
use crate::support::compilers::compile;

/// A library whose installed files name the folders of its build, as they do if `CMAKE_INSTALL_LIBDIR` is absolute.
const LIBRARY: &str = r"
cmake_minimum_required(VERSION 3.20)
project(m C)
add_library(m1 SHARED m.c)
set_target_properties(m1 PROPERTIES VERSION 1.0 SOVERSION 1 INSTALL_RPATH ${DEPS})
target_link_libraries(m1 PUBLIC ${DEPS}/liba.so)
target_include_directories(m1 INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_PREFIX}/include>)
install(TARGETS m1 EXPORT m DESTINATION ${CMAKE_INSTALL_PREFIX}/lib)
install(EXPORT m FILE mConfig.cmake DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/cmake/m)
install(FILES m.h DESTINATION include)
";

const CONSUMER: &str = "
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(m REQUIRED)
add_executable(user main.c)
target_link_libraries(user m1)
";

#[test]
fn tools_an_archive_unpacked_anywhere_is_found_by_cmake_and_pkg_config() {
    need!("cc", "cmake", "ninja", "pkg-config");
    let project = compile(CHAIN);
    project.write("source/CMakeLists.txt", LIBRARY);
    project.write("source/m.c", "int a(); int m() { return a() + 1; }");
    project.write("source/m.h", "int a(); int m();");
    project.write("user/CMakeLists.txt", CONSUMER);
    project.write(
        "user/main.c",
        "#include <m.h>\nint main() { return m() + a(); }",
    );
    project.sh(r#"
        ln -s liba.so.1 deps/liba.so
        cmake -GNinja -S source -B build -DDEPS=$PWD/deps "-DCMAKE_INSTALL_PREFIX=$PWD/the prefix/m-1.0"
        ninja -C build install
        mkdir 'the prefix/m-1.0/lib/pkgconfig'
        printf '%s\r\n' "prefix=$PWD/the\\ prefix/m-1.0" 'Name: m' 'Description: m' 'Version: 1' 'URL: https://example.org/m' \
            'Cflags: -I${prefix}/include' "Libs: -L\${prefix}/lib -lm1 -L$PWD/deps -la" >'the prefix/m-1.0/lib/pkgconfig/m.pc'
    "#);
    let output = project.nw(0, "bundle 'the prefix/m-1.0'");
    assert!(!output.err.contains("warning"), "{output}");
    project.assert_stable("'the prefix/m-1.0'");

    project.sh("rm -r deps build 'the prefix'; mkdir elsewhere; tar -C elsewhere -xf wheelhouse/m-1.0-manylinux_2_5_x86_64.tar.gz");
    assert_eq!(
        project.sh("readlink elsewhere/m-1.0/lib/libb.so.1").out,
        "libb.so.1.2\n"
    );
    assert_eq!(
        project.sh("grep -rl $PWD elsewhere").out,
        "elsewhere/m-1.0/nightwheel.cdx.json\n"
    );
    assert_eq!(
        project.sbom("elsewhere/m-1.0", "nightwheel.cdx.json").len(),
        2
    );
    project.sh(r"
        cmake -GNinja -S user -B build -DCMAKE_PREFIX_PATH=$PWD/elsewhere/m-1.0
        ninja -C build
        export PKG_CONFIG_PATH=$PWD/elsewhere/m-1.0/lib/pkgconfig
        cc user/main.c -o by-pkg-config $(pkg-config --cflags --libs m) -Wl,-rpath,$PWD/elsewhere/m-1.0/lib
    ");
    project.try_sh("build/user").exits(83);
    project.try_sh("./by-pkg-config").exits(83);
}

#[test]
fn tools_every_kind_of_archive_is_bundled_and_its_sbom_lies_beside_its_description() {
    need!("cc", "xz", ".tools/venv");
    let project = compile(&format!(
        "{CHAIN}
        mkdir -p sdk-1.0/lib64
        so sdk-1.0/lib64/m.so 'int m() {{ return a() + 1; }}' deps/liba.so.1 -Wl,-rpath,'$ORIGIN/../../deps'
        tar -cJf wrapped-1.0.tar.xz sdk-1.0
        tar -C sdk-1.0 -czf bare-1.0.tar.gz .
        python3 -m zipfile -c zipped-1.0.zip sdk-1.0"
    ));
    // Only a folder is still where its run path leads somewhere.
    project.nw(0, "upload --bundle sdk-1.0");
    project.nw(0, "upload --bundle --search deps *-1.0.*");
    project
        .nw(0, "bundle --search deps zipped-1.0.zip")
        .prints("zipped-1.0-manylinux_2_5_x86_64.zip");
    project.assert_stable("--search deps zipped-1.0.zip");
    project.sh("rm -r deps");
    for name in ["sdk", "wrapped", "bare", "zipped"] {
        project.sh(&format!(
            "mkdir {name}; tar -C {name} --strip-components 1 -xf public/latest/{name}-*.tar.gz"
        ));
        assert_eq!(project.call(&format!("{name}/lib64/m.so")), "42");
        assert_eq!(
            project.json(&format!("{name}/nightly.json"))["tag"],
            "manylinux_2_5_x86_64"
        );
        assert_eq!(project.sbom(name, "nightwheel.cdx.json").len(), 2);
        project
            .try_sh(&format!("grep /deps {name}/lib64/m.so"))
            .exits(1);
    }
}

#[test]
fn tools_two_libraries_of_one_name_do_not_fit_into_an_archive() {
    need!("cc");
    let project = compile(
        r#"
        mkdir -p 1 2 sdk/lib
        for n in 1 2; do
            so $n/liba.so "int a() { return $n; }" -Wl,-soname,liba.so
            so sdk/lib/m$n.so 'int m() { return a(); }' $n/liba.so -Wl,-rpath,$PWD/$n
        done
        "#,
    );
    project
        .nw(2, "bundle sdk")
        .warns("2/liba.so` cannot be bundled as `lib/liba.so`");
}
