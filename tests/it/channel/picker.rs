//! The picker of the front page and of a night's page, in a real browser, and the commands that it gives.

use crate::support::Project;

#[test]
fn tools_the_picker_knows_projects_abi3_free_threading_build_numbers_and_requires_python() {
    need!("chromium", "node", ".tools/node_modules/axe-core");
    let project = Project::new("");
    let nights = [
        ("p-1-cp39-abi3-win_amd64.whl", ""),
        ("p-1-7-cp313-cp313t-win_amd64.whl", ""),
        ("p-1-cp312-cp312-win_amd64.whl", ""),
        ("q-1+cu126-py3-none-any.whl", "Requires-Python: >=3.9\n"),
        ("q-1+cu126-py3-none-any.whl", "Requires-Python: >=3.12\n"),
    ];
    for (day, (name, metadata)) in (1..).zip(nights) {
        project.wheel(name, "", metadata);
        project.nw(0, &format!("upload --date 2026-06-0{day} {name}"));
    }
    let server = project.serve("--auth me:pw");
    for (choices, expected) in [
        ("p 3.10", "p==1.dev20260601"),
        ("p 3.13t", "p==1.dev20260602"),
        ("p 3.12 uv", "p==1.dev20260603"),
        ("q 3.11", "q==1.dev20260604+cu126"),
        ("q", "q==1.dev20260605+cu126"),
    ] {
        let pick = format!(
            "LOGIN=me:pw node $REPO/tests/browser.cjs pick {} {choices}",
            server.url
        );
        let command = project.sh(&pick).prints(expected).out;
        assert_eq!(command.lines().count(), 1, "{command}");
    }
}

#[test]
fn tools_an_old_nights_page_has_a_command_to_copy_that_works() {
    need!("chromium", "node", ".tools/node_modules/axe-core", "pip");
    let project = Project::new("");
    project.upload_nights("2026-06-0{1..5}");
    let server = project.serve("");
    let copy = format!(
        "node $REPO/tests/browser.cjs copy {}/nights/2026-06-01/",
        server.url
    );
    let command = project.sh(&copy).out;
    let install = format!("PIP_INDEX_URL=file:///none {} --dry-run", command.trim());
    project.sh(&install).prints("Would install p-1.dev20260601");
}

#[test]
fn tools_the_pickers_command_takes_the_nightly_and_its_dependencies_from_another_index() {
    need!("chromium", "node", ".tools/node_modules/axe-core", "uv");
    let pypi = Project::new("");
    pypi.wheel("p-1-py3-none-any.whl", "print('the release')", "");
    pypi.wheel("dep-1-py3-none-any.whl", "", "");
    pypi.wheel(
        "dep-2rc1-py3-none-any.whl",
        "raise SystemExit('a pre-release')",
        "",
    );
    pypi.nw(0, "upload --keep-version *.whl");
    let pypi_index = format!("file://{}/public/simple", pypi.root.display());

    let project = Project::new("");
    for (variant, tag) in [
        ("cpu", "manylinux1_x86_64"),
        ("cu118", "manylinux1_x86_64"),
        ("cu126", "manylinux1_x86_64"),
        ("cpu", "win_amd64"),
    ] {
        project.wheel(
            &format!("p-1+{variant}-py3-none-{tag}.whl"),
            &format!("import dep; print('nightly {variant}')"),
            "Requires-Dist: dep\n",
        );
    }
    project.nw(0, "upload *.whl");
    let server = project.serve("");

    for installer in ["pip", "uv"] {
        let choices = format!("linux-x86_64 cu118 {installer}");
        let command = project.pick(&server.url, &choices).out;
        assert_eq!(command.lines().count(), 1, "{command}");
        let script = format!(
            r"
            python -m venv v
            . v/bin/activate
            export PIP_INDEX_URL={pypi_index} UV_DEFAULT_INDEX={pypi_index}
            {command}
            python -c 'import p'
            "
        );
        Project::empty().sh(&script).prints("nightly cu118");
    }
}

/// Returns a channel of one night that has these wheels. Each prints its own name when it is imported.
fn with_wheels(wheels: &[(&str, &str)]) -> Project {
    let project = Project::new("");
    for (name, metadata) in wheels {
        project.wheel(name, &format!("print('{name}')"), metadata);
    }
    project.nw(0, "upload --date 2026-06-01 *.whl");
    project
}

