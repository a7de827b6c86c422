//! Each test compiles a small binary that has a fault, and sees it caught.

use serde_json::{Value, json};

use crate::support::{Project, ROOT};

/// The proved tag, and then the code of each finding: errors in capitals.
#[track_caller]
fn verdict(project: &Project, arguments: &str) -> String {
    let ran = project.try_sh(&format!("nightwheel inspect --json {arguments}"));
    let report = &ran.json()[0];
    assert_eq!(ran.code, i32::from(report["ok"] == false));
    let code = |finding: &Value| {
        if finding["severity"] == "error" {
            finding["code"].to_string().to_uppercase()
        } else {
            finding["code"].to_string()
        }
    };
    let mut words: Vec<String> = [report["proved"].to_string()]
        .into_iter()
        .chain(report["findings"].as_array().unwrap().iter().map(code))
        .collect();
    words.dedup();
    words.join(" ").replace('"', "")
}

#[track_caller]
fn wheel_verdict(project: &Project, tags: &str, files: &str) -> String {
    project.wheel_of(&format!("p-1-{tags}.whl"), files);
    verdict(project, &format!("p-1-{tags}.whl"))
}

/// Runs `script` with the shell functions `so OUTPUT CODE ARGUMENTS`, `mac OUTPUT TARGET CODE ARGUMENTS` and `dll OUTPUT ARCH DLL SYMBOL ARGUMENTS`.
fn compiled(script: &str) -> Project {
    let project = Project::empty();
    project.sh(&format!(r#"
zig() {{ python -m ziglang "$@"; }}
so() {{ echo "$2" >c.c; cc -w -fPIC -shared c.c -o "$1" "${{@:3}}"; }}
mac() {{ echo "$3" >m.c; zig cc -w -shared -target "$2" m.c -o "$1" "${{@:4}}"; }}
dll() {{
  case $2 in x86_64) m=i386:x86-64;; x86) m=i386;; *) m=arm64;; esac
  printf 'LIBRARY %s\nEXPORTS\n%s\n' $3 $4 >d.def; zig dlltool -m $m -d d.def -l d.lib
  echo "int $4(); int __delayLoadHelper2() {{ return 0; }} __declspec(dllexport) int PyInit_m() {{ return $4(); }}" >w.c
  zig cc -w -O1 -target $2-windows-gnu -c w.c -o w.obj; zig lld-link -dll -noentry -nodefaultlib w.obj d.lib -out:$1 "${{@:5}}"
}}
{script}"#));
    project
}

#[test]
fn the_tag_is_the_strictest_over_all_members_whatever_their_names() {
    let project = compiled(
        r"
so old.so 'int f() { return 1; }'
echo 'int main() {}' | cc -xc - -o tool
so weak.so '__attribute__((weak)) int getrandom(); int f() { return getrandom(); }' -Wl,--no-as-needed
echo '#include <filesystem>
bool f() { return std::filesystem::exists(std::filesystem::path()); }' | c++ -O1 -std=c++17 -fPIC -shared -xc++ - -o cxx.so
so z.so 'int uncompress2(); int f() { return uncompress2(); }'; patchelf --add-needed libz.so.1 z.so",
    );
    assert_eq!(
        wheel_verdict(&project, "py3-none-manylinux1_x86_64", "old.so"),
        "manylinux_2_5_x86_64"
    );
    assert_eq!(
        wheel_verdict(
            &project,
            "py3-none-manylinux_2_17_x86_64",
            "old.so data.txt=tool"
        ),
        "manylinux_2_34_x86_64 GLIBC-TOO-NEW"
    );
    project
        .nw(1, "inspect p-1-py3-none-manylinux_2_17_x86_64.whl")
        .says("`data.txt` uses `__libc_start_main@GLIBC_2.34`");
    assert_eq!(
        wheel_verdict(&project, "py3-none-manylinux_2_24_x86_64", "weak.so"),
        "manylinux_2_26_x86_64 GLIBC-TOO-NEW"
    );
    assert_eq!(
        wheel_verdict(&project, "py3-none-manylinux_2_28_x86_64", "old.so cxx.so"),
        "manylinux_2_31_x86_64 SYMBOL-VERSION-TOO-NEW"
    );
    assert_eq!(
        wheel_verdict(&project, "py3-none-manylinux_2_28_x86_64", "z.so"),
        "manylinux_2_34_x86_64 FORBIDDEN-SYMBOL"
    );
    assert_eq!(
        wheel_verdict(&project, "py3-none-any", "old.so"),
        "manylinux_2_5_x86_64 NATIVE-IN-ANY"
    );
    assert_eq!(
        wheel_verdict(&project, "py3-none-musllinux_1_2_x86_64", "tool"),
        "manylinux_2_34_x86_64 WRONG-PLATFORM"
    );

    project.write("publish.toml", "store.url = 'public'");
    project
        .nw(0, "upload p-1-py3-none-manylinux_2_17_x86_64.whl")
        .says("its own tag is false")
        .says("none-manylinux_2_34_x86_64.whl");
    project
        .nw(
            2,
            "upload --require-glibc 2.28 p-1-py3-none-manylinux_2_17_x86_64.whl",
        )
        .says("require-glibc");
    project
        .nw(0, "upload p-1-py3-none-manylinux1_x86_64.whl")
        .says("none-manylinux1_x86_64.whl");
}

