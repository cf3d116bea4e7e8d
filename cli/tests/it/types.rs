//! Tests of each resource type against real API servers and real Helm. This file also has helpers that many other tests
//! use.

mod chart;
mod chart_files;
pub mod chart_sources;
mod clusters;
mod command;
mod file;
mod http;
mod implied_namespaces;
mod lock;
mod lookup;
mod manifest;
mod namespace;
mod notice;
mod patch;
pub mod server;

use serde_json::{Value, json};

use crate::support::Project;

/// Writes a chart with one ConfigMap that holds the release's values as JSON. `more` adds templates.
pub fn write_chart(project: &Project, folder: &str, version: &str, more: &str) {
    project.write(&format!("{folder}/Chart.yaml"), &format!("apiVersion: v2\nname: echo\nversion: {version}\n"));
    let echo = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n\
                data: {values: {{ toJson .Values | b64enc }}, version: {{ .Chart.Version }}}\n";
    project.write(&format!("{folder}/templates/all.yaml"), &format!("{echo}---\n{more}"));
}

/// Returns an object in the project's namespace on `hub`.
pub fn live_object(project: &Project, api_version: &str, kind: &str, name: &str) -> Option<Value> {
    project.cluster("hub").get(api_version, kind, Some(project.name()), name)
}

pub fn config_map(project: &Project, name: &str) -> Option<Value> {
    live_object(project, "v1", "ConfigMap", name)
}

/// Creates a project whose namespace on `hub` already exists. egs does not own it, so no test waits for its deletion.
pub fn with_namespace() -> Project {
    let project = Project::on_shared_clusters();
    project
        .cluster("hub")
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));
    project
}

/// Writes a config with one resource for each line, all on `hub`. `top` is inserted before `resources`.
pub fn resources(project: &Project, top: &str, lines: &[&str]) {
    let lines: String = lines.iter().map(|line| format!("  {}\n", line.replacen('{', "{cluster: hub, ", 1))).collect();
    project.config(&format!("{top}\nresources:\n{lines}"));
}

pub fn decoded(base64: &Value) -> String {
    use base64::Engine as _;
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

/// A cluster-scoped CRD, `Widget`, whose `spec.size` may be at most 10.
pub const WIDGET_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NAME.example.com}
spec:
  group: $NAME.example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, properties: {size: {type: integer, maximum: 10}, colour: {type: string}}}}
";

/// A Deployment named `web`, with the placeholder `IMAGE` for its image.
pub const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: IMAGE}]}}
";
