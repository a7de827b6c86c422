//! Draws how a Windows package is linked: the letter case of its names, its forwarders, and how each DLL is loaded.

use fastrand::Rng;

use super::graph::{Graph, MACHINE_FOLDERS, OWN_FOLDERS, PROGRAM_FOLDERS, one_in, pick};
use super::{Case, Form};

/// `PATH` is all that chooses between two of a package's DLLs of one name, and the package does not have it.
/// So the second takes the place of the first.
fn without_own_twins(mut graph: Graph) -> Graph {
    for index in 1..graph.libraries.len() {
        let (first, second) = (&graph.libraries[index - 1], &graph.libraries[index]);
        if second.is_own() && second.name == first.name {
            graph.libraries[index].folder = first.folder;
        }
    }
    graph
}

pub(super) fn draw(seed: u64) -> Case {
    let mut random = Rng::with_seed(seed);
    let graph = without_own_twins(Graph::draw(&mut random));
    let folders = [&OWN_FOLDERS[..], &MACHINE_FOLDERS, &PROGRAM_FOLDERS].concat();
    let mut script = vec![format!("mkdir -p imports {}", folders.join(" "))];
    let names = 0..=graph.libraries[graph.libraries.len() - 1].name;
    let has_facade = Vec::from_iter(names.clone().map(|_| one_in(&mut random, 3)));
    let has_dot = Vec::from_iter(names.map(|_| one_in(&mut random, 4)));
    let stem_of = |name: usize| format!("dll{name}{}", if has_dot[name] { ".2" } else { "" });

    let compile = |random: &mut Rng, file: &str, code: &str, needs: &[usize], options: &str| {
        let imports = needs.iter().map(|index| {
            let name = graph.libraries[*index].name;
            let kind = if has_facade[name] && random.bool() {
                "facade"
            } else {
                "dll"
            };
            format!("imports/{kind}{name}.a")
        });
        let imports = Vec::from_iter(imports).join(" ");
        let strip = pick(random, &["", "-s"]);
        format!(
            "x86_64-w64-mingw32-gcc -w -xc - -xnone <<'END' -o {file} {options} {strip} {imports}\n{code}\nEND"
        )
    };
    for (index, library) in graph.libraries.iter().enumerate() {
        let (name, stem) = (library.name, stem_of(library.name));
        let file = format!("{}/{stem}.dll", library.folder);
        let options = format!("-shared -Wl,--out-implib,imports/dll{name}.a");
        script.push(format!(
            "rm -f {}/{}.DLL",
            library.folder,
            stem.to_uppercase()
        ));
        script.push(compile(
            &mut random,
            &file,
            &graph.library_code(index),
            &library.needs,
            &options,
        ));
        if one_in(&mut random, 4) {
            script.push(format!(
                "mv {file} {}/{}.DLL",
                library.folder,
                stem.to_uppercase()
            ));
        }
        let is_first_of_name = index == 0 || graph.libraries[index - 1].name != name;
        if has_facade[name] && is_first_of_name {
            // A forwarder needs the extension only if the name has another dot.
            let module = if has_dot[name] || random.bool() {
                format!("{stem}.dll")
            } else {
                stem
            };
            let folder = pick(
                &mut random,
                &folders[..OWN_FOLDERS.len() + MACHINE_FOLDERS.len()],
            );
            script.push(format!(
                r#"printf 'EXPORTS\nvisit{name} = "{module}.visit{name}"\n' >facade.def"#
            ));
            let options = format!("-shared facade.def -Wl,--out-implib,imports/facade{name}.a");
            script.push(compile(
                &mut random,
                &format!("{folder}/facade{name}.dll"),
                "",
                &[],
                &options,
            ));
        }
    }
    let mut runs = Vec::new();
    for (index, program) in graph.programs.iter().enumerate() {
        let file = format!("{}/tool{index}.exe", program.folder);
        let code = graph.program_code(index, "");
        script.push(compile(&mut random, &file, &code, &program.needs, ""));
        if one_in(&mut random, 4) {
            script.push(format!("printf 'the payload' >>{file}"));
        }
        runs.push(format!("wine {file} | cat"));
    }

    let mut path = MACHINE_FOLDERS;
    random.shuffle(&mut path);
    let all = Vec::from_iter(
        OWN_FOLDERS
            .iter()
            .chain(&path)
            .map(|folder| format!("Z:$PWD/{folder}")),
    );
    Case {
        build: script.join("\n"),
        environment: format!("export WINEPATH=\"{}\"", all.join(";")),
        run: runs.join("\n"),
        before_packing: String::new(),
        bundle_options: path.map(|folder| format!("--search {folder}")).join(" "),
        form: pick(&mut random, &[Form::Folder, Form::Wheel]),
        tag: "win_amd64",
        has_twins: false,
        afterwards: String::new(),
    }
}
