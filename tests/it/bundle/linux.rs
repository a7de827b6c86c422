//! Linux wheels.

use super::fixtures::{CHAIN, WHEEL, bundled, with_chain};
use crate::support::compilers::compile;

#[test]
fn tools_a_bundled_wheel_runs_without_the_build_and_gets_the_tag_that_it_proves() {
    need!("cc", "uv", "llvm-objdump", "auditwheel");
    let project = with_chain();
    let before = project.sha256(WHEEL);
    let output = project.nw(0, &format!("bundle --json {WHEEL}"));
    assert_eq!(bundled(&output), "p.libs/liba-#.so.1 p.libs/libb-#.so.1");
    assert_eq!(project.sha256(WHEEL), before);
    project.assert_stable(WHEEL);

    project.sh("rm -r deps");
    let result = "wheelhouse/p-1-py3-none-manylinux_2_5_x86_64.whl";
    assert_eq!(project.verdict(result), "manylinux_2_5_x86_64");
    project
        .sh(&format!("auditwheel show {result}"))
        .prints("manylinux_2_5_x86_64");
    project.install(result);
    assert_eq!(project.call("site/p/m.so"), "42");
    project.assert_sound("site/p/m.so site/p.libs/*");
    project
        .try_sh("grep -l $PWD site/p/m.so site/p.libs/*")
        .exits(1);
    // Users and distributions strip what they get.
    project.sh("strip site/p/m.so site/p.libs/*");
    assert_eq!(project.call("site/p/m.so"), "42");
}

#[test]
fn tools_debians_and_condas_libraries_are_bundled_and_named_in_the_sbom() {
    need!("cc", "uv", "unshare", "llvm-objdump", ".tools/libraries");
    need!("/usr/include/openssl/sha.h", "/usr/include/unicode/uchar.h");
    let project = compile(
        r#"
        cp -a $REPO/.tools/libraries/linux-64 conda
        rm conda/lib/libgomp.*
        so m.so '
            #include <openssl/sha.h>
            #include <unicode/uchar.h>
            double cblas_ddot(int, double *, int, double *, int);
            int m() {
                double x[] = {1, 2, 3};
                unsigned char digest[32];
                int threads = 0;
                #pragma omp parallel num_threads(3) reduction(+: threads)
                threads++;
                return cblas_ddot(3, x, 1, x, 1) == 14 && SHA256("", 0, digest)[0] == 0xe3 && u_toupper(0xe9) == 0xc9 ? threads : 0;
            }' -fopenmp -lcrypto -licuuc conda/lib/libopenblas.so.0 -Wl,-rpath,$PWD/conda/lib
        "#,
    );
    project.wheel_from_files(WHEEL, "p/m.so=m.so");
    project.nw(0, &format!("bundle {WHEEL}"));
    project.install("wheelhouse/*manylinux*.whl");
    project.assert_sound("site/p/m.so site/p.libs/*");

    let components = project.sbom("site", "p-1.dist-info/sboms/nightwheel.cdx.json");
    let urls = Vec::from_iter(components.iter().map(|it| it["purl"].as_str().unwrap()));
    let expected = [
        "deb/debian/libssl",
        "deb/debian/libicu",
        "deb/debian/libgomp1@",
        "conda/libopenblas@",
        "conda/libgfortran5@",
    ];
    for start in expected {
        assert!(
            urls.iter()
                .any(|url| url.starts_with(&format!("pkg:{start}"))),
            "{start} in {urls:?}"
        );
    }
    let origins = Vec::from_iter(
        components
            .iter()
            .map(|it| it["properties"][0]["value"].as_str().unwrap()),
    );
    let hide = format!(
        "for file in {}; do mount --bind /dev/null $file; done",
        origins.join(" ")
    );
    project.write(
        "call.py",
        "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).m())",
    );
    let call = |library: &str| {
        project.try_sh(&format!(
            "unshare -rm sh -ec '{hide}; python3 call.py {library}'"
        ))
    };
    call("./m.so").exits(1).warns("OSError");
    call("site/p/m.so").exits(0).prints("3");
}

