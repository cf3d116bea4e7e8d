//! Implements `restart_on_change`. A pod reads its environment once, so it sees a changed Secret only after a restart.
//!
//! Changes to Secrets in other resources are tracked through *facts*: strings from which the engine infers the order of
//! resources.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use egs_engine::provider::{DiffLine, Effect, EffectKind, FieldChange, ObjectChange, PlanRequest};
use egs_engine::{Action, Diagnostic, Key, Value};
use egs_state::{Object, Status};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::plan::SyncPlan;
use crate::cluster::{Api, Verb, Waiter, Write};
use crate::object::diff::has_rolling_updates;
use crate::object::{self, Desired, Fact, ObjectKey, each};

/// The annotation that `kubectl rollout restart` sets.
const ANNOTATION: &str = "kubectl.kubernetes.io/restartedAt";
const MANAGER: &str = "egs-restart";

/// A workload's use of one Secret in its namespace. The state record stores these.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SecretReader {
    workload: Object,
    secret: String,
    /// The keys that the workload reads. An empty set means all keys.
    keys: BTreeSet<String>,
    /// The keys without which the pods cannot start.
    required: BTreeSet<String>,
    /// Whether the pods can start without the Secret.
    is_optional: bool,
    /// Whether the Secret is read into environment variables. If not, it is only mounted, and the kubelet updates the
    /// files.
    in_env: bool,
    /// A digest of the data that the pods last received, or `None` while they could not start.
    digest: Option<String>,
}

impl SecretReader {
    pub(super) fn source(&self) -> Object {
        object::core("Secret", self.workload.namespace.as_deref(), &self.secret)
    }

    fn digest_of(&self, data: &Json, key: &Key) -> Option<String> {
        if (data.is_null() && !self.is_optional) || self.required.iter().any(|name| data[name].is_null()) {
            return None;
        }
        let read = match self.keys.is_empty() {
            true => data.clone(),
            false => self.keys.iter().map(|name| (name, data[name].clone())).collect(),
        };
        Some(key.digest(&Value::from(read).into_secret()))
    }

    fn affected_by(&self) -> Vec<Fact> {
        let names = if self.keys.is_empty() { vec![None] } else { self.keys.iter().map(Some).collect() };
        names
            .into_iter()
            .map(|name| Fact::SecretData { secret: ObjectKey::of(&self.source()), key: name.cloned() })
            .collect()
    }
}

/// Returns the facts that tell a Secret's readers about a change: one for each changed key, and one for the Secret as a
/// whole.
pub(super) fn changed_facts(secret: &Object, old: &Json, new: &Json) -> Vec<Fact> {
    let keys = [old, new].into_iter().filter_map(Json::as_object).flat_map(|data| data.keys());
    let changed = keys.filter(|key| old[*key] != new[*key]);
    changed
        .flat_map(|key| [Some(key.clone()), None])
        .map(|key| Fact::SecretData { secret: ObjectKey::of(secret), key })
        .collect()
}

/// The workload restarts that one resource's step performs.
#[derive(Default)]
pub(crate) struct Restarts {
    /// The readers, with digests of the data that their pods have now. The value is `None` without `restart_on_change`.
    pub readers: Option<Vec<SecretReader>>,
    /// The workloads whose Secrets will already have changed when the step begins.
    before_writes: Vec<Object>,
    /// The workloads whose Secrets the step itself changes.
    after_writes: Vec<Object>,
}

