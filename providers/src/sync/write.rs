//! Writes one object as it was planned.

use std::collections::BTreeSet;

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::migrate::{has_update_entry, migrate};
use super::object_plan::ObjectPlan;
use super::repair::Repair;
use super::target::{Method, Origin, PackedTarget, Target};
use crate::cluster::{Api, ApiError, ErrorKind, Waiter, with_warnings};
use crate::object::diff::{self, MergeMode, Pattern};
use crate::object::{self, CrdInfo, each};

/// The part of an object's plan that is needed to write the object.
pub(super) struct PlannedWrite {
    /// The desired object, and how it is written.
    pub target: PackedTarget,
    /// The planned action, or `None` for an object of a Helm release that has no planned change.
    pub action: Option<Action>,
    /// Whether neither the plan nor an earlier write calls for this one, so that an unchanged object needs none.
    pub is_idle: bool,
    /// The kind that the object defines, if it is a CRD.
    pub definition: Option<CrdInfo>,
    /// The API groups whose admission changes once the object is written.
    pub affected_groups: BTreeSet<String>,
    /// The fields that the write leaves at their live values.
    preserved: Vec<Pattern>,
    /// Whether the write takes values from the live object, which must then be read first.
    keeps_live_values: bool,
    /// The server's warnings that the plan has shown. It is `None` for an object without a planned change.
    shown_warnings: Option<Vec<String>>,
    /// The secrets of the desired and the live object, to hide in the server's messages.
    secrets: egs_engine::Value,
    /// A merge patch to send first, where server-side apply alone would not give the desired object.
    repair: Option<Repair>,
    /// The PVCs that grow with a StatefulSet's templates, and their new sizes.
    pub claims: Vec<(Object, Json)>,
    /// Whether the object was deleted outside egs. It may still be terminating.
    pub was_deleted: bool,
    /// The body of the live object, if the object is replaced and can be restored after a failure.
    pub replaced_body: Option<Json>,
    /// The resource version that the plan saw, if the object existed.
    pub version: Option<Json>,
    /// The fields that differed from the desired object when the plan was made.
    paths: BTreeSet<String>,
}

/// Creates or applies an object that was not planned individually, such as a Helm hook. Returns its metadata.
pub(crate) async fn create(api: &Api, target: Target, waiter: &Waiter<'_>) -> Result<Json, Diagnostic> {
    // Without the migration of its managed fields, the apply would keep the fields that an earlier create set and this
    // body lacks.
    if target.method == Method::Apply {
        let object = &target.desired.object;
        waiter.retry("write", object, || migrate(api, object, &target.manager)).await?;
    }
    PlannedWrite::new(&ObjectPlan::new(target, Json::Null), Some(Action::Create)).write(api, waiter).await
}

impl PlannedWrite {
    pub fn of(plan: &ObjectPlan) -> Option<PlannedWrite> {
        let is_needed = match plan.target.origin {
            Origin::Manifest => plan.change.is_some(),
            Origin::Release => !plan.is_skipped,
            Origin::Hook => false,
        };
        is_needed.then(|| PlannedWrite::new(plan, plan.change.as_ref().map(|change| change.action)))
    }

    fn new(plan: &ObjectPlan, action: Option<Action>) -> PlannedWrite {
        let ObjectPlan { target, live, change, preserved, repair, expansion, .. } = plan;
        let body = &target.desired.body;
        PlannedWrite {
            target: PackedTarget::new(target.clone()),
            action,
            is_idle: action.is_none() && !target.may_drop_fields(),
            definition: CrdInfo::of(&target.desired),
            affected_groups: action.iter().flat_map(|action| affected_groups(target, *action)).collect(),
            preserved: preserved.clone(),
            keeps_live_values: !preserved.is_empty()
                || (!live.is_null() && object::with_platform_items(body.clone(), live) != *body),
            secrets: target.secrets(live),
            shown_warnings: change.is_some().then(|| plan.server_warnings.clone()),
            repair: repair.clone().filter(|_| action.is_some_and(|action| action != Action::Replace)),
            claims: expansion.claims.iter().map(|(claim, size)| (claim.object.clone(), size.clone())).collect(),
            was_deleted: live.is_null() && change.as_ref().is_some_and(|change| change.drifted),
            replaced_body: (change.iter().any(is_restorable)
                && (expansion.keeps_pods || !object::deletes_its_pvcs(live)))
            .then(|| diff::content(live)),
            version: live["metadata"].get("resourceVersion").cloned(),
            paths: differing_paths(target, preserved, live),
        }
    }

    pub fn object(&self) -> &Object {
        self.target.object()
    }

    fn hide(&self, error: Diagnostic) -> Diagnostic {
        egs_engine::scrub(error, &self.secrets)
    }

    /// Returns the fields that someone has edited since the plan, and that the write would overwrite.
    pub fn edited_paths(&self, live: &Json) -> Vec<String> {
        Vec::from_iter(&differing_paths(&self.target.unpack(), &self.preserved, live) - &self.paths)
    }

