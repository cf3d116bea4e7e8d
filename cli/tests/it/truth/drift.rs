//! Checks that plans show drift (changes made outside egs) and that applies repair it, but keep fields that others own.

use serde_json::{Value, json};

use super::{SERVICE, SETTINGS, WEB, WIDGET, WIDGET_CRD, app, app_with, chart, converge, revisions, web, widget};
use crate::support::Project;
use crate::types::{DEPLOYMENT, config_map, live_object, resources, with_namespace};

on_each_helm!(
    deletions_and_edits_are_shown_and_repaired_without_an_upgrade,
    an_upgrade_also_repairs_drift_that_helm_would_ignore,
    a_release_changed_or_uninstalled_outside_egs_is_restored,
    autoscaled_replicas_sidecars_and_injected_ca_bundles_are_kept,
    ignored_fields_and_objects_are_not_drift,
    a_persistent_hook_object_is_checked_for_drift,
    a_patch_on_a_release_survives_its_upgrade,
);

fn edit_image(project: &Project, manager: &str, image: &str) {
    let mut containers = web(project)["spec"]["template"]["spec"]["containers"].clone();
    containers[0]["image"] = json!(image);
    let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    project.cluster("hub").edit(manager, &web(project), patch);
}

fn edit_greeting(project: &Project, greeting: &str) {
    let settings = config_map(project, "settings").unwrap();
    project.cluster("hub").edit("kubectl-edit", &settings, json!({"data": {"greeting": greeting}}));
}

fn greeting(project: &Project) -> Value {
    config_map(project, "settings").unwrap()["data"]["greeting"].clone()
}

fn deletions_and_edits_are_shown_and_repaired_without_an_upgrade(project: Project) {
    let hub = project.cluster("hub");
    chart(&project, &[WEB, SERVICE, SETTINGS, WIDGET]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "");
    converge(&project);

    hub.delete("v1", "Service", Some(project.name()), "web");
    edit_image(&project, "kubectl-set", "web:evil");
    edit_greeting(&project, "bye");
    hub.edit("someone", &widget(&project), json!({"spec": {"size": 7, "colour": null}}));
    let plan = project.plan();
    assert_eq!(plan.change("app")["reasons"], json!(["drift"]));
    assert_eq!(
        plan.objects("app"),
        ["create Service web", "update ConfigMap settings", "update Deployment web", "update Widget w"]
    );
    let image = "spec.template.spec.containers[name=web].image\n- web:evil\n+ web:1\n";
    assert_eq!(plan.diff("app", "Deployment web"), image);
    assert_eq!(plan.diff("app", "ConfigMap settings"), "data.greeting\n- bye\n+ hello\n");
    assert_eq!(plan.diff("app", "Widget w"), "spec.colour\n+ red\nspec.size\n- 7\n+ 1\n");
    assert_eq!(plan.object("app", "Deployment web")["changed_by"], json!(["kubectl-set"]));
    assert_eq!(plan.object("app", "Service web")["drift"], true);
    assert_eq!(plan.effects("app"), ["image Deployment web", "restart Deployment web"]);

    converge(&project);
    assert!(live_object(&project, "v1", "Service", "web").is_some());
    assert_eq!(web(&project)["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
    assert_eq!(widget(&project)["spec"], json!({"size": 1, "colour": "red"}));
    assert_eq!((greeting(&project), revisions(&project)), (json!("hello"), 1));

    // If the repair had used another field manager, Helm 4 would fail here with a conflict.
    hub.helm("upgrade app ./chart -n $NAME --set image=web:2,greeting=hi,size=2").run().assert_success();
}

fn an_upgrade_also_repairs_drift_that_helm_would_ignore(project: Project) {
    chart(&project, &[WEB, SETTINGS, WIDGET]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "");
    project.apply();
    project.cluster("hub").edit("someone", &widget(&project), json!({"spec": {"size": 7}}));
    edit_image(&project, "kubectl-set", "web:evil");
    app(&project, "values: {greeting: hi}");
    let plan = project.plan();
    assert_eq!(plan.change("app")["reasons"], json!(["config", "drift"]));
    let drifted = ["ConfigMap settings", "Deployment web", "Widget w"].map(|name| &plan.object("app", name)["drift"]);
    assert_eq!(drifted, [false, true, true]);
    converge(&project);
    assert_eq!(widget(&project)["spec"]["size"], 1);
    assert_eq!(web(&project)["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
}

fn a_release_changed_or_uninstalled_outside_egs_is_restored(project: Project) {
    chart(&project, &[SETTINGS]);
    for greeting in ["first", "second"] {
        app(&project, &format!("values: {{greeting: {greeting}}}"));
        project.apply();
    }
    for (command, words) in [
        ("rollback app 1", "rolled back outside egs"),
        ("upgrade app ./chart --set greeting=first", "upgraded outside egs"),
        ("uninstall app", "uninstalled outside egs"),
    ] {
        project.cluster("hub").helm(&format!("{command} -n $NAME")).run().assert_success();
        let plan = project.plan();
        assert_eq!(plan.change("app")["reasons"], json!(["drift"]));
        assert!(plan.change("app")["notes"].to_string().contains(words), "{:#}", plan.json);
        if command != "uninstall app" {
            assert_eq!(plan.diff("app", "ConfigMap settings"), "data.greeting\n- first\n+ second\n");
            assert_eq!(plan.object("app", "ConfigMap settings")["changed_by"], json!(["helm"]));
        }
        converge(&project);
        assert_eq!(greeting(&project), "second");
    }
}

const WEBHOOK: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NAME}
webhooks:
  - name: a.$NAME.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {caBundle: Cg==, service: {namespace: $NAME, name: web}}"#;

fn autoscaled_replicas_sidecars_and_injected_ca_bundles_are_kept(project: Project) {
    let hub = project.cluster("hub");
    chart(&project, &[WEB, SETTINGS, WEBHOOK]);
    app(&project, "");
    project.apply();
    let metadata = json!({"name": "web", "namespace": project.name()});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    hub.apply(json!({"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": metadata,
                     "spec": {"scaleTargetRef": target, "maxReplicas": 5}}));
    let pod = json!({"spec": {"containers": [{"name": "sidecar", "image": "proxy"}]}});
    hub.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                     "spec": {"replicas": 3, "template": pod}}));
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let webhooks = json!([{"name": format!("a.{}.example.com", project.name()), "clientConfig": {"caBundle": "Q0E="}}]);
    hub.apply(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": project.name()},
                     "webhooks": webhooks}));
    project.plan().assert_empty();

    edit_image(&project, "kubectl-set", "web:evil");
    assert_eq!(project.plan().objects("app"), ["update Deployment web"]);
    converge(&project);
    let spec = &web(&project)["spec"];
    assert_eq!((&spec["replicas"], spec["template"]["spec"]["containers"].as_array().unwrap().len()), (&json!(3), 2));

    app(&project, "values: {greeting: hi}");
    assert_eq!(project.plan().objects("app"), ["update ConfigMap settings"]);
    converge(&project);
    assert_eq!(web(&project)["spec"]["replicas"], 3);
    assert_eq!(
        hub.get(api_version, kind, None, project.name()).unwrap()["webhooks"][0]["clientConfig"]["caBundle"],
        "Q0E="
    );
}

