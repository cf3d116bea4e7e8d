//! The data that egs stores in its state for a Helm release, besides the list of objects. It serves to detect drift
//! without running Helm, and to leave nothing behind on uninstall.

use egs_state::Object;
use serde::{Deserialize, Serialize};

use crate::object::Desired;
use crate::sync::DriftState;
use crate::sync::prune::pvc_prefixes;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tracked {
    /// What each object looked like when it was last in sync, and which of its fields are secret.
    #[serde(rename = "watch")]
    pub drift: DriftState,
    /// The CRDs from the chart's `crds/` folders.
    pub crds: Vec<Crd>,
    /// The hook objects that stay in the cluster after they have run.
    pub hooks: Vec<Object>,
    /// The Jobs that delete themselves through `ttlSecondsAfterFinished`.
    pub expiring: Vec<Object>,
    /// Every hook that may have left its object behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "traces")]
    pub hook_leftovers: Vec<Object>,
    /// The name prefixes of the PVCs that the release's StatefulSets create.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "claim_stems")]
    pub pvc_prefixes: Vec<Object>,
}

/// A CRD from a `crds/` folder.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Crd {
    pub object: Object,
    /// The digest of the chart's version of the CRD. `None` if the live CRD was not compared with that version.
    pub digest: Option<String>,
    /// Whether the CRD was created for this release, or had been created by Helm when the release was adopted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
}

impl Tracked {
    /// Records the hook objects and PVCs that these objects and hooks may leave behind.
    pub fn record_leftovers<'a>(&mut self, objects: &[Desired], hooks: impl IntoIterator<Item = &'a Desired>) {
        self.hook_leftovers
            .extend(hooks.into_iter().map(|hook| hook.object.clone()).filter(|hook| !hook.name.ends_with('*')));
        self.pvc_prefixes.extend(pvc_prefixes(objects));
        for list in [&mut self.hook_leftovers, &mut self.pvc_prefixes] {
            list.sort();
            list.dedup();
        }
    }

    /// Records what a rolled-back step has left behind: its hook objects, its PVCs and its new CRDs.
    pub fn keep_leftovers_of(&mut self, undone: &Tracked) {
        self.hook_leftovers.extend(undone.hook_leftovers.iter().cloned());
        self.pvc_prefixes.extend(undone.pvc_prefixes.iter().cloned());
        self.record_leftovers(&[], []);
        let is_new = |crd: &&Crd| self.crds.iter().all(|known| known.object != crd.object);
        self.crds.extend(Vec::from_iter(undone.crds.iter().filter(is_new).cloned()));
    }

    /// Returns the CRDs and hook objects, which are checked for drift although they are not in the release's manifest.
    pub fn crds_and_hooks(&self) -> impl Iterator<Item = &Object> {
        self.crds.iter().map(|crd| &crd.object).chain(&self.hooks)
    }
}
