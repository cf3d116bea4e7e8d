//! The `lookup` resource type, which reads from a cluster like a Terraform data source, and can wait for a condition.
//!
//! A lookup reads objects, reads a raw API `path`, or checks with a dry run that the cluster `admits` an object.

use async_trait::async_trait;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Value;
use egs_engine::provider::{
    Description, Failure, OutputCheck, PlanRequest, PrefetchHint, Progress, ReadResult, ResourceConfig,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_state::Resource;
use serde_json::Value as Json;

use super::input::{collect_failures, field_error, text, with_placeholders};
use super::{Reader, ResourceType, selection};
use crate::cluster::{Api, ApiError, ErrorKind, Query, Verb, Waiter, Write};
use crate::object::{self, Desired, diff};
use crate::resource::ClusterContext;
use crate::resource::prefetch::{Prefetch, Read};
use crate::sync;

pub(super) const SPEC: TypeSpec = TypeSpec {
    reads_only: true,
    ..TypeSpec::new(
        "lookup",
        &[
            selection::API_VERSION,
            selection::KIND,
            selection::NAMESPACE,
            selection::NAME,
            selection::SELECTOR,
            Field::new("path", Shape::Text),
            Field::new("admits", Shape::Map(&Shape::Any)),
            Field::new("optional", Shape::Bool),
            Field::new("on_timeout", Shape::OneOf(&["fail", "warn"])),
        ],
    )
};

pub(super) struct Lookup;

impl ResourceType for Lookup {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        let mut facts = selection::facts(inputs);
        match ["path", "admits"].into_iter().find(|field| !inputs.get(field).is_null()) {
            None => collect_failures(selection::check(inputs))?,
            Some(field) => collect_failures(check_exclusive(inputs, field))?,
        }
        if let Some(Desired { object, .. }) = admission_object(inputs)? {
            facts.requires = object::required_facts(&object.api_version, &object.kind, object.namespace.as_deref());
        }
        let is_secret = text(inputs, "kind") == Some("Secret");
        let outputs = Value::map(
            empty_outputs().entries().map(|(name, _)| (name, Value::unknown().secret_if(is_secret && name == "data"))),
        );
        Ok(Description { identity: None, outputs, facts, implied: Vec::new() })
    }

    fn prefetch(&self, PrefetchHint { config, .. }: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        let query = selection::query(&config.inputs);
        if config.inputs.is_known() && !query.kind.is_empty() {
            prefetch.reads.insert(selection::single(&query).map_or(Read::List(query), Read::FullObject));
        }
    }
}

/// Parses the object in `admits`.
fn admission_object(inputs: &Value) -> Result<Option<Desired>, Failure> {
    let body = Some(inputs.get("admits")).filter(|body| body.is_map()).map(with_placeholders);
    body.map(|body| Desired::new(body, "default")).transpose().map_err(|error| Failure::from(error).field(["admits"]))
}

/// Checks that `chosen`, which is `path` or `admits`, is not combined with another way to select objects.
fn check_exclusive(inputs: &Value, chosen: &str) -> Vec<Option<Failure>> {
    let others = ["api_version", "kind", "namespace", "name", "selector", "path", "admits"];
    let conflicting = others.into_iter().find(|field| *field != chosen && !inputs.get(field).is_null());
    let is_path = |path: &str| {
        path.starts_with('/') && !path.starts_with("//") && path.parse::<http::uri::PathAndQuery>().is_ok()
    };
    vec![
        conflicting
            .map(|field| field_error(field, format!("`{chosen}` and `{field}` exclude each other"), "remove one")),
        text(inputs, "path")
            .filter(|path| !is_path(path))
            .map(|_| field_error("path", "`path` is not a path on the API server", "write it as in `/version`")),
    ]
}

/// The result of one read of the cluster.
struct LookupResult {
    outputs: Value,
    /// Why there is no result to check yet, such as that the object does not exist.
    missing: Option<String>,
    /// Describes the first object that is not ready, which is the likely reason for a wait.
    unready: Option<String>,
}

impl From<Value> for LookupResult {
    fn from(outputs: Value) -> LookupResult {
        LookupResult { outputs, missing: None, unready: None }
    }
}

