//! Removes the fields that the config no longer sets. Server-side apply alone would keep each such field that an
//! earlier field manager also owns.

use serde_json::Value as Json;

use super::owners::{ListType, Owners};
use crate::object::{PATCH_MANAGER_PREFIX, STACK_MANAGER_PREFIX};

/// How much of a struct is removed when the config no longer sets any of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// Only this manager's fields are removed. Fields that others added to the struct stay.
    OwnFields,
    /// The whole struct is removed, including defaults that the server attributed to an earlier manager.
    WholeStructs,
    /// A struct that also has others' fields is emptied. A dry run then shows whether those fields were only defaults.
    StructContents,
}

/// Returns `object` without the fields that `manager` owns in `live` and that `desired` no longer sets.
pub(crate) fn without_dropped(object: &Json, desired: &Json, live: &Json, manager: &str, extent: Extent) -> Json {
    let mut result = Dropped { manager, extent }.value("", object, desired, &Owners::of(live)).unwrap_or_default();
    // Keep `replicas`, because the Kubernetes docs hand it over to an autoscaler by sharing it with another manager.
    if let Some(replicas) = object["spec"].get("replicas").filter(|_| result["spec"].is_object()) {
        result["spec"]["replicas"] = replicas.clone();
    }
    result
}

/// Returns `object` without the empty lists that `desired` lacks and no manager owns. Server-side apply records no
/// owner for an empty keyed list, so it would never remove one from a custom resource.
pub(crate) fn without_unowned_empty_lists(object: &Json, desired: &Json, live: &Json) -> Json {
    fn remove(value: &mut Json, desired: &Json, owners: &Owners) {
        match (value, desired) {
            _ if owners.is_whole() && desired.as_object().is_none_or(|map| !map.is_empty()) => {}
            (Json::Object(map), Json::Object(_)) => map.retain(|key, child| {
                remove(child, &desired[key], &owners.key(key));
                let is_unowned = desired[key].is_null() && owners.key(key).managers().next().is_none();
                !(is_unowned && child.as_array().is_some_and(Vec::is_empty))
            }),
            (Json::Array(items), Json::Array(desired)) => {
                for (at, partner) in owners.list_type().partners(items, desired).into_iter().enumerate() {
                    let owners = owners.item(&items[at]);
                    partner.into_iter().for_each(|partner| remove(&mut items[at], &desired[partner], &owners));
                }
            }
            _ => {}
        }
    }
    let mut object = object.clone();
    remove(&mut object, desired, &Owners::of(live));
    object
}

/// Whether `desired` has an empty map or list where `live` has a non-empty one. Server-side apply turns such a field
/// into null, which the server then drops, rejects or stores.
pub(crate) fn empties_a_map(desired: &Json, live: &Json) -> bool {
    match (desired, live) {
        (Json::Object(desired), Json::Object(live)) if desired.is_empty() => !live.is_empty(),
        (Json::Null, Json::Object(live)) => !live.is_empty(),
        (Json::Array(desired), Json::Array(live)) if desired.is_empty() => !live.is_empty(),
        (Json::Object(desired), _) => desired.iter().any(|(key, child)| empties_a_map(child, &live[key])),
        (Json::Array(desired), Json::Array(live)) => {
            desired.iter().any(|item| live.iter().any(|it| empties_a_map(item, it)))
        }
        _ => false,
    }
}

/// The parameters of the recursion in [`without_dropped`].
struct Dropped<'a> {
    manager: &'a str,
    extent: Extent,
}

