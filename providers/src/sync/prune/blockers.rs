//! Finds the planned deletions that the API server would reject, or that would start and never finish.

use std::collections::{BTreeMap, HashMap};

use egs_engine::provider::{Blocker, ObjectChange};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::Object;
use futures::stream::{self, StreamExt};
use serde_json::Value as Json;

use super::{DeletePhase, Pruner};
use crate::cluster::{Api, CALLS_AT_ONCE, DeleteOptions, ErrorKind, Query, with_warnings};
use crate::object::{self, Metadata, each};
use crate::sync::object_plan::why_unchecked;

/// The inputs of the search for blockers.
pub(super) struct Blockers<'a> {
    pub api: &'a Api,
    pub pruner: &'a Pruner,
    /// The metadata of the live objects around the deletions, by UID.
    pub by_uid: &'a HashMap<&'a str, &'a Metadata>,
}

impl Blockers<'_> {
    /// Attaches each blocker to its change. Returns notes about the deletions that a dry run could not check.
    pub async fn find(&self, changes: &mut [ObjectChange]) -> Result<Vec<String>, Diagnostic> {
        let replaced = changes.iter().filter(|change| change.action == Action::Replace);
        let (replaced, mut pods) = (Vec::from_iter(replaced.map(|change| change.object.clone())), HashMap::new());
        for change in changes.iter_mut().filter(|change| change.is_destructive() && object::is_volume(&change.object)) {
            // Some volumes need no check. Deleting a namespace deletes its pods too, and a provisioner or a StatefulSet
            // that scales down waits until the volume is unused.
            let is_contained = |uid: &String| self.by_uid.get(&**uid).is_some_and(|it| object::holds_data(&it.object));
            if change.deleted_with.iter().any(is_contained) || (change.indirect && change.deleted_with.is_empty()) {
                continue;
            }
            let namespace = change.object.namespace.clone();
            if namespace.is_some() && !pods.contains_key(&namespace) {
                pods.insert(namespace.clone(), self.pods_in(&change.object).await?);
            }
            let mut found = match pods.get(&namespace) {
                Some(pods) => self.mounts(change, pods),
                None => Vec::from_iter(self.binding(&change.object).await?),
            };
            // Replacements run first in a step, so only another replacement can resolve their blockers.
            if change.action == Action::Replace {
                found.iter_mut().for_each(|blocker| blocker.resolved_by.retain(|user| replaced.contains(user)));
            }
            change.blockers.extend(found);
        }
        self.dry_run(changes).await
    }

    async fn pods_in(&self, claim: &Object) -> Result<Vec<Json>, Diagnostic> {
        match self.api.list(&Query { kind: "Pod".into(), name: None, ..Query::from(claim) }).await {
            Err(error) if error.kind() == ErrorKind::Forbidden => Ok(Vec::new()),
            listing => Ok(listing.map_err(|error| error.on("list", "Pod"))?.map(|it| it.items).unwrap_or_default()),
        }
    }

    /// Returns a blocker for each pod that mounts the PVC. A mounted PVC stays `Terminating` until its pods are gone,
    /// and would then be deleted at a time that nobody has approved.
    fn mounts(&self, change: &ObjectChange, pods: &[Json]) -> Vec<Blocker> {
        let claim = &change.object;
        let mounts = |pod: &&Json| {
            each(&pod["spec"]["volumes"]).any(|volume| volume["persistentVolumeClaim"]["claimName"] == *claim.name)
        };
        let blocker = |pod: &Json| {
            let pod = Metadata::of(pod);
            let message = format!("{claim} cannot be {}, since the pod {} mounts it", done(change), pod.object.name);
            let help = "undo the change, give the new claim another name, or first apply a change that stops its pods";
            let owners = self.with_owners(&pod);
            let resolved_by = owners.iter().map(|owner| owner.object.clone()).collect();
            // A Helm hook's pod is no blocker, since a hook is deleted before it runs again.
            (!owners.iter().any(|owner| owner.is_hook))
                .then(|| Blocker { resolved_by, ..Blocker::error(message, help) })
        };
        // A pod that is not scheduled yet does not keep the PVC from being deleted.
        let holds = |pod: &&Json| pod["spec"]["nodeName"].is_string() && !object::is_terminating(pod);
        pods.iter().filter(holds).filter(mounts).filter_map(blocker).collect()
    }

    /// Returns `live` and all its owners, direct or not.
    fn with_owners<'a>(&'a self, live: &'a Metadata) -> Vec<&'a Metadata> {
        let (mut found, mut queue) = (Vec::<&Metadata>::new(), vec![live]);
        while let Some(live) = queue.pop() {
            if found.iter().all(|other| other.uid != live.uid) {
                found.push(live);
                queue.extend(live.owner_refs.iter().filter_map(|owner| self.by_uid.get(&*owner.uid)));
            }
        }
        found
    }

    /// Returns a blocker if the PersistentVolume is bound. A bound volume stays `Terminating` until its PVC is deleted,
    /// and the deletion cannot be cancelled.
    async fn binding(&self, volume: &Object) -> Result<Option<Blocker>, Diagnostic> {
        let live = self.api.get(volume).await.map_err(|error| error.on("read", volume))?.unwrap_or_default();
        let reference = &live["spec"]["claimRef"];
        let Some(name) = reference["name"].as_str().filter(|_| live["status"]["phase"] == "Bound") else {
            return Ok(None);
        };
        let claim = object::core("PersistentVolumeClaim", reference["namespace"].as_str(), name);
        let message = format!("{volume} cannot be deleted or replaced, since it is bound to {claim}");
        let help = "undo the change, give the new volume another name, or first remove the claim";
        Ok(Some(Blocker { resolved_by: vec![claim], ..Blocker::error(message, help) }))
    }

    async fn dry_run(&self, changes: &mut [ObjectChange]) -> Result<Vec<String>, Diagnostic> {
        let is_sent = |change: &ObjectChange| change.is_destructive() && !change.indirect;
        // Other deletions in the plan may lift a rejection: an operator may require its objects to be deleted in order,
        // and the admission policy may itself be deleted.
        let admission_deletions =
            changes.iter().filter(|it| it.is_destructive() && DeletePhase::of(&it.object) <= DeletePhase::Webhook);
        let admission_deletions = Vec::from_iter(admission_deletions.map(|change| change.object.clone()));
        let dry_run = |change: &ObjectChange| {
            let (object, uid) = (change.object.clone(), change.uid.clone());
            with_warnings(async move {
                let options = DeleteOptions { uid: uid.as_deref(), is_dry_run: true, ..DeleteOptions::default() };
                self.api.delete_with(&object, options).await
            })
        };
        let dry_runs = Vec::from_iter(changes.iter().filter(|change| is_sent(change)).map(dry_run));
        let outcomes: Vec<_> = stream::iter(dry_runs).buffered(CALLS_AT_ONCE).collect().await;
        let mut unchecked: BTreeMap<_, usize> = BTreeMap::new();
        for (change, (outcome, warnings)) in changes.iter_mut().filter(|change| is_sent(change)).zip(outcomes) {
            let is_quoted = !warnings.is_empty() || outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Denied);
            let secrets = if is_quoted { self.possible_secrets(&change.object).await? } else { Value::NULL };
            for warning in warnings {
                let message = format!("deleting {}: {}", change.object, object::scrubbed(&warning, &secrets));
                change
                    .blockers
                    .push(Blocker { is_warning: true, ..Blocker::error(message, "the server allows it anyway") });
            }
            let (Err(error), object) = (outcome, &change.object) else { continue };
            if let Some(why) = why_unchecked(error.kind()) {
                *unchecked.entry(why).or_default() += 1;
                continue;
            }
            if error.kind().is_outage() || error.kind() == ErrorKind::Unauthorized {
                return Err(error.on("try the deletion of", object));
            }
            let Pruner { follows_other_work, tolerates_refusals, inventory, .. } = self.pruner;
            let may_pass = *follows_other_work
                || *tolerates_refusals
                || inventory.has_webhook_configs
                || object.namespace.as_ref().is_some_and(|namespace| inventory.operated.contains(namespace))
                || admission_deletions.iter().any(|other| other != object);
            let message = format!(
                "the server would refuse to delete {object}: {}",
                object::scrubbed(&error.to_string(), &secrets)
            );
            change.blockers.push(match may_pass {
                true => Blocker {
                    is_warning: true,
                    ..Blocker::error(message, "apply fails unless earlier steps resolve that")
                },
                false => Blocker::error(message, "satisfy that rule first, or keep the object"),
            });
        }
        let note = |(why, count)| format!("{count} of its deletions had no dry run: {why}");
        Ok(unchecked.into_iter().map(note).collect())
    }

    /// Returns every text in the object's content and annotations, as secrets. An admission rule may quote any of them,
    /// and the config that said which are secret may be gone.
    async fn possible_secrets(&self, object: &Object) -> Result<Value, Diagnostic> {
        let live =
            Value::from(self.api.get(object).await.map_err(|error| error.on("read", object))?.unwrap_or_default());
        let content = live.entries().filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(key));
        let all =
            Value::list(content.map(|(_, value)| value).chain([live.get("metadata").get("annotations")]).cloned());
        let is_name = |text: &str| text == object.name || Some(text) == object.namespace.as_deref();
        Ok(all.map_leaves(&|leaf| leaf.clone().secret_if(leaf.as_str().is_some_and(|text| !is_name(text)))))
    }
}

fn done(change: &ObjectChange) -> &'static str {
    if change.action == Action::Replace { "replaced" } else { "deleted" }
}
