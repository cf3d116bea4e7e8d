//! Finds the resources whose inputs can differ between two revisions of a repository although the config is the same.

use std::collections::{HashMap, HashSet};

use super::Revisions;
use crate::expr::{Read, Reference};
use crate::{Address, Config, UncomparedReason, Value};

/// Returns the resources that depend on a `probe`, which can read any file of the repository, or on a secret whose file
/// differs. Lookups are not included: they read only the cluster, which is assumed to be the same for both revisions.
pub(super) fn find(config: &Config, revisions: &dyn Revisions) -> HashMap<Address, UncomparedReason> {
    let secrets = config.secrets.iter().filter(|(_, (source, _))| revisions.secret_differs(source));
    let secrets: HashSet<&String> = secrets.map(|(name, _)| name).collect();
    let (mut found, mut outputs) = (HashMap::new(), HashMap::<&Address, &Value>::new());
    for resource in &config.resources {
        let reason = |read: Read| match &read.reference {
            Reference::Secret(name) => secrets.contains(name).then_some(UncomparedReason::Secret),
            Reference::Outputs(address) => {
                // An output that follows from the config alone, such as a name, depends on no hidden input.
                let all = *outputs.get(address)?;
                let output = read.path.first().filter(|_| all.is_map()).map_or(all, |name| all.get(name));
                found.get(address).copied().filter(|_| !output.is_known())
            }
            _ => None,
        };
        let is_probe = resource.spec.reads_only && !resource.spec.needs_cluster;
        let reason =
            is_probe.then_some(UncomparedReason::Probe).or_else(|| resource.reads().into_iter().find_map(reason));
        found.extend(reason.map(|reason| (resource.address.clone(), reason)));
        outputs.insert(&resource.address, &resource.description.outputs);
    }
    found
}
