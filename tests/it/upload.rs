use std::sync::Arc;

use nightwheel::model::{Artifact, Digest};
use nightwheel::store::FolderStore;

use crate::support::memory::{self, TestClock, artifact};
use crate::support::servers::Minio;
use crate::support::wheels::{members, zip};
use crate::support::{Project, scale};

#[test]
fn a_bad_upload_gets_one_error_and_leaves_the_store_as_it_was() {
    let project = Project::new("");
    project.wheel("first-1-py3-none-any.whl", "", "");
    project.wheel("good-1-py3-none-any.whl", "", "");
    project.nw(0, "upload first-1-py3-none-any.whl");
    project.sh("head -c 300 good-*.whl >cut-1-py3-none-any.whl; echo hello >text-1-py3-none-any.whl; cp good-*.whl bad-one-py3-none-any.whl; cp good-*.whl other-1-py3-none-any.whl; mkdir dir; touch dir/x");
    project.write(
        "out-1-py3-none-any.whl",
        zip(&members("out-1-py3-none-any.whl", &[("../x", b"")], "")),
    );
    let mut edited = members("edit-1-py3-none-any.whl", &[("x", b"1")], "");
    edited[0].1 = b"2".to_vec();
    project.write("edit-1-py3-none-any.whl", zip(&edited));
    project.sh("python -W ignore -c \"import zipfile as z; f = z.ZipFile('twice-1-py3-none-any.whl', 'w'); f.writestr('a', '1'); f.writestr('a', '2')\"");
    let before = project.fingerprint("public");
    for (arguments, said) in [
        ("cut-*", "not a whole zip file"),
        ("text-*", "not a zip file"),
        ("bad-*", "`one` is not a version"),
        ("other-*", "name-mismatch"),
        ("'dist/*.whl'", "matches nothing"),
        ("out-*", "path-escapes"),
        ("edit-*", "record-mismatch"),
        ("twice-*", "two members named `a`"),
        ("dir", "`--name` and `--version`"),
        ("--date 2999-01-01", "in the future"),
        ("--date 20/06/2026", "start with the year"),
        ("--variant simple", "the store uses that name"),
    ] {
        let ran = project
            .nw(2, &format!("upload good-* {arguments}"))
            .says(said);
        assert_eq!(ran.err.matches("error:").count(), 1, "{}", ran.err);
        assert_eq!(project.fingerprint("public"), before);
    }
}

#[test]
fn a_missing_bucket_and_wrong_credentials_are_named() {
    need!("minio");
    let minio = Minio::start();
    let project = Minio::project(minio.port, "");
    project.wheel("a-1-py3-none-any.whl", "", "");
    project
        .try_sh("AWS_SECRET_ACCESS_KEY=wrong nightwheel upload a-*")
        .exits(2)
        .says("refused the credentials");
    project
        .try_sh("sed -i s/nightly/nowhere/ publish.toml; nightwheel upload a-*")
        .exits(2)
        .says("the bucket `nowhere` does not exist");
}

#[test]
fn a_name_means_one_digest_for_ever() {
    let project = Project::new("");
    project.wheel("My_Pkg-1.0+gabc123.cu126-py3-none-any.whl", "v = 1", "");
    project
        .nw(0, "upload --date 2026-06-20 My*")
        .says("my_pkg-1.0.dev20260620+cu126-py3-none-any.whl");
    let before = project.fingerprint("public");
    project
        .nw(0, "upload --date 2026-06-20 My*")
        .says("already published");
    project.wheel("My_Pkg-1.0+gabc123.cu126-py3-none-any.whl", "v = 2", "");
    project
        .nw(1, "upload --date 2026-06-20 My*")
        .says("different bytes");
    assert_eq!(project.fingerprint("public"), before);
    project
        .nw(0, "upload --date 2026-06-20 --force My*")
        .says("cu126-1-py3");
    project.sh("pip install --target site -i file://$PWD/public/cu126/simple my.pkg; cat site/my_pkg.py").says("v = 2");
    assert!(
        project
            .read("public/cu126/simple/my-pkg/index.html")
            .contains("%2Bcu126")
            && !project
                .read("public/simple/my-pkg/index.html")
                .contains(".whl")
    );

    project.wheel("kept-2-py3-none-any.whl", "1", "");
    project.sh("nightwheel upload --keep-version --date 2026-06-20 kept*; cmp kept-* public/files/*/*/kept-*.whl");
    project.wheel("kept-2-py3-none-any.whl", "2", "");
    project
        .nw(1, "upload --keep-version --date 2026-06-21 kept*")
        .says("published on 2026-06-20");
    assert!(
        project
            .read("public/cu126/simple/index.html")
            .contains("kept/")
    );
}

