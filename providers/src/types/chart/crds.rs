//! A chart's `crds/` folders, which Helm only ever creates. egs also upgrades them, unless they are someone else's.

use std::collections::HashSet;

use egs_engine::provider::Request;
use egs_engine::{Diagnostic, Value};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::members::MANAGER;
use super::tracked::{Crd, Tracked};
use crate::cluster::{Api, Patience, applying_stacks};
use crate::diff::{Masks, Owners};
use crate::helm::{Head, Release};
use crate::object::{self, Definition, Desired};
use crate::sync::{Care, History, Method, Presence, Target, Work, glance};
use crate::words::listed;

const MANAGER_PREFIX: &str = "egs-crds/";

pub(super) fn manager(release: &Release) -> String {
    format!("{MANAGER_PREFIX}{release}")
}

pub(super) fn are_upgraded(inputs: &Value) -> bool {
    inputs.get("crds").as_str() != Some("create")
}

pub(super) struct Folder<'a> {
    pub api: &'a Api,
    pub request: &'a Request,
    pub care: &'a Care,
    pub release: &'a Release,
    /// When the release was first installed, if it is being adopted.
    pub installed: Option<Timestamp>,
    /// This run has written them, and what its hooks have made of them since is the chart's own doing.
    pub is_written: bool,
}

impl Folder<'_> {
    /// The CRDs that need a closer look, and a note on those that are left alone. `tracked` takes all of them.
    pub async fn targets(
        &self,
        mut crds: Vec<Desired>,
        tracked: &mut Tracked,
    ) -> Result<(Vec<Target>, Option<String>), Diagnostic> {
        let Folder { api, request, care, release, .. } = *self;
        let mut seen = HashSet::new();
        crds.retain(|desired| seen.insert(desired.object.clone()));
        let lives = glance(api, &Vec::from_iter(crds.iter().map(|desired| desired.object.clone()))).await?;
        let (manager, earlier) = (manager(release), std::mem::take(&mut tracked.crds));
        let (mut targets, mut foreign) = (Vec::new(), Vec::new());
        for (desired, live) in crds.into_iter().zip(lives) {
            let object = desired.object.clone();
            let digest = Some(hex::encode(&Sha256::digest(desired.body.to_string())[..16]));
            let before = earlier.iter().find(|crd| crd.object == object);
            let history = match before {
                Some(crd) if crd.digest == digest => History::Same,
                Some(Crd { digest: Some(_), .. }) => History::Other,
                _ => History::Nothing,
            };
            let is_compared = live.is_none() || are_upgraded(&request.draft.inputs);
            let is_own = live
                .as_ref()
                .is_none_or(|live| before.map_or_else(|| self.came_with_it(live, &manager), |crd| crd.is_own));
            tracked.crds.push(Crd { object: object.clone(), digest: digest.filter(|_| is_compared), is_own });
            if let Some(live) = &live {
                if self.is_written && matches!(history, History::Same) {
                    tracked.watch.stamp(&object, live, &request.key, care);
                }
                let is_same =
                    matches!(history, History::Same) && tracked.watch.is_unmoved(&object, live, &request.key, care);
                if is_same || !is_compared {
                    continue;
                }
                let newer = if is_own { None } else { newer_bundle(live, &desired.body) };
                if let Some(owner) = other_owner(api, live, &manager).await?.or(newer) {
                    tracked.watch.stamp(&object, live, &request.key, care);
                    foreign.push(format!("{} ({owner})", object.name));
                    continue;
                }
            }
            tracked.watch.unstamp(&object);
            let presence = if live.is_some() { Presence::Ours } else { Presence::Absent };
            // Helm passes over unknown fields here, and published CRDs have them.
            let target = Target::new(desired, Method::Patch, &manager, Masks::default());
            targets.push(Target { presence, history, is_strict: false, ..target });
        }
        Ok((targets, listed("CRDs that are left to their owners", foreign)))
    }

    /// Helm keeps no list of the CRDs that it has created, but it does so just before it notes the time of an install.
    fn came_with_it(&self, live: &Json, manager: &str) -> bool {
        let (owners, lead) = (Owners::of(live), self.installed.zip(object::created(live)));
        let is_timely =
            lead.is_some_and(|(installed, created)| (-2..=120).contains(&installed.duration_since(created).as_secs()));
        owners.is_only(manager) || (is_timely && (owners.includes(MANAGER) || owners.includes(manager)))
    }
}

/// The Gateway API marks its CRDs with their release. Whoever has put in a later one relies on its fields.
fn newer_bundle(live: &Json, ours: &Json) -> Option<String> {
    let [theirs, ours] =
        [live, ours].map(|crd| crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"].as_str());
    let numbers = |version: &str| {
        Vec::from_iter(version.split(['v', '.', '-']).filter_map(|part| part.parse::<u64>().ok()).take(3))
    };
    (numbers(theirs?) > numbers(ours?)).then_some(format!("whoever has installed {}", theirs?))
}

/// Two owners would undo each other's version at every apply.
pub(super) async fn other_owner(api: &Api, live: &Json, ours: &str) -> Result<Option<String>, Diagnostic> {
    let (metadata, owners) = (&live["metadata"], Owners::of(live));
    if let Some(release) = metadata["annotations"]["meta.helm.sh/release-name"].as_str() {
        return Ok(Some(format!("the release {release}")));
    }
    if let Some(stack) = applying_stacks(live).next() {
        return Ok(Some(format!("a manifest of the stack {stack}")));
    }
    if ["addonmanager.kubernetes.io/mode", "olm.managed"].iter().any(|label| metadata["labels"][label].is_string()) {
        return Ok(Some("the cluster".into()));
    }
    let contenders = if owners.includes(ours) { owners.key("spec").key("versions") } else { owners };
    let others = contenders.managers().filter(|manager| manager.name != ours);
    let others: Vec<_> =
        others.filter_map(|manager| manager.name.strip_prefix(MANAGER_PREFIX)?.split_once('/')).collect();
    for (namespace, name) in others {
        let release = Release { name: name.to_owned(), namespace: namespace.to_owned() };
        if Head::read(api, &release).await?.is_some() {
            return Ok(Some(format!("the release {name}")));
        }
    }
    Ok(None)
}

/// Until discovery has the kinds, Helm would not find them.
pub(super) async fn wait_until_served(api: &Api, written: &Work, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    for definition in written.targets().filter_map(|target| Definition::of(&target.desired)) {
        for version in &definition.versions {
            while api.kind(&format!("{}/{version}", definition.group), &definition.kind).await?.is_none() {
                let reason = format!("{} is not served yet", definition.fact());
                if !patience.waits(&reason) {
                    return Err(patience.exhausted(&reason));
                }
                patience.pause().await;
            }
        }
    }
    Ok(())
}
