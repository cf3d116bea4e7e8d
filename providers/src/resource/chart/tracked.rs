//! What a release's record remembers, besides its objects, to find drift without Helm and to leave nothing behind.

use egs_state::Object;
use serde::{Deserialize, Serialize};

use crate::object::Desired;
use crate::sync::DriftState;
use crate::sync::prune::claim_stems;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub watch: DriftState,
    /// From its `crds/` folders.
    pub crds: Vec<Crd>,
    /// Hook objects that outlast their run.
    pub hooks: Vec<Object>,
    /// Jobs that delete themselves.
    pub expiring: Vec<Object>,
    /// Every hook that may have left its object behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<Object>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claim_stems: Vec<Object>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Crd {
    pub object: Object,
    /// Of the chart's version of it. `None` if the live one was not compared with that.
    pub digest: Option<String>,
    /// It was created for this release, or was there from Helm when the release was adopted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
}

impl Tracked {
    /// Adds what these objects and hooks may leave behind.
    pub fn expect_remains<'a>(&mut self, objects: &[Desired], hooks: impl IntoIterator<Item = &'a Desired>) {
        self.traces.extend(hooks.into_iter().map(|hook| hook.object.clone()).filter(|hook| !hook.name.ends_with('*')));
        self.claim_stems.extend(claim_stems(objects));
        for list in [&mut self.traces, &mut self.claim_stems] {
            list.sort();
            list.dedup();
        }
    }

    /// Adds what a step that was rolled back has left: its hooks' objects, its claims and its new CRDs.
    pub fn keep_remains_of(&mut self, undone: &Tracked) {
        self.traces.extend(undone.traces.iter().cloned());
        self.claim_stems.extend(undone.claim_stems.iter().cloned());
        self.expect_remains(&[], []);
        let is_new = |crd: &&Crd| self.crds.iter().all(|known| known.object != crd.object);
        self.crds.extend(Vec::from_iter(undone.crds.iter().filter(is_new).cloned()));
    }

    /// Those that are no part of the release.
    pub fn extras(&self) -> impl Iterator<Item = &Object> {
        self.crds.iter().map(|crd| &crd.object).chain(&self.hooks)
    }
}
