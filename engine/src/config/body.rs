//! Parses the `resources` and `outputs` of a config or module file, checks their types and keys, and sorts the
//! resources by dependency.

use std::collections::{HashMap, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, EdgeRef};

use super::meta;
use super::settings::section;
use crate::expr::{self, Reference};
use crate::limits::{Budget, MAX_ERRORS};
use crate::schema::{TypeSpec, names};
use crate::yaml::{Entry, Node};
use crate::{Diagnostic, Provider, Span, Value};

pub(super) struct Body {
    /// The resources, each after those that it refers to.
    pub items: Vec<Item>,
    pub outputs: Vec<(String, Value)>,
}

/// One entry under `resources`, before `for_each` and modules are expanded.
pub(super) struct Item {
    pub entry: Entry,
    /// The item's type, or `None` if that is missing or unknown.
    pub kind: Option<ItemKind>,
    /// The whole entry, with its expressions parsed and not yet evaluated.
    pub parsed: Value,
    /// The index of each earlier item that this one refers to, with the location of the reference.
    pub after: Vec<(usize, Span)>,
}

pub(super) enum ItemKind {
    /// A resource type that the provider implements.
    Primitive(&'static TypeSpec),
    Module(ModuleSource),
}

#[derive(Clone)]
pub(super) enum ModuleSource {
    BuiltIn { name: &'static str, text: &'static str },
    File { path: String, span: Span },
}

impl Body {
    pub fn parse(file: &Node, provider: &dyn Provider, budget: &Budget, errors: &mut Vec<Diagnostic>) -> Body {
        let items: Vec<Item> =
            section(file, "resources", errors).iter().map(|entry| item(entry, provider, budget, errors)).collect();
        let outputs: Vec<_> = section(file, "outputs", errors)
            .iter()
            .map(|entry| (entry.key.clone(), expr::parse_node(&entry.value, budget, errors)))
            .collect();
        let order = order(&items, &outputs, errors);
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        let (mut sorted, mut positions) = (Vec::new(), HashMap::new());
        for (index, named) in order {
            let after = named.into_iter().filter_map(|(first, span)| Some((*positions.get(&first)?, span))).collect();
            positions.insert(index, sorted.len());
            sorted.extend(items[index].take().map(|item| Item { after, ..item }));
        }
        Body { items: sorted, outputs }
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.items.iter().position(|item| item.entry.key == key)
    }
}

fn item(entry: &Entry, provider: &dyn Provider, budget: &Budget, errors: &mut Vec<Diagnostic>) -> Item {
    let bare =
        entry.key.strip_suffix(']').and_then(|key| key.split_once('[')).map_or(entry.key.as_str(), |(bare, _)| bare);
    if bare.is_empty() || !bare.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character)) {
        let error = Diagnostic::error(format!("`{}` cannot be a resource's key", entry.key)).at(&entry.key_span);
        errors.push(error.help("use letters, digits, `-` and `_`"));
    }
    let kind = kind(entry, provider).map_err(|error| errors.push(error)).ok();
    let own: Option<Vec<&str>> = kind.as_ref().map(|kind| match kind {
        ItemKind::Primitive(spec) => {
            spec.fields.iter().map(|field| field.name).chain(spec.reads_only.then_some("until")).collect()
        }
        ItemKind::Module(_) => vec!["with", "fallback"],
    });
    if let Some(own) = own {
        let is_module = matches!(kind, Some(ItemKind::Module(_)));
        let known = [&own[..], &names(meta::KEYS)].concat();
        for unknown in entry.value.entries().iter().filter(|it| !known.contains(&it.key.as_str())) {
            let error = Diagnostic::unknown("key", &unknown.key, known.iter().copied()).at(&unknown.key_span);
            let is_input = is_module && crate::diagnostic::nearest(&unknown.key, known.iter().copied()).is_none();
            errors.push(if is_input { error.help("a module's inputs go under `with:`") } else { error });
        }
        errors.extend(entry.value.check_map("a resource"));
    }
    let parsed = expr::parse_node(&with_helm_keys(&entry.value), budget, errors);
    Item { entry: entry.clone(), kind, parsed, after: Vec::new() }
}

/// Reads the unquoted keys under `values` and `with.values` as Helm would, so that `on` becomes `true`.
fn with_helm_keys(resource: &Node) -> Node {
    let in_values = |map: &Node| map.with_entry("values", Node::with_typed_keys);
    in_values(resource).with_entry("with", in_values)
}