impl Restarts {
    pub fn readers<'a>(objects: impl IntoIterator<Item = &'a Desired>) -> Vec<SecretReader> {
        objects
            .into_iter()
            .filter(|desired| has_rolling_updates(&desired.object))
            .flat_map(|it| readers_in(&it.object, &it.body["spec"]["template"]["spec"]))
            .collect()
    }

    /// Adds the restarts that `readers` need to `sync_plan`. `earlier` are the readers from the state record.
    pub async fn plan(
        api: &Api,
        request: &PlanRequest,
        mut readers: Vec<SecretReader>,
        earlier: &[SecretReader],
        sync_plan: &mut SyncPlan,
    ) -> Result<Restarts, Diagnostic> {
        let (live_objects, key) = (read_secrets(api, &readers).await?, &request.key);
        let was_interrupted = request.prior.as_ref().is_some_and(|prior| prior.status == Status::Incomplete);
        let mut causes: BTreeMap<Object, (BTreeSet<String>, bool)> = BTreeMap::new();
        for reader in &mut readers {
            let is_same = |old: &&SecretReader| {
                (&old.workload, &old.secret, &old.keys) == (&reader.workload, &reader.secret, &reader.keys)
            };
            let last_digest = earlier.iter().find(is_same).and_then(|old| old.digest.clone());
            let live_digest = reader.digest_of(&live_objects[&reader.source()], key);
            let planned_digest = sync_plan.secrets.get(&reader.source()).and_then(|data| reader.digest_of(data, key));
            let differs = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
            let changes_in_step = differs(&live_digest, &planned_digest) || differs(&last_digest, &planned_digest);
            let changes_earlier =
                reader.affected_by().into_iter().any(|probe| request.changing_facts.contains(&probe.id()));
            let is_missed = differs(&last_digest, &live_digest) && (reader.in_env || was_interrupted);
            if changes_in_step || changes_earlier || is_missed {
                let (secrets, waits_for_step) = causes.entry(reader.workload.clone()).or_default();
                secrets.insert(reader.secret.clone());
                *waits_for_step |= changes_in_step;
                reader.digest = last_digest.or(live_digest);
            } else {
                reader.digest = live_digest.or(last_digest);
            }
            sync_plan.affected_by.extend(reader.affected_by());
        }
        let mut restarts = Restarts { readers: Some(readers), ..Restarts::default() };
        for (workload, (secrets, waits_for_step)) in causes {
            let exists = api.metadata(&workload).await.map_err(|error| error.on("read", &workload))?.is_some();
            if exists && add_restart_to_plan(&workload, secrets, sync_plan) {
                if waits_for_step { &mut restarts.after_writes } else { &mut restarts.before_writes }.push(workload);
            }
        }
        Ok(restarts)
    }

    pub fn is_empty(&self) -> bool {
        self.after_writes.is_empty() && self.before_writes.is_empty()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Object> {
        self.before_writes.iter().chain(&self.after_writes)
    }

    /// Restarts the workloads whose Secrets have already changed. Call this before waiting for readiness, because pods
    /// that fail on their old Secret would never become ready.
    pub async fn begin(&self, api: &Api, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        restart(api, &self.before_writes, waiter).await
    }

    /// Restarts the workloads whose Secrets the step has changed, and returns the readers with up-to-date digests. The
    /// caller then waits for [`Restarts::workloads`].
    pub async fn finish(
        &self,
        api: &Api,
        key: &Key,
        waiter: &Waiter<'_>,
    ) -> Result<Option<Vec<SecretReader>>, Diagnostic> {
        let Some(mut readers) = self.readers.clone() else { return Ok(None) };
        let live_objects = read_secrets(api, &readers).await?;
        restart(api, &self.after_writes, waiter).await?;
        readers.iter_mut().for_each(|reader| reader.digest = reader.digest_of(&live_objects[&reader.source()], key));
        Ok(Some(readers))
    }
}

/// Shows the restart in the plan. Returns false if no restart is needed, because the workload gets new pods anyway.
fn add_restart_to_plan(workload: &Object, secrets: BTreeSet<String>, sync_plan: &mut SyncPlan) -> bool {
    let detail = format!("to read the changed Secret {}", Vec::from_iter(secrets).join(", "));
    let is_restart = |effect: &&mut Effect| effect.kind == EffectKind::Restart && effect.object == *workload;
    if let Some(effect) = sync_plan.effects.iter_mut().find(is_restart) {
        effect.detail = format!("{detail}, and {}", effect.detail.replace("only because", "because"));
        return false;
    }
    let field = FieldChange {
        path: format!("spec.template.metadata.annotations[\"{ANNOTATION}\"]"),
        lines: vec![DiffLine::Added("(the time of the apply)".into())],
        changed_by: None,
        list: None,
    };
    match sync_plan.changes.iter_mut().find(|change| change.object == *workload) {
        Some(change) if matches!(change.action, Action::Create | Action::Replace) => return false,
        Some(change) => change.diff.push(field),
        None => sync_plan.changes.push(ObjectChange { diff: vec![field], ..object::change(Action::Update, workload) }),
    }
    sync_plan.effects.push(Effect::new(EffectKind::Restart, workload.clone(), detail));
    true
}

