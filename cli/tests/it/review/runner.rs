//! Runs the steps of `action.yml` as GitHub's runner would. File copies replace the artifact upload and download
//! actions.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::forge::{Forge, TOKEN};
use super::in_repository;
use crate::support::{Project, TestTool};

/// The result of one job: its status, its log and its step summary.
pub struct Job {
    pub succeeded: bool,
    pub log: String,
    pub summary: String,
}

impl Job {
    #[track_caller]
    pub fn assert(self, succeeded: bool, expected: &str) -> Job {
        assert!(self.succeeded == succeeded && self.log.contains(expected), "{}", self.log);
        self
    }

    /// Returns the log lines that the runner would interpret as workflow commands.
    pub fn commands(&self) -> Vec<&str> {
        let (mut resume, mut commands) = (None, Vec::new());
        for line in self.log.lines().map(str::trim_start) {
            match (resume, line.strip_prefix("::stop-commands::")) {
                (Some(token), _) => resume = (line != format!("::{token}::")).then_some(token),
                (None, Some(token)) => resume = Some(token),
                (None, None) => commands.extend((line.starts_with("::") || line.contains("##[")).then_some(line)),
            }
        }
        commands
    }
}

/// A simulated GitHub runner, with a fake GitHub API and the number of workflow runs so far.
pub struct Runner<'a> {
    project: &'a Project,
    pub forge: Forge,
    pub runs: u32,
}

/// Evaluates a workflow expression. Parentheses and functions are not supported, since the action uses none.
fn evaluate(expression: &str, context: &HashMap<String, String>) -> String {
    let is_true = |value: &str| !matches!(value, "" | "false");
    let sides = |operator| expression.split_once(operator).map(|(a, b)| (evaluate(a, context), evaluate(b, context)));
    (sides("||").map(|(a, b)| if is_true(&a) { a } else { b }))
        .or_else(|| sides("&&").map(|(a, b)| if is_true(&a) { b } else { a }))
        .or_else(|| sides("==").map(|(a, b)| (a == b).to_string()))
        .or_else(|| sides("!=").map(|(a, b)| (a != b).to_string()))
        .or_else(|| Some(expression.trim().strip_prefix('\'')?.trim_end_matches('\'').to_owned()))
        .unwrap_or_else(|| context.get(expression.trim()).cloned().unwrap_or_default())
}

fn interpolate(text: &Value, context: &HashMap<String, String>) -> String {
    let fill = |part: &str| part.split_once("}}").map_or(part.to_owned(), |(it, rest)| evaluate(it, context) + rest);
    text.as_str().unwrap_or_default().split("${{").map(fill).collect()
}

pub fn action() -> Value {
    serde_yaml::from_slice(&fs::read(in_repository("action.yml")).unwrap()).unwrap()
}

impl<'a> Runner<'a> {
    pub fn new(project: &'a Project) -> Runner<'a> {
        project.put_on_path(&TestTool::Gh.path());
        project.put_on_path(env!("CARGO_BIN_EXE_egs").as_ref());
        Runner { project, forge: Forge::start(), runs: 0 }
    }

    pub fn artifact(&self, run: impl ToString, name: &str) -> PathBuf {
        self.project.path("../artifacts").join(run.to_string()).join(name)
    }

    /// Starts a new workflow run on the commit that is checked out.
    pub fn run(&mut self, event: &str, inputs: &[(&str, &str)]) -> Job {
        self.runs += 1;
        self.next_job(event, inputs)
    }

    pub fn next_job(&self, event: &str, inputs: &[(&str, &str)]) -> Job {
        let (project, action, temp) = (self.project, action(), crate::support::scratch());
        let (commit, run) = (project.git("rev-parse HEAD"), self.runs.to_string());
        self.forge.pull().runs.insert(run.clone(), commit.clone());
        let mut entries = vec![("github.token", TOKEN), ("github.run_id", &run)];
        if event.starts_with("pull_request") {
            entries
                .extend([("github.event.pull_request.number", "7"), ("github.event.pull_request.head.sha", &commit)]);
        }
        let mut context =
            HashMap::from_iter(entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())));
        for (name, input) in action["inputs"].as_object().unwrap() {
            let given = inputs.iter().find(|(other, _)| other == name).map(|(_, value)| value.to_string());
            context.insert(format!("inputs.{name}"), given.unwrap_or_else(|| interpolate(&input["default"], &context)));
        }
        let (outputs, summary) = (temp.path().join("output"), temp.path().join("summary"));
        let mut job = Job { succeeded: true, log: String::new(), summary: String::new() };
        for step in action["runs"]["steps"].as_array().unwrap() {
            if !job.succeeded || step["if"].as_str().is_some_and(|it| matches!(&*evaluate(it, &context), "" | "false"))
            {
                continue;
            }
            if let Some(used) = step["uses"].as_str() {
                let with = |key| interpolate(&step["with"][key], &context);
                let (from, to) = match used.split('@').next().unwrap() {
                    "actions/upload-artifact" => (with("path").into(), self.artifact(&run, &with("name"))),
                    "actions/download-artifact" => (self.artifact(with("run-id"), &with("name")), with("path").into()),
                    other => panic!("{other} has no stand-in"),
                };
                fs::create_dir_all(&to).unwrap();
                fs::read_dir(from)
                    .unwrap()
                    .flatten()
                    .for_each(|it| _ = fs::copy(it.path(), to.join(it.file_name())).unwrap());
                continue;
            }
            fs::write(&outputs, "").unwrap();
            let script = shell_words::quote(step["run"].as_str().unwrap());
            let mut bash = project.program("bash", &format!("--noprofile --norc -eo pipefail -c {script}"));
            let paths = [
                ("GITHUB_ACTION_PATH", in_repository("")),
                ("GITHUB_WORKSPACE", project.path("")),
                ("RUNNER_TEMP", temp.path().into()),
            ];
            for (name, path) in
                paths.iter().chain(&[("GITHUB_OUTPUT", outputs.clone()), ("GITHUB_STEP_SUMMARY", summary.clone())])
            {
                bash = bash.env(name, path);
            }
            let (url, variables) = (&*self.forge.url, step["env"].as_object().into_iter().flatten());
            let fixed = [
                ("GITHUB_ACTIONS", "true"),
                ("GITHUB_API_URL", url),
                ("GITHUB_SERVER_URL", url),
                ("GITHUB_REPOSITORY", "team/platform"),
                ("GITHUB_EVENT_NAME", event),
                ("GITHUB_SHA", &commit),
                ("GITHUB_RUN_ID", &run),
                // These variables keep `gh` from contacting anything but the fake API.
                ("GH_NO_UPDATE_NOTIFIER", "1"),
                ("GH_TELEMETRY", "false"),
                ("DO_NOT_TRACK", "1"),
            ];
            bash = fixed.iter().fold(bash, |bash, (name, value)| bash.env(name, value));
            let outcome =
                variables.fold(bash, |bash, (name, value)| bash.env(name, interpolate(value, &context))).run();
            (job.succeeded, job.log) = (outcome.code == Some(0), job.log + &outcome.stdout + &outcome.stderr);
            for (name, value) in fs::read_to_string(&outputs).unwrap().lines().map(|line| line.split_once('=').unwrap())
            {
                context.insert(format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()), value.into());
            }
        }
        assert!(!job.log.contains(TOKEN));
        Job { summary: fs::read_to_string(summary).unwrap_or_default(), ..job }
    }
}
