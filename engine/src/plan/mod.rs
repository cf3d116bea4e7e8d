//! Planning compares the config with the state and with what is live, and changes nothing.
//!
//! A "node" is the index of a resource in the graph, and a "record" is a resource's entry in the state. A "fact" is a
//! string that one resource provides and another requires, from which their order is inferred.

mod affected;
mod cascade;
mod change;
mod checks;
mod connections;
pub(crate) mod deletions;
mod disown;
mod eval_context;
mod forget;
mod implied;
pub(crate) mod matching;
mod removal;
mod replace;
mod select;
mod targets;
mod upstream;
mod view;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use egs_state::State;

pub use change::Change;
pub(crate) use change::fold_deletions;
pub(crate) use connections::{ConnectedCluster, Connections, recorded_cluster_id};
pub use disown::disown;
pub(crate) use eval_context::EvalContext;
pub(crate) use removal::{PlannedRemoval, RemovalKind};
pub(crate) use upstream::LookupResult;
pub(crate) use walk::{Decision, Planned};

use self::affected::AffectedNodes;
use self::cascade::Cascade;
use self::connections::ClusterName;
use self::deletions::Steps;
use self::targets::{ExtraTargets, Walked};
use crate::config::Resource;
use crate::graph::{Discovered, Edge, FactIndex, Graph};
use crate::outcome::deleted_uids;
use crate::provider::{ObjectChange, PrefetchHint, RemovalOptions};
use crate::{Address, Config, Diagnostic, Provider, Reason, Selection, Uncompared, UncomparedReason, Value};

#[derive(Clone, Default)]
pub struct PlanOptions {
    pub destroy: bool,
    pub selection: Selection,
    /// Whether to continue if a cluster holds a stack of this name that belongs to another state.
    pub adopt: bool,
    /// The addresses to destroy and recreate even if nothing has changed. They are matched like targets.
    pub replace: Vec<String>,
    pub removal: RemovalOptions,
    /// Whether to include the object bodies of a first install.
    pub detailed: bool,
    /// The objects of each resource to plan without a dry run, as an earlier plan with read-only credentials did.
    pub unverified: BTreeMap<Address, Vec<egs_state::Object>>,
}

/// The result of planning. Every output format, the prompt and the exit status are derived from it.
pub struct Plan {
    changes: Vec<Change>,
    warnings: Vec<Diagnostic>,
    pub(crate) options: PlanOptions,
    pub(crate) state: State,
    /// Whether `state` was read from the backend. If not, it is new, and no other run has its lineage (its id).
    pub(crate) has_stored_state: bool,
    pub(crate) eval: Arc<EvalContext>,
    /// The plan for each node of the graph.
    pub(crate) nodes: Vec<Planned>,
    pub(crate) removals: Vec<PlannedRemoval>,
    /// The nodes that lose `protect: true`.
    pub(crate) unprotected: Vec<usize>,
    /// The new address of each moved record, by its old address.
    pub(crate) moves: BTreeMap<String, String>,
    /// The address of each node's record before the moves.
    pub(crate) records: Vec<Option<String>>,
    /// The edges inferred from facts: the provider, its dependent, and whether the provider's early phase is enough.
    pub(crate) inferred: Vec<(usize, usize, bool)>,
    /// Pairs of nodes in which the second was planned on the assumption that the whole step of the first has run.
    pub(crate) awaited: Vec<(usize, usize)>,
    /// The facts of the resources that remain after the apply.
    pub(crate) facts: FactIndex,
    pub(crate) outputs: Vec<(String, Value)>,
}

impl Plan {
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Returns an error for each unreachable cluster. Resources that depend on such a cluster are not in the plan.
    pub fn unreachable(&self) -> &[Diagnostic] {
        &self.eval.connections.unreachable
    }

