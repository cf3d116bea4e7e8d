//! Checks that the plan rejects steps that could not finish, before anything is changed.

use serde_json::json;

use super::cascades::volume;
use super::{DISK, SETTINGS, SPARE, Type, failed_plan, for_each_type, still_exists, wait_until_bound};
use crate::support::{Project, eventually};
use crate::survival::{GADGET_CRD, claim, create_unmanaged, gadget_yaml};
use crate::types::{DEPLOYMENT, config_map, live_object, resources, with_namespace};

for_each_type!(
    a_kept_object_is_never_replaced,
    a_bound_volume_is_left_untouched,
    a_denied_deletion_stops_the_plan,
    a_kind_that_no_step_can_install_stops_the_plan
);

fn a_kept_object_is_never_replaced(project: Project, resource_type: Type) {
    let secret = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, immutable: true, stringData: {{key: {value}}}, \
             metadata: {{name: root, annotations: {{helm.sh/resource-policy: ' Keep'}}}}}}"
        )
    };
    resource_type.declare(&project, &[&secret("one")], "");
    project.apply();
    let root = live_object(&project, "v1", "Secret", "root").unwrap();
    resource_type.declare(&project, &[&secret("two")], "");
    project.egs("apply --auto-approve --allow-data-loss").run().assert_failure().assert_stderr("is marked to be kept");
    assert!(still_exists(&project, &root));
}

fn a_bound_volume_is_left_untouched(project: Project, resource_type: Type) {
    let disk = DISK.replace("spec: {", "spec: {storageClassName: never-bound, volumeName: $NAME, ");
    resource_type.declare(&project, &[SPARE, &volume("/one"), &disk], "");
    project.apply();
    wait_until_bound(&project, "disk");
    let live = project.cluster("hub").get("v1", "PersistentVolume", None, project.name()).unwrap();
    for objects in [vec![SPARE, &volume("/two"), &disk], vec![SPARE, &disk]] {
        resource_type.declare(&project, &objects, "timeout: 20s");
        let apply = project.egs("apply --auto-approve --allow-data-loss").run().assert_failure();
        apply.assert_stderr(&format!("PersistentVolume {} cannot be", project.name())).assert_stderr("is bound to");
        assert!(still_exists(&project, &live));
    }
    resource_type.declare(&project, &[SPARE], "");
    project.apply_with("--allow-data-loss");
    assert!(!still_exists(&project, &live));
}

fn a_denied_deletion_stops_the_plan(project: Project, resource_type: Type) {
    resource_type.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    let (hub, name) = (project.cluster("hub"), project.name());
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]});
    let constraints =
        json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    let validation = json!({"expression": "oldObject.metadata.name in ['spare']", "message": "it is still in a slice"});
    let specs = [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": constraints, "validations": [validation]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ];
    for (kind, spec) in specs {
        hub.apply(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }
    let canary = || create_unmanaged(&project, &SPARE.replace("spare", "canary"));
    eventually("the policy is in force", || !hub.may_delete(&canary()));

    resource_type.declare(&project, &[SPARE], "");
    failed_plan(&project).assert_stderr("would refuse to delete ConfigMap").assert_stderr("still in a slice");
    project.egs("plan --destroy").run().assert_failure().assert_stderr("still in a slice");
    let first = "first: {type: command, run: ['true']}";
    resources(&project, "", &[first, &resource_type.resource(&project, &[SPARE], "needs: [first]")]);
    assert!(project.plan().json["warnings"].to_string().contains("still in a slice"));
    assert!(config_map(&project, "spare").is_some() && config_map(&project, "settings").is_some());
}

#[test]
fn a_pvc_is_deleted_only_when_nothing_mounts_it() {
    let project = with_namespace();
    let mounting =
        DEPLOYMENT.replace("IMAGE}]", "web}], volumes: [{name: d, persistentVolumeClaim: {claimName: disk}}]");
    Type::Manifest.declare(&project, &[DISK, &mounting], "");
    project.apply();
    Type::Manifest.declare(&project, &[&mounting.replace("image: web", "image: web2")], "");
    failed_plan(&project).assert_stderr("mounts it");
    Type::Manifest.declare(&project, &[&format!("{mounting}  replicas: 2")], "");
    failed_plan(&project).assert_stderr("mounts it");
    Type::Manifest.declare(&project, &[&DEPLOYMENT.replace("IMAGE", "web")], "");
    project.apply_with("--allow-data-loss");
    assert!(claim(&project, "disk").is_none());
}

#[test]
fn a_pvc_cannot_be_deleted_if_only_a_later_step_unmounts_it() {
    let project = with_namespace();
    let mounting =
        DEPLOYMENT.replace("IMAGE}]", "web}], volumes: [{name: d, persistentVolumeClaim: {claimName: disk}}]");
    let declare = |data: &str, app: &str, needs: &str| {
        let data = format!("data: {{type: manifest, namespace: $NAME, objects: [{data}]}}");
        resources(&project, "", &[&data, &Type::Manifest.resource(&project, &[app], needs)]);
    };
    declare(&format!("{SPARE}, {DISK}"), &mounting, "needs: [data]");
    project.apply();
    declare(SPARE, &DEPLOYMENT.replace("IMAGE", "web"), "needs: [data]");
    failed_plan(&project).assert_stderr("mounts it");
    declare(SPARE, &DEPLOYMENT.replace("IMAGE", "web"), "");
    project.apply_with("--allow-data-loss");
    assert!(claim(&project, "disk").is_none());
}

fn a_kind_that_no_step_can_install_stops_the_plan(project: Project, resource_type: Type) {
    let misspelt = "{apiVersion: $NAME.example.com/v1, kind: Gadgte, metadata: {name: one}}";
    resource_type.declare(&project, &[SPARE, misspelt], "");
    assert!(project.plan().json["warnings"].to_string().contains("nothing in this plan installs it"));
    project.cluster("hub").apply(serde_yaml::from_str(&GADGET_CRD.replace("$NAME", project.name())).unwrap());
    create_unmanaged(&project, &gadget_yaml("name: served"));
    failed_plan(&project).assert_stderr("the cluster does not serve Gadgte");
    resources(
        &project,
        "",
        &["crds: {type: command, run: ['true']}", &resource_type.resource(&project, &[SPARE, misspelt], "")],
    );
    assert_eq!(project.plan().actions(), ["create app", "create crds"]);
}
