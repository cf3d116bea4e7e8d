//! Resolves `needs` and `remove_after` to addresses.

use super::{Expander, Frame};
use crate::config::body::{Item, sibling_key};
use crate::config::meta;
use crate::config::scope::Scope;
use crate::config::siblings::Siblings;
use crate::expr::{self, Reference};
use crate::{Address, Diagnostic};

impl Expander<'_> {
    /// Returns the resources that the item lists under `key`, either by name or by reading them in an expression.
    pub(super) fn listed(
        &mut self,
        item: &Item,
        key: &str,
        frame: &Frame,
        scope: &Scope,
        siblings: &Siblings,
    ) -> Vec<Address> {
        let Some(node) = item.entry.value.get(key) else { return Vec::new() };
        let values = scope.bind(item.parsed.get(key), self.errors);
        if !node.is_list() && meta::written_name(node).is_some() || node.is_map() {
            self.fail(Diagnostic::error(format!("`{key}` must be a list")).at(&node.span).help("write it as `[a, b]`"));
            return Vec::new();
        }
        let pairs: Vec<_> =
            if node.is_list() { node.items().iter().zip(values.items()).collect() } else { vec![(node, &values)] };
        let mut found = Vec::new();
        for (node, value) in pairs {
            let Some(name) = meta::written_name(node).and(value.to_text()) else {
                if value.to_text().is_some()
                    || (value.is_list() && value.items().iter().any(|item| item.as_str().is_some()))
                {
                    let error = Diagnostic::error(format!("the names under `{key}` cannot be computed")).at(&node.span);
                    self.fail(error.help(
                        "write the key, as in `db` or `worker[${{ each.key }}]`, or read it: `${{ resources.db }}`",
                    ));
                }
                found.extend(expr::reads(value).into_iter().filter_map(|read| match read.reference {
                    Reference::Outputs(address) => Some(address),
                    _ => None,
                }));
                continue;
            };
            let sibling = sibling_key(&name, |key| siblings.ranges.contains_key(key));
            let Some(range) = siblings.ranges.get(sibling) else { continue };
            let target = Address::child(frame.address.as_ref(), &name);
            let members = self.resources[range.clone()].iter().map(|resource| &resource.address);
            if !self.taken.contains(&target) && name != sibling && !range.is_empty() {
                self.errors.push(
                    Diagnostic::unknown("resource", target.as_str(), members.map(Address::as_str)).at(&node.span),
                );
            } else {
                found.extend(members.filter(|address| address.is_within(target.as_str())).cloned());
            }
        }
        found
    }
}
