//! Kubernetes' strategic merge patch, without a schema: a list's merge key follows from the name of its field.

use egs_engine::{Diagnostic, Value};

use crate::object::is_built_in;

const DIRECTIVE: &str = "$patch";
const UNSUPPORTED: [&str; 3] = ["$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/"];

/// The two programs differ in the order of a merged list, and in how they treat a custom resource.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// The items keep their order. A pod template in a custom resource is merged like any other.
    Kubectl,
    /// The patch's items come first, and every list of a custom resource is replaced.
    Kustomize,
}

/// Returns the field by which the items of a list are matched, as the `patchMergeKey` tags in `k8s.io/api` give it.
/// `path` leads to the list.
fn merge_key(kind: &str, path: &[&str]) -> Option<&'static str> {
    Some(match (kind, path) {
        (_, [.., "containers" | "initContainers" | "ephemeralContainers", "ports"]) => "containerPort",
        ("Service", ["spec", "ports"]) => "port",
        ("ServiceAccount", ["imagePullSecrets"]) => return None,
        ("ServiceAccount", ["secrets"]) | (_, ["webhooks"] | ["spec", "variables"]) => "name",
        (_, [.., "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes"]) => "name",
        (_, [.., "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "matchConditions"]) => "name",
        (_, [.., "volumeMounts"]) => "mountPath",
        (_, [.., "volumeDevices"]) => "devicePath",
        (_, [.., "hostAliases"]) => "ip",
        (_, [.., "topologySpreadConstraints"]) => "topologyKey",
        (_, [.., "metadata", "ownerReferences"]) => "uid",
        _ => return None,
    })
}

/// Fails if the patch has a directive that egs does not know, which would otherwise be written into the object.
pub(super) fn check(patch: &Value) -> Result<(), Diagnostic> {
    for (key, value) in patch.entries() {
        if UNSUPPORTED.iter().any(|start| key.starts_with(start)) {
            let error = Diagnostic::error(format!("the directive `{key}` is not supported"));
            return Err(error.help("use `$patch: replace`, or a `json` patch"));
        }
        if key == DIRECTIVE && !matches!(value.as_str(), Some("delete" | "replace")) {
            return Err(Diagnostic::error("`$patch` must be `delete` or `replace`").help("merging needs no directive"));
        }
    }
    patch.items().iter().chain(patch.entries().map(|(_, value)| value)).try_for_each(check)
}

/// Returns the merged object, or `None` if the patch deletes it.
pub(super) fn merge(object: &Value, patch: &Value, dialect: Dialect) -> Result<Option<Value>, Diagnostic> {
    let merges_lists = dialect == Dialect::Kubectl || object.get("apiVersion").as_str().is_some_and(is_built_in);
    Merge { kind: object.get("kind").as_str().unwrap_or_default(), dialect, merges_lists }.value(object, patch, &[])
}

struct Merge<'a> {
    kind: &'a str,
    dialect: Dialect,
    merges_lists: bool,
}

fn directive(patch: &Value) -> Option<&str> {
    patch.get(DIRECTIVE).as_str()
}

impl Merge<'_> {
    fn value(&self, base: &Value, patch: &Value, path: &[&str]) -> Result<Option<Value>, Diagnostic> {
        Ok(Some(match directive(patch) {
            _ if patch.is_null() => return Ok(None),
            Some("delete") => return Ok(None),
            Some(_) => self.map(&Value::NULL, patch, path)?,
            None if patch.is_map() => self.map(base, patch, path)?,
            None if patch.is_list() => self.list(base.items(), patch.items(), path)?,
            None => patch.clone(),
        }))
    }

    fn map(&self, base: &Value, patch: &Value, path: &[&str]) -> Result<Value, Diagnostic> {
        let mut entries = Vec::from_iter(base.entries().map(|(key, value)| (key, Some(value.clone()))));
        for (key, change) in patch.entries().filter(|(key, _)| *key != DIRECTIVE) {
            let merged = self.value(base.get(key), change, &[path, &[key]].concat())?;
            match entries.iter_mut().find(|(own, _)| *own == key) {
                Some((_, value)) => *value = merged,
                None => entries.push((key, merged)),
            }
        }
        Ok(Value::map(entries.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }

    fn list(&self, base: &[Value], patch: &[Value], path: &[&str]) -> Result<Value, Diagnostic> {
        let is_marker = |item: &&Value| directive(item) == Some("replace") && item.entries().count() == 1;
        let (markers, patch): (Vec<&Value>, Vec<&Value>) = patch.iter().partition(is_marker);
        let is_merged = markers.is_empty() && self.merges_lists;
        if is_merged && path.ends_with(&["metadata", "finalizers"]) {
            return Ok(Value::list(patch.into_iter().filter(|item| !base.contains(item)).chain(base).cloned()));
        }
        let Some(key) = merge_key(self.kind, path).filter(|_| is_merged && base.iter().all(Value::is_map)) else {
            if patch.iter().any(|item| directive(item).is_some()) {
                let error = format!("`{}` is replaced as a whole, so its items take no `$patch`", path.join("."));
                return Err(Diagnostic::error(error).help("write the whole list, or use a `json` patch"));
            }
            return Ok(Value::list(patch.into_iter().cloned()));
        };

        // Each item carries its position in the original list, which a new one lacks.
        let (mut patched, mut others) = (Vec::new(), Vec::from_iter(base.iter().cloned().enumerate()));
        for change in patch {
            if change.get(key).is_null() {
                let error = format!("each item of `{}` needs a `{key}`, by which it is merged", path.join("."));
                return Err(Diagnostic::error(error).help("add it, or begin the list with `{$patch: replace}`"));
            }
            // One port number may be listed once for TCP and once for UDP.
            let protocol = |item: &Value| item.get("protocol").as_str().unwrap_or("TCP").to_owned();
            let is_same = |(_, item): &(usize, Value)| {
                item.get(key) == change.get(key)
                    && (change.get("protocol").is_null() || protocol(item) == protocol(change))
            };
            let original = others.iter().position(is_same).map(|at| others.remove(at));
            let merged = self.value(original.as_ref().map_or(&Value::NULL, |(_, item)| item), change, path)?;
            patched.extend(merged.map(|item| (original.map(|(position, _)| position), item)));
        }
        let (mut others, mut items) = (others.into_iter().peekable(), Vec::new());
        for (position, item) in patched {
            let is_before = |(own, _): &(usize, Value)| self.dialect == Dialect::Kubectl && Some(*own) < position;
            items.extend(std::iter::from_fn(|| others.next_if(is_before)).map(|(_, other)| other));
            items.push(item);
        }
        Ok(Value::list(items.into_iter().chain(others.map(|(_, item)| item))))
    }
}