    /// Returns the resources that could not be compared because a cluster or an API is unreachable.
    pub fn uncompared(&self) -> Vec<Uncompared> {
        let configured = self.eval.graph.nodes.iter().zip(&self.nodes);
        let configured =
            configured.filter(|(it, planned)| matches!(planned.decision, Decision::Blocked) && !it.spec.reads_only);
        let blocked_removals = self.removals.iter().filter(|old| matches!(old.kind, RemovalKind::Blocked));
        let addresses: BTreeSet<Address> = configured
            .map(|(it, _)| it.address.clone())
            .chain(blocked_removals.map(|old| old.address.as_str().into()))
            .collect();
        let unread = self.eval.graph.nodes.iter().zip(&self.nodes).filter(
            |(_, planned)| matches!(&planned.decision, Decision::Manage(it) if it.is_unreadable && it.change.is_none()),
        );
        let unread = unread.map(|(it, _)| Uncompared { address: it.address.clone(), reason: UncomparedReason::Unread });
        addresses
            .into_iter()
            .map(|address| Uncompared { address, reason: UncomparedReason::Unreachable })
            .chain(unread)
            .collect()
    }

    /// Returns one of the config's outputs, including its secrets. An output that is known only after apply is an
    /// error.
    pub fn output(&self, name: &str) -> Result<Value, Diagnostic> {
        let unknown = || Diagnostic::unknown("output", name, self.outputs.iter().map(|(name, _)| name.as_str()));
        let (_, value) = self.outputs.iter().find(|(other, _)| other == name).ok_or_else(unknown)?;
        let value = crate::expr::evaluate(value, &self.eval.bindings())?;
        let early = || Diagnostic::error(format!("the output `{name}` is known only after apply")).help("apply first");
        value.is_known().then_some(value).ok_or_else(early)
    }

    /// Fails if the plan loses data and that is not allowed. [`crate::apply`] checks this too, but a caller may check
    /// first, before it asks for approval.
    pub fn check_data_loss(&self, is_allowed: bool) -> Result<(), Diagnostic> {
        let losing = self.changes.iter().filter(|change| change.loses_data());
        let addresses: Vec<&str> = losing.map(|change| change.address.as_str()).collect();
        if is_allowed || addresses.is_empty() {
            return Ok(());
        }
        let error = Diagnostic::error(format!("nothing was changed: the plan loses data in {}", addresses.join(", ")));
        Err(error.help("pass --allow-data-loss if that is intended"))
    }

    /// Like [`Plan::check_data_loss`], for evictions and blocked nodes.
    pub fn check_evictions(&self, is_allowed: bool) -> Result<(), Diagnostic> {
        let evicting = self.changes.iter().filter(|change| change.is_disruptive());
        let addresses = Vec::from_iter(evicting.map(|change| change.address.as_str())).join(", ");
        if is_allowed || addresses.is_empty() {
            return Ok(());
        }
        let error =
            Diagnostic::error(format!("nothing was changed: the plan evicts pods or blocks nodes in {addresses}"));
        Err(error.help("pass --allow-evictions if that is intended"))
    }

    /// Whether every cluster was reachable.
    pub fn is_complete(&self) -> bool {
        self.unreachable().is_empty()
    }
}

pub async fn plan(
    config: &Config,
    state: Option<State>,
    provider: &dyn Provider,
    options: &PlanOptions,
) -> Result<Plan, Vec<Diagnostic>> {
    let has_stored_state = state.is_some();
    let state = own_state(config, state)?;
    let connections = Connections::new(config, &state, options.adopt);
    let (targets, discovered, earlier) = Default::default();
    let mut pass = Pass { state, has_stored_state, connections, targets, discovered, earlier };
    loop {
        match plan_pass(pass, config, provider, options).await? {
            ControlFlow::Break(plan) => return Ok(plan),
            ControlFlow::Continue(next) => pass = next,
        }
    }
}

/// The input to one pass over the graph. Another pass follows if planning finds that the run needs more resources.
/// `targets` and `discovered` only grow, so the passes terminate.
struct Pass {
    state: State,
    has_stored_state: bool,
    connections: Connections,
    targets: ExtraTargets,
    discovered: Vec<Discovered>,
    /// The results of the previous pass that need not be planned again.
    earlier: HashMap<Address, Planned>,
}