fn kind(entry: &Entry, provider: &dyn Provider) -> Result<ItemKind, Diagnostic> {
    let names =
        || provider.types().iter().map(|spec| spec.name).chain(provider.modules().iter().map(|(name, _)| *name));
    let written = entry.value.get("type").and_then(|node| Some((node.to_value().to_text()?, &node.span)));
    let Some((name, span)) = written else {
        let error = Diagnostic::error(format!("`{}` has no `type`", entry.key)).at(&entry.key_span);
        return Err(error
            .help(format!("add `type:` with a module's path, or one of: {}", names().collect::<Vec<_>>().join(", "))));
    };
    if let Some(spec) = provider.types().iter().find(|spec| spec.name == name) {
        Ok(ItemKind::Primitive(spec))
    } else if let Some((name, text)) = provider.modules().iter().find(|(module, _)| *module == name) {
        Ok(ItemKind::Module(ModuleSource::BuiltIn { name, text }))
    } else if name.contains(['/', '.']) {
        Ok(ItemKind::Module(ModuleSource::File { path: name, span: span.clone() }))
    } else {
        Err(Diagnostic::unknown("type", &name, names()).at(span))
    }
}

/// Returns the resource key with which a name under `needs` begins, such as `worker` for `worker[west]/release`.
pub(super) fn sibling_key(name: &str, is_key: impl Fn(&str) -> bool) -> &str {
    let mut ends = name.rmatch_indices(['[', '/']).map(|(at, _)| &name[..at]);
    let shortest = name.split(['[', '/']).next().unwrap_or(name);
    if is_key(name) { name } else { ends.find(|key| is_key(key)).unwrap_or(shortest) }
}

pub(super) fn referenced(value: &Value) -> impl Iterator<Item = (String, Span)> + use<> {
    expr::reads(value).into_iter().filter_map(|read| match read.reference {
        Reference::Sibling(key) => Some((key, read.span)),
        _ => None,
    })
}

/// The index of each item that one item refers to, with the location of the reference.
type Named = Vec<(usize, Span)>;

/// Returns the indices of the items in dependency order. Unknown names and cycles are added to `errors`.
fn order(items: &[Item], outputs: &[(String, Value)], errors: &mut Vec<Diagnostic>) -> Vec<(usize, Named)> {
    let mut graph = DiGraph::<(), Span>::new();
    let nodes: HashMap<&str, NodeIndex> =
        items.iter().map(|item| (item.entry.key.as_str(), graph.add_node(()))).collect();
    let mut find = |key: &str, span: &Span| {
        let known = items.iter().map(|item| item.entry.key.as_str());
        let found = nodes.get(key).copied();
        if found.is_none() && errors.len() < MAX_ERRORS {
            errors.push(Diagnostic::unknown("resource", key, known).at(span));
        }
        found
    };
    for (position, item) in items.iter().enumerate() {
        let listed = meta::ORDER_KEYS.iter().filter_map(|key| item.entry.value.get(key)).flat_map(Node::items);
        let named = listed.filter_map(|node| {
            let name = meta::written_name(node)?;
            Some((sibling_key(&name, |key| nodes.contains_key(key)).to_owned(), node.span.clone()))
        });
        for (key, span) in named.chain(referenced(&item.parsed)) {
            if let Some(target) = find(&key, &span) {
                graph.add_edge(NodeIndex::new(position), target, span);
            }
        }
    }
    outputs.iter().flat_map(|(_, value)| referenced(value)).for_each(|(key, span)| _ = find(&key, &span));

    let groups = kosaraju_scc(&graph);
    for start in groups
        .iter()
        .filter(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]))
        .filter_map(|group| group.iter().min())
    {
        errors.extend(cycle(&graph, *start, items));
    }
    // A depth-first search from each item in turn keeps the file's own order wherever it can.
    let (mut walk, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for node in graph.node_indices() {
        walk.move_to(node);
        order.extend(std::iter::from_fn(|| walk.next(&graph)).map(|node| {
            (node.index(), graph.edges(node).map(|edge| (edge.target().index(), edge.weight().clone())).collect())
        }));
    }
    order
}

/// Returns an error for the shortest cycle through `start`, with a label on each of its edges.
fn cycle(graph: &DiGraph<(), Span>, start: NodeIndex, items: &[Item]) -> Option<Diagnostic> {
    let (mut reached_by, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while !reached_by.contains_key(&start) {
        for edge in graph.edges(queue.pop_front()?) {
            reached_by.entry(edge.target()).or_insert_with(|| {
                queue.push_back(edge.target());
                edge
            });
        }
    }
    let mut steps = vec![reached_by[&start]];
    while let Some(from) = steps.last().map(EdgeRef::source).filter(|from| *from != start) {
        steps.push(reached_by[&from]);
    }
    steps.reverse();
    let key = |node: NodeIndex| items[node.index()].entry.key.as_str();
    let path: Vec<&str> = steps.iter().map(|step| key(step.source())).chain([key(start)]).collect();
    let error = Diagnostic::error(format!("these resources form a cycle: {}", path.join(" -> ")));
    let labelled = steps.iter().fold(error, |error, step| {
        error.also(step.weight(), format!("{} needs {}", key(step.source()), key(step.target())))
    });
    Some(labelled.help("remove one of these `needs` or references"))
}