#[test]
fn libraries_are_followed_as_the_loader_would() {
    let project = compiled(
        r"
so libc2.so 'int c() {}'; so libb.so 'int c(); int b() { return c(); }' -L. -lc2
so rpath.so 'int b(); int a() { return b(); }' -L. -lb -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../libs'
so runpath.so 'int b(); int a() { return b(); }' -L. -lb -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../libs:/home/build'
so stack.so 'int f() {}' -Wl,-z,execstack; so v3.so 'int f() {}' -Wl,-z,x86-64-v3
echo 'int puts(); int f() { return puts(0); }' >c.c; zig cc -w -O1 -shared -target aarch64-linux-musl c.c -o musl.so",
    );
    let libraries = "libs/libb.so=libb.so libs/libc2.so=libc2.so";
    assert_eq!(
        wheel_verdict(
            &project,
            "py3-none-linux_x86_64",
            &format!("p/a.so=rpath.so {libraries}")
        ),
        "manylinux_2_5_x86_64"
    );
    assert_eq!(
        wheel_verdict(
            &project,
            "py3-none-linux_x86_64",
            &format!("p/a.so=runpath.so {libraries}")
        ),
        "manylinux_2_5_x86_64 absolute-run-path unreachable-library"
    );
    assert_eq!(
        verdict(&project, "stack.so"),
        "manylinux_2_5_x86_64 executable-stack"
    );
    assert_eq!(verdict(&project, "v3.so"), "manylinux_2_5_x86_64 ISA-LEVEL");
    assert_eq!(verdict(&project, "musl.so"), "musllinux_1_2_aarch64");

    assert_eq!(
        wheel_verdict(&project, "py3-none-linux_x86_64", "libb.so"),
        "manylinux_2_5_x86_64 outside-library"
    );
    assert_eq!(
        verdict(&project, "--external 'libcuda*' libb.so"),
        "manylinux_2_5_x86_64 OUTSIDE-LIBRARY"
    );
    project.write("publish.toml", "store.url = 'public'");
    project
        .nw(0, "upload p-1-py3-none-linux_x86_64.whl")
        .says("none-linux_x86_64.whl  ");
    project
        .nw(
            0,
            "upload --external 'libc2.*' p-1-py3-none-linux_x86_64.whl",
        )
        .says("none-manylinux_2_5_x86_64.whl");
}

#[test]
fn a_repair_by_auditwheel_is_proved_again() {
    need!("auditwheel", "patchelf");
    let project = compiled(
        "so libdep.so 'int d() { return 7; }' -Wl,-soname,libdep.so; so m.so 'int d(); int f() { return d(); }' -L. -ldep -Wl,-rpath,$PWD",
    );
    project.wheel_of("p-1-py3-none-linux_x86_64.whl", "p/m.so=m.so");
    project.write("publish.toml", "store.url = 'public'");
    let recipe = |repair: &str| {
        format!(
            "require.external = []\nbuild.run = 'cp ROOT/p-*.whl .'\n[[wheel]]\nfiles = '*.whl'\nrepair = '{repair}'"
        )
    };
    let project = project.recipe("p", &recipe("cp \"$WHEEL\" \"$DEST_DIR\""));
    project.nw(1, "publish").says("needs `libdep.so`");
    let project = project.recipe(
        "p",
        &recipe("auditwheel repair -w \"$DEST_DIR\" \"$WHEEL\""),
    );
    project.sh("nightwheel publish; rm libdep.so; pip install --target site -i file://$PWD/public/simple p; python -c 'import ctypes; print(ctypes.CDLL(\"site/p/m.so\").f() * 6)'").says("\n42");
}

