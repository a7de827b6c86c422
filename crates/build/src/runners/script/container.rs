//! Runs a task's steps in a container.

use super::layout::{Layout, ScriptFile, task_name};
use super::posix::{quote, quote_all};
use crate::config::RunnerSettings;
use crate::runners::workspace::{CONTAINER_IN_USE, CONTAINER_SCRIPT};
use crate::runners::{Task, Value};

/// The container in which a task's steps run.
pub(super) struct TaskContainer<'a> {
    pub(super) image: &'a str,
    pub(super) task: &'a Task<'a>,
    pub(super) layout: &'a Layout,
    pub(super) runner: &'a RunnerSettings,
    /// The variables that the engine is started with, and passes on.
    pub(super) env: &'a [(String, String)],
    pub(super) path_prefix: Option<&'a str>,
    pub(super) cache: Option<&'a str>,
}

/// How a machine starts and removes a container.
pub(super) struct Launcher {
    /// The words that go before a step's command.
    pub(super) run: Vec<String>,
    /// The command that removes a container that was left running.
    pub(super) cleanup: Vec<String>,
    /// The command that prints `image: ID`.
    pub(super) print_image: Vec<String>,
    pub(super) file: Option<ScriptFile>,
}

impl TaskContainer<'_> {
    pub(super) fn launcher(&self) -> Launcher {
        if self.layout.windows {
            self.windows_launcher()
        } else {
            self.posix_launcher()
        }
    }

    fn posix_launcher(&self) -> Launcher {
        let script = self.layout.in_root(CONTAINER_SCRIPT);
        let resources = &self.task.steps.resources;
        let gpus = resources
            .gpus
            .filter(|gpus| *gpus > 0 && !self.user_chooses_gpus());
        let values = [
            ("engine", self.runner.container_engine.clone()),
            ("name", Some(task_name(self.task))),
            ("image", Some(self.image.to_owned())),
            ("root", Some(self.layout.root.clone())),
            ("in_use", Some(self.layout.in_root(CONTAINER_IN_USE))),
            ("cache", self.cache.map(str::to_owned)),
            ("path_prefix", self.path_prefix.map(str::to_owned)),
            ("gpus", gpus.map(|count| count.to_string())),
            ("cpus", resources.cpus.map(|count| count.to_string())),
            ("memory", resources.memory.map(|size| size.0.to_string())),
        ];
        let assign = |(name, value): (&str, Option<String>)| {
            format!("{name}={}", quote(&value.unwrap_or_default()))
        };
        let mut lines = values.map(assign).to_vec();

        let mut options = self.common_options();
        // Otherwise SELinux denies the container its mounts. Relabelling them would change the user's files.
        options.push("--security-opt=label=disable".into());
        // The host runs this script, so the container must not change it.
        options.push(format!("--volume={script}:{script}:ro"));
        lines.push(format!(
            r#"engine_run() {{ "$engine" {} $options {} "$@"; }}"#,
            quote_all(&options),
            quote_all(&self.runner.container_args)
        ));
        let command = |verb: &str| vec!["sh".to_owned(), script.clone(), verb.to_owned()];
        Launcher {
            run: command("run"),
            cleanup: command("clean"),
            print_image: command("image"),
            file: Some(ScriptFile {
                path: CONTAINER_SCRIPT.into(),
                text: include_str!("container.sh").replace("# @TASK@", &lines.join("\n")),
            }),
        }
    }

    /// Only Docker runs Windows containers. It has no GPU count for them, and their files need no new owner.
    fn windows_launcher(&self) -> Launcher {
        let engine = self.runner.container_engine.as_deref().unwrap_or("docker");
        let name = task_name(self.task);
        let resources = &self.task.steps.resources;
        let mut run = vec![engine.to_owned()];
        run.extend(self.common_options());
        run.push(format!("--name={name}"));
        run.extend(resources.cpus.map(|count| format!("--cpus={count}")));
        run.extend(resources.memory.map(|size| format!("--memory={}", size.0)));
        run.extend(
            self.path_prefix
                .map(|prefix| format!("--env=NIGHTLY_CONTAINER_PATH={prefix}")),
        );
        run.extend_from_slice(&self.runner.container_args);
        run.extend(["--", self.image].map(str::to_owned));
        Launcher {
            run,
            cleanup: [engine, "rm", "--force", &name].map(str::to_owned).to_vec(),
            print_image: [
                engine,
                "image",
                "inspect",
                "--format=image: {{.Id}}",
                self.image,
            ]
            .map(str::to_owned)
            .to_vec(),
            file: None,
        }
    }

    fn common_options(&self) -> Vec<String> {
        let mut words = ["run", "--rm", "--stop-timeout=0"]
            .map(str::to_owned)
            .to_vec();
        words.push(format!("--workdir={}", self.layout.in_root("src")));
        words.extend(self.mounts().iter().map(|it| format!("--volume={it}")));
        // Given only a name, the engine takes the value from its own environment.
        words.extend(self.env.iter().map(|(name, _)| format!("--env={name}")));
        // The recipe's own are meant for the container. A `PATH` or a `HOME` among them would mislead the engine.
        words.extend(
            self.task
                .steps
                .env
                .iter()
                .map(|(name, value)| format!("--env={name}={value}")),
        );
        words
    }

    /// Returns the workspace, and the inputs and caches outside it, as `--volume` takes them.
    fn mounts(&self) -> Vec<String> {
        let root = &self.layout.root;
        let mut mounts = vec![format!("{root}:{root}")];
        for (name, value) in &self.task.env {
            let mut path = self.layout.spell(name, value);
            // A Windows container can mount only folders.
            if self.layout.windows && matches!(value, Value::Input(input) if input.is_file()) {
                path.truncate(path.rfind('\\').unwrap_or(path.len()));
            }
            let mount = match value {
                // The nightlies are built from the same recipe's folder.
                Value::Input(_) if self.layout.isolation.is_some() => format!("{path}:{path}:ro"),
                Value::Input(_) | Value::Cache(_) => format!("{path}:{path}"),
                Value::Text(_) | Value::InSource(_) => continue,
            };
            if !path.starts_with(root) && !mounts.contains(&mount) {
                mounts.push(mount);
            }
        }
        mounts
    }

    /// Whether `container_args` names GPUs, in the way of Docker, of CDI or of AMD's driver.
    fn user_chooses_gpus(&self) -> bool {
        let signs = ["--gpus", "/gpu=", "/dev/kfd"];
        let mut arguments = self.runner.container_args.iter();
        arguments.any(|argument| signs.iter().any(|sign| argument.contains(sign)))
    }
}
