//! Tests of field paths, merges, diffs, secret masking and the side effects that a plan reports.

use egs_engine::provider::{DiffLine, ListChange};
use egs_engine::{Action, Value};
use serde_json::{Value as Json, json};

use super::*;
use crate::object::{self, Desired};

/// Returns the diff, with each changed field formatted as `path: -old +new`.
fn shown(live: &Json, after: &Json, masks: &Masks) -> Vec<String> {
    let line = |line: &DiffLine| match line {
        DiffLine::Removed(text) => format!(" -{}", text.trim()),
        DiffLine::Added(text) => format!(" +{}", text.trim()),
        DiffLine::Same(_) | DiffLine::Gap => String::new(),
    };
    let fields = changes(live, after, masks, "helm").into_iter();
    fields.map(|field| format!("{}:{}", field.path, field.lines.iter().map(line).collect::<String>())).collect()
}

fn plain(live: Json, after: Json) -> Vec<String> {
    shown(&live, &after, &Masks::default())
}

fn pattern(text: &str) -> Pattern {
    Pattern::parse(text).unwrap()
}

#[test]
fn a_path_is_read_back_as_it_is_printed() {
    for text in ["a.b[0]", "a[name=web].b", r#"a["x.io/y"]"#, "a[port=80,protocol=TCP]", r#"a[name="x ]"]"#, "a[*].**"]
    {
        assert_eq!(pattern(text).to_string(), text);
    }
    for text in ["a[", "a[]", "a[b]", "a..b", r#"a["b]"#, "a b", "a[b=c"] {
        assert!(Pattern::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_path_may_be_spelt_as_other_tools_do() {
    let object = json!({"labels": {"x.io/y": 1}, "list": [{"name": "a", "n": 2}, {"name": "b", "n": 3}]});
    for text in ["labels['x.io/y']", ".labels.x.io/y", "/labels/x.io~1y", "labels.*"] {
        assert_eq!(pattern(text).pick(&object), [1], "{text}");
    }
    for text in ["list[1].n", "/list/1/n", "list[name=b].n"] {
        assert_eq!(pattern(text).pick(&object), [3], "{text}");
    }
}

#[test]
fn quantities_are_equal_by_amount_only_where_they_are_quantities() {
    for (a, b, is_same) in [
        (json!("1000m"), json!(1), true),
        (json!("1.5Gi"), json!("1536Mi"), true),
        (json!("1e3"), json!("1k"), true),
        (json!("1G"), json!("1Gi"), false),
        (json!("1e9999999999"), json!("2e9999999999"), false),
    ] {
        assert_eq!(plain(json!({"limits": {"x": a}}), json!({"limits": {"x": b}})).is_empty(), is_same, "{a} {b}");
    }
    assert_eq!(plain(json!({"data": {"storage": "1000M"}}), json!({"data": {"storage": "1G"}})).len(), 1);
}

#[test]
fn lists_are_matched_by_the_servers_keys_and_a_new_order_is_shown() {
    let owned = json!({"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {}}});
    let metadata = json!({"managedFields": [{"manager": "helm", "fieldsV1": owned}]});
    let port = |port: u16, target: u16| json!({"port": port, "protocol": "TCP", "to": target});
    let with = |ports: Json| json!({"metadata": metadata, "ports": ports});
    let live = with(json!([port(80, 1), port(81, 1)]));
    assert_eq!(plain(live.clone(), with(json!([port(80, 1), port(81, 2)]))), ["ports[port=81,protocol=TCP].to: -1 +2"]);
    assert!(plain(live, with(json!([port(81, 1), port(80, 1)])))[0].starts_with("ports: -in the order [port=80"));
    assert_eq!(plain(json!({"args": ["a", "b"]}), json!({"args": ["x", "a", "b"]})), ["args: +x"]);
}

#[test]
fn text_is_compared_by_line_and_a_change_of_layout_alone_still_shows() {
    assert_eq!(plain(json!({"a": "x\ny\n"}), json!({"a": "x\nz\n"})), ["a: -y +z"]);
    assert_eq!(plain(json!({"a": "{x: 1, z: 1}"}), json!({"a": "{x: 2, z: 1}"})), [r#"a: -"x": 1, +"x": 2,"#]);
    assert_eq!(plain(json!({"a": r#"{"x":1}"#}), json!({"a": r#"{"x": 1}"#})), [r#"a: -'{"x":1}' +'{"x": 1}'"#]);
    assert_eq!(plain(json!({"a": "1"}), json!({"a": 1})), ["a: -'1' +1"]);
}

#[test]
fn a_write_keeps_what_others_added_and_drops_what_it_no_longer_sets() {
    let (old, desired) = (json!({"kept": 1, "dropped": 1}), json!({"kept": 2}));
    let owned = json!([{"manager": "us", "fieldsV1": {"f:kept": {}, "f:dropped": {}}}]);
    let live = json!({"metadata": {"managedFields": owned}, "kept": 1, "dropped": 1, "theirs": 1});
    for prior in [PriorState::Body(&old), PriorState::Fields("us")] {
        let after = merged(prior, &desired, &live, MergeMode::Exact);
        assert_eq!(plain(live.clone(), after), ["dropped: -1", "kept: -1 +2"]);
    }
}

#[test]
fn a_secret_is_hidden_by_its_field_and_the_same_word_elsewhere_is_not() {
    let values = Value::map([("word", Value::from("postgres").into_secret()), ("image", "postgres".into())]);
    let render = |values: &Value| {
        let values = values.reveal();
        json!({"env": [{"name": "A", "value": values["word"]}], "image": values["image"]})
    };
    let masks =
        Masks { secret: differing(&render(&values), &render(&with_dummy_secrets(&values))), ..Masks::default() };
    let live = json!({"env": [{"name": "B", "value": "b"}, {"name": "A", "value": "old"}], "image": "mysql"});
    assert_eq!(
        shown(&live, &render(&values), &masks),
        ["env[name=B]: -name: B -value: b", "env[name=A].value: -(secret) +(secret)", "image: -mysql +postgres"]
    );
}

#[test]
fn password_like_fields_are_hidden_without_a_mask() {
    let object = |word: &str| {
        json!({"env": [{"name": "DB_PASSWORD", "value": word}], "args": [format!("--token={word}")],
               "file": format!("a: 1\npassword: {word}\n"), "metadata": {"annotations": {
                   "kubectl.kubernetes.io/last-applied-configuration": word}}})
    };
    let fields = plain(object("first"), object("second"));
    assert_eq!(fields.len(), 4);
    assert!(fields.iter().all(|field| !field.contains("first") && !field.contains("second")), "{fields:#?}");
}

fn effects_of(live: Json, after: Json) -> Vec<String> {
    let desired = Desired::new(after.clone(), "n").unwrap();
    let mut change = object::change(Action::Update, &desired.object);
    change.diff = changes(&live, &after, &Masks::default(), "");
    effects(&change, &live, &after, &Masks::default()).into_iter().map(|effect| effect.detail).collect()
}

#[test]
fn access_widens_only_by_what_was_not_allowed() {
    let role = |resources: Json, verbs: Json, names: Json| {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"},
               "rules": [{"apiGroups": [""], "resources": resources, "verbs": verbs, "resourceNames": names}]})
    };
    let narrow = role(json!(["pods"]), json!(["get"]), json!(["a"]));
    let wide = role(json!(["*"]), json!(["get", "list"]), Json::Null);
    assert!(effects_of(wide.clone(), narrow.clone()).is_empty());
    assert_eq!(effects_of(narrow.clone(), wide), ["allows get, list on *"]);
    assert_eq!(effects_of(narrow, role(json!(["pods"]), json!(["get"]), Json::Null)), ["allows get on pods"]);
}

#[test]
fn only_a_new_template_restarts_pods_and_only_if_there_are_some() {
    let workload = |replicas: u8, label: &str| {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"},
               "spec": {"replicas": replicas, "template": {"metadata": {"labels": {"a": label}}}}})
    };
    assert_eq!(effects_of(workload(1, "x"), workload(1, "z")), ["for metadata.labels.a"]);
    assert!(effects_of(workload(1, "x"), workload(2, "x")).is_empty());
    assert!(effects_of(workload(0, "x"), workload(0, "z")).is_empty());
}

#[test]
fn a_list_that_remains_counts_its_items_and_one_that_goes_does_not() {
    let counts = |after: Json| changes(&json!({"args": ["a", "b", "c"]}), &after, &Masks::default(), "helm")[0].list;
    let list = |removed, added, changed, unchanged| Some(ListChange { removed, added, changed, unchanged });
    assert_eq!(counts(json!({"args": ["a", "c"]})), list(1, 0, 0, 2));
    assert_eq!(counts(json!({"args": ["x", "b", "c", "d"]})), list(0, 1, 1, 2));
    assert_eq!(counts(json!({})), None);
}