#[test]
fn every_slice_of_a_mac_binary_is_read() {
    let project = compiled(
        r#"
mac intel x86_64-macos.10.15 'int f() {}'; mac arm aarch64-macos.11.0 'int f() {}'; mac new aarch64-macos.13.3 'int f() {}'
mac libdep.dylib aarch64-macos.11.0 'int d() {}' -Wl,-install_name,@rpath/libdep.dylib
mac user aarch64-macos.11.0 'int d(); int f() { return d(); }' libdep.dylib -Wl,-rpath,@loader_path/lib
mac libbrew.dylib aarch64-macos.11.0 'int d() {}' -Wl,-install_name,/opt/homebrew/lib/libbrew.dylib
mac brewed aarch64-macos.11.0 'int d(); int f() { return d(); }' libbrew.dylib
python - <<'P'
import struct
intel, arm = open("intel", "rb").read(), open("arm", "rb").read()
head = struct.pack(">12I", 0xCAFEBABE, 2, 0x1000007, 3, 1 << 14, len(intel), 14, 0x100000C, 0, 1 << 20, len(arm), 14)
open("fat", "wb").write((head.ljust(1 << 14, b"\0") + intel).ljust(1 << 20, b"\0") + arm)
open("unsigned", "wb").write(arm.replace(struct.pack("<II", 0x1D, 16), struct.pack("<II", 0x26, 16)))
P"#,
    );
    for (tag, files, expected) in [
        (
            "macosx_10_9_x86_64",
            "intel",
            "macosx_10_15_x86_64 MACOS-TOO-NEW",
        ),
        (
            "macosx_11_0_arm64",
            "arm new",
            "macosx_13_0_arm64 MACOS-TOO-NEW macos-minor",
        ),
        ("macosx_13_0_arm64", "new", "macosx_13_0_arm64 macos-minor"),
        (
            "macosx_11_3_arm64",
            "arm",
            "macosx_11_0_arm64 MACOS-TAG-UNUSED",
        ),
        ("macosx_10_15_universal2", "fat", "macosx_10_15_universal2"),
        (
            "macosx_11_0_universal2",
            "fat thin=arm",
            "macosx_11_0_arm64 MISSING-SLICE",
        ),
        (
            "macosx_11_0_arm64",
            "intel",
            "macosx_10_15_x86_64 WRONG-PLATFORM",
        ),
        (
            "macosx_11_0_arm64",
            "arm intel",
            "macosx_11_0_arm64 foreign-binary",
        ),
        (
            "macosx_11_0_arm64",
            "unsigned",
            "macosx_11_0_arm64 UNSIGNED-ARM64",
        ),
        (
            "macosx_11_0_arm64",
            "p/user=user p/lib/libdep.dylib=libdep.dylib",
            "macosx_11_0_arm64",
        ),
        (
            "macosx_11_0_arm64",
            "brewed",
            "macosx_11_0_arm64 outside-library absolute-library-path",
        ),
    ] {
        assert_eq!(
            wheel_verdict(&project, &format!("py3-none-{tag}"), files),
            expected,
            "{tag} of {files}"
        );
    }
}