fn ignored_fields_and_objects_are_not_drift(project: Project) {
    chart(&project, &[WEB, SERVICE, SETTINGS]);
    let ignore = "ignore: [{kind: Service}, {kind: ConfigMap, name: settings, fields: [data.greeting]}]";
    app(&project, ignore);
    project.apply();
    project.cluster("hub").delete("v1", "Service", Some(project.name()), "web");
    edit_greeting(&project, "bye");
    project.plan().assert_empty();

    let settings = config_map(&project, "settings").unwrap();
    project.cluster("hub").edit("someone", &settings, json!({"data": {"other": "edited"}}));
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.other\n- edited\n+ same\n");
    converge(&project);
    assert_eq!(greeting(&project), "bye");

    app(&project, "");
    assert_eq!(project.plan().objects("app"), ["create Service web", "update ConfigMap settings"]);
    app(&project, "ignore: ['data[oops']");
    project.egs("validate").run().assert_failure().assert_stderr("egs.yaml:6").assert_stderr("not a valid field path");
}

fn a_persistent_hook_object_is_checked_for_drift(project: Project) {
    let annotated = "{name: settings, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}";
    chart(&project, &[&SETTINGS.replace("{name: settings}", annotated), SERVICE]);
    app(&project, "");
    converge(&project);
    edit_greeting(&project, "bye");
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.greeting\n- bye\n+ hello\n");
    converge(&project);
    app(&project, "values: {greeting: hi}");
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.greeting\n- hello\n+ hi\n");
    converge(&project);
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "settings");
    assert_eq!(project.plan().objects("app"), ["create ConfigMap settings"]);
    converge(&project);
    assert_eq!((greeting(&project), revisions(&project)), (json!("hi"), 2));
}

