//! Draws which libraries there are, where they lie and which needs which. It also writes their code.

use fastrand::Rng;

pub(super) struct Library {
    /// Its function and its file are named after this. Twins have the same, and a library needs only lower ones.
    pub(super) name: usize,
    /// Below `p` for one of the package's own, and below `ext` for one of the machine's.
    pub(super) folder: &'static str,
    /// Indexes of other libraries.
    pub(super) needs: Vec<usize>,
}

pub(super) struct Program {
    pub(super) folder: &'static str,
    pub(super) needs: Vec<usize>,
}

pub(super) struct Graph {
    pub(super) libraries: Vec<Library>,
    pub(super) programs: Vec<Program>,
    pub(super) has_twins: bool,
}

pub(super) const OWN_FOLDERS: [&str; 5] =
    ["p/lib", "p/lib", "p/bin", "p/lib/deep/er", "p/part/lib"];
pub(super) const MACHINE_FOLDERS: [&str; 3] = ["ext/one", "ext/two", "ext/three/lib"];
pub(super) const PROGRAM_FOLDERS: [&str; 4] = ["p/bin", "p/bin", "p/libexec/tool", "p"];

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub(super) fn one_in(random: &mut Rng, count: u32) -> bool {
    random.u32(..count) == 0
}

impl Library {
    pub(super) fn is_own(&self) -> bool {
        self.folder.starts_with('p')
    }
}

impl Graph {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let mut graph = Self {
            libraries: Vec::new(),
            programs: Vec::new(),
            has_twins: false,
        };
        let may_have_twins = one_in(random, 3);
        for name in 0..random.usize(2..7) {
            let folders: &[&str] = if random.bool() {
                &OWN_FOLDERS
            } else {
                &MACHINE_FOLDERS
            };
            let (folder, other_folder) = (pick(random, folders), pick(random, folders));
            let has_twin = may_have_twins && folder != other_folder && random.bool();
            graph.has_twins |= has_twin;
            for folder in std::iter::once(folder).chain(has_twin.then_some(other_folder)) {
                let needs = graph.draw_needs(random, name);
                graph.libraries.push(Library {
                    name,
                    folder,
                    needs,
                });
            }
        }
        for _ in 0..random.usize(1..4) {
            let mut needs = graph.draw_needs(random, usize::MAX);
            if needs.is_empty() {
                needs.push(graph.libraries.len() - 1);
            }
            let folder = pick(random, &PROGRAM_FOLDERS);
            graph.programs.push(Program { folder, needs });
        }
        graph
    }

    /// Returns some libraries with lower names than `name`, and no two of one name.
    pub(super) fn draw_needs(&self, random: &mut Rng, name: usize) -> Vec<usize> {
        let mut needs = Vec::from_iter(
            (0..self.libraries.len()).filter(|it| self.libraries[*it].name < name && random.bool()),
        );
        needs.dedup_by_key(|index| self.libraries[*index].name);
        random.shuffle(&mut needs);
        needs
    }

    /// Whether a program needs the library at `index`, directly or not.
    pub(super) fn is_reached(&self, index: usize) -> bool {
        let mut libraries = self.libraries.iter().enumerate();
        self.programs
            .iter()
            .any(|program| program.needs.contains(&index))
            || libraries
                .any(|(other, library)| library.needs.contains(&index) && self.is_reached(other))
    }

    /// Returns C code that declares the functions of these libraries, and code that calls them.
    pub(super) fn calls(&self, needs: &[usize]) -> (String, String) {
        let names = || needs.iter().map(|index| self.libraries[*index].name);
        let declarations = Vec::from_iter(names().map(|name| format!("void visit{name}(void);")));
        let calls = Vec::from_iter(names().map(|name| format!("visit{name}();")));
        (
            format!("int printf(const char *, ...); {}", declarations.concat()),
            calls.concat(),
        )
    }

    /// Returns the code of a program, which also says whether its own file ends with a payload. It ends with `more`.
    pub(super) fn program_code(&self, index: usize, more: &str) -> String {
        let (declarations, calls) = self.calls(&self.programs[index].needs);
        format!(
            r#"#include <stdio.h>
            #include <string.h>
            {declarations}
            int main(int count, char **words) {{
                char end[12] = ""; FILE *self = fopen(words[0], "rb"); fseek(self, -11, SEEK_END); fread(end, 1, 11, self);
                printf("tool {index}, payload %d\n", !strcmp(end, "the payload")); {calls} {more}
            }}"#
        )
    }

    /// Returns the code of a library. It counts its visits, which a second instance would begin anew.
    pub(super) fn library_code(&self, index: usize) -> String {
        let Library { name, needs, .. } = &self.libraries[index];
        let (declarations, calls) = self.calls(needs);
        format!(
            r#"{declarations} static int visits;
            __attribute__((constructor)) static void loaded(void) {{ printf("loaded {index}\n"); }}
            void visit{name}(void) {{ printf("in {index}, visit %d\n", ++visits); if (visits == 1) {{ {calls} }} }}"#
        )
    }
}
