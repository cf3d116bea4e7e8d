//! Tests of adopting Helm releases and objects that already exist.

use serde_json::{Value, json};

use super::{GADGET_CRD, create_unmanaged, gadget_crd, history, hook, namespace, run_failing, uid};
use crate::support::{Fault, Project};
use crate::truth::{SETTINGS, WEB, app, app_with, chart, converge, on_each_helm, web};
use crate::types::{config_map, live_object, resources, with_namespace};

on_each_helm!(a_release_is_adopted_without_an_upgrade_and_again_after_state_loss, an_object_moves_between_releases);

const LOGIN: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAlphaNum 20 }}}}";

/// Returns a Deployment whose pod template has a timestamp, so that any upgrade restarts it.
fn timestamped_web() -> String {
    WEB.replace(
        "metadata: {labels: {app: web}}",
        "metadata: {labels: {app: web}, annotations: {at: {{ now | quote }}}}",
    )
}

fn a_release_is_adopted_without_an_upgrade_and_again_after_state_loss(project: Project) {
    let hub = project.cluster("hub");
    let first_time = "{{ if .Release.IsInstall }}{apiVersion: v1, kind: ConfigMap, metadata: {name: seed}}{{ end }}";
    chart(
        &project,
        &[&timestamped_web(), SETTINGS, LOGIN, first_time, &hook("setup", "'pre-install,pre-upgrade'", "setup")],
    );
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    hub.helm("install app ./chart -n $NAME --set greeting=hi --set unused=1").run().assert_success();
    hub.edit("kubectl-edit", &config_map(&project, "settings").unwrap(), json!({"data": {"other": "edited"}}));
    let untouched = || {
        (
            web(&project)["metadata"]["generation"].clone(),
            live_object(&project, "v1", "Secret", "login").unwrap()["data"].clone(),
        )
    };
    let before = untouched();

    app(&project, "values: {greeting: hi}");
    let plan = project.plan();
    assert_eq!((plan.actions(), plan.effects("app")), (vec!["adopt app".into()], vec![]));
    assert_eq!(
        plan.objects("app"),
        ["adopt ConfigMap seed", "adopt ConfigMap settings", "adopt Deployment web", "adopt Secret login"]
    );
    assert_eq!(plan.diff("app", "ConfigMap settings"), "data.other\n- edited\n+ same\n");
    converge(&project);

    std::fs::remove_dir_all(project.path(".egs")).unwrap();
    run_failing(&project, "apply").assert_stderr("--adopt");
    assert_eq!(project.plan_with("--adopt").actions(), ["adopt app"]);
    project.apply_with("--adopt");
    project.plan().assert_empty();
    assert_eq!((history(&project, "app"), untouched()), (vec!["deployed".into()], before));

    project.egs("destroy --auto-approve --sweep").run().assert_success();
    assert!(history(&project, "app").is_empty() && gadget_crd(&project).is_none());
}

#[test]
fn a_release_that_differs_from_the_config_is_adopted_by_an_upgrade() {
    let project = with_namespace();
    chart(&project, &[&timestamped_web(), SETTINGS]);
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    for (templates, values) in
        [(vec![SETTINGS], "{}"), (vec![WEB, SETTINGS], "{}"), (vec![&timestamped_web(), SETTINGS], "{greeting: hi}")]
    {
        chart(&project, &templates);
        app(&project, &format!("values: {values}"));
        assert!(!project.plan().change("app")["notes"].to_string().contains("not upgraded"), "{templates:?}");
    }
    // Two differences must still cause an upgrade: a changed value beside a random one, and a hook that is now
    // disabled.
    let mixed = "{apiVersion: v1, kind: ConfigMap, metadata: {name: mixed}, \
        data: {a: '{{ .Values.level }} {{ randAlpha 9 }}'}}";
    let optional = format!("{{{{ if .Values.purge }}}}\n{}\n{{{{ end }}}}", hook("purge", "pre-delete", "purge"));
    for (release, template) in [("level", mixed), ("purge", &optional)] {
        let other = project.checkout_elsewhere();
        chart(&other, &[template]);
        project
            .cluster("hub")
            .helm(&format!("install {release} {} -n $NAME --set {release}=1", other.path("chart").display()))
            .run()
            .assert_success();
        resources(&other, "", &[&format!("{release}: {{type: chart, namespace: $NAME, chart: ./chart}}")]);
        other.egs("plan").run().assert_success().assert_stdout("adopt").assert_never_shows("not upgraded");
    }
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.greeting\n- hello\n+ hi\n");
    converge(&project);
    assert_eq!(history(&project, "app"), ["superseded", "deployed"]);
}