#[test]
fn tools_an_aarch64_program_is_bundled_from_here_and_runs_under_qemu() {
    need!(
        "qemu-aarch64",
        "llvm-objdump",
        ".tools/libraries",
        ".tools/venv"
    );
    let project = compile(
        r"
        cp -a $REPO/.tools/libraries/linux-aarch64/lib arm
        mkdir -p sdk/bin
        echo 'double cblas_ddot(int, double *, int, double *, int);
            int main() { double x[] = {1, 2, 3}; return cblas_ddot(3, x, 1, x, 1); }' >main.c
        zig cc -target aarch64-linux-gnu.2.28 main.c arm/libopenblas.so.0 -o sdk/bin/dot
        mv arm moved
        cp moved/libgcc_s.so.1 .
        ",
    );
    let x86 = "--search $REPO/.tools/libraries/linux-64/lib";
    project
        .nw(2, &format!("bundle {x86} sdk"))
        .warns("`bin/dot` needs `libopenblas.so.0`")
        .warns("is built for linux-x86_64");
    project.nw(0, &format!("bundle {x86} --search moved sdk"));
    project.sh("rm -r moved sdk; tar -xf wheelhouse/sdk-manylinux_*_aarch64.tar.gz");
    project.assert_sound("sdk/bin/dot sdk/lib/*");
    // libgcc_s is the platform's, and Debian's C library for cross compilers comes without it.
    let run = "qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$PWD sdk/bin/dot";
    project.try_sh(run).exits(14);
}

#[test]
fn tools_a_missing_library_is_an_error_that_names_who_needs_it_and_where_it_was_looked_for() {
    need!("cc");
    let project = with_chain();
    project.sh(
        "mkdir text stubs; mv deps/libb.so.1.2 stubs/libb.so.1; echo 'INPUT(x)' >text/libb.so.1",
    );
    let root = project.root.display();
    project
        .nw(2, &format!("bundle --search text --search stubs {WHEEL}"))
        .warns(&format!("`{root}/deps/liba.so.1` needs `libb.so.1`"))
        .warns(&format!("looked in text, stubs, {root}/deps"))
        .warns("text/libb.so.1` is not a library")
        .warns("stubs/libb.so.1` is a stub")
        .warns("--external");
    assert_eq!(project.sh("ls -A wheelhouse").out, "");

    project
        .nw(0, &format!("bundle --external 'libb.so*' {WHEEL}"))
        .prints("outside  libb.so.1")
        .prints("manylinux");
}

#[test]
fn tools_libraries_are_searched_for_in_the_loaders_order() {
    need!("cc", "uv");
    let project = compile(
        r#"
        number=0
        for folder in path environment search; do
            mkdir $folder
            so $folder/liba.so "int a() { return $((++number)); }" -Wl,-soname,liba.so
        done
        so rpath.so 'int m() { return a(); }' path/liba.so -Wl,-rpath,$PWD/path,--disable-new-dtags
        so runpath.so 'int m() { return a(); }' path/liba.so -Wl,-rpath,$PWD/path,--enable-new-dtags
        "#,
    );
    project.wheel_from_files(WHEEL, "rpath.so runpath.so");
    for (option, expected) in [("", ["1", "2"]), ("--search search", ["3", "3"])] {
        project.sh(&format!(
            "LD_LIBRARY_PATH=$PWD/environment nightwheel bundle {option} {WHEEL}"
        ));
        project.install("wheelhouse/*");
        assert_eq!(
            ["site/rpath.so", "site/runpath.so"].map(|it| project.call(it)),
            expected
        );
    }
}

