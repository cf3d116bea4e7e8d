//! Plans each resource of the config, concurrently and in dependency order. A "node" is the index of a resource in the
//! graph, and a "fact" is a string that one resource provides and another requires.

use std::sync::Arc;
use std::time::Duration;

use egs_state::State;
use tokio::task::JoinSet;

use super::affected::AffectedNodes;
use super::connections::ConnectedCluster;
use super::matching::RecordMatch;
use super::upstream::{LookupResult, Purpose, UpstreamChanges};
use super::{EvalContext, PlanOptions};
use crate::graph::Edge;
use crate::provider::{Facts, PlanRequest, PlanResponse, PlannedChange, ReadResult};
use crate::schedule::Schedule;
use crate::{Action, Diagnostic, Value, redact};

const AT_ONCE: usize = 32;

/// The result of planning one node.
pub(crate) struct Planned {
    pub decision: Decision,
    /// The inputs, as far as they were known at plan time.
    pub inputs: Value,
    pub facts: Facts,
    /// The [`PlanRequest::changing_facts`] with which the node was planned.
    changing_facts: Vec<String>,
    /// The [`PlanRequest::has_upstream_changes`] with which the node was planned.
    pub(super) has_upstream_changes: bool,
}

/// How the run treats a node.
pub(crate) enum Decision {
    /// The resource's `when` is false.
    Disabled,
    /// The resource has `skip: true`, or is outside the targets.
    Skipped,
    /// The resource depends on an unreachable cluster.
    Blocked,
    /// The given node has the same identity, and manages the resource for both.
    Share(usize),
    /// The resource is a lookup.
    Read(LookupResult),
    /// The provider has planned the resource.
    Manage(Box<PlanResponse>),
}

impl Planned {
    pub(super) fn new(decision: Decision) -> Planned {
        Planned {
            decision,
            inputs: Value::NULL,
            facts: Facts::default(),
            changing_facts: Vec::new(),
            has_upstream_changes: false,
        }
    }

    pub fn change(&self) -> Option<&PlannedChange> {
        if let Decision::Manage(response) = &self.decision { response.change.as_ref() } else { None }
    }

    pub(super) fn change_mut(&mut self) -> Option<&mut PlannedChange> {
        if let Decision::Manage(response) = &mut self.decision { response.change.as_mut() } else { None }
    }

    pub(super) fn warnings(&self) -> &[String] {
        if let Decision::Manage(response) = &self.decision { &response.warnings } else { &[] }
    }
}

/// What the task that plans a node must know about the run and about the nodes before it.
struct NodeContext {
    active: bool,
    prior: Option<egs_state::Resource>,
    replaces: Option<egs_state::Resource>,
    upstream: UpstreamChanges,
    /// Whether the node reads outputs that may become known during the apply.
    awaits_values: bool,
    /// An earlier node that manages the same identity, and that node's inputs.
    owner: Option<(usize, Value)>,
    /// Whether the live resource is removed first, and then created again.
    is_recreated: bool,
    changing_facts: Vec<String>,
    unverified: Vec<egs_state::Object>,
    /// The node's result from the previous walk.
    earlier: Planned,
}

