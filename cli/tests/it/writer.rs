//! Checks that egs, which writes a Helm release's objects itself, writes exactly what it planned.

mod charts;
mod failures;
mod kills;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Project, eventually};
use crate::survival::{claim, create_unmanaged, hook};
use crate::truth::{SETTINGS, WEB, app, app_with, chart, converge, on_each_helm, web};
use crate::types::{WIDGET_CRD, config_map, decoded, live_object, resources, with_namespace};

on_each_helm!(
    a_lookup_that_changes_after_the_plan_deletes_nothing,
    an_upgrade_leaves_autoscaled_and_ignored_fields,
    a_key_removed_from_string_data_is_deleted_whoever_installed_it,
    a_crd_that_helm_installed_is_upgraded_without_drift,
);

fn a_lookup_that_changes_after_the_plan_deletes_nothing(project: Project) {
    let disk = r#"{{ if lookup "v1" "ConfigMap" .Release.Namespace "switch" }}
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
{{ end }}"#;
    create_unmanaged(&project, "{apiVersion: v1, kind: ConfigMap, metadata: {name: switch}}");
    chart(&project, &[SETTINGS, disk]);
    app(&project, "");
    project.apply();

    // With a parallelism of one, the longer chain of commands runs first, and delays the chart after its plan is made.
    project.write_script("wait", "touch waiting; while [ -e waiting ]; do sleep 0.05; done");
    let commands = (0..30).map(|at| format!("c{}: {{type: command, needs: [c{at}], run: ['true']}}", at + 1));
    let lines = [app_with("values: {greeting: hi}"), "c0: {type: command, run: [./wait]}".into()];
    let lines = Vec::from_iter(lines.into_iter().chain(commands));
    resources(&project, "", &Vec::from_iter(lines.iter().map(String::as_str)));
    let applying = project.egs("apply --auto-approve --parallelism 1").spawn();
    eventually("the plan is made", || project.path("waiting").exists());
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["greeting"], "hello");
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "switch");
    std::fs::remove_file(project.path("waiting")).unwrap();
    applying.finish().assert_success();
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["greeting"], "hi");
    assert!(claim(&project, "data").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

fn an_upgrade_leaves_autoscaled_and_ignored_fields(project: Project) {
    let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
      spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";
    chart(&project, &[WEB, SETTINGS, scaler]);
    let ignore = "ignore: [{kind: ConfigMap, fields: [data.other]}]";
    app(&project, ignore);
    project.apply();
    let hub = project.cluster("hub");
    hub.edit("autoscaler", &web(&project), json!({"spec": {"replicas": 3}}));
    hub.edit("kubectl", &config_map(&project, "settings").unwrap(), json!({"data": {"other": "theirs"}}));

    app(&project, &format!("{ignore}, values: {{image: 'web:2', greeting: hi}}"));
    assert!(!project.plan().diff("app", "Deployment web").contains("replicas"));
    converge(&project);
    let spec = &web(&project)["spec"];
    assert_eq!((&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]), (&json!(3), &json!("web:2")));
    assert_eq!(config_map(&project, "settings").unwrap()["data"], json!({"greeting": "hi", "other": "theirs"}));
}

fn a_key_removed_from_string_data_is_deleted_whoever_installed_it(project: Project) {
    let secret =
        |keys: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {keys}}}");
    let keys = || {
        Vec::from_iter(
            live_object(&project, "v1", "Secret", "login").unwrap()["data"].as_object().unwrap().keys().cloned(),
        )
    };
    chart(&project, &[&secret("{a: one, b: two, c: three}")]);
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    app(&project, "");
    project.apply();
    for (written, dropped, left) in [("{a: one, b: two}", "c", vec!["a", "b"]), ("{a: one}", "b", vec!["a"])] {
        chart(&project, &[&secret(written)]);
        assert!(project.plan().diff("app", "Secret login").contains(&format!("data.{dropped}")));
        converge(&project);
        assert_eq!(keys(), left);
    }
}

