//! Refuses a package that loads only because the job's folders are still there.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::process::Secrets;
use nightwheel_core::{Digest, Events, JobId, files, text};
use nightwheel_package::archive::{base_name, is_absolute};
use nightwheel_package::bundle::{
    self, BundledLibrary, Found, Lookup, Machine, is_drivers_or_pythons,
};
use nightwheel_package::stamp::Package;

use super::executor::{Commands, Executor};
use crate::config::{Shell, Steps};
use crate::job::JobError;
use crate::job::values::Variables;
use crate::runners::{Log, TaskOutput, Value, quote, remove_tree};

/// Returns each library that a package needs and that nothing is known to supply, with that package.
pub(crate) fn unsupplied_libraries(packages: &[Package]) -> Vec<(&Package, &str)> {
    let mut unsupplied = Vec::new();
    for package in packages {
        let required = package.required_projects();
        let siblings = packages
            .iter()
            .filter(|it| it.name.is_wheel() && required.contains(&it.name.project()));
        for library in package.undeclared_libraries() {
            let mut siblings = siblings.clone();
            if !is_drivers_or_pythons(library) && !siblings.any(|it| it.holds(base_name(library))) {
                unsupplied.push((package, library));
            }
        }
    }
    unsupplied
}

/// Fails if one of the `unsupplied` libraries is in the source, the build, a download or the cache.
/// Its package would load only while the job's folders are still there.
pub(crate) fn check_not_in_job_folders(
    unsupplied: &[(&Package, &str)],
    machine: &BuildMachine,
) -> Result<(), JobError> {
    let names = Vec::from_iter(unsupplied.iter().map(|(_, library)| base_name(library)));
    let paths = machine.find_in_job_folders(&names)?;
    for ((package, library), name) in unsupplied.iter().zip(names) {
        let has_name = |path: &&String| base_name(path).eq_ignore_ascii_case(name);
        if let Some(path) = paths.iter().find(has_name) {
            return Err(JobError::LibraryOfJob {
                file: Box::new(package.name.clone()),
                library: (*library).to_owned(),
                path: path.clone(),
            });
        }
    }
    Ok(())
}

/// The folder of the source that a step leaves its answer in.
const ANSWERS: &str = ".nightwheel-answers";