#[test]
fn a_forced_wheel_with_another_tag_yanks_the_earlier_one() {
    let project = Project::new("");
    project.wheel("a-1-py3-none-manylinux_2_17_x86_64.whl", "v = 1", "");
    project.wheel("a-1-py3-none-manylinux_2_5_x86_64.whl", "v = 2", "");
    project.sh("nightwheel upload a-*2_17*; nightwheel upload --force a-*2_5*; pip install --target site -i file://$PWD/public/simple a; cat site/a.py").says("v = 2");
}

#[test]
fn members_are_copied_raw_and_pins_follow_the_stamp() {
    let project = Project::new("");
    project.wheel("b-2.0-py3-none-any.whl", "", "");
    let files: [(&str, &[u8]); 2] = [
        ("a/x, \"y\" é.txt", &[7; 5000]),
        ("a-1.0.data/scripts/tool", b"#!/bin/sh\n"),
    ];
    let mut wheel = members(
        "a-1.0-py3-none-any.whl",
        &files[1..],
        "Requires-Dist: B (==2.0) ; os_name != 'x'\r\nRequires-Dist: c==2.0; extra == 'c'\r\n\r\nVersion: in the text\n",
    );
    wheel.splice(
        ..0,
        members("a-1.0-py3-none-any.whl", &[("a/x, é.txt", files[0].1)], "")
            .into_iter()
            .take(1),
    );
    let row = members("a-1.0-py3-none-any.whl", &[("a/x, é.txt", files[0].1)], "")
        .pop()
        .unwrap()
        .1;
    wheel
        .last_mut()
        .unwrap()
        .1
        .extend(row.split_inclusive(|byte| *byte == b'\n').next().unwrap());
    project.write("a-1.0-py3-none-any.whl", zip(&wheel));
    project.nw(0, "upload --date 2026-06-20 --bump patch *.whl");
    project
        .sh("cat public/files/*/*/a-*.metadata")
        .says("B (==2.0.1.dev20260620) ; os_name != 'x'")
        .says("c==2.0;")
        .says("Version: in the text");
    project.sh("python -c \"import zipfile, sys; print([(i.filename, i.compress_size, oct(i.external_attr >> 16)) for i in zipfile.ZipFile(sys.argv[1]).infolist()])\" public/files/*/*/a-*.whl").says("('a/x, é.txt', 5000, '0o100755')").says("a-1.0.1.dev20260620.data/scripts/tool");
    project
        .sh("pip install --target site -i file://$PWD/public/simple a; test -x site/bin/tool; ls site")
        .says("b-2.0.1.dev20260620.dist-info");
    project
        .try_sh("uv pip install --target old --exclude-newer 2020-01-01 --index-url file://$PWD/public/simple b")
        .exits(1);
}

#[test]
fn an_archive_gets_its_proved_name_and_one_top_folder() {
    let project = Project::new("");
    project.sh("mkdir -p 'sdk x'/lib; echo 'int f(){return 1;}' | cc -shared -xc - -o 'sdk x'/lib/libf.so.1; ln -s libf.so.1 'sdk x'/lib/libf.so; ln 'sdk x'/lib/libf.so.1 'sdk x'/hard; tar -czf Sdk-2.1.0-linux.TGZ 'sdk x'");
    project
        .nw(0, "upload --date 2026-06-20 --commit abc1234 Sdk-*")
        .says("Sdk-2.1.0.dev20260620-manylinux_2_5_x86_64.tar.gz");
    project.sh("mkdir un; tar -C un -xf public/latest/Sdk-linux-x86_64.tar.gz; cd un/Sdk-2.1.0.dev*; cmp hard lib/libf.so; cat nightly.json").says("abc1234");
    project
        .nw(
            0,
            "upload --name other --version 3 --variant cu12_8 'sdk x'",
        )
        .says("+cu12.8-manylinux");
}

#[test]
fn large_members_are_packed_alike_on_any_number_of_cores_and_other_tools_unpack_them() {
    need!("unzip");
    let project = Project::new("");
    project
        .sh("mkdir sdk-1.0; seq 900000 >sdk-1.0/grö\\ ße; chmod 755 sdk-1.0/*; head -c 3M /dev/urandom >sdk-1.0/noise");
    let upload = "nightwheel upload --date 2026-06-20 sdk-1.0 --platform";
    let both = format!("{upload} linux-x86_64; {upload} windows-x86_64");
    project.sh(&format!(
        "export RAYON_NUM_THREADS=1; {both}; mv public one; RAYON_NUM_THREADS=5; {both}"
    ));
    project.sh("cmp {one,public}/nights/2026-06-20/SHA256SUMS; unzip -d z public/latest/*.zip; mkdir t; tar -C t -xf public/latest/*.gz");
    project.sh(
        "for top in z/* t/*; do diff -r -x nightly.json sdk-1.0 $top; test -x $top/grö*; test ! -x $top/noise; done",
    );
    project
        .sh("python -m zipfile -l public/latest/*.zip | grep grö")
        .says("2026-06-20 00:00:00");

    for (format, said) in [("zip", "grö ße"), ("tar.gz", "cannot read")] {
        let mut bytes = std::fs::read(project.root.join(format!(
            "public/latest/sdk-{}-x86_64.{format}",
            if format == "zip" { "windows" } else { "linux" }
        )))
        .unwrap();
        bytes[500_000] ^= 1;
        project.write(&format!("bad-1.0.{format}"), bytes);
        project
            .nw(2, &format!("upload bad-1.0.{format}"))
            .says(said);
    }
}

