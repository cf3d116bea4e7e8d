//! Tests of how often, and in which order, a plan has Helm render a chart.

use serde_json::json;

use crate::support::Project;
use crate::truth::{app, chart};
use crate::types::{config_map, resources};

const TEMPLATE: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  drawn: {{ randAlpha 20 }}
  login: {{ .Values.password }}";
const VALUES: &str = "values: {password: correct-horse}";

/// Runs `command`, and returns the release of each render, in the order in which they began.
fn renders(project: &Project, command: &str) -> Vec<String> {
    project.write("helm.log", "");
    project.log_helm_arguments(&project.path("helm.log"));
    project.egs(command).run().assert_success();
    let log = project.read("helm.log");
    let words = Vec::from_iter(log.split_whitespace());
    let calls = words.windows(2).filter(|pair| ["install", "upgrade", "template"].contains(&pair[0]));
    calls.map(|pair| pair[1].to_owned()).collect()
}

#[test]
fn a_first_install_finds_random_and_secret_fields_with_one_further_render() {
    let project = crate::types::with_namespace();
    chart(&project, &[TEMPLATE]);
    app(&project, VALUES);
    assert_eq!(renders(&project, "apply --auto-approve"), ["app"; 2]);

    let live = config_map(&project, "app").unwrap();
    project.cluster("hub").edit("kubectl", &live, json!({"data": {"drawn": "edited", "login": "edited"}}));
    let plan = project.plan();
    let diff = plan.diff("app", "ConfigMap app");
    assert!(diff.contains("data.drawn") && diff.contains("data.login"), "{diff}");
    assert!(!diff.contains(live["data"]["drawn"].as_str().unwrap()) && !diff.contains("correct-horse"), "{diff}");
}

#[test]
fn a_first_install_that_adopts_an_object_tells_random_fields_from_secret_ones() {
    let project = crate::types::with_namespace();
    let metadata = json!({"name": "app", "namespace": project.name()});
    let data = json!({"drawn": "old", "login": "old"});
    project
        .cluster("hub")
        .create("kubectl", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    chart(&project, &[TEMPLATE]);
    app(&project, VALUES);

    let plan = project.plan();
    let diff = plan.diff("app", "ConfigMap app");
    assert!(diff.contains("data.drawn\n- (generated)") && diff.contains("data.login\n- (secret)"), "{diff}");
}

#[test]
fn a_first_install_finds_a_name_that_comes_from_the_clock() {
    let project = crate::types::with_namespace();
    let hook = "{{ $day := now | date \"20060102\" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: 'run-{{ $day }}', annotations: {helm.sh/hook: pre-install}}}";
    chart(&project, &[TEMPLATE, hook]);
    app(&project, VALUES);
    assert_eq!(project.plan().effects("app"), ["hook ConfigMap run-*"]);
}

#[test]
fn parallelism_limits_the_charts_that_are_planned_at_once() {
    let project = crate::types::with_namespace();
    chart(&project, &[TEMPLATE]);
    let release = |name| format!("{name}: {{type: chart, chart: ./chart, namespace: $NAME, {VALUES}}}");
    resources(&project, "", &["a", "b", "c", "d"].map(release).each_ref().map(String::as_str));

    // A detailed plan renders each chart three times.
    let mut releases = renders(&project, "plan --verbose --parallelism 1");
    assert_eq!(releases.len(), 12);
    releases.dedup();
    assert_eq!(releases.len(), 4, "{releases:?}");
}
