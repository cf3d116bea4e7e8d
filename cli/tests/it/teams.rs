//! Tests of what a team needs to leave Helmfile: environments, patches, Kustomize, git sources, `render` and `convert`.

mod daily;
mod environments;
mod from_cluster;
mod git_sources;
mod helmfile;
mod manifests;
mod patches;
mod render;
mod unused_values;

use serde::Deserialize;
use serde_json::Value;

use crate::support::Project;

/// Parses a stream of YAML documents, and drops the empty ones.
pub fn documents(text: &str) -> Vec<Value> {
    let all = serde_yaml::Deserializer::from_str(text).map(|document| Value::deserialize(document).unwrap());
    all.filter(|document| !document.is_null()).collect()
}

#[track_caller]
fn rendered(project: &Project, flags: &str) -> Vec<Value> {
    documents(&project.egs(&format!("render {flags}")).run().assert_success().stdout)
}

#[track_caller]
fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let [object] = Vec::from_iter(objects.iter().filter(|it| it["kind"] == kind))[..] else {
        panic!("there is not exactly one {kind} in {objects:#?}")
    };
    object
}

/// Returns the values that a chart from `write_chart` was given, from its ConfigMap.
fn echoed(config_map: &Value) -> Value {
    serde_json::from_str(&crate::types::decoded(&config_map["data"]["values"])).unwrap()
}

/// Asserts that the command fails with `message`, at `place` such as `egs.yaml:5`.
#[track_caller]
fn assert_refused(project: &Project, command: &str, place: &str, message: &str) {
    project.egs(command).run().assert_failure().assert_stderr(place).assert_stderr(message);
}
