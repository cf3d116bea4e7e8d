//! Tests of the warning about a value that does nothing.

use crate::support::Project;
use crate::types::{resources, with_namespace};

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  size: {{ .Values.replicaCount | quote }}
  tag: {{ .Values.image.tag | quote }}
  hidden: {{ .Values.undocumented | toJson | quote }}
  free: {{ toJson .Values.annotations | quote }}
  built: {{ index .Values (print \"dyna\" \"mic\") | toJson | quote }}
";

fn declare(project: &Project, version: &str, more_defaults: &str, values: &str) {
    project.write("app/Chart.yaml", &format!("apiVersion: v2\nname: app\nversion: {version}\n"));
    let defaults = "replicaCount: 1\nimage: {tag: a}\nannotations: {}\n# optional: 1\n";
    project.write("app/values.yaml", &format!("{defaults}{more_defaults}"));
    project.write("app/templates/all.yaml", TEMPLATE);
    project.write("values.yaml", values);
    resources(project, "", &["app: {type: chart, namespace: $NAME, chart: ./app, values_files: [values.yaml]}"]);
}

#[test]
fn only_a_key_that_the_chart_lacks_and_that_changes_nothing_is_reported() {
    let project = with_namespace();
    let used = "undocumented: a\nannotations: {any: b}\ndynamic: c\noptional: 2\nglobal: {a: b}\n";
    declare(&project, "1.0.0", "", &format!("{used}shared: &s {{tag: b}}\nimage: *s\n"));
    assert_eq!(project.plan().json["warnings"], serde_json::json!([]));

    declare(&project, "1.0.0", "", "dynamic: c\nreplicacount: 3\nimage:\n  tga: b\n");
    let warnings = project.plan().json["warnings"].clone();
    let expected = [
        "values.yaml:2: app: the value `replicacount` does nothing: app 1.0.0 has no such key",
        "values.yaml:4: app: the value `image.tga` does nothing: app 1.0.0 has no such key",
    ];
    assert_eq!(warnings, serde_json::json!(expected));
    project.egs("validate").run().assert_success().assert_stderr("did you mean `replicaCount`");
}

#[test]
fn a_key_that_the_new_version_has_dropped_is_reported() {
    let project = with_namespace();
    declare(&project, "1.0.0", "metrics: {port: 80}", "metrics: {port: 81}");
    project.apply();
    declare(&project, "2.0.0", "", "metrics: {port: 81}");
    project.egs("plan").run().assert_success().assert_stderr("app 2.0.0 has dropped it, and 1.0.0 had it");
}
