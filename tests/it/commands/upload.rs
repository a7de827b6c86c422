//! `upload`: checking, stamping and naming wheels and archives that were built elsewhere.

use std::sync::Arc;

use nightwheel_core::{Artifact, Digest};
use nightwheel_store::FolderStore;

use crate::support::channels::{fake_artifact, june, open_channel, upload};
use crate::support::memory_store::TestClock;
use crate::support::wheels::{Member, with_dist_info, zip};
use crate::support::{Project, test_size};

const DUPLICATE_MEMBERS: &str = r#"
import zipfile

with zipfile.ZipFile("twice-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("a", "1")
    wheel.writestr("a", "2")
"#;

/// Writes a valid wheel `good`, and files with various faults.
fn write_bad_files(project: &Project) {
    project.wheel("good-1-py3-none-any.whl", "", "");
    project.write("twice.py", DUPLICATE_MEMBERS);
    project.sh(r"
        head -c 300 good-*.whl >cut-1-py3-none-any.whl
        echo hello >text-1-py3-none-any.whl
        cp good-*.whl bad-one-py3-none-any.whl
        cp good-*.whl other-1-py3-none-any.whl
        python3 -W ignore twice.py
        mkdir dir
        touch dir/x
    ");

    let name = "escapes-1-py3-none-any.whl";
    project.write(
        name,
        zip(&with_dist_info(name, vec![Member::new("../x", "")], "")),
    );

    let name = "edited-1-py3-none-any.whl";
    let mut members = with_dist_info(name, vec![Member::new("x", "1")], "");
    members[0] = Member::new("x", "2");
    project.write(name, zip(&members));
}

#[test]
fn a_bad_upload_gets_one_error_and_leaves_the_store_as_it_was() {
    let project = Project::new("");
    project.wheel("first-1-py3-none-any.whl", "", "");
    project.nw(0, "upload first-*");
    write_bad_files(&project);
    let before = project.fingerprint("public");
    for (arguments, error) in [
        ("cut-*", "not a whole zip file"),
        ("text-*", "not a zip file"),
        ("bad-*", "`one` is not a version"),
        ("other-*", "name-mismatch"),
        ("'dist/*.whl'", "matches nothing"),
        ("escapes-*", "path-escapes"),
        ("edited-*", "record-mismatch"),
        ("twice-*", "two members named `a`"),
        ("dir", "`--name` and `--version`"),
        ("--date 2999-01-01", "in the future"),
        ("--date 20/06/2026", "start with the year"),
        ("--variant simple", "the store uses that name"),
    ] {
        let output = project
            .nw(2, &format!("upload good-* {arguments}"))
            .warns(error);
        assert_eq!(output.err.matches("error:").count(), 1, "{output}");
        assert_eq!(project.fingerprint("public"), before);
    }
}

const ODDLY_NAMED: &str = "My_Pkg-1.0+gabc123.cu126-py3-none-any.whl";

#[test]
fn a_wheel_is_listed_under_its_normal_name_in_its_variants_index() {
    let project = Project::new("");
    project.wheel(ODDLY_NAMED, "", "");
    project
        .nw(0, "upload --date 2026-06-20 My*")
        .prints("my_pkg-1.0.dev20260620+cu126-py3-none-any.whl");
    assert!(
        project
            .read("public/cu126/simple/my-pkg/index.html")
            .contains("%2Bcu126")
    );
    assert!(
        !project
            .read("public/simple/my-pkg/index.html")
            .contains(".whl")
    );

    // A wheel with no variant is in every index.
    project.wheel("plain-2-py3-none-any.whl", "", "");
    project.nw(0, "upload --keep-version --date 2026-06-20 plain*");
    assert!(
        project
            .read("public/cu126/simple/index.html")
            .contains("plain/")
    );
}

#[test]
fn tools_a_name_never_gets_other_bytes_so_force_adds_a_build_number() {
    need!("pip");
    let project = Project::new("");
    let upload = "upload --date 2026-06-20 My*";
    project.wheel(ODDLY_NAMED, "v = 1", "");
    project.nw(0, upload);
    let before = project.fingerprint("public");
    project.nw(0, upload).prints("already published");
    project.wheel(ODDLY_NAMED, "v = 2", "");
    project.nw(1, upload).warns("different bytes");
    assert_eq!(project.fingerprint("public"), before);

    project
        .nw(0, &format!("{upload} --force"))
        .prints("cu126-1-py3");
    project.sh("pip install --target site -i file://$PWD/public/cu126/simple my.pkg");
    assert_eq!(project.read("site/my_pkg.py"), "v = 2");
}

#[test]
fn keep_version_publishes_the_same_bytes_and_reserves_the_name_across_nights() {
    let project = Project::new("");
    project.wheel("p-2-py3-none-any.whl", "1", "");
    project.nw(0, "upload --keep-version --date 2026-06-20 p-2-*");
    project.sh("cmp p-2-* public/files/*/*/p-2-*.whl");
    project.wheel("p-2-py3-none-any.whl", "2", "");
    project
        .nw(1, "upload --keep-version --date 2026-06-21 p-2-*")
        .warns("published on 2026-06-20");
}

#[test]
fn one_name_cannot_be_in_two_variants() {
    let project = Project::new("");
    project.wheel("app-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --keep-version --variant a app-*");
    project
        .nw(2, "upload --keep-version --variant b app-*")
        .warns("under another variant");
}

#[test]
fn a_wheel_in_the_wrong_variant_or_in_none_gets_a_warning() {
    let project = Project::new("");
    project.wheel("p-1+cpu-cp311-none-any.whl", "", "");
    assert!(!project.nw(0, "upload p-1+*").err.contains("warning"));
    project
        .nw(0, "upload --keep-version --variant cu126 p-1+*")
        .warns("its version says `cpu`");
    project.wheel("p-2-py3-none-any.whl", "", "");
    project.nw(0, "upload p-2-*").warns("`--variant cpu`");
}

#[test]
fn tools_a_forced_wheel_with_another_tag_yanks_the_earlier_one() {
    need!("pip");
    let project = Project::new("");
    project.wheel("a-1-py3-none-manylinux_2_17_x86_64.whl", "v = 1", "");
    project.wheel("a-1-py3-none-manylinux_2_5_x86_64.whl", "v = 2", "");
    project.nw(0, "upload a-*2_17*");
    project.nw(0, "upload --force a-*2_5*");
    project.sh("pip install --target site -i file://$PWD/public/simple a");
    assert_eq!(project.read("site/a.py"), "v = 2");
}

const LIST_MEMBERS: &str = r"
import sys, zipfile

for member in zipfile.ZipFile(sys.argv[1]).infolist():
    print(member.filename, member.compress_size, oct(member.external_attr >> 16))
";

/// Returns a channel with `b`, and with `a`, which requires it. Both were uploaded with a bump.
fn two_stamped_wheels() -> Project {
    let project = Project::new("");
    project.wheel("b-2.0-py3-none-any.whl", "", "");
    let members = vec![
        Member::new("a/x, é.txt", [7; 5000]),
        Member::new("a-1.0.data/scripts/tool", "#!/bin/sh\n"),
    ];
    let metadata = r"Requires-Dist: B (==2.0) ; os_name != 'x'
Requires-Dist: c==2.0; extra == 'c'

Version: in the text
";
    let name = "a-1.0-py3-none-any.whl";
    let members = with_dist_info(name, members, &metadata.replace('\n', "\r\n"));
    project.write(name, zip(&members));
    project.nw(0, "upload --date 2026-06-20 --bump patch *.whl");
    project
}

#[test]
fn stamping_rewrites_only_the_requirements_on_wheels_of_the_same_night() {
    two_stamped_wheels()
        .sh("cat public/files/*/*/a-*.metadata")
        .prints("B (==2.0.1.dev20260620) ; os_name != 'x'")
        .prints("c==2.0;")
        .prints("Version: in the text");
}

#[test]
fn stamping_copies_members_without_compressing_them_again() {
    let project = two_stamped_wheels();
    project.write("list.py", LIST_MEMBERS);
    project
        .sh("python3 list.py public/files/*/*/a-*.whl")
        .prints("a/x, é.txt 5000 0o100755")
        .prints("a-1.0.1.dev20260620.data/scripts/tool");
}

#[test]
fn tools_pip_installs_a_stamped_wheel_with_its_scripts_and_requirements() {
    need!("pip");
    let project = two_stamped_wheels();
    project.sh("pip install --target site -i file://$PWD/public/simple a; test -x site/bin/tool");
    assert!(project.exists("site/b-2.0.1.dev20260620.dist-info"));
}

#[test]
fn tools_uv_can_exclude_a_wheel_by_its_upload_time() {
    need!("uv");
    let index = "--index-url file://$PWD/public/simple";
    two_stamped_wheels()
        .try_sh(&format!(
            "uv pip install --target old --exclude-newer 2020-01-01 {index} b"
        ))
        .exits(1);
}

#[test]
fn a_dry_run_shows_the_names_of_the_real_upload_and_writes_nothing() {
    let project = Project::new("");
    project.wheel("My_Pkg-1.0-py3-none-any.whl", "", "");
    project.write("sdk-2.0/x", "");
    let upload = "upload --date 2026-06-01 --variant cu126 --bump minor *.whl sdk-2.0";
    project
        .nw(0, &format!("{upload} --dry-run"))
        .prints("my_pkg-1.1.dev20260601+cu126-py3-none-any.whl")
        .prints("would be published on 2026-06-01");
    assert_eq!(project.fingerprint("public"), "");
    let foreseen = project.nw(0, &format!("{upload} --dry-run --json")).json();
    let published = project.nw(0, &format!("{upload} --json")).json();
    assert_eq!(foreseen["files"], published["files"]);

    // It also foresees a refusal.
    project.write("sdk-2.0/x", "changed");
    project
        .nw(1, &format!("{upload} --dry-run"))
        .warns("--force");
}

#[test]
fn a_package_of_another_kind_is_not_taken_for_an_sdk() {
    let project = Project::new("");
    project.wheel("p-1.0-py3-none-any.whl", "", "");
    project.write("p-1.0/PKG-INFO", "Name: p\nVersion: 1.0\n");
    project.write("info/index.json", "{}");
    project.sh(r"
        tar czf p-1.0-sources.tar.gz p-1.0
        python3 -m zipfile -c p-1.0-0.conda info
        tar czf old-conda-1.0.tar.gz info p-1.0-0.conda
        python3 -m zipfile -c wheels-1.0.zip p-*.whl
        cp p-*.whl renamed-1.0.zip
    ");
    for (file, kind) in [
        ("p-1.0-sources.tar.gz", "a Python source distribution"),
        ("p-1.0-0.conda", "a conda package"),
        ("old-conda-1.0.tar.gz", "a conda package"),
        ("wheels-1.0.zip", "a bundle of wheels"),
        ("renamed-1.0.zip", "a wheel whose name does not end in"),
    ] {
        project
            .nw(2, &format!("upload p-*.whl {file}"))
            .warns(file)
            .warns(kind);
        assert_eq!(project.fingerprint("public/files"), "");
    }
}

#[test]
fn tools_an_archive_that_needs_an_outside_library_gets_no_manylinux_tag() {
    need!("cc");
    let project = Project::new("");
    project.sh(r"
        mkdir -p sdk-1.0/lib
        echo 'int gemm() { return 1; }' | cc -xc - -shared -fPIC -o libopenblas.so
        echo 'int gemm(); int f() { return gemm(); }' |
            cc -xc - -shared -fPIC -o sdk-1.0/lib/libsdk.so -L. -lopenblas
    ");
    project
        .nw(0, "upload --date 2026-06-01 sdk-1.0")
        .prints("sdk-1.0.dev20260601-linux_x86_64.tar.gz")
        .warns("libopenblas.so");
}

#[test]
fn uploading_again_restores_lost_files_and_force_yanks_only_the_other_tag() {
    let project = Project::new("");
    project.wheel("core-1-py3-none-manylinux1_x86_64.whl", "", "");
    project.wheel("core-1-py3-none-manylinux2014_x86_64.whl", "", "");
    project.nw(0, "upload core-*");
    project.sh("rm public/files/*/*/core*.whl");
    project.nw(0, "upload core-*");
    project.nw(0, "verify --deep");

    project.nw(0, "upload --force core-*linux1*");
    let page = project.read("public/simple/core/index.html");
    assert_eq!(page.matches("data-yanked").count(), 1);
}

#[test]
fn a_folders_name_gives_its_version_unless_that_is_ambiguous() {
    let project = Project::new("");
    project.write("m-1.0-rc1/x", "");
    project.nw(0, "upload m-1.0-rc1").prints("m-1.0rc1.dev");
    project.write("m-1.0-cu126/x", "");
    project
        .nw(2, "upload m-1.0-cu126")
        .warns("may be a variant");
}

#[test]
fn tools_an_archive_gets_its_proved_name_and_one_top_folder() {
    need!("cc");
    let project = Project::new("");
    project.sh(r"
        mkdir -p 'sdk x/lib'
        echo 'int f() { return 1; }' | cc -shared -xc - -o 'sdk x/lib/libf.so.1'
        ln -s libf.so.1 'sdk x/lib/libf.so'
        ln 'sdk x/lib/libf.so.1' 'sdk x/hard'
        tar -czf Sdk-2.1.0-linux.TGZ 'sdk x'
    ");
    project
        .nw(0, "upload --date 2026-06-20 --commit abc1234 Sdk-*")
        .prints("Sdk-2.1.0.dev20260620-manylinux_2_5_x86_64.tar.gz");
    let unpack = r"
        tar -xf public/latest/Sdk-linux-x86_64.tar.gz
        cd Sdk-2.1.0.dev*
        cmp hard lib/libf.so
        cat nightly.json
    ";
    project.sh(unpack).prints("abc1234");
    project
        .nw(
            0,
            "upload --name other --version 3 --variant cu12_8 'sdk x'",
        )
        .prints("+cu12.8-manylinux");
}

#[test]
fn tools_large_members_are_packed_alike_on_any_number_of_cores_and_read_back_intact() {
    need!("unzip");
    let project = Project::new("");
    project.sh(r"
        mkdir sdk-1.0
        seq 900000 >'sdk-1.0/grö ße'
        chmod 755 sdk-1.0/*
        head -c 3M /dev/urandom >sdk-1.0/noise

        upload() {
            nightwheel upload --date 2026-06-20 sdk-1.0 --platform linux-x86_64
            nightwheel upload --date 2026-06-20 sdk-1.0 --platform windows-x86_64
        }
        RAYON_NUM_THREADS=1 upload
        mv public one
        RAYON_NUM_THREADS=5 upload
        cmp {one,public}/nights/2026-06-20/SHA256SUMS
    ");
    project.sh(r"
        mkdir from-zip from-tar
        unzip -d from-zip public/latest/*.zip
        tar -C from-tar -xf public/latest/*.gz
        for top in from-zip/* from-tar/*; do
            diff -r -x nightly.json sdk-1.0 $top
            test -x $top/grö*
            test ! -x $top/noise
        done
    ");
    project
        .sh("python3 -m zipfile -l public/latest/*.zip | grep grö")
        .prints("2026-06-20 00:00:00");

    let upload_corrupted = |platform: &str, extension: &str| {
        let mut bytes = project.read_bytes(&format!("public/latest/sdk-{platform}.{extension}"));
        bytes[500_000] ^= 1;
        project.write(&format!("bad-1.0.{extension}"), bytes);
        project.nw(2, &format!("upload bad-1.0.{extension}"))
    };
    upload_corrupted("windows-x86_64", "zip").warns("grö ße");
    upload_corrupted("linux-x86_64", "tar.gz").warns("cannot read");
}

#[test]
fn an_archive_that_another_release_compressed_counts_as_published() {
    let project = Project::new("");
    let command = "upload --date 2026-06-20 sdk-1.0";
    project.sh("mkdir sdk-1.0; seq 9999 >sdk-1.0/x");
    project.nw(0, command);
    // Start again with a store that has the same contents, compressed differently.
    project.sh("zcat public/latest/*.gz | gzip -1 >other; rm -r public");
    let path = project.root.join("other");
    let (sha256, size) = Digest::of_file(&path).unwrap();
    let file = Artifact {
        path,
        sha256,
        size,
        ..fake_artifact(&project.root, "sdk-1.0.dev20260620-any.tar.gz")
    };
    let store = Arc::new(FolderStore::new(&project.root.join("public")));
    let channel = open_channel(store, TestClock::at("2026-06-20T00:00:00Z"));
    upload(&channel, june(20), &[file]).unwrap();

    project.nw(0, command).prints("already published");
    project
        .nw(0, &format!("{command} --force"))
        .prints("already published");
    project.sh("cmp other public/latest/*.gz");

    project.sh("chmod +x sdk-1.0/x");
    project.nw(1, command).warns("different bytes");
    project.sh("chmod -x sdk-1.0/x; seq 9999 | tac >sdk-1.0/x");
    project.nw(1, command).warns("different bytes");
}

/// Writes a wheel with more than 65,535 members. Its argument is the size of the member `big`.
const MAKE_ZIP64: &str = r#"
import base64, hashlib, sys, zipfile

CHUNK = 1 << 24
record = []

def add(name, count, text=b"0"):
    digest = hashlib.sha256()
    with wheel.open(name, "w", force_zip64=count > 99) as member:
        for start in range(0, count, CHUNK):
            chunk = text * min(CHUNK, count - start)
            member.write(chunk)
            digest.update(chunk)
    encoded = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    record.append(f"{name},sha256={encoded},\n")

with zipfile.ZipFile("z-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
    add("big", int(sys.argv[1]))
    for index in range(66000):
        add(f"z/{index}", 1)
    add("z-1.dist-info/METADATA", 1, b"Name: z\nVersion: 1\n")
    add("z-1.dist-info/WHEEL", 1, b"Wheel-Version: 1.0\nTag: py3-none-any\n")
    wheel.writestr("z-1.dist-info/RECORD", "".join(record))
"#;

const CHECK_ZIP64: &str = r#"
import sys, zipfile

wheel = zipfile.ZipFile(sys.argv[1])
assert wheel.testzip() is None
print(len(wheel.namelist()), "members, the largest of", wheel.getinfo("big").file_size)
"#;

#[test]
fn slow_zip64_works_past_both_limits() {
    // The wheel has 66,000 members. In a soak, one is over 4 GiB, which takes a minute.
    let size = test_size(1 << 20, (4 << 30) + 9);
    let project = Project::new("");
    project.write("make.py", MAKE_ZIP64);
    project.write("check.py", CHECK_ZIP64);
    project.sh(&format!("python3 make.py {size}"));
    project.nw(0, "upload z-*.whl");
    project
        .sh("python3 check.py public/files/*/*/*.whl")
        .prints(&format!("66005 members, the largest of {size}"));
}

#[test]
fn a_folders_git_data_is_never_packed() {
    let project = Project::new("");
    for path in [
        "sdk/a.h",
        "sdk/.git/config",
        "sdk/third_party/x/.git/config",
    ] {
        project.write(path, "");
    }
    project.nw(0, "upload --name sdk --version 1 sdk");
    let members = project.sh("tar -tf public/latest/*.gz").prints("a.h").out;
    assert!(!members.contains(".git"), "{members}");
}

#[test]
fn an_extension_module_that_is_no_binary_is_refused() {
    let project = Project::new("");
    project.write("pointer", "version https://git-lfs.github.com/spec/v1\n");
    project.wheel_from_files("p-1-py3-none-any.whl", "p/_c.abi3.so=pointer");
    project.nw(2, "upload *.whl").warns("[not-a-binary]");
}

#[test]
fn tools_upload_warns_of_a_wrong_version_and_stamps_the_file_that_it_is_given() {
    need!("pip");
    let project = Project::new("");
    project.write("own.py", "__version__ = '1.3.0'\nversion_info = (1, 3, 0)");
    project.write("six.py", "__version__ = '1.3.0'");
    project.wheel_from_files(
        "pkg-1.3.0-py3-none-any.whl",
        "pkg/__init__.py=own.py pkg/_vendor/__init__.py=six.py",
    );
    let upload = "upload --date 2026-06-01 --bump minor --variant cpu *.whl";
    let output = project
        .nw(0, &format!("{upload} --dry-run"))
        .warns("says that its version is `1.3.0`")
        .warns("--version-file pkg/__init__.py");
    assert!(!output.err.contains("_vendor"), "{output}");
    project
        .nw(2, &format!("{upload} --version-file pkg/versoin.py"))
        .warns("no file has a version to rewrite in `pkg/versoin.py`");

    for (options, version) in [
        ("--version-file src/pkg/__init__.py", "+cpu (1, 4, 0)"),
        (
            r#"--fix 1 --version-file "pkg/__init__.py=__ = '(.*)'""#,
            "+cpu.fix.1 (1, 3, 0)",
        ),
    ] {
        let output = project.nw(0, &format!("{upload} {options}"));
        assert!(!output.err.contains("says that"), "{output}");
        project
            .sh("pip install -U --target site --index-url file://$PWD/public/simple pkg; cd site
                python3 -B -c 'import pkg._vendor; print(pkg.__version__, pkg.version_info, pkg._vendor.__version__)'")
            .prints(&format!("1.4.0.dev20260601{version} 1.3.0\n"));
    }
}

#[test]
fn what_an_interrupted_upload_left_in_the_work_folder_is_deleted_by_a_later_one() {
    let project = Project::new("");
    project.wheel("p-1-py3-none-any.whl", "", "");
    let [old, recent] =
        ["old", "recent"].map(|it| format!(".nightwheel/tmp/.nightwheel-scratch-{it}"));
    project.sh(&format!(
        "mkdir -p {old} {recent}; touch -d '4 days ago' {old}"
    ));
    project.nw(0, "upload p-1-py3-none-any.whl");
    assert!(!project.exists(&old) && project.exists(&recent));
}
