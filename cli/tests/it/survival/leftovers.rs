//! Checks that a destroy removes what `helm uninstall` would leave behind, and finishes uninstalls that Helm cannot.

use super::{DATABASE, GADGET_CRD, claim, create_unmanaged, gadget_yaml, history, hook, job, run_failing};
use crate::support::{Fault, Project, eventually};
use crate::truth::{SERVICE, SETTINGS, app, chart, converge, on_each_helm};
use crate::types::{config_map, live_object, with_namespace};

on_each_helm!(
    a_failed_delete_hook_is_named_and_tried_again,
    hook_objects_pvcs_and_dead_webhooks_are_deleted_with_the_release
);

fn a_failed_delete_hook_is_named_and_tried_again(project: Project) {
    chart(
        &project,
        &[SETTINGS, &hook("farewell", "pre-delete, helm.sh/hook-delete-policy: hook-succeeded", "always-fails")],
    );
    app(&project, "");
    project.apply();
    let mut tries = Vec::new();
    for _ in 0..2 {
        run_failing(&project, "destroy")
            .assert_stderr(&format!("Job {}/farewell has failed", project.name()))
            .assert_stderr("--skip-delete-hooks");
        tries.push(super::uid(&job(&project, "farewell").unwrap()).clone());
    }
    assert_eq!(history(&project, "app"), ["uninstalling"]);
    assert_ne!(tries[0], tries[1]);

    // An apply can still restore the half-uninstalled release.
    converge(&project);
    assert_eq!(history(&project, "app").last().unwrap(), "deployed");
    project.egs("destroy --auto-approve --skip-delete-hooks").run().assert_success();
    assert!(
        history(&project, "app").is_empty()
            && config_map(&project, "settings").is_none()
            && job(&project, "farewell").is_none()
    );
}

fn hook_objects_pvcs_and_dead_webhooks_are_deleted_with_the_release(project: Project) {
    let map = |name: &str, more: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, \
                annotations: {{helm.sh/hook: pre-install{more}}}}}}}"
        )
    };
    let (left, kept) = (map("left", ""), map("kept", ", helm.sh/resource-policy: keep"));
    chart(
        &project,
        &[
            DATABASE,
            SERVICE,
            &left,
            &kept,
            &hook("setup", "pre-install", "setup"),
            &hook("farewell", "post-delete", "bye"),
        ],
    );
    app(&project, "");
    project.apply();
    create_unmanaged(
        &project,
        "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, \
            metadata: {name: $NAME}, webhooks: [\
         {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], \
             clientConfig: {service: {name: web, namespace: $NAME}}}]}",
    );
    let webhook = format!("delete MutatingWebhookConfiguration {}", project.name());
    let listed = [
        "delete ConfigMap left",
        "delete Job setup",
        &webhook,
        "delete PersistentVolumeClaim data-db-0",
        "delete Service web",
        "delete StatefulSet db",
    ];
    assert_eq!(project.plan_with("--destroy").named_objects("app"), listed);

    // The destroy must work from the state alone.
    std::fs::remove_file(project.path("egs.yaml"))
        .and_then(|()| std::fs::remove_dir_all(project.path("chart")))
        .unwrap();
    project.destroy().assert_stderr("there is no config");
    assert!(config_map(&project, "kept").is_some() && config_map(&project, "left").is_none());
    assert!(
        claim(&project, "data-db-0").is_none()
            && job(&project, "setup").is_none()
            && job(&project, "farewell").is_none()
    );
    let hub = project.cluster("hub");
    assert!(hub.get("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", None, project.name()).is_none());
}

#[test]
fn a_release_is_uninstalled_even_if_one_of_its_crds_is_gone() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    hub.apply(serde_yaml::from_str(&GADGET_CRD.replace("$NAME", project.name())).unwrap());
    chart(&project, &[SETTINGS, &gadget_yaml("name: g")]);
    app(&project, "");
    project.apply();
    hub.delete(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        &format!("gadgets.{}.example.com", project.name()),
    );
    eventually("the CRD has gone", || super::gadget_crd(&project).is_none());
    project.destroy();
    assert!(history(&project, "app").is_empty() && config_map(&project, "settings").is_none());
}

#[test]
fn objects_are_deleted_even_if_the_release_record_is_gone() {
    let project = with_namespace();
    chart(&project, &[SETTINGS, SERVICE]);
    app(&project, "");
    project.apply();
    project.cluster("hub").delete("v1", "Secret", Some(project.name()), "sh.helm.release.v1.app.v1");
    assert_eq!(project.plan_with("--destroy").objects("app"), ["delete ConfigMap settings", "delete Service web"]);
    project.destroy();
    assert!(live_object(&project, "v1", "Service", "web").is_none());
}

#[test]
fn a_resumed_uninstall_does_not_repeat_its_pre_delete_hooks() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[SETTINGS, &hook("first", "pre-delete", "bye"), &hook("last", "post-delete", "bye")]);
    app(&project, "");
    project.apply();
    hub.rule(|it| (it.method == "DELETE" && it.path.contains("configmaps")).then_some(Fault::Status(403)));
    run_failing(&project, "destroy");
    let (sender, created) = std::sync::mpsc::channel();
    hub.rule(move |it| {
        if it.method == "POST" && it.path.contains("/jobs") {
            sender.send(String::from_utf8_lossy(it.body).contains("pre-delete")).unwrap();
        }
        None
    });
    project.destroy();
    assert_eq!(Vec::from_iter(created.try_iter()), [false]);
}

#[test]
fn objects_with_the_keep_policy_stay_with_their_pvcs() {
    let project = with_namespace();
    let kept = |yaml: &str, name: &str| {
        yaml.replacen(
            &format!("{{name: {name}}}"),
            &format!("{{name: {name}, annotations: {{helm.sh/resource-policy: keep}}}}"),
            1,
        )
    };
    chart(&project, &[&kept(DATABASE, "db"), SERVICE]);
    project.write("map.yaml", &kept("{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}", "map"));
    crate::types::resources(
        &project,
        "",
        &[&crate::truth::app_with(""), "map: {type: manifest, namespace: $NAME, file: map.yaml}"],
    );
    project.apply();
    let plan = project.plan_with("--destroy");
    assert_eq!((plan.objects("app"), plan.objects("map")), (vec!["delete Service web".into()], vec![]));
}
