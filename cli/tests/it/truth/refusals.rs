//! Checks that the plan's dry runs find what the API server would reject, and that the plan rejects other owners'
//! objects.

use serde_json::json;

use super::{SETTINGS, WEB, app, app_with, chart, converge, revisions};
use crate::support::{Project, eventually};
use crate::types::{config_map, live_object, resources, with_namespace};

on_each_helm!(
    a_misplaced_field_or_a_removed_api_stops_the_plan,
    an_object_of_another_owner_stops_the_plan,
    changing_an_immutable_field_recreates_the_object,
);

fn a_misplaced_field_or_a_removed_api_stops_the_plan(project: Project) {
    let refused = |words: &str| project.egs("apply --auto-approve").run().assert_failure().assert_stderr(words);
    let misplaced = WEB.replace("  selector:", "  restartPolicy: Always\n  selector:");
    let removed = "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: web}}";
    app(&project, "");
    for is_installed in [false, true] {
        chart(&project, &[&misplaced, SETTINGS]);
        refused("spec.restartPolicy").assert_stderr("egs.yaml:6");
        chart(&project, &[WEB, removed, SETTINGS]);
        refused("does not serve PodDisruptionBudget in policy/v1beta1").assert_stderr("use policy/v1");
        assert_eq!(config_map(&project, "settings").is_some(), is_installed);
        chart(&project, &[WEB, SETTINGS]);
        project.apply();
    }
    assert_eq!(revisions(&project), 1);
}

fn an_object_of_another_owner_stops_the_plan(project: Project) {
    let refused = |words: &str| project.egs("plan").run().assert_failure().assert_stderr(words);
    chart(&project, &[SETTINGS]);
    let manifest = "m: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, \
                    metadata: {name: settings}}]}";
    for rival in [manifest, "twin: {type: chart, namespace: $NAME, chart: ./chart}"] {
        resources(&project, "", &[&app_with(""), rival]);
        refused(&format!("ConfigMap {}/settings", project.name())).assert_stderr("app");
    }
    app(&project, "");
    project.cluster("hub").helm("install other ./chart -n $NAME").run().assert_success();
    refused(&format!("belongs to the Helm release {}/other", project.name()));
    project.cluster("hub").helm("uninstall other -n $NAME").run().assert_success();
    let metadata = json!({"name": "settings", "namespace": project.name()});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    assert_eq!(project.plan().objects("app"), ["adopt ConfigMap settings"]);
}

const JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: NAME}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: IMAGE}]}}}";

fn changing_an_immutable_field_recreates_the_object(project: Project) {
    let write = |image: &str| {
        chart(&project, &[&JOB.replace("NAME", "charted").replace("IMAGE", image), SETTINGS]);
        project.write("job.yaml", &JOB.replace("NAME", "plain").replace("IMAGE", image));
    };
    let jobs = || ["charted", "plain"].map(|name| live_object(&project, "batch/v1", "Job", name).unwrap());
    resources(&project, "", &[&app_with(""), "m: {type: manifest, namespace: $NAME, file: job.yaml}"]);
    write("first");
    converge(&project);
    let before = jobs();
    write("second");
    let plan = project.plan();
    for (address, job) in [("app", "Job charted"), ("m", "Job plain")] {
        assert_eq!(plan.objects(address), [format!("replace {job}")]);
        assert_eq!(plan.object(address, job)["note"], "spec.template cannot be changed in place");
        assert_eq!(plan.diff(address, job), "spec.template.spec.containers[name=run].image\n- first\n+ second\n");
    }
    converge(&project);
    for (old, new) in before.iter().zip(jobs()) {
        assert_ne!(old["metadata"]["uid"], new["metadata"]["uid"]);
        assert_eq!(new["spec"]["template"]["spec"]["containers"][0]["image"], "second");
    }
}

#[test]
fn an_admission_policy_is_checked_at_plan_time() {
    let project = with_namespace();
    let (hub, name) = (project.cluster("hub"), project.name());
    chart(&project, &[SETTINGS]);
    app(&project, "");
    project.apply();
    let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": name}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let check = json!({"expression": "object.?data.?greeting.orValue('') != 'rude'", "message": "manners not found: be polite"});
    let ours = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": ours});
    hub.apply(json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata,
                     "spec": {"matchConstraints": constraints, "validations": [check]}}));
    hub.apply(json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata,
                     "spec": {"policyName": name, "validationActions": ["Deny"]}}));

    app(&project, "values: {greeting: rude}");
    let rude = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rude", "namespace": name}, "data": {"greeting": "rude"}});
    eventually("the policy is in force", || !hub.may_create(&rude));
    project.egs("plan").run().assert_failure().assert_stderr("be polite").assert_stderr("dry_run: warn");
    let patch = "p: {type: patch, api_version: v1, kind: ConfigMap, namespace: $NAME, name: settings, \
                 fields: {data: {greeting: rude}}}";
    resources(&project, "", &[&app_with(""), patch]);
    project.egs("plan").run().assert_failure().assert_stderr("be polite");

    app(&project, "values: {greeting: rude}, dry_run: warn");
    assert!(project.plan().json["warnings"].to_string().contains("be polite"));
}

#[test]
fn an_object_is_validated_even_if_its_namespace_does_not_exist_yet() {
    let project = Project::on_shared_clusters();
    chart(&project, &[WEB]);
    app(&project, "values: {replicas: -1}");
    project.egs("plan").run().assert_failure().assert_stderr("spec.replicas");
    resources(&project, "", &["ns: {type: namespace, name: $NAME, labels: {a: 'no spaces'}}"]);
    project.egs("plan").run().assert_failure().assert_stderr("metadata.labels");
}
