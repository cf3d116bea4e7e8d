//! What a release's record remembers, besides its objects, to find drift without Helm.

use egs_state::Object;
use serde::{Deserialize, Serialize};

use crate::sync::Watch;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub watch: Watch,
    /// From its `crds/` folders.
    pub crds: Vec<Crd>,
    /// Hook objects that outlast their run.
    pub hooks: Vec<Object>,
    /// Jobs that delete themselves.
    pub expiring: Vec<Object>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Crd {
    pub object: Object,
    /// Of the chart's version of it. `None` if the live one was not compared with that.
    pub digest: Option<String>,
}

impl Tracked {
    /// Those that are no part of the release.
    pub fn extras(&self) -> impl Iterator<Item = &Object> {
        self.crds.iter().map(|crd| &crd.object).chain(&self.hooks)
    }
}