impl Dropped<'_> {
    /// Returns the value without its dropped fields, or `None` if nothing is left.
    fn value(&self, key: &str, value: &Json, desired: &Json, owners: &Owners) -> Option<Json> {
        let is_egs = |name: &str| name.starts_with(PATCH_MANAGER_PREFIX) || name.starts_with(STACK_MANAGER_PREFIX);
        let has_other_egs_manager = owners.managers().any(|other| other.name != self.manager && is_egs(other.name));
        let is_free_form = matches!(key, "data" | "binaryData" | "labels" | "annotations");
        let is_dropped = desired.is_null() && !has_other_egs_manager;
        let left = match (value, owners.list_type()) {
            _ if !owners.includes(self.manager) => return Some(value.clone()),
            _ if owners.is_whole() && !value.is_object() => return (!is_dropped).then(|| value.clone()),
            (Json::Object(_), _) if is_dropped && self.extent == Extent::WholeStructs && !is_free_form => return None,
            (Json::Object(_), _) if is_dropped && self.extent == Extent::StructContents && !is_free_form => {
                let left = Dropped { extent: Extent::OwnFields, ..*self }.value(key, value, desired, owners);
                return left.map(|_| Json::Object(Default::default()));
            }
            (Json::Object(_), _) if owners.is_whole() => return (!is_dropped).then(|| value.clone()),
            (Json::Object(map), _) => {
                let entry = |(key, child): (&String, &Json)| {
                    Some((key.clone(), self.value(key, child, &desired[key], &owners.key(key))?))
                };
                Json::Object(map.iter().filter_map(entry).collect())
            }
            (Json::Array(items), list_type @ (ListType::Keys(_) | ListType::Value)) => {
                let desired = desired.as_array().map_or(&[][..], Vec::as_slice);
                let item = |(item, partner): (&Json, Option<usize>)| match partner {
                    Some(at) => self.value(key, item, &desired[at], &owners.item(item)),
                    None => Dropped { extent: Extent::WholeStructs, ..*self }.value(
                        "",
                        item,
                        &Json::Null,
                        &owners.item(item),
                    ),
                };
                items.iter().zip(list_type.partners(items, desired)).filter_map(item).collect()
            }
            _ => value.clone(),
        };
        let is_emptied =
            left != *value && (left.as_object().is_some_and(|it| it.is_empty()) || left == Json::Array(Vec::new()));
        (!is_emptied || !desired.is_null()).then_some(left)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_extent_decides_what_is_left_of_a_dropped_struct() {
        let entry = |manager: &str, fields: Json| json!({"manager": manager, "fieldsV1": {"f:spec": fields}});
        let managers = [
            entry("egs/prod", json!({"f:backup": {"f:to": {}}, "f:own": {"f:a": {}}})),
            entry("kubectl", json!({"f:backup": {"f:to": {}, "f:keep": {}}})),
        ];
        let spec = json!({"backup": {"to": "a", "keep": 7}, "own": {"a": 1}});
        let live = json!({"metadata": {"managedFields": managers}, "spec": spec});
        let left = |extent| without_dropped(&live, &json!({"spec": {}}), &live, "egs/prod", extent)["spec"].clone();
        assert_eq!(left(Extent::OwnFields), json!({"backup": {"keep": 7}}));
        assert_eq!(left(Extent::StructContents), json!({"backup": {}}));
        assert_eq!(left(Extent::WholeStructs), json!({}));
    }

    #[test]
    fn an_empty_list_is_removed_unless_it_is_desired_or_owned() {
        let managers = json!([{"manager": "operator", "fieldsV1": {"f:spec": {"f:theirs": {}}}}]);
        let spec = json!({"dropped": [], "wanted": [], "theirs": [], "default": [1]});
        let live = json!({"metadata": {"managedFields": managers}, "spec": spec});
        let left = without_unowned_empty_lists(&live, &json!({"spec": {"wanted": []}}), &live);
        assert_eq!(left["spec"], json!({"wanted": [], "theirs": [], "default": [1]}));
    }

    #[test]
    fn a_dropped_shared_field_is_removed_and_other_managers_fields_stay() {
        let entry = |manager: &str, keys: &[&str]| {
            let data = Json::Object(keys.iter().map(|key| (format!("f:{key}"), json!({}))).collect());
            json!({"manager": manager, "fieldsV1": {"f:data": data}})
        };
        let managers = [
            entry("egs/prod", &["kept", "dropped", "patched"]),
            entry("kubectl", &["kept", "dropped", "theirs"]),
            entry("egs-patch/prod", &["patched"]),
        ];
        let data = json!({"kept": "1", "dropped": "2", "theirs": "3", "patched": "4"});
        let live = json!({"metadata": {"managedFields": managers}, "data": data});
        let left = |desired| without_dropped(&live, &desired, &live, "egs/prod", Extent::OwnFields)["data"].clone();
        assert_eq!(left(json!({"data": {"kept": "1"}})), json!({"kept": "1", "theirs": "3", "patched": "4"}));
        assert_eq!(left(json!({})), json!({"theirs": "3", "patched": "4"}));
    }
}
