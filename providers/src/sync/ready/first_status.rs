//! Gives a controller a short time to set the first status of a new custom resource. Without a status, the resource
//! would count as ready before its controller had seen it.

use std::collections::HashMap;
use std::time::Duration;

use egs_state::Object;
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::Api;
use crate::object::{self, Rules};

const GRACE: Duration = Duration::from_secs(2);

/// The grace period for first statuses during one wait.
pub(super) struct FirstStatus {
    began: Instant,
    /// Whether objects of a kind can have status conditions, by API version and kind.
    kinds: HashMap<(String, String), bool>,
}

impl FirstStatus {
    pub fn new() -> FirstStatus {
        FirstStatus { began: Instant::now(), kinds: HashMap::new() }
    }

    /// Whether `live` has no status yet and may be about to get one. `step` is the time since the current step of the
    /// apply began.
    pub async fn is_due(&mut self, api: &Api, live: &Json, rules: &Rules, step: Duration) -> bool {
        let is_new = object::created(live).is_some_and(|created| created >= api.transport.time_before(step));
        if self.began.elapsed() >= GRACE || !is_new || !rules.is_ready_by_default(live) {
            return false;
        }
        let Object { api_version, kind, .. } = object::named(live);
        let key = (api_version, kind);
        if !self.kinds.contains_key(&key) {
            // A kind whose CRD cannot be read is assumed to have no conditions.
            let definition = definition_of(api, &key.0, &key.1).await.unwrap_or_default();
            self.kinds.insert(key.clone(), object::may_get_conditions(&definition, &key.0));
        }
        self.kinds[&key]
    }
}

async fn definition_of(api: &Api, api_version: &str, kind: &str) -> Option<Json> {
    let name = format!("{}.{}", api.kind(api_version, kind).await.ok()??.plural, object::group(api_version));
    let definition = object::core("CustomResourceDefinition", None, &name);
    api.get(&Object { api_version: "apiextensions.k8s.io/v1".into(), ..definition }).await.ok()?
}
