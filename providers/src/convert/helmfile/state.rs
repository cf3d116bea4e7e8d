//! Runs `helmfile build`, and reads what it prints: a *state* for each file, with its templates evaluated.

use std::path::{Path, PathBuf};
use std::time::Duration;

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source, Value, mask_text, matching_paths};
use indexmap::IndexSet;
use serde_json::json;
use tokio::process::Command;

use crate::os::paths;
use crate::os::process::{self, RunOptions};
use crate::os::tools::Tool;
use crate::resource::RunContext;

/// What Helmfile prints before each state, followed by the path of its file.
const MARKER: &str = "---\n#  Source: ";
/// The key of the map that is put after each entry of `values`, since a glob may give any number of files.
const SEPARATOR: &str = "egs-end-of-entry";
const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Program {
    path: PathBuf,
    helm: PathBuf,
    kustomize: Option<PathBuf>,
    helmfile: PathBuf,
}

/// One file of a Helmfile, in one environment.
pub(super) struct State {
    pub file: PathBuf,
    /// The file's place in the order in which Helmfile installs them.
    pub position: usize,
    pub environment: String,
    pub content: Value,
    /// The same releases, with the content of each values template in place of its path. Null if there is none.
    embedded: Value,
    /// The folder of the new config.
    root: PathBuf,
}

#[derive(Clone, Copy)]
pub(super) struct Release<'a> {
    pub state: &'a State,
    pub content: &'a Value,
    position: usize,
}

impl Program {
    pub async fn locate(run: &RunContext, helmfile: &Path) -> Result<Program, Diagnostic> {
        let tools = &run.settings.tools;
        // Helmfile runs Kustomize only for some releases, and says so if it is missing.
        let (path, helm, kustomize) =
            tokio::join!(tools.locate(Tool::Helmfile), run.helm(), tools.locate(Tool::Kustomize));
        let path = path.map_err(|error| Diagnostic::error(error.to_string()))?;
        let helmfile = run.settings.dir.join(helmfile.file_name().unwrap_or_default());
        Ok(Program { path, helm: helm?.program.clone(), kustomize: kustomize.ok(), helmfile })
    }

    pub async fn build(&self, environment: &str) -> Result<Vec<State>, Diagnostic> {
        let state = |(position, (file, content))| {
            let (environment, root) = (environment.to_owned(), self.dir().to_owned());
            State { file, position, environment, content, embedded: Value::NULL, root }
        };
        let files = self.run(self.command(&self.helmfile, environment), "", environment).await?;
        let mut states = Vec::from_iter(files.into_iter().enumerate().map(state));
        for state in &mut states {
            let entries = state.releases().flat_map(|it| it.content.get("values").items());
            if entries.filter_map(Value::as_str).any(needs_helmfile) {
                state.embedded = self.evaluate_values(state).await?;
            }
        }
        Ok(states)
    }

    /// Has Helmfile evaluate a state's values templates. It gets a state that has nothing else, because on the whole
    /// one it would resolve every secret, and fail on a missing file that `missingFileHandler` allows.
    async fn evaluate_values(&self, state: &State) -> Result<Value, Diagnostic> {
        let reduced = |(position, content): (usize, &Value)| {
            let is_installed = state.releases().any(|release| release.position == position);
            let entries = content.get("values").items().iter().filter(|_| is_installed).flat_map(|entry| {
                let template = entry.as_str().filter(|path| needs_helmfile(path)).map(|path| json!(path));
                template.into_iter().chain([json!({SEPARATOR: true})])
            });
            let handler = Release { state, content, position }.setting("missingFileHandler");
            let kept = content.entries().filter(|(key, _)| *key != "secrets").map(|(key, it)| (key, it.clone()));
            let values = json!(Vec::from_iter(entries));
            Value::map(kept).with("values", values.into()).with("missingFileHandler", handler.clone()).reveal()
        };
        let releases = Vec::from_iter(state.content.get("releases").items().iter().enumerate().map(reduced));
        let own = json!({"values": [state.value_at([]).reveal()], "kubeContext": state.own_environment().get("kubeContext").reveal()});
        let (environments, namespace) = (json!({&state.environment: own}), state.content.get("namespace").reveal());
        // Helmfile looks for the top-level keys at the start of a line.
        let text =
            format!("environments: {environments}\n---\nnamespace: {namespace}\nreleases: {}\n", json!(releases));
        let mut command = self.command(Path::new("-"), &state.environment);
        command.current_dir(state.dir()).arg("--embed-values");
        Ok(self.run(command, &text, &state.environment).await?.pop().map_or(Value::NULL, |(_, content)| content))
    }

    fn dir(&self) -> &Path {
        self.helmfile.parent().unwrap_or(Path::new("/"))
    }

    fn command(&self, file: &Path, environment: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir(self.dir()).env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1");
        command.arg("--file").arg(file).arg("--helm-binary").arg(&self.helm);
        self.kustomize.iter().for_each(|path| _ = command.arg("--kustomize-binary").arg(path));
        command.args([&format!("--environment={environment}"), "--allow-no-matching-release", "build"]);
        command
    }

