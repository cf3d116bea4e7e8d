//! Tracks where the inputs come from that are known only with a live cluster. An offline comparison cannot compare such
//! values, but it can compare their sources.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::expr::{self, Pending, Reference};
use crate::value::Data;
use crate::{Address, Config, Span, Value};

const MOST_NAMED: usize = 4;

/// A digest of the expression behind each unknown input, by the input's path.
pub(super) type Sources = BTreeMap<String, String>;

pub(super) fn of(config: &Config) -> HashMap<Address, Sources> {
    let (mut all, mut outputs) = (HashMap::new(), HashMap::<&Address, Value>::new());
    for resource in &config.resources {
        // A source is named by its identity instead of its address, so moving a resource changes no source.
        let bindings = |reference: &Reference, span: &Span| {
            Ok(match reference {
                Reference::Outputs(address) => outputs.get(address).cloned(),
                Reference::Secret(name) => {
                    config.secrets.get(name).map(|(source, _)| Reference::Name(format!("{source:?}")).at(span))
                }
                _ => None,
            })
        };
        let conditions = Value::list(resource.meta.when.iter().map(|(condition, _)| condition.clone()));
        let inputs = expr::evaluate_all(
            &resource.inputs.with("when", conditions),
            &bindings,
            &Default::default(),
            &mut Vec::new(),
        );
        let identity = resource.description.identity.clone().unwrap_or_else(|| digest(&inputs));
        let named = |(name, output): (&str, &Value)| {
            let source =
                Reference::Name(json!([resource.meta.cluster, resource.spec.name, identity, name]).to_string());
            let leaf =
                |leaf: &Value| if leaf.is_unknown() { source.clone().at(&resource.origin) } else { leaf.clone() };
            (name.to_owned(), output.map_leaves(&leaf))
        };
        let described = &resource.description.outputs;
        let own = if described.is_map() { Value::map(described.entries().map(named)) } else { described.clone() };
        outputs.insert(&resource.address, own);
        gather(&inputs, "", all.entry(resource.address.clone()).or_default());
    }
    all
}

/// Returns a note that lists the unknown inputs.
pub(super) fn known_only_live(sources: &Sources) -> Option<String> {
    listed("known only live", sources.keys().collect())
}

/// Returns a note that lists the unknown inputs whose source has changed.
pub(super) fn redirected(old: &Sources, new: &Sources) -> Option<String> {
    let is_other = |(path, source): &(&String, &String)| match old.get(*path) {
        Some(before) => before != *source,
        // Any other input that used to be known already shows in the diff.
        None => path.starts_with("when"),
    };
    let lifted = old.keys().filter(|path| path.starts_with("when") && !new.contains_key(*path));
    listed("now computed differently", new.iter().filter(is_other).map(|(path, _)| path).chain(lifted).collect())
}

fn listed(title: &str, paths: Vec<&String>) -> Option<String> {
    let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| path.as_str()));
    let more = (paths.len() > MOST_NAMED).then(|| format!(" and {} more", paths.len() - MOST_NAMED));
    (!paths.is_empty()).then(|| format!("{title}: {}{}", named.join(", "), more.unwrap_or_default()))
}

fn gather(value: &Value, path: &str, found: &mut Sources) {
    if value.is_unknown() {
        found.insert(path.trim_start_matches('.').to_owned(), digest(value));
    }
    value.entries().for_each(|(key, entry)| gather(entry, &format!("{path}.{key}"), found));
    value.items().iter().enumerate().for_each(|(at, item)| gather(item, &format!("{path}[{at}]"), found));
}

fn digest(value: &Value) -> String {
    let mut json = to_json(value);
    json.sort_all_objects();
    hex::encode(Sha256::digest(json.to_string()))
}

fn to_json(value: &Value) -> Json {
    value.to_json(&|leaf| match &leaf.data {
        Data::Pending(pending) => match &**pending {
            Pending::Reference(reference, _) => json!({"": format!("{reference:?}")}),
            Pending::Call(op, arguments, _) => {
                json!({"": [format!("{op:?}"), Json::from_iter(arguments.iter().map(to_json))]})
            }
            Pending::Unknown | Pending::Invalid => json!({"": null}),
        },
        _ => leaf.reveal(),
    })
}