#[test]
fn windows_imports_and_delay_imports_are_checked() {
    let project = compiled(
        r"
dll system.dll x86_64 KERNEL32.dll f; dll api.dll aarch64 api-ms-win-crt-heap-l1-1-0.dll f; dll old.dll x86 user32.dll f -safeseh:no -lldmingw
dll own.dll x86_64 HELPER.dll f; dll delayed.dll x86_64 cudnn64_8.dll f -delayload:cudnn64_8.dll; dll debug.dll x86_64 vcruntime140d.dll f
dll py311.pyd x86_64 python311.dll PyList_New; dll py3.pyd x86_64 python3.dll PyType_GetName; so l.so 'int f() {}'",
    );
    for (tags, files, expected) in [
        (
            "py3-none-win_amd64",
            "own.dll libs/helper.dll=system.dll",
            "win_amd64",
        ),
        ("py3-none-win_amd64", "own.dll", "win_amd64 outside-library"),
        (
            "py3-none-win_amd64",
            "delayed.dll",
            "win_amd64 outside-library",
        ),
        ("py3-none-win_amd64", "debug.dll", "win_amd64 DEBUG-RUNTIME"),
        ("py3-none-win_amd64", "api.dll", "win_arm64 WRONG-PLATFORM"),
        ("py3-none-win32", "old.dll", "win32"),
        ("cp311-cp311-win_amd64", "m.pyd=py311.pyd", "win_amd64"),
        (
            "cp312-cp312-win_amd64",
            "m.pyd=py311.pyd",
            "win_amd64 PYTHON-DLL-MISMATCH",
        ),
        (
            "cp39-abi3-win_amd64",
            "m.pyd=py3.pyd",
            "win_amd64 STABLE-ABI-TOO-NEW",
        ),
        (
            "py3-none-linux_x86_64",
            "l.so system.dll",
            "manylinux_2_5_x86_64 foreign-binary",
        ),
    ] {
        assert_eq!(
            wheel_verdict(&project, tags, files),
            expected,
            "{tags} of {files}"
        );
    }
    assert_eq!(
        verdict(
            &project,
            "--variant cu126_cudnn95 --external 'cud*' delayed.dll"
        ),
        "win_amd64 CUDA-MISMATCH cuda-unproved"
    );
}

#[test]
fn extension_modules_are_held_to_the_python_tags() {
    let project = compiled(
        "so ok.so 'int PyList_New(); int PyInit_m() { return PyList_New(); }'; so own.so 'int _PyDict_NewPresized(); int PyInit_m() { return _PyDict_NewPresized(); }'",
    );
    for (tags, files, expected) in [
        ("cp311-cp311", "m.cpython-311-x86_64-linux-gnu.so=ok.so", ""),
        (
            "cp312-cp312",
            "m.cpython-311-x86_64-linux-gnu.so=ok.so",
            " EXTENSION-MISMATCH",
        ),
        (
            "cp311-cp311",
            "m.cpython-311-aarch64-linux-gnu.so=ok.so",
            " EXTENSION-MISMATCH",
        ),
        (
            "cp313-cp313t",
            "m.cpython-313t-x86_64-linux-gnu.so=ok.so",
            "",
        ),
        ("cp313-cp313t", "m.abi3.so=ok.so", " EXTENSION-MISMATCH"),
        ("cp38-abi3", "m.abi3.so=ok.so", ""),
        ("cp38-abi3", "m.abi3.so=own.so", " NOT-STABLE-ABI"),
    ] {
        assert_eq!(
            wheel_verdict(&project, &format!("{tags}-linux_x86_64"), files),
            format!("manylinux_2_5_x86_64{expected}"),
            "{tags} of {files}"
        );
    }
    project.sh("cp p-1-cp311-cp311-linux_x86_64.whl p-1-py3-none-win32.whl");
    assert!(verdict(&project, "p-1-py3-none-win32.whl").contains("WHEEL-TAG-MISMATCH"));
}