/// `take INDEX FOLDER NAME [any-case]` copies a file if it is there. `INDEX.path` gets its real path, and only the first
/// lookup that leads to a file copies it.
const POSIX_TAKE: &str = r#"take() {
  file=$2/$3
  if [ ! -f "$file" ] && [ $# = 4 ]; then file=$(find "$2/" -maxdepth 1 -iname "$3" 2>/dev/null | sort | head -n 1); fi
  [ -f "$file" ] && [ -r "$file" ] || return 0
  while link=$(readlink "$file"); do
    case $link in /*) file=$link ;; *) file=${file%/*}/$link ;; esac
  done
  file=$(CDPATH= cd -P "${file%/*}/" && pwd -P)/${file##*/}
  cat "$answers"/*.path 2>/dev/null | grep -qxF "$file" || cat "$file" >"$answers/$1"
  printf '%s\n' "$file" >"$answers/$1.path"
}"#;

pub(crate) struct BuildMachine<'a> {
    executor: &'a Executor<'a>,
    job: &'a JobId,
    /// The build's own container and environment.
    steps: Steps,
    variables: &'a Variables,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    questions: usize,
    /// The paths at which each file was asked for, by its path with links resolved.
    asked_as: HashMap<String, Vec<String>>,
    /// Why a step could not be run. A lost runner must not look like a failed build.
    failure: Option<JobError>,
}

impl<'a> BuildMachine<'a> {
    pub(crate) fn new(
        job: &'a JobId,
        build: &Steps,
        variables: &'a Variables,
        executor: &'a Executor<'a>,
    ) -> Self {
        let shell = if executor.runner.is_windows() {
            Shell::Cmd
        } else {
            Shell::Sh
        };
        Self {
            executor,
            job,
            steps: build.for_question(shell),
            variables,
            state: RefCell::default(),
        }
    }

    /// Returns the job's error for a bundling that failed.
    pub(crate) fn explain(&self, error: bundle::Error) -> JobError {
        self.state
            .borrow_mut()
            .failure
            .take()
            .unwrap_or(error.into())
    }

    /// Returns the job's folders, as words for the machine's shell. `CACHE_DIR` outlasts the job, so it counts only `with_cache`.
    fn job_folders(&self, with_cache: bool) -> Vec<String> {
        let variables = self.variables.0.iter().filter(|(_, value)| match value {
            Value::Input(_) => true,
            Value::Cache(_) => with_cache,
            Value::Text(_) | Value::InSource(_) => false,
        });
        let word = |(name, _): &(String, Value)| {
            if self.is_windows() {
                format!("\"%{name}%\"")
            } else {
                format!("\"${name}\"")
            }
        };
        variables.map(word).chain([".".to_owned()]).collect()
    }

    /// Runs a script that writes paths into the file `paths`, one on each line, and returns those.
    fn ask_for_paths(&self, script: &str) -> Result<Vec<String>, JobError> {
        let path = self
            .ask(script)
            .map_err(|it| self.explain(it))?
            .join("paths");
        if !path.exists() {
            return Ok(Vec::new());
        }
        let text = read_text(&path)?.replace('\\', "/");
        Ok(text.lines().map(|it| it.trim_end().to_owned()).collect())
    }

    /// Returns the files in the job's folders that have one of these names.
    pub(crate) fn find_in_job_folders(&self, names: &[&str]) -> Result<Vec<String>, JobError> {
        let folders = self.job_folders(true);
        if self.is_windows() {
            let names = names.iter().filter(|name| is_plain_on_windows(name));
            let lines = names.flat_map(|name| {
                let name = name.replace('%', "%%");
                let list = move |folder| {
                    format!(
                        "dir /s /b {folder}\\\"{name}\" >>{ANSWERS}\\paths 2>nul & cmd /D /C exit 0"
                    )
                };
                folders.iter().map(list)
            });
            return self.ask_for_paths(&Vec::from_iter(lines).join("\n"));
        }
        let tests = Vec::from_iter(names.iter().map(|name| format!("-iname {}", quote(name))));
        self.ask_for_paths(&format!(
            "find -H {} {} >\"$answers/paths\" 2>/dev/null || true",
            folders.join(" "),
            tests.join(" -o ")
        ))
    }

    /// Returns the digests of the libraries that come from outside the job's folders, by the paths that led to them.
    /// The others are made from the job's inputs, and change only with those.
    pub(crate) fn of_machine_itself(
        &self,
        libraries: &[BundledLibrary],
    ) -> Result<BTreeMap<String, Digest>, JobError> {
        if libraries.is_empty() {
            return Ok(BTreeMap::new());
        }
        let folders = self.job_folders(false).join(" ");
        let own = self.ask_for_paths(&if self.is_windows() {
            format!("for %%f in ({folders}) do >>{ANSWERS}\\paths echo %%~ff")
        } else {
            format!(
                "for path in {folders}; do\n\
                 [ -d \"$path\" ] || path=${{path%/*}}\n\
                 (CDPATH= cd \"$path\" && pwd -L && pwd -P)\n\
                 done >\"$answers/paths\""
            )
        })?;
        let is_outside = |path: &&String| {
            is_absolute(path) && !own.iter().any(|folder| Path::new(path).starts_with(folder))
        };
        let asked_as = &self.state.borrow().asked_as;
        let mut digests = BTreeMap::new();
        for library in libraries.iter().filter(|it| is_outside(&&it.origin)) {
            // A link may come to lead to another file, so its own path is the better one.
            let mut links = asked_as.get(&library.origin).into_iter().flatten();
            let path = links.find(is_outside).unwrap_or(&library.origin);
            digests.insert(path.clone(), library.sha256);
        }
        Ok(digests)
    }

    /// Runs a script that writes into [`ANSWERS`], and returns the folder on this machine that then has those files.
    fn ask(&self, script: &str) -> Result<PathBuf, bundle::Error> {
        let mut state = self.state.borrow_mut();
        state.questions += 1;
        self.run(script, &format!("libraries-{}", state.questions))
            .map_err(|error| {
                state.failure = Some(error);
                bundle::Error::Unanswered
            })
    }

    fn run(&self, script: &str, label: &str) -> Result<PathBuf, JobError> {
        let workspace = self.executor.workspace;
        let start = if self.is_windows() {
            format!(
                "chcp 65001 >nul\nif exist {ANSWERS} rmdir /s /q {ANSWERS}\nmkdir {ANSWERS}\n>{ANSWERS}\\begun echo."
            )
        } else {
            format!(
                "answers=$PWD/{ANSWERS}; rm -rf \"$answers\"; mkdir \"$answers\"; : >\"$answers/begun\""
            )
        };
        let steps = Steps {
            run: vec![format!("{start}\n{script}")],
            ..self.steps.clone()
        };
        // The job's log would show each script whole, so it gets only what a failed one printed last.
        let log_path = workspace.root.join(format!("{label}.log"));
        let quiet = Executor {
            log: Arc::new(Log::create(
                &log_path,
                self.job,
                &Secrets::default(),
                Events::default(),
            )?),
            queued: Cell::default(),
            ..*self.executor
        };
        let commands = Commands {
            outputs: [TaskOutput::Folder(ANSWERS.to_owned())].into(),
            ..Commands::new(label, steps, self.variables.clone())
        };
        if !quiet.succeeds(&commands)? {
            let tail = quiet.log.tail();
            self.executor
                .log
                .line(tail.last().map_or("", String::as_str));
            return Err(bundle::Error::Unanswered.into());
        }
        // An archive may be made of the whole source, so the answers leave it.
        let folder = workspace.root.join(label);
        remove_tree(&folder)?;
        files::rename(&workspace.source().join(ANSWERS), &folder)?;
        Ok(folder)
    }
}

fn read_text(path: &Path) -> Result<String, bundle::Error> {
    Ok(text::decode(&fs_err::read(path)?).into_owned())
}

/// Whether a batch file can hold this path between quotes.
fn is_plain_on_windows(path: &str) -> bool {
    !path.contains(|c: char| c.is_control() || "\"*?<>|".contains(c))
}

/// Returns the batch commands that do what [`POSIX_TAKE`] does. A name that Windows does not allow is never there.
fn windows_take(index: usize, lookup: &Lookup) -> Option<String> {
    let path = lookup.path().replace('/', "\\").replace('%', "%%");
    if !is_plain_on_windows(&path) {
        return None;
    }
    Some(format!(
        "if exist \"{path}\" copy /b /y \"{path}\" {ANSWERS}\\{index} >nul\n\
         if exist {ANSWERS}\\{index} for %%f in (\"{path}\") do >{ANSWERS}\\{index}.path echo %%~ff"
    ))
}

impl Machine for BuildMachine<'_> {
    fn is_windows(&self) -> bool {
        self.executor.runner.is_windows()
    }

    fn variables(&self, names: &[&str]) -> Result<HashMap<String, String>, bundle::Error> {
        let print = |name: &&str| {
            if self.is_windows() {
                format!("if defined {name} >{ANSWERS}\\{name} set {name}")
            } else {
                format!(
                    "[ -z \"${{{name}+set}}\" ] || printf '%s\\n' \"{name}=${name}\" >\"$answers/{name}\""
                )
            }
        };
        let folder = self.ask(&Vec::from_iter(names.iter().map(print)).join("\n"))?;
        let mut values = HashMap::new();
        for name in names.iter().filter(|name| folder.join(name).exists()) {
            // `set` also prints the variables whose names only start with this one.
            let text = read_text(&folder.join(name))?;
            let mut assignments = text.lines().filter_map(|line| line.split_once('='));
            let own = assignments.find(|(own, _)| own.eq_ignore_ascii_case(name));
            values.extend(own.map(|(_, value)| ((*name).to_owned(), value.to_owned())));
        }
        Ok(values)
    }

    fn fetch(&self, lookups: &[Lookup]) -> Result<Vec<Option<Found>>, bundle::Error> {
        let mut lines = Vec::from_iter((!self.is_windows()).then(|| POSIX_TAKE.to_owned()));
        for (index, lookup) in lookups.iter().enumerate() {
            if self.is_windows() {
                lines.extend(windows_take(index, lookup));
            } else {
                let any_case = if lookup.any_case { " any-case" } else { "" };
                lines.push(format!(
                    "take {index} {} {}{any_case}",
                    quote(&lookup.folder),
                    quote(&lookup.name)
                ));
            }
        }
        let folder = self.ask(&lines.join("\n"))?;
        let mut copies: HashMap<String, PathBuf> = HashMap::new();
        let mut answers = Vec::new();
        for (index, lookup) in lookups.iter().enumerate() {
            let path_file = folder.join(format!("{index}.path"));
            if !path_file.exists() {
                answers.push(None);
                continue;
            }
            let origin = read_text(&path_file)?.trim_end().replace('\\', "/");
            if !lookup.any_case {
                let asked_as = &mut self.state.borrow_mut().asked_as;
                asked_as
                    .entry(origin.clone())
                    .or_default()
                    .push(lookup.path());
            }
            let local = copies
                .entry(origin.clone())
                .or_insert_with(|| folder.join(index.to_string()))
                .clone();
            answers.push(Some(Found { origin, local }));
        }
        Ok(answers)
    }

    fn shell(&self, script: &str, arguments: &[&str]) -> Result<String, bundle::Error> {
        let words = Vec::from_iter(
            [script, "sh"]
                .iter()
                .chain(arguments)
                .map(|word| quote(word)),
        );
        let folder = self.ask(&format!("sh -c {} >\"$answers/output\"", words.join(" ")))?;
        read_text(&folder.join("output"))
    }
}