#[test]
fn tools_two_wheels_whose_libraries_differ_only_in_what_they_load_work_in_one_process() {
    need!("cc", "uv");
    let project = with_chain();
    project.nw(0, &format!("bundle {WHEEL}"));
    project.build(
        "so deps/libb.so.1.2 'int b() { return 50; }' -Wl,-soname,libb.so.1,--version-script=b.map",
    );
    project.wheel_from_files("q-1-py3-none-linux_x86_64.whl", "q/m.so=m.so");
    project.nw(0, "bundle q-1-*.whl");
    project.install("wheelhouse/*");
    project.sh("python3 -c 'from ctypes import CDLL; print(CDLL(\"site/p/m.so\").m(), CDLL(\"site/q/m.so\").m())'").prints("42 52");
}

#[test]
fn tools_the_wheels_own_libraries_are_linked_to_and_its_scripts_run() {
    need!("cc", "uv");
    let project = compile(&format!(
        "{CHAIN}
        echo 'int main(int count, char **words) {{ return a() + count; }}' >main.c
        cc -w main.c -o tool deps/liba.so.1 -Wl,-rpath,$PWD/deps
        cc -w main.c -o fixed -no-pie deps/liba.so.1 -Wl,-rpath,$PWD/deps"
    ));
    let files = "p/m.so=m.so p/lib/liba.so.1.0=deps/liba.so.1 p-1.data/scripts/tool=tool p/fixed=fixed p-1.data/data/lib/m.so=deps/liba.so.1";
    project.wheel_from_files(WHEEL, files);
    let output = project.nw(0, &format!("bundle --json --search deps {WHEEL}"));
    assert_eq!(
        bundled(&output),
        "p-1.data/data/libexec/p.libs/libb-#.so.1 p.libs/libb-#.so.1"
    );
    project.assert_stable(&format!("--search deps {WHEEL}"));
    project.sh("rm -r deps; uv venv -q --python python3 v; uv pip install -q --python v wheelhouse/*; ln -s v/lib/*/site-packages site");
    assert_eq!(project.call("site/p/m.so"), "42");
    project.try_sh("v/bin/tool one two").exits(44);
    project.try_sh("site/p/fixed").exits(42);
}

