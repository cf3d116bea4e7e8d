//! Implements `egs render`, which prints a stack's objects without a cluster, and the same check for `egs validate`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, Provider, StaticResource, Value, mask_urls, yaml};
use futures::{Stream, StreamExt, stream};
use serde_json::Value as Json;

use crate::object::diff::Masks;
use crate::object::{self, Desired, PLACEHOLDER};
use crate::os::tools::Tool;
pub use crate::resource::ManifestOptions;
use crate::resource::{self, Manifests, RunContext, SECRET_PLACEHOLDER};

pub(super) const SECRET: &str = "(secret)";
pub(super) const ONLY_LIVE: &str = "(known only live)";
/// Helm has its own limit. This one is higher, so that the next chart is ready when a render ends.
const RESOURCES_AT_ONCE: usize = 16;

/// One resource's objects.
pub struct Rendered<'a> {
    pub resource: StaticResource<'a>,
    /// A YAML document for each object.
    pub documents: Vec<String>,
    /// The warnings, and the error if the resource could not be rendered.
    pub diagnostics: Vec<Diagnostic>,
}

/// What `egs validate` has found by rendering.
#[derive(Default)]
pub struct Validation {
    pub diagnostics: Vec<Diagnostic>,
    /// The addresses of the resources that need a download, a secret or a cluster.
    pub unrendered: Vec<String>,
}

/// Renders the resources concurrently, and yields them in order.
pub(crate) fn render<'a>(
    run: &'a RunContext,
    provider: &'a dyn Provider,
    resources: Vec<StaticResource<'a>>,
    options: &'a ManifestOptions,
) -> impl Stream<Item = Rendered<'a>> {
    let one = async move |mut resource: StaticResource<'a>| {
        let (mut documents, mut diagnostics) = (Vec::new(), Vec::new());
        let result = async {
            resource::read_source_secrets(run, provider, &mut resource).await?;
            if !options.masks_secrets {
                let fields = Vec::from_iter(resource.config.inputs.entries().map(|(field, _)| field.to_owned()));
                let is_content =
                    |field: &&str| resource.config.type_name != "chart" || !["username", "password"].contains(field);
                let fields = Vec::from_iter(fields.iter().map(String::as_str).filter(is_content));
                resource.read_secrets(&fields, provider).await?;
            }
            let Manifests { objects, secret_texts, warnings } = manifests(run, &resource, options).await?;
            diagnostics.extend(warnings.into_iter().filter_map(|warning| resource.explain_if_written(warning)));
            let objects = objects.map_err(|reason| resource.explain(reason.into()))?;
            let masks = options.masks_secrets.then(|| Masks { texts: secret_texts.into(), ..Masks::default() });
            let printing =
                tokio::task::spawn_blocking(move || objects.iter().map(|it| document(it, masks.as_ref())).collect());
            printing.await.map_err(|error| Diagnostic::error(format!("printing ended abnormally: {error}")))
        };
        result.await.map_or_else(|error| diagnostics.push(error), |printed| documents = printed);
        Rendered { resource, documents, diagnostics }
    };
    stream::iter(resources.into_iter().filter(has_objects)).map(one).buffered(RESOURCES_AT_ONCE)
}

/// Renders each chart and manifest that needs no download and no secret.
pub(crate) async fn validate(run: &RunContext, resources: Vec<StaticResource<'_>>) -> Validation {
    let options = &ManifestOptions { checks_values: true, ..ManifestOptions::default() };
    let checks = stream::iter(resources.iter().filter(|it| has_objects(it))).map(async |resource| {
        let explain = |failure: Failure| resource.explain(failure);
        let found = async {
            match resource::is_cached(run, &resource.config).await.map_err(explain)?
                && has_its_program(run, resource).await
            {
                true => manifests(run, resource, options).await.map(Some),
                false => Ok(None),
            }
        };
        (resource, found.await)
    });
    let mut validation = Validation::default();
    for (resource, found) in checks.buffered(RESOURCES_AT_ONCE).collect::<Vec<_>>().await {
        match found {
            Ok(Some(Manifests { objects: Ok(_), warnings, .. })) => {
                validation.diagnostics.extend(warnings.into_iter().filter_map(|it| resource.explain_if_written(it)));
            }
            // A `when` may turn the resource off on every cluster.
            Err(error) if !resource.is_conditional() => validation.diagnostics.push(error),
            _ => validation.unrendered.push(resource.address().to_string()),
        }
    }
    validation
}

