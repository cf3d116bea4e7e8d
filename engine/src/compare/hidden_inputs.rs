//! The resources whose inputs a branch can change without a change to the config.

use std::collections::{HashMap, HashSet};

use super::Revisions;
use crate::expr::{Read, Reference};
use crate::{Address, Config, UncomparedReason, Value};

/// A probe can read any file of the repository, and a secret can come from one. A lookup reads only the cluster, which
/// an offline comparison takes to be the same for both revisions.
pub(super) fn find(config: &Config, revisions: &dyn Revisions) -> HashMap<Address, UncomparedReason> {
    let secrets = config.secrets.iter().filter(|(_, (source, _))| revisions.secret_differs(source));
    let secrets: HashSet<&String> = secrets.map(|(name, _)| name).collect();
    let (mut found, mut outputs) = (HashMap::new(), HashMap::<&Address, &Value>::new());
    for resource in &config.resources {
        let reason = |read: Read| match &read.reference {
            Reference::Secret(name) => secrets.contains(name).then_some(UncomparedReason::Secret),
            Reference::Outputs(address) => {
                // An output that the config alone gives, such as a name, depends on no hidden input.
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
