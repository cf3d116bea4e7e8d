//! Tests of cascading deletion: the plan must list the objects that are deleted along with their owner.

use serde_json::json;

use super::{
    DISK, SETTINGS, SPARE, Type, assert_is_data_loss, create_owned, for_each_type, still_exists, wait_until_bound,
};
use crate::support::{Fault, Project, eventually};
use crate::survival::{DATABASE, claim, create_unmanaged, gadget, hook, namespace, run_failing};
use crate::truth::converge;
use crate::types::{config_map, live_object, resources, with_namespace};

for_each_type!(
    a_replacement_or_removal_lists_the_claims_that_the_object_owns,
    a_retention_policy_is_data_loss_unless_data_is_kept,
    deleting_a_persistent_volume_is_data_loss,
);

const ENGINE_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$NAME.example.com}
spec:
  group: $NAME.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            engine: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}";

fn database(engine: &str) -> String {
    format!("{{apiVersion: $NAME.example.com/v1, kind: Gadget, metadata: {{name: db}}, engine: {engine}}}")
}

fn a_replacement_or_removal_lists_the_claims_that_the_object_owns(project: Project, resource_type: Type) {
    project.write("crd.yaml", ENGINE_CRD);
    let declare = |objects: &[&str]| {
        resources(
            &project,
            "",
            &["crd: {type: manifest, file: crd.yaml}", &resource_type.resource(&project, objects, "")],
        )
    };
    declare(&[SPARE, &database("one")]);
    project.apply();
    let middle = create_owned(&project, SETTINGS, &[&gadget(&project, "db").unwrap()]);
    let disk = create_owned(&project, DISK, &[&middle]);
    let volume =
        format!("PersistentVolume {}", wait_until_bound(&project, "disk")["spec"]["volumeName"].as_str().unwrap());
    let cascaded =
        ["ConfigMap settings", &volume, "PersistentVolumeClaim disk"].map(|object| format!("delete {object}"));

    declare(&[SPARE, &database("two")]);
    assert_eq!(project.plan().objects("app"), [&cascaded[..], &["replace Gadget db".into()]].concat());
    assert_is_data_loss(&project, "PersistentVolumeClaim disk");
    declare(&[SPARE]);
    assert_is_data_loss(&project, "PersistentVolumeClaim disk");
    resources(&project, "", &["crd: {type: manifest, file: crd.yaml}"]);
    assert_is_data_loss(&project, &volume);
    assert!(still_exists(&project, &disk));

    declare(&[SPARE, &database("two")]);
    project.apply_with("--keep-data");
    assert!(claim(&project, "disk").unwrap()["metadata"]["ownerReferences"].is_null() && still_exists(&project, &disk));
}

fn a_retention_policy_is_data_loss_unless_data_is_kept(project: Project, resource_type: Type) {
    let set = |service: &str| {
        let spec = format!("serviceName: {service}\n  persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}");
        DATABASE.replace("serviceName: db", &spec)
    };
    resource_type.declare(&project, &[SPARE, &set("one")], "");
    project.apply();
    let disk = wait_until_bound(&project, "data-db-0");
    resource_type.declare(&project, &[SPARE, &set("two")], "");
    assert_is_data_loss(&project, "PersistentVolumeClaim data-db-0");
    project.apply_with("--keep-data");

    resource_type.declare(&project, &[SPARE], "");
    assert_is_data_loss(&project, "PersistentVolumeClaim data-db-0");
    project.apply_with("--keep-data");
    eventually("its pod has gone", || live_object(&project, "v1", "Pod", "db-0").is_none());
    assert!(
        claim(&project, "data-db-0").unwrap()["metadata"]["ownerReferences"].is_null() && still_exists(&project, &disk)
    );
}

pub fn volume(path: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NAME}}, spec: {{storageClassName: never-bound, \
         accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, hostPath: {{path: {path}}}, \
         claimRef: {{namespace: $NAME, name: disk}}}}}}"
    )
}

fn deleting_a_persistent_volume_is_data_loss(project: Project, resource_type: Type) {
    let name = format!("PersistentVolume {}", project.name());
    resource_type.declare(&project, &[SPARE, &volume("/one")], "");
    project.apply();
    resource_type.declare(&project, &[SPARE, &volume("/two")], "");
    assert_is_data_loss(&project, &name);
    project.egs("plan --keep-data").run().assert_failure().assert_stderr("--keep-data keeps it");
    resource_type.declare(&project, &[SPARE], "");
    assert_is_data_loss(&project, &name);
}

#[test]
fn a_pvc_with_two_owners_is_deleted_only_if_both_are() {
    let project = with_namespace();
    let line = |name: &str, object: &str| format!("{name}: {{type: manifest, namespace: $NAME, objects: [{object}]}}");
    let none = "none: {type: command, run: ['true']}";
    resources(&project, "", &[&line("app", SPARE), &line("other", SETTINGS)]);
    project.apply();
    create_owned(
        &project,
        DISK,
        &[&config_map(&project, "spare").unwrap(), &config_map(&project, "settings").unwrap()],
    );
    resources(&project, "", &[&line("other", SETTINGS)]);
    assert_eq!(project.plan().objects("app"), ["delete ConfigMap spare"]);
    resources(&project, "", &[none]);
    assert_is_data_loss(&project, "PersistentVolumeClaim disk");
    assert_eq!(project.plan().objects("other"), ["delete ConfigMap settings"]);
}

