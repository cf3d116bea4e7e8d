//! Plans all the objects of one resource, and combines the results into the resource's plan.
//!
//! A *fact* is a string, such as "this kind is served", that one resource provides and another requires. The engine
//! infers the order of resources from facts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use egs_engine::provider::{Effect, Failure, ObjectChange, PlanRequest, PlanResponse, PlannedChange};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::node_operator::Transition;
use super::node_step::NodeStep;
use super::object_plan::{DryRunIssue, ObjectPlan, ObjectPlanner, Unchecked};
use super::options::SyncOptions;
use super::prune::{DeletePhase, Pruner, claims_lost_in_scaling, claims_released};
use super::restart;
use super::target::{LastApplied, Origin, Presence, Target};
use super::write::PlannedWrite;
use super::write_set::WriteSet;
use crate::cluster::{Api, CALLS_AT_ONCE};
use crate::object::crd::keeps_validation_rules;
use crate::object::{self, CrdInfo, Fact, PATCH_MANAGER_PREFIX, diff};
use crate::os::words::join_limited;

/// How many objects one warning from the server names.
const MAX_NAMED: usize = 10;

/// The combined plan for a resource's objects.
#[derive(Default)]
pub(crate) struct SyncPlan {
    pub changes: Vec<ObjectChange>,
    /// The side effects of the changes, such as pod restarts.
    pub effects: Vec<Effect>,
    pub notes: Vec<String>,
    /// The writes and deletions that carry out the plan.
    pub write_set: WriteSet,
    /// The objects that are in sync, each with its live body. The body is null for an object that is allowed to be
    /// absent.
    pub in_sync: Vec<(Object, Json)>,
    /// Whether the resource must be planned again once the steps before it are done.
    pub deferred: bool,
    /// The `data` that the changed Secrets will have.
    pub(super) secrets: HashMap<Object, Json>,
    /// The facts that would change this plan if another resource's step affected them.
    pub(super) affected_by: BTreeSet<Fact>,
    /// The facts that this resource's step affects.
    affects: BTreeSet<Fact>,
    /// The replaced objects that are deleted with the `Orphan` policy, so that their dependents remain.
    orphaning: Vec<Object>,
    pub warnings: Vec<String>,
    /// The text of each warning from the server, with the objects that got it.
    server_warnings: BTreeMap<String, Vec<String>>,
    /// The facts for the namespaces and kinds that the objects need and the cluster lacks.
    missing: BTreeSet<Fact>,
    /// The errors that block the plan, unless planning again with the changes of earlier steps clears them.
    errors: Vec<Diagnostic>,
    /// The objects whose kinds are not served.
    unserved: Vec<(Object, Diagnostic)>,
    /// The number of objects that the dry run could not check, for each reason.
    unchecked: BTreeMap<Unchecked, usize>,
    /// The changes to which an operator reacts by working on nodes.
    pub(super) transitions: Vec<Transition>,
    pub(super) node_step: Option<NodeStep>,
}

/// The objects that a step deletes, besides those that it must replace.
#[derive(Default)]
pub(crate) struct Deletions {
    pub objects: Vec<ObjectChange>,
    /// The objects that an operator deletes if one of the resource's custom resources is replaced.
    pub with_replacement: Vec<ObjectChange>,
}

