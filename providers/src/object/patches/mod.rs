//! The `patches` of a chart or a manifest, which edit its objects before they are planned.

mod json;
mod strategic;

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::provider::Failure;
use egs_engine::schema::{Field, Shape};
use egs_engine::{Diagnostic, Value, suggestion};
use serde_json::Value as Json;

use self::strategic::Dialect;
use super::PLACEHOLDER;

const TARGET: &[Field] = &[
    Field::new("kind", Shape::Text),
    Field::new("name", Shape::Text),
    Field::new("namespace", Shape::Text),
    Field::new("api_version", Shape::Text),
    Field::new("labels", Shape::Map(&Shape::Text)),
];

const PATCH: &[Field] = &[
    Field::new("target", Shape::Fields(TARGET)).required(),
    Field::new("merge", Shape::Map(&Shape::Any)),
    Field::new("json", Shape::List(&Shape::Map(&Shape::Any))),
    Field::new("optional", Shape::Bool),
    Field::new("as_kustomize", Shape::Bool),
];

/// The list of patches. The values that they set may be secret, or known only after apply.
#[derive(Clone)]
pub(crate) struct Patches(Value);

/// The result of applying the patches to a resource's objects. A patch is named by its position.
#[derive(Default)]
pub(crate) struct PatchOutcome {
    matched: BTreeSet<usize>,
    errors: BTreeMap<usize, Diagnostic>,
    /// The kind and the name of each object.
    objects: BTreeSet<(String, String)>,
}

fn at(position: usize, key: &str, error: Diagnostic) -> Failure {
    Failure::from(error).field(["patches", &position.to_string(), key])
}

impl Patches {
    pub const FIELD: Field = Field::new("patches", Shape::List(&Shape::Fields(PATCH))).may_be_secret();
    pub const NONE: &Patches = &Patches(Value::NULL);

    /// Whether it is known what each patch does, if not every value that it sets.
    pub fn have_known_form(list: &Value) -> bool {
        let is_known = |patch: &Value| {
            let operations = patch.get("json").items().iter();
            !patch.is_unknown()
                && patch.entries().all(|(key, value)| value.is_known() || (key != "target" && !value.is_unknown()))
                && operations.into_iter().all(|it| !it.is_unknown() && it.with("value", Value::NULL).is_known())
        };
        !list.is_unknown() && list.items().iter().all(is_known)
    }

