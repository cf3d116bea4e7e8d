//! Writes a config for the Helm releases of a live cluster, from their release records.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Cluster, Context, Diagnostic, Value, yaml};
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::draft::{Draft, assemble, filled};
use super::secrets::{Known, SHORTEST_EMBEDDED, Secrets};
use super::{Conversion, NewFile, label, unique};
use crate::cluster::{Api, Query};
use crate::helm::{LatestRevision, Release, Revision, Status};
use crate::inspect::{connect, query};
use crate::object::{self, each};
use crate::resource::RunContext;

/// Converts each deployed release that no stack manages. `kubeconfig` is the cluster's, as the config must write it.
pub(crate) async fn convert(
    run: &RunContext,
    context: &str,
    kubeconfig: Option<&str>,
    stack: &str,
) -> Result<Conversion, Diagnostic> {
    let api = &connect(run, &Cluster::new(context, Context::Named(context.into()), None)).await?;
    let (mut secrets, mut resources) = (Secrets::new(stack), IndexMap::new());
    let (mut files, mut warnings) = (Vec::new(), Vec::new());
    for release in releases(api).await? {
        let Some(latest) = LatestRevision::read(api, &release).await? else { continue };
        let obstacle = match &latest.stack {
            Some(owner) => Some((format!("the stack `{owner}` manages it"), "change it in that stack's config")),
            None => (latest.status != Status::Deployed)
                .then(|| ("its last revision is not deployed".into(), "repair it with Helm, and run this again")),
        };
        if let Some((why, help)) = obstacle {
            warnings.push(Diagnostic::warning(format!("the release {release} is left out: {why}")).help(help));
            continue;
        }
        let revision = Revision::read(api, &release, latest.revision).await?;
        let key = unique(&label(&release.name), '-', |key| resources.contains_key(key));
        let (name, version) = (&revision.chart()["metadata"]["name"], &revision.record.chart_version);
        let repositories = run.helm().await?.repositories_with(&revision.chart()["metadata"]).await;
        let source = match (&Vec::from_iter(repositories)[..], chart_files(&revision, &format!("charts/{key}"))) {
            ([repo], _) => json!({"chart": name, "repo": repo, "version": version}),
            (_, Some(copy)) => {
                files.extend(copy);
                let warning =
                    format!("{key}: Helm does not record where a chart came from, so it is copied to charts/{key}");
                warnings.push(
                    Diagnostic::warning(warning).help("to follow its repository, set `chart`, `repo` and `version`"),
                );
                json!({"chart": format!("./charts/{key}")})
            }
            (_, None) => {
                let warning = format!("{key} is skipped: Helm records neither its chart's origin nor its subcharts");
                warnings.push(Diagnostic::warning(warning).help("set its `repo`, and remove `skip`"));
                json!({"skip": true, "chart": name, "version": version})
            }
        };
        secrets.known = secret_data(&revision);
        let names = json!({"type": "chart", "release": (key != release.name).then_some(&release.name), "namespace": release.namespace});
        let rest = json!({"crds": "create", "values": revision.record.values});
        let parts = [names, source, rest].map(|part| secrets.written(&["resources", &key], &part.into()));
        resources.insert(key, filled(parts.iter().flat_map(Value::entries).map(|(name, it)| (name, it.clone()))));
    }
    if resources.is_empty() {
        let error =
            Diagnostic::error(format!("context `{context}` has no deployed Helm release that is free to adopt"));
        return Err(error.help("`helm list --all-namespaces` shows its releases"));
    }
    let text = |text: &str| Value::from(yaml::escape_expressions(text));
    let cluster = filled([("context", text(context)), ("kubeconfig", kubeconfig.map_or(Value::NULL, text))]);
    let draft = Draft { environment: None, clusters: Value::map([("main", cluster)]), resources };
    let mut conversion = assemble(stack, &[draft], secrets, warnings);
    conversion.files.extend(files);
    Ok(conversion)
}