#[test]
fn tools_each_variant_and_the_plain_wheel_have_commands_that_install_just_them() {
    need!(
        "chromium",
        "node",
        ".tools/node_modules/axe-core",
        "pip",
        "uv"
    );
    let project = with_wheels(&[
        ("p-1-py3-none-any.whl", ""),
        ("p-1+cpu-py3-none-any.whl", ""),
        ("p-1+cu126-py3-none-any.whl", ""),
        ("core-1+cu126-py3-none-any.whl", ""),
        ("app-1-py3-none-any.whl", "Requires-Dist: core==1\n"),
    ]);
    let server = project.serve("");
    let empty_index =
        "mkdir -p none; export PIP_INDEX_URL=file://$PWD/none UV_DEFAULT_INDEX=file://$PWD/none";
    for (choices, module, expected) in [
        ("p cu126", "p", "p-1+cu126-"),
        ("p none", "p", "p-1-py3"),
        ("p none uv", "p", "p-1-py3"),
        ("app", "core", "core-1+cu126-"),
    ] {
        let command = project.pick(&server.url, choices).out;
        let script = format!(
            "{empty_index}; {} --target site >&2; cd site; python -c 'import {module}'",
            command.trim()
        );
        Project::empty().sh(&script).prints(expected);
    }
}

#[test]
fn tools_the_picker_follows_links_keeps_choices_and_says_what_it_cannot_offer() {
    need!("chromium", "node", ".tools/node_modules/axe-core");
    let project = with_wheels(&[
        ("both-1+cpu-cp312-cp312-win_amd64.whl", ""),
        ("both-1+cu126-cp312-cp312-win_amd64.whl", ""),
        ("both-1+cpu-cp312-cp312-manylinux_2_39_x86_64.whl", ""),
        ("linux-1-cp313-cp313-manylinux_2_28_x86_64.whl", ""),
        ("mixed-2-cp312-cp312-manylinux_2_28_x86_64.whl", ""),
        ("mixed-1-py3-none-any.whl", ""),
    ]);
    let server = project.serve("");
    let pick = |choices| project.pick(&server.url, choices);
    pick("both '#Project=both&Platform=windows-x86_64&Variant=cu126'")
        .prints("both==1.dev20260601+cu126");
    pick("both windows-x86_64 cu126 linux both")
        .prints("+cu126")
        .omits("not offered");
    pick("'#Project=both&Variant=rocm&Python=3.8'")
        .prints("Variant rocm is not offered here, so this is for cpu.")
        .prints("Python 3.8 is not offered here, so this is for 3.12.");
    pick("mixed windows-x86_64")
        .prints("mixed==1.")
        .omits("mixed==2.");
    pick("mixed 3.12").prints("mixed==2.").prints("mixed==1.");
    assert!(
        project
            .read("public/index.html")
            .contains("linux-x86_64 (glibc 2.39+)")
    );
}

const CONSUMER: &str = r#"
find_package(my_sdk REQUIRED)
message(STATUS "the SDK says ${GREETING}")
"#;

#[test]
fn tools_an_archives_commands_fetch_it_and_refuse_other_bytes() {
    need!(
        "chromium",
        "node",
        ".tools/node_modules/axe-core",
        "curl",
        "cmake",
        "make",
        "pwsh"
    );
    let project = Project::new("");
    project.write(
        "my-sdk-1.0/lib/cmake/my_sdk/my_sdk-config.cmake",
        "set(GREETING hello)",
    );
    for platform in ["linux-x86_64", "windows-x86_64"] {
        project.nw(
            0,
            &format!("upload --date 2026-06-01 --variant cpu --platform {platform} my-sdk-1.0"),
        );
    }
    // The address has characters that a shell would take for its own.
    project.sh("mkdir www; ln -s ../public 'www/night (builds)'");
    let server = project.serve_folder("www");
    let url = format!("{}/night (builds)/", server.url);
    let [fetch, cmake] = &project.unfold(&url, "linux-x86_64")[..] else {
        panic!("expected a command and a snippet");
    };
    let powershell = &project.unfold(&format!("{url}nights/2026-06-01/"), "windows-x86_64")[0];

    let user = Project::empty();
    let header = "cmake_minimum_required(VERSION 3.24)\nproject(user NONE)";
    user.write("CMakeLists.txt", format!("{header}\n{cmake}{CONSUMER}"));
    user.write("fetch.ps1", powershell);
    user.sh("ln -s $(command -v curl) curl.exe");
    let scripts = [
        fetch,
        "rm -rf build; cmake -B build",
        "PATH=$PWD:$PATH pwsh -NoProfile fetch.ps1",
    ];
    user.sh(scripts[0]).prints("+cpu-").prints(": OK");
    user.sh(scripts[1]).prints("the SDK says hello");
    user.sh(scripts[2]);

    project.sh("for file in public/files/*/*/*.{gz,zip}; do chmod u+w $file; echo >>$file; done");
    for (script, complaint) in
        scripts
            .into_iter()
            .zip(["did NOT match", "does not match", "wrong hash"])
    {
        let output = user.try_sh(script).exits(1);
        assert!(output.to_string().contains(complaint), "{output}");
    }
}
