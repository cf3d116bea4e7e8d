//! Applies `protect: true` to resources that are in the state but that the config no longer expands to.

use egs_state::State;

use super::Config;
use crate::{Address, Span};

/// A `protect: true` on a module, a `for_each` or a disabled resource. It covers all state records under that address,
/// even if the same edit takes their resources out of the config.
pub(crate) struct Protection {
    pub address: Address,
    pub moved_from: Option<Address>,
    pub origin: Span,
}

impl Config {
    /// Returns the location in the config that protects the state record at `address`, if there is one.
    pub(crate) fn protection_of(&self, address: &str, state: &State) -> Option<&Span> {
        // An implied namespace's address looks like an instance of a resource with the key `namespace`.
        state.resources.get(address).filter(|record| !record.implied)?;
        let is_within = |address: &str, scope: &Address| Address::from(address).is_within(scope.as_str());
        let covers = |protection: &&Protection| {
            let has_moved = || state.resources.keys().any(|address| is_within(address, &protection.address));
            is_within(address, &protection.address)
                || protection.moved_from.as_ref().is_some_and(|old| is_within(address, old) && !has_moved())
        };
        self.protections.iter().find(covers).map(|protection| &protection.origin)
    }
}
