//! Gives up resources without deleting them.

use egs_state::State;

use super::Sites;
use crate::{Config, Diagnostic, Provider};

/// Takes the stack's marks off what these records name. Gives a warning for each whose marks stay, since a record
/// is often forgotten just because its cluster is out of reach.
pub async fn disown(config: &Config, state: &State, addresses: &[String], provider: &dyn Provider) -> Vec<Diagnostic> {
    let records = || {
        let records = addresses.iter().filter_map(|address| state.resources.get_key_value(address));
        records.filter(|(_, record)| record.cluster.is_some() && !record.memory.objects.is_empty())
    };
    let mut sites = Sites::new(config, state, false);
    let connected = sites.connect(records().map(|(_, record)| record.cluster.clone()).collect(), provider).await;
    let mut causes = [connected.err().unwrap_or_default(), sites.unreachable.clone()].concat();
    for (address, record) in records() {
        if let Some(reached) = sites.get(&record.cluster) {
            causes.extend(reached.site.disown(record).await.err().map(|error| error.within(address)));
        }
    }
    let warning = |cause: Diagnostic| {
        Diagnostic::warning(format!("the stack's marks stay: {cause}"))
            .help("another stack then needs `take_ownership: true` to adopt what was forgotten")
    };
    causes.into_iter().map(warning).collect()
}