#[async_trait]
impl Reader for Lookup {
    async fn read(
        &self,
        cluster: &ClusterContext,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure> {
        read(cluster.api()?, request, accept, progress).await
    }
}

async fn read(
    api: &Api,
    request: &PlanRequest,
    accept: &OutputCheck<'_>,
    progress: Option<&dyn Progress>,
) -> Result<ReadResult, Failure> {
    let inputs = &request.config.inputs;
    let (query, path) = (selection::query(inputs), text(inputs, "path"));
    let admission_object = admission_object(inputs)?;
    let subject = match &admission_object {
        Some(admission_object) => {
            format!("a dry run of {} {}", admission_object.object.kind, admission_object.object.name)
        }
        None => path.map_or_else(|| subject(&query), str::to_owned),
    };
    let read_now = async || match &admission_object {
        Some(admission_object) => check_admission(api, admission_object, progress.is_none()).await,
        None => read_once(api, &query, path, &request.records).await,
    };
    let optional = inputs.get("optional").as_bool() == Some(true);
    let mut last = empty_outputs();
    let mut evaluate = |LookupResult { outputs, missing, unready }| {
        last = outputs.clone();
        match missing {
            Some(_) if optional => Ok(ReadResult::Absent(outputs)),
            None if optional && outputs.get("found").as_bool() == Some(false) => Ok(ReadResult::Absent(outputs)),
            Some(reason) => Err(format!("{subject} {reason}")),
            None => match accept(&outputs) {
                Ok(()) => Ok(ReadResult::Found(outputs)),
                Err(reason) => {
                    Err(format!("{subject}: {reason}{}", unready.map(|why| format!("; {why}")).unwrap_or_default()))
                }
            },
        }
    };
    let cannot = |error: ApiError| error.on("read", &subject);
    let mut outcome = evaluate(read_now().await.map_err(cannot)?);
    let Some(progress) = progress else { return Ok(outcome.unwrap_or_else(ReadResult::NotYet)) };
    let waiter = Waiter::new(request.timeout, progress);
    while outcome.as_ref().is_err_and(|reason| waiter.keep_waiting(reason)) {
        outcome = if path.is_some() || admission_object.is_some() {
            waiter.pause().await;
            evaluate(read_now().await.map_err(cannot)?)
        } else {
            api.watch(&query, &waiter, |items| evaluate(result_from_items(&query, items, &request.records)))
                .await
                .map_err(cannot)?
        };
    }
    Ok(match outcome {
        Err(reason) if text(inputs, "on_timeout") == Some("warn") => {
            progress.warn(waiter.timeout_error(&reason).message());
            ReadResult::Found(last)
        }
        other => other.unwrap_or_else(ReadResult::NotYet),
    })
}

fn subject(query: &Query) -> String {
    let within = query.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let with = query
        .labels
        .as_ref()
        .filter(|labels| !labels.is_empty())
        .map(|labels| format!(" with {labels}"))
        .unwrap_or_default();
    selection::single(query).map_or_else(|| format!("any {}{within}{with}", query.kind), |object| object.to_string())
}

async fn read_once(
    api: &Api,
    query: &Query,
    path: Option<&str>,
    records: &[Resource],
) -> Result<LookupResult, ApiError> {
    if let Some(path) = path {
        let Some(body) = api.get_raw(path).await? else { return Ok(absent("does not exist yet")) };
        let is_secret = path.split(['/', '?']).any(|segment| segment == "secrets");
        let object = serde_json::from_str::<Json>(&body).map_or_else(|_| body.into(), Value::from).secret_if(is_secret);
        return Ok(empty_outputs().with("found", true.into()).with("object", object).into());
    }
    let items = match selection::single(query) {
        Some(object) => Some(api.get(&object).await?.into_iter().collect()),
        None => api.list(query).await?.map(|listing| listing.items),
    };
    Ok(result_from_items(query, items.as_deref(), records))
}

/// Checks with a dry run that the cluster admits the object. Planning must work with read-only credentials, so there a
/// 403 counts as success.
async fn check_admission(api: &Api, admission_object: &Desired, is_planning: bool) -> Result<LookupResult, ApiError> {
    let write =
        Write { verb: Verb::Create, manager: &api.field_manager, body: admission_object.body.clone(), is_strict: true };
    match api.dry_run(&admission_object.object, &write, false).await {
        Ok(_) => {}
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) if is_planning && error.kind() == ErrorKind::Forbidden => {}
        Err(error) if error.kind().is_retryable() || error.kind() == ErrorKind::Denied => {
            return Ok(absent(&format!("is refused: {error}")));
        }
        Err(error) => return Err(error),
    }
    Ok(empty_outputs().with("found", true.into()).into())
}

