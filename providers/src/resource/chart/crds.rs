//! Plans the CRDs in a chart's `crds/` folders. Helm only creates such CRDs. egs also upgrades them, unless they belong
//! to someone else.

use std::collections::HashSet;

use egs_engine::provider::PlanRequest;
use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::members::MANAGER;
use super::tracked::{Crd, Tracked};
use crate::cluster::{Api, Waiter, get_metadata};
use crate::helm::{LatestRevision, Release};
use crate::object::diff::{Masks, Owners};
use crate::object::{self, CRDS_MANAGER_PREFIX, CrdInfo, Desired, GroupKind, Owner};
use crate::os::words::listed;
use crate::sync::{LastApplied, Method, Presence, SyncOptions, TAKE_OWNERSHIP, Target, WriteSet, drops_fields};

/// Returns the field manager under which egs writes a release's CRDs.
pub(super) fn manager(release: &Release) -> String {
    format!("{CRDS_MANAGER_PREFIX}{release}")
}

pub(super) fn are_upgraded(inputs: &Value) -> bool {
    inputs.get("crds").as_str() != Some("create")
}

/// Plans the contents of one release's `crds/` folders.
pub(super) struct CrdPlanner<'a> {
    pub api: &'a Api,
    pub request: &'a PlanRequest,
    pub options: &'a SyncOptions,
    pub release: &'a Release,
    /// Whether the release was installed outside this stack, and is being adopted.
    pub is_adopted: bool,
    /// Whether this run has already written the CRDs. If so, changes since then come from the chart's hooks, and are
    /// not drift.
    pub is_written: bool,
}

impl CrdPlanner<'_> {
    /// Returns the CRDs that must be compared with the live ones, and a note on those that are left to other owners.
    /// Records all the CRDs in `tracked`, which the state stores.
    pub async fn targets(
        &self,
        mut crds: Vec<Desired>,
        tracked: &mut Tracked,
    ) -> Result<(Vec<Target>, Option<String>), Diagnostic> {
        let CrdPlanner { api, request, options, release, .. } = *self;
        let mut seen = HashSet::new();
        crds.retain(|desired| seen.insert(desired.object.clone()));
        let live_objects =
            get_metadata(api, &Vec::from_iter(crds.iter().map(|desired| desired.object.clone()))).await?;
        let (manager, earlier) = (manager(release), std::mem::take(&mut tracked.crds));
        let (mut targets, mut foreign) = (Vec::new(), Vec::new());
        for (desired, live) in crds.into_iter().zip(live_objects) {
            let object = desired.object.clone();
            let digest = Some(hex::encode(&Sha256::digest(desired.body.to_string())[..16]));
            let before = earlier.iter().find(|crd| crd.object == object);
            let last_applied = match before {
                Some(crd) if crd.digest == digest => LastApplied::Same,
                Some(Crd { digest: Some(_), .. }) => LastApplied::Other { had_platform_items: false },
                _ => LastApplied::Nothing,
            };
            let is_compared = live.is_none() || are_upgraded(&request.config.inputs);
            let is_own = live
                .as_ref()
                .is_none_or(|live| before.map_or_else(|| self.may_belong_to_release(live, &manager), |crd| crd.is_own));
            tracked.crds.push(Crd { object: object.clone(), digest: digest.filter(|_| is_compared), is_own });
            let mut presence = if live.is_some() { Presence::Ours } else { Presence::Absent };
            if let Some(live) = &live {
                if self.is_written && matches!(last_applied, LastApplied::Same) {
                    tracked.drift.stamp(&object, live, &request.key, options);
                }
                let is_same = matches!(last_applied, LastApplied::Same)
                    && tracked.drift.is_unchanged(&object, live, &request.key, options);
                if is_same || !is_compared {
                    continue;
                }
                let is_from_egs = is_own && !is_from_helm(live);
                let newer = newer_bundle(live, &desired.body).filter(|_| !is_from_egs);
                let owner = match other_owner(api, live, release).await? {
                    Some(Owner::HelmInstall) if is_own || !self.has_extra_fields(&desired).await? => newer,
                    owner => newer.or(owner.map(|owner| owner.to_string())),
                };
                match owner {
                    Some(_) if options.takes_ownership => presence = Presence::Taken,
                    Some(owner) => {
                        tracked.drift.stamp(&object, live, &request.key, options);
                        foreign.push(format!("{} ({owner})", object.name));
                        continue;
                    }
                    None => {}
                }
            }
            tracked.drift.unstamp(&object);
            // Helm ignores unknown fields in these CRDs, and published CRDs do have some.
            let target = Target::new(desired, Method::Patch, &manager, Masks::default());
            targets.push(Target { presence, last_applied, is_strict: false, ..target });
        }
        Ok((targets, listed(&format!("CRDs that are left to their owners, unless you {TAKE_OWNERSHIP}"), foreign)))
    }

    /// Whether the live CRD may have been created for this release. Helm does not record which CRDs it created, so any
    /// CRD from Helm may belong to an adopted release.
    fn may_belong_to_release(&self, live: &Json, manager: &str) -> bool {
        Owners::of(live).is_only(manager) || (self.is_adopted && is_from_helm(live))
    }

    /// Whether the live CRD has fields that the chart's lacks. Another Helm release may have installed a later version,
    /// and may rely on those fields.
    async fn has_extra_fields(&self, ours: &Desired) -> Result<bool, Diagnostic> {
        let live = self.api.get(&ours.object).await.map_err(|error| error.on("read", &ours.object))?;
        Ok(drops_fields(&live.unwrap_or_default(), &ours.body))
    }
}

