//! What a record remembers of its objects, so that finding drift costs little and shows no secret.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::{Key, Value};
use egs_state::{Object, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::options::SyncOptions;
use super::restart::Reader;
use crate::object::diff::{self, Pattern};
use crate::object::{self, ObjectKey};

const STAMP_LENGTH: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DriftState {
    /// Of each object when it was last seen to be in line.
    stamps: BTreeMap<ObjectKey, String>,
    /// The fields that hold a secret or once did, since a rollback can bring an old one back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    masks: BTreeMap<ObjectKey, BTreeSet<Pattern>>,
    /// The fields that a release's own hooks have changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    touched: BTreeMap<ObjectKey, Vec<Pattern>>,
    /// Kept only with `restart_on_change`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readers: Option<Vec<Reader>>,
}

impl DriftState {
    /// `live` is at least its metadata, or null.
    pub fn is_unchanged(&self, object: &Object, live: &Json, key: &Key, options: &SyncOptions) -> bool {
        self.stamps.get(&ObjectKey::of(object)).is_some_and(|known| *known == stamp(object, live, key, options))
    }

    pub fn stamp(&mut self, object: &Object, live: &Json, key: &Key, options: &SyncOptions) {
        self.stamps.insert(ObjectKey::of(object), stamp(object, live, key, options));
    }

    pub fn unstamp(&mut self, object: &Object) {
        self.stamps.remove(&ObjectKey::of(object));
    }

    pub fn masked(&self, object: &Object) -> BTreeSet<Pattern> {
        self.masks.get(&ObjectKey::of(object)).cloned().unwrap_or_default()
    }

    /// Takes on the masks that any resource has for the object, since it may have held it before.
    pub fn inherit(&mut self, object: &Object, records: &[Resource]) {
        let (name, details) = (ObjectKey::of(object), records.iter().map(|record| &record.memory.details));
        let watches = details.flat_map(|details| [&details["watch"], &details["tracked"]["watch"]]);
        let masks = watches.filter_map(|watch| Vec::<Pattern>::deserialize(watch["masks"].get(name.to_string())?).ok());
        masks.for_each(|fields| self.masks.entry(name.clone()).or_default().extend(fields));
    }

    /// A mask over every value is a last resort, and ends as soon as the fields can be told.
    pub fn mask(&mut self, object: &Object, mut fields: BTreeSet<Pattern>) {
        fields.extend(self.masked(object).into_iter().filter(|old| *old != Pattern::every_value()));
        self.masks.remove(&ObjectKey::of(object));
        self.masks.extend((!fields.is_empty()).then(|| (ObjectKey::of(object), fields)));
    }

    pub fn touched(&self, object: &Object) -> Vec<Pattern> {
        self.touched.get(&ObjectKey::of(object)).cloned().unwrap_or_default()
    }

    pub fn touch(&mut self, object: &Object, fields: Vec<Pattern>) {
        self.touched.remove(&ObjectKey::of(object));
        self.touched.extend((!fields.is_empty()).then(|| (ObjectKey::of(object), fields)));
    }

    /// Those that its workloads read.
    pub fn secrets(&self) -> impl Iterator<Item = Object> {
        self.readers.iter().flatten().map(Reader::source)
    }

    pub fn keep_only<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        let kept: BTreeSet<ObjectKey> = objects.into_iter().map(ObjectKey::of).collect();
        self.stamps.retain(|name, _| kept.contains(name));
        self.masks.retain(|name, _| kept.contains(name));
        self.touched.retain(|name, _| kept.contains(name));
    }
}

/// Changes whenever anything but the status does, or the rules for judging it.
fn stamp(object: &Object, live: &Json, key: &Key, options: &SyncOptions) -> String {
    let metadata = &live["metadata"];
    // Other built-in kinds have a generation that misses some of their fields.
    let counts_all = matches!(object::group(&object.api_version), "apps" | "batch" | "apiextensions.k8s.io")
        || !object::is_built_in(&object.api_version);
    let version = metadata.get("generation").filter(|_| counts_all).unwrap_or(&metadata["resourceVersion"]);
    let annotations =
        &diff::content(&json!({"metadata": {"annotations": metadata["annotations"]}}))["metadata"]["annotations"];
    let mut parts = json!([metadata["uid"], version, metadata["labels"], annotations, metadata["finalizers"], options]);
    parts.sort_all_objects();
    let mut digest = key.digest(&Value::from(parts.to_string()).into_secret());
    digest.truncate(STAMP_LENGTH);
    digest
}
