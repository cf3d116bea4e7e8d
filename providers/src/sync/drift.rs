//! What a resource's state record stores about its objects, so that drift detection is cheap and prints no secrets.
//!
//! A *stamp* is a digest of a live object's metadata from when the object was last in sync. While the stamp matches, a
//! plan need not read and diff the whole object.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::{Key, Value};
use egs_state::{Object, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::options::SyncOptions;
use super::restart::SecretReader;
use crate::object::diff::{self, Pattern};
use crate::object::{self, ObjectKey};

const STAMP_LENGTH: usize = 16;

/// The drift detection data of one resource, by object.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DriftState {
    /// The stamp of each object.
    stamps: BTreeMap<ObjectKey, String>,
    /// The fields that diffs must hide because they hold a secret or once did. A rollback can bring an old secret back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    masks: BTreeMap<ObjectKey, BTreeSet<Pattern>>,
    /// The fields that a release's own hooks have changed, which do not count as drift.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "touched")]
    hook_edits: BTreeMap<ObjectKey, Vec<Pattern>>,
    /// Which workloads read which Secrets. The list is stored only with `restart_on_change`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readers: Option<Vec<SecretReader>>,
}

impl DriftState {
    /// Whether the live object still matches its stamp. `live` holds at least the metadata, or is null if the object is
    /// absent.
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

    /// Copies the masked fields that any state record has for the object, since another resource may have owned the
    /// object before.
    pub fn inherit(&mut self, object: &Object, records: &[Resource]) {
        let (name, details) = (ObjectKey::of(object), records.iter().map(|record| &record.provider_data.details));
        let drift_states = details.flat_map(|details| [&details["watch"], &details["tracked"]["watch"]]);
        let masks = drift_states
            .filter_map(|drift_state| Vec::<Pattern>::deserialize(drift_state["masks"].get(name.to_string())?).ok());
        masks.for_each(|fields| self.masks.entry(name.clone()).or_default().extend(fields));
    }

    /// Adds to the object's masked fields. A stored mask over every value is only a fallback, and is dropped once the
    /// exact fields are known.
    pub fn mask(&mut self, object: &Object, mut fields: BTreeSet<Pattern>) {
        fields.extend(self.masked(object).into_iter().filter(|old| *old != Pattern::every_value()));
        self.masks.remove(&ObjectKey::of(object));
        self.masks.extend((!fields.is_empty()).then(|| (ObjectKey::of(object), fields)));
    }

    pub fn hook_edits(&self, object: &Object) -> Vec<Pattern> {
        self.hook_edits.get(&ObjectKey::of(object)).cloned().unwrap_or_default()
    }

    pub fn set_hook_edits(&mut self, object: &Object, fields: Vec<Pattern>) {
        self.hook_edits.remove(&ObjectKey::of(object));
        self.hook_edits.extend((!fields.is_empty()).then(|| (ObjectKey::of(object), fields)));
    }

    /// Returns the Secrets that the resource's workloads read.
    pub fn secrets(&self) -> impl Iterator<Item = Object> {
        self.readers.iter().flatten().map(SecretReader::source)
    }

    pub fn keep_only<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        let kept: BTreeSet<ObjectKey> = objects.into_iter().map(ObjectKey::of).collect();
        self.stamps.retain(|name, _| kept.contains(name));
        self.masks.retain(|name, _| kept.contains(name));
        self.hook_edits.retain(|name, _| kept.contains(name));
    }
}

/// Computes a stamp, which changes whenever the sync options or any part of the object except its status change.
fn stamp(object: &Object, live: &Json, key: &Key, options: &SyncOptions) -> String {
    let metadata = &live["metadata"];
    // In other built-in kinds, `generation` does not change with every field.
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