    async fn send(&self, api: &Api, target: &Target, is_new: bool) -> Result<Json, ApiError> {
        let skips_read = is_new || (target.method == Method::Apply && !self.keeps_live_values);
        let write = match if skips_read { None } else { api.get(self.object()).await? } {
            Some(live) => target.update(&live, &self.preserved).at_version_of(&live),
            None => target.creation(),
        };
        match api.write(self.object(), &write).await {
            // Two charts may install the same CRD.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Ok(api.metadata(self.object()).await?.unwrap_or_default())
            }
            other => other,
        }
    }

    async fn attempt(&self, api: &Api, is_new: bool) -> Result<Json, ApiError> {
        let target = self.target.unpack();
        match self.send(api, &target, is_new).await {
            // The plan could not always dry-run this write, so the fallback to a client-side patch is needed here too.
            Err(error) if error.kind() == ErrorKind::Invalid => match target.client_side() {
                Some(target) => self.send(api, &target, false).await,
                None => Err(error),
            },
            Ok(live) => self.migrated(api, live).await,
            Err(error) => Err(error),
        }
    }

    /// Migrates Helm 3's managed fields to server-side apply. Takes and returns the object's metadata. If admission
    /// control rejects the migration, the object stays as Helm 3 left it, which both egs and Helm can handle.
    pub async fn migrated(&self, api: &Api, live: Json) -> Result<Json, ApiError> {
        let manager = self.target.manager();
        if self.target.method() != Method::Apply || !has_update_entry(&live, manager) {
            return Ok(live);
        }
        match migrate(api, self.object(), manager).await {
            Err(error) if error.kind() != ErrorKind::Conflict => Ok(live),
            migrated => migrated,
        }
    }

    /// Sends the repair patch. Its fields get a managed fields entry of their own, which is later merged into the
    /// apply's entry.
    async fn repair(&self, api: &Api, repair: &Repair) -> Result<(), ApiError> {
        let Some(live) = api.get(self.object()).await? else { return Ok(()) };
        let target = self.target.unpack();
        api.write(self.object(), &repair.patch(&target, &live, &self.preserved).at_version_of(&live)).await.map(drop)
    }

    /// Writes the object, and returns its metadata. An object that turns out to be terminating is created again once it
    /// is gone.
    pub async fn write(&self, api: &Api, waiter: &Waiter<'_>) -> Result<Json, Diagnostic> {
        let (written, warnings) = with_warnings(self.write_until_live(api, waiter)).await;
        // The plan cannot get every warning, since a namespace or a policy may be created by the same apply.
        for warning in warnings.iter().map(|warning| object::scrubbed(warning, &self.secrets)) {
            if self.shown_warnings.as_ref().is_some_and(|shown| !shown.contains(&warning)) {
                waiter.warn(&format!("{}: {warning}", self.object()));
            }
        }
        written
    }

    async fn write_until_live(&self, api: &Api, waiter: &Waiter<'_>) -> Result<Json, Diagnostic> {
        let (object, hidden) = (self.object(), |error| self.hide(error));
        if let Some(repair) = &self.repair {
            waiter.retry("write", object, || self.repair(api, repair)).await.map_err(hidden)?;
        }
        let mut is_new = matches!(self.action, Some(Action::Create | Action::Replace));
        loop {
            let live = waiter.retry("write", object, || self.attempt(api, is_new)).await.map_err(hidden)?;
            if !object::is_terminating(&live) {
                return Ok(live);
            }
            api.wait_until_gone(object, waiter).await?;
            is_new = true;
        }
    }
}

fn differing_paths(target: &Target, preserved: &[Pattern], live: &Json) -> BTreeSet<String> {
    if live.is_null() {
        return BTreeSet::new();
    }
    let after = target.applied_to(live, preserved, MergeMode::Predicted);
    diff::changes(live, &after, &target.masks, "").into_iter().map(|field| field.path).collect()
}

/// Returns the API groups that a webhook configuration matches, or that get a new schema from a CRD.
fn affected_groups(target: &Target, action: Action) -> impl Iterator<Item = String> {
    let body = &target.desired.body;
    let rules = each(&body["webhooks"]).flat_map(|webhook| each(&webhook["rules"]));
    let is_new_schema = object::is_crd(&target.desired.object) && action != Action::Create;
    let defined = is_new_schema.then_some(&body["spec"]["group"]);
    rules.flat_map(|rule| each(&rule["apiGroups"])).chain(defined).filter_map(Json::as_str).map(str::to_owned)
}

/// Whether a replaced object can be recreated from its old body. A Job or a Pod would run again, and an empty PVC would
/// be mistaken for the old one.
fn is_restorable(change: &ObjectChange) -> bool {
    change.action == Action::Replace && !change.holds_data && !matches!(&*change.object.kind, "Job" | "Pod")
}