/// Plans the writes that bring `targets` (the desired objects) in sync, together with `deletions` and their cascades.
pub(crate) async fn plan_sync(
    api: &Arc<Api>,
    request: &PlanRequest,
    options: &SyncOptions,
    targets: Vec<Target>,
    deletions: Deletions,
) -> Result<SyncPlan, Failure> {
    let has_hooks = targets.iter().any(|target| target.origin == Origin::Hook);
    let released = targets.iter().filter(|target| target.origin == Origin::Release);
    let released: HashSet<Object> = released.map(|target| target.desired.object.clone()).collect();
    let mut planner = ObjectPlanner {
        api,
        options,
        changing_kinds: request.changing_facts.iter().cloned().collect(),
        kinds_with_same_rules: HashSet::new(),
        missing_namespaces: missing_namespaces(api, &targets).await?,
        shows_bodies: request.detailed || request.prior.is_some(),
        unverified: &request.unverified,
    };
    let missing = planner.missing_namespaces.iter().map(|name| Fact::namespace(name)).collect();
    let mut sync_plan = SyncPlan { missing, ..SyncPlan::default() };
    // CRDs are planned first, because an object cannot be dry-run against a schema that is about to change.
    let (definitions, others): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|target| object::is_crd(&target.desired.object));
    for targets in [definitions, others] {
        let plans: Vec<_> =
            targets.into_iter().map(|target| ObjectPlan::with_server_warnings(planner.plan(target))).collect();
        // Each plan is added at once, since it holds up to three copies of its object.
        let (mut plans, mut same_rules) = (stream::iter(plans).buffered(CALLS_AT_ONCE), Vec::new());
        while let Some(plan) = plans.try_next().await? {
            let definition = CrdInfo::of(&plan.target.desired);
            same_rules.extend(definition.filter(|_| keeps_validation_rules(&plan.live["spec"], &plan.after["spec"])));
            sync_plan.add(plan, request, options);
        }
        drop(plans);
        planner.kinds_with_same_rules.extend(same_rules.iter().map(CrdInfo::group_kind));
        planner.changing_kinds.extend(sync_plan.affects.iter().cloned().map(Fact::id));
    }
    // A hook, a pod or a custom resource of this same step may still install a missing CRD. That is too late for the
    // objects of a Helm release, which Helm cannot render until their kinds are served.
    let may_bring_a_kind = |ObjectChange { object, .. }: &ObjectChange| {
        let runs = diff::has_rolling_updates(object) || matches!(&*object.kind, "Job" | "Pod" | "APIService");
        (runs || DeletePhase::of(object) == DeletePhase::CustomResource)
            && sync_plan.unserved.iter().all(|(other, _)| other != object)
    };
    if has_hooks || sync_plan.changes.iter().any(may_bring_a_kind) {
        sync_plan.unserved.retain(|(object, _)| released.contains(object));
    }
    let is_custom = |change: &&ObjectChange| DeletePhase::of(&change.object) == DeletePhase::CustomResource;
    let replaces_custom = sync_plan.changes.iter().filter(is_custom).any(|change| change.action == Action::Replace);
    let mut pruner = Pruner::within(request, options.extensions);
    let may_resolve_a_refusal =
        |change: &ObjectChange| !change.is_destructive() && DeletePhase::of(&change.object) <= DeletePhase::Webhook;
    pruner.follows_other_work =
        request.has_upstream_changes || has_hooks || sync_plan.changes.iter().any(may_resolve_a_refusal);
    (pruner.tolerates_refusals, pruner.orphaning) =
        (options.tolerates_refusals, std::mem::take(&mut sync_plan.orphaning));
    sync_plan.changes.extend(deletions.objects);
    sync_plan.changes.extend(deletions.with_replacement.into_iter().filter(|_| replaces_custom));
    sync_plan.notes.extend(pruner.plan(api, &mut sync_plan.changes).await?);
    sync_plan.write_set.pruner = pruner.into();
    sync_plan.plan_node_step(api, request, options).await?;
    Ok(sync_plan)
}

/// Rules out most objects before their bodies are copied.
fn may_concern_nodes(object: &Object) -> bool {
    object::is_node(object) || !object::is_built_in(&object.api_version)
}

async fn missing_namespaces(api: &Api, targets: &[Target]) -> Result<HashSet<String>, Diagnostic> {
    let absent = targets.iter().filter(|target| target.presence == Presence::Absent);
    let mut missing = HashSet::new();
    for name in absent.filter_map(|target| target.desired.object.namespace.as_ref()).collect::<BTreeSet<_>>() {
        // If reading the namespace is forbidden, the dry run reveals whether it exists.
        let live = api.metadata(&object::core("Namespace", None, name)).await;
        if live.is_ok_and(|live| live.is_none_or(|live| object::is_terminating(&live))) {
            missing.insert(name.clone());
        }
    }
    Ok(missing)
}

impl SyncPlan {
    pub(super) fn add(&mut self, mut plan: ObjectPlan, request: &PlanRequest, options: &SyncOptions) {
        let object = plan.target.desired.object.clone();
        if let Some(issue) = plan.issue.take() {
            let is_skipped = matches!(issue, DryRunIssue::UnrepairedDrift(_));
            if let (DryRunIssue::Unchecked(Unchecked::ReadOnly), Some(change)) = (&issue, &mut plan.change) {
                change.unverified = true;
            }
            // With `dry_run: warn`, the unknown fields of a release's object are dropped, as with Helm 3.
            let is_tolerated = matches!(issue, DryRunIssue::SchemaViolation(_)) && options.tolerates_refusals;
            plan.target.is_strict &= !(is_tolerated && plan.target.origin == Origin::Release);
            self.record_issue(issue, &object, request, options);
            if is_skipped {
                return;
            }
        }
        self.write_set.writes.extend(PlannedWrite::of(&plan));
        self.warnings.append(&mut plan.contradictions);
        for warning in plan.server_warnings.drain(..) {
            self.server_warnings.entry(warning).or_default().push(object.to_string());
        }
        let ObjectPlan { target, live, after, change, expansion, .. } = plan;
        let Some(mut change) = change else { return self.in_sync.push((object, live)) };
        if !live.is_null() && !object::is_crd(&object) {
            change.stops_using = claims_released(&object, &live, &after);
        }
        if let Some(operator) = options.extensions.node_operator.filter(|_| may_concern_nodes(&object)) {
            let transition = Transition { object: object.clone(), before: live.clone(), after: after.clone() };
            self.transitions.extend(Some(transition).filter(|it| operator.reacts_to(it)));
        }
        let is_in_place = change.action != Action::Replace || expansion.keeps_pods;
        self.effects.extend(match expansion.keeps_pods {
            true => {
                diff::effects(&ObjectChange { action: Action::Update, ..change.clone() }, &live, &after, &target.masks)
            }
            false => diff::effects(&change, &live, &after, &target.masks),
        });
        self.orphaning.extend(expansion.keeps_pods.then(|| object.clone()));
        self.warnings.extend(diff::lost_fields(&change).into_iter().chain(expansion.warning));
        let mut claims = Vec::from_iter(expansion.claims.into_iter().map(|(claim, _)| claim));
        if is_in_place {
            claims.extend(claims_lost_in_scaling(&object, &live, &after));
        }
        self.affects.extend(CrdInfo::of(&target.desired).iter().flat_map(CrdInfo::facts));
        let mut editors = change.diff.iter().filter_map(|field| field.changed_by.as_ref());
        if change.action == Action::Replace || editors.any(|by| by.starts_with(PATCH_MANAGER_PREFIX)) {
            self.affects.insert(Fact::unpatched(&object));
        }
        if object::is_secret(&object.api_version, &object.kind) {
            if change.action != Action::Create || !matches!(target.last_applied, LastApplied::Same) {
                self.affects.extend(restart::changed_facts(&object, &live["data"], &after["data"]));
            }
            self.secrets.insert(object, after["data"].clone());
        }
        self.changes.extend([change].into_iter().chain(claims));
    }