/// Plans all nodes. `nodes` is empty or holds the previous walk's results, which are reused where the request is
/// unchanged.
pub(super) async fn walk(
    eval: &Arc<EvalContext>,
    active: &[bool],
    matches: &[RecordMatch],
    state: &State,
    affected: &AffectedNodes,
    options: &PlanOptions,
    mut nodes: Vec<Planned>,
) -> Result<Vec<Planned>, Vec<Diagnostic>> {
    let graph = &eval.graph;
    nodes.resize_with(active.len(), || Planned::new(Decision::Blocked));
    let mut upstream_of = vec![UpstreamChanges::default(); nodes.len()];
    let mut schedule = Schedule::new(&graph.dag, vec![Duration::from_secs(1); nodes.len()], AT_ONCE);
    let (mut running, mut errors) = (JoinSet::new(), Vec::new());
    let record = |address: &Option<String>| state.resources.get(address.as_ref()?).cloned();
    loop {
        while let Some(node) = schedule.start() {
            let mut duplicates =
                std::iter::successors(graph.duplicates[node], |duplicate| graph.duplicates[*duplicate]);
            let owner = duplicates.find(|duplicate| matches!(nodes[*duplicate].decision, Decision::Manage(_)));
            let upstream = UpstreamChanges::before(graph, node, |first| upstream_of[first]);
            let mut sources = graph.nodes[node].references().filter_map(|address| graph.position(&address));
            let awaits_values =
                sources.any(|first| upstream_of[first].changes && !matches!(nodes[first].decision, Decision::Skipped));
            let context = NodeContext {
                awaits_values,
                active: active[node],
                is_recreated: matches[node].recreate_reason.is_some(),
                changing_facts: affected.changing_facts(node, &nodes),
                unverified: options.unverified.get(&graph.nodes[node].address).cloned().unwrap_or_default(),
                prior: record(&matches[node].prior),
                replaces: record(&matches[node].replaces),
                upstream,
                owner: owner.map(|owner| (owner, nodes[owner].inputs.clone())),
                earlier: std::mem::replace(&mut nodes[node], Planned::new(Decision::Blocked)),
            };
            let eval = eval.clone();
            running.spawn(async move { (node, upstream, decide(&eval, node, context).await) });
        }
        let Some(joined) = running.join_next().await else { break };
        let (node, upstream, result) =
            joined.map_err(|error| Diagnostic::error(format!("a planning task ended abnormally: {error}")))?;
        schedule.finish(node, result.is_ok());
        match result {
            Ok(planned) => (upstream_of[node], nodes[node]) = (upstream.after(&planned.decision), planned),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        Diagnostic::tidy(&mut errors);
        return Err(errors);
    }
    let mut needed: Vec<bool> = graph.nodes.iter().map(|resource| !resource.implied).collect();
    for (implied, user, _) in graph.dag.edges().filter(|(_, _, edge)| **edge == Edge::Implied) {
        needed[implied] |= !matches!(nodes[user].decision, Decision::Disabled);
    }
    (0..nodes.len()).filter(|node| !needed[*node]).for_each(|node| nodes[node] = Planned::new(Decision::Disabled));
    Ok(nodes)
}

async fn decide(eval: &EvalContext, node: usize, context: NodeContext) -> Result<Planned, Diagnostic> {
    let NodeContext { active, prior, upstream, awaits_values, owner, is_recreated, changing_facts, earlier, .. } =
        context;
    let NodeContext { replaces, unverified, .. } = context;
    let resource = &eval.graph.nodes[node];
    eval.set_outputs(node, resource.description.outputs.clone());
    let Some(connected) = eval.cluster(node).filter(|_| active && !upstream.blocked) else {
        return Ok(untouched(eval, node, if active { Decision::Blocked } else { Decision::Skipped }, prior));
    };
    if !eval.is_enabled(node)? {
        eval.set_outputs(node, Value::NULL);
        return Ok(Planned::new(Decision::Disabled));
    }
    let request = PlanRequest {
        has_upstream_changes: upstream.changes,
        replaces,
        is_recreated,
        changing_facts,
        unverified,
        ..eval.request(node, connected, prior)?
    };
    let only_displayed = resource.spec.reads_only && eval.purposes[node] == Purpose::Display;
    if !awaits_values && !only_displayed {
        eval.require_known(node, &request)?;
    }
    if resource.spec.reads_only {
        return plan_lookup(eval, node, connected, request, upstream).await;
    }
    let inputs = request.config.inputs.clone();
    if let Some((owner, theirs)) = owner {
        if theirs != inputs && !resource.defers_to_duplicates() {
            return Err(resource.clash_with(&eval.graph.nodes[owner]));
        }
        eval.set_outputs(node, eval.outputs(owner));
        return Ok(Planned { inputs, ..Planned::new(Decision::Share(owner)) });
    }
    if let Decision::Manage(response) = &earlier.decision
        && earlier.inputs == inputs
        && earlier.changing_facts == request.changing_facts
        && !is_recreated
    {
        eval.set_outputs(node, response.outputs.clone());
        return Ok(earlier);
    }
    let mut response = connected.handle.plan(&request).await.map_err(|failure| eval.explain(node, &inputs, failure))?;
    if let Some(change) = response.change.as_mut().filter(|_| is_recreated) {
        (change.action, change.deferred, response.outputs) =
            (Action::Replace, true, resource.description.outputs.clone());
    }
    scrub_messages(&mut response, &eval.secrets_of(node, &inputs));
    response.outputs = eval.mark_outputs(node, response.outputs);
    eval.set_outputs(node, response.outputs.clone());
    let facts = std::mem::take(&mut response.facts);
    let PlanRequest { changing_facts, has_upstream_changes, .. } = request;
    Ok(Planned { decision: Decision::Manage(Box::new(response)), inputs, facts, changing_facts, has_upstream_changes })
}

/// Hides secrets in notes, effects and warnings. Diffs are left alone: they are masked by field, and masking each
/// `postgres` in them would reveal that it is the password.
fn scrub_messages(response: &mut PlanResponse, secrets: &Value) {
    let messages = response.change.iter_mut().flat_map(|PlannedChange { version, notes, objects, effects, .. }| {
        let details = effects.iter_mut().map(|effect| &mut effect.detail);
        let versions = version.iter_mut().flat_map(|version| [&mut version.from, &mut version.to]);
        notes
            .iter_mut()
            .chain(objects.iter_mut().filter_map(|change| change.note.as_mut()))
            .chain(details)
            .chain(versions)
    });
    for text in messages.chain(&mut response.warnings) {
        *text = redact::scrub_text(text, secrets);
    }
}

/// Reads a lookup now if its result will still hold during the apply. Otherwise the lookup is deferred to the apply.
async fn plan_lookup(
    eval: &EvalContext,
    node: usize,
    connected: &ConnectedCluster,
    request: PlanRequest,
    upstream: UpstreamChanges,
) -> Result<Planned, Diagnostic> {
    let purpose = eval.purposes[node];

    let mut result = LookupResult::Deferred;
    if request.config.inputs.is_known() && upstream.trusts(LookupResult::Found, purpose) {
        let seen = match eval.read(node, connected, &request, None).await? {
            ReadResult::Found(outputs) => Some((LookupResult::Found, outputs)),
            ReadResult::Absent(outputs) => Some((LookupResult::Absent, outputs)),
            ReadResult::NotYet(_) => None,
        };
        if let Some((seen, outputs)) = seen.filter(|(seen, _)| upstream.trusts(*seen, purpose)) {
            eval.set_outputs(node, outputs);
            result = seen;
        }
    }
    if result == LookupResult::Deferred && purpose == Purpose::Display {
        return Ok(Planned::new(Decision::Skipped));
    }
    let facts = eval.graph.nodes[node].description.facts.clone();
    Ok(Planned { inputs: request.config.inputs, facts, ..Planned::new(Decision::Read(result)) })
}

/// Takes the outputs and facts of a resource that this run does not plan from its state record.
fn untouched(eval: &EvalContext, node: usize, decision: Decision, prior: Option<egs_state::Resource>) -> Planned {
    let Some(record) = prior else { return Planned::new(decision) };
    let stored = Value::map(record.outputs.iter().map(|(name, value)| (name, value.into())));
    eval.set_outputs(node, eval.outputs(node).merged(&stored));
    Planned {
        facts: Facts { provides: record.provides, requires: record.requires, ..Facts::default() },
        ..Planned::new(decision)
    }
}
