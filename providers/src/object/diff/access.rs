//! Describes the RBAC permissions that a change to a role or a binding adds, for display in the plan.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::path::scalar_text;
use crate::os::words::join_limited;

/// Describes what `new` allows that `old` did not, if anything. `old` is null for a new object.
pub(super) fn added_access(old: &Json, new: &Json) -> Option<String> {
    if !new["roleRef"].is_null() {
        let kept =
            if old["roleRef"]["name"] == new["roleRef"]["name"] && old["roleRef"]["kind"] == new["roleRef"]["kind"] {
                subjects(old)
            } else {
                Vec::new()
            };
        let added: Vec<String> = subjects(new).into_iter().filter(|subject| !kept.contains(subject)).collect();
        let role = format!("{} {}", scalar_text(&new["roleRef"]["kind"]), scalar_text(&new["roleRef"]["name"]));
        return (!added.is_empty()).then(|| format!("gives {role} to {}", join_limited(added, 3)));
    }
    let mut gains = new_rights(old, new);
    if !new["aggregationRule"].is_null() && old["aggregationRule"] != new["aggregationRule"] {
        gains.insert(0, "what the roles that it now aggregates allow".into());
    }
    let labels = new["metadata"]["labels"].as_object().into_iter().flatten();
    let joins = labels.filter(|(key, value)| old["metadata"]["labels"][*key] != **value && !old.is_null());
    let joins = joins.filter_map(|(key, _)| Some(key.split_once("/aggregate-to-")?.1));
    gains.extend(joins.map(|role| format!("all of it to the role {role}")));
    let more = gains.len().saturating_sub(MAX_NAMED);
    gains.truncate(MAX_NAMED);
    gains.extend((more > 0).then(|| format!("and {more} more")));
    (!gains.is_empty()).then(|| format!("allows {}", gains.join("; ")))
}

const MAX_NAMED: usize = 3;

fn words(list: &Json) -> Vec<String> {
    list.as_array().into_iter().flatten().map(scalar_text).collect()
}

fn subjects(binding: &Json) -> Vec<String> {
    let subject = |subject: &Json| {
        let namespace = subject["namespace"].as_str().map(|name| format!("{name}/")).unwrap_or_default();
        format!("{} {namespace}{}", scalar_text(&subject["kind"]), scalar_text(&subject["name"]))
    };
    binding["subjects"].as_array().into_iter().flatten().map(subject).collect()
}

/// Lists the permissions that the new role adds, such as `get, list on secrets`, with the most powerful first.
fn new_rights(old: &Json, new: &Json) -> Vec<String> {
    let rules = |role: &Json| role["rules"].as_array().cloned().unwrap_or_default();
    let has = |rule: &Json, list: &str, word: &str| words(&rule[list]).iter().any(|own| own == word || own == "*");
    let (old, mut verbs_on) = (rules(old), BTreeMap::<String, BTreeSet<String>>::new());
    for rule in rules(new) {
        let names = words(&rule["resourceNames"]);
        let covers_names = |old: &Json| {
            let allowed = words(&old["resourceNames"]);
            allowed.is_empty() || (!names.is_empty() && names.iter().all(|name| allowed.contains(name)))
        };
        for verb in words(&rule["verbs"]) {
            let had = |test: &dyn Fn(&Json) -> bool| old.iter().any(|old| has(old, "verbs", &verb) && test(old));
            let mut targets = words(&rule["nonResourceURLs"]);
            targets.retain(|url| !had(&|old| has(old, "nonResourceURLs", url)));
            for group in words(&rule["apiGroups"]) {
                for resource in words(&rule["resources"]) {
                    if !had(&|old| {
                        has(old, "apiGroups", &group) && has(old, "resources", &resource) && covers_names(old)
                    }) {
                        let kind = if group.is_empty() { resource } else { format!("{resource}.{group}") };
                        targets.push(if names.is_empty() { kind } else { format!("{kind} ({})", names.join(" ")) });
                    }
                }
            }
            targets.into_iter().for_each(|target| _ = verbs_on.entry(target).or_default().insert(verb.clone()));
        }
    }
    let mut rights: Vec<_> = verbs_on.into_iter().collect();
    rights.sort_by_key(|(target, verbs)| {
        let escalates = ["escalate", "bind", "impersonate"].iter().any(|verb| verbs.contains(*verb));
        (!target.starts_with('*'), !escalates, target != "secrets", !verbs.contains("*"))
    });
    rights.into_iter().map(|(target, verbs)| format!("{} on {target}", Vec::from_iter(verbs).join(", "))).collect()
}
