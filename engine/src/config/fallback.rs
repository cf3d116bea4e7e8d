//! Drops a module call with `fallback: true` if the same module is called elsewhere for the same cluster.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use super::Resource;
use crate::expr::{self, Reference};
use crate::{Address, Diagnostic};

/// One call of a module.
pub(super) struct Use {
    pub module: PathBuf,
    pub cluster: Option<String>,
    pub is_fallback: bool,
    /// Whether the call has no `when` that depends on live values and so could still disable it.
    pub is_certain: bool,
    /// The call's range in the list of resources.
    pub range: Range<usize>,
}

/// Drops each fallback that another call replaces, and points the `needs` of its dependents at that call.
pub(super) fn settle(mut resources: Vec<Resource>, uses: &[Use], errors: &mut Vec<Diagnostic>) -> Vec<Resource> {
    let mut chosen: HashMap<_, &Use> = HashMap::new();
    let (mut fallbacks, written): (Vec<&Use>, Vec<&Use>) = uses.iter().partition(|it| it.is_fallback);
    // The result must not depend on the order of keys in the config.
    fallbacks.sort_by_key(|it| resources[it.range.clone()].first().map(|first| first.address.as_str()));
    for it in written.into_iter().chain(fallbacks.iter().copied()).filter(|it| it.is_certain) {
        chosen.entry((&it.module, &it.cluster)).or_insert(it);
    }
    let addresses = |it: &Use| Vec::from_iter(resources[it.range.clone()].iter().map(|it| it.address.clone()));
    let mut heirs: HashMap<Address, Vec<Address>> = HashMap::new();
    for it in &fallbacks {
        if let Some(heir) = chosen.get(&(&it.module, &it.cluster)).filter(|heir| heir.range != it.range) {
            errors.extend(circle(&resources, it, heir));
            heirs.extend(addresses(it).into_iter().map(|address| (address, addresses(heir))));
        }
    }
    resources.retain(|resource| !heirs.contains_key(&resource.address));
    for Resource { meta, .. } in resources.iter_mut().filter(|_| !heirs.is_empty()) {
        let redirected = |address: Address| heirs.get(&address).cloned().unwrap_or_else(|| vec![address]);
        meta.needs = std::mem::take(&mut meta.needs).into_iter().flat_map(redirected).collect();
    }
    resources
}

/// Returns an error if the replacement depends on a user of the fallback, and so would wait for itself. `resources` is
/// in dependency order.
fn circle(resources: &[Resource], fallback: &Use, heir: &Use) -> Option<Diagnostic> {
    let mut waiting: HashSet<&Address> = resources[fallback.range.clone()].iter().map(|it| &it.address).collect();
    let later = resources.get(fallback.range.end..heir.range.end)?;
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
        resources[heir.range.clone()].iter().find(|it| waiting.contains(&it.address))?,
        &resources[fallback.range.start],
    );
    let error = format!("`{}` takes the place of `{}`, and waits for what needs that", stuck.address, first.address);
    Some(Diagnostic::error(error).at(&stuck.origin).help("remove that dependency from it"))
}