    fn record_issue(&mut self, issue: DryRunIssue, object: &Object, request: &PlanRequest, options: &SyncOptions) {
        const DRY_RUN_HELP: &str = "if the dry run is mistaken, write `dry_run: warn`";
        match issue {
            DryRunIssue::Unchecked(why) => *self.unchecked.entry(why).or_default() += 1,
            DryRunIssue::KindMissing(error) => {
                self.missing.insert(Fact::kind(&object.api_version, &object.kind));
                *self.unchecked.entry(Unchecked::KindMissing).or_default() += 1;
                self.unserved.extend((!options.tolerates_refusals).then(|| (object.clone(), error)));
            }
            DryRunIssue::UnrepairedDrift(warning) => self.warnings.push(warning.to_string()),
            DryRunIssue::Invalid(error) => self.errors.push(error),
            DryRunIssue::SchemaViolation(error) | DryRunIssue::Denied(error) if options.tolerates_refusals => {
                self.warnings.push(error.to_string())
            }
            DryRunIssue::Denied(error) if request.has_upstream_changes => {
                self.warnings.push(format!("{error}; it is tried again once the steps before it are done"));
                self.deferred = true;
            }
            DryRunIssue::Denied(error) => self.errors.push(error.help(format!("satisfy that rule; {DRY_RUN_HELP}"))),
            DryRunIssue::SchemaViolation(error) => {
                self.affected_by.insert(Fact::kind(&object.api_version, &object.kind));
                let help = error.help_text().map_or_else(|| format!("correct it; {DRY_RUN_HELP}"), str::to_owned);
                self.errors.push(error.help(help));
            }
        }
    }

    pub fn add_error(&mut self, error: Diagnostic) {
        self.errors.push(error);
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Returns the writes and changes for work that no plan shows, such as a rollback. Fails with the plan's first
    /// error.
    pub fn into_write_set(self) -> Result<(WriteSet, Vec<ObjectChange>), Diagnostic> {
        self.errors.into_iter().next().map_or(Ok((self.write_set, self.changes)), Err)
    }

    /// Adds the notes and errors of `other`, which were collected before the objects were planned.
    pub fn merge(&mut self, other: SyncPlan) {
        self.notes.extend(other.notes);
        self.errors.extend(other.errors);
    }

    pub fn has_drift(&self) -> bool {
        self.changes.iter().any(|change| change.drifted)
    }

    /// Copies the results into the response for the engine, and into the response's planned change if it has one.
    pub fn report(self, mut response: PlanResponse) -> PlanResponse {
        if let Some(PlannedChange { objects, effects, notes, deferred, read_only, .. }) = &mut response.change {
            *read_only = self.unchecked.contains_key(&Unchecked::ReadOnly);
            let unchecked = self.unchecked.iter().map(|(why, count)| {
                format!(
                    "{count} {} not fully checked by the server: {why}",
                    if *count == 1 { "object" } else { "objects" }
                )
            });
            notes.extend(self.notes.into_iter().chain(unchecked));
            (*objects, *effects, *deferred) = (self.changes, self.effects, *deferred || self.deferred);
            response.facts.affects.extend(self.affects.into_iter().map(Fact::id));
        }
        self.node_step.into_iter().for_each(|step| step.add_to(&mut response));
        response.facts.affected_by.extend(self.affected_by.into_iter().map(Fact::id));
        response.facts.missing.extend(self.missing.into_iter().map(Fact::id));
        let with_objects = |(text, objects)| format!("{}: {text}", join_limited(objects, MAX_NAMED));
        response.warnings.extend(self.warnings.into_iter().chain(self.server_warnings.into_iter().map(with_objects)));
        response.errors.extend(self.errors.into_iter().map(Failure::from));
        response.dependency_errors.extend(self.unserved.into_iter().map(|(_, error)| Failure::from(error)));
        response
    }
}
