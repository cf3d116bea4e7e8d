//! Converts a Helmfile. The `helmfile` program evaluates its templates, once for each environment, and the results are
//! joined into one config.

mod chart;
mod patches;
mod release;
mod state;
mod template_inputs;
mod values;

use std::path::Path;

use egs_engine::{Diagnostic, Source, Value, yaml};
use indexmap::{IndexMap, IndexSet};

use self::release::Converter;
use self::state::{Program, Release, State};
use super::draft::{Draft, assemble};
use super::secrets::Secrets;
use super::{Conversion, label, unique};
use crate::resource::RunContext;

/// The names under which Helmfile looks for its config.
pub const HELMFILES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];
const DEFAULT_ENVIRONMENT: &str = "default";

/// Whether the path is a Helmfile, or a folder of them. A template is not YAML yet, so this goes by its lines.
pub fn is_helmfile(path: &Path) -> bool {
    let has = |text: &str, keys: &[&str]| text.lines().any(|line| keys.iter().any(|key| line.starts_with(key)));
    let is_one =
        |text: &str| has(text, &["releases:", "helmfiles:", "bases:"]) && !has(text, &["resources:", "version:"]);
    if path.is_dir() {
        path.ends_with(HELMFILES[2])
    } else {
        Source::read(path).is_ok_and(|source| is_one(source.text()))
    }
}

/// What the conversion could not carry over, each once, with the way out.
#[derive(Default)]
struct Notes(IndexMap<String, &'static str>);

impl Notes {
    fn add(&mut self, message: String, help: &'static str) {
        self.0.insert(message, help);
    }
}

pub(crate) async fn convert(
    run: &RunContext,
    file: &Path,
    stack: &str,
    only: Option<&str>,
) -> Result<Conversion, Diagnostic> {
    let built = build_environments(&Program::locate(run, file).await?, file, only).await?;
    let has_environments = built.keys().any(|name| name != DEFAULT_ENVIRONMENT);
    let (mut secrets, mut notes, mut drafts) = (Secrets::new(stack), Notes::default(), Vec::<Draft>::new());
    // A name that any environment gives to two releases cannot be a key in any of them.
    let twins = IndexSet::<_>::from_iter(built.values().flat_map(|states| repeated_names(states)));
    for (name, states) in &built {
        let is_taken = |name: &str| drafts.iter().any(|draft| draft.environment.as_deref() == Some(name));
        secrets.environment = has_environments.then(|| unique(&label(name), '-', is_taken));
        secrets.known = states.iter().flat_map(|state| template_inputs::secrets(state, &mut notes)).collect();
        drafts.push(draft(states, &twins, &mut secrets, &mut notes)?);
    }
    if drafts.iter().all(|draft| draft.resources.is_empty()) {
        let error = Diagnostic::error(format!("{} installs no release", file.display()));
        return Err(error.help("if its releases depend on the environment, name one with -e"));
    }
    let warnings = notes.0.into_iter().map(|(message, help)| Diagnostic::warning(message).help(help));
    Ok(assemble(stack, &drafts, secrets, warnings.collect()))
}

/// Builds each environment. Helmfile cannot list them without building one, so the first names come from its text.
async fn build_environments(
    program: &Program,
    file: &Path,
    only: Option<&str>,
) -> Result<IndexMap<String, Vec<State>>, Diagnostic> {
    let mut names: IndexSet<String> =
        only.map_or_else(|| state::written_environments(file), |name| [name.into()].into());
    let (mut built, is_guess) = (IndexMap::new(), names.is_empty());
    names.extend(is_guess.then(|| DEFAULT_ENVIRONMENT.into()));
    let mut declared = IndexSet::new();
    while let Some(name) = names.get_index(built.len()).cloned() {
        let states = program.build(&name).await?;
        declared.extend(states.iter().flat_map(State::environments));
        names.extend(declared.iter().filter(|_| only.is_none()).cloned());
        built.insert(name, states);
    }
    built.retain(|name, _| !is_guess || declared.is_empty() || declared.contains(name));
    Ok(built)
}

fn repeated_names(states: &[State]) -> Vec<&str> {
    let mut seen = IndexSet::new();
    states.iter().flat_map(State::releases).map(|release| release.name()).filter(|name| !seen.insert(*name)).collect()
}

fn draft(
    states: &[State],
    twins: &IndexSet<&str>,
    secrets: &mut Secrets,
    notes: &mut Notes,
) -> Result<Draft, Diagnostic> {
    let mut releases = IndexMap::<String, Release>::new();
    for release in states.iter().flat_map(State::releases) {
        let place = release.namespace().filter(|_| twins.contains(release.name())).unwrap_or_default();
        let key = unique(&label(&format!("{place}-{}", release.name())), '-', |key| releases.contains_key(key));
        releases.insert(key, release);
    }
    let contexts = IndexSet::<_>::from_iter(releases.values().map(Release::context));
    let mut clusters = IndexMap::new();
    for context in &contexts {
        // Cloud providers put the cluster's name at the end of a context's.
        let own =
            context.filter(|_| contexts.len() > 1).and_then(|context| context.rsplit(['/', ':', '_', '@']).next());
        let name = unique(&label(own.unwrap_or_default()), '-', |name| clusters.contains_key(name));
        let entry =
            context.map_or(("current_context", true.into()), |it| ("context", yaml::escape_expressions(it).into()));
        clusters.insert(name, Value::map([entry]));
    }
    if contexts.contains(&None) {
        let message = "some releases name no `kubeContext`, so they use the current context";
        notes.add(message.into(), "write the `context` under `clusters`");
    }
    let mut resources = IndexMap::new();
    for (key, release) in &releases {
        let cluster = contexts.get_index_of(&release.context()).and_then(|at| clusters.get_index(at));
        let cluster = cluster.filter(|_| contexts.len() > 1).map(|(name, _)| name.as_str());
        let converter = Converter::new(key, release, secrets, notes);
        resources.insert(
            key.clone(),
            converter.resource(cluster, needs(release, &releases)).map_err(|error| error.within(key))?,
        );
    }
    states.iter().for_each(|state| release::note_other_keys(state, notes));
    Ok(Draft { environment: secrets.environment.clone(), clusters: Value::map(clusters), resources })
}

/// Returns the keys of the releases that go before `release`. Helmfile finishes each file before it starts the next.
fn needs<'a>(release: &Release, all: &'a IndexMap<String, Release>) -> Vec<&'a str> {
    let of_file = |position: usize| all.iter().filter(move |(_, other)| other.state.position == position);
    let own = Vec::from_iter(of_file(release.state.position).filter(|(_, other)| release.needs(other)));
    let previous = all.values().map(|other| other.state.position).filter(|at| *at < release.state.position).max();
    let last_ones = previous
        .filter(|_| own.is_empty())
        .into_iter()
        .flat_map(|at| of_file(at).filter(move |(_, candidate)| !of_file(at).any(|(_, other)| other.needs(candidate))));
    last_ones.chain(own.iter().copied()).map(|(key, _)| key.as_str()).collect()
}
