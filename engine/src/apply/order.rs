//! Builds the jobs of an apply and the order among them.
//!
//! A "node" is the index of a resource in the graph. The "early phase" is the part of a step that runs ahead of the
//! rest. A "fact" is a string that one resource provides and another requires. An edge that would close a cycle is
//! dropped, so edges are added in order of importance.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::event::{Task, Work};
use super::gate::Gate;
use crate::Action;
use crate::graph::Edge;
use crate::plan::{Decision, LookupResult, Plan, PlannedRemoval, RemovalKind, recorded_cluster_id};
use crate::schedule::Dag;

#[derive(Clone, Copy)]
pub(super) enum Job {
    Node(usize),
    EarlyPhase(usize),
    /// The removal at this index in the plan's removals.
    Remove(usize),
    /// The early phase of that removal.
    PreRemove(usize),
    /// The gate at this index in the order's gates.
    Gate(usize),
}

pub(super) struct Order {
    /// All jobs. The graph's nodes come first, so a node's index is also the index of its job.
    pub jobs: Vec<Job>,
    pub gates: Vec<Gate>,
    pub dag: Dag<()>,
    pub costs: Vec<Duration>,
    /// For each job that has work to do, its index in `tasks`.
    pub task_of: Vec<Option<usize>>,
    pub tasks: Vec<Task>,
    /// For each job, the dependents that wait only for its writes: the lookups of the objects that a node writes, and
    /// the removals after a removal.
    pub followers: HashMap<usize, Vec<usize>>,
    /// The edges from each job of a rollout's batch to each of the next batch.
    batch_edges: HashSet<(usize, usize)>,
}

impl Order {
    pub fn of(plan: &Plan) -> Order {
        let count = plan.nodes.len();
        let mut jobs: Vec<Job> = (0..count).map(Job::Node).chain((0..plan.removals.len()).map(Job::Remove)).collect();
        // The first job of each node is its early phase, if it has one.
        let mut first_job: Vec<usize> = (0..count).collect();
        for node in (0..count)
            .filter(|node| plan.nodes[*node].change().is_some_and(|change| change.operation.has_early_phase()))
        {
            first_job[node] = jobs.len();
            jobs.push(Job::EarlyPhase(node));
        }
        let mut pre_removals = BTreeMap::new();
        for (position, old) in plan.removals.iter().enumerate() {
            if matches!(&old.kind, RemovalKind::Remove(removal) if removal.operation.has_early_phase()) {
                pre_removals.insert(&old.address, jobs.len());
                jobs.push(Job::PreRemove(position));
            }
        }
        let (gates, first_gate) = (Gate::all(plan), jobs.len());
        jobs.extend((0..gates.len()).map(Job::Gate));
        let mut dag = Dag::new(jobs.len());
        required_edges(plan, &first_job, &mut dag);
        for (job, gate) in (first_gate..).zip(&gates) {
            gate.earlier.iter().for_each(|node| _ = dag.order(*node, job, ()));
            gate.nodes.iter().for_each(|node| _ = dag.order(job, first_job[*node], ()));
        }
        for (first, then) in &plan.awaited {
            dag.order(*first, *then, ());
        }
        removal_edges(plan, &first_job, &mut dag);
        for (first, then, early) in &plan.inferred {
            dag.order(if *early { first_job[*first] } else { *first }, *then, ());
        }
        early_phase_edges(plan, &first_job, &mut dag);
        optional_edges(plan, &first_job, &mut dag);
        pre_removal_edges(plan, &pre_removals, &mut dag);
        for (job, gate) in (first_gate..).zip(&gates) {
            gate.earlier_removals.iter().for_each(|position| _ = dag.order(count + position, job, ()));
            for position in &gate.removals {
                let early_phase = pre_removals.get(&plan.removals[*position].address).copied();
                early_phase.into_iter().chain([count + position]).for_each(|then| _ = dag.order(job, then, ()));
            }
        }
        let mut order = Order {
            costs: vec![Duration::ZERO; jobs.len()],
            task_of: vec![None; jobs.len()],
            tasks: Vec::new(),
            followers: readers_after_write(plan, &dag)
                .into_iter()
                .chain(removals_after_deletion(plan, &mut dag))
                .collect(),
            batch_edges: batch_edges(plan, &first_job).collect(),
            jobs,
            gates,
            dag,
        };
        order.find_tasks(plan);
        order
    }

