//! The checks of a config that need the provider but no cluster: the types of inputs, the names of outputs, and
//! conflicts between resources that manage the same thing.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Resource;
use crate::expr::{self, Reference};
use crate::limits::Budget;
use crate::yaml::Node;
use crate::{Address, Diagnostic, Provider, Span, Value, schema};

/// Outputs are stored in the state as JSON, whose parser stops at 128 levels.
const MAX_OUTPUT_DEPTH: usize = 64;

/// Sets each resource's `preview` (its inputs, as far as the config gives them) and `description`, in order. Fails if
/// the values exceed a size limit.
pub(super) fn describe_all(
    resources: &mut [Resource],
    outputs: &[(String, Value)],
    provider: &dyn Provider,
    state_only: bool,
    errors: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let budget = &Budget::default();
    let mut previews: HashMap<Address, Value> = HashMap::new();
    let mut reported = HashSet::new();
    for resource in resources {
        let mut found = Vec::new();
        let inputs = preview(&resource.inputs, &previews, &Value::NULL, budget, &mut found);
        if budget.stops_at(&resource.origin) {
            break;
        }
        let mut failures = Vec::new();
        resource.preview = schema::conform(resource.spec.fields, &inputs, &mut failures);
        if !resource.preview.has_invalid() {
            match provider.describe(&resource.to_config(resource.preview.clone())) {
                Ok(description) => resource.description = description,
                // A resource that will not be applied need not be valid.
                Err(_) if state_only || resource.meta.skip => resource.description.outputs = Value::unknown(),
                Err(more) => failures.extend(more),
            }
        }
        for value in resource.meta.when.iter().map(|(condition, _)| condition).chain([&resource.until]) {
            preview(value, &previews, &resource.description.outputs, budget, &mut found);
        }
        errors.extend(found.into_iter().map(|error| error.or_at(&resource.origin)));
        for failure in failures {
            // One line may expand to many instances, so only the first with each error is reported.
            let cause = failure.diagnostic.message().to_owned();
            let error = resource.explain(failure);
            let place = error.span().map(|span| (span.file().to_owned(), span.range.start));
            errors.extend(reported.insert((place, cause)).then_some(error));
        }
        previews.insert(resource.address.clone(), resource.description.outputs.clone());
    }
    for (_, value) in outputs {
        preview(value, &previews, &Value::NULL, budget, errors);
    }
    budget.check()
}

pub(super) fn deep_outputs(root: &Node, outputs: &[(String, Value)]) -> Vec<Diagnostic> {
    let error = |(name, _): &(String, Value)| {
        let error = Diagnostic::error(format!("the output `{name}` is nested more than {MAX_OUTPUT_DEPTH} deep"));
        error.at(root.locate(&["outputs".into(), name.clone()]).unwrap_or(&root.span)).help("add `| to_json`")
    };
    outputs.iter().filter(|(_, value)| value.depth() > MAX_OUTPUT_DEPTH).map(error).collect()
}

fn preview(
    value: &Value,
    previews: &HashMap<Address, Value>,
    own: &Value,
    budget: &Budget,
    errors: &mut Vec<Diagnostic>,
) -> Value {
    let bindings = |reference: &Reference, _: &Span| {
        Ok(Some(match reference {
            Reference::Outputs(address) => previews.get(address).cloned().unwrap_or_else(Value::invalid),
            Reference::Own => own.clone(),
            _ => Value::unknown(),
        }))
    };
    expr::evaluate_all(value, &bindings, budget, errors)
}

/// Returns the conflicts that show in the config alone. Planning finds the rest.
pub(super) fn conflicts(resources: &[Arc<Resource>]) -> Vec<Diagnostic> {
    let (mut first, mut errors) = (HashMap::new(), Vec::new());
    for resource in resources.iter().filter(|it| it.meta.when.is_empty() && !it.meta.skip && !it.defers_to_duplicates())
    {
        let Some(identity) = &resource.description.identity else { continue };
        match first.entry((&resource.meta.cluster, resource.spec.name, identity)) {
            Entry::Vacant(slot) => _ = slot.insert(resource),
            Entry::Occupied(owner) => {
                let (ours, theirs) = (&resource.preview, &owner.get().preview);
                errors.extend(contradict(ours, theirs).then(|| resource.clash_with(owner.get())));
            }
        }
    }
    errors
}

/// Whether the two values differ, whatever their unknown parts turn out to be.
fn contradict(ours: &Value, theirs: &Value) -> bool {
    match (ours.is_known() && theirs.is_known(), ours.is_map() && theirs.is_map()) {
        (true, _) => ours != theirs,
        (false, true) => {
            let mut only_theirs = theirs.entries().filter(|(key, _)| ours.entry(key).is_none());
            ours.entries().any(|(key, value)| contradict(value, theirs.get(key)))
                || only_theirs.any(|(_, value)| value.is_known() && !value.is_null())
        }
        (false, false) => ours.items().iter().zip(theirs.items()).any(|(ours, theirs)| contradict(ours, theirs)),
    }
}

impl Resource {
    pub fn clash_with(&self, owner: &Resource) -> Diagnostic {
        let identity = self.description.identity.as_deref().unwrap_or_default();
        Diagnostic::error(format!(
            "`{}` and `{}` are the same {} ({identity}) but ask for different things",
            owner.address, self.address, self.spec.name
        ))
        .at(&self.origin)
        .also(&owner.origin, "the other one")
        .help("give them the same settings to share it, or another name, namespace or cluster")
    }
}
