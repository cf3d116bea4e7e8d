//! Imitates one controller of a managed Kubernetes platform. Like the real one, it repeats its changes after any edit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams, TypeMeta};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::process::log;

const RETRY: Duration = Duration::from_millis(250);

/// What a platform does to each object of one kind. In strings, `${name}` and `${uid}` are those of that object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    #[serde(rename = "for")]
    kind: TypeMeta,
    /// The values that the object must have, by JSON pointer.
    #[serde(default, rename = "where")]
    conditions: BTreeMap<String, Value>,
    /// The field manager of the rule's writes.
    manager: String,
    /// A JSON merge patch for the object.
    merge: Option<Value>,
    append: Option<Append>,
    /// A finalizer to add, and to remove once the object is being deleted.
    finalizer: Option<String>,
    /// The objects to create in the object's namespace, or in the object itself if it is a Namespace.
    #[serde(default)]
    create: Vec<Value>,
}

/// Items to append to a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Append {
    /// A JSON pointer to a list. If set, `field` starts at each of its items.
    each: Option<String>,
    field: Vec<String>,
    items: Vec<Value>,
}

impl Rule {
    pub async fn run(self, client: Client) {
        let Ok(resource) = resource_of(&self.kind) else { return };
        let reconcile = async |object: Arc<DynamicObject>, context: Arc<(Rule, Client)>| {
            context.0.reconcile(&object, &context.1).await.map(|()| Action::await_change())
        };
        let retry = |object: Arc<DynamicObject>, error: &kube::Error, _| {
            // A conflict or a 404 means that the watch is behind, and a 403 that the namespace is being deleted.
            if !matches!(error, kube::Error::Api(status) if matches!(status.code, 403 | 404 | 409)) {
                log(&format!("profile: {}: {error}", object.name_any()));
            }
            Action::requeue(RETRY)
        };
        Controller::new_with(Api::all_with(client.clone(), &resource), watcher::Config::default(), resource)
            .run(reconcile, retry, Arc::new((self, client)))
            .for_each(|_| async {})
            .await;
    }

    async fn reconcile(&self, object: &DynamicObject, client: &Client) -> kube::Result<()> {
        let live = json!(DynamicObject { types: Some(self.kind.clone()), ..object.clone() });
        let (mut changed, parameters) =
            (live.clone(), PostParams { dry_run: false, field_manager: Some(self.manager.clone()) });
        let mut finalizers = object.finalizers().to_vec();
        if object.metadata.deletion_timestamp.is_some() {
            finalizers.retain(|name| Some(name) != self.finalizer.as_ref());
        } else if self.conditions.iter().all(|(pointer, value)| live.pointer(pointer) == Some(value)) {
            finalizers.extend(self.finalizer.clone().filter(|name| !object.finalizers().contains(name)));
            for template in &self.create {
                let mut created = filled(template, object);
                created["metadata"]["namespace"] = object.namespace().unwrap_or_else(|| object.name_any()).into();
                create(client, &created, &parameters).await?;
            }
            self.merge.iter().for_each(|patch| json_patch::merge(&mut changed, &filled(patch, object)));
            self.append.iter().for_each(|append| append.apply(&mut changed, object));
        }
        if finalizers != object.finalizers() {
            changed["metadata"]["finalizers"] = finalizers.into();
        }
        if changed != live {
            let (api, changed) = typed(client, &changed)?;
            api.replace(&object.name_any(), &parameters, &changed).await?;
        }
        Ok(())
    }
}

impl Append {
    fn apply(&self, body: &mut Value, object: &DynamicObject) {
        let starts = match &self.each {
            Some(pointer) => body.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().collect(),
            None => vec![body],
        };
        for start in starts {
            let list = self.field.iter().fold(start, |value, key| &mut value[key]);
            let mut items = list.as_array().cloned().unwrap_or_default();
            let wanted = self.items.iter().map(|item| filled(item, object));
            items.extend(Vec::from_iter(wanted.filter(|item| !items.contains(item))));
            *list = items.into();
        }
    }
}

fn filled(template: &Value, object: &DynamicObject) -> Value {
    match template {
        Value::String(text) => {
            text.replace("${name}", &object.name_any()).replace("${uid}", &object.uid().unwrap_or_default()).into()
        }
        Value::Array(items) => items.iter().map(|item| filled(item, object)).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key, filled(value, object))).collect(),
        _ => template.clone(),
    }
}

fn resource_of(kind: &TypeMeta) -> Result<ApiResource, kube::core::gvk::ParseGroupVersionError> {
    Ok(ApiResource::from_gvk(&GroupVersionKind::try_from(kind)?))
}

fn typed(client: &Client, body: &Value) -> kube::Result<(Api<DynamicObject>, DynamicObject)> {
    let object = DynamicObject::deserialize(body).map_err(kube::Error::SerdeError)?;
    let resource =
        resource_of(&object.types.clone().unwrap_or_default()).map_err(|error| kube::Error::Service(error.into()))?;
    let api = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    Ok((api, object))
}

/// Creates the object, unless it already exists.
pub(crate) async fn create(client: &Client, body: &Value, parameters: &PostParams) -> kube::Result<()> {
    let (api, object) = typed(client, body)?;
    match api.create(parameters, &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        outcome => outcome.map(drop),
    }
}
