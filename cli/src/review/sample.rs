//! Builders of sample plans, for the tests of the renderers.

use egs_engine::provider::{DiffLine, Effect, EffectKind, FieldChange, ObjectChange};
use egs_engine::{Action, Change};
use egs_state::Object;
use serde_json::json;

use super::Review;

pub fn review(changes: impl IntoIterator<Item = Change>) -> Review {
    Review { stack: "prod".into(), changes: changes.into_iter().collect(), ..Review::default() }
}

pub fn change(action: Action, address: &str, cluster: &str, objects: Vec<ObjectChange>) -> Change {
    let change = json!({
        "address": address, "type": "chart", "cluster": cluster, "action": action, "reasons": ["config"],
        "deferred": false, "notes": [], "objects": objects, "effects": [],
    });
    serde_json::from_value(change).unwrap()
}

pub fn object(action: Action, kind: &str, name: &str, diff: Vec<FieldChange>) -> ObjectChange {
    ObjectChange { diff, ..ObjectChange::new(action, named(kind, name)) }
}

pub fn effect(kind: EffectKind, of: &str, name: &str, detail: &str) -> Effect {
    Effect::new(kind, named(of, name), detail.into())
}

/// Builds a changed field. Each line begins with `-`, `+` or a space; any other line becomes a gap between hunks.
pub fn field(path: &str, lines: &[&str]) -> FieldChange {
    let line = |line: &&str| match line.split_at(1) {
        ("-", text) => DiffLine::Removed(text.into()),
        ("+", text) => DiffLine::Added(text.into()),
        (" ", text) => DiffLine::Same(text.into()),
        _ => DiffLine::Gap,
    };
    FieldChange { path: path.into(), lines: lines.iter().map(line).collect(), changed_by: None, list: None }
}

/// Builds a new object whose YAML has `length` lines.
pub fn created(kind: &str, name: &str, length: usize) -> ObjectChange {
    let lines = (0..length).map(|number| DiffLine::Added(format!("line{number}: x"))).collect();
    object(Action::Create, kind, name, vec![FieldChange { lines, ..field("", &[]) }])
}

/// Builds an object in which only the `helm.sh/chart` label changes.
pub fn relabelled(name: &str) -> ObjectChange {
    object(
        Action::Update,
        "Service",
        name,
        vec![field(r#"metadata.labels["helm.sh/chart"]"#, &["-db-1.4.2", "+db-1.5.0"])],
    )
}

fn named(kind: &str, name: &str) -> Object {
    Object { api_version: "v1".into(), kind: kind.into(), namespace: None, name: name.into() }
}
