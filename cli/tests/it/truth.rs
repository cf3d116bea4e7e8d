//! Checks that a plan shows everything that the apply will do, and nothing else. This file also has chart helpers that
//! many other tests use.

/// Generates a test for Helm 3 and one for Helm 4 from each function that takes a [`Project`], whose namespace exists.
macro_rules! on_each_helm {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::support::HelmMajor;

            #[test]
            fn helm_3() {
                super::$name(crate::truth::project(HelmMajor::Three));
            }

            #[test]
            fn helm_4() {
                super::$name(crate::truth::project(HelmMajor::Four));
            }
        }
    )*};
}
pub(crate) use on_each_helm;

mod approvals;
mod capabilities;
mod crds;
mod diffs;
mod drift;
mod failures;
mod merge_conflicts;
mod random;
mod refusals;
mod restarts;
mod secrets;
mod server_warnings;
mod traces;
mod volumes;

use serde_json::Value;

use crate::support::{HelmMajor, Project};
use crate::types::{WIDGET_CRD, live_object, resources, with_namespace};

pub fn project(helm: HelmMajor) -> Project {
    let project = with_namespace();
    project.use_helm(helm);
    project
}

/// Writes the chart `./chart` with exactly these templates.
pub fn chart(project: &Project, templates: &[&str]) {
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    project.write("chart/templates/all.yaml", &templates.join("\n---\n"));
}

/// Returns the config line of a resource `app` that installs `./chart`, with `more` keys.
pub fn app_with(more: &str) -> String {
    format!("app: {{type: chart, namespace: $NAME, chart: ./chart, {more}}}")
}

/// Writes a config whose only resource is [`app_with`].
pub fn app(project: &Project, more: &str) {
    resources(project, "", &[&app_with(more)]);
}

/// Applies, and asserts that the next plan is empty.
#[track_caller]
pub fn converge(project: &Project) {
    project.apply();
    project.plan().assert_empty();
}

pub fn revisions(project: &Project) -> usize {
    project.cluster("hub").helm("history app -n $NAME -o json").run().json().as_array().unwrap().len()
}

pub fn web(project: &Project) -> Value {
    live_object(project, "apps/v1", "Deployment", "web").unwrap()
}

pub fn widget(project: &Project) -> Value {
    project.cluster("hub").get(&format!("{}.example.com/v1", project.name()), "Widget", None, "w").unwrap()
}

pub const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: {{ .Values.image | default "web:1" }}
          resources: {requests: {cpu: 1000m, memory: 1024Mi}}
          ports: [{containerPort: 80}]
          env: {{ .Values.env | default list | toJson }}"#;

pub const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";

pub const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {greeting: {{ .Values.greeting | default "hello" }}, other: same}"#;

pub const WIDGET: &str = "
apiVersion: $NAME.example.com/v1
kind: Widget
metadata: {name: w}
spec: {size: {{ .Values.size | default 1 }}, colour: red}";
