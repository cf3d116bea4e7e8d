//! What a record remembers of its objects, so that finding drift costs little and shows no secret.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use egs_engine::{Diagnostic, Key, Value};
use egs_state::{Object, Resource};
use futures::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::care::Care;
use super::restart::Reader;
use crate::cluster::{Age, Api, ApiError, CALLS_AT_ONCE, Query};
use crate::diff::{self, Pattern};
use crate::object::{self, fact};

/// Fewer objects of one kind are cheaper to get than to list.
const WORTH_A_LIST: usize = 3;
const STAMP_LENGTH: usize = 16;

/// Its maps are by each object's fact.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// Of each object when it was last seen to be in line.
    stamps: BTreeMap<String, String>,
    /// The fields that hold a secret or once did, since a rollback can bring an old one back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    masks: BTreeMap<String, BTreeSet<Pattern>>,
    /// The fields that a release's own hooks have changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    touched: BTreeMap<String, Vec<Pattern>>,
    /// Kept only with `restart_on_change`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readers: Option<Vec<Reader>>,
}

impl Watch {
    /// `live` is at least its metadata, or null.
    pub fn is_unmoved(&self, object: &Object, live: &Json, key: &Key, care: &Care) -> bool {
        self.stamps.get(&fact(object)).is_some_and(|known| *known == stamp(object, live, key, care))
    }

    pub fn stamp(&mut self, object: &Object, live: &Json, key: &Key, care: &Care) {
        self.stamps.insert(fact(object), stamp(object, live, key, care));
    }

    pub fn unstamp(&mut self, object: &Object) {
        self.stamps.remove(&fact(object));
    }

    pub fn masked(&self, object: &Object) -> BTreeSet<Pattern> {
        self.masks.get(&fact(object)).cloned().unwrap_or_default()
    }

    /// Takes on the masks that any resource has for the object, since it may have held it before.
    pub fn inherit(&mut self, object: &Object, records: &[Resource]) {
        let (name, details) = (fact(object), records.iter().map(|record| &record.memory.details));
        let watches = details.flat_map(|details| [&details["watch"], &details["tracked"]["watch"]]);
        let masks = watches.filter_map(|watch| Vec::<Pattern>::deserialize(watch["masks"].get(&name)?).ok());
        masks.for_each(|fields| self.masks.entry(name.clone()).or_default().extend(fields));
    }

    /// A mask over every value is a last resort, and ends as soon as the fields can be told.
    pub fn mask(&mut self, object: &Object, mut fields: BTreeSet<Pattern>) {
        fields.extend(self.masked(object).into_iter().filter(|old| *old != Pattern::every_value()));
        self.masks.remove(&fact(object));
        self.masks.extend((!fields.is_empty()).then(|| (fact(object), fields)));
    }

    pub fn touched(&self, object: &Object) -> Vec<Pattern> {
        self.touched.get(&fact(object)).cloned().unwrap_or_default()
    }

    pub fn touch(&mut self, object: &Object, fields: Vec<Pattern>) {
        self.touched.remove(&fact(object));
        self.touched.extend((!fields.is_empty()).then(|| (fact(object), fields)));
    }

    pub fn keep_only<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        let kept: BTreeSet<String> = objects.into_iter().map(fact).collect();
        self.stamps.retain(|name, _| kept.contains(name));
        self.masks.retain(|name, _| kept.contains(name));
        self.touched.retain(|name, _| kept.contains(name));
    }
}

/// Changes whenever anything but the status does, or the rules for judging it.
fn stamp(object: &Object, live: &Json, key: &Key, care: &Care) -> String {
    let metadata = &live["metadata"];
    // Other built-in kinds have a generation that misses some of their fields.
    let counts_all = matches!(object::group(&object.api_version), "apps" | "batch" | "apiextensions.k8s.io")
        || !object::is_built_in(&object.api_version);
    let version = metadata.get("generation").filter(|_| counts_all).unwrap_or(&metadata["resourceVersion"]);
    let annotations =
        &diff::content(&json!({"metadata": {"annotations": metadata["annotations"]}}))["metadata"]["annotations"];
    let mut parts = json!([metadata["uid"], version, metadata["labels"], annotations, metadata["finalizers"], care]);
    parts.sort_all_objects();
    let mut digest = key.digest(&Value::from(parts.to_string()).into_secret());
    digest.truncate(STAMP_LENGTH);
    digest
}

/// The metadata of each object, from one list for each kind and namespace. One that is being deleted counts as gone.
pub(crate) async fn glance(api: &Api, objects: &[Object]) -> Result<Vec<Option<Json>>, Diagnostic> {
    glance_of_age(api, objects, Age::Fresh).await
}

pub(crate) async fn glance_of_age(api: &Api, objects: &[Object], age: Age) -> Result<Vec<Option<Json>>, Diagnostic> {
    let lives = glance_with_terminating(api, objects, age).await?;
    Ok(lives.into_iter().map(|live| live.filter(|live| !object::is_terminating(live))).collect())
}

pub(crate) async fn glance_with_terminating(
    api: &Api,
    objects: &[Object],
    age: Age,
) -> Result<Vec<Option<Json>>, Diagnostic> {
    let mut kinds: BTreeMap<_, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        kinds.entry((&object.api_version, &object.kind, &object.namespace)).or_default().push(object);
    }
    let reads: Vec<_> = kinds.into_values().map(|alike| glance_alike(api, alike, age)).collect();
    let found: Vec<Vec<_>> = stream::iter(reads).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    let found: HashMap<&Object, Json> = found.into_iter().flatten().collect();
    Ok(objects.iter().map(|object| found.get(object).cloned()).collect())
}

async fn glance_alike<'a>(api: &Api, alike: Vec<&'a Object>, age: Age) -> Result<Vec<(&'a Object, Json)>, Diagnostic> {
    let Some(first) = alike.first() else { return Ok(Vec::new()) };
    let first = api.as_served(first).await.map_err(|error| error.on("read", first))?;
    if alike.len() >= WORTH_A_LIST {
        match api.list_metadata_of_age(&Query { name: None, ..Query::from(&first) }, age).await {
            Ok(items) => {
                let named: HashMap<_, _> = items.iter().map(|live| (live["metadata"]["name"].as_str(), live)).collect();
                let live = |object: &Object| named.get(&Some(&object.name)).copied().cloned();
                return Ok(alike.into_iter().filter_map(|object| Some((object, live(object)?))).collect());
            }
            Err(error) if error.is_absence() => return Ok(Vec::new()),
            // The right to get these few does not give the right to list all.
            Err(ApiError::Refused { code: 403, .. }) => {}
            Err(error) => return Err(error.on("list", &first.kind)),
        }
    }
    let mut found = Vec::new();
    for object in alike {
        let live = api.metadata(&Object { name: object.name.clone(), ..first.clone() }).await;
        found.extend(live.map_err(|error| error.on("read", object))?.map(|live| (object, live)));
    }
    Ok(found)
}
