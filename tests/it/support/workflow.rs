//! Runs the steps of the workflow that `init --github` writes, as GitHub would: each job in a new folder and a new process.

use std::collections::BTreeMap;

use nightwheel_core::text::quote_if_needed;
use regex::{Captures, Regex};
use serde_json::Value;

use super::fake_github::{READ_ONLY_TOKEN, TOKEN};
use super::{Output, Project};

pub(crate) const WORKFLOW: &str = ".github/workflows/nightly.yml";

pub(crate) fn read_workflow(project: &Project) -> Value {
    let to_json = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    project
        .sh(&format!("python -c '{to_json}' <{WORKFLOW}"))
        .json()
}

/// One run of the workflow. Of its steps, only the scripts that have no name and no condition are run.
pub(crate) struct Run<'a> {
    project: &'a Project,
    workflow: Value,
    /// The script that stands in for `actions/checkout`. It runs in an empty folder below the project's.
    checkout: &'a str,
    /// The values that the event gives, such as `inputs.date`.
    event: &'a [(&'a str, &'a str)],
    /// The outputs of the job that has planned the run.
    pub(crate) outputs: BTreeMap<String, String>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        project: &'a Project,
        checkout: &'a str,
        event: &'a [(&'a str, &'a str)],
    ) -> Self {
        Self {
            project,
            workflow: read_workflow(project),
            checkout,
            event,
            outputs: BTreeMap::new(),
        }
    }

    /// Runs a job that has outputs, and keeps them.
    #[track_caller]
    pub(crate) fn plan(&mut self, job: &str) {
        self.project.write("output", "");
        self.job(job, &Value::Null).exits(0);
        let outputs = self.project.read("output");
        let pairs = outputs.lines().map(|line| line.split_once('=').unwrap());
        self.outputs = pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
    }

    /// Returns the entries of the matrix that is in an output.
    pub(crate) fn entries(&self, output: &str) -> Vec<Value> {
        let matrix: Value = serde_json::from_str(&self.outputs[output]).unwrap();
        matrix["include"].as_array().unwrap().clone()
    }

    pub(crate) fn ids(&self, stage: &str) -> String {
        let entries = self.entries(stage);
        Vec::from_iter(entries.iter().map(|entry| entry["id"].as_str().unwrap())).join(" ")
    }

    /// Runs the entry of this id, in whichever stage has it.
    pub(crate) fn part(&self, id: &str) -> Output {
        let stages = self.outputs.keys().filter(|name| name.starts_with("stage"));
        let mut entries = stages.flat_map(|stage| {
            self.entries(stage)
                .into_iter()
                .map(move |entry| (stage, entry))
        });
        let (stage, entry) = entries.find(|(_, entry)| entry["id"] == id).unwrap();
        self.job(stage, &entry)
    }

    pub(crate) fn close(&self) -> Output {
        self.job("close", &Value::Null)
    }

    /// Returns the value of a name in an expression. The repository has no secrets and no variables.
    fn value_of(&self, name: &str, job: &Value, entry: &Value) -> String {
        match name.rsplit_once('.').unwrap() {
            ("matrix", key) => entry[key]
                .as_str()
                .map_or_else(|| entry[key].to_string(), str::to_owned),
            ("needs.plan.outputs" | "needs.preview-plan.outputs", key) => self.outputs[key].clone(),
            ("github", "token") if job["permissions"]["contents"] == "write" => TOKEN.into(),
            ("github", "token") => READ_ONLY_TOKEN.into(),
            // The step that signs in to AWS would have set these.
            ("env", key) => format!("${key}"),
            _ => self
                .event
                .iter()
                .find(|(it, _)| *it == name)
                .map_or("", |(_, value)| value)
                .to_owned(),
        }
    }

    /// Runs a job. `entry` is its cell of the matrix. All jobs share the folder `temp`, which stands in for artifacts.
    pub(crate) fn job(&self, name: &str, entry: &Value) -> Output {
        let job = &self.workflow["jobs"][name];
        let expression = Regex::new(r"\$\{\{ ([\w.-]+).*? \}\}").unwrap();
        let mut script = format!(
            r"
            unset GITHUB_TOKEN
            mkdir -p temp
            export GITHUB_ACTIONS=true GITHUB_OUTPUT=$PWD/output GITHUB_STEP_SUMMARY=$PWD/summary RUNNER_TEMP=$PWD/temp
            cd $(mktemp -dp .)
            {}
            ",
            self.checkout
        );
        let is_plain = |step: &&Value| {
            step["run"].is_string() && step["name"].is_null() && step["if"].is_null()
        };
        for step in job["steps"].as_array().unwrap().iter().filter(is_plain) {
            let tables = [&self.workflow, job, step].map(|it| it["env"].as_object());
            for (name, text) in tables.into_iter().flatten().flatten() {
                let value = expression.replace_all(text.as_str().unwrap(), |it: &Captures| {
                    self.value_of(&it[1], job, entry)
                });
                let word = if value.starts_with("$AWS") {
                    value.to_string()
                } else {
                    quote_if_needed(&value)
                };
                script = format!("{script}export {name}={word}\n");
            }
            script = format!("{script}{}\n", step["run"].as_str().unwrap());
        }
        self.project.try_sh(&script)
    }
}
