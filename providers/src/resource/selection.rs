//! The inputs by which the `lookup` and `patch` resource types select objects.

use egs_engine::Value;
use egs_engine::provider::{Facts, Failure};
use egs_engine::schema::{Field, Shape};
use egs_state::Object;

use super::input::{field_error, non_empty_text, text};
use crate::cluster::Query;
use crate::object::{self, Fact};

pub(super) const API_VERSION: Field = Field::new("api_version", Shape::Text);
pub(super) const KIND: Field = Field::new("kind", Shape::Text);
pub(super) const NAMESPACE: Field = Field::new("namespace", Shape::Text);
pub(super) const NAME: Field = Field::new("name", Shape::Text);
pub(super) const SELECTOR: Field = Field::new("selector", Shape::Any);

pub(super) fn check(inputs: &Value) -> Vec<Option<Failure>> {
    let missing = |field, example| {
        inputs
            .get(field)
            .is_null()
            .then(|| field_error(field, format!("`{field}` is missing"), format!("add it, as in `{field}: {example}`")))
    };
    let both = !inputs.get("name").is_null() && !inputs.get("selector").is_null();
    let invalid = |field| {
        text(inputs, field).filter(|name| !object::is_path_segment(name)).map(|name| {
            field_error(field, format!("`{name}` cannot be a {field}"), "it must not be empty, or hold `/` or `%`")
        })
    };
    vec![
        missing("api_version", "v1"),
        missing("kind", "Secret"),
        both.then(|| field_error("selector", "`name` and `selector` exclude each other", "remove one")),
        invalid("name"),
        invalid("namespace"),
        check_selector(inputs, "selector"),
    ]
}

pub(super) fn check_selector(inputs: &Value, field: &str) -> Option<Failure> {
    let selector = inputs.get(field);
    (selector.is_known() && !selector.is_null() && labels(selector).is_none()).then(|| {
        field_error(field, format!("`{field}` is not a label selector"), "write `app=web,tier!=db` or `{app: web}`")
    })
}

/// Formats a label selector, given as a string or a map, for the Kubernetes API.
pub(super) fn labels(selector: &Value) -> Option<String> {
    if !selector.is_map() {
        return selector.as_str().map(str::to_owned);
    }
    let pairs: Option<Vec<String>> =
        selector.entries().map(|(key, value)| Some(format!("{key}={}", value.to_text()?))).collect();
    pairs.map(|pairs| pairs.join(","))
}

pub(super) fn query(inputs: &Value) -> Query {
    let field = |name| non_empty_text(inputs, name).map(str::to_owned);
    Query {
        api_version: field("api_version").unwrap_or_default(),
        kind: field("kind").unwrap_or_default(),
        namespace: field("namespace"),
        name: field("name"),
        labels: labels(inputs.get("selector")),
    }
}

/// Returns the single object that the query names, or `None` if the query has no name.
pub(super) fn single(query: &Query) -> Option<Object> {
    let Query { api_version, kind, namespace, name, .. } = query.clone();
    Some(Object { api_version, kind, namespace, name: name? })
}

/// Returns the facts that the selection requires. They make the engine first apply whichever resource creates the
/// object, its CRD or its namespace.
pub(super) fn facts(inputs: &Value) -> Facts {
    let query = query(inputs);
    let mut requires = object::required_facts(&query.api_version, &query.kind, query.namespace.as_deref());
    requires.extend(single(&query).as_ref().map(Fact::object).map(Fact::id));
    Facts { requires, ..Facts::default() }
}
