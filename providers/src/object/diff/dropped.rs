//! Removes the fields that the config no longer sets. Server-side apply alone would keep each such field that an
//! earlier field manager also owns.

use serde_json::Value as Json;

use super::owners::{Identity, Owners};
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
pub(crate) fn without_dropped(object: &Json, wanted: &Json, live: &Json, manager: &str, extent: Extent) -> Json {
    let mut result = Dropped { manager, extent }.value("", object, wanted, &Owners::of(live)).unwrap_or_default();
    // Keep `replicas`, because the Kubernetes docs hand it over to an autoscaler by sharing it with another manager.
    if let Some(replicas) = object["spec"].get("replicas").filter(|_| result["spec"].is_object()) {
        result["spec"]["replicas"] = replicas.clone();
    }
    result
}

/// Returns `object` without the empty lists that `desired` lacks and no manager owns. Server-side apply records no
/// owner for an empty keyed list, so it would never remove one from a custom resource.
pub(crate) fn without_unowned_empty_lists(object: &Json, wanted: &Json, live: &Json) -> Json {
    fn remove(value: &mut Json, wanted: &Json, owners: &Owners) {
        match (value, wanted) {
            _ if owners.is_whole() && wanted.as_object().is_none_or(|map| !map.is_empty()) => {}
            (Json::Object(map), Json::Object(_)) => map.retain(|key, child| {
                remove(child, &wanted[key], &owners.key(key));
                let is_stray = wanted[key].is_null() && owners.key(key).managers().next().is_none();
                !(is_stray && child.as_array().is_some_and(Vec::is_empty))
            }),
            (Json::Array(items), Json::Array(wanted)) => {
                for (at, partner) in owners.identity().partners(items, wanted).into_iter().enumerate() {
                    let owners = owners.item(&items[at]);
                    partner.into_iter().for_each(|partner| remove(&mut items[at], &wanted[partner], &owners));
                }
            }
            _ => {}
        }
    }
    let mut object = object.clone();
    remove(&mut object, wanted, &Owners::of(live));
    object
}

/// Whether `desired` has an empty map or list where `live` has a non-empty one. Server-side apply turns such a field
/// into null, which the server then drops, rejects or stores.
pub(crate) fn empties_a_map(wanted: &Json, live: &Json) -> bool {
    match (wanted, live) {
        (Json::Object(wanted), Json::Object(live)) if wanted.is_empty() => !live.is_empty(),
        (Json::Null, Json::Object(live)) => !live.is_empty(),
        (Json::Array(wanted), Json::Array(live)) if wanted.is_empty() => !live.is_empty(),
        (Json::Object(wanted), _) => wanted.iter().any(|(key, child)| empties_a_map(child, &live[key])),
        (Json::Array(wanted), Json::Array(live)) => {
            wanted.iter().any(|item| live.iter().any(|it| empties_a_map(item, it)))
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
    fn value(&self, key: &str, value: &Json, wanted: &Json, owners: &Owners) -> Option<Json> {
        let is_egs = |name: &str| name.starts_with(PATCH_MANAGER_PREFIX) || name.starts_with(STACK_MANAGER_PREFIX);
        let is_wanted_elsewhere = owners.managers().any(|other| other.name != self.manager && is_egs(other.name));
        let is_free_form = matches!(key, "data" | "binaryData" | "labels" | "annotations");
        let goes_whole = wanted.is_null() && !is_wanted_elsewhere;
        let left = match (value, owners.identity()) {
            _ if !owners.includes(self.manager) => return Some(value.clone()),
            _ if owners.is_whole() && !value.is_object() => return (!goes_whole).then(|| value.clone()),
            (Json::Object(_), _) if goes_whole && self.extent == Extent::WholeStructs && !is_free_form => return None,
            (Json::Object(_), _) if goes_whole && self.extent == Extent::StructContents && !is_free_form => {
                let left = Dropped { extent: Extent::OwnFields, ..*self }.value(key, value, wanted, owners);
                return left.map(|_| Json::Object(Default::default()));
            }
            (Json::Object(_), _) if owners.is_whole() => return (!goes_whole).then(|| value.clone()),
            (Json::Object(map), _) => {
                let entry = |(key, child): (&String, &Json)| {
                    Some((key.clone(), self.value(key, child, &wanted[key], &owners.key(key))?))
                };
                Json::Object(map.iter().filter_map(entry).collect())
            }
            (Json::Array(items), identity @ (Identity::Keys(_) | Identity::Value)) => {
                let wanted = wanted.as_array().map_or(&[][..], Vec::as_slice);
                let item = |(item, partner): (&Json, Option<usize>)| match partner {
                    Some(at) => self.value(key, item, &wanted[at], &owners.item(item)),
                    None => Dropped { extent: Extent::WholeStructs, ..*self }.value(
                        "",
                        item,
                        &Json::Null,
                        &owners.item(item),
                    ),
                };
                items.iter().zip(identity.partners(items, wanted)).filter_map(item).collect()
            }
            _ => value.clone(),
        };
        let is_emptied =
            left != *value && (left.as_object().is_some_and(|it| it.is_empty()) || left == Json::Array(Vec::new()));
        (!is_emptied || !wanted.is_null()).then_some(left)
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
    fn an_empty_list_goes_unless_someone_wants_it() {
        let managers = json!([{"manager": "operator", "fieldsV1": {"f:spec": {"f:theirs": {}}}}]);
        let spec = json!({"dropped": [], "wanted": [], "theirs": [], "default": [1]});
        let live = json!({"metadata": {"managedFields": managers}, "spec": spec});
        let left = without_unowned_empty_lists(&live, &json!({"spec": {"wanted": []}}), &live);
        assert_eq!(left["spec"], json!({"wanted": [], "theirs": [], "default": [1]}));
    }

    #[test]
    fn a_shared_field_goes_when_the_config_drops_it_and_others_fields_stay() {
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
        let left = |wanted| without_dropped(&live, &wanted, &live, "egs/prod", Extent::OwnFields)["data"].clone();
        assert_eq!(left(json!({"data": {"kept": "1"}})), json!({"kept": "1", "theirs": "3", "patched": "4"}));
        assert_eq!(left(json!({})), json!({"theirs": "3", "patched": "4"}));
    }
}
