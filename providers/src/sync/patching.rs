//! What merge patches will do to objects that are someone else's.

use std::collections::HashSet;

use egs_engine::provider::{Failure, ObjectChange, Request};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::care::Care;
use super::forecast::{Forecast, Forecaster};
use super::survey::Survey;
use super::target::{Method, Target};
use crate::cluster::Api;
use crate::object::diff::{self, Masks};
use crate::object::{self, Desired};

pub(crate) struct Patching {
    pub object: Object,
    pub live: Json,
    pub patch: Json,
    /// It sets again what it had set before.
    pub is_repair: bool,
}

impl Patching {
    /// Without asking the server.
    pub fn change(&self, api: &Api, masks: &Masks) -> ObjectChange {
        self.change_to(&self.guess(), api, masks)
    }

    fn guess(&self) -> Json {
        let mut after = self.live.clone();
        json_patch::merge(&mut after, &self.patch);
        after
    }

    fn change_to(&self, after: &Json, api: &Api, masks: &Masks) -> ObjectChange {
        let diff = diff::changes(&self.live, after, masks, api.patch(&Json::Null).manager);
        ObjectChange { diff, drifted: self.is_repair, ..object::change(Action::Update, &self.object) }
    }

    async fn forecast(&self, forecaster: &Forecaster<'_>, masks: &Masks) -> Result<Forecast, Diagnostic> {
        let (api, write) = (forecaster.api, forecaster.api.patch(&self.patch));
        let desired = Desired { object: self.object.clone(), body: self.guess() };
        let target = Target::new(desired, Method::Patch, write.manager, masks.clone());
        let (after, doubt) = match forecaster.rehearse(&target, api.rehearse(&self.object, &write, true)).await {
            Ok(after) => (after, None),
            Err(error) => (self.guess(), Some(forecaster.doubt(&target, &self.live, error)?)),
        };
        let change = Some(self.change_to(&after, api, masks));
        Ok(Forecast { after, change, doubt, ..Forecast::new(target, self.live.clone()) })
    }
}

pub(crate) async fn survey_patches(
    api: &Api,
    request: &Request,
    care: &Care,
    patchings: &[Patching],
    masks: &Masks,
) -> Result<Survey, Failure> {
    let forecaster = Forecaster {
        api,
        care,
        changing_kinds: HashSet::new(),
        kinds_with_same_rules: HashSet::new(),
        missing_namespaces: HashSet::new(),
        shows_bodies: false,
        unverified: &request.unverified,
    };
    let mut survey = Survey::default();
    for patching in patchings {
        survey.add(patching.forecast(&forecaster, masks).await?, request, care);
    }
    Ok(survey)
}
