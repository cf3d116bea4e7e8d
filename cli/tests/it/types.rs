//! The resource types, each against a real API server and real Helm.

mod chart;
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

/// A chart whose ConfigMap holds its values as JSON, and whose templates `more` adds to.
pub fn write_chart(project: &Project, folder: &str, version: &str, more: &str) {
    project.write(&format!("{folder}/Chart.yaml"), &format!("apiVersion: v2\nname: echo\nversion: {version}\n"));
    let echo = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n\
                data: {values: {{ toJson .Values | b64enc }}, version: {{ .Chart.Version }}}\n";
    project.write(&format!("{folder}/templates/all.yaml"), &format!("{echo}---\n{more}"));
}

/// What is on `hub`, in the project's namespace.
pub fn own(project: &Project, api_version: &str, kind: &str, name: &str) -> Option<Value> {
    project.cluster("hub").get(api_version, kind, Some(project.name()), name)
}

pub fn config_map(project: &Project, name: &str) -> Option<Value> {
    own(project, "v1", "ConfigMap", name)
}

/// Makes the project's namespace on `hub` as someone else, so that no test waits for its deletion.
pub fn with_namespace() -> Project {
    let project = Project::on_shared_clusters();
    project
        .cluster("hub")
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));
    project
}

/// Writes a config whose resources, one per line, are all on `hub`.
pub fn resources(project: &Project, top: &str, lines: &[&str]) {
    let lines: String = lines.iter().map(|line| format!("  {}\n", line.replacen('{', "{cluster: hub, ", 1))).collect();
    project.config(&format!("{top}\nresources:\n{lines}"));
}

pub fn decoded(base64: &Value) -> String {
    use base64::Engine as _;
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

/// `size` may be at most 10.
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

/// A Deployment named `web` whose image is `IMAGE`.
pub const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: IMAGE}]}}
";