    /// Whether `next` must wait until `job` is confirmed, and not only until it has run.
    pub fn awaits_confirmation(&self, job: usize, next: usize) -> bool {
        matches!(self.jobs[next], Job::Remove(_) | Job::PreRemove(_) | Job::Gate(_))
            || self.batch_edges.contains(&(job, next))
    }

    fn find_tasks(&mut self, plan: &Plan) {
        const BRIEF: Duration = Duration::from_secs(1);
        // For each job, this holds the nearest tasks at or before it.
        let mut nearest: Vec<BTreeSet<usize>> = vec![BTreeSet::new(); self.jobs.len()];
        for job in self.dag.sorted() {
            let before: BTreeSet<usize> =
                self.dag.prerequisites(job).flat_map(|first| nearest[first].iter().copied()).collect();
            let of_node = |node: usize, work, cost| {
                let resource = &plan.eval.graph.nodes[node];
                Some((resource.address.clone(), resource.meta.cluster.clone(), work, cost))
            };
            let task = match self.jobs[job] {
                Job::EarlyPhase(node) => {
                    let cost = plan.nodes[node].change().map(|change| change.operation.early_phase_cost());
                    of_node(node, Work::Prepare, cost.unwrap_or_default().max(BRIEF))
                }
                Job::Node(node) => match (&plan.nodes[node].decision, plan.nodes[node].change()) {
                    // A read costs nothing and so takes no slot. Otherwise it could starve the step that it waits for.
                    (Decision::Read(result), _) if *result == LookupResult::Deferred || !before.is_empty() => {
                        of_node(node, Work::Read, Duration::ZERO)
                    }
                    (_, Some(change)) => of_node(node, Work::Change(change.action), change.cost.max(BRIEF)),
                    _ => None,
                },
                Job::Gate(gate) => Some((self.gates[gate].rollout.clone(), None, Work::Soak, Duration::ZERO)),
                Job::Remove(position) | Job::PreRemove(position) => {
                    let old = &plan.removals[position];
                    let work = match self.jobs[job] {
                        Job::PreRemove(_) => Work::Prepare,
                        _ => Work::Change(old.shown().map_or(Action::Delete, |(action, _, _)| action)),
                    };
                    Some((old.address.as_str().into(), plan.state.resources[&old.address].cluster.clone(), work, BRIEF))
                }
            };
            nearest[job] = match task {
                None => before,
                Some((address, cluster, work, cost)) => {
                    let id = self.tasks.len();
                    self.tasks.push(Task { id, address, cluster, work, waits_for: before.into_iter().collect() });
                    (self.task_of[job], self.costs[job]) = (Some(id), cost);
                    BTreeSet::from([id])
                }
            };
        }
    }
}

/// Adds the edges that the config states. They have no cycle.
fn required_edges(plan: &Plan, first_job: &[usize], dag: &mut Dag<()>) {
    let graph = &plan.eval.graph;
    for (first, then, edge) in graph.dag.edges() {
        match edge {
            Edge::Fact(_) | Edge::Affects => false,
            Edge::Needs => dag.order(first, first_job[then], ()),
            _ => dag.order(first, then, ()),
        };
    }
    for (node, early_phase) in first_job.iter().enumerate().filter(|(node, first)| node != *first) {
        dag.order(*early_phase, node, ());
    }
    for (first, then) in batch_edges(plan, first_job) {
        dag.order(first, then, ());
    }
    for (position, old) in plan.removals.iter().enumerate() {
        old.replaced_by.into_iter().for_each(|node| _ = dag.order(plan.nodes.len() + position, first_job[node], ()));
    }
}

fn batch_edges(plan: &Plan, first_job: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let graph = &plan.eval.graph;
    graph.nodes.iter().zip(first_job).flat_map(|(resource, then)| {
        resource.meta.follows.iter().filter_map(|address| Some((graph.position(address)?, *then)))
    })
}

