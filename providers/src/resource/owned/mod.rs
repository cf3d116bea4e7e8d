//! Plans a set of objects that a resource owns, as `manifest` and `pull_secret` do. The objects are written with
//! server-side apply, and are pruned when they are removed from the set.
//!
//! A *state record* is the resource's entry in the state. A *stamp* is a digest of a live object's metadata from when
//! it was last in sync. A *fact* is a string that one resource provides and another requires, from which the engine
//! infers the order.

mod removal;
mod steps;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use egs_engine::provider::{Failure, ObjectChange, PlanRequest, PlanResponse, PlannedChange};
use egs_engine::{Action, Diagnostic, Reason, Value};
use egs_state::{Object, ProviderData, Resource, Status};
use futures::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub(super) use self::removal::{indirect_objects, plan_removal};
use self::steps::Write;
use super::chart::kept_note;
use super::input::{with_other_placeholders, with_placeholders};
use super::{details, namespace, planned_change, reasons};
use crate::cluster::{Api, CALLS_AT_ONCE, get_metadata, rescope};
use crate::object::diff::{Masks, differing, secret_texts, with_dummy_secrets};
use crate::object::{self, CrdInfo, Desired, Fact, ObjectKey, Owner};
use crate::resource::ClusterContext;
use crate::resource::prefetch::{Prefetch, Read};
use crate::sync::prune::{RemoveFirst, pvc_prefixes};
use crate::sync::{
    Deletions, DriftState, LastApplied, Method, Presence, Restarts, SyncOptions, Target, adopt, plan_sync,
};

/// The desired objects of one resource.
pub(super) struct OwnedSet {
    pub members: Vec<Member>,
    pub wait: bool,
    pub removal_settings: RemovalSettings,
}

/// What removing the set involves, besides deleting its objects.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RemovalSettings {
    /// The namespaces that an operator creates for the objects, and deletes along with them.
    pub operated: Vec<String>,
    /// The kinds of object in those namespaces to remove before the set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first: Vec<RemoveFirst>,
    /// The finalizers that an operator on another cluster removes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remote_finalizers: Vec<String>,
}

/// One object of the set. `marked` is the same body, with its secret and unknown values marked as such.
pub(super) struct Member {
    pub desired: Desired,
    pub marked: Value,
}

impl Member {
    /// Returns the body with everything that looks like a password marked as secret. A saved plan may have no key for
    /// its digests, and must then omit even a password that the config gives in plain text.
    pub fn with_passwords_marked(&self) -> Value {
        let object = &self.desired.object;
        egs_engine::mark_secrets(&self.marked).secret_if(object::is_secret(&object.api_version, &object.kind))
    }

    pub fn masks(&self, texts: &Arc<Vec<String>>) -> Masks {
        let (body, marked) = (&self.desired.body, &self.marked);
        let unlike = |other: Json| differing(body, &other);
        Masks {
            secret: if marked.has_secret() {
                unlike(with_placeholders(&with_dummy_secrets(marked)))
            } else {
                BTreeSet::new()
            },
            unknown: if marked.is_known() { BTreeSet::new() } else { unlike(with_other_placeholders(marked)) },
            texts: texts.clone(),
            ..Masks::default()
        }
    }
}

/// What the state record stores about the set.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    /// What egs last wrote for each object.
    written: BTreeMap<ObjectKey, Written>,
    #[serde(flatten)]
    removal_settings: RemovalSettings,
    #[serde(default, rename = "watch")]
    drift: DriftState,
    /// The name prefixes of the PVCs that the set's StatefulSets create.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "claim_stems")]
    pvc_prefixes: Vec<Object>,
}

/// The digest of the body that egs last wrote for an object, and the object's UID.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Written {
    /// Whether the body has list items that a managed platform might also append.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_platform_items: bool,
    digest: String,
    /// `None` until a write is known to have succeeded.
    uid: Option<String>,
    /// Whether the object is a namespace that egs did not create, and so never deletes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stays: bool,
}

