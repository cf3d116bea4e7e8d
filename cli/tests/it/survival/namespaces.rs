//! Tests of which namespaces and which data survive a destroy.

use serde_json::json;

use super::{
    DATABASE, GADGET_CRD, claim, create_unmanaged, gadget, gadget_crd, gadget_yaml, history, hook, namespace, uid,
};
use crate::support::{Project, eventually};
use crate::truth::{SETTINGS, app, chart, converge};
use crate::types::{config_map, live_object, resources, with_namespace};

const THEIRS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}";

#[track_caller]
fn assert_namespace_is_active(project: &Project) {
    assert_eq!(namespace(project, "$NAME").unwrap()["status"]["phase"], "Active");
}

#[test]
fn other_peoples_objects_keep_a_namespace_that_egs_created() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["ns: {type: namespace, name: $NAME}"]);
    project.apply();
    create_unmanaged(&project, THEIRS);
    let plan = project.plan_with("--destroy");
    assert_eq!(plan.actions(), ["forget ns"]);
    assert!(plan.change("ns")["notes"].to_string().contains("not this stack's: ConfigMap theirs"));
    project.egs("plan --replace ns").run().assert_failure().assert_stderr("ConfigMap theirs");
    project.destroy();
    assert_namespace_is_active(&project);

    // A third party's object that appears after the plan also keeps the namespace.
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "theirs");
    project.write_script("wait", "touch waiting; while [ -e waiting ]; do sleep 0.05; done");
    resources(
        &project,
        "",
        &["ns: {type: namespace, name: $NAME}", "last: {type: command, needs: [ns], run: ['true'], destroy: [./wait]}"],
    );
    project.apply();
    let destroy = project.egs("destroy --auto-approve").spawn();
    eventually("the destroy is under way", || project.path("waiting").exists());
    create_unmanaged(&project, THEIRS);
    std::fs::remove_file(project.path("waiting")).unwrap();
    destroy.finish().assert_success().assert_stderr("stays, for what is not this stack's: ConfigMap theirs");
    assert_namespace_is_active(&project);
}

#[test]
fn sweep_lists_foreign_objects_and_a_stuck_finalizer_is_named_and_removed() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["ns: {type: namespace, name: $NAME, timeout: 3s}"]);
    project.apply();
    create_unmanaged(&project, &THEIRS.replace("theirs", "theirs, finalizers: [example.com/hold]"));
    assert_eq!(
        project.plan_with("--destroy --sweep").objects("ns"),
        ["delete ConfigMap theirs".into(), format!("delete Namespace {}", project.name())]
    );
    let named = format!("ConfigMap {}/theirs is held by example.com/hold", project.name());
    let destroy = |flags: &str| project.egs(&format!("destroy --auto-approve --sweep {flags}")).run();
    // On a busy machine, the namespace controller reports the finalizer only after the first destroy has timed out.
    destroy("").assert_failure();
    let is_held = || namespace(&project, "$NAME").unwrap().to_string().contains("SomeFinalizersRemain");
    crate::support::eventually("the namespace reports the finalizer", is_held);
    destroy("").assert_failure().assert_stderr(&named);
    project.set_recorded_timeouts(30);
    destroy("--remove-finalizers").assert_success();
    assert!(namespace(&project, "$NAME").is_none());
}

#[test]
fn a_namespace_that_a_manifest_has_adopted_stays() {
    let project = with_namespace();
    resources(
        &project,
        "",
        &["all: {type: manifest, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: $NAME}}]}"],
    );
    converge(&project);
    assert_eq!(project.plan_with("--destroy").actions(), ["forget all"]);
    project.destroy();
    assert_namespace_is_active(&project);
}

#[test]
fn keep_data_keeps_volumes_crds_and_their_namespace_for_the_next_apply() {
    let project = Project::on_shared_clusters();
    let tied = DATABASE.replace(
        "  serviceName: db",
        "  serviceName: db\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}",
    );
    let volume = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}, \
                  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    chart(&project, &[GADGET_CRD, &tied, volume, SETTINGS, &hook("purge", "pre-delete", "always-fails")]);
    app(&project, "");
    project.apply();
    create_unmanaged(&project, &gadget_yaml("name: slice"));
    let data =
        || [claim(&project, "data-db-0"), claim(&project, "files"), gadget_crd(&project), gadget(&project, "slice")];
    let identities =
        || data().map(|live| live.map(|live| (uid(&live).clone(), live["metadata"]["deletionTimestamp"].clone())));
    let before = identities();

    project.egs("plan --destroy --keep-data --out saved").run().assert_success();
    let plan = project.plan_with("--destroy --keep-data");
    assert_eq!(
        (plan.objects("app"), &plan.change("app")["data_loss"]),
        (vec!["delete ConfigMap settings".into(), "delete StatefulSet db".into()], &json!(false))
    );
    project.egs("apply saved --sweep").run().assert_failure().assert_stderr("not made with this --sweep");
    project.egs("apply saved").run().assert_success();
    assert!(history(&project, "app").is_empty() && config_map(&project, "settings").is_none());
    eventually("its pod has gone", || live_object(&project, "v1", "Pod", "db-0").is_none());
    assert_namespace_is_active(&project);

    chart(&project, &[GADGET_CRD, &tied, volume, SETTINGS]);
    converge(&project);
    assert_eq!(identities(), before);
    project.destroy();
    assert!(namespace(&project, "$NAME").is_none() && gadget_crd(&project).is_none());
}

#[test]
fn objects_that_an_apply_would_delete_indirectly_are_listed_or_kept() {
    let project = Project::on_shared_clusters();
    let extra = "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME-extra}}";
    chart(&project, &[GADGET_CRD, DATABASE, extra]);
    app(&project, "");
    project.apply();
    create_unmanaged(&project, &gadget_yaml("name: slice"));
    create_unmanaged(&project, &THEIRS.replace("theirs", "theirs, namespace: $NAME-extra"));

    resources(&project, "", &["none: {type: command, run: ['true']}"]);
    let home = format!("namespace[hub/{}]", project.name());
    assert!(project.plan().objects(&home).contains(&"delete PersistentVolumeClaim data-db-0".into()));

    chart(&project, &[DATABASE]);
    app(&project, "");
    assert_eq!(
        project.plan().objects("app"),
        [&format!("delete CustomResourceDefinition gadgets.{}.example.com", project.name()), "delete Gadget slice"]
    );
    project.apply_with("--keep-data");
    assert!(gadget(&project, "slice").is_some());
    assert_eq!(namespace(&project, "$NAME-extra").unwrap()["status"]["phase"], "Active");
}
