//! Tests of Helm's `.Capabilities` on clusters that differ from the sandbox. A proxy fakes their responses.

use serde_json::json;

use super::{app, chart, converge};
use crate::support::{Fault, Project};
use crate::types::config_map;

on_each_helm!(an_upgrade_sees_the_vendors_version, an_upgrade_sees_kinds_without_aggregated_discovery);

/// Serves `response` at `path`. Asserts that the template `expression` renders as `expected`, and that an upgrade's
/// plan shows no change to it.
fn check(mut project: Project, path: &'static str, response: String, expression: &str, expected: &str) {
    let [hub, _west] = project.behind_proxies();
    hub.rule(move |seen| (seen.path.split('?').next() == Some(path)).then(|| Fault::Respond(200, response.clone())));
    let object = |name, value| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{k: '{{{{ {value} }}}}'}}}}")
    };
    chart(&project, &[&object("asks", expression), &object("moves", ".Values.k")]);
    app(&project, "values: {k: a}");
    converge(&project);
    assert_eq!(config_map(&project, "asks").unwrap()["data"]["k"], expected);

    app(&project, "values: {k: b}");
    assert_eq!(project.plan().objects("app"), ["update ConfigMap moves"]);
}

fn an_upgrade_sees_the_vendors_version(project: Project) {
    const VERSION: &str = "v1.34.1-eks-a737599";
    let response = json!({"major": "1", "minor": "34+", "gitVersion": VERSION}).to_string();
    check(project, "/version", response, ".Capabilities.KubeVersion.Version", VERSION);
}

fn an_upgrade_sees_kinds_without_aggregated_discovery(project: Project) {
    let group = |name| {
        let version = json!({"groupVersion": format!("{name}/v1"), "version": "v1"});
        json!({"name": name, "versions": [version], "preferredVersion": version})
    };
    let groups = ["apps", "batch", "apiextensions.k8s.io"].map(group);
    let response = json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}).to_string();
    check(project, "/apis", response, ".Capabilities.APIVersions.Has \"batch/v1/Job\"", "true");
}