/// Whether Helm itself created the CRD. egs uses a different field manager.
pub(super) fn is_from_helm(live: &Json) -> bool {
    Owners::of(live).key("spec").includes(MANAGER)
}

/// Describes the owner of a live Gateway API CRD whose bundle version is later than the chart's. Whoever installed the
/// later version may rely on its fields.
fn newer_bundle(live: &Json, ours: &Json) -> Option<String> {
    let [theirs, ours] =
        [live, ours].map(|crd| crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"].as_str());
    let numbers = |version: &str| {
        Vec::from_iter(version.split(['v', '.', '-']).filter_map(|part| part.parse::<u64>().ok()).take(3))
    };
    (numbers(theirs?) > numbers(ours?)).then_some(format!("whoever has installed {}", theirs?))
}

/// Returns the CRD's owner, unless that is this release or a release that no longer exists. Two owners would overwrite
/// each other's version at every apply.
pub(super) async fn other_owner(api: &Api, live: &Json, ours: &Release) -> Result<Option<Owner>, Diagnostic> {
    Ok(match object::owner_of(live) {
        Some(Owner::CrdsOf(release)) if release == *ours || LatestRevision::read(api, &release).await?.is_none() => {
            None
        }
        owner => owner,
    })
}

/// Returns one object from `all` for each kind and API version that the cluster does not serve.
pub(super) async fn unserved<'a>(api: &Api, all: &'a [Desired]) -> Result<Vec<&'a Object>, Diagnostic> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    for Desired { object, .. } in all {
        if seen.insert((&object.api_version, &object.kind))
            && api.kind(&object.api_version, &object.kind).await?.is_none()
        {
            found.push(object);
        }
    }
    Ok(found)
}

/// Returns the API version and kind of everything that the CRDs in `write_set` define.
pub(super) fn kinds_defined_by(write_set: &WriteSet) -> Vec<(String, String)> {
    let kinds = |CrdInfo { group, kind, versions, .. }: &CrdInfo| {
        Vec::from_iter(versions.iter().map(|version| (format!("{group}/{version}"), kind.clone())))
    };
    write_set.definitions().flat_map(kinds).collect()
}

/// Waits until API discovery lists the kinds, since Helm cannot find them before that.
pub(super) async fn wait_until_served(
    api: &Api,
    kinds: Vec<(String, String)>,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    for (api_version, kind) in kinds {
        while api.kind(&api_version, &kind).await?.is_none() {
            let reason = format!("kind {} is not served yet", GroupKind::new(&api_version, &kind));
            if !waiter.keep_waiting(&reason) {
                return Err(waiter.timeout_error(&reason));
            }
            waiter.pause().await;
        }
    }
    Ok(())
}