async fn plan_pass(
    pass: Pass,
    config: &Config,
    provider: &dyn Provider,
    options: &PlanOptions,
) -> Result<ControlFlow<Plan, Pass>, Vec<Diagnostic>> {
    let Pass { state, has_stored_state, mut connections, mut targets, mut discovered, mut earlier } = pass;
    // The clusters to contact are chosen by name. Only after connecting is it known which names mean the same cluster.
    let by_name = Graph::build(config, provider, |cluster| cluster.unwrap_or_default().to_owned())?;
    select::check_addresses(&by_name, &state, options)?;
    let wanted = select::wanted(&by_name, config, options, &targets.addresses);
    // A targeted destroy needs only the clusters from which it removes something.
    if !options.destroy || options.selection.is_all() {
        connections.connect(select::clusters(&by_name, &wanted, config, options), provider).await?;
    }
    let graph = Graph::build_with(&discovered, config, provider, |cluster| connections.cluster_id(cluster))?;
    let active = if options.destroy {
        vec![false; graph.nodes.len()]
    } else {
        select::wanted(&graph, config, options, &targets.addresses)
    };
    let outputs = if options.destroy || !options.selection.is_all() { Vec::new() } else { config.outputs.clone() };

    let mut matches = matching::match_records(&graph, &state);
    replace::mark(&graph, &active, &mut matches, options);
    send_prefetch_hints(&graph, &connections, &active, &matches, &state);
    let mut eval = EvalContext::new(graph, connections, &active, &outputs, config, provider).await?;
    eval.remember(&state, options);
    let known = |resource: &Arc<Resource>| earlier.remove(&resource.address).unwrap_or(Planned::new(Decision::Blocked));
    let (mut nodes, mut affected) = (Vec::from_iter(eval.graph.nodes.iter().map(known)), AffectedNodes::default());
    let (record_plan, index, inferred, mut removals, mut warnings) = loop {
        let shared = Arc::new(eval);
        nodes = walk::walk(&shared, &active, &matches, &state, &affected, options, nodes).await?;
        eval = Arc::into_inner(shared).ok_or_else(|| Diagnostic::error("planning left a task running"))?;
        let mut record_plan = matching::plan_records(&eval.graph, &nodes, &matches, &state, options);
        let edges = eval.graph.dag.edges().count();
        let (index, inferred) = infer_edges(&mut eval.graph, &nodes, &record_plan.survives, &active);
        if affected.link(&mut eval.graph, &nodes) {
            continue;
        }
        // Facts are known only after the walk, and may show that a lookup was read before the resource that creates its
        // object.
        if eval.graph.dag.edges().count() > edges && upstream::has_untrusted_lookup(&eval.graph, &nodes, &eval.purposes)
        {
            continue;
        }
        // An added target may provide what is missing, so implied resources are added only once the targets are
        // complete.
        let walked = Walked { eval: &eval, nodes: &nodes, active: &active, matches: &matches, state: &state, options };
        if (!options.selection.is_all() && targets.extend(&walked, provider).await)
            || implied::discover(&eval.graph, &nodes, &index, &state, provider, &mut discovered)
        {
            let (earlier, connections) = (reusable(&eval.graph, nodes, &matches), eval.connections);
            return Ok(ControlFlow::Continue(Pass {
                state,
                has_stored_state,
                connections,
                targets,
                discovered,
                earlier,
            }));
        }
        for (planned, cluster_id) in nodes.iter_mut().zip(&eval.graph.cluster_ids) {
            planned
                .change_mut()
                .into_iter()
                .for_each(|change| drop_taken_over(&mut change.objects, &index, cluster_id));
        }

        let mut warnings = Vec::new();
        forget::set_aside(config, &state, &mut record_plan);
        let orphans = removal::orphans(&state, &record_plan, &index, options, &mut warnings);
        let forgotten = forget::records(config, &state, &record_plan, &orphans, &index, options)?;
        eval.connections
            .connect(clusters_to_leave(&state, &[&orphans[..], &forgotten].concat(), options), provider)
            .await?;
        eval.connections.connected().for_each(|(_, connected)| connected.handle.begin_planning(&[]));
        let removals = removal::plan(&orphans, config, &state, &record_plan, &eval, &index, options).await?;
        let cascade = Cascade {
            state: &state,
            graph: &eval.graph,
            deleted: deleted_uids(Steps { eval: &eval, state: &state, nodes: &nodes, removals: &removals }.changes()),
            nodes: &nodes,
            matches: &matches,
            removals: &removals,
            index: &index,
        };
        let recreations = cascade.recreations(&mut warnings)?;
        if recreations.is_empty() {
            let forgotten = forgotten.into_iter().map(|address| forget::removal(address, &state, &eval.connections));
            let removals = Vec::from_iter(removals.into_iter().chain(forgotten));
            break (record_plan, index, inferred, removals, warnings);
        }
        recreations.into_iter().for_each(|node| matches[node].recreate(Reason::Dependency));
    };
    eval.connections.connected().for_each(|(_, connected)| connected.handle.end_planning());
    let mut errors = replace::ineffective(&eval.graph, &nodes, &matches, &removals, options);
    errors.extend(checks::ownership_conflicts(&eval.graph, &nodes));
    errors.extend(checks::blocked_takeovers(&eval.graph, &nodes));
    let provider_errors = checks::provider_errors(&eval, &mut nodes);
    for found in provider_errors.into_iter().chain(deletions::resolve(&eval, &state, &mut nodes, &mut removals)) {
        if found.is_error() { &mut errors } else { &mut warnings }.push(found);
    }
    if !errors.is_empty() {
        Diagnostic::tidy(&mut errors);
        return Err(errors);
    }

    for (resource, node) in eval.graph.nodes.iter().zip(&nodes) {
        let own = node
            .warnings()
            .iter()
            .map(|warning| Diagnostic::warning(warning).at(&resource.origin).within(&resource.address));
        warnings.extend(own);
        if let Decision::Manage(response) = &node.decision {
            warnings.extend(response.input_warnings.iter().filter_map(|it| resource.explain_if_written(it.clone())));
        }
    }
    let unprotected = unprotected(&eval.graph, &nodes, &matches, &state);
    warnings.extend(unprotected.iter().map(|node| &eval.graph.nodes[*node]).map(|resource| {
        let warning = Diagnostic::warning(format!("applying this removes the protection of {}", resource.address));
        warning.at(&resource.origin).help("write `protect: true` to keep it")
    }));
    let mut changes = change::list(&eval.graph, &nodes, &removals, &record_plan.moves, &state);
    deletions::show_once(&mut changes);
    warnings.extend(checks::missing_object_warnings(&eval.graph, &nodes));
    warnings.extend(read_only_warning(&changes));
    warnings.extend(targets.warnings);
    let mut plan = Plan {
        changes,
        warnings,
        options: options.clone(),
        state,
        has_stored_state,
        unprotected,
        awaited: affected.awaited(&nodes),
        eval: Arc::new(eval),
        nodes,
        removals,
        moves: record_plan.moves,
        records: matches.into_iter().map(|matched| matched.prior).collect(),
        inferred,
        facts: index,
        outputs,
    };
    let (errors, warnings): (Vec<_>, _) = provider.lint(&plan.views()).into_iter().partition(Diagnostic::is_error);
    plan.warnings.extend(warnings);
    if errors.is_empty() { Ok(ControlFlow::Break(plan)) } else { Err(errors) }
}

