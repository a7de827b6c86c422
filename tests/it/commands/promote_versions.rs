//! `promote`: a release says its version to Python, CMake and pkg-config, and leaves the versions of other code alone.

use crate::support::wheels::{Member, with_dist_info, zip};
use crate::support::{Output, Project};

const WHEEL: &str = "pkg-1.4.0-py3-none-any.whl";

/// Uploads a wheel of these files, which was built as the released 1.4.0, as the nightly of 1.4.1.
fn with_wheel(files: &[(&str, &str)]) -> Project {
    let project = Project::new("");
    let members = files.iter().map(|(name, text)| Member::new(name, *text));
    project.write(WHEEL, zip(&with_dist_info(WHEEL, members.collect(), "")));
    project.nw(0, &format!("upload --date 2026-06-01 --bump patch {WHEEL}"));
    project
}

/// Like [`with_wheel`], for the folder `sdk`, which is uploaded as `mylib-sdk`.
fn upload_sdk(project: &Project) {
    project.nw(
        0,
        "upload --date 2026-06-01 --bump patch --name mylib-sdk --version 1.4.0 sdk",
    );
}

fn write_pc(project: &Project, name: &str, rest: &str) {
    project.write(
        &format!("sdk/lib/pkgconfig/{name}.pc"),
        format!("Name: {name}\nDescription: A library\n{rest}\n"),
    );
}

