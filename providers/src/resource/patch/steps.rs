//! The operations of the `patch` resource type: setting the fields and waiting for the resulting rollout, or reverting
//! them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Confirmation, Failure, Operation, Step};
use egs_engine::{Key, Value};
use egs_state::Object;

use super::edit::Edit;
use super::plan::{PatchPlan, plan_edits, revert_patch};
use super::{no_outputs, provider_data, rolled_out};
use crate::cluster::{Api, Waiter};
use crate::sync::{ObjectPatch, SyncOptions, confirm_running, wait_until_ready};

/// The operation that sets the fields.
pub(super) struct Write {
    pub api: Arc<Api>,
    pub inputs: Value,
    /// The edits from the previous apply, with the fields' original values.
    pub earlier: Vec<Edit>,
    pub patch_plan: PatchPlan,
    /// The object that the patch names, if it did not exist at plan time.
    pub missing: Option<Object>,
    pub digest: String,
    /// Whether none of the patched fields has ever been secret.
    pub is_plain: bool,
    pub key: Key,
    pub options: SyncOptions,
    pub timeout: Duration,
}

impl Write {
    /// Returns the objects whose rollout the step waits for, including those whose fields it reverts.
    fn awaited_objects(&self) -> Vec<Object> {
        let edited = self.patch_plan.while_running.iter().map(|edit| &edit.object).chain(&self.missing);
        if self.inputs.get("wait").as_bool() == Some(false) { Vec::new() } else { self.affected(edited) }
    }

    /// Returns the objects on which the patch starts a rollout, or an operator's work as a node's label may.
    fn affected<'a>(&self, edited: impl Iterator<Item = &'a Object>) -> Vec<Object> {
        match self.options.baseline.get() {
            Some(_) => BTreeSet::from_iter(edited).into_iter().cloned().collect(),
            None => rolled_out(&self.inputs, edited),
        }
    }
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, waiter) = (&self.api, Waiter::new(self.timeout, step.progress));
        let mut later = None;
        if let Some(object) = &self.missing {
            api.wait_for(object, &waiter, |live| live.map(drop).ok_or_else(|| "does not exist yet".into())).await?;
            later = Some(plan_edits(api, &self.inputs, &self.earlier, true).await?);
        }
        let patch_plan = later.as_ref().unwrap_or(&self.patch_plan);
        let kept = |object: &Object| patch_plan.edits.iter().any(|edit| edit.object == *object);
        for ObjectPatch { object, patch, .. } in patch_plan.patches.iter().filter(|patching| !kept(&patching.object)) {
            waiter.retry("patch", object, || api.merge(object, patch)).await?;
        }
        // The objects are the planned ones, but their fields are read again, since an earlier step may have changed
        // them.
        let mut edits = Vec::new();
        for Edit { object, .. } in &patch_plan.edits {
            let Some(live) = api.get(object).await.map_err(|error| error.on("read", object))? else { continue };
            let (edit, patch) = Edit::new(
                object.clone(),
                &live,
                &self.inputs.get("fields").reveal(),
                self.earlier.iter().find(|edit| edit.object == *object),
            );
            if let Some(patch) = &patch {
                waiter.retry("patch", object, || api.merge(object, patch)).await?;
            }
            edits.push(edit);
        }
        wait_until_ready(api, &self.awaited_objects(), &self.options, &waiter).await?;
        let provider_data = provider_data(
            &self.digest,
            &edits,
            self.is_plain,
            self.affected(edits.iter().map(|it| &it.object)),
            &self.key,
        )?;
        Ok(Some(Applied { outputs: no_outputs(), provider_data }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let waiter = Waiter::new(self.timeout, step.progress);
        Ok(confirm_running(&self.api, &self.awaited_objects(), &self.options, &waiter).await?)
    }
}

/// The operation that restores the fields' original values.
pub(super) struct Revert {
    pub api: Arc<Api>,
    pub edits: Vec<Edit>,
    pub timeout: Duration,
}

#[async_trait]
impl Operation for Revert {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let waiter = Waiter::new(self.timeout, step.progress);
        for edit in &self.edits {
            if let Some(ObjectPatch { patch, .. }) = revert_patch(&self.api, edit).await? {
                waiter.retry("patch", &edit.object, || self.api.merge(&edit.object, &patch)).await?;
            }
        }
        Ok(None)
    }
}
