//! Drops a module call with `fallback: true` if the same module is called elsewhere for the same cluster.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use super::Resource;
use crate::expr::{self, Reference};
use crate::{Address, Diagnostic};

/// One call of a module.
pub(super) struct ModuleCall {
    pub module: PathBuf,
    pub cluster: Option<String>,
    pub is_fallback: bool,
    /// Whether the call has no `when` that depends on live values and so could still disable it.
    pub is_certain: bool,
    /// The call's range in the list of resources.
    pub range: Range<usize>,
}

/// Drops each fallback that another call replaces, and points the `needs` of its dependents at that call.
pub(super) fn resolve(
    mut resources: Vec<Resource>,
    module_calls: &[ModuleCall],
    errors: &mut Vec<Diagnostic>,
) -> Vec<Resource> {
    let mut chosen: HashMap<_, &ModuleCall> = HashMap::new();
    let (mut fallbacks, written): (Vec<&ModuleCall>, Vec<&ModuleCall>) =
        module_calls.iter().partition(|it| it.is_fallback);
    // The result must not depend on the order of keys in the config.
    fallbacks.sort_by_key(|it| resources[it.range.clone()].first().map(|first| first.address.as_str()));
    for it in written.into_iter().chain(fallbacks.iter().copied()).filter(|it| it.is_certain) {
        chosen.entry((&it.module, &it.cluster)).or_insert(it);
    }
    let addresses = |it: &ModuleCall| Vec::from_iter(resources[it.range.clone()].iter().map(|it| it.address.clone()));
    let mut replacements: HashMap<Address, Vec<Address>> = HashMap::new();
    for it in &fallbacks {
        if let Some(replacement) =
            chosen.get(&(&it.module, &it.cluster)).filter(|replacement| replacement.range != it.range)
        {
            errors.extend(cycle_error(&resources, it, replacement));
            replacements.extend(addresses(it).into_iter().map(|address| (address, addresses(replacement))));
        }
    }
    resources.retain(|resource| !replacements.contains_key(&resource.address));
    for Resource { meta, .. } in resources.iter_mut().filter(|_| !replacements.is_empty()) {
        let redirected = |address: Address| replacements.get(&address).cloned().unwrap_or_else(|| vec![address]);
        meta.needs = std::mem::take(&mut meta.needs).into_iter().flat_map(redirected).collect();
    }
    resources
}

/// Returns an error if the replacement depends on a user of the fallback, and so would wait for itself. `resources` is
/// in dependency order.
fn cycle_error(resources: &[Resource], fallback: &ModuleCall, replacement: &ModuleCall) -> Option<Diagnostic> {
    let mut waiting: HashSet<&Address> = resources[fallback.range.clone()].iter().map(|it| &it.address).collect();
    let later = resources.get(fallback.range.end..replacement.range.end)?;
    for resource in later {
        let values =
            [&resource.inputs, &resource.until].into_iter().chain(resource.meta.when.iter().map(|(when, _)| when));
        let mut reads = values.flat_map(expr::reads).map(|read| read.reference);
        if resource.meta.needs.iter().any(|address| waiting.contains(address))
            || reads.any(|read| matches!(read, Reference::Outputs(address) if waiting.contains(&address)))
        {
            waiting.insert(&resource.address);
        }
    }
    let (stuck, first) = (
        resources[replacement.range.clone()].iter().find(|it| waiting.contains(&it.address))?,
        &resources[fallback.range.start],
    );
    let error = format!(
        "`{}` replaces the fallback `{}`, but depends on a resource that needs it",
        stuck.address, first.address
    );
    Some(Diagnostic::error(error).at(&stuck.origin).help("remove that dependency from it"))
}
