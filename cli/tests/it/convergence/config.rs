//! Generates random Kubernetes objects, and random edits to them, from the choices in `fixtures/convergence`.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::Project;

/// The cluster-scoped kinds in the fixture.
pub const CLUSTER_SCOPED: [&str; 6] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

/// How an object is first installed: by an egs manifest or chart resource, or by kubectl or Helm before egs adopts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Manifest,
    Chart,
    Kubectl,
    Helm3,
    Helm4,
}

impl Source {
    pub const ALL: [Source; 5] = [Source::Manifest, Source::Chart, Source::Kubectl, Source::Helm3, Source::Helm4];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_chart(self) -> bool {
        !matches!(self, Source::Manifest | Source::Kubectl)
    }
}

/// One install of the config. The name is also its namespace, and is part of the name of each of its objects.
pub struct Install {
    pub name: String,
    /// The start of this install's fixed node ports. Keep them below 30086, where Kubernetes starts to allocate ports
    /// while it has any left.
    pub first_node_port: u16,
}

/// An entry of `objects.yaml` or `known-edits.yaml`. Those files explain the keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    base: Value,
    #[serde(default)]
    fields: Map<String, Value>,
    edit: Option<[Value; 2]>,
    template: Option<String>,
    #[serde(default)]
    refusable: Vec<String>,
    #[serde(default)]
    needed: bool,
}

/// A Kubernetes object in the generated config.
#[derive(Clone)]
pub struct Object {
    pub source: Source,
    pub is_present: bool,
    label: String,
    entry: Rc<Entry>,
    renames: u16,
    values: BTreeMap<String, Value>,
}

#[derive(Debug)]
pub struct Edit {
    /// The type of edit, such as `drop field`.
    pub category: &'static str,
    pub detail: String,
    /// Whether the fixture allows the plan to reject this edit.
    pub is_refusable: bool,
}

/// Generates each entry of `file` with random values, for `copies` of the sources. `filter` selects objects by parts of
/// their names, as in `helm3-service,secret`.
pub fn generate(project: &Project, file: &str, copies: usize, filter: &str, random: &mut Rng) -> Vec<Object> {
    let entries: BTreeMap<String, Entry> = serde_yaml::from_str(&project.read(file)).unwrap();
    let pod: Entry = serde_yaml::from_str(&project.read("pod-template.yaml")).unwrap();
    let mut objects = Vec::new();
    for (label, mut entry) in entries {
        if let Some(at) = &entry.template {
            merge(pointer_or_insert(&mut entry.base, at), &pod.base);
            entry.fields.extend(pod.fields.iter().map(|(field, values)| (format!("{at}{field}"), values.clone())));
        }
        for field in ["/metadata/labels", "/metadata/annotations"].into_iter().filter(|_| entry.edit.is_none()) {
            entry.fields.insert(field.into(), json!([{"a": "1"}, {"a": "2", "example.com/b": ""}, {}, null]));
        }
        let entry = Rc::new(entry);
        let sources = if entry.needed { vec![Source::Manifest] } else { random.choose_multiple(Source::ALL, copies) };
        for source in sources {
            let values = BTreeMap::from_iter(entry.edit.clone().map(|[first, _]| (String::new(), first)));
            let (label, entry) = (label.clone(), entry.clone());
            let mut object = Object { source, is_present: true, label, entry, renames: 0, values };
            for field in object.fields() {
                // Helm 4 installs only by server-side apply.
                if random.bool() && !(source == Source::Helm4 && field.ends_with(" client-side")) {
                    object.edit_field(field, random);
                }
            }
            let is_wanted = object.entry.needed || filter.split(',').any(|part| object.name("").contains(part));
            objects.extend(is_wanted.then_some(object));
        }
    }
    objects
}

impl Object {
    fn name(&self, install: &str) -> String {
        format!("{install}-{}-{}-{}", self.source.name(), self.label, self.renames)
    }

    fn node_port(&self, install: &Install) -> u16 {
        install.first_node_port + self.source as u16
    }

    pub fn body(&self, install: &Install) -> Value {
        let mut body = json!({"metadata": {"name": "$OBJECT"}});
        merge(&mut body, &self.entry.base);
        if !CLUSTER_SCOPED.iter().any(|kind| body["kind"] == *kind) {
            body["metadata"]["namespace"] = json!(install.name);
        }
        for (field, value) in &self.values {
            merge(pointer_or_insert(&mut body, field.split(' ').next().unwrap()), value);
        }
        let text = body.to_string().replace("$OBJECT", &self.name(&install.name)).replace("$PLACE", &install.name);
        serde_json::from_str(&text.replace("\"$PORT\"", &self.node_port(install).to_string())).unwrap()
    }

    /// Makes the edits of one round. Each edit changes a different field, so that none undoes another.
    pub fn edit(&mut self, random: &mut Rng) -> Vec<Edit> {
        let whole = |category| vec![Edit { category, detail: String::new(), is_refusable: false }];
        if let Some([_, second]) = &self.entry.edit {
            self.values.insert(String::new(), second.clone());
            let is_refusable = self.entry.refusable.contains(&self.source.name());
            return vec![Edit { category: "known edit", detail: String::new(), is_refusable }];
        }
        match random.u8(..30) {
            _ if !self.is_present => {
                self.is_present = true;
                whole("add object")
            }
            0 if !self.entry.needed => {
                self.is_present = false;
                whole("drop object")
            }
            1 if !self.entry.needed => {
                self.renames += 1;
                whole("rename object")
            }
            _ => {
                let mut fields = self.fields();
                // Labels and annotations would otherwise be most of the edits of a small object.
                fields.retain(|field| !field.starts_with("/metadata") || random.u8(..3) == 0);
                random.shuffle(&mut fields);
                fields.truncate(random.usize(..=2 + fields.len() / 6));
                fields.into_iter().map(|field| self.edit_field(field, random)).collect()
            }
        }
    }

    fn fields(&self) -> Vec<String> {
        let fields = self.entry.fields.keys().cloned();
        fields.filter(|field| self.source.is_chart() || !field.ends_with(" client-side")).collect()
    }

    fn edit_field(&mut self, field: String, random: &mut Rng) -> Edit {
        let old = self.values.remove(&field);
        let others = self.entry.fields[&field].as_array().unwrap().iter().filter(|value| Some(*value) != old.as_ref());
        let new = random.choice(Vec::from_iter(others)).filter(|_| old.is_none() || random.u8(..5) >= 2).cloned();
        let (category, detail) = match (&old, &new) {
            (Some(old), Some(new)) => ("change field", format!("{field}: {old} to {new}")),
            (Some(old), None) => ("drop field", format!("{field}: {old}")),
            (None, new) => ("add field", format!("{field}: {}", json!(new))),
        };
        let is_refusable = self.entry.refusable.contains(&field);
        self.values.extend(new.map(|new| (field, new)));
        Edit { category, detail, is_refusable }
    }
}

/// Returns the value at a JSON pointer, and creates it if it is missing.
fn pointer_or_insert<'a>(json: &'a mut Value, pointer: &str) -> &'a mut Value {
    pointer.split('/').skip(1).fold(json, |json, step| match json {
        Value::Array(items) => {
            let index: usize = step.parse().unwrap();
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        _ => &mut json[step],
    })
}

/// Merges `other` into `json`. Unlike a merge patch, this keeps nulls, which an empty template expression also
/// produces.
fn merge(json: &mut Value, other: &Value) {
    match other.as_object().filter(|_| json.is_object()) {
        Some(map) => map.iter().for_each(|(key, child)| merge(&mut json[key], child)),
        None => *json = other.clone(),
    }
}
