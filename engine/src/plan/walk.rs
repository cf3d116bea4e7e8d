//! Decides each resource of the config, in dependency order and concurrently.

use std::sync::Arc;
use std::time::Duration;

use egs_state::State;
use tokio::task::JoinSet;

use super::World;
use super::matching::Candidate;
use crate::config::Meta;
use crate::graph::Edge;
use crate::provider::{Facts, Intent, Proposal, Reading};
use crate::schedule::Schedule;
use crate::{Action, Diagnostic, Value, expr};

const AT_ONCE: usize = 32;

pub(crate) struct Planned {
    pub decision: Decision,
    /// As far as they were known.
    pub inputs: Value,
    pub facts: Facts,
    /// It, or something before it, has work to do in the apply.
    pending: bool,
}

pub(crate) enum Decision {
    /// Its `when` is false.
    Off,
    /// It is skipped, or outside the targets.
    Leave,
    /// It depends on a cluster that is out of reach.
    Blocked,
    /// That node has the same identity, and stands for both.
    Share(usize),
    Read {
        deferred: bool,
    },
    Manage(Box<Proposal>),
}

impl Planned {
    fn new(decision: Decision) -> Planned {
        Planned { decision, inputs: Value::NULL, facts: Facts::default(), pending: false }
    }

    pub fn intent(&self) -> Option<&Intent> {
        if let Decision::Manage(proposal) = &self.decision { proposal.intent.as_ref() } else { None }
    }

    pub(super) fn intent_mut(&mut self) -> Option<&mut Intent> {
        if let Decision::Manage(proposal) = &mut self.decision { proposal.intent.as_mut() } else { None }
    }

    pub(super) fn warnings(&self) -> &[String] {
        if let Decision::Manage(proposal) = &self.decision { &proposal.warnings } else { &[] }
    }
}

/// What a node's task needs to know of those before it.
struct Situation {
    active: bool,
    prior: Option<egs_state::Resource>,
    blocked: bool,
    after_changes: bool,
    /// A direct prerequisite is about to be made, so what exists now is stale.
    after_creation: bool,
    /// The node that owns its identity, and that node's inputs.
    owner: Option<(usize, Value)>,
}

pub(super) async fn walk(
    world: &Arc<World>,
    active: &[bool],
    candidates: &[Candidate],
    state: &State,
) -> Result<Vec<Planned>, Vec<Diagnostic>> {
    let graph = &world.graph;
    let mut nodes: Vec<Planned> = active.iter().map(|_| Planned::new(Decision::Blocked)).collect();
    let mut schedule = Schedule::new(&graph.dag, vec![Duration::from_secs(1); nodes.len()], AT_ONCE);
    let (mut running, mut errors) = (JoinSet::new(), Vec::new());
    loop {
        while let Some(node) = schedule.start() {
            let before = || graph.dag.prerequisites(node).map(|first| &nodes[first]);
            let mut twins = std::iter::successors(graph.twins[node], |twin| graph.twins[*twin]);
            let owner = twins.find(|twin| matches!(nodes[*twin].decision, Decision::Manage(_)));
            let situation = Situation {
                active: active[node],
                prior: candidates[node].same.as_ref().and_then(|address| state.resources.get(address)).cloned(),
                blocked: before().any(|first| matches!(first.decision, Decision::Blocked)),
                after_changes: before().any(|first| first.pending),
                after_creation: before()
                    .any(|first| first.intent().is_some_and(|intent| intent.action == Action::Create)),
                owner: owner.map(|owner| (owner, nodes[owner].inputs.clone())),
            };
            let world = world.clone();
            running.spawn(async move { (node, decide(&world, node, situation).await) });
        }
        let Some(joined) = running.join_next().await else { break };
        let (node, result) =
            joined.map_err(|error| Diagnostic::error(format!("a planning task ended abnormally: {error}")))?;
        schedule.finish(node, result.is_ok());
        match result {
            Ok(planned) => nodes[node] = planned,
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

async fn decide(world: &World, node: usize, situation: Situation) -> Result<Planned, Diagnostic> {
    let Situation { active, prior, blocked, after_changes, after_creation, owner } = situation;
    let resource = &world.graph.nodes[node];
    let Some(reached) = world.site(node).filter(|_| active && !blocked) else {
        return Ok(untouched(world, node, if active { Decision::Blocked } else { Decision::Leave }, prior));
    };
    if !switched_on(world, node)? {
        world.set_outputs(node, Value::NULL);
        return Ok(Planned { pending: after_changes, ..Planned::new(Decision::Off) });
    }
    let request = world.request(node, reached, prior, after_changes)?;
    let inputs = request.draft.inputs.clone();
    if let Some((owner, theirs)) = owner {
        if theirs != inputs {
            return Err(resource.clash_with(&world.graph.nodes[owner]));
        }
        world.set_outputs(node, world.outputs(owner));
        return Ok(Planned { inputs, pending: after_changes, ..Planned::new(Decision::Share(owner)) });
    }
    if resource.spec.reads_only {
        let reading = if inputs.is_known() && !after_creation {
            Some(world.read(node, reached, &request, None).await?)
        } else {
            None
        };
        let outputs = match reading {
            Some(Reading::Found(outputs)) => Some(outputs),
            Some(Reading::Absent(outputs)) if !after_changes => Some(outputs),
            _ => None,
        };
        let deferred = outputs.is_none();
        outputs.into_iter().for_each(|outputs| world.set_outputs(node, outputs));
        let facts = resource.description.facts.clone();
        return Ok(Planned {
            decision: Decision::Read { deferred },
            inputs,
            facts,
            pending: after_changes || deferred,
        });
    }
    let mut proposal = reached.site.plan(&request).await.map_err(|failure| world.explain(node, &inputs, failure))?;
    for warning in &mut proposal.warnings {
        *warning = crate::redact::scrub(Diagnostic::warning(&*warning), &inputs).to_string();
    }
    world.set_outputs(node, proposal.outputs.clone());
    let (facts, pending) = (std::mem::take(&mut proposal.facts), after_changes || proposal.intent.is_some());
    Ok(Planned { decision: Decision::Manage(Box::new(proposal)), inputs, facts, pending })
}

/// A resource that this run does not plan speaks through its record.
fn untouched(world: &World, node: usize, decision: Decision, prior: Option<egs_state::Resource>) -> Planned {
    let Some(record) = prior else { return Planned::new(decision) };
    let stored = Value::map(record.outputs.iter().map(|(name, value)| (name, value.into())));
    world.set_outputs(node, world.outputs(node).merged(&stored));
    Planned {
        facts: Facts { provides: record.provides, early: Vec::new(), requires: record.requires },
        ..Planned::new(decision)
    }
}

fn switched_on(world: &World, node: usize) -> Result<bool, Diagnostic> {
    let resource = &world.graph.nodes[node];
    for (condition, span) in &resource.meta.when {
        let undecided = || {
            let error = Diagnostic::error("`when` reads something that is known only after apply").at(span);
            error.help("read only lookups of what exists now; give such a lookup `optional: true` and no `needs`")
        };
        let holds = expr::evaluate(condition, &world.bindings())
            .and_then(|condition| Meta::holds(&condition, span)?.ok_or_else(undecided));
        if !holds.map_err(|error| resource.explain(error.into()))? {
            return Ok(false);
        }
    }
    Ok(true)
}
