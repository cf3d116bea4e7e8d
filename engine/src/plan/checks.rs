//! The errors and warnings that can be found only after every resource is planned. A "fact" is a string, such as that
//! an object exists, that one resource provides and others require.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Decision, EvalContext, Planned};
use crate::graph::Graph;
use crate::provider::{Failure, MissingObject};
use crate::{Diagnostic, suggestion};

/// Returns the errors in the providers' final responses. Missing dependencies count only if no other step could supply
/// them.
pub(super) fn provider_errors(eval: &EvalContext, nodes: &mut [Planned]) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    // A step that only creates an implied namespace supplies nothing else, but any other step may start an operator.
    let is_step = |node: &usize| nodes[*node].change().is_some() && !eval.graph.nodes[*node].implied;
    let is_alone = (0..nodes.len()).filter(is_step).count() <= 1;
    for (node, Planned { decision, inputs, .. }) in nodes.iter_mut().enumerate() {
        if let Decision::Manage(response) = decision {
            let dependency_errors = response.dependency_errors.drain(..).filter(|_| is_alone);
            errors.extend(
                response.errors.drain(..).chain(dependency_errors).map(|failure| eval.explain(node, inputs, failure)),
            );
        }
    }
    errors
}

/// Returns a warning for each object that a step would wait for and that no resource creates. Built-in modules are
/// exempt: their names are correct, and refer to objects that an operator creates.
pub(super) fn missing_object_warnings(graph: &Graph, nodes: &[Planned]) -> Vec<Diagnostic> {
    let warning = |node: usize, MissingObject { fact, label, name, existing_names }: &MissingObject| {
        let (resource, prefix) = (&graph.nodes[node], fact.strip_suffix(name)?);
        let on_cluster =
            nodes.iter().zip(&graph.cluster_ids).filter(|(_, cluster_id)| **cluster_id == graph.cluster_ids[node]);
        let provided =
            on_cluster.flat_map(|(planned, _)| &planned.facts.provides).filter_map(|it| it.strip_prefix(prefix));
        let known: BTreeSet<&str> =
            provided.filter(|it| !it.contains(' ')).chain(existing_names.iter().map(String::as_str)).collect();
        if known.contains(name.as_str()) || resource.built_in.is_some() {
            return None;
        }
        let nearest = if known.is_empty() { String::new() } else { format!("; {}", suggestion(name, known)) };
        let warning = Diagnostic::warning(format!("{label} does not exist, and no resource creates it{nearest}"));
        let warning = warning.help("check the name; if an operator creates it, apply waits for that");
        Some(resource.explain(Failure::from(warning).field(["name"])))
    };
    let all = nodes
        .iter()
        .enumerate()
        .flat_map(|(node, planned)| planned.facts.missing_objects.iter().map(move |it| (node, it)));
    all.filter_map(|(node, missing)| warning(node, missing)).collect()
}

/// Returns one error for each pair of resources that own the same objects, since two releases of one chart may share
/// hundreds.
pub(super) fn ownership_conflicts(graph: &Graph, nodes: &[Planned]) -> Vec<Diagnostic> {
    const MOST_NAMED: usize = 5;
    let mut owners = HashMap::new();
    let mut shared: BTreeMap<(usize, usize), BTreeSet<&str>> = BTreeMap::new();
    for (node, planned) in nodes.iter().enumerate() {
        for object in &planned.facts.owns {
            let first = *owners.entry((&graph.cluster_ids[node], object)).or_insert(node);
            if first != node && graph.identity(node).is_none_or(|identity| Some(identity) != graph.identity(first)) {
                shared.entry((first, node)).or_default().insert(object);
            }
        }
    }
    let error = |((first, second), objects): ((usize, usize), BTreeSet<&str>)| {
        let (first, second) = (&graph.nodes[first], &graph.nodes[second]);
        let mut named = Vec::from_iter(objects.iter().copied().take(MOST_NAMED)).join(", ");
        if objects.len() > MOST_NAMED {
            named += &format!(" and {} more", objects.len() - MOST_NAMED);
        }
        Diagnostic::error(format!("`{}` and `{}` both own {named}", first.address, second.address))
            .at(&second.origin)
            .also(&first.origin, "the other one")
            .help("each would undo the other's changes; leave it to one of them, or give it another name in one")
    };
    shared.into_iter().map(error).collect()
}

/// Returns an error for each resource that takes an object over from a resource that this run leaves untouched.
pub(super) fn blocked_takeovers(graph: &Graph, nodes: &[Planned]) -> Vec<Diagnostic> {
    let is_left = |node: &usize| matches!(nodes[*node].decision, Decision::Skipped | Decision::Blocked);
    let error = |(node, planned): (usize, &Planned)| {
        let (holder, taken) = planned.facts.takes_over.iter().find_map(|taken| {
            let holds = |other: &usize| {
                graph.cluster_ids[*other] == graph.cluster_ids[node] && nodes[*other].facts.provides.contains(taken)
            };
            Some((&graph.nodes[(0..nodes.len()).filter(is_left).find(holds)?], taken))
        })?;
        let resource = &graph.nodes[node];
        let error =
            format!("`{}` would take {taken} from `{}`, which is left as it is", resource.address, holder.address);
        Some(Diagnostic::error(error).at(&resource.origin).help("stop skipping that resource, or add it to --target"))
    };
    nodes.iter().enumerate().filter_map(error).collect()
}