/// Returns the results that the next pass can reuse, because they do not depend on which steps come before them.
fn reusable(graph: &Graph, nodes: Vec<Planned>, matches: &[matching::RecordMatch]) -> HashMap<Address, Planned> {
    let is_final = |(node, planned): &(usize, Planned)| {
        let Decision::Manage(response) = &planned.decision else { return false };
        // New edges can only tell a preview that there are upstream changes, so one that knows this already is final.
        let is_preview = planned.change().is_some_and(|change| change.deferred) && !planned.has_upstream_changes;
        response.provider_data.is_some()
            && response.errors.is_empty()
            && !is_preview
            && matches[*node].recreate_reason.is_none()
    };
    let results = nodes.into_iter().enumerate().filter(is_final);
    results.map(|(node, planned)| (graph.nodes[node].address.clone(), planned)).collect()
}

/// Tells each cluster handle which resources will be planned, so that it can prefetch. A resource with a `when` and no
/// record is left out, since it may never be read.
fn send_prefetch_hints(
    graph: &Graph,
    connections: &Connections,
    active: &[bool],
    matches: &[matching::RecordMatch],
    state: &State,
) {
    let mut by_cluster: HashMap<&ClusterName, Vec<PrefetchHint>> = HashMap::new();
    for (node, resource) in graph.nodes.iter().enumerate().filter(|(node, _)| active[*node]) {
        let prior = matches[node].prior.as_ref().and_then(|address| state.resources.get(address));
        let is_likely = prior.is_some() || resource.meta.when.is_empty();
        let expected = is_likely.then(|| PrefetchHint { config: resource.to_config(resource.preview.clone()), prior });
        by_cluster.entry(&resource.meta.cluster).or_default().extend(expected);
    }
    for (cluster, expected) in by_cluster {
        connections.get(cluster).into_iter().for_each(|connected| connected.handle.begin_planning(&expected));
    }
}

