//! Tests of how the plan shows a new chart version, both offline and against a cluster.

use serde_json::json;

use crate::support::Project;
use crate::types::resources;

/// Every object has the chart's version in a label. From 1.5.0 on, the last one also loses a verb.
const OBJECTS: &str = r#"{{- range $name := list "a" "b" "c" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, labels: {helm.sh/chart: db-{{ $.Chart.Version }} } }
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: d, labels: {helm.sh/chart: db-{{ .Chart.Version }} } }
rules: [{apiGroups: [""], resources: [pods], verbs: [get, {{ if eq .Chart.Version "1.4.2" }}list, {{ end }}watch]}]
"#;

#[test]
fn the_versions_are_in_the_table_and_relabelled_objects_take_one_line() {
    let project = Project::on_shared_clusters();
    let set_version =
        |version: &str| project.write("db/Chart.yaml", &format!("apiVersion: v2\nname: db\nversion: {version}"));
    set_version("1.4.2");
    project.write("db/templates/all.yaml", OBJECTS);
    resources(&project, "", &["db: {type: chart, chart: ./db}"]);
    project.egs("apply --auto-approve").run().assert_success();
    project.branch_off();
    set_version("1.5.0");
    for flags in ["--base main --out saved", "--out saved"] {
        assert_eq!(project.plan_with(flags).change("db")["version"], json!({"from": "1.4.2", "to": "1.5.0"}));
        project
            .egs("show saved")
            .run()
            .assert_success()
            .assert_stdout("  ~ update  db  chart  hub  1.4.2 -> 1.5.0, config changed\n")
            .assert_stdout("~ rules[0].verbs: 1 item removed, 2 unchanged\n              - list\n")
            .assert_stdout("      ~ 3 objects change only the label helm.sh/chart\n");
    }
    project.egs("apply saved").run().assert_success();
}