async fn restart(api: &Api, workloads: &[Object], waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    let now = k8s_openapi::jiff::Timestamp::now().to_string();
    let body = json!({"spec": {"template": {"metadata": {"annotations": {ANNOTATION: now}}}}});
    let write = Write { verb: Verb::Patch, manager: MANAGER, body, is_strict: false };
    for workload in workloads {
        waiter.retry("restart", workload, || api.write(workload, &write)).await?;
    }
    Ok(())
}

/// Returns the `data` of each Secret, or null for a Secret that does not exist.
async fn read_secrets(api: &Api, readers: &[SecretReader]) -> Result<HashMap<Object, Json>, Diagnostic> {
    let read = async |secret: Object| {
        let mut live = api.get(&secret).await.map_err(|error| error.on("read", &secret))?.unwrap_or_default();
        Ok::<_, Diagnostic>((secret, live["data"].take()))
    };
    let secrets: BTreeSet<Object> = readers.iter().map(SecretReader::source).collect();
    Ok(try_join_all(secrets.into_iter().map(read)).await?.into_iter().collect())
}

/// Returns the Secrets that a pod reads, each with whether it is optional.
pub(crate) fn secrets_read_by(pod: &Json) -> Vec<(Object, bool)> {
    readers_in(&object::named(pod), &pod["spec"]).iter().map(|reader| (reader.source(), reader.is_optional)).collect()
}

fn readers_in(workload: &Object, pod: &Json) -> Vec<SecretReader> {
    let mut readers: BTreeMap<&str, SecretReader> = BTreeMap::new();
    // Each entry holds a Secret reference, the field with the Secret's name, the keys that are read, and whether they
    // become environment variables.
    let mut uses: Vec<(&Json, &str, Vec<&Json>, bool)> = Vec::new();
    for container in each(&pod["containers"]).chain(each(&pod["initContainers"])) {
        let references = each(&container["env"]).map(|variable| &variable["valueFrom"]["secretKeyRef"]);
        uses.extend(references.map(|reference| (reference, "name", vec![&reference["key"]], true)));
        uses.extend(each(&container["envFrom"]).map(|source| (&source["secretRef"], "name", Vec::new(), true)));
    }
    for volume in each(&pod["volumes"]) {
        let projected = each(&volume["projected"]["sources"]).map(|source| (&source["secret"], "name"));
        for (source, name) in projected.chain([(&volume["secret"], "secretName")]) {
            uses.push((source, name, each(&source["items"]).map(|item| &item["key"]).collect(), false));
        }
    }
    for (reference, name, keys, in_env) in uses {
        let Some(name) = reference[name].as_str().filter(|name| object::is_path_segment(name)) else { continue };
        let keys: BTreeSet<String> = keys.into_iter().filter_map(Json::as_str).map(str::to_owned).collect();
        let first = || SecretReader {
            workload: workload.clone(),
            secret: name.to_owned(),
            keys: keys.clone(),
            required: BTreeSet::new(),
            is_optional: true,
            in_env,
            digest: None,
        };
        let reader = readers.entry(name).or_insert_with(first);
        reader.keys = if keys.is_empty() || reader.keys.is_empty() { BTreeSet::new() } else { &reader.keys | &keys };
        reader.in_env |= in_env;
        if reference["optional"] != true {
            reader.is_optional = false;
            reader.required.extend(keys);
        }
    }
    readers.into_values().collect()
}