#[test]
fn gpu_architectures_keep_their_suffixes_as_cuobjdump_has_them() {
    need!("ptxas", "fatbinary", "cuobjdump");
    let project = compiled(r#"
for sm in 75 90a 100f 100a; do
  printf '.version 8.8\n.target sm_%s\n.address_size 64\n.visible .entry k() { ret; }\n' $sm >$sm.ptx; ptxas -arch sm_$sm $sm.ptx -o $sm.cubin
  images+=" --image3=kind=elf,sm=$sm,file=$sm.cubin"
done
fatbinary --create k.fatbin -64 $images --image3=kind=ptx,sm=90a,file=90a.ptx
printf '.version 8.8\n.target sm_80\n' >80.ptx; fatbinary --create rel.fatbin -64 --image3=kind=ptx,sm=80,file=80.ptx
so libcudart.so.12 'int c() {}' -Wl,-soname,libcudart.so.12
so k.so 'asm(".section .nv_fatbin,\"a\"; .incbin \"k.fatbin\"; .section __nv_relfatbin,\"a\"; .incbin \"rel.fatbin\"; .text"); int c(); int f() { return c(); }' libcudart.so.12"#.replacen("for", "images=; for", 1).as_str());
    project
        .sh("cuobjdump -lelf k.so")
        .says("sm_75")
        .says("sm_90a")
        .says("sm_100a");
    let cuda = &project.nw(0, "inspect --json k.so").json()[0]["cuda"];
    assert_eq!(
        *cuda,
        json!({ "sass": ["sm_75", "sm_90a", "sm_100a", "sm_100f"], "ptx": ["compute_90a"], "runtime": [12], "cudnn": [] })
    );
    for (options, is_right) in [
        ("--variant cu126_sm75", true),
        ("--variant cu118", false),
        ("--variant cu126_sm86", false),
        ("--variant sm90", false),
        ("--require-cuda 12,sm_90a", true),
        ("--require-cuda sm_100", false),
    ] {
        assert_eq!(
            verdict(&project, &format!("--external 'libcu*' {options} k.so"))
                .contains("CUDA-MISMATCH"),
            !is_right,
            "{options}"
        );
    }
}

#[test]
fn instruction_sets_are_reported_and_are_an_error_only_on_request() {
    let project = compiled(
        "for march in x86-64 x86-64-v3 x86-64-v4; do so $march.so 'void f(float *restrict a, float *restrict b) { for (int i = 0; i < 999; i++) a[i] += b[i] * b[i]; }' -O3 -march=$march; done; cc -O3 -mavx2 -c c.c; ar rc libs.a c.o",
    );
    for level in ["x86-64", "x86-64-v3", "x86-64-v4"] {
        assert_eq!(
            project
                .nw(0, &format!("inspect --cpu --json {level}.so"))
                .json()[0]["cpu"]["level"],
            level
        );
    }
    assert_eq!(
        verdict(&project, "--require-cpu avx2 x86-64-v4.so"),
        "manylinux_2_5_x86_64 REQUIRE-CPU"
    );
    assert_eq!(
        verdict(&project, "--require-cpu noavx libs.a"),
        "linux_x86_64 REQUIRE-CPU glibc-unproved"
    );
}

#[test]
fn an_archives_links_names_and_paths_are_checked() {
    let project = Project::empty();
    for (script, expected) in [
        ("ln -s gone a", "any BROKEN-SYMLINK"),
        ("ln -s ../../etc a", "any ESCAPING-SYMLINK"),
        ("ln -s b a; ln -s a b", "any ESCAPING-SYMLINK"),
        ("touch Readme README", "any CASE-COLLISION"),
        ("touch 'a\\b'", "any BACKSLASH-IN-NAME"),
        ("touch $(printf 'x%.0s' {1..200})", "any windows-name"),
        (
            "echo 'set(L \"/home/ci/build/libz.a\")' >x.cmake; echo 'prefix=${pcfiledir}/../..' >x.pc",
            "any build-path",
        ),
        ("head -c 3000 /bin/ls >cut", "any MALFORMED-BINARY"),
    ] {
        project.sh(&format!(
            "rm -rf top; mkdir top; (cd top; {script}); tar -czf a.tar.gz top"
        ));
        assert_eq!(
            (verdict(&project, "a.tar.gz"), verdict(&project, "top")),
            (expected.into(), expected.into()),
            "{script}"
        );
    }
}

#[test]
fn input_past_a_limit_is_refused_from_its_headers() {
    let project = Project::empty();
    project.sh(r#"python - <<'P'
import gzip, struct, tarfile
big = tarfile.TarInfo("big"); big.size = 65 << 30
open("big.tar.gz", "wb").write(gzip.compress(big.tobuf(tarfile.GNU_FORMAT)))
open("deep.tar.gz", "wb").write(gzip.compress(tarfile.TarInfo("a/" * 200 + "b").tobuf(tarfile.GNU_FORMAT)))
rows = (struct.pack("<I24xH16x", 0x02014B50, 1) + b"a") * 500001
end = struct.pack("<IQHHIIQQQQ", 0x06064B50, 44, 45, 45, 0, 0, 500001, 500001, len(rows), 30) + struct.pack("<IIQI", 0x07064B50, 0, 30 + len(rows), 1)
open("many.zip", "wb").write(b"PK\3\4" + bytes(26) + rows + end + struct.pack("<IHHHHIIH", 0x06054B50, 0, 0, 0xFFFF, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0))
P"#);
    for file in ["big.tar.gz", "deep.tar.gz", "many.zip"] {
        assert_eq!(verdict(&project, file), "null PAST-LIMIT");
    }
}

#[test]
fn damaged_binaries_never_panic_and_a_small_budget_changes_nothing() {
    use nightwheel::binary::{Depth, Reading, Stream, read};
    let project = compiled(
        "so a 'int puts(); int f() { puts(0); }'; mac b aarch64-macos.11.0 'int f() {}'; dll c.dll x86_64 python3.dll PyList_New; ar rc d w.obj; so big 'const char x[9000000] = {1}; int puts(); int f() { puts(x); }'",
    );
    let parse = |bytes: &[u8], budget| {
        let copy = bytes.to_vec();
        let reopen = move |offset| {
            Ok(Box::new(std::io::Cursor::new(
                copy[usize::try_from(offset).unwrap()..].to_vec(),
            )) as _)
        };
        read(
            Stream {
                reader: &mut &*bytes,
                size: bytes.len() as u64,
                reopen: &reopen,
                budget,
            },
            Depth {
                cpu: true,
                exports: true,
            },
        )
        .unwrap()
    };
    let big = std::fs::read(project.root.join("big")).unwrap();
    assert_eq!(
        format!("{:?}", parse(&big, 0)),
        format!("{:?}", parse(&big, 1 << 30))
    );
    let mut malformed = 0;
    for (seed, file) in (0..8000).zip(["a", "b", "c.dll", "d"].iter().cycle()) {
        let (mut random, mut bytes) = (
            fastrand::Rng::with_seed(seed),
            std::fs::read(project.root.join(file)).unwrap(),
        );
        for _ in 0..6 {
            let at = random.usize(..bytes.len().min(2048));
            bytes[at] = random.choice([0, 0xff, 0x7f, 1]).unwrap();
        }
        malformed += usize::from(matches!(parse(&bytes, 0), Reading::Malformed(_)));
    }
    assert!(malformed > 100);
}

#[test]
fn real_wheels_get_the_tags_that_their_peers_give() {
    need!(".tools/wheels");
    let list = std::fs::read_to_string(format!("{ROOT}/scripts/wheels.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = list
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .filter(|row: &Vec<_>| row[1].parse::<u32>().unwrap() <= 4)
        .collect();
    assert!(rows.len() > 10);
    for row in rows {
        let report = Project::empty()
            .nw(0, &format!("inspect --json $REPO/.tools/wheels/{}", row[0]))
            .json();
        assert_eq!(report[0]["proved"], row[2], "{}", row[0]);
    }
}

#[test]
fn a_library_with_segments_after_its_section_headers_is_read_in_one_pass() {
    use nightwheel::binary::{Depth, Reading, Stream, read};
    let project =
        compiled("so big 'const char x[9000000] = {1}; int puts(); int f() { puts(x); }'");
    let mut bytes = std::fs::read(project.root.join("big")).unwrap();
    // As patchelf leaves them: move the section headers into `x`, far before the dynamic segment.
    let (start, middle) = (
        usize::try_from(u64::from_le_bytes(bytes[40..48].try_into().unwrap())).unwrap(),
        4 << 20,
    );
    bytes.copy_within(start.., middle);
    bytes[40..48].copy_from_slice(&(middle as u64).to_le_bytes());
    let reopen = |offset| panic!("it went back to {offset}");
    let stream = Stream {
        reader: &mut &*bytes,
        size: bytes.len() as u64,
        reopen: &reopen,
        budget: 0,
    };
    let Reading::Binary(binary) = read(stream, Depth::default()).unwrap() else {
        panic!("it is no binary")
    };
    assert!(
        binary.images[0]
            .imports
            .iter()
            .any(|import| import.name == "puts")
    );
}
