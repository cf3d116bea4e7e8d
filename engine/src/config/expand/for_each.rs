//! Expands an entry under `resources` into its `for_each` instances, in the batches of its `rollout`.

use std::collections::{HashMap, HashSet};

use super::rollout::Rollout;
use super::{Expander, Frame};
use crate::config::body::Item;
use crate::config::scope::Scope;
use crate::config::siblings::Siblings;
use crate::rollout::Membership;
use crate::schema::Shape;
use crate::{Address, Diagnostic, Value};

impl Expander<'_> {
    /// Expands the item, and returns the value of `resources.KEY` for it.
    pub(super) fn item(&mut self, item: &Item, frame: &Frame, scope: &Scope, siblings: &Siblings) -> Value {
        let (node, key) = (&item.entry.value, &item.entry.key);
        let address = Address::child(frame.address.as_ref(), key);
        let mut meta = frame.meta.clone();
        meta.moved_from = match scope.fixed(node, "moved_from", Shape::Text, self.errors).as_str() {
            Some(old) => Some(Address::child(frame.address.as_ref(), old)),
            None => frame.meta.moved_from.as_ref().map(|module| Address::child(Some(module), key)),
        };
        let rollout = Rollout::read(node, scope, self.errors);
        let Some(for_each) = node.entry("for_each") else {
            return self.instance(item, address, meta, frame, scope, siblings);
        };
        self.note_protection(item, &address, &meta, frame, scope);
        let each = scope.bind(item.parsed.get("for_each"), self.errors);
        let instances = match instances(&each) {
            _ if each.has_invalid() => return Value::invalid(),
            Ok(instances) if self.must_stop(instances.len(), item, frame) => return Value::invalid(),
            Ok(instances) => instances,
            Err(error) => return self.fail(error.at(&for_each.value.span)),
        };
        let order = Vec::from_iter(instances.iter().map(|(key, _)| key.clone()));
        let batches = match rollout.as_ref().map(|rollout| rollout.split(&instances)) {
            None => vec![instances],
            Some(Ok(batches)) => batches,
            Some(Err(error)) => return self.fail(error),
        };
        let (mut values, mut previous_batch) = (HashMap::new(), Vec::new());
        for (index, batch) in batches.iter().enumerate() {
            let first = self.resources.len();
            for (key, value) in batch {
                if self.must_stop(1, item, frame) {
                    return Value::invalid();
                }
                let mut meta = meta.clone();
                meta.moved_from = meta.moved_from.map(|old| old.instance(key));
                meta.follows.extend_from_slice(&previous_batch);
                meta.rollouts.extend(rollout.as_ref().map(|rollout| Membership {
                    rollout: address.clone(),
                    instance: address.instance(key),
                    batch: rollout.batch(index, batches.len()),
                }));
                let scope =
                    scope.clone().with("each", Value::map([("key", key.as_str().into()), ("value", value.clone())]));
                let value = self.instance(item, address.instance(key), meta, frame, &scope, siblings);
                values.extend((!value.is_null()).then(|| (key.clone(), value)));
            }
            if first < self.resources.len() {
                previous_batch = self.resources[first..].iter().map(|resource| resource.address.clone()).collect();
            }
        }
        Value::map(order.iter().filter_map(|key| values.remove_entry(key)))
    }
}

/// Returns the keys and values of a `for_each`.
fn instances(each: &Value) -> Result<Vec<(String, Value)>, Diagnostic> {
    if each.is_map() {
        return Ok(each.entries().map(|(key, value)| (key.to_owned(), value.clone())).collect());
    }
    let help = "give it a map, or a list of names, made from vars and clusters";
    if !each.is_list() {
        return Err(Diagnostic::error(format!("`for_each` cannot take {}", each.kind())).help(help));
    }
    let mut seen = HashSet::new();
    let instance = |item: &Value| match item.to_text().filter(|_| !item.has_secret()) {
        Some(key) if seen.insert(key.clone()) => Ok((key, item.clone())),
        Some(key) => Err(Diagnostic::error(format!("`for_each` lists `{key}` twice")).help("remove one")),
        None => Err(Diagnostic::error(
            "a list under `for_each` is keyed by its items, so each must be plain text or a number",
        )
        .help(help)),
    };
    each.items().iter().map(instance).collect()
}
