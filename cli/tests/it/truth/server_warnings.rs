//! Checks that the API server's warnings are shown once each, with their objects and without secrets.

use serde_json::json;

use super::{WEB, app, chart};
use crate::support::{Project, eventually};
use crate::types::{resources, with_namespace};

const ENDPOINTS: &str = "{apiVersion: v1, kind: Endpoints, metadata: {name: NAME}}";
const RESTRICTED: &str = "{pod-security.kubernetes.io/warn: restricted}";

fn warnings(project: &Project, flags: &str) -> Vec<String> {
    serde_json::from_value(project.plan_with(flags).json["warnings"].take()).unwrap()
}

#[test]
fn a_plan_shows_each_warning_once_and_the_apply_does_not_repeat_it() {
    let project = with_namespace();
    let namespace = project.cluster("hub").get("v1", "Namespace", None, project.name()).unwrap();
    let labels: serde_json::Value = serde_yaml::from_str(RESTRICTED).unwrap();
    project.cluster("hub").edit("test", &namespace, json!({"metadata": {"labels": labels}}));
    chart(&project, &[WEB, &ENDPOINTS.replace("NAME", "a"), &ENDPOINTS.replace("NAME", "b")]);
    app(&project, "");
    let (found, name) = (warnings(&project, ""), project.name());
    assert_eq!(found.len(), 2, "{found:#?}");
    assert!(
        found[0].contains(&format!("Endpoints {name}/a, Endpoints {name}/b: v1 Endpoints is deprecated")),
        "{found:#?}"
    );
    assert!(found[1].contains(&format!("Deployment {name}/web: would violate PodSecurity \"restricted")), "{found:#?}");
    project.egs("plan --format markdown").run().assert_stdout("would violate PodSecurity");
    assert_eq!(project.apply().stderr.matches("would violate").count(), 1);
    assert_eq!(warnings(&project, ""), [""; 0]);
}

#[test]
fn a_warning_that_needs_a_new_namespace_comes_with_the_apply() {
    let project = Project::on_shared_clusters();
    chart(&project, &[WEB]);
    resources(
        &project,
        "",
        &[&format!("ns: {{type: namespace, name: $NAME, labels: {RESTRICTED}}}"), &super::app_with("")],
    );
    assert_eq!(warnings(&project, ""), [""; 0]);
    assert_eq!(project.apply().stderr.matches("would violate").count(), 1);
}

#[test]
fn a_policys_warning_is_shown_for_writes_and_deletions_without_the_secret_that_it_quotes() {
    let project = with_namespace();
    let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": project.name()}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE", "DELETE"], "resources": ["configmaps"]});
    let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"test": project.name()}}});
    let message = "oldObject == null ? 'found ' + object.data.word : 'mind the old ' + oldObject.data.word";
    let spec = json!({"matchConstraints": constraints, "validations": [{"expression": "false", "messageExpression": message}]});
    let hub = project.cluster("hub");
    hub.apply(json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec}));
    let spec = json!({"policyName": project.name(), "validationActions": ["Warn"]});
    hub.apply(
        json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": spec}),
    );
    let probe = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"word": "w"},
        "metadata": {"name": "probe", "namespace": project.name(), "labels": {"test": project.name()}},
    });
    let path = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", project.name());
    let request = || http::Request::post(&path).body(probe.to_string().into_bytes().into()).unwrap();
    eventually("the policy is active", || {
        crate::support::block_on(hub.client().send(request())).unwrap().headers().contains_key("warning")
    });

    project.write("word.txt", "qzxjv");
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m, labels: {test: $NAME}}, data: {word: '${{ secrets.word }}'}}";
    resources(
        &project,
        "secrets: {word: {file: word.txt}}",
        &[&format!("m: {{type: manifest, namespace: $NAME, objects: [{map}]}}")],
    );
    project.apply_with("--log-file log").assert_stderr("found (secret)").assert_never_shows("qzxjv");
    assert!(project.read("log").contains("found (secret)") && !project.read("log").contains("qzxjv"));
    project.write("word.txt", "vjxzq");
    for flags in ["", "--destroy"] {
        assert!(warnings(&project, flags)[0].ends_with("mind the old (secret)"), "{:?}", warnings(&project, flags));
    }
    project.apply().assert_never_shows("qzxjv");
}
