//! Joins the resources of several environments into one config. What differs between them goes into `vars`.

use egs_engine::{Diagnostic, Value, yaml};
use indexmap::{IndexMap, IndexSet};

use super::secrets::{Secrets, identifier};
use super::{Conversion, laid_out, unique};

/// One environment's part of a config. Its texts are as the config must write them.
pub(super) struct Draft {
    /// `None` for the only draft of a config that has no environments.
    pub environment: Option<String>,
    pub clusters: Value,
    pub resources: IndexMap<String, Value>,
}

/// Builds the `vars` of the config, and those of each environment.
struct Vars<'a> {
    drafts: &'a [Draft],
    defaults: IndexMap<String, Value>,
    overrides: Vec<IndexMap<String, Value>>,
}

/// Returns the config. It begins with the warnings as a comment, so that they outlive the terminal.
pub(super) fn assemble(stack: &str, drafts: &[Draft], secrets: Secrets, warnings: Vec<Diagnostic>) -> Conversion {
    let mut vars = Vars { drafts, defaults: IndexMap::new(), overrides: vec![IndexMap::new(); drafts.len()] };
    let keys = IndexSet::<_>::from_iter(drafts.iter().flat_map(|draft| draft.resources.keys()));
    let resources = Value::map(keys.into_iter().map(|key| (key, vars.resource(key))));
    let clusters = same(drafts.iter().map(|draft| draft.clusters.clone()));
    let environments = drafts.iter().zip(vars.overrides).filter_map(|(draft, own)| {
        let own_clusters = if clusters.is_some() { Value::NULL } else { draft.clusters.clone() };
        Some((draft.environment.clone()?, filled([("clusters", own_clusters), ("vars", Value::map(own))])))
    });
    let root = filled([
        ("version", serde_json::json!(1).into()),
        ("name", stack.into()),
        ("vars", Value::map(vars.defaults)),
        ("environments", Value::map(environments)),
        ("clusters", clusters.clone().unwrap_or(Value::NULL)),
    ]);
    let line = |warning: &Diagnostic| format!("# - {}\n", warning.message().replace(char::is_control, " "));
    let notes = String::from_iter(warnings.iter().map(line));
    let header = if notes.is_empty() { notes } else { format!("# Check these before the first apply:\n{notes}") };
    let text = yaml::to_string(&root.with("resources", resources));
    Conversion { config: header + &laid_out(&text, &secrets.section()), files: secrets.into_files(), warnings }
}

/// Returns a map of the entries that are not null and not empty.
pub(super) fn filled<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let is_empty =
        |it: &Value| it.is_null() || ((it.is_map() || it.is_list()) && it.entries().count() + it.items().len() == 0);
    Value::map(entries.into_iter().filter(|(_, value)| !is_empty(value)))
}

fn same(mut values: impl Iterator<Item = Value>) -> Option<Value> {
    values.next().filter(|first| values.all(|other| other == *first))
}

impl Vars<'_> {
    fn resource(&mut self, key: &str) -> Value {
        let drafts = self.drafts.iter().enumerate();
        let present = Vec::from_iter(drafts.filter_map(|(at, draft)| Some((at, draft.resources.get(key)?))));
        let names = IndexSet::<_>::from_iter(present.iter().flat_map(|(_, it)| it.entries().map(|(name, _)| name)));
        let mut fields = Vec::new();
        for name in names {
            let values = Vec::from_iter(present.iter().map(|(at, resource)| (*at, resource.get(name))));
            let value = match name {
                // `needs` takes no var. A resource that is switched off holds nothing back.
                "needs" => {
                    let all = values.iter().flat_map(|(_, list)| list.items()).filter_map(Value::as_str);
                    Value::list(IndexSet::<_>::from_iter(all).into_iter().map(Value::from))
                }
                _ => self.field(&format!("{key}_{name}"), &values),
            };
            fields.push((name, value));
        }
        if present.len() < self.drafts.len() {
            let names =
                present.iter().filter_map(|(at, _)| Some(format!("'{}'", self.drafts[*at].environment.as_ref()?)));
            fields.insert(1, ("when", format!("${{{{ env in [{}] }}}}", Vec::from_iter(names).join(", ")).into()));
        }
        Value::map(fields)
    }

    /// Returns what to write for a field that has these `values`, each with the position of its draft.
    fn field(&mut self, stem: &str, values: &[(usize, &Value)]) -> Value {
        let in_general = |(at, value): &(usize, &Value)| {
            let name = self.drafts[*at].environment.as_deref().unwrap_or_default();
            value.map_leaves(&|leaf| match leaf.as_str().filter(|text| !text.contains("${{")) {
                Some(text) => text.replace(name, "${{ env }}").into(),
                None => leaf.clone(),
            })
        };
        if let Some(value) =
            same(values.iter().map(|(_, it)| (*it).clone())).or_else(|| same(values.iter().map(in_general)))
        {
            return value;
        }
        let name = unique(&identifier(stem), '_', |name| self.defaults.contains_key(name));
        let all = Vec::from_iter(values.iter().map(|(_, value)| *value));
        let default = if all.iter().any(|value| value.is_map()) { common(&all) } else { all[0].clone() };
        for (at, value) in values {
            self.overrides[*at].extend(beyond(value, &default).map(|rest| (name.clone(), rest)));
        }
        self.defaults.insert(name.clone(), default);
        format!("${{{{ vars.{name} }}}}").into()
    }
}

/// Returns the entries that all of `maps` have, at any depth.
fn common(maps: &[&Value]) -> Value {
    let shared = maps[0].entries().filter(|(_, first)| !first.is_null()).filter_map(|(key, _)| {
        let all = Vec::from_iter(maps.iter().map(|map| map.get(key)));
        let part = || all.iter().all(|it| it.is_map()).then(|| common(&all)).filter(|it| it.entries().next().is_some());
        Some((key, same(all.iter().map(|it| (*it).clone())).or_else(part)?))
    });
    Value::map(shared)
}

/// Returns what must be merged over `default` to give `value`, or `None` if they are equal.
fn beyond(value: &Value, default: &Value) -> Option<Value> {
    if !(value.is_map() && default.is_map()) {
        return (value != default).then(|| value.clone());
    }
    let rest = |(key, own): (&str, &Value)| {
        let is_new = default.get(key).is_null();
        Some((key.to_owned(), if is_new { own.clone() } else { beyond(own, default.get(key))? }))
    };
    Some(Value::map(value.entries().filter_map(rest))).filter(|rest| rest.entries().next().is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_common_part_and_the_rest_merge_back_into_each_map() {
        let maps = [
            json!({"a": {"b": 1, "c": [1], "d": null}, "e": {}, "f": {"g": 1}}),
            json!({"a": {"b": 1, "c": [2]}, "e": {}, "f": 2, "h": null}),
            json!({"a": {"b": 1}, "e": {}, "f": {"g": 1}}),
        ]
        .map(Value::from);
        let shared = common(&Vec::from_iter(&maps));
        assert_eq!(shared.reveal(), json!({"a": {"b": 1}, "e": {}}));
        for map in &maps {
            assert_eq!(shared.merged(&beyond(map, &shared).unwrap()).reveal(), map.reveal());
        }
    }
}