#[test]
fn an_adoption_that_fails_is_finished_without_an_upgrade() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[&timestamped_web()]);
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    app(&project, "");
    hub.rule(|it| (it.method == "PATCH" && it.path.contains("sh.helm.release")).then_some(Fault::Status(403)));
    run_failing(&project, "apply");
    hub.rule(|_| None);
    converge(&project);
    assert_eq!(history(&project, "app"), ["deployed"]);
    assert_eq!(
        live_object(&project, "v1", "Secret", "sh.helm.release.v1.app.v1").unwrap()["metadata"]["labels"]["egs/stack"],
        project.name()
    );
}

#[test]
fn a_chart_adopts_unowned_objects_and_rejects_those_of_another_stack() {
    let project = with_namespace();
    let found = create_unmanaged(
        &project,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {greeting: old}}",
    );
    chart(&project, &[SETTINGS, "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME}}"]);
    app(&project, "");
    assert!(project.plan().diff("app", "ConfigMap settings").contains("data.greeting\n- old\n+ hello\n"));
    assert_eq!(project.plan().object("app", "ConfigMap settings")["action"], "adopt");
    converge(&project);
    assert_eq!(uid(&config_map(&project, "settings").unwrap()), uid(&found));

    let other = project.checkout_elsewhere();
    let rival = |release: &str| {
        other.write(
            "egs.yaml",
            &project.read("egs.yaml").replacen(project.name(), "rival", 1).replace("app:", &format!("{release}:")),
        );
        other.egs("plan").run().assert_failure().assert_stderr(&format!("stack `{}`", project.name()));
    };
    rival("app");
    rival("second");

    std::fs::remove_dir_all(project.path(".egs")).unwrap();
    project.apply_with("--adopt");
    project.destroy();
    assert!(config_map(&project, "settings").is_none());
    assert!(namespace(&project, "$NAME").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

fn an_object_moves_between_releases(project: Project) {
    let spare = "{apiVersion: v1, kind: ConfigMap, metadata: {name: spare}}";
    project.write("second/Chart.yaml", "apiVersion: v2\nname: second\nversion: 1.0.0\n");
    project.write("second/templates/all.yaml", SETTINGS);
    let second = "second: {type: chart, namespace: $NAME, chart: ./second}";
    let owner = || -> (Value, Value) {
        let settings = config_map(&project, "settings").unwrap();
        (uid(&settings).clone(), settings["metadata"]["annotations"]["meta.helm.sh/release-name"].clone())
    };
    chart(&project, &[SETTINGS, spare]);
    app(&project, "");
    project.apply();
    let (first, _) = owner();

    chart(&project, &[spare]);
    resources(&project, "", &[&app_with("skip: true"), second]);
    project.egs("plan").run().assert_failure().assert_stderr("from `app`, which is left as it is");

    // The new owner is applied first here, and last when the object moves back.
    resources(&project, "", &[&app_with("needs: [second]"), second]);
    let plan = project.plan();
    assert_eq!((plan.objects("app"), plan.objects("second")), (vec![], vec!["adopt ConfigMap settings".into()]));
    converge(&project);
    assert_eq!(owner(), (first.clone(), "second".into()));

    chart(&project, &[SETTINGS, spare]);
    app(&project, "");
    converge(&project);
    assert_eq!((owner(), history(&project, "second")), ((first, "app".into()), vec![]));
}

#[test]
fn an_object_that_a_controller_owns_is_refused() {
    let project = with_namespace();
    let owner = create_unmanaged(&project, "{apiVersion: v1, kind: ConfigMap, metadata: {name: source}}");
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "source", "uid": uid(&owner), "controller": true});
    create_unmanaged(
        &project,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings",
        "ownerReferences": [reference]}})
        .to_string(),
    );
    chart(&project, &[SETTINGS]);
    let plain = "plain: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, \
        metadata: {name: settings}}]}";
    for resource in [plain, &app_with("")] {
        resources(&project, "", &[resource]);
        project.egs("plan").run().assert_failure().assert_stderr("belongs to the ConfigMap source");
    }
}