fn a_crd_that_helm_installed_is_upgraded_without_drift(project: Project) {
    chart(&project, &[SETTINGS]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    app(&project, "");
    converge(&project);
    project.write("chart/crds/widgets.yaml", &WIDGET_CRD.replace("maximum: 10", "maximum: 20"));
    let (plan, name) = (project.plan(), format!("widgets.{}.example.com", project.name()));
    assert_eq!(plan.change("app")["reasons"], json!(["config"]));
    assert!(plan.diff("app", &format!("CustomResourceDefinition {name}")).contains("20"));
    project.egs("plan -v").run().assert_success().assert_never_shows("drift").assert_never_shows("edited by");
    converge(&project);
}

#[test]
fn the_random_value_from_the_plan_is_installed_and_recorded() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(
        &project,
        &["{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: '{{ randAlpha 20 }}'}}"],
    );
    app(&project, "");
    let sent = Arc::<Mutex<Vec<(bool, Value)>>>::default();
    let log = sent.clone();
    hub.rule(move |seen| {
        let body = serde_json::from_slice::<Value>(seen.body).ok().filter(|_| seen.path.contains("/secrets/login"));
        log.lock().unwrap().extend(body.map(|body| (seen.path.contains("dryRun=All"), body["data"]["key"].clone())));
        None
    });
    project.apply();
    let key = live_object(&project, "v1", "Secret", "login").unwrap()["data"]["key"].clone();
    assert_eq!(*sent.lock().unwrap(), [(true, key.clone()), (false, key.clone())]);
    project.cluster("hub").helm("get manifest app -n $NAME").run().assert_stdout(&decoded(&key));
}

#[test]
fn an_object_that_someone_creates_after_the_plan_is_not_taken() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    project.write_script("wait", "touch waiting; while [ -e waiting ]; do sleep 0.05; done");
    resources(&project, "", &["first: {type: command, run: [./wait]}", &app_with("needs: [first]")]);
    let applying = project.egs("apply --auto-approve").spawn();
    eventually("the plan is made", || project.path("waiting").exists());
    let theirs = create_unmanaged(
        &project,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {greeting: theirs}}",
    );
    std::fs::remove_file(project.path("waiting")).unwrap();
    applying.finish().assert_failure().assert_stderr("settings was created by someone else since the plan");
    assert_eq!(config_map(&project, "settings"), Some(theirs));
}

#[test]
fn helm_gets_only_read_access() {
    let project = with_namespace();
    let helm = std::fs::read_link(project.path("../bin/helm")).unwrap();
    std::fs::remove_file(project.path("../bin/helm")).unwrap();
    // This Helm wrapper attempts a real install with the access that egs gives it, and then runs the requested command.
    let script = format!(
        "[ $1 != install ] || '{0}' install stray ./chart -n $NAME --disable-openapi-validation 2>refusal\nexec '{0}' \"$@\"",
        helm.display()
    );
    project.write_script("../bin/helm", &script);
    chart(&project, &[SETTINGS]);
    app(&project, "");
    project.plan();
    assert!(project.read("refusal").contains("egs lets Helm only read"), "{}", project.read("refusal"));
    assert_eq!((config_map(&project, "settings"), crate::survival::history(&project, "stray")), (None, vec![]));
}

#[test]
fn objects_that_a_pre_upgrade_hook_deletes_or_edits_are_written_again() {
    let project = with_namespace();
    let suspended =
        hook("stop", "pre-upgrade", "stop").replace("spec: {backoffLimit", "spec: {suspend: true, backoffLimit");
    chart(&project, &[WEB, SETTINGS, &suspended]);
    app(&project, "");
    project.apply();
    app(&project, "values: {unused: 1}");
    let (applying, hub) = (project.egs("apply --auto-approve").spawn(), project.cluster("hub"));
    let job = || live_object(&project, "batch/v1", "Job", "stop");
    eventually("the hook is there", || job().is_some());
    hub.edit("kubectl", &web(&project), json!({"spec": {"replicas": 0}}));
    hub.delete("v1", "ConfigMap", Some(project.name()), "settings");
    hub.edit("test", &job().unwrap(), json!({"spec": {"suspend": false}}));
    applying.finish().assert_success();
    assert!(web(&project)["spec"]["replicas"] == 1 && config_map(&project, "settings").is_some());
    project.plan().assert_empty();
}