fn empty_outputs() -> Value {
    let empty = Value::map::<String>([]);
    Value::map([
        ("found", false.into()),
        ("object", Value::NULL),
        ("items", Value::list([])),
        ("data", empty),
        ("address", Value::NULL),
    ])
}

fn absent(reason: &str) -> LookupResult {
    LookupResult { missing: Some(reason.to_owned()), ..empty_outputs().into() }
}

/// Builds the result from the matching objects. The outputs `object`, `data` and `address` come from the first one.
fn result_from_items(query: &Query, items: Option<&[Json]>, records: &[Resource]) -> LookupResult {
    let Some(items) = items else { return absent("is of a kind that the cluster does not serve yet") };
    let Some(first) = items.first() else {
        // An empty list is a valid result, unless `until` or an expression that reads it needs more.
        return if query.name.is_some() { absent("does not exist yet") } else { empty_outputs().into() };
    };
    let is_secret = object::is_secret(&query.api_version, &query.kind);
    let marked: Vec<Value> = items.iter().map(|item| marked(item, is_secret, records)).collect();
    let data = data(&marked[0], is_secret);
    let outputs = Value::map([
        ("found", true.into()),
        ("object", marked[0].clone()),
        ("items", Value::list(marked)),
        ("data", data),
        ("address", address(first).map_or(Value::NULL, Value::from)),
    ]);
    let unready = items
        .iter()
        .find_map(|item| Some(format!("{} {}", item["metadata"]["name"].as_str()?, object::readiness(item).reason()?)));
    LookupResult { unready, ..outputs.into() }
}

/// Marks as secret a Secret's data, and the fields of any object into which this stack has written a secret.
fn marked(item: &Json, is_secret: bool, records: &[Resource]) -> Value {
    let (object, mut drift) = (object::named(item), sync::DriftState::default());
    drift.inherit(&object, records);
    let item = diff::mark_fields(item, &drift.masked(&object));
    // `kubectl apply` copies a Secret's data into an annotation.
    let kept = item.get("metadata").entries().filter(|(key, _)| *key != "managedFields");
    let metadata =
        Value::map(kept.map(|(key, value)| (key, value.clone().secret_if(is_secret && key == "annotations"))));
    Value::map(item.entries().map(|(key, value)| (key, value.clone().secret_if(is_secret && key == "data"))))
        .with("metadata", metadata)
}

/// Returns the `data` output, decoded for a Secret. A value that is not UTF-8 is left out, but `object.data` still has
/// its base64.
fn data(item: &Value, is_secret: bool) -> Value {
    let decoded = |value: &Value| {
        Some(Value::from(String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok()?).into_secret())
    };
    let entries = item.get("data").entries();
    Value::map(entries.filter_map(|(key, value)| Some((key, if is_secret { decoded(value)? } else { value.clone() }))))
}

fn address(item: &Json) -> Option<&str> {
    let ingress = &item["status"]["loadBalancer"]["ingress"][0];
    let candidates = match item["kind"].as_str()? {
        "Gateway" => vec![&item["status"]["addresses"][0]["value"]],
        "Service" if item["spec"]["type"] != "LoadBalancer" => {
            vec![&item["spec"]["externalName"], &item["spec"]["clusterIP"]]
        }
        "Service" | "Ingress" => vec![&ingress["hostname"], &ingress["ip"]],
        _ => return None,
    };
    candidates.into_iter().filter_map(Json::as_str).find(|address| !matches!(*address, "" | "None"))
}
