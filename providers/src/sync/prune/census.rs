//! What is in a namespace, and whether all of it may go.

use std::collections::HashSet;

use egs_engine::Diagnostic;
use egs_engine::provider::RemovalOptions;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::household::Household;
use super::{instances, volumes};
use crate::cluster::{Api, CALLS_AT_ONCE, Kind};
use crate::object::{self, fact, kind_fact};
use crate::words::some_of;

/// They mirror other objects, or mean nothing once their writer has gone.
const FLEETING: [&str; 5] =
    ["events.", "events.events.k8s.io", "endpoints.", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io"];
/// The cluster puts these in every namespace.
const FURNITURE: [(&str, &str); 4] = [
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "openshift-service-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
];

pub(super) struct Contents {
    /// Their metadata.
    pub objects: Vec<Json>,
    /// The kinds that could not be listed.
    pub unseen: Vec<String>,
    kinds: Vec<Kind>,
}

/// `ending` names the CRDs that go in this run.
pub(super) async fn contents(api: &Api, namespace: &str, ending: &HashSet<String>) -> Result<Contents, Diagnostic> {
    let mut kinds = api.all_kinds().await?;
    kinds.retain(|kind| kind.served.namespaced && !FLEETING.contains(&&*kind.definition()));
    let lists: Vec<_> = kinds.iter().map(|kind| list_within(api, kind, namespace, ending)).collect();
    let lists: Vec<_> = stream::iter(lists).buffered(CALLS_AT_ONCE).try_collect().await?;
    let mut contents = Contents { objects: Vec::new(), unseen: Vec::new(), kinds };
    for (kind, list) in contents.kinds.iter().zip(lists) {
        list.map_or_else(|_| contents.unseen.push(kind.kind.clone()), |objects| contents.objects.extend(objects));
    }
    Ok(contents)
}

async fn list_within(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    ending: &HashSet<String>,
) -> Result<Result<Vec<Json>, String>, Diagnostic> {
    // A plan lists all objects of such a kind in any case.
    if api.is_planning()
        && ending.contains(&kind.definition())
        && let Ok(mut objects) = instances::list(api, kind, None).await?
    {
        objects.retain(|live| live["metadata"]["namespace"] == namespace);
        return Ok(Ok(objects));
    }
    instances::list(api, kind, Some(namespace)).await
}

pub(super) struct Census<'a> {
    pub household: &'a Household,
    pub options: RemovalOptions,
    /// While planning, none. Afterwards, what the plan showed as deleted: the rest of the stack has gone by then.
    pub shown: Option<&'a [&'a Object]>,
}

pub(super) enum Verdict {
    /// Holds what goes with it and is on no other list.
    Goes(Vec<Object>),
    /// Holds why.
    Stays(String),
}

enum Stake {
    None,
    /// It goes, which the plan must show.
    Lost,
    Data,
    Kept,
    Foreign,
}

impl Census<'_> {
    pub async fn judge(&self, api: &Api, namespace: &Object) -> Result<Verdict, Diagnostic> {
        let Contents { objects, unseen, mut kinds } =
            contents(api, &namespace.name, &self.household.definitions).await?;
        kinds.retain(|kind| self.household.definitions.contains(&kind.definition()));
        let is_ours = |live: &&Json| self.household.has(live) || is_dependent(live);
        let sets = objects.iter().filter(|live| live["kind"] == "StatefulSet").filter(is_ours);
        let sets: Vec<String> = sets.map(|set| object::named(set).name).collect();
        let (mut lost, mut data, mut kept, mut foreign) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for live in objects.iter().filter(|live| !object::is_terminating(live)) {
            let loses_its_kind =
                kinds.iter().any(|kind| live["kind"] == *kind.kind && live["apiVersion"] == *kind.api_version);
            match self.stake(live, &sets, loses_its_kind) {
                Stake::None => continue,
                Stake::Foreign | Stake::Kept if self.options.sweep => &mut lost,
                Stake::Lost => &mut lost,
                Stake::Data => &mut data,
                Stake::Kept => &mut kept,
                Stake::Foreign => &mut foreign,
            }
            .push(object::named(live));
        }
        let names =
            |objects: Vec<Object>| some_of(objects.iter().map(|it| format!("{} {}", it.kind, it.name)).collect(), 5);
        let why = match () {
            () if !data.is_empty() => {
                return Ok(Verdict::Stays(format!("{namespace} stays, for its data: {}", names(data))));
            }
            () if !foreign.is_empty() => format!("for what is not this stack's: {}", names(foreign)),
            () if !kept.is_empty() => format!("for what is marked to be kept: {}", names(kept)),
            () if !unseen.is_empty() && !self.options.sweep => {
                format!("since egs cannot list its {}", some_of(unseen, 5))
            }
            () => return Ok(Verdict::Goes(lost)),
        };
        let way_out = if self.shown.is_none() { "; --sweep deletes it all the same" } else { "" };
        Ok(Verdict::Stays(format!("{namespace} stays, {why}{way_out}")))
    }

    /// `sets` are the StatefulSets that go with the namespace.
    fn stake(&self, live: &Json, sets: &[String], loses_its_kind: bool) -> Stake {
        let (household, object) = (self.household, object::named(live));
        let is_ending = household.ending.contains(&kind_fact(&object.api_version, &object.kind));
        let is_data = object::is_volume(&object) || household.retained.contains(&fact(&object));
        let is_claimed = household.claim_stems.iter().any(|stem| volumes::is_from(&object, stem));
        let is_of_a_set = is_dependent(live) || sets.iter().any(|set| volumes::may_be_of(&object, set));
        let is_made_by_us = is_of_a_set || live["metadata"]["annotations"]["helm.sh/hook"].is_string();
        match () {
            () if self.options.keep_data && (is_data || (is_ending && !is_dependent(live))) => Stake::Data,
            () if self.shown.is_some_and(|shown| shown.contains(&&object)) => Stake::None,
            () if object::is_kept(live) && !is_dependent(live) => Stake::Kept,
            () if household.has(live) || is_furniture(&object, live) || is_claimed => Stake::None,
            () if object::is_volume(&object) && is_made_by_us => Stake::Lost,
            () if is_dependent(live) || (loses_its_kind && self.shown.is_none()) => Stake::None,
            () => Stake::Foreign,
        }
    }
}

/// It shares its owner's fate.
fn is_dependent(live: &Json) -> bool {
    live["metadata"]["ownerReferences"][0].is_object()
}

fn is_furniture(object: &Object, live: &Json) -> bool {
    let annotations = &live["metadata"]["annotations"];
    // A hook is of no use without a release, whose own record would be here too.
    let is_leftover = annotations["helm.sh/hook"].is_string() && !object::is_kept(live) && !object::is_volume(object);
    FURNITURE.contains(&(&object.kind, &object.name))
        || annotations["kubernetes.io/service-account.name"].is_string()
        || is_leftover
}
