//! Gives up the ownership of resources without deleting their objects.

use egs_state::State;

use super::Connections;
use crate::{Config, Diagnostic, Provider};

/// Removes the stack's ownership marks from the objects of the resources at `addresses`. A failure is only a warning,
/// since a resource is often forgotten precisely because its cluster is unreachable.
pub async fn disown(config: &Config, state: &State, addresses: &[String], provider: &dyn Provider) -> Vec<Diagnostic> {
    let records = || {
        let records = addresses.iter().filter_map(|address| state.resources.get_key_value(address));
        records.filter(|(_, record)| record.cluster.is_some() && !record.provider_data.objects.is_empty())
    };
    let mut connections = Connections::new(config, state, false);
    let result = connections.connect(records().map(|(_, record)| record.cluster.clone()).collect(), provider).await;
    let mut causes = [result.err().unwrap_or_default(), connections.unreachable.clone()].concat();
    for (address, record) in records() {
        if let Some(connected) = connections.get(&record.cluster) {
            causes.extend(connected.handle.disown(record).await.err().map(|error| error.within(address)));
        }
    }
    let warning = |cause: Diagnostic| {
        Diagnostic::warning(format!("cannot remove the stack's ownership marks: {cause}"))
            .help("another stack then needs `take_ownership: true` to adopt what was forgotten")
    };
    causes.into_iter().map(warning).collect()
}
