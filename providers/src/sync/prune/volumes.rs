//! The claims that StatefulSets make, which no release lists and nothing deletes.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::{Value as Json, json};

use crate::cluster::{Api, Patience, Query, Verb, Write};
use crate::object::{self, Desired, each};

pub(super) const CLAIM: &str = "PersistentVolumeClaim";
pub(super) const SET: &str = "StatefulSet";

/// Each is named as a StatefulSet's claims are, less the pod's number.
pub(crate) fn claim_stems<'a>(objects: impl IntoIterator<Item = &'a Desired>) -> Vec<Object> {
    let mut stems = Vec::new();
    for Desired { object: set, body } in objects.into_iter().filter(|desired| desired.object.kind == SET) {
        let templates = each(&body["spec"]["volumeClaimTemplates"]).filter_map(|it| it["metadata"]["name"].as_str());
        stems.extend(
            templates.map(|name| object::core(CLAIM, set.namespace.as_deref(), &format!("{name}-{}", set.name))),
        );
    }
    stems
}

fn stem(claim: &Object) -> Option<&str> {
    let (stem, number) = claim.name.rsplit_once('-').filter(|_| claim.kind == CLAIM)?;
    number.parse::<u32>().is_ok().then_some(stem)
}

pub(super) fn is_from(claim: &Object, wanted: &Object) -> bool {
    claim.namespace == wanted.namespace && stem(claim) == Some(&wanted.name)
}

pub(super) fn may_be_of(claim: &Object, set: &str) -> bool {
    stem(claim).and_then(|stem| stem.strip_suffix(set)).is_some_and(|template| template.ends_with('-'))
}

/// The metadata of the claims or StatefulSets in the namespaces of these objects.
pub(super) async fn beside<'a>(
    api: &Api,
    kind: &str,
    objects: impl Iterator<Item = &'a Object>,
) -> Result<Vec<Json>, Diagnostic> {
    let (api_version, mut found) = (if kind == SET { "apps/v1" } else { "v1" }, Vec::new());
    for namespace in BTreeSet::from_iter(objects.filter_map(|object| object.namespace.clone())) {
        let query = Query {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: Some(namespace),
            name: None,
            labels: None,
        };
        found.extend(api.list_metadata(&query).await.map_err(|error| error.on("list", kind))?);
    }
    Ok(found)
}

fn owner_among<'a>(live: &Json, owners: &[&'a Object]) -> Option<&'a Object> {
    let owns = |owner: &&Object| {
        let is_near = owner.namespace.is_none() || owner.namespace.as_deref() == live["metadata"]["namespace"].as_str();
        is_near
            && each(&live["metadata"]["ownerReferences"])
                .any(|it| it["kind"] == *owner.kind && it["name"] == *owner.name)
    };
    owners.iter().copied().find(owns)
}

/// Keeps Kubernetes from deleting claims along with their owners, which are among `doomed`.
pub(super) async fn detach(api: &Api, doomed: &[&Object], patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let patch = |body| Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    let retain = patch(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}));
    let disown = patch(json!({"metadata": {"ownerReferences": null}}));
    let sets = beside(api, SET, doomed.iter().copied()).await?;
    let sets: Vec<Object> = sets.iter().filter(|set| owner_among(set, doomed).is_some()).map(object::named).collect();
    let owners: Vec<&Object> = doomed.iter().copied().chain(&sets).collect();
    for live in beside(api, CLAIM, doomed.iter().copied()).await? {
        let (Some(owner), claim) = (owner_among(&live, &owners), object::named(&live)) else { continue };
        // Or its controller would tie the claim to it again.
        if owner.kind == SET {
            patience.retry("keep the volumes of", owner, || api.write(owner, &retain)).await?;
        }
        patience.retry("keep", &claim, || api.write(&claim, &disown)).await?;
    }
    Ok(())
}
