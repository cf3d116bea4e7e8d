//! Reads a live object's `managedFields`: which managers own each field, and by which keys the server merges each list.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value as Json};

/// A field manager in `managedFields`.
#[derive(Clone, Copy)]
pub(crate) struct Manager<'a> {
    pub name: &'a str,
    /// The subresource that the manager wrote through, such as `scale`. It is empty for the object itself.
    pub subresource: &'a str,
}

/// The managers that own something at or below one field, each with its `fieldsV1` subtree for that field.
#[derive(Clone, Default)]
pub(crate) struct Owners<'a>(Vec<(Manager<'a>, &'a Map<String, Json>)>);

/// How the items of a list are identified in a merge.
pub(super) enum ListType {
    /// By these merge keys, as in `listType: map`.
    Keys(Vec<String>),
    /// By their whole value, as in `listType: set`.
    Value,
    /// By position only, because the list is atomic.
    Position,
}

impl<'a> Owners<'a> {
    pub fn of(live: &'a Json) -> Owners<'a> {
        let entry = |entry: &'a Json| {
            let subresource = entry["subresource"].as_str().unwrap_or_default();
            let manager = Manager { name: entry["manager"].as_str()?, subresource };
            Some((manager, entry["fieldsV1"].as_object()?)).filter(|_| subresource != "status")
        };
        Owners(live["metadata"]["managedFields"].as_array().into_iter().flatten().filter_map(entry).collect())
    }

    pub fn key(&self, key: &str) -> Owners<'a> {
        let name = format!("f:{key}");
        Owners(self.0.iter().filter_map(|(manager, set)| Some((*manager, set.get(&name)?.as_object()?))).collect())
    }

    pub fn item(&self, item: &Json) -> Owners<'a> {
        let names = |name: &str| match name.split_once(':').map(|(sort, json)| (sort, serde_json::from_str(json))) {
            Some(("k", Ok(Json::Object(keys)))) => keys.iter().all(|(key, value)| item[key] == *value),
            Some(("v", Ok(value))) => *item == value,
            _ => false,
        };
        let find = |(manager, set): &(Manager<'a>, &'a Map<String, Json>)| {
            Some((*manager, set.iter().find(|(name, _)| names(name))?.1.as_object()?))
        };
        Owners(self.0.iter().filter_map(find).collect())
    }

    pub fn managers(&self) -> impl Iterator<Item = Manager<'a>> {
        self.0.iter().map(|(manager, _)| *manager)
    }

    pub fn includes(&self, name: &str) -> bool {
        self.managers().any(|manager| manager.name == name)
    }

    pub fn is_only(&self, name: &str) -> bool {
        self.includes(name) && self.managers().all(|manager| manager.name == name)
    }

    /// Whether the field is owned as a whole, as a scalar or an atomic map or list is.
    pub(super) fn is_whole(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, set)| set.is_empty())
    }

    pub(super) fn list_type(&self) -> ListType {
        let mut names = self.0.iter().flat_map(|(_, set)| set.keys());
        match names.find_map(|name| name.split_once(':')) {
            Some(("v", _)) => ListType::Value,
            Some(("k", keys)) => serde_json::from_str::<Map<String, Json>>(keys)
                .map_or(ListType::Position, |keys| ListType::Keys(keys.into_iter().map(|(key, _)| key).collect())),
            _ => ListType::Position,
        }
    }
}

impl ListType {
    /// Whether `a` and `b` are the same list item. A key that one of them omits is assumed to be defaulted, as a port's
    /// protocol is.
    pub fn pairs(&self, a: &Json, b: &Json) -> bool {
        match self {
            ListType::Keys(keys) => keys.iter().all(|key| match (&a[key], &b[key]) {
                (Json::Null, given) | (given, Json::Null) => given.is_null() || key != "protocol" || given == "TCP",
                (a, b) => a == b,
            }),
            ListType::Value | ListType::Position => a == b,
        }
    }

    /// Returns, for each item of `desired`, the index of the same item in `among`. Items with equal keys are matched in
    /// order.
    pub fn partners<'a>(&self, desired: &'a [Json], among: &'a [Json]) -> Vec<Option<usize>> {
        // Grouping by a key that every item has avoids quadratic time on a long list.
        let keys = if let ListType::Keys(keys) = self { &keys[..] } else { &[] };
        let shared = keys.iter().find(|key| desired.iter().chain(among).all(|item| !item[*key].is_null()));
        let mut free: HashMap<Option<&Json>, VecDeque<usize>> = HashMap::new();
        for (at, item) in among.iter().enumerate() {
            free.entry(shared.map(|key| &item[key])).or_default().push_back(at);
        }
        let partner = |item: &'a Json| {
            let group = free.get_mut(&shared.map(|key| &item[key]))?;
            group.remove(group.iter().position(|at| self.pairs(item, &among[*at]))?)
        };
        desired.iter().map(partner).collect()
    }
}