fn a_patch_on_a_release_survives_its_upgrade(project: Project) {
    chart(&project, &[WEB, SETTINGS]);
    let patch = "mine: {type: patch, api_version: v1, kind: ConfigMap, namespace: $NAME, name: settings, \
                 fields: {data: {other: patched}}}";
    resources(&project, "", &[&app_with(""), patch]);
    converge(&project);
    resources(&project, "", &[&app_with("values: {image: 'web:2'}"), patch]);
    let plan = project.plan();
    assert_eq!(
        (plan.actions(), plan.objects("app")),
        (vec!["update app".into()], vec!["update Deployment web".into()])
    );
    converge(&project);
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["other"], "patched");
}

#[test]
fn manifests_namespaces_and_patches_drift_too() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    let theirs = hub.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "old"},
                                  "metadata": {"name": "theirs", "namespace": project.name()}}));
    project.write("web.yaml", &format!("{}---\n{SERVICE}", DEPLOYMENT.replace("IMAGE", "'web:1'")));
    let all = [
        "web: {type: manifest, namespace: $NAME, file: web.yaml}",
        "team: {type: namespace, name: $NAME-team, labels: {team: a}}",
        "mine: {type: patch, api_version: v1, kind: ConfigMap, namespace: $NAME, name: theirs, fields: {data: {a: new}}}",
    ];
    resources(&project, "", &all);
    assert_eq!(project.plan().diff("mine", "ConfigMap theirs"), "data.a\n- old\n+ new\n");
    converge(&project);

    let name = format!("{}-team", project.name());
    let team = || hub.get("v1", "Namespace", None, &name).unwrap();
    hub.edit("someone", &team(), json!({"metadata": {"labels": {"theirs": "x"}}}));
    hub.edit("someone", &web(&project), json!({"metadata": {"labels": {"theirs": "x"}}, "spec": {"replicas": 2}}));
    project.plan().assert_empty();

    hub.edit("someone", &team(), json!({"metadata": {"labels": {"team": "b"}}}));
    hub.edit("someone", &theirs, json!({"data": {"a": "edited"}}));
    hub.delete("v1", "Service", Some(project.name()), "web");
    edit_image(&project, "someone", "web:evil");
    let plan = project.plan();
    assert_eq!(plan.objects("web"), ["create Service web", "update Deployment web"]);
    for (address, object, diff) in [
        ("team", format!("Namespace {name}"), "metadata.labels.team\n- b\n+ a\n"),
        ("mine", "ConfigMap theirs".into(), "data.a\n- edited\n+ new\n"),
        ("web", "Deployment web".into(), "spec.template.spec.containers[name=web].image\n- web:evil\n+ web:1\n"),
    ] {
        let found = plan.object(address, &object);
        assert_eq!(plan.change(address)["reasons"], json!(["drift"]));
        assert_eq!(json!([found["diff"], found["drift"], found["changed_by"]]), json!([diff, true, ["someone"]]));
    }
    converge(&project);
    assert_eq!(
        json!([team()["metadata"]["labels"]["team"], team()["metadata"]["labels"]["theirs"]]),
        json!(["a", "x"])
    );

    resources(&project, "", &[all[0], "team: {type: namespace, name: $NAME-team}"]);
    let plan = project.plan();
    assert_eq!(plan.diff("team", &format!("Namespace {name}")), "metadata.labels.team\n- a\n");
    assert_eq!(plan.diff("mine", "ConfigMap theirs"), "data.a\n- new\n+ old\n");
    converge(&project);
}

#[test]
fn an_edit_made_after_the_plan_is_not_overwritten() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    app(&project, "");
    project.apply();
    let pause = "pause: {type: command, run: [sh, -c, 'touch paused; until test -e go; do sleep 0.05; done']}";
    resources(&project, "", &[pause, &app_with("needs: [pause], values: {greeting: hi}")]);
    let applying = project.egs("apply --auto-approve").spawn();
    crate::support::eventually("the plan is made", || project.path("paused").exists());
    let settings = config_map(&project, "settings").unwrap();
    project.cluster("hub").edit("someone", &settings, json!({"data": {"other": "urgent"}}));
    project.write("go", "");
    applying.finish().assert_failure().assert_stderr("was edited, in data.other, since the plan");
    assert_eq!(config_map(&project, "settings").unwrap()["data"], json!({"greeting": "hello", "other": "urgent"}));
}