    async fn run(&self, command: Command, stdin: &str, environment: &str) -> Result<Vec<(PathBuf, Value)>, Diagnostic> {
        let output = process::run(command, RunOptions { stdin, ..RunOptions::within(TIMEOUT) }).await?;
        if !output.status.success() {
            let error = format!(
                "Helmfile cannot build the environment `{environment}`: {}",
                mask_text(&process::tail(&output.stderr))
            );
            return Err(
                Diagnostic::error(error).help("make `helmfile build` work here, or convert one environment with -e")
            );
        }
        let state = |text: &str| {
            let (file, text) = text.split_once('\n').unwrap_or_default();
            // The parser's own error is dropped, because it would quote text that may be secret.
            let unreadable = |_| Diagnostic::error(format!("cannot read what Helmfile built from {file}"));
            Ok((
                self.dir().join(file),
                yaml::single(&Source::new("", text), Duplicates::LastWins).map_err(unreadable)?.to_value(),
            ))
        };
        format!("\n{}", output.stdout).split(&format!("\n{MARKER}")).skip(1).map(state).collect()
    }
}

/// Whether only Helmfile can read the values file: it is a template, or is not on this machine.
pub(super) fn needs_helmfile(path: &str) -> bool {
    path.ends_with(".gotmpl") || path.contains("://")
}

/// Returns the keys under each `environments:` in the text of a Helmfile, or of the YAML files that it names.
pub(super) fn written_environments(helmfile: &Path) -> IndexSet<String> {
    let text = |path: &PathBuf| Source::read(path).map(|source| source.text().to_owned()).unwrap_or_default();
    let files =
        if helmfile.is_dir() { matching_paths(helmfile, "*.yaml*").unwrap_or_default() } else { vec![helmfile.into()] };
    let mut names = IndexSet::new();
    for file in &files {
        let (own, dir) = (text(file), file.parent().unwrap_or(Path::new("")));
        let bases = section(&own, "bases:")
            .filter_map(|line| line.trim().strip_prefix("- "))
            .map(|it| text(&dir.join(it.trim_matches(['"', '\'']))));
        for text in [own.clone()].into_iter().chain(bases) {
            let lines =
                Vec::from_iter(section(&text, "environments:").filter(|line| !line.trim().starts_with(['#', '{'])));
            let indentation = |line: &str| line.len() - line.trim_start().len();
            let keys =
                lines.iter().filter(|line| Some(indentation(line)) == lines.first().map(|first| indentation(first)));
            names.extend(
                keys.filter_map(|line| Some(line.split_once(':')?.0.trim().trim_matches(['"', '\'']).to_owned())),
            );
        }
    }
    names
}

/// Returns the lines under a top-level key, without the blank ones.
fn section<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let rest =
        text.lines().skip_while(move |line| !line.starts_with(key)).skip(1).filter(|line| !line.trim().is_empty());
    rest.take_while(|line| line.starts_with([' ', '#', '{']) || line.starts_with("- "))
}

impl State {
    pub fn environments(&self) -> impl Iterator<Item = String> {
        self.content.get("environments").entries().map(|(name, _)| name.to_owned())
    }

    /// Returns the settings of the state's own environment.
    pub fn own_environment(&self) -> &Value {
        self.content.get("environments").get(&self.environment)
    }

    /// Returns the value at `keys` among the state's own values, which its templates read.
    pub fn value_at<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> &Value {
        keys.into_iter().fold(self.content.get("renderedvalues"), Value::get)
    }

    /// Returns the releases that Helmfile installs.
    pub fn releases(&self) -> impl Iterator<Item = Release<'_>> {
        let all = self.content.get("releases").items().iter().enumerate();
        all.map(|(position, content)| Release { state: self, content, position }).filter(
            |Release { content, .. }| {
                let is_met = |condition: &str| self.value_at(condition.split('.')).as_bool() == Some(true);
                content.get("installed").as_bool() != Some(false)
                    && content.get("condition").as_str().is_none_or(is_met)
            },
        )
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        paths::resolve(self.dir(), path)
    }

    pub fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(&self.root)
    }

    /// Returns a path as the new config must write it.
    pub fn in_config(&self, path: &Path) -> String {
        PathBuf::from_iter(path.strip_prefix(&self.root).unwrap_or(path).components())
            .to_string_lossy()
            .trim_start_matches("./")
            .into()
    }
}

impl<'a> Release<'a> {
    pub fn name(&self) -> &'a str {
        self.content.get("name").as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&'a str> {
        [&self.state.content, self.content].into_iter().find_map(|it| it.get("namespace").as_str())
    }

    pub fn context(&self) -> Option<&'a str> {
        let state = self.state;
        let layers = [&state.content, self.content, state.own_environment(), state.content.get("helmDefaults")];
        layers.into_iter().find_map(|it| it.get("kubeContext").as_str())
    }

    /// Returns one of the release's settings, or else its default.
    pub fn setting(&self, key: &str) -> &'a Value {
        let layers = [self.content, self.state.content.get("helmDefaults"), &self.state.content];
        layers.into_iter().map(|it| it.get(key)).find(|it| !it.is_null()).unwrap_or(self.content.get(key))
    }

    /// Returns what the entry of `values` at `index`, which is a template or a URL, evaluates to.
    pub fn evaluated_values(&self, index: usize) -> &'a [Value] {
        let all = self.state.embedded.get("releases").items().get(self.position).map(|it| it.get("values").items());
        all.unwrap_or_default().split(|layer| !layer.get(SEPARATOR).is_null()).nth(index).unwrap_or_default()
    }

    /// Whether `needs` names `other`, as `NAME`, `NAMESPACE/NAME` or `CONTEXT/NAMESPACE/NAME`.
    pub fn needs(&self, other: &Release) -> bool {
        self.content.get("needs").items().iter().filter_map(Value::as_str).any(|id| {
            let wanted = [Some(other.name()), other.namespace(), other.context()];
            let fits = |(part, own): (&str, Option<&str>)| part.is_empty() || own.is_none_or(|own| own == part);
            id.rsplitn(3, '/').zip(wanted).all(fits) && other.position != self.position
        })
    }
}
