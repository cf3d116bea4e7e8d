//! Tests of crashes, network faults, adoption and destroying, and the helpers that they share.

mod adoption;
mod chaos;
mod crashes;
mod custom_resources;
mod failure_reports;
mod faults;
mod leftovers;
mod namespaces;
mod rollback;
mod runtime_secrets;

use serde_json::{Value, json};

use crate::support::{Outcome, Project};
use crate::types::live_object;

/// Returns a hook Job. `events` is the value of `helm.sh/hook`, optionally followed by more annotations.
pub fn hook(name: &str, events: &str, image: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {events}}}}}\n\
         spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: run, \
             image: {image}}}]}}}}}}"
    )
}

/// Suspends a Job's manifest, so that the Job does not run until [`resume_job`] is called.
fn suspended(job: &str) -> String {
    job.replace("spec: {backoffLimit", "spec: {suspend: true, backoffLimit")
}

fn job(project: &Project, name: &str) -> Option<Value> {
    live_object(project, "batch/v1", "Job", name)
}

fn resume_job(project: &Project, name: &str) {
    project.cluster("hub").edit("test", &job(project, name).unwrap(), json!({"spec": {"suspend": false}}));
}

/// Returns the status of each revision of a release on `hub`, oldest first.
pub fn history(project: &Project, release: &str) -> Vec<String> {
    let mut records = project.cluster("hub").list("v1", "Secret", Some(project.name()));
    records.retain(|record| record["metadata"]["labels"]["name"] == release);
    let label = |record: &Value, name: &str| record["metadata"]["labels"][name].as_str().unwrap().to_owned();
    records.sort_by_key(|record| label(record, "version").parse::<u32>().unwrap());
    records.iter().map(|record| label(record, "status")).collect()
}

/// Runs `egs COMMAND --auto-approve`, and asserts that it fails.
#[track_caller]
pub fn run_failing(project: &Project, command: &str) -> Outcome {
    project.egs(&format!("{command} --auto-approve")).run().assert_failure()
}

pub fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

/// Creates an object on `hub` as a third party. The namespace defaults to the project's.
pub fn create_unmanaged(project: &Project, yaml: &str) -> Value {
    let mut object: Value = serde_yaml::from_str(&yaml.replace("$NAME", project.name())).unwrap();
    if object["metadata"]["namespace"].is_null() && !object["kind"].as_str().unwrap().ends_with("Configuration") {
        object["metadata"]["namespace"] = project.name().into();
    }
    project.cluster("hub").apply(object)
}

pub fn namespace(project: &Project, name: &str) -> Option<Value> {
    project.cluster("hub").get("v1", "Namespace", None, &name.replace("$NAME", project.name()))
}

pub const GADGET_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$NAME.example.com}
spec:
  group: $NAME.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, \
        x-kubernetes-preserve-unknown-fields: true}}}";

/// Returns a Gadget, the custom resource of [`GADGET_CRD`]. `metadata` must include the name.
pub fn gadget_yaml(metadata: &str) -> String {
    format!("{{apiVersion: $NAME.example.com/v1, kind: Gadget, metadata: {{{metadata}}}}}")
}

pub fn gadget(project: &Project, name: &str) -> Option<Value> {
    live_object(project, &format!("{}.example.com/v1", project.name()), "Gadget", name)
}

pub fn gadget_crd(project: &Project) -> Option<Value> {
    let name = format!("gadgets.{}.example.com", project.name());
    project.cluster("hub").get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name)
}

pub const DATABASE: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

pub fn claim(project: &Project, name: &str) -> Option<Value> {
    live_object(project, "v1", "PersistentVolumeClaim", name)
}