/// Promotes the night into `release`, and unpacks what it has into `top`.
#[track_caller]
fn promote(project: &Project, options: &str) -> Output {
    project.sh("rm -rf release top; mkdir top");
    let output = project.nw(0, &format!("promote 2026-06-01 --out release {options}"));
    project.sh(r#"
        for file in release/*; do
            case $file in
                *.whl) python3 -m zipfile -e "$file" top ;;
                *.tar.gz) tar xf "$file" -C top --strip-components 1 ;;
            esac
        done
    "#);
    output
}

#[track_caller]
fn refused(project: &Project, options: &str) -> Output {
    let output = project.nw(2, &format!("promote 2026-06-01 --out refused {options}"));
    assert!(!project.exists("refused"));
    output
}

fn python(project: &Project, code: &str) -> String {
    let output = project.sh(&format!("cd top; python3 -B -c 'import pkg; {code}'"));
    output.out.trim().to_owned()
}

fn pkg_config(project: &Project, arguments: &str) -> String {
    let command = format!("PKG_CONFIG_LIBDIR=top/lib/pkgconfig pkg-config {arguments}");
    project.sh(&command).out
}

/// Has CMake look for a package in `top`, and print the version that it finds.
fn find_package(project: &Project, arguments: &str) -> Output {
    let name = arguments.split(' ').next().unwrap();
    project.write(
        "user/CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.20)
            project(user NONE)
            find_package({arguments} REQUIRED)
            message(STATUS \"found ${{{name}_VERSION}}!\")"
        ),
    );
    project.try_sh("rm -rf user/build; cmake -S user -B user/build -DCMAKE_PREFIX_PATH=$PWD/top")
}

/// Has CMake write the version file of a package in `sdk`.
fn write_cmake_package(project: &Project, file: &str, version: &str, mode: &str) {
    let name = file
        .replace("ConfigVersion", "")
        .replace("-config-version", "");
    let config = file
        .trim_end_matches("Version")
        .trim_end_matches("-version");
    project.write(&format!("sdk/lib/cmake/{name}/{config}.cmake"), "");
    project.write(
        "write.cmake",
        format!(
            "include(CMakePackageConfigHelpers)
            set(CMAKE_SIZEOF_VOID_P 8)
            write_basic_package_version_file(sdk/lib/cmake/{name}/{file}.cmake VERSION {version} COMPATIBILITY {mode})"
        ),
    );
    project.sh("cmake -P write.cmake");
}

#[test]
fn tools_cmake_finds_the_release_under_every_kind_of_compatibility() {
    need!("cmake");
    let project = Project::new("");
    let modes = [
        "AnyNewerVersion",
        "SameMajorVersion",
        "SameMinorVersion",
        "SamePatchVersion",
        "SameFullVersion",
        "SemanticVersion",
        "ExactVersion",
    ];
    for mode in modes {
        write_cmake_package(
            &project,
            &format!("MyLib{mode}ConfigVersion"),
            "1.4.0",
            mode,
        );
    }
    write_cmake_package(&project, "zlib-config-version", "1.3.1", "SameMajorVersion");
    upload_sdk(&project);
    promote(&project, "--version 2.1.3");
    for mode in modes {
        for request in ["2.1.3", "2.1.3 EXACT"] {
            find_package(&project, &format!("MyLib{mode} {request}"))
                .exits(0)
                .prints("found 2.1.3!");
        }
        let is_any = mode == "AnyNewerVersion";
        find_package(&project, &format!("MyLib{mode} 1.4.0")).exits((!is_any).into());
    }
    find_package(&project, "zlib 1.3.1 EXACT").exits(0);

    // CMake knows no release candidates.
    promote(&project, "--version 2.2.0rc1");
    find_package(&project, "MyLibExactVersion 2.2.0 EXACT").exits(0);
}

#[test]
fn tools_the_packages_of_an_sdk_still_find_each_other() {
    need!("cmake", "pkg-config");
    let project = Project::new("");
    write_cmake_package(&project, "mylib-config-version", "1.4.0", "ExactVersion");
    write_cmake_package(
        &project,
        "mylib_core-config-version",
        "1.4.0",
        "ExactVersion",
    );
    project.write(
        "sdk/lib/cmake/mylib/mylib-config.cmake",
        "set(mylib_VERSION 1.4.0)\r\nfind_package(mylib_core 1.4.0 EXACT REQUIRED)\r\n",
    );
    write_pc(
        &project,
        "libmylib",
        "v=1.4.0\r\nVersion: ${v}\r\nRequires: zlib >= 1.3.1, \\\r\n  mylib-core = ${v}\r\nLibs: -lmylib-${v}",
    );
    write_pc(&project, "mylib-core", "Version: 1.4.0");
    write_pc(&project, "zlib", "Version: 1.3.1");
    upload_sdk(&project);
    promote(&project, "--version 2.0.0");
    find_package(&project, "mylib 2.0.0 EXACT")
        .exits(0)
        .prints("found 2.0.0!");
    assert_eq!(
        pkg_config(&project, "--modversion libmylib mylib-core zlib"),
        "2.0.0\n2.0.0\n1.3.1\n"
    );
    // No file is renamed, so the library keeps its name.
    assert_eq!(
        pkg_config(&project, "--libs libmylib").trim(),
        "-lmylib-1.4.0"
    );
}

#[test]
fn tools_a_version_file_that_is_written_by_hand_is_rewritten_or_refused() {
    need!("cmake");
    let with_condition = |condition: &str| {
        let project = Project::new("");
        project.write("sdk/lib/cmake/mylib/mylibConfig.cmake", "");
        project.write(
            "sdk/lib/cmake/mylib/mylibConfigVersion.cmake",
            format!(
                "\u{feff}set(PACKAGE_VERSION 1.4.0)  # since 1.0
                if({condition})
                  set(PACKAGE_VERSION_COMPATIBLE TRUE)
                endif()"
            ),
        );
        upload_sdk(&project);
        project
    };
    let project = with_condition(r#""${PACKAGE_FIND_VERSION_MAJOR}" EQUAL "1""#);
    promote(&project, "--version 2.0.0");
    find_package(&project, "mylib 2.0.0").exits(0);
    find_package(&project, "mylib 1.0").exits(1);

    let project = with_condition("PACKAGE_FIND_VERSION VERSION_LESS 1.9");
    refused(&project, "--version 2.0.0").warns("`lib/cmake/mylib/mylibConfigVersion.cmake`");
    promote(&project, "--version 1.4.0");
}

#[test]
fn tools_a_file_whose_owner_cannot_be_told_is_refused_until_the_user_says() {
    need!("pkg-config");
    let project = Project::new("");
    write_pc(&project, "mylib", "Version: 1.4.0");
    write_pc(&project, "codec", "Version: 1.4.0");
    upload_sdk(&project);
    refused(&project, "--version 1.5.0 --force")
        .warns("`lib/pkgconfig/codec.pc` in `mylib")
        .warns("--allow-version-mismatch");
    refused(&project, "--version 1.5.0 --version-file lib/codec.pc")
        .warns("no file has a version to rewrite in `lib/codec.pc`");

    promote(&project, "--version 1.5.0 --allow-version-mismatch").warns("codec.pc");
    assert_eq!(
        pkg_config(&project, "--modversion mylib codec"),
        "1.5.0\n1.4.0\n"
    );
    promote(
        &project,
        "--version 1.5.0 --version-file lib/pkgconfig/codec.pc",
    );
    assert_eq!(
        pkg_config(&project, "--modversion mylib codec"),
        "1.5.0\n1.5.0\n"
    );
}

#[test]
fn a_library_that_shares_only_its_name_with_the_project_is_not_rewritten() {
    let project = with_wheel(&[("pkg/lib/pkgconfig/libpkg.pc", "Version: 0.8.3\n")]);
    refused(&project, "--version 1.5.0").warns("says `0.8.3`");
}

#[test]
fn a_release_has_its_own_version_and_vendored_modules_keep_theirs() {
    let project = with_wheel(&[
        (
            "pkg/__init__.py",
            "\u{feff}from . import six, codec\r\nfrom ._vendor import toml\r\n\
             __version__ = '1.4.0'\r\nversion_info = (1, 4, 0)\r\nVERSION = '7.0'\r\n",
        ),
        ("pkg/six.py", "__version__ = '1.16.0'"),
        ("pkg/codec/__init__.py", "__version__ = '1.3.0'"),
        ("pkg/_vendor/toml/__init__.py", "__version__ = '1.4.0'"),
        ("helper.py", "__version__ = '9.1'"),
    ]);
    promote(&project, "--version 1.5.0");
    assert_eq!(
        python(
            &project,
            "import helper; print(pkg.version_info, pkg.VERSION, *(it.__version__ for it in (pkg, pkg.six, pkg.codec, pkg.toml, helper)))"
        ),
        "(1, 5, 0) 7.0 1.5.0 1.16.0 1.3.0 1.4.0 9.1"
    );
}

#[test]
fn slow_a_version_that_is_read_or_computed_becomes_the_releases() {
    for (init, other) in [
        (
            "import pathlib\n__version__ = (pathlib.Path(__file__).parent / 'VERSION.txt').read_text().strip()",
            ("pkg/VERSION.txt", "1.4.0\n"),
        ),
        (
            "from .version import VERSION\n__version__ = VERSION",
            ("pkg/version.py", "VERSION = \"1.4.0\""),
        ),
        (
            "from .core import __version__",
            ("pkg/core.py", "__version__ = '0.0.0'"),
        ),
        (
            "VERSION = (1, 4, 0)\n__version__ = '.'.join(map(str, VERSION))",
            ("pkg/py.typed", ""),
        ),
        (
            "MAJOR = 1\nMINOR = 4\nPATCH = 0\n__version__ = f'{MAJOR}.{MINOR}.{PATCH}'",
            ("pkg/py.typed", ""),
        ),
        (
            "import importlib.metadata\ntry:\n    __version__ = importlib.metadata.version('pkg')\n\
             except ImportError:\n    __version__ = '0.0.0'",
            ("pkg/py.typed", ""),
        ),
    ] {
        let project = with_wheel(&[("pkg/__init__.py", init), other]);
        promote(&project, "--version 2.1.0");
        assert_eq!(
            python(&project, "print(pkg.__version__)"),
            "2.1.0",
            "{init}"
        );
    }
}

#[test]
fn slow_a_version_that_cannot_be_made_true_is_refused() {
    for (init, version) in [
        ("__version__ = '1.4.0'\n__version__ += '.dev0'", "1.5.0"),
        ("V = {'a': '1.4.0'}\n__version__ = V['a']", "1.5.0"),
        (
            "MAJOR = 1\nMINOR = 4\nTAG = '.dev0'\n__version__ = f'{MAJOR}.{MINOR}{TAG}'",
            "1.5",
        ),
        (
            "VERSION = (1, 4, 0)\n__version__ = '%d.%d.%d' % VERSION",
            "1.5.0rc1",
        ),
    ] {
        let project = with_wheel(&[("pkg/__init__.py", init)]);
        refused(&project, &format!("--version {version}")).warns("`pkg/__init__.py` in `pkg-1.5");
    }
    let init = "V = {'a': '1.4.0'}\n__version__ = V['a']";
    let project = with_wheel(&[("pkg/__init__.py", init)]);
    promote(
        &project,
        r#"--version 1.5.0 --version-file "pkg/__init__.py='a': '(.*)'""#,
    );
    assert_eq!(python(&project, "print(pkg.__version__)"), "1.5.0");
}

#[test]
fn tools_the_file_of_setuptools_scm_is_what_it_would_write_for_the_release() {
    need!(".tools/venv");
    let project = Project::new("");
    let dump = |version: &str, file: &str| {
        project.sh(&format!(
            "$REPO/.tools/venv/bin/python -c 'import setuptools_scm as scm; scm.dump_version(\".\", \"{version}\", \"{file}\")'"
        ));
    };
    dump("1.4.1.dev20260601+cpu", "nightly.py");
    let wheel = "pkg-1.4.1.dev20260601+cpu-py3-none-any.whl";
    project.wheel_from_files(wheel, "pkg/_version.py=nightly.py");
    project.nw(0, &format!("upload --keep-version {wheel}"));
    for (options, version) in [("1.5 --no-local", "1.5"), ("2.0.0rc1", "2.0.0rc1+cpu")] {
        let output = promote(&project, &format!("--version {options}"));
        assert!(!output.err.contains("_version.py"), "{output}");
        dump(version, "expected.py");
        assert_eq!(
            project.read("top/pkg/_version.py"),
            project.read("expected.py")
        );
    }
}

#[test]
fn tools_a_version_that_is_compiled_in_is_only_a_warning() {
    need!("cc");
    let project = Project::new("");
    project.sh(r#"
        mkdir -p sdk/lib sdk/include
        echo '#define MYLIB_VERSION "1.4.0"' >sdk/include/mylib.h
        echo 'const char *v() { return MYLIB_VERSION; }' | cc -xc - -include sdk/include/mylib.h -shared -fPIC -o sdk/lib/libmylib.so
    "#);
    upload_sdk(&project);
    promote(&project, "--version 1.5.0")
        .warns("lib/libmylib.so` in")
        .warns("include/mylib.h` in")
        .warns("still holds 1.4.0");
    assert_eq!(
        project.sha256("top/lib/libmylib.so"),
        project.sha256("sdk/lib/libmylib.so")
    );
    let output = promote(&project, "--version 1.4.0");
    assert!(!output.err.contains("still holds"), "{output}");
}

#[test]
fn slow_a_date_that_stays_is_named_wherever_the_version_has_it() {
    for version in [
        "3.0rc20260601",
        "3.0a20260601",
        "3.0.20260601",
        "3.0.post20260601",
    ] {
        let project = Project::new("");
        let wheel = format!("pkg-{version}-py3-none-any.whl");
        project.write("table.bin", format!("\0{version}\0"));
        project.write(
            "notes.txt",
            format!("{version}, not 1{version} or {version}15"),
        );
        project.wheel_from_files(&wheel, "table.bin notes.txt");
        project.nw(0, &format!("upload --keep-version {wheel}"));
        promote(&project, "--version 3.1")
            .warns("`table.bin` in `pkg-3.1-py3-none-any.whl` still holds the nightly's date");
        assert_eq!(
            project.read("top/notes.txt"),
            format!("3.1, not 1{version} or {version}15")
        );
    }
}

#[test]
fn a_release_has_no_member_with_a_comment() {
    let project = Project::new("");
    project.wheel(WHEEL, "answer = 42", "");
    project.sh(&format!(
        r#"python3 -c 'import zipfile
with zipfile.ZipFile("{WHEEL}", "a") as wheel:
    for member in wheel.infolist():
        member.comment = b"by hand"
    wheel.comment = b""'
        grep -qa 'by hand' {WHEEL}
        nightwheel upload --date 2026-06-01 {WHEEL}"#
    ));
    promote(&project, "--version 1.5.0");
    project.try_sh("grep -a 'by hand' release/*.whl").exits(1);
    assert_eq!(python(&project, "print(pkg.answer)"), "42");
    project.nw(0, "inspect release/*.whl");
}

#[test]
fn tools_a_release_takes_its_debug_files_along() {
    need!("cc");
    let project = Project::new("");
    project.sh("
        mkdir -p sdk/lib
        echo 'int f(int *p) { return *p; }' | cc -xc - -g -shared -fPIC -Wl,--build-id -o sdk/lib/libmylib.so
        nightwheel upload --date 2026-06-01 --symbols --name mylib --version 1.4.0 sdk
    ");
    let nightly = project.sha256("public/symbols/buildid/*/debuginfo");
    promote(&project, "--version 1.4.0");
    assert_eq!(
        project.sha256("release/symbols/buildid/*/debuginfo"),
        nightly
    );

    project.nw(0, "promote 2026-06-01 --version 1.4.0 --to releases");
    project.write(
        "releases.toml",
        "store.url = 'releases'\nretention = { nights = 1, grace = '0s' }",
    );
    project.nw(0, "--config releases.toml prune");
    assert_eq!(
        project.sha256("releases/symbols/buildid/*/debuginfo"),
        nightly
    );
    project.nw(0, "verify --deep releases");
    project.sh("rm releases/symbols/buildid/*/debuginfo");
    project.nw(1, "verify releases").prints("debuginfo");
}

#[test]
fn a_version_tuple_in_another_module_is_rewritten_and_a_renamed_constant_is_refused() {
    let project = with_wheel(&[
        (
            "pkg/__init__.py",
            "__version__ = '1.4.0'\nfrom .parts import version_info",
        ),
        ("pkg/parts.py", "version_info = (1, 4, 0)"),
    ]);
    promote(&project, "--version 2.0.0");
    assert_eq!(python(&project, "print(pkg.version_info)"), "(2, 0, 0)");

    let project = with_wheel(&[
        (
            "pkg/__init__.py",
            "from .meta import RELEASE as __version__",
        ),
        ("pkg/meta.py", "RELEASE = '1.4.0'"),
    ]);
    refused(&project, "--version 2.0.0").warns("pkg/__init__.py");
}

#[test]
fn a_header_that_keeps_the_old_version_in_three_macros_gets_a_warning() {
    let project = Project::new("");
    project.write(
        "sdk/include/mylib.h",
        "#define MYLIB_VERSION_MAJOR 1\n#define MYLIB_VERSION_MINOR 4\n#define MYLIB_VERSION_PATCH 0\n",
    );
    upload_sdk(&project);
    promote(&project, "--version 2.0.0")
        .warns("`include/mylib.h` in")
        .warns("still holds 1.4.0");
}

#[test]
fn tools_a_limit_on_another_module_moves_with_it_or_stops_the_release() {
    need!("pkg-config");
    let project = Project::new("");
    write_pc(&project, "mylib-core", "Version: 1.4.0");
    write_pc(
        &project,
        "mylib",
        "Version: 1.4.0\nRequires: mylib-core >= 1.4.0, mylib-core < 2\nConflicts: mylib-core > 1.4.0",
    );
    upload_sdk(&project);
    promote(&project, "--version 1.5.0");
    assert_eq!(
        pkg_config(&project, "--libs --modversion mylib").trim(),
        "1.5.0"
    );
    assert!(
        project
            .read("top/lib/pkgconfig/mylib.pc")
            .contains("Conflicts: mylib-core > 1.5.0")
    );
    refused(&project, "--version 2.0.0").warns("limits `mylib-core` by 2, which rules out 2.0.0");
}
