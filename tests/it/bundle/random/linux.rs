//! Draws how a Linux package is linked: its sonames, links, run paths and linkers.

use std::collections::HashSet;

use fastrand::Rng;
use relative_path::RelativePath;

use super::graph::{Graph, Library, MACHINE_FOLDERS, OWN_FOLDERS, PROGRAM_FOLDERS, one_in, pick};
use super::{Case, Form};

/// Writes `code-first.ld`, which puts the code straight after the program headers, as `ld --rosegment` does.
const CODE_FIRST: &str = r#"
ld --verbose -shared -z noseparate-code | python3 -c '
import re, sys
script = sys.stdin.read().split("=" * 50)[1]
code = re.search(r"  \.init +:.*?(?=  PROVIDE \(__etext)", script, re.S)[0]
print(script.replace(code, "").replace("  .note.gnu.build-id", code + "  .note.gnu.build-id", 1))' >code-first.ld
"#;

/// Puts a copy in the place of each symlink, as a build does that copies its files into a wheel.
const FLATTEN: &str = "cp -rL p flat; rm -r p; mv flat p";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Naming {
    /// `libN.so`, which is also its soname.
    Plain,
    /// `libN.so.1.2`, with the soname `libN.so.1` and the usual two links.
    Versioned,
    /// The same files, but with no soname, so that it is needed by any of the three names.
    NoSoname,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Only a library that a program is sure to load can count on its run paths.
    Library { is_reached: bool },
    /// It opens the plugin in this folder, if there is one.
    Program { plugin: Option<&'static str> },
}

struct Drawing {
    random: Rng,
    graph: Graph,
    /// For each name of a library.
    namings: Vec<Naming>,
    /// For each library, the folders in which it has links.
    folders: Vec<Vec<&'static str>>,
    /// Whether bundling can tell where the package's `$ORIGIN` was on the machine.
    knows_origin: bool,
    library_path: Vec<String>,
    /// The folders that libraries count on the programs to search for them.
    inherited: Vec<String>,
    script: Vec<String>,
}

pub(super) fn draw(seed: u64) -> Case {
    let mut random = Rng::with_seed(seed);
    let graph = Graph::draw(&mut random);
    let form = pick(&mut random, &[Form::Folder, Form::Tar, Form::Wheel]);
    let is_flattened = form != Form::Wheel && one_in(&mut random, 4);
    let namings = [Naming::Plain, Naming::Versioned, Naming::NoSoname];
    let mut drawing = Drawing {
        namings: Vec::from_iter(graph.libraries.iter().map(|_| pick(&mut random, &namings))),
        folders: Vec::new(),
        knows_origin: form == Form::Folder && !is_flattened,
        library_path: Vec::new(),
        inherited: Vec::new(),
        script: vec![format!(
            "mkdir -p {}",
            [&OWN_FOLDERS[..], &MACHINE_FOLDERS, &PROGRAM_FOLDERS]
                .concat()
                .join(" ")
        )],
        graph,
        random,
    };
    for index in 0..drawing.graph.libraries.len() {
        drawing.library(index);
    }
    // A package does not say which program loads a plugin, and so not which of two twins the plugin gets.
    let plugin =
        (!drawing.graph.has_twins && one_in(&mut drawing.random, 3)).then(|| drawing.plugin());
    let programs = Vec::from_iter(
        (0..drawing.graph.programs.len()).flat_map(|index| drawing.program(index, plugin)),
    );
    let has_payload = one_in(&mut drawing.random, 5);
    if has_payload {
        drawing
            .script
            .push(format!("printf 'the payload' >>{}", programs[0]));
    }
    let is_included = plugin.is_some_and(|folder| folder.starts_with("ext"));
    Case {
        build: drawing.script.join("\n"),
        environment: format!("export LD_LIBRARY_PATH={}", drawing.library_path.join(":")),
        run: programs.join("\n"),
        before_packing: if is_flattened { FLATTEN } else { "" }.to_owned(),
        bundle_options: if is_included {
            "--include libplugin.so"
        } else {
            ""
        }
        .to_owned(),
        form,
        tag: "linux_x86_64",
        has_twins: drawing.graph.has_twins,
        afterwards: if has_payload {
            ""
        } else {
            "find . -type f -perm -u+x -exec strip {} + 2>/dev/null || true"
        }
        .to_owned(),
    }
}

fn way(from: &str, to: &str) -> String {
    format!("./{}", RelativePath::new(from).relative(to))
}

impl Drawing {
    /// Returns a library's file, and then the other names that it has in that folder.
    fn names_of(&self, index: usize) -> Vec<String> {
        let name = self.graph.libraries[index].name;
        let endings: &[&str] = match self.namings[name] {
            Naming::Plain => &[""],
            Naming::Versioned | Naming::NoSoname => &[".1.2", ".1", ""],
        };
        Vec::from_iter(endings.iter().map(|ending| format!("lib{name}.so{ending}")))
    }

    fn library(&mut self, index: usize) {
        let Library { name, folder, .. } = self.graph.libraries[index];
        let names = self.names_of(index);
        let soname = match self.namings[name] {
            Naming::Plain => format!("-Wl,-soname,{}", names[0]),
            Naming::Versioned => format!("-Wl,-soname,{}", names[1]),
            Naming::NoSoname => String::new(),
        };
        let (code, needs) = (
            self.graph.library_code(index),
            self.graph.libraries[index].needs.clone(),
        );
        let file = format!("{folder}/{}", names[0]);
        self.compile(
            &file,
            &code,
            &needs,
            &format!("-shared {soname}"),
            Role::Library {
                is_reached: self.graph.is_reached(index) && !self.graph.has_twins,
            },
        );

        let is_own = self.graph.libraries[index].is_own();
        let mut folders = vec![folder];
        let other = pick(
            &mut self.random,
            if is_own {
                &OWN_FOLDERS
            } else {
                &MACHINE_FOLDERS
            },
        );
        if other != folder && !self.graph.has_twins && one_in(&mut self.random, 3) {
            folders.push(other);
        }
        let is_hard = one_in(&mut self.random, 4);
        for folder in &folders {
            for link in names
                .iter()
                .map(|name| format!("{folder}/{name}"))
                .filter(|link| *link != file)
            {
                let target = if is_hard {
                    file.clone()
                } else {
                    format!("-s {}", way(folder, &file))
                };
                self.script.push(format!("ln {target} {link}"));
            }
        }
        self.folders.push(folders);
    }

    /// Builds `libplugin.so`, and returns its folder.
    fn plugin(&mut self) -> &'static str {
        let folder = pick(
            &mut self.random,
            &["p/lib/deep/er", "p/part/lib", "ext/two"],
        );
        let needs = self.graph.draw_needs(&mut self.random, usize::MAX);
        let (declarations, calls) = self.graph.calls(&needs);
        let code = format!(r#"{declarations} void plugin(void) {{ printf("plugin\n"); {calls} }}"#);
        self.compile(
            &format!("{folder}/libplugin.so"),
            &code,
            &needs,
            "-shared",
            Role::Library { is_reached: true },
        );
        folder
    }

    /// Builds a program, and returns its names.
    fn program(&mut self, index: usize, plugin: Option<&'static str>) -> Vec<String> {
        let program = &self.graph.programs[index];
        let (needs, file) = (
            program.needs.clone(),
            format!("{}/tool{index}", program.folder),
        );
        let load_plugin =
            r#"((void (*)(void)) dlsym(dlopen("libplugin.so", RTLD_NOW), "plugin"))();"#;
        let code = self
            .graph
            .program_code(index, plugin.map_or("", |_| load_plugin));
        let code = format!("#include <dlfcn.h>\n{code}");
        let kind = pick(&mut self.random, &["-pie", "-no-pie"]);
        self.compile(&file, &code, &needs, kind, Role::Program { plugin });
        let mut names = vec![file.clone()];
        // A link that has become a copy does not say which of two twins its `$ORIGIN` meant.
        if one_in(&mut self.random, 3) && (self.knows_origin || !self.graph.has_twins) {
            let folder = pick(&mut self.random, &PROGRAM_FOLDERS);
            let target = if self.random.bool() {
                file
            } else {
                format!("-s {}", way(folder, &file))
            };
            names.push(format!("{folder}/link{index}"));
            self.script.push(format!("ln {target} {}", names[1]));
        }
        names
    }

    /// Returns a run path that leads from one folder to another.
    fn run_path(&mut self, from: &str, to: &str) -> String {
        let leaves_package = from.starts_with('p') && !to.starts_with('p');
        if one_in(&mut self.random, 3) && (self.knows_origin || !leaves_package) {
            format!("'$ORIGIN'/{}", way(from, to))
        } else {
            format!("$PWD/{to}")
        }
    }

    fn compile(&mut self, file: &str, code: &str, needs: &[usize], options: &str, role: Role) {
        let own_folder = RelativePath::new(file).parent().unwrap().as_str();
        let is_program = matches!(role, Role::Program { .. });
        let inherits = self.random.bool() || (is_program && !self.inherited.is_empty());
        let mut words = vec![format!(
            "-Wl,--{}-new-dtags",
            if inherits { "disable" } else { "enable" }
        )];
        let mut run_paths = Vec::new();
        for &index in needs {
            let folder = pick(&mut self.random, &self.folders[index]);
            let names = self.names_of(index);
            let name = &names[self.random.usize(..names.len())];
            let has_soname = self.namings[self.graph.libraries[index].name] != Naming::NoSoname;
            if !has_soname && one_in(&mut self.random, 5) {
                words.push(format!("$PWD/{folder}/{name}"));
                continue;
            }
            words.push(format!("-L{folder} -l:{name}"));
            match self.random.u32(..8) {
                // Of the package's own twins, only a run path says which one is meant.
                0 if !(self.graph.has_twins && folder.starts_with('p')) => {
                    self.library_path.push(format!("$PWD/{folder}"));
                }
                1 if inherits && role == (Role::Library { is_reached: true }) => {
                    self.inherited.push(format!("$PWD/{folder}"));
                }
                _ => run_paths.push(self.run_path(own_folder, folder)),
            }
        }
        if let Role::Program { plugin } = role {
            run_paths.extend(plugin.map(|folder| self.run_path(own_folder, folder)));
            run_paths.extend(self.inherited.clone());
        }
        let mut seen = HashSet::new();
        run_paths.retain(|path| seen.insert(path.clone()));
        words.extend(run_paths.iter().map(|path| format!("-Wl,-rpath,{path}")));

        let linkers = [
            "-fuse-ld=bfd",
            "-fuse-ld=bfd -Wl,-z,noseparate-code,-z,max-page-size=65536",
            "-fuse-ld=gold",
            "-fuse-ld=lld",
            "-fuse-ld=mold",
            "-Wl,-T,code-first.ld",
        ];
        let linker = pick(
            &mut self.random,
            &linkers[..linkers.len() - usize::from(is_program)],
        );
        if linker.contains("code-first") && self.script.iter().all(|line| line != CODE_FIRST) {
            self.script.push(CODE_FIRST.to_owned());
        }
        self.script.push(format!(
            "cc -w -fPIC -xc - -xnone <<'END' -o {file} {options} {linker} -Wl,--no-as-needed,--allow-shlib-undefined {}\n{code}\nEND",
            words.join(" ")
        ));
    }
}
