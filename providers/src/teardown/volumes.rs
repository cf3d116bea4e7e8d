//! The claims that StatefulSets make, which no release lists and nothing deletes.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::{Value as Json, json};

use crate::cluster::{Api, Patience, Query, Verb, Write};
use crate::object::{self, Desired, each};

const CLAIM: &str = "PersistentVolumeClaim";

/// Each is named as a StatefulSet's claims are, less the pod's number.
pub(crate) fn claim_stems<'a>(objects: impl IntoIterator<Item = &'a Desired>) -> Vec<Object> {
    let mut stems = Vec::new();
    for Desired { object: set, body } in objects.into_iter().filter(|desired| desired.object.kind == "StatefulSet") {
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

/// The metadata of the claims in the namespaces of these objects.
pub(super) async fn beside<'a>(api: &Api, objects: impl Iterator<Item = &'a Object>) -> Result<Vec<Json>, Diagnostic> {
    let mut claims = Vec::new();
    for namespace in BTreeSet::from_iter(objects.filter_map(|object| object.namespace.as_deref())) {
        let query = Query { name: None, ..Query::from(&object::core(CLAIM, Some(namespace), "")) };
        claims.extend(api.list_metadata(&query).await.map_err(|error| error.on("list", CLAIM))?);
    }
    Ok(claims)
}

/// Keeps Kubernetes from deleting claims along with their owners, which are among `doomed`.
pub(super) async fn detach(api: &Api, doomed: &[&Object], patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let patch = |body| Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    let retain = patch(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}));
    let disown = patch(json!({"metadata": {"ownerReferences": null}}));
    let mut owned = Vec::new();
    for live in beside(api, doomed.iter().copied()).await? {
        let claim = object::named(&live);
        let owns = |owner: &Object| {
            owner.namespace == claim.namespace
                && each(&live["metadata"]["ownerReferences"])
                    .any(|it| it["kind"] == *owner.kind && it["name"] == *owner.name)
        };
        if let Some(owner) = doomed.iter().find(|owner| owns(owner)) {
            owned.push((*owner, claim));
        }
    }
    for (owner, claim) in owned {
        // Or its controller would tie the claim to it again.
        if owner.kind == "StatefulSet" {
            patience.retry("keep the volumes of", owner, || api.write(owner, &retain)).await?;
        }
        patience.retry("keep", &claim, || api.write(&claim, &disown)).await?;
    }
    Ok(())
}
