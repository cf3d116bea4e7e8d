//! Plans each resource of the config, concurrently and in dependency order. A "node" is the index of a resource in the
//! graph, and a "fact" is a string that one resource provides and another requires.

use std::sync::Arc;
use std::time::Duration;

use egs_state::State;
use tokio::task::JoinSet;

use super::matching::Candidate;
use super::probes::Probes;
use super::sites::Reached;
use super::upstream::{Purpose, Sight, UpstreamChanges};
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
    Off,
    /// The resource has `skip: true`, or is outside the targets.
    Leave,
    /// The resource depends on an unreachable cluster.
    Blocked,
    /// The given node has the same identity, and manages the resource for both.
    Share(usize),
    /// The resource is a lookup.
    Read(Sight),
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
        if let Decision::Manage(proposal) = &self.decision { proposal.change.as_ref() } else { None }
    }

    pub(super) fn change_mut(&mut self) -> Option<&mut PlannedChange> {
        if let Decision::Manage(proposal) = &mut self.decision { proposal.change.as_mut() } else { None }
    }

    pub(super) fn warnings(&self) -> &[String] {
        if let Decision::Manage(proposal) = &self.decision { &proposal.warnings } else { &[] }
    }
}

/// What the task that plans a node must know about the run and about the nodes before it.
struct Situation {
    active: bool,
    prior: Option<egs_state::Resource>,
    replaces: Option<egs_state::Resource>,
    outlook: UpstreamChanges,
    /// Whether the node reads outputs that may become known during the apply.
    awaits_values: bool,
    /// An earlier node that manages the same identity, and that node's inputs.
    owner: Option<(usize, Value)>,
    /// Whether the live resource is removed first, and then created again.
    renewed: bool,
    changing_facts: Vec<String>,
    unverified: Vec<egs_state::Object>,
    /// The node's result from the previous walk.
    earlier: Planned,
}

