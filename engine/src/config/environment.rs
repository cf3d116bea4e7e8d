//! A config's `environments`. Each one is a stack of its own, with the config's resources and its own settings.

use super::settings::{LABEL_RULE, is_label, section};
use crate::yaml::{Entry, Node};
use crate::{Diagnostic, nearest};

pub(super) const KEYS: [&str; 5] = ["vars", "secrets", "clusters", "state", "mirror"];

/// Returns the names of the config's environments, in the order in which they are written.
pub fn environments(root: &Node) -> Vec<&str> {
    all(root).iter().map(|entry| entry.key.as_str()).collect()
}

pub(super) fn all(root: &Node) -> &[Entry] {
    root.get("environments").map_or(&[], Node::entries)
}

/// Returns the environment named `name`, or `None` for a config that has no environments.
pub(super) fn select<'a>(root: &'a Node, name: Option<&str>) -> Result<Option<&'a Entry>, Diagnostic> {
    let span = root.entry("environments").map_or(&root.span, |entry| &entry.key_span);
    match (name, &environments(root)[..]) {
        (None, []) => Ok(None),
        (None, names) => Err(Diagnostic::error("this config has environments, and none is chosen")
            .at(span)
            .help(format!("pass -e with one of: {}", names.join(", ")))),
        (Some(name), []) => Err(Diagnostic::error(format!("unknown environment `{name}`"))
            .at(span)
            .help("this config has no `environments`; drop -e")),
        (Some(name), names) => {
            let unknown = || Diagnostic::unknown("environment", name, names.iter().copied()).at(span);
            all(root).iter().find(|entry| entry.key == name).map(Some).ok_or_else(unknown)
        }
    }
}

/// Checks the names and keys of all environments, so that a mistake in one shows whichever is chosen.
pub(super) fn check(root: &Node, errors: &mut Vec<Diagnostic>) {
    for Entry { key, key_span, value } in section(root, "environments", errors) {
        if !is_label(key) {
            errors.push(Diagnostic::error(format!("`{key}` cannot name an environment")).at(key_span).help(LABEL_RULE));
        }
        errors.extend(value.check_keys("an environment", &KEYS));
        for name in ["vars", "secrets"] {
            let entries = section(value, name, errors);
            errors.extend(entries.iter().filter_map(|entry| misspelling(root, value, name, entry)));
        }
    }
}

/// Returns an error if an environment's var or secret seems meant to override one of the config's. The override would
/// otherwise be lost in silence.
fn misspelling(root: &Node, environment: &Node, section: &str, entry: &Entry) -> Option<Diagnostic> {
    let has = |file: &Node, key: &str| file.get(section).is_some_and(|it| it.entry(key).is_some());
    if has(root, &entry.key) || (all(root).len() > 1 && all(root).iter().all(|it| has(&it.value, &entry.key))) {
        return None;
    }
    let declared = root.get(section)?.entries().iter().map(|it| it.key.as_str());
    let near = nearest(&entry.key, declared.filter(|key| !has(environment, key)))?;
    let help = format!("did you mean `{near}`? If not, add `{}` to the top-level `{section}`", entry.key);
    Some(Diagnostic::error(format!("the top-level `{section}` has no `{}`", entry.key)).at(&entry.key_span).help(help))
}