async fn has_its_program(run: &RunContext, resource: &StaticResource<'_>) -> bool {
    match resource.config.type_name {
        "chart" => run.helm().await.is_ok(),
        _ => {
            resource.config.inputs.get("kustomize").is_null()
                || run.settings.tools.locate(Tool::Kustomize).await.is_ok()
        }
    }
}

fn has_objects(resource: &StaticResource<'_>) -> bool {
    ["chart", "manifest", "namespace", "pull_secret"].contains(&resource.config.type_name)
}

async fn manifests(
    run: &RunContext,
    resource: &StaticResource<'_>,
    options: &ManifestOptions,
) -> Result<Manifests, Diagnostic> {
    let mut config = resource.config.clone();
    config.inputs = Value::map(config.inputs.entries().map(|(field, value)| (field, with_placeholders(field, value))));
    let rendered = async { resource::managed(config.type_name)?.manifests(run, &config, options).await };
    rendered.await.map_err(|failure| resource.explain(failure))
}

/// Replaces the secrets that were not read, and the unknown parts of a text, so that the rest of the input is rendered.
fn with_placeholders(field: &str, value: &Value) -> Value {
    let in_text = |leaf: &Value| leaf.joined_with(if leaf.has_secret() { SECRET_PLACEHOLDER } else { PLACEHOLDER });
    // The result is not marked as secret, since it no longer holds one.
    let filled = |leaf: &Value| match in_text(leaf) {
        Some(text) => text.reveal().into(),
        None if leaf.is_unknown() && leaf.has_secret() => SECRET_PLACEHOLDER.into(),
        None => leaf.clone(),
    };
    let in_map = |item: &Value| if item.is_map() { item.map_leaves(&filled) } else { item.clone() };
    match field {
        "yaml" | "helm_flags" => {
            value.map_leaves(&|leaf| if in_text(leaf).is_some() { filled(leaf) } else { leaf.clone() })
        }
        "values" => in_map(value),
        "values_files" | "objects" | "overlays" | "patches" if value.is_list() => {
            Value::list(value.items().iter().map(in_map))
        }
        _ => value.clone(),
    }
}

fn document(Desired { object, body }: &Desired, masks: Option<&Masks>) -> String {
    // A CRD holds no secret, and is too large to search without need.
    let Some(masks) = masks.filter(|_| !object::is_crd(object)) else { return yaml::to_string(&body.into()) };
    let mut shown = labelled(body, masks.masked(body));
    for key in ["name", "namespace"].into_iter().filter(|key| body["metadata"][key].is_string()) {
        shown["metadata"][key] = body["metadata"][key].clone();
    }
    let data = shown.get_mut("data").filter(|_| object::is_secret(&object.api_version, &object.kind));
    for value in data.and_then(Json::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        *value = value.as_str().map_or(Json::Null, |label| STANDARD.encode(label).into());
    }
    yaml::to_string(&shown.into())
}

/// Replaces the placeholders with labels. A masked field keeps its type, so that the object still fits its schema.
fn labelled(original: &Json, masked: Json) -> Json {
    match (original, masked) {
        (Json::Object(_), Json::Object(map)) => {
            map.into_iter().map(|(key, it)| (key.clone(), labelled(&original[key], it))).collect()
        }
        (Json::Array(_), Json::Array(items)) => {
            items.into_iter().enumerate().map(|(at, it)| labelled(&original[at], it)).collect()
        }
        (Json::Number(_), Json::String(_)) => 0.into(),
        (Json::String(text), _) if text.is_empty() => original.clone(),
        (_, Json::String(text)) => {
            mask_urls(&text).replace(SECRET_PLACEHOLDER, SECRET).replace(PLACEHOLDER, ONLY_LIVE).into()
        }
        (_, other) => other,
    }
}