impl Details {
    /// Whether the live object is the one that egs wrote. The name alone does not prove that: the write may never have
    /// happened, or someone may have recreated the object.
    fn owns(&self, object: &Object, live: &Json, stack: &str) -> bool {
        let Some(written) = self.written.get(&ObjectKey::of(object)) else { return false };
        let is_taken = matches!(object::owner_of(live), Some(Owner::Stack(_) | Owner::Release(_)));
        object::is_applied_by(live, stack) || (written.uid.is_some() && written.uid == object::uid(live) && !is_taken)
    }

    /// Returns the live versions of the `objects` that exist and that egs may delete.
    async fn owned(&self, cluster: &ClusterContext, objects: &[Object]) -> Result<Vec<Desired>, Diagnostic> {
        let live_objects = objects.iter().zip(read_all(cluster.api()?, objects).await?);
        let existing = live_objects.filter_map(|(object, live)| Some(Desired { object: object.clone(), body: live? }));
        let stays = |object: &Object| self.written.get(&ObjectKey::of(object)).is_some_and(|written| written.stays);
        Ok(existing
            .filter(|live| self.owns(&live.object, &live.body, &cluster.stack) && !stays(&live.object))
            .collect())
    }
}

pub(super) fn prefetch(prior: Option<&Resource>, prefetch: &mut Prefetch) {
    prefetch.metadata_of.extend(prior.iter().flat_map(|prior| &prior.provider_data.objects).cloned());
    prefetch.reads.extend(details::<Details>(prior).unwrap_or_default().drift.secrets().map(Read::FullObject));
}