#[test]
fn an_archive_that_another_release_compressed_counts_as_published() {
    let project = Project::new("");
    let (upload, name) = (
        "upload --date 2026-06-20 sdk-1.0",
        "sdk-1.0.dev20260620-any.tar.gz",
    );
    project.sh(&format!("mkdir sdk-1.0; seq 9999 >sdk-1.0/x; nightwheel {upload}; zcat public/latest/*.gz | gzip -1 >other; rm -r public"));
    let path = project.root.join("other");
    let (sha256, size) = Digest::of_file(&path).unwrap();
    let file = Artifact {
        path,
        sha256,
        size,
        ..artifact(&project.root, name)
    };
    let store = Arc::new(FolderStore::new(&project.root.join("public")));
    memory::upload(
        &memory::channel(store, TestClock::at("2026-06-20T00:00:00Z")),
        "2026-06-20",
        &[file],
    )
    .unwrap();
    project.nw(0, upload).says("already published");
    project
        .nw(0, &format!("{upload} --force"))
        .says("already published");
    project.sh("cmp other public/latest/*.gz; chmod +x sdk-1.0/x");
    project.nw(1, upload).says("different bytes");
    project.sh("chmod -x sdk-1.0/x; seq 9999 | tac >sdk-1.0/x");
    project.nw(1, upload).says("different bytes");
}

#[test]
fn zip64_holds_at_both_limits() {
    let project = Project::new("");
    // Past 4 GiB, this takes a minute.
    let size = scale(1 << 20, (4 << 30) + 9);
    project.write("make.py", format!(r#"
import base64, hashlib, zipfile
with zipfile.ZipFile("z-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z:
    rows = []
    def add(name, size, text=b"0"):
        digest = hashlib.sha256()
        with z.open(name, "w", force_zip64=size > 99) as member:
            for start in range(0, size, 1 << 24):
                chunk = text * min(1 << 24, size - start); member.write(chunk); digest.update(chunk)
        rows.append(f"{{name}},sha256={{base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}},\n")
    add("big", {size})
    for n in range(66000): add(f"z/{{n}}", 1)
    add("z-1.dist-info/METADATA", 1, b"Name: z\nVersion: 1\n"); add("z-1.dist-info/WHEEL", 1, b"Wheel-Version: 1.0\nTag: py3-none-any\n")
    z.writestr("z-1.dist-info/RECORD", "".join(rows))
"#));
    let check = "import zipfile, sys; z = zipfile.ZipFile(sys.argv[1]); print(z.testzip(), len(z.namelist()), z.getinfo('big').file_size)";
    project
        .sh(&format!("python make.py; nightwheel upload z-*.whl; python -c \"{check}\" public/files/*/*/*.whl"))
        .says(&format!("None 66004 {size}"));
}

#[test]
fn uploading_again_restores_a_lost_file_and_settles_what_it_can() {
    let project = Project::new("");
    project.wheel("app-1-py3-none-any.whl", "", "Requires-Dist: core==1\n");
    project.wheel("core-1-py3-none-manylinux1_x86_64.whl", "", "");
    project.wheel("core-1-py3-none-manylinux2014_x86_64.whl", "", "");
    project.nw(0, "upload app-*");
    project
        .nw(0, "upload core-*")
        .says("pins one of these wheels at its unstamped version");
    project.sh("rm public/files/*/*/core*.whl; nightwheel upload core-*; nightwheel verify --deep; nightwheel upload --force core-*linux1*");
    assert_eq!(
        project
            .read("public/simple/core/index.html")
            .matches("data-yanked")
            .count(),
        1
    );
    project.nw(0, "upload --keep-version --variant a app-*");
    project
        .nw(2, "upload --keep-version --variant b app-*")
        .says("under another variant");
    project
        .sh("mkdir m-1.0-rc1 m-1.0-cu126; touch m-1.0-{rc1,cu126}/x; nightwheel upload m-1.0-rc1")
        .says("m-1.0rc1.dev");
    project.nw(2, "upload m-1.0-cu126").says("may be a variant");
    project
        .nw(1, "status >/dev/full")
        .says("cannot write the result");
}
