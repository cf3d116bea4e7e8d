//! Plans merge patches to objects that the stack does not own, for the `patch` resource type.

use std::collections::HashSet;
use std::sync::Arc;

use egs_engine::provider::{Failure, ObjectChange, PlanRequest};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::node_operator::Transition;
use super::object_plan::{ObjectPlan, ObjectPlanner};
use super::options::SyncOptions;
use super::plan::SyncPlan;
use super::target::{Method, Target};
use crate::cluster::Api;
use crate::object::diff::{self, Masks};
use crate::object::{self, Desired};

/// A JSON merge patch, and the live object that it applies to.
pub(crate) struct ObjectPatch {
    pub object: Object,
    pub live: Json,
    pub patch: Json,
    /// Whether the patch reverts drift, by setting again what it had set before.
    pub is_repair: bool,
}

impl ObjectPatch {
    /// Returns the change that the patch makes, computed locally without a dry run.
    pub fn change(&self, api: &Api, masks: &Masks) -> ObjectChange {
        self.change_to(&self.merged_locally(), api, masks)
    }

    pub fn transition(&self) -> Transition {
        Transition { object: self.object.clone(), before: self.live.clone(), after: self.merged_locally() }
    }

    fn merged_locally(&self) -> Json {
        let mut after = self.live.clone();
        json_patch::merge(&mut after, &self.patch);
        after
    }

    fn change_to(&self, after: &Json, api: &Api, masks: &Masks) -> ObjectChange {
        let diff = diff::changes(&self.live, after, masks, api.patch(&Json::Null).manager);
        ObjectChange { diff, drifted: self.is_repair, ..object::change(Action::Update, &self.object) }
    }

    async fn plan(&self, planner: &ObjectPlanner<'_>, masks: &Masks) -> Result<ObjectPlan, Diagnostic> {
        let (api, write) = (planner.api, planner.api.patch(&self.patch));
        let desired = Desired { object: self.object.clone(), body: self.merged_locally() };
        let target = Target::new(desired, Method::Patch, write.manager, masks.clone());
        let (after, issue) = match planner.dry_run(&target, api.dry_run(&self.object, &write, true)).await {
            Ok(after) => (after, None),
            Err(error) => (self.merged_locally(), Some(planner.classify_error(&target, &self.live, error)?)),
        };
        let change = Some(self.change_to(&after, api, masks));
        Ok(ObjectPlan { after, change, issue, ..ObjectPlan::new(target, self.live.clone()) })
    }
}

/// Dry-runs each patch, and collects the results. `masks` says which values the diffs must hide.
pub(crate) async fn plan_patches(
    api: &Arc<Api>,
    request: &PlanRequest,
    options: &SyncOptions,
    patches: &[ObjectPatch],
    masks: &Masks,
) -> Result<SyncPlan, Failure> {
    let planner = ObjectPlanner {
        api,
        options,
        changing_kinds: HashSet::new(),
        kinds_with_same_rules: HashSet::new(),
        missing_namespaces: HashSet::new(),
        shows_bodies: false,
        unverified: &request.unverified,
    };
    let mut sync_plan = SyncPlan::default();
    for patching in patches {
        sync_plan.add(ObjectPlan::with_server_warnings(patching.plan(&planner, masks)).await?, request, options);
    }
    sync_plan.plan_node_step(api, request, options).await?;
    Ok(sync_plan)
}
