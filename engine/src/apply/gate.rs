//! The gate before a batch of a rollout, which opens once the earlier batches have been healthy for `soak`. A "node" is
//! the index of a resource in the graph.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::job::Run;
use crate::plan::{Decision, Plan};
use crate::provider::Progress;
use crate::{Address, Batch, Diagnostic, redact};

/// A problem fails the gate once it has lasted this long. A shorter one starts the soak again.
const GRACE: Duration = Duration::from_secs(10);
/// A problem that keeps coming back fails the gate too.
const MAX_RESTARTS: usize = 2;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MAX_PROBLEMS_SHOWN: usize = 5;

pub(super) struct Gate {
    /// The entry that has the `for_each`.
    pub rollout: Address,
    batch: Batch,
    /// The nodes of the earlier batches.
    pub earlier: Vec<usize>,
    /// The batch's own nodes.
    pub nodes: Vec<usize>,
    /// The positions of the removals that belong to the batch's instances.
    pub removals: Vec<usize>,
    /// The same for the earlier batches.
    pub earlier_removals: Vec<usize>,
}

impl Gate {
    /// Returns a gate for each batch that changes something, and is not its rollout's first.
    pub fn all(plan: &Plan) -> Vec<Gate> {
        let mut rollouts = BTreeMap::<&Address, BTreeMap<usize, (Batch, Vec<usize>, HashSet<&Address>)>>::new();
        for (node, resource) in plan.eval.graph.nodes.iter().enumerate().filter(|(_, resource)| !resource.implied) {
            for member in &resource.meta.rollouts {
                let batch = rollouts.entry(&member.rollout).or_default().entry(member.batch.number);
                let (_, nodes, instances) = batch.or_insert_with(|| (member.batch, Vec::new(), HashSet::new()));
                nodes.push(node);
                instances.insert(&member.instance);
            }
        }
        let mut gates = Vec::new();
        for (rollout, batches) in rollouts {
            let (mut earlier, mut earlier_removals) = (Vec::new(), Vec::new());
            for (batch, nodes, instances) in batches.into_values() {
                let is_own = |position: &usize| {
                    let address = Address::from(plan.removals[*position].address.as_str());
                    instances.iter().any(|instance| address.is_within(instance.as_str()))
                };
                let removals = Vec::from_iter((0..plan.removals.len()).filter(is_own));
                let has_changes = !removals.is_empty() || nodes.iter().any(|it| plan.nodes[*it].change().is_some());
                if has_changes && (!earlier_removals.is_empty() || earlier.iter().any(|node| is_checked(plan, *node))) {
                    let (rollout, earlier, nodes) = (rollout.clone(), earlier.clone(), nodes.clone());
                    let (removals, earlier_removals) = (removals.clone(), earlier_removals.clone());
                    gates.push(Gate { rollout, batch, earlier, nodes, removals, earlier_removals });
                }
                earlier.extend(nodes);
                earlier_removals.extend(removals);
            }
        }
        gates
    }
}

/// A resource that is skipped, or is outside the targets, holds no batch back.
fn is_checked(plan: &Plan, node: usize) -> bool {
    matches!(plan.nodes[node].decision, Decision::Manage(_))
}

impl Run {
    pub(super) async fn soak(&self, gate: &Gate, progress: &dyn Progress) -> Result<(), Diagnostic> {
        let (soak, number) = (Duration::from_secs(gate.batch.soak_seconds), gate.batch.number);
        let (mut since, mut was_healthy, mut restarts) = (Instant::now(), true, 0);
        while !self.stop.load(Ordering::Relaxed) {
            let problems = join_all(gate.earlier.iter().map(|node| self.problems(*node))).await.concat();
            if problems.is_empty() != was_healthy {
                (since, was_healthy) = (Instant::now(), problems.is_empty());
                restarts += usize::from(!was_healthy);
            }
            match problems.first() {
                None if since.elapsed() >= soak => break,
                None => progress
                    .set_status(&format!("batch {number} starts when the earlier ones have been healthy for {soak:?}")),
                Some(_) if since.elapsed() >= GRACE || restarts > MAX_RESTARTS => {
                    let error =
                        Diagnostic::error(format!("batch {number} is held back, since an earlier one is not healthy"));
                    let error = problems.iter().take(MAX_PROBLEMS_SHOWN).fold(error, |error, it| error.followed_by(it));
                    return Err(error.within(&gate.rollout).help("fix the cause, and apply again to resume"));
                }
                Some(first) => progress.set_status(&format!("waiting: {first}")),
            }
            let left = if was_healthy { soak.saturating_sub(since.elapsed()) } else { Duration::ZERO };
            sleep((soak / 20).min(left).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        Ok(())
    }

    /// Returns what is wrong with a resource. Health that cannot be read counts as a problem.
    async fn problems(&self, node: usize) -> Vec<String> {
        let (eval, inputs) = (&self.plan.eval, &self.plan.nodes[node].inputs);
        let resource = &eval.graph.nodes[node];
        let record = self.state_writer.lock().await.state.resources.get(resource.address.as_str()).cloned();
        let Some((record, connected)) = record.zip(eval.cluster(node)).filter(|_| is_checked(&self.plan, node)) else {
            return Vec::new();
        };
        let found = connected.handle.problems(&resource.to_config(inputs.clone()), &record).await;
        let line =
            |problem| redact::scrub_text(&format!("{}: {problem}", resource.address), &eval.secrets_of(node, inputs));
        found.unwrap_or_else(|error| vec![error.to_string()]).into_iter().map(line).collect()
    }
}