    /// Checks the resource's `patches`, whose form must be known.
    pub fn of(inputs: &Value) -> Result<Patches, Failure> {
        let list = inputs.get(Patches::FIELD.name);
        for (position, patch) in list.items().iter().enumerate() {
            let wrong = |key, why: &str, help: &str| Err(at(position, key, Diagnostic::error(why).help(help)));
            if patch.get("target").is_null() || patch.get("target").has_secret() {
                let help = "write it as in `target: {kind: Deployment, name: web}`";
                return wrong("target", "a patch needs a `target`, which holds no secret", help);
            }
            if patch.get("merge").is_null() == patch.get("json").is_null() {
                return wrong("json", "a patch needs either `merge` or `json`", "make two patches to use both");
            }
            strategic::check(patch.get("merge")).map_err(|error| at(position, "merge", error))?;
            for (index, operation) in patch.get("json").items().iter().enumerate() {
                let path = ["patches".to_owned(), position.to_string(), "json".to_owned(), index.to_string()];
                json::Operation::parse(operation).map_err(|error| Failure::from(error).field(path))?;
            }
        }
        Ok(Patches(list.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.items().is_empty()
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    /// Returns the patches with `change` applied to what each one sets.
    pub fn map(&self, change: impl Fn(&Value) -> Value) -> Patches {
        let operation = |it: &Value| {
            Value::map(
                it.entries().map(|(key, value)| (key, if key == "value" { change(value) } else { value.clone() })),
            )
        };
        let patch = |patch: &Value| match patch.get("merge") {
            merge if merge.is_null() => {
                patch.with("json", Value::list(patch.get("json").items().iter().map(operation)))
            }
            merge => patch.with("merge", change(merge)),
        };
        Patches(Value::list(self.0.items().iter().map(patch)))
    }

    /// Returns the patched object, or `None` if a patch deletes it. `namespace` is that of an object that names none.
    pub fn apply(&self, mut object: Value, namespace: &str, outcome: &mut PatchOutcome) -> Option<Value> {
        let (kind, name) = kind_and_name(&object);
        outcome.objects.insert((kind.clone(), name.clone()));
        for (position, patch) in self.0.items().iter().enumerate() {
            if !is_target(patch.get("target"), &object, namespace) {
                continue;
            }
            outcome.matched.insert(position);
            match patched(&object, patch) {
                Ok(patched) => object = patched?,
                Err(error) => _ = outcome.errors.entry(position).or_insert(error.within(format!("{kind} {name}"))),
            }
        }
        Some(object)
    }

    /// Like [`Patches::apply`], with a placeholder for each unknown value.
    pub fn apply_to_json(&self, object: Json, namespace: &str, outcome: &mut PatchOutcome) -> Option<Json> {
        // Most objects are no target, and a CRD is too large to convert without need.
        let header = ["apiVersion", "kind", "metadata"].map(|key| (key, Value::from(&object[key])));
        let header = Value::map(header);
        if !self.0.items().iter().any(|patch| is_target(patch.get("target"), &header, namespace)) {
            outcome.objects.insert(kind_and_name(&header));
            return Some(object);
        }
        let patched = self.apply(object.into(), namespace, outcome)?;
        Some(patched.map_leaves(&|leaf| if leaf.is_unknown() { PLACEHOLDER.into() } else { leaf.clone() }).reveal())
    }
}

impl PatchOutcome {
    pub fn extend(&mut self, other: PatchOutcome) {
        self.matched.extend(other.matched);
        self.errors.extend(other.errors);
        self.objects.extend(other.objects);
    }

    /// Returns an error for each patch that could not be applied to an object.
    pub fn errors(&self, patches: &Patches) -> Vec<Failure> {
        let key = |position: usize| if patches.0.items()[position].get("json").is_null() { "merge" } else { "json" };
        self.errors.iter().map(|(position, error)| at(*position, key(*position), error.clone())).collect()
    }

    /// Returns an error for each patch that matched no object, and is not optional.
    pub fn unmatched(&self, patches: &Patches) -> Vec<Failure> {
        let all = patches.0.items().iter().enumerate();
        let idle =
            all.filter(|(at, patch)| !self.matched.contains(at) && patch.get("optional").as_bool() != Some(true));
        let error = |(position, patch): (usize, &Value)| {
            let error = Diagnostic::error("this patch matches no object").help(self.hint(patch.get("target")));
            at(position, "target", error)
        };
        idle.map(error).collect()
    }

    fn hint(&self, target: &Value) -> String {
        let kind = target.get("kind").as_str();
        let of_kind = self.objects.iter().filter(|(own, _)| kind.is_none_or(|kind| kind == own));
        let names = BTreeSet::from_iter(of_kind.map(|(_, name)| name.as_str()));
        match (kind, target.get("name").as_str()) {
            (Some(kind), _) if names.is_empty() => {
                let kinds = BTreeSet::from_iter(self.objects.iter().map(|(kind, _)| kind.as_str()));
                format!("there is no {kind}; {}", suggestion(kind, kinds))
            }
            (_, Some(name)) if !names.contains(name) => format!("there is none named so; {}", suggestion(name, names)),
            _ => "check its `target`, or add `optional: true` if the object is not always there".into(),
        }
    }
}

fn kind_and_name(object: &Value) -> (String, String) {
    [object.get("kind"), object.get("metadata").get("name")].map(|part| part.to_text().unwrap_or_default()).into()
}

fn is_target(target: &Value, object: &Value, namespace: &str) -> bool {
    let metadata = object.get("metadata");
    let fits = |key: &str, own: Option<&str>| {
        let matches = |pattern: &str, own| glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(own));
        target.get(key).as_str().is_none_or(|wanted| own.is_some_and(|own| wanted == own || matches(wanted, own)))
    };
    fits("kind", object.get("kind").as_str())
        && fits("name", metadata.get("name").as_str())
        && fits("namespace", metadata.get("namespace").as_str().or(Some(namespace)))
        && fits("api_version", object.get("apiVersion").as_str())
        && target
            .get("labels")
            .entries()
            .all(|(key, wanted)| metadata.get("labels").get(key).to_text() == wanted.to_text())
}

fn patched(object: &Value, patch: &Value) -> Result<Option<Value>, Diagnostic> {
    let dialect = if patch.get("as_kustomize").as_bool() == Some(true) { Dialect::Kustomize } else { Dialect::Kubectl };
    let apply = |object: Value, operation: &Value| json::Operation::parse(operation)?.apply(&object);
    let result = match patch.get("merge") {
        merge if merge.is_null() => Some(patch.get("json").items().iter().try_fold(object.clone(), apply)?),
        merge => strategic::merge(object, merge, dialect)?,
    };
    // Helm's release record lists a hook's kind, name, events and policies beside its text.
    let fixed = |object: &Value| {
        let annotations = object.get("metadata").get("annotations").entries();
        let hook = annotations.filter(|(key, _)| key.starts_with("helm.sh/hook"));
        (kind_and_name(object), Value::map(hook.map(|(key, value)| (key, value.clone()))))
    };
    if result.as_ref().is_some_and(|result| fixed(result) != fixed(object)) {
        let error = Diagnostic::error("a patch cannot change an object's kind, its name or its hook annotations");
        return Err(error.help("delete the object with `merge: {$patch: delete}`, and add your own in a manifest"));
    }
    result.iter().try_for_each(Value::check_limits).map(|()| result)
}