fn read_only_warning(changes: &[Change]) -> Option<Diagnostic> {
    let unverified = Vec::from_iter(changes.iter().filter(|change| change.read_only));
    let (count, clusters) =
        (unverified.len(), BTreeSet::from_iter(unverified.iter().filter_map(|it| it.cluster.as_deref())));
    let resources = if count == 1 { "1 resource is".to_owned() } else { format!("{count} resources are") };
    let warning = format!(
        "{resources} unverified: the credentials for {} may not write, so there was no dry run to check schemas, \
         admission, defaults and immutable fields",
        Vec::from_iter(clusters).join(", ")
    );
    (count > 0).then(|| Diagnostic::warning(warning).help("apply checks them before it changes anything"))
}

/// Returns the nodes that are protected in the state and no longer in the config.
fn unprotected(graph: &Graph, nodes: &[Planned], matches: &[matching::RecordMatch], state: &State) -> Vec<usize> {
    let record = |node: usize| state.resources.get(matches[node].prior.as_ref()?);
    let owner = |node: usize| if let Decision::Share(owner) = nodes[node].decision { owner } else { node };
    let kept: HashSet<usize> = (0..nodes.len()).filter(|node| graph.nodes[*node].meta.protect).map(owner).collect();
    let managed = (0..nodes.len()).filter(|node| matches!(nodes[*node].decision, Decision::Manage(_)));
    managed.filter(|node| !kept.contains(node) && record(*node).is_some_and(|record| record.protect)).collect()
}

/// Returns the stored state, or a new one. Another stack's state is refused, since the plan would remove all its
/// resources.
fn own_state(config: &Config, stored: Option<State>) -> Result<State, Diagnostic> {
    let Some(mut state) = stored else {
        return Ok(State::new(config.name().to_owned(), hex::encode(crate::key::random::<16>()?)));
    };
    if state.name != config.name() && !state.resources.is_empty() {
        let error =
            Diagnostic::error(format!("the state belongs to the stack `{}`, not `{}`", state.name, config.name()));
        return Err(error.help(format!("write `name: {}`, or give this stack a state of its own", state.name)));
    }
    config.name().clone_into(&mut state.name);
    Ok(state)
}

/// Returns the clusters from which something is removed, and those that hold nothing but the stack record.
fn clusters_to_leave(state: &State, orphans: &[&String], options: &PlanOptions) -> BTreeSet<ClusterName> {
    let in_use: HashSet<_> = state.resources.values().filter_map(|record| record.cluster.as_ref()).collect();
    let unused = state.clusters.keys().filter(|name| options.selection.is_all() && !in_use.contains(name));
    orphans.iter().map(|address| state.resources[*address].cluster.clone()).chain(unused.cloned().map(Some)).collect()
}

/// Adds an edge from each provider of a fact to each resource that requires it. Returns the facts of the remaining
/// resources, and the new edges.
fn infer_edges(
    graph: &mut Graph,
    nodes: &[Planned],
    survives: &[bool],
    active: &[bool],
) -> (FactIndex, Vec<(usize, usize, bool)>) {
    let (mut index, mut inferred) = (FactIndex::default(), Vec::new());
    for node in (0..nodes.len()).filter(|node| survives[*node]) {
        index.add(node, &graph.cluster_ids[node], &nodes[node].facts);
    }
    for node in (0..nodes.len()).filter(|node| active[*node]) {
        for (supplier, fact) in index.providers_for(node, &graph.cluster_ids[node], &nodes[node].facts) {
            graph.dag.order(supplier.node, node, Edge::Fact(fact.to_owned()));
            inferred.push((supplier.node, node, supplier.early));
        }
    }
    (index, inferred)
}

/// Drops the deletions of objects that another resource has taken over.
fn drop_taken_over(objects: &mut Vec<ObjectChange>, index: &FactIndex, cluster_id: &str) {
    objects.retain(|change| !change.is_taken_over(|fact| index.is_provided(cluster_id, fact)));
}
