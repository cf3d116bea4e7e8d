//! Implements `egs troubleshoot`, which writes one archive of objects, logs and state, with secrets redacted.

mod collect;
mod patterns;
mod redact;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use egs_engine::{Cluster, Config, Diagnostic};
use egs_state::{Backend, Resource, State};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};

use self::collect::Collection;
use self::redact::Redactor;
use super::Platform;
use super::health;
use crate::cluster::CALLS_AT_ONCE;
use crate::os::archive::Archive;
use crate::os::paths;
use crate::resource::RunContext;

const ROOT: &str = "egs-troubleshoot";

pub struct Options {
    /// The namespaces to collect in addition to the stack's.
    pub namespaces: Vec<String>,
    pub all_namespaces: bool,
    /// How many log lines to read from each container. With 0, no logs are read.
    pub log_lines: u32,
    pub previous_logs: bool,
    /// Whether to collect only the given clusters, and not the others that the state has.
    pub only_these_clusters: bool,
    /// A log of egs's own to include.
    pub log_file: Option<PathBuf>,
}

pub struct Outcome {
    /// The text of the archive's summary. Control characters in it are not escaped yet.
    pub summary: String,
    /// Whether at least one cluster could be read.
    pub reached_any: bool,
}

pub(crate) async fn run(
    run: &RunContext,
    platform: &dyn Platform,
    clusters: &[Cluster],
    stack: Option<(&Config, &dyn Backend)>,
    options: &Options,
    out: &Path,
) -> Result<Outcome, Diagnostic> {
    let (mut archive, mut gaps, config) = (Archive::create(out)?, Vec::new(), stack.map(|(config, _)| config));
    let mut state = None;
    if let Some((_, backend)) = stack {
        state = backend.read().await.unwrap_or_else(|error| {
            gaps.push(format!("the state: {error}"));
            None
        });
    }
    let mut clusters = clusters.to_vec();
    let remembered = config.zip(state.as_ref()).filter(|_| !options.only_these_clusters);
    for cluster in remembered.into_iter().flat_map(|(config, state)| health::clusters_of(config, state)) {
        clusters.extend(clusters.iter().all(|it| it.name != cluster.name).then_some(cluster));
    }
    let collect = async |cluster: &Cluster| {
        Collection::of(run, platform, cluster, &namespaces(&cluster.name, config, state.as_ref()), options).await
    };
    let status = async { Some(health::status(run, platform, config?, state.as_ref()?).await) };
    let (collections, status) = tokio::join!(join_all(clusters.iter().map(collect)), status);
    let redactor = Redactor::new(run, config, collections.iter().flatten(), &mut gaps).await;

    let mut add = |name: String, text: String| archive.add(&format!("{ROOT}/{name}"), text.as_bytes());
    let yaml = |json: &Json| serde_yaml::to_string(json).unwrap_or_default();
    if let Some(((_, backend), state)) = stack.zip(state.as_ref()) {
        for (name, json) in stored(backend, state).await {
            add(format!("state/{name}.yaml"), yaml(&redactor.object(&json)))?;
        }
    }
    for (cluster, collection) in clusters.iter().zip(&collections) {
        let (Ok(collection), folder) = (collection, format!("clusters/{}", file_name(&cluster.name))) else { continue };
        for (name, objects) in &collection.files {
            add(format!("{folder}/{name}.yaml"), yaml(&objects.iter().map(|it| redactor.object(it)).collect()))?;
        }
        let mut logs = stream::iter(&collection.logs).map(|log| collection.read(log, options)).buffered(CALLS_AT_ONCE);
        let mut unread = Vec::new();
        while let Some((name, text)) = logs.next().await {
            match text {
                Ok(text) => add(format!("{folder}/{name}"), redactor.text(&text))?,
                Err(error) => unread.push(error),
            }
        }
        gaps.extend(unread.first().map(|first| {
            format!("{}: {} logs could not be read; the first error: {first}", cluster.name, unread.len())
        }));
    }
    match options.log_file.as_deref().map(paths::read_plain_file) {
        Some(Ok(log)) => add("egs.log".into(), redactor.text(&String::from_utf8_lossy(&log)))?,
        Some(Err(error)) => gaps.push(format!("the log of egs: {error}")),
        None => {}
    }
    let is_collected = |name: &&String| collections.iter().flatten().any(|it| it.namespaces.contains(name));
    gaps.extend(
        options.namespaces.iter().filter(|it| !is_collected(it)).map(|it| format!("no cluster has a namespace {it}")),
    );
    let named = Vec::from_iter(clusters.iter().map(|it| it.name.as_str()).zip(&collections));
    let summary = redactor.text(&summary::write(status.as_ref(), &named, &gaps));
    add("summary.txt".into(), summary.clone())?;
    archive.finish().map(|()| Outcome { summary, reached_any: collections.iter().any(Result::is_ok) })
}

/// Returns the namespaces in which the stack has objects, or would have them after an apply.
fn namespaces(cluster: &str, config: Option<&Config>, state: Option<&State>) -> BTreeSet<String> {
    let records =
        state.iter().flat_map(|state| state.resources.values()).filter(|it| it.cluster.as_deref() == Some(cluster));
    let objects = records.flat_map(|record| &record.provider_data.objects);
    let held =
        objects.filter_map(|it| it.namespace.clone().or(crate::object::is_namespace(it).then(|| it.name.clone())));
    let views = config.map(Config::views).unwrap_or_default();
    let named = views.iter().filter(|view| view.cluster == Some(cluster));
    held.chain(named.filter_map(|view| view.config.inputs.get("namespace").to_text())).collect()
}

/// Returns the state's files for the archive. Provider data is omitted except for the object names, since some of it is
/// encrypted. The journal lists the changes since the last snapshot, which come from a run that is in progress or was
/// interrupted.
async fn stored(backend: &dyn Backend, state: &State) -> [(&'static str, Json); 3] {
    let plain = |record: &Resource| {
        let Resource { type_name, cluster, identity, status, needs, provider_data, .. } = record;
        let objects = Vec::from_iter(provider_data.objects.iter().map(ToString::to_string));
        json!({"type": type_name, "cluster": cluster, "identity": identity, "status": status, "needs": needs, "objects": objects})
    };
    let snapshot = backend.read_revision(state.serial).await.ok().flatten().unwrap_or_else(|| state.clone());
    let addresses = BTreeSet::from_iter(state.resources.keys().chain(snapshot.resources.keys()));
    let journal = addresses.into_iter().filter(|it| state.resources.get(*it) != snapshot.resources.get(*it));
    let journal = journal.map(|address| json!({"address": address, "now": state.resources.get(address).map(plain)}));
    let resources = BTreeMap::from_iter(state.resources.iter().map(|(address, record)| (address, plain(record))));
    [
        ("resources", json!({"stack": state.name, "serial": state.serial, "resources": resources})),
        ("journal", journal.collect()),
        ("history", json!(backend.history().await.unwrap_or_default())),
    ]
}

fn file_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric() && !"-.".contains(character), "_");
    if name.starts_with('.') { format!("_{name}") } else { name }
}