/// Plans the set. `outputs` computes the resource's outputs from the objects, after their namespaces have been
/// corrected for cluster-scoped kinds.
pub(super) async fn plan(
    cluster: &ClusterContext,
    request: &PlanRequest,
    set: OwnedSet,
    outputs: impl Fn(&[Object]) -> Value,
) -> Result<PlanResponse, Failure> {
    let (api, prior, OwnedSet { mut members, wait, removal_settings }) = (cluster.api()?, request.prior.as_ref(), set);
    let operated = &removal_settings.operated;
    let definitions: Vec<_> = members.iter().filter_map(|member| CrdInfo::of(&member.desired)).collect();
    rescope(api, &definitions, members.iter_mut().map(|member| &mut member.desired.object).collect()).await?;
    let objects: Vec<Object> = members.iter().map(|member| member.desired.object.clone()).collect();
    let (recorded, earlier) = recorded(api, prior).await?;
    let wanted: HashSet<ObjectKey> = objects.iter().map(ObjectKey::of).collect();
    let dropped: Vec<Object> = recorded.into_iter().filter(|object| !wanted.contains(&ObjectKey::of(object))).collect();

    let (options, key) = (SyncOptions::for_request(request, cluster.run.extensions)?, &request.key);
    let is_settled = prior.is_some_and(|prior| prior.status == Status::Applied);
    let texts = Arc::new(secret_texts(&request.config.inputs));
    let (mut targets, mut written, mut drift) = (Vec::new(), BTreeMap::new(), earlier.drift.clone());
    for (member, live) in members.iter().zip(get_metadata(api, &objects).await?) {
        let Member { desired, marked } = member;
        let (object, before) = (&desired.object, earlier.written.get(&ObjectKey::of(&desired.object)));
        let digest = key.digest(&marked.clone().into_secret());
        let last_applied = match before {
            Some(before) if is_settled && marked.is_known() && before.digest == digest => LastApplied::Same,
            Some(&Written { uid: Some(_), has_platform_items, .. }) => {
                LastApplied::Other { had_platform_items: has_platform_items }
            }
            _ => LastApplied::Nothing,
        };
        let stays = live.as_ref().filter(|_| object::is_namespace(object)).is_some_and(|live| match before {
            Some(before) if earlier.owns(object, live, &cluster.stack) => before.stays,
            _ => !namespace::was_created_by(live, &cluster.stack) && !is_handed_over(object, request),
        });
        let has_platform_items = object::has_platform_items(&desired.body);
        written.insert(
            ObjectKey::of(object),
            Written { digest, uid: before.and_then(|before| before.uid.clone()), stays, has_platform_items },
        );
        let presence = match &live {
            None => Presence::Absent,
            Some(live) if options.takes_ownership && object::owner_of(live).is_some_and(|owner| owner.reconciles()) => {
                Presence::Taken
            }
            Some(live) if !earlier.owns(object, live, &cluster.stack) => {
                adopt(api, &cluster.stack, object, object::owner_of(live), &options).await??
            }
            Some(live)
                if matches!(last_applied, LastApplied::Same) && drift.is_unchanged(object, live, key, &options) =>
            {
                continue;
            }
            Some(_) => Presence::Ours,
        };
        let mut masks = member.masks(&texts);
        drift.unstamp(object);
        drift.inherit(object, &request.records);
        drift.mask(object, masks.secret.clone());
        masks.secret = drift.masked(object);
        targets.push(Target {
            presence,
            last_applied,
            ..Target::new(desired.clone(), Method::Apply, &api.field_manager, masks)
        });
    }
    let (kept, deleted): (Vec<_>, Vec<_>) =
        earlier.owned(cluster, &dropped).await?.into_iter().partition(|it| object::is_kept(&it.body));
    let mut sync_plan =
        plan_sync(api, request, &options, targets, deletions(&deleted, &earlier.removal_settings, &removal_settings))
            .await?;
    sync_plan.in_sync.iter().for_each(|(object, live)| drift.stamp(object, live, key, &options));
    sync_plan.notes.extend(kept_note(&kept));
    // egs cannot tell for which object the operator created the namespaces, so deleting or replacing any of them counts
    // as data loss.
    let is_operated = !operated.is_empty() || !earlier.removal_settings.operated.is_empty();
    sync_plan.changes.iter_mut().filter(|change| !change.indirect).for_each(|change| change.holds_data |= is_operated);

    let known = members.iter().all(|member| member.marked.is_known());
    // The digest covers only the bodies, since whether an object is namespaced may be a guess until its CRD exists.
    let digest = key.digest(&json!(written.values().map(|entry| &entry.digest).collect::<BTreeSet<_>>()).into());
    let mut reasons = reasons(prior, known.then_some(&digest));
    reasons.extend(sync_plan.has_drift().then_some(Reason::Drift));
    match sync_plan.changes.is_empty() {
        true => reasons.retain(|reason| *reason != Reason::Config),
        false => reasons.extend(reasons.is_empty().then_some(Reason::Config)),
    }
    let mut restarts = Restarts::default();
    if options.restarts {
        let readers = Restarts::readers(members.iter().map(|member| &member.desired));
        restarts =
            Restarts::plan(api, request, readers, drift.readers.as_deref().unwrap_or_default(), &mut sync_plan).await?;
        reasons.extend((reasons.is_empty() && !restarts.is_empty()).then_some(Reason::Secret));
    }
    drift.readers.clone_from(&restarts.readers);
    drift.keep_only(&objects);

    let mut facts = object::facts(members.iter().map(|member| &member.desired), &[]);
    facts.provides.extend(
        objects.iter().map(Fact::handover).map(Fact::id).chain(operated.iter().map(|name| Fact::namespace(name).id())),
    );
    facts.owns = object::ownership(&objects);
    let pvc_prefixes = pvc_prefixes(members.iter().map(|member| &member.desired));
    let details = Details { written, removal_settings, drift, pvc_prefixes };
    let provider_data = ProviderData { digest, objects: objects.clone(), details: json!(details) };
    let mut response = PlanResponse { facts, ..PlanResponse::new(outputs(&objects), Some(provider_data.clone())) };
    if reasons.is_empty() {
        return Ok(sync_plan.report(response));
    }
    let is_adopted =
        !sync_plan.changes.is_empty() && sync_plan.changes.iter().all(|change| change.action == Action::Adopt);
    let (action, reasons) = match prior {
        None if is_adopted => (Action::Adopt, vec![Reason::Exists]),
        None => (Action::Create, reasons),
        Some(_) => (Action::Update, reasons),
    };
    // Until the step has finished, the state record must still list the objects that it will delete.
    let both =
        Details { written: earlier.written.into_iter().chain(details.written.clone()).collect(), ..details.clone() };
    response.provider_data = Some(ProviderData {
        digest: provider_data.digest.clone(),
        objects: [objects, dropped].concat(),
        details: json!(both),
    });
    let write_set = std::mem::take(&mut sync_plan.write_set);
    let awaited = match (wait, is_settled) {
        (false, _) => Vec::new(),
        (true, true) => {
            let changed = write_set.objects().chain(restarts.workloads());
            BTreeSet::from_iter(changed).into_iter().cloned().collect()
        }
        (true, false) => provider_data.objects.clone(),
    };
    let follows_a_failure = prior.is_some() && !is_settled;
    let stuck_pods = if follows_a_failure { sync_plan.plan_stuck_pods(api, &awaited).await } else { Vec::new() };
    let (api, outputs, request) = (api.clone(), response.outputs.clone(), request.clone());
    let write =
        Write { api, request, options, write_set, restarts, awaited, stuck_pods, outputs, provider_data, details };
    let effective_inputs =
        Some(Value::map([("objects", Value::list(members.iter().map(Member::with_passwords_marked)))]));
    response.change =
        Some(PlannedChange { deferred: !known, effective_inputs, ..planned_change(action, reasons, write) });
    Ok(sync_plan.report(response))
}