fn early_phase_edges(plan: &Plan, first_job: &[usize], dag: &mut Dag<()>) {
    for (node, planned) in plan.nodes.iter().enumerate() {
        for fact in planned.change().into_iter().flat_map(|change| change.operation.early_phase_requires()) {
            for supplier in plan.facts.providers(&plan.eval.graph.cluster_ids[node], &fact) {
                dag.order(if supplier.early { first_job[supplier.node] } else { supplier.node }, first_job[node], ());
            }
        }
    }
}

fn readers_after_write(plan: &Plan, dag: &Dag<()>) -> HashMap<usize, Vec<usize>> {
    let mut readers: HashMap<usize, Vec<usize>> = HashMap::new();
    for (first, then, edge) in plan.eval.graph.dag.edges() {
        let (given, asked) = (&plan.nodes[first].facts, &plan.nodes[then].facts);
        let is_inferred_read = matches!((edge, &plan.nodes[then].decision), (Edge::Fact(_), Decision::Read(_)));
        if is_inferred_read
            && asked
                .requires
                .iter()
                .filter(|fact| given.provides.contains(fact))
                .all(|fact| given.provided_on_write.contains(fact))
            && dag.prerequisites(then).any(|job| job == first)
        {
            readers.entry(first).or_default().push(then);
        }
    }
    readers
}

/// Returns the removals that need not wait while Kubernetes finishes an earlier removal's deletions: those that only
/// delete objects. A hook, a command or a new resource may rely on the earlier objects being gone, so it gets an edge
/// of its own from each removal that could otherwise be overtaken.
fn removals_after_deletion(plan: &Plan, dag: &mut Dag<()>) -> HashMap<usize, Vec<usize>> {
    let removal = |job: usize| plan.removals.get(job.checked_sub(plan.nodes.len())?);
    let only_deletes = |job: &usize| {
        let has_objects = |old: &PlannedRemoval| !plan.state.resources[&old.address].provider_data.objects.is_empty();
        removal(*job).is_some_and(|old| has_objects(old) && old.effects().is_empty())
    };
    let mut followers = HashMap::new();
    for job in dag.sorted().into_iter().rev().filter(|job| removal(*job).is_some()) {
        let next = Vec::from_iter(dag.dependents(job).filter(only_deletes));
        let later = next.iter().flat_map(|next| dag.dependents(*next)).filter(|later| !only_deletes(later));
        BTreeSet::from_iter(later).into_iter().for_each(|later| _ = dag.order(job, later, ()));
        followers.extend((!next.is_empty()).then_some((job, next)));
    }
    followers
}

fn removal_jobs(plan: &Plan) -> HashMap<&String, usize> {
    plan.removals.iter().enumerate().map(|(position, old)| (&old.address, plan.nodes.len() + position)).collect()
}

/// Orders the removals: first by `remove_after`, and then by the stored dependencies in reverse.
fn removal_edges(plan: &Plan, first_job: &[usize], dag: &mut Dag<()>) {
    let jobs = removal_jobs(plan);
    let records = || plan.removals.iter().map(|old| (jobs[&old.address], &plan.state.resources[&old.address]));
    for (job, record) in records() {
        record
            .remove_after
            .iter()
            .filter_map(|address| jobs.get(address))
            .for_each(|first| _ = dag.order(*first, job, ()));
    }
    // A resource that `remove_after` removes first is not recreated until the resource that names it is removed too.
    let successors: HashMap<&String, usize> =
        plan.removals.iter().filter_map(|old| Some((&old.address, old.replaced_by?))).collect();
    for (job, record) in records() {
        for node in record.remove_after.iter().filter_map(|address| successors.get(address)) {
            dag.order(job, first_job[*node], ());
        }
    }
    // Each cycle among these edges has an edge into a resource that is removed first. Those edges are added last, so
    // they are the ones to be dropped.
    let removed_first: HashSet<&String> = records().flat_map(|(_, record)| &record.remove_after).collect();
    for into_removed_first in [false, true] {
        for (job, record) in records() {
            let needs = record.needs.iter().filter(|address| removed_first.contains(address) == into_removed_first);
            needs.filter_map(|address| jobs.get(address)).for_each(|then| _ = dag.order(job, *then, ()));
        }
    }
    // An object that an operator deletes along with a resource is recreated only after that removal has seen it
    // disappear.
    for (old, (job, record)) in plan.removals.iter().zip(records()) {
        let deletions = old.shown().into_iter().flat_map(|(_, _, objects)| objects).filter(|change| change.indirect);
        for fact in deletions.filter_map(|change| change.contains.as_ref()) {
            for supplier in plan.facts.providers(recorded_cluster_id(&plan.state, record), fact) {
                dag.order(job, first_job[supplier.node], ());
            }
        }
    }
}