async fn releases(api: &Api) -> Result<Vec<Release>, Diagnostic> {
    let records = Query { labels: Some("owner=helm".into()), ..query("v1", "Secret", None) };
    let records = api.list_metadata(&records).await.map_err(|error| {
        Diagnostic::error(format!("cannot list Helm's release records: {error}"))
            .help("use a context that may list Secrets in all namespaces")
    })?;
    let id = |it: &Json| {
        Some((it["metadata"]["namespace"].as_str()?.to_owned(), it["metadata"]["labels"]["name"].as_str()?.to_owned()))
    };
    Ok(BTreeSet::from_iter(records.iter().filter_map(id))
        .into_iter()
        .map(|(namespace, name)| Release { name, namespace })
        .collect())
}

/// Returns what the release's Secrets hold. A value that ends up there is secret, whatever its key.
fn secret_data(revision: &Revision) -> Vec<Known> {
    let all = revision.record.objects.iter().chain(&revision.record.hooks);
    let secrets = all.filter(|it| object::is_secret(&it.object.api_version, &it.object.kind));
    let texts = secrets.flat_map(|secret| {
        let values = |field| secret.body[field].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
        let decoded = values("data").filter_map(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
        decoded.chain(values("data").chain(values("stringData")).map(str::to_owned))
    });
    let is_a_name = |text: &String| revision.record.objects.iter().any(|it| it.object.name.contains(text.as_str()));
    let texts = Vec::from_iter(texts.filter(|text| !is_a_name(text)));
    // A Secret may hold a whole config file. A value in it is secret unless another object shows it anyway.
    let others =
        revision.record.objects.iter().filter(|it| !object::is_secret(&it.object.api_version, &it.object.kind));
    let (public, mut parts) = (String::from_iter(others.map(|it| it.body.to_string())), Vec::new());
    let mut unread = vec![&revision.record.values];
    while let Some(value) = unread.pop() {
        unread.extend(each(value).chain(value.as_object().into_iter().flat_map(|map| map.values())));
        let text = value.as_str().filter(|text| text.len() >= SHORTEST_EMBEDDED && !public.contains(text));
        parts.extend(text.filter(|text| texts.iter().any(|whole| whole.contains(text))).map(str::to_owned));
    }
    texts.into_iter().chain(parts).map(Known::for_file).collect()
}

/// Returns the chart's files, as the record has them. Returns `None` if the chart has a subchart that cannot be
/// downloaded again, since Helm stores none.
fn chart_files(revision: &Revision, folder: &str) -> Option<Vec<NewFile>> {
    let chart = revision.chart();
    let dependencies = Vec::from_iter(each(&chart["metadata"]["dependencies"]));
    // Helm overwrites the name of a dependency that has an alias.
    let is_remote = |it: &&Json| {
        it["alias"].is_null()
            && it["repository"].as_str().is_some_and(|url| url.contains("://") && !url.starts_with("file"))
    };
    if !dependencies.iter().all(is_remote) || (dependencies.is_empty() && revision.has_objects_of_subcharts()) {
        return None;
    }
    let decoded = |data: &Json| STANDARD.decode(data.as_str().unwrap_or_default()).ok();
    let mut files = Vec::new();
    for (name, part) in [("Chart.yaml", "metadata"), ("Chart.lock", "lock"), ("values.yaml", "values")] {
        files.extend(chart[part].is_object().then(|| (name, yaml::to_string(&(&chart[part]).into()).into_bytes())));
    }
    files
        .extend(decoded(&chart["schema"]).filter(|bytes| !bytes.is_empty()).map(|bytes| ("values.schema.json", bytes)));
    for file in each(&chart["templates"]).chain(each(&chart["files"])) {
        let is_inside = |name: &&str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        files.push((file["name"].as_str().filter(is_inside)?, decoded(&file["data"])?));
    }
    Some(
        files
            .into_iter()
            .map(|(name, bytes)| NewFile { path: Path::new(folder).join(name), bytes, is_private: false })
            .collect(),
    )
}