/// Returns a state record's objects and details, with their namespaces corrected. An incomplete record may have guessed
/// whether a kind is namespaced before its CRD existed.
async fn recorded(api: &Api, record: Option<&Resource>) -> Result<(Vec<Object>, Details), Failure> {
    let (guessed, mut details) =
        (record.map_or(&[][..], |record| &record.provider_data.objects), details::<Details>(record)?);
    let mut objects = guessed.to_vec();
    rescope(api, &[], objects.iter_mut().collect()).await?;
    for (guessed, settled) in guessed.iter().zip(&objects).filter(|(guessed, settled)| guessed != settled) {
        let entry = details.written.remove(&ObjectKey::of(guessed));
        details.written.extend(entry.map(|entry| (ObjectKey::of(settled), entry)));
    }
    Ok((objects, details))
}

/// Whether another resource of this stack created the object.
fn is_handed_over(object: &Object, request: &PlanRequest) -> bool {
    let key = ObjectKey::of(object).to_string();
    // Only this object's entry is parsed, because a state record may have thousands.
    let entries = request.records.iter().filter_map(|record| record.provider_data.details["written"].get(&key));
    entries.filter_map(|entry| Written::deserialize(entry).ok()).any(|written| written.uid.is_some() && !written.stays)
}

/// Returns the deletions of the pruned objects and of the operator's namespaces. An operator deletes such a namespace
/// along with the object that it was created for, even if that object is only being replaced.
fn deletions(deleted: &[Desired], before: &RemovalSettings, after: &RemovalSettings) -> Deletions {
    let mut deletions = Deletions { objects: deleted.iter().map(deletion_of).collect(), ..Deletions::default() };
    for name in &before.operated {
        let (namespace, note) = (object::core("Namespace", None, name), Some("its operator deletes it".into()));
        let deletion = ObjectChange { indirect: true, note, ..object::change(Action::Delete, &namespace) };
        match deleted.first().filter(|_| !after.operated.contains(name)) {
            Some(first) => deletions
                .objects
                .push(ObjectChange { unless_provided: Some(Fact::handover(&first.object).id()), ..deletion }),
            None => deletions.with_replacement.push(deletion),
        }
    }
    deletions
}

/// Reads the metadata of each object. A CRD is read in full, since its body says which kind it defines.
async fn read_all(api: &Api, objects: &[Object]) -> Result<Vec<Option<Json>>, Diagnostic> {
    let read = |object| async move {
        let live = if object::is_crd(object) { api.get(object).await } else { api.metadata(object).await };
        live.map_err(|error| error.on("read", object))
    };
    stream::iter(objects.iter().map(read).collect::<Vec<_>>()).buffered(CALLS_AT_ONCE).try_collect().await
}

pub(super) fn deletion_of(live: &Desired) -> ObjectChange {
    ObjectChange { unless_provided: Some(Fact::handover(&live.object).id()), ..object::deletion(live) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::sample;

    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        let (record, _) = sample::record("project/object");
        let Details { written, removal_settings, .. } = details(Some(&record)).unwrap();
        assert!(written[&ObjectKey::of(&record.provider_data.objects[0])].uid.is_some());
        assert!(matches!(&removal_settings.operated[..], [namespace] if namespace.ends_with("-demo")));
        sample::assert_drift_fixture_round_trips::<Details>("extras");
    }
}
