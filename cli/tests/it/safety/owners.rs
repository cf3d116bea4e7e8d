//! Tests of objects that belong to Argo CD, Flux, another Helm release or another stack.

use serde_json::json;

use super::{SETTINGS, SPARE, Type, failed_plan, for_each_type, still_exists};
use crate::support::{HelmMajor, Project};
use crate::survival::{create_unmanaged, uid};
use crate::truth::converge;
use crate::types::{DEPLOYMENT, WIDGET_CRD, config_map, live_object, resources, with_namespace};

for_each_type!(
    an_object_of_a_reconciler_is_adopted_only_with_take_ownership,
    an_object_that_a_reconciler_has_taken_over_is_not_deleted,
    another_stack_can_adopt_a_resource_after_state_rm,
    a_key_can_be_removed_from_an_adopted_object,
);

const TRACKED: &str = "annotations: {argocd.argoproj.io/tracking-id: 'apps:/ConfigMap:$NAME/settings'}";

fn an_object_of_a_reconciler_is_adopted_only_with_take_ownership(project: Project, resource_type: Type) {
    let owners = [
        ("labels: {kustomize.toolkit.fluxcd.io/name: infra}", "Flux's `infra`"),
        ("labels: {addonmanager.kubernetes.io/mode: Reconcile}", "the cluster's add-on manager"),
        (TRACKED, "the Argo CD application `apps`"),
    ];
    resource_type.declare(&project, &[SETTINGS], "");
    for (marks, owner) in owners {
        create_unmanaged(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {marks}")));
        failed_plan(&project).assert_stderr(&format!("belongs to {owner}")).assert_stderr("take_ownership: true");
    }
    let theirs = config_map(&project, "settings").unwrap();
    resource_type.declare(&project, &[SETTINGS], "take_ownership: true");
    assert_eq!(
        project.plan().object("app", "ConfigMap settings")["note"],
        "it is taken from the Argo CD application `apps`"
    );
    converge(&project);
    assert!(still_exists(&project, &theirs));
    project.destroy();
    assert!(config_map(&project, "settings").is_none());
}

fn an_object_that_a_reconciler_has_taken_over_is_not_deleted(project: Project, resource_type: Type) {
    resource_type.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    let theirs = create_unmanaged(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {TRACKED}")));
    project.destroy().assert_stdout("left to their new owners");
    assert!(still_exists(&project, &theirs) && config_map(&project, "spare").is_none());
}

#[test]
fn a_module_passes_take_ownership_to_its_resources() {
    let project = with_namespace();
    create_unmanaged(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {TRACKED}")));
    project.write(
        "module.yaml",
        &format!("resources: {{app: {{type: manifest, namespace: $NAME, objects: [{SETTINGS}]}}}}"),
    );
    resources(&project, "", &["outer: {type: ./module.yaml, take_ownership: true}"]);
    assert_eq!(project.plan().actions(), ["adopt outer/app"]);
}

#[test]
fn flux_objects_are_not_adopted_through_a_release_or_a_hook() {
    let project = with_namespace();
    Type::Chart.declare(&project, &[SETTINGS], "");
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    let label = json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "app"}}});
    project.cluster("hub").edit("helm-controller", &config_map(&project, "settings").unwrap(), label);
    failed_plan(&project).assert_stderr("belongs to Flux's `app`");

    let hook = SETTINGS.replace("name: settings", "name: settings, annotations: {helm.sh/hook: pre-install}");
    Type::Chart.declare(&project, &[&hook], "release: other");
    failed_plan(&project).assert_stderr("belongs to Flux's `app`");
}

#[test]
fn a_manifest_adopts_an_object_of_an_uninstalled_release() {
    let project = with_namespace();
    let marks = "annotations: {meta.helm.sh/release-name: gone, meta.helm.sh/release-namespace: $NAME}";
    create_unmanaged(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {marks}")));
    Type::Manifest.declare(&project, &[SETTINGS], "");
    converge(&project);
    assert!(config_map(&project, "settings").unwrap()["metadata"]["annotations"].is_null());
}

fn another_stack_can_adopt_a_resource_after_state_rm(project: Project, resource_type: Type) {
    let labelled = SETTINGS.replace("settings", "settings, labels: {addonmanager.kubernetes.io/mode: EnsureExists}");
    resource_type.declare(&project, &[&labelled], "");
    project.apply();
    let before = config_map(&project, "settings").unwrap();
    let other = project.checkout_elsewhere();
    other.write("egs.yaml", &project.read("egs.yaml").replacen(project.name(), "$NAME-next", 1));
    failed_plan(&other).assert_stderr(&format!("the stack `{}`", project.name()));
    project.egs("state rm app").run().assert_success();
    assert_eq!(other.plan().actions(), ["adopt app"]);
    converge(&other);
    assert_eq!(uid(&config_map(&project, "settings").unwrap()), uid(&before));

    // A stack whose object was taken with `take_ownership` must not delete it later.
    resource_type.declare(&project, &[&labelled], "take_ownership: true");
    converge(&project);
    other.destroy();
    assert!(still_exists(&project, &before));
}

#[test]
fn the_last_key_can_be_removed_from_a_map_in_a_custom_resource() {
    let project = with_namespace();
    let widget =
        |spec| format!("{{apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {{name: w}}, spec: {spec}}}");
    Type::Manifest.declare(&project, &[WIDGET_CRD, &widget("{colour: ''}")], "");
    project.apply();
    Type::Manifest.declare(&project, &[WIDGET_CRD, &widget("{}")], "");
    converge(&project);
    assert_eq!(crate::truth::widget(&project)["spec"], json!({}));
}

fn a_key_can_be_removed_from_an_adopted_object(project: Project, resource_type: Type) {
    project.use_helm(HelmMajor::Four);
    let probed = DEPLOYMENT.replace("IMAGE", "web, livenessProbe: {httpGet: {port: 80}}");
    let both = SETTINGS.replace("level: high", "level: high, dropped: '2'");
    create_unmanaged(&project, &probed);
    create_unmanaged(&project, &SPARE.replace("spare", "settings"));
    let data = json!({"data": {"level": "high", "dropped": "2", "theirs": "3"}});
    project.cluster("hub").edit("kubectl-client-side-apply", &config_map(&project, "settings").unwrap(), data);
    resource_type.declare(&project, &[&both, &probed], "");
    converge(&project);

    resource_type.declare(&project, &[SETTINGS, &DEPLOYMENT.replace("IMAGE", "web")], "");
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.dropped\n- '2'\n");
    converge(&project);
    assert_eq!(config_map(&project, "settings").unwrap()["data"], json!({"level": "high", "theirs": "3"}));
    let web = live_object(&project, "apps/v1", "Deployment", "web").unwrap();
    assert!(web["spec"]["template"]["spec"]["containers"][0]["livenessProbe"].is_null());
}
