//! Checks that an apply succeeds only when its objects are ready. All resource types and `egs status` use the same
//! rules.

mod custom_resources;
mod patches;
mod reports;
mod workloads;

use serde_json::{Value, json};

use crate::support::{Outcome, Project};
use crate::types::resources;

/// The resource types that write whole objects.
#[derive(Clone, Copy)]
enum ResourceType {
    Manifest,
    Chart,
}

/// Generates a test for each [`ResourceType`] from each function that takes one.
macro_rules! for_each_resource_type {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn in_a_manifest() {
                super::$name(crate::readiness::ResourceType::Manifest);
            }

            #[test]
            fn in_a_chart() {
                super::$name(crate::readiness::ResourceType::Chart);
            }
        }
    )*};
}
use for_each_resource_type;

/// A resource `after` that needs `app`, and creates a ConfigMap named `after`.
const DEPENDENT: &str = "after: {type: manifest, needs: [app], namespace: $NAME, \
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: after}}]}";

impl ResourceType {
    /// Writes a config in which the resource `app` has `objects` and `keys`, followed by the resources in `others`.
    fn config(self, project: &Project, objects: &[Value], keys: &str, others: &[&str]) {
        let documents = Vec::from_iter(objects.iter().map(|object| serde_yaml::to_string(object).unwrap()));
        crate::truth::chart(project, &Vec::from_iter(documents.iter().map(String::as_str)));
        let source = match self {
            ResourceType::Manifest => "type: manifest, file: chart/templates/all.yaml",
            ResourceType::Chart => "type: chart, chart: ./chart",
        };
        let app = format!("app: {{{source}, namespace: $NAME, {keys}}}");
        resources(project, "", &[&[app.as_str()], others].concat());
    }
}

/// Returns a workload named `web`, with `more` added to its spec.
fn workload(kind: &str, image: &str, more: Value) -> Value {
    let pod =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let mut spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": pod});
    spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn deployment(image: &str) -> Value {
    workload("Deployment", image, Value::Null)
}

#[track_caller]
fn failed_apply(project: &Project) -> Outcome {
    project.egs("apply --auto-approve").run().assert_failure()
}
