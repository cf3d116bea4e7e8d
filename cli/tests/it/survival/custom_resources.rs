//! Checks that custom resources are deleted while their operator still runs, so that it can remove their finalizers.

use serde_json::{Value, json};

use super::{GADGET_CRD, create_unmanaged, gadget, gadget_crd, gadget_yaml, history, run_failing};
use crate::support::{Project, eventually};
use crate::truth::{SETTINGS, WEB, app, app_with, chart, on_each_helm};
use crate::types::{live_object, resources, with_namespace};

on_each_helm!(custom_resources_are_deleted_first_and_a_stuck_one_is_named);

fn is_terminating(object: Option<Value>) -> bool {
    object.is_some_and(|object| object["metadata"]["deletionTimestamp"].is_string())
}

fn operator_runs(project: &Project) -> bool {
    live_object(project, "apps/v1", "Deployment", "web").is_some()
}

fn custom_resources_are_deleted_first_and_a_stuck_one_is_named(project: Project) {
    chart(&project, &[GADGET_CRD, WEB]);
    app(&project, "");
    project.apply();
    app(&project, "timeout: 4s");
    project.apply();
    create_unmanaged(&project, &gadget_yaml("name: free"));
    create_unmanaged(&project, &gadget_yaml("name: stuck, finalizers: [example.com/hold]"));
    let bystander = create_unmanaged(
        &project,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander, finalizers: [example.com/hold]}}",
    );
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "bystander");

    let plan = project.plan_with("--destroy");
    let crd = format!("delete CustomResourceDefinition gadgets.{}.example.com", project.name());
    assert_eq!(plan.objects("app"), [&crd, "delete Deployment web", "delete Gadget free", "delete Gadget stuck"]);
    run_failing(&project, "destroy")
        .assert_stderr(&format!("Gadget {}/stuck is held by example.com/hold", project.name()))
        .assert_stderr("--remove-finalizers");
    assert!(operator_runs(&project) && gadget(&project, "free").is_none() && !is_terminating(gadget_crd(&project)));

    project
        .egs("destroy --auto-approve --remove-finalizers")
        .run()
        .assert_success()
        .assert_stderr("removed the finalizer example.com/hold");
    assert!(!operator_runs(&project) && gadget_crd(&project).is_none() && history(&project, "app").is_empty());
    assert!(is_terminating(live_object(&project, "v1", "ConfigMap", "bystander")));
    project.cluster("hub").edit("test", &bystander, json!({"metadata": {"finalizers": null}}));
}

#[test]
fn custom_resources_are_deleted_before_an_operator_in_another_release() {
    let project = with_namespace();
    project.write("crd.yaml", GADGET_CRD);
    chart(&project, &[WEB]);
    resources(&project, "", &["crd: {type: manifest, file: crd.yaml}", &app_with("needs: [crd]")]);
    project.apply();
    let held = create_unmanaged(&project, &gadget_yaml("name: held, finalizers: [example.com/hold]"));
    let mut destroy = project.egs("destroy --auto-approve").spawn();
    destroy.await_stderr("is held by example.com/hold");
    assert!(operator_runs(&project));
    project.cluster("hub").edit("operator", &held, json!({"metadata": {"finalizers": null}}));
    destroy.finish().assert_success();
    assert!(!operator_runs(&project) && gadget_crd(&project).is_none());
}

#[test]
fn a_crd_from_a_crds_folder_is_kept_while_others_use_it() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    app(&project, "");
    project.apply();
    create_unmanaged(&project, &gadget_yaml("name: $NAME, namespace: default"));
    let notes = project.plan_with("--destroy").change("app")["notes"].to_string();
    assert!(notes.contains(&format!("(by Gadget default/{})", project.name())), "{notes}");
    assert!(
        project.plan_with("--destroy --sweep").objects("app").contains(&format!("delete Gadget {}", project.name()))
    );
    project.destroy();
    assert!(gadget_crd(&project).is_some());

    // egs also keeps a CRD that existed before the install.
    let hub = project.cluster("hub");
    hub.delete(&format!("{}.example.com/v1", project.name()), "Gadget", Some("default"), project.name());
    hub.edit("someone", &gadget_crd(&project).unwrap(), json!({"metadata": {"labels": {"theirs": "now"}}}));
    project.apply();
    project.destroy();
    assert!(!is_terminating(gadget_crd(&project)) && gadget_crd(&project).is_some());
}

#[test]
fn an_operated_namespace_is_emptied_in_order_and_listed_in_the_plan() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    hub.apply(serde_yaml::from_str(&GADGET_CRD.replace("$NAME", project.name())).unwrap());
    let inside = |name| {
        hub.get(
            &format!("{}.example.com/v1", project.name()),
            "Gadget",
            Some(&format!("{}-made", project.name())),
            name,
        )
    };
    let first = "{api_version: $NAME.example.com/v1, kind: Gadget, patch: {spec: {users: null}}}";
    let owner = format!(
        "owner: {{type: manifest, namespace: $NAME, objects: [{}], operated_namespaces: [$NAME-made], \
            remove_first: [{first}]}}",
        gadget_yaml("name: owner")
    );
    resources(&project, "", &[&owner]);
    project.apply();
    hub.apply(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("{}-made", project.name())}}),
    );
    let slice = gadget_yaml("name: slice, namespace: $NAME-made, finalizers: [example.com/hold]")
        .replace("}}", "}, spec: {users: [a]}}");
    let slice = create_unmanaged(&project, &slice);
    assert!(project.plan_with("--destroy").objects("owner").contains(&"delete Gadget slice".into()));
    assert_eq!(project.plan_with("--destroy --keep-data").actions(), ["forget owner"]);

    let destroy = project.egs("destroy --auto-approve").spawn();
    eventually("the slice is going", || is_terminating(inside("slice")));
    assert!(inside("slice").unwrap()["spec"]["users"].is_null() && gadget(&project, "owner").is_some());
    hub.edit("operator", &slice, json!({"metadata": {"finalizers": null}}));
    destroy.finish().assert_success();
    assert!(super::namespace(&project, "$NAME-made").is_none());

    resources(&project, "", &[&owner.replace("kind: Gadget, patch", "knid: Gadget, patch")]);
    project.egs("validate").run().assert_failure().assert_stderr("unknown field `knid`");
}

#[test]
fn a_registration_is_deleted_although_its_dead_worker_cannot_remove_the_finalizer() {
    let project = with_namespace();
    project.config(
        "resources:
  registration:
    type: manifest
    cluster: hub
    remote_finalizers: [example.com/worker]
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: west, namespace: $NAME}}]
  worker: {type: command, cluster: west, run: ['true'], needs: [registration], remove_after: [registration]}",
    );
    project.apply();
    let hub = project.cluster("hub");
    let registration = || live_object(&project, "v1", "ConfigMap", "west");
    hub.edit(
        "operators",
        &registration().unwrap(),
        json!({"metadata": {"finalizers": ["example.com/worker", "example.com/hub"]}}),
    );
    project.edit("egs.yaml", |config| config["clusters"]["west"] = json!({"gone": true}));
    let destroy = project.egs("destroy --auto-approve").spawn();
    eventually("only the hub's finalizer is left", || {
        registration().unwrap()["metadata"]["finalizers"] == json!(["example.com/hub"])
    });
    hub.edit("operators", &registration().unwrap(), json!({"metadata": {"finalizers": null}}));
    destroy.finish().assert_success();
}