/// Plans all nodes. `nodes` is empty or holds the previous walk's results, which are reused where the request is
/// unchanged.
pub(super) async fn walk(
    world: &Arc<EvalContext>,
    active: &[bool],
    candidates: &[Candidate],
    state: &State,
    probes: &Probes,
    options: &PlanOptions,
    mut nodes: Vec<Planned>,
) -> Result<Vec<Planned>, Vec<Diagnostic>> {
    let graph = &world.graph;
    nodes.resize_with(active.len(), || Planned::new(Decision::Blocked));
    let mut outlooks = vec![UpstreamChanges::default(); nodes.len()];
    let mut schedule = Schedule::new(&graph.dag, vec![Duration::from_secs(1); nodes.len()], AT_ONCE);
    let (mut running, mut errors) = (JoinSet::new(), Vec::new());
    let record = |address: &Option<String>| state.resources.get(address.as_ref()?).cloned();
    loop {
        while let Some(node) = schedule.start() {
            let mut twins = std::iter::successors(graph.twins[node], |twin| graph.twins[*twin]);
            let owner = twins.find(|twin| matches!(nodes[*twin].decision, Decision::Manage(_)));
            let outlook = UpstreamChanges::before(graph, node, |first| outlooks[first]);
            let mut sources = graph.nodes[node].references().filter_map(|address| graph.position(&address));
            let awaits_values =
                sources.any(|first| outlooks[first].changes && !matches!(nodes[first].decision, Decision::Leave));
            let situation = Situation {
                awaits_values,
                active: active[node],
                renewed: candidates[node].renewed.is_some(),
                changing_facts: probes.changing_facts(node, &nodes),
                unverified: options.unverified.get(&graph.nodes[node].address).cloned().unwrap_or_default(),
                prior: record(&candidates[node].same),
                replaces: record(&candidates[node].replaces),
                outlook,
                owner: owner.map(|owner| (owner, nodes[owner].inputs.clone())),
                earlier: std::mem::replace(&mut nodes[node], Planned::new(Decision::Blocked)),
            };
            let world = world.clone();
            running.spawn(async move { (node, outlook, decide(&world, node, situation).await) });
        }
        let Some(joined) = running.join_next().await else { break };
        let (node, outlook, result) =
            joined.map_err(|error| Diagnostic::error(format!("a planning task ended abnormally: {error}")))?;
        schedule.finish(node, result.is_ok());
        match result {
            Ok(planned) => (outlooks[node], nodes[node]) = (outlook.after(&planned.decision), planned),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        Diagnostic::tidy(&mut errors);
        return Err(errors);
    }
    let mut needed: Vec<bool> = graph.nodes.iter().map(|resource| !resource.implied).collect();
    for (implied, user, _) in graph.dag.edges().filter(|(_, _, edge)| **edge == Edge::Implied) {
        needed[implied] |= !matches!(nodes[user].decision, Decision::Off);
    }
    (0..nodes.len()).filter(|node| !needed[*node]).for_each(|node| nodes[node] = Planned::new(Decision::Off));
    Ok(nodes)
}

async fn decide(world: &EvalContext, node: usize, situation: Situation) -> Result<Planned, Diagnostic> {
    let Situation { active, prior, outlook, awaits_values, owner, renewed, changing_facts, earlier, .. } = situation;
    let Situation { replaces, unverified, .. } = situation;
    let resource = &world.graph.nodes[node];
    world.set_outputs(node, resource.description.outputs.clone());
    let Some(reached) = world.cluster(node).filter(|_| active && !outlook.blocked) else {
        return Ok(untouched(world, node, if active { Decision::Blocked } else { Decision::Leave }, prior));
    };
    if !world.is_switched_on(node)? {
        world.set_outputs(node, Value::NULL);
        return Ok(Planned::new(Decision::Off));
    }
    let request = PlanRequest {
        has_upstream_changes: outlook.changes,
        replaces,
        is_recreated: renewed,
        changing_facts,
        unverified,
        ..world.request(node, reached, prior)?
    };
    let only_displayed = resource.spec.reads_only && world.purposes[node] == Purpose::Display;
    if !awaits_values && !only_displayed {
        world.require_known(node, &request)?;
    }
    if resource.spec.reads_only {
        return look(world, node, reached, request, outlook).await;
    }
    let inputs = request.config.inputs.clone();
    if let Some((owner, theirs)) = owner {
        if theirs != inputs && !resource.yields() {
            return Err(resource.clash_with(&world.graph.nodes[owner]));
        }
        world.set_outputs(node, world.outputs(owner));
        return Ok(Planned { inputs, ..Planned::new(Decision::Share(owner)) });
    }
    if let Decision::Manage(proposal) = &earlier.decision
        && earlier.inputs == inputs
        && earlier.changing_facts == request.changing_facts
        && !renewed
    {
        world.set_outputs(node, proposal.outputs.clone());
        return Ok(earlier);
    }
    let mut proposal = reached.handle.plan(&request).await.map_err(|failure| world.explain(node, &inputs, failure))?;
    if let Some(intent) = proposal.change.as_mut().filter(|_| renewed) {
        (intent.action, intent.deferred, proposal.outputs) =
            (Action::Replace, true, resource.description.outputs.clone());
    }
    scrub_prose(&mut proposal, &world.secrets_of(node, &inputs));
    proposal.outputs = world.mark_outputs(node, proposal.outputs);
    world.set_outputs(node, proposal.outputs.clone());
    let facts = std::mem::take(&mut proposal.facts);
    let PlanRequest { changing_facts, has_upstream_changes, .. } = request;
    Ok(Planned { decision: Decision::Manage(Box::new(proposal)), inputs, facts, changing_facts, has_upstream_changes })
}

/// Hides secrets in notes, effects and warnings. Diffs are left alone: they are masked by field, and masking each
/// `postgres` in them would reveal that it is the password.
fn scrub_prose(proposal: &mut PlanResponse, secrets: &Value) {
    let prose = proposal.change.iter_mut().flat_map(|PlannedChange { notes, objects, effects, .. }| {
        let details = effects.iter_mut().map(|effect| &mut effect.detail);
        notes.iter_mut().chain(objects.iter_mut().filter_map(|change| change.note.as_mut())).chain(details)
    });
    for text in prose.chain(&mut proposal.warnings) {
        *text = redact::scrub(Diagnostic::warning(&*text), secrets).to_string();
    }
}

/// Reads a lookup now if its result will still hold during the apply. Otherwise the lookup is deferred to the apply.
async fn look(
    world: &EvalContext,
    node: usize,
    reached: &Reached,
    request: PlanRequest,
    outlook: UpstreamChanges,
) -> Result<Planned, Diagnostic> {
    let purpose = world.purposes[node];

    let mut sight = Sight::Deferred;
    if request.config.inputs.is_known() && outlook.trusts(Sight::Found, purpose) {
        let seen = match world.read(node, reached, &request, None).await? {
            ReadResult::Found(outputs) => Some((Sight::Found, outputs)),
            ReadResult::Absent(outputs) => Some((Sight::Absent, outputs)),
            ReadResult::NotYet(_) => None,
        };
        if let Some((seen, outputs)) = seen.filter(|(seen, _)| outlook.trusts(*seen, purpose)) {
            world.set_outputs(node, outputs);
            sight = seen;
        }
    }
    if sight == Sight::Deferred && purpose == Purpose::Display {
        return Ok(Planned::new(Decision::Leave));
    }
    let facts = world.graph.nodes[node].description.facts.clone();
    Ok(Planned { inputs: request.config.inputs, facts, ..Planned::new(Decision::Read(sight)) })
}

/// Takes the outputs and facts of a resource that this run does not plan from its state record.
fn untouched(world: &EvalContext, node: usize, decision: Decision, prior: Option<egs_state::Resource>) -> Planned {
    let Some(record) = prior else { return Planned::new(decision) };
    let stored = Value::map(record.outputs.iter().map(|(name, value)| (name, value.into())));
    world.set_outputs(node, world.outputs(node).merged(&stored));
    Planned {
        facts: Facts { provides: record.provides, requires: record.requires, ..Facts::default() },
        ..Planned::new(decision)
    }
}