/// Adds edges between removals and other steps that are useful but not essential.
fn optional_edges(plan: &Plan, first_job: &[usize], dag: &mut Dag<()>) {
    let (graph, jobs) = (&plan.eval.graph, removal_jobs(plan));
    let mut old_holders = HashMap::new();
    for old in &plan.removals {
        let record = &plan.state.resources[&old.address];
        old_holders.extend(
            record.provides.iter().map(|fact| ((recorded_cluster_id(&plan.state, record), fact), jobs[&old.address])),
        );
    }
    let mut given_up = HashMap::new();
    for (node, planned) in plan.nodes.iter().enumerate().filter(|(_, planned)| planned.change().is_some()) {
        let kept: HashSet<&String> = planned.facts.provides.iter().collect();
        let held = plan.records[node].iter().flat_map(|address| &plan.state.resources[address].provides);
        given_up.extend(
            held.filter(|fact| !kept.contains(fact)).map(|fact| ((graph.cluster_ids[node].as_str(), fact), node)),
        );
    }
    // The previous owner of an object is removed, or gives the object up, before the new owner creates it.
    for (node, planned) in plan.nodes.iter().enumerate().filter(|(_, planned)| planned.change().is_some()) {
        let names = planned.facts.provides.iter().map(|fact| (graph.cluster_ids[node].as_str(), fact));
        for job in names.filter_map(|name| old_holders.get(&name).or(given_up.get(&name))) {
            dag.order(*job, first_job[node], ());
        }
    }
    // Before a resource is removed, its users are removed or updated.
    for (address, record) in &plan.state.resources {
        let remaining = || graph.position(&plan.moves.get(address).unwrap_or(address).as_str().into());
        let Some(user) = jobs.get(address).copied().or_else(remaining) else { continue };
        let needed = record.needs.iter().filter_map(|address| jobs.get(address));
        let required = record
            .requires
            .iter()
            .filter_map(|fact| old_holders.get(&(recorded_cluster_id(&plan.state, record), fact)));
        needed.chain(required).for_each(|job| _ = dag.order(user, *job, ()));
    }
    // A replaced resource is not removed until its replacement is ready to start.
    for (old, node) in plan.removals.iter().filter_map(|old| Some((old, old.replaced_by?))) {
        graph.dag.prerequisites(node).for_each(|first| _ = dag.order(first, jobs[&old.address], ()));
    }
}

/// Orders the early phase of each removal before the removal of the resource and of its dependents. `early_jobs` maps
/// addresses to the jobs of those phases.
fn pre_removal_edges(plan: &Plan, early_jobs: &BTreeMap<&String, usize>, dag: &mut Dag<()>) {
    let jobs = removal_jobs(plan);
    let with_early_phase = || plan.removals.iter().filter_map(|old| Some((old, *early_jobs.get(&old.address)?)));
    for (old, early_phase) in with_early_phase() {
        for address in old.dependents.iter().chain([&old.address]) {
            dag.order(early_phase, jobs[address], ());
        }
        old.dependents
            .iter()
            .filter_map(|address| early_jobs.get(address))
            .for_each(|first| _ = dag.order(*first, early_phase, ()));
    }
    for (node, early_phase) in with_early_phase().filter_map(|(old, early_phase)| Some((old.replaced_by?, early_phase)))
    {
        plan.eval.graph.dag.prerequisites(node).for_each(|first| _ = dag.order(first, early_phase, ()));
    }
}