#[test]
fn an_object_that_stays_in_the_config_survives_the_deletion_of_its_owner() {
    let project = with_namespace();
    Type::Manifest.declare(&project, &[SPARE, DISK], "");
    project.apply();
    let disk = create_owned(&project, DISK, &[&config_map(&project, "spare").unwrap()]);
    Type::Manifest.declare(&project, &[DISK], "");
    converge(&project);
    assert!(claim(&project, "disk").unwrap()["metadata"]["ownerReferences"].is_null() && still_exists(&project, &disk));
}

#[test]
fn a_hook_that_is_recreated_lists_the_claims_that_it_owns() {
    let project = with_namespace();
    let hook = SPARE.replace("spare", "spare, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}");
    Type::Chart.declare(&project, &[SETTINGS, &hook], "");
    project.apply();
    create_owned(&project, DISK, &[&config_map(&project, "spare").unwrap()]);
    Type::Chart.declare(&project, &[&SETTINGS.replace("high", "low"), &hook], "");
    assert_is_data_loss(&project, "PersistentVolumeClaim disk");
}

#[test]
fn a_rollback_keeps_pvcs_that_existed_before_the_failed_install() {
    let project = with_namespace();
    let disk = create_unmanaged(&project, &DISK.replace("disk", "data-db-0"));
    let policy = "serviceName: db\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}";
    let set = DATABASE.replace("serviceName: db", policy);
    Type::Chart.declare(&project, &[&set, &hook("check", "post-install", "always-fails")], "on_failure: rollback");
    run_failing(&project, "apply").assert_stderr("was uninstalled");
    eventually("its pod has gone", || live_object(&project, "v1", "Pod", "db-0").is_none());
    assert!(
        still_exists(&project, &disk) && claim(&project, "data-db-0").unwrap()["metadata"]["ownerReferences"].is_null()
    );
}

#[test]
fn claims_that_cannot_be_listed_count_as_data_loss() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    Type::Manifest.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    Type::Manifest.declare(&project, &[SPARE], "");
    assert_eq!(project.plan().change("app")["data_loss"], false);
    hub.rule(|seen| seen.path.contains("/cronjobs").then_some(Fault::Status(403)));
    let plan = project.plan();
    assert_eq!(plan.change("app")["data_loss"], false, "no claim has a CronJob as its owner");
    assert!(plan.change("app")["notes"].to_string().contains("CronJob"));
    hub.rule(|seen| seen.path.contains("/persistentvolumeclaims").then_some(Fault::Status(403)));
    assert_is_data_loss(&project, "ConfigMap settings");

    // A user who may list more kinds finds no data loss, and can still apply the saved plan.
    project.egs("plan --out saved").run().assert_success();
    hub.rule(|_| None);
    project.egs("apply saved").run().assert_success();

    let middle = create_owned(
        &project,
        "{apiVersion: v1, kind: Secret, metadata: {name: middle}}",
        &[&config_map(&project, "spare").unwrap()],
    );
    create_owned(&project, DISK, &[&middle]);
    hub.rule(|seen| seen.path.contains("/secrets?limit").then_some(Fault::Status(403)));
    project
        .egs("plan --destroy --keep-data")
        .run()
        .assert_failure()
        .assert_stderr("cannot tell whether PersistentVolumeClaim");
}

#[test]
fn keep_data_keeps_a_volume_that_a_deleted_namespace_owns() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["app: {type: namespace, name: $NAME}"]);
    project.apply();
    let mut volume: serde_json::Value = serde_yaml::from_str(&volume("/one").replace("$NAME", project.name())).unwrap();
    let owner = namespace(&project, "$NAME").unwrap();
    volume["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Namespace", "name": project.name(), "uid": owner["metadata"]["uid"]}]);
    let volume = project.cluster("hub").apply(volume);
    project.egs("destroy --auto-approve --keep-data").run().assert_success();
    let live = project.cluster("hub").get("v1", "PersistentVolume", None, project.name()).unwrap();
    assert!(
        !still_exists(&project, &owner)
            && still_exists(&project, &volume)
            && live["metadata"]["ownerReferences"].is_null()
    );
}

#[test]
fn an_object_in_a_namespace_is_foreign_if_its_root_owner_is() {
    let project = Project::on_shared_clusters();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": project.name()}});
    resources(&project, "", &["app: {type: namespace, name: $NAME}"]);
    project.apply();
    let login = "{apiVersion: v1, kind: Secret, metadata: {name: login}}";
    let secret = create_owned(&project, login, &[&project.cluster("hub").apply(role)]);
    assert!(project.plan_with("--destroy --sweep").objects("app").contains(&"delete Secret login".into()));
    project.destroy().assert_stdout("stays, for what is not this stack's: Secret login");
    assert!(still_exists(&project, &secret) && still_exists(&project, &namespace(&project, "$NAME").unwrap()));
}

#[test]
fn a_resource_replanned_during_apply_keeps_the_flags_and_prints_its_warnings() {
    let project = with_namespace();
    let declare = |fields: &str, object: &str| {
        let mut crd: serde_json::Value = serde_yaml::from_str(ENGINE_CRD).unwrap();
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"] =
            json!({"type": "object", "properties": "${{ resources.fields.stdout | from_json }}"});
        let app = format!("app: {{type: manifest, namespace: $NAME, objects: [{crd}, {object}]}}");
        resources(&project, "", &[&format!("fields: {{type: command, run: [printf, '{fields}']}}"), &app]);
    };
    declare(r#"{"size": {"type": "string"}, "colour": {"type": "string"}}"#, DISK);
    project.apply();
    let disk = claim(&project, "disk").unwrap();
    declare(r#"{"size": {"type": "string"}}"#, SPARE);
    project.apply_with("--keep-data").assert_stderr("drops spec.colour");
    assert!(still_exists(&project, &disk) && config_map(&project, "spare").is_some());
}