#[test]
fn tools_the_driver_python_and_required_wheels_keep_their_libraries() {
    need!("cc", "uv");
    let project = compile(
        r#"
        mkdir -p deps env/site-packages/frame/lib
        for name in libcuda.so.1 libpython3.11.so.1.0 libcublas.so.12 libcore.so libframe.so; do
            so deps/$name "int ${name%%.*}() { return 1; }" -Wl,-soname,$name
        done
        mv deps/libframe.so env/site-packages/frame/lib
        so gpu.so 'int m() { return libcuda() + libpython3(); }' deps/libcuda.so.1 deps/libpython* -Wl,-rpath,$PWD/deps
        so m.so 'int m() { return libcublas() + libcore() + libframe(); }' deps/libcublas* deps/libcore.so env/*/frame/lib/* \
            -Wl,-rpath,$PWD/deps:$PWD/env/site-packages/frame/lib
        "#,
    );
    let other = |name: &str, files| {
        project.wheel_from_files(&format!("{name}-1-py3-none-linux_x86_64.whl"), files);
    };
    other("core", "core/lib/libcore.so=deps/libcore.so");
    other(
        "nvidia_cublas_cu12",
        "nvidia/cublas/lib/libcublas.so.12=deps/libcublas.so.12",
    );
    other(
        "frame",
        "frame/lib/libframe.so=env/site-packages/frame/lib/libframe.so",
    );
    let requires = |marker: &str| {
        format!(
            "Requires-Dist: core==1\nRequires-Dist: frame\nRequires-Dist: nvidia-cublas-cu12; {marker}\n"
        )
    };

    project.wheel_from_files_with(WHEEL, "p/m.so=m.so", &requires("sys_platform == 'win32'"));
    let output = project.nw(0, &format!("bundle --json --out other {WHEEL}"));
    assert_eq!(
        bundled(&output),
        "p.libs/libcore-#.so p.libs/libcublas-#.so.12"
    );

    project.wheel_from_files_with(
        WHEEL,
        "p/m.so=m.so p/gpu.so=gpu.so",
        &requires("sys_platform == 'linux'"),
    );
    let output = project.nw(0, &format!("bundle --json {WHEEL} core-*.whl"));
    assert_eq!(bundled(&output), "");
    assert_eq!(
        output.json()["files"][0]["outside"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    project.sh("rm -r deps env");
    project.install("wheelhouse/*manylinux* nvidia*.whl frame*.whl");
    assert_eq!(project.call("site/p/m.so"), "3");
}

#[test]
fn tools_untouched_members_keep_their_compressed_bytes_and_an_edited_one_most_of_them() {
    need!("cc", "uv", "unzip");
    let project = compile(&format!(
        r#"{CHAIN}
        seq 2000000 >numbers
        so m.so 'asm(".section .rodata; .incbin \"numbers\"; .text"); int m() {{ return a() + 1; }}' deps/liba.so.1 -Wl,-rpath,$PWD/deps"#
    ));
    project.wheel_from_files("p-1-py3-none-any.whl", "p/m.so=m.so numbers");
    // No compressor of nightwheel's would write what level 1 writes.
    project.write(
        "compress.py",
        r#"
import sys, zipfile
old = zipfile.ZipFile("p-1-py3-none-any.whl")
with zipfile.ZipFile("in/p-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
    for name in old.namelist():
        new.writestr(name, old.read(name))
"#,
    );
    project.sh("mkdir in; python3 compress.py; nightwheel bundle in/*; unzip -tq wheelhouse/*");
    let (old, new) = (
        project.read_bytes("in/p-1-py3-none-any.whl"),
        project.read_bytes("wheelhouse/p-1-py3-none-manylinux_2_5_x86_64.whl"),
    );
    for start in [old.len() / 4, old.len() * 3 / 4] {
        assert!(memchr::memmem::find(&new, &old[start..start + (1 << 19)]).is_some());
    }
    project.sh("rm -r deps");
    project.install("wheelhouse/*");
    assert_eq!(project.call("site/p/m.so"), "42");
}

#[test]
fn tools_an_input_is_never_changed_and_a_damaged_one_is_refused() {
    need!("cc");
    let project = with_chain();
    project.nw(0, &format!("bundle {WHEEL}"));
    project
        .nw(2, "bundle wheelhouse/*")
        .warns("would change the input")
        .warns("--out");
    project
        .nw(2, "bundle --out deps/out deps")
        .warns("would change the input");
    project
        .nw(2, &format!("bundle --search nowhere {WHEEL}"))
        .warns("there is no `nowhere`");
    project
        .nw(2, &format!("bundle --search m.so {WHEEL}"))
        .warns("neither a folder nor a wheel");
    project
        .nw(2, "bundle m.so")
        .warns("is not a wheel, a folder");
    project
        .nw(2, &format!("upload --search deps {WHEEL}"))
        .warns("--bundle");

    project.sh(&format!("python3 -m zipfile -e {WHEEL} tree; echo >>tree/p/m.so; cd tree; python3 -m zipfile -c ../{WHEEL} *"));
    project
        .nw(2, &format!("bundle {WHEEL}"))
        .warns("record-mismatch");
}

#[test]
fn tools_upload_bundles_on_the_way_and_a_second_upload_finds_it_published() {
    need!("cc", "uv");
    let project = with_chain();
    let upload = format!("upload --date 2026-06-20 --bundle --search moved {WHEEL}");
    project.sh("mv deps moved");
    project.nw(0, &upload).prints("manylinux_2_5_x86_64");
    project.sh("mv moved elsewhere");
    project
        .nw(0, &upload.replace("moved", "elsewhere"))
        .prints("already published");
    project.sh("rm -r elsewhere");
    project.install("--index-url file://$PWD/public/simple p");
    assert_eq!(project.call("site/p/m.so"), "42");
    assert_eq!(
        project
            .sbom(
                "site",
                "p-1.dev20260620.dist-info/sboms/nightwheel.cdx.json"
            )
            .len(),
        2
    );
}
