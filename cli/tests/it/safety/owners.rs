//! Tests of objects that belong to Argo CD, Flux, another Helm release or another stack.

use serde_json::json;

use super::{SETTINGS, SPARE, Type, for_each_type, refused, stands};
use crate::support::{HelmMajor, Project};
use crate::survival::{plant, uid};
use crate::truth::converge;
use crate::types::{DEPLOYMENT, WIDGET_CRD, config_map, own, resources, with_namespace};

for_each_type!(
    an_object_of_a_reconciler_is_refused_until_it_is_taken_by_a_setting,
    an_object_that_a_reconciler_has_taken_over_is_not_deleted,
    what_one_stack_forgets_another_adopts,
    a_key_leaves_an_adopted_object,
);

const TRACKED: &str = "annotations: {argocd.argoproj.io/tracking-id: 'apps:/ConfigMap:$NAME/settings'}";

fn an_object_of_a_reconciler_is_refused_until_it_is_taken_by_a_setting(project: Project, of: Type) {
    let owners = [
        ("labels: {kustomize.toolkit.fluxcd.io/name: infra}", "Flux's `infra`"),
        ("labels: {addonmanager.kubernetes.io/mode: Reconcile}", "the cluster's add-on manager"),
        (TRACKED, "the Argo CD application `apps`"),
    ];
    of.declare(&project, &[SETTINGS], "");
    for (marks, owner) in owners {
        plant(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {marks}")));
        refused(&project).assert_stderr(&format!("belongs to {owner}")).assert_stderr("take_ownership: true");
    }
    let theirs = config_map(&project, "settings").unwrap();
    of.declare(&project, &[SETTINGS], "take_ownership: true");
    assert_eq!(
        project.plan().object("app", "ConfigMap settings")["note"],
        "it is taken from the Argo CD application `apps`"
    );
    converge(&project);
    assert!(stands(&project, &theirs));
    project.destroy();
    assert!(config_map(&project, "settings").is_none());
}

fn an_object_that_a_reconciler_has_taken_over_is_not_deleted(project: Project, of: Type) {
    of.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    let theirs = plant(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {TRACKED}")));
    project.destroy().assert_stdout("left to their new owners");
    assert!(stands(&project, &theirs) && config_map(&project, "spare").is_none());
}

#[test]
fn a_module_passes_take_ownership_to_its_resources() {
    let project = with_namespace();
    plant(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {TRACKED}")));
    project.write(
        "module.yaml",
        &format!("resources: {{app: {{type: manifest, namespace: $NAME, objects: [{SETTINGS}]}}}}"),
    );
    resources(&project, "", &["outer: {type: ./module.yaml, take_ownership: true}"]);
    assert_eq!(project.plan().actions(), ["adopt outer/app"]);
}

#[test]
fn neither_a_release_of_flux_nor_a_hooks_namesake_is_taken() {
    let project = with_namespace();
    Type::Chart.declare(&project, &[SETTINGS], "");
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
    let label = json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "app"}}});
    project.cluster("hub").edit("helm-controller", &config_map(&project, "settings").unwrap(), label);
    refused(&project).assert_stderr("belongs to Flux's `app`");

    let hook = SETTINGS.replace("name: settings", "name: settings, annotations: {helm.sh/hook: pre-install}");
    Type::Chart.declare(&project, &[&hook], "release: other");
    refused(&project).assert_stderr("belongs to Flux's `app`");
}

#[test]
fn a_manifest_adopts_what_a_release_has_left_behind() {
    let project = with_namespace();
    let marks = "annotations: {meta.helm.sh/release-name: gone, meta.helm.sh/release-namespace: $NAME}";
    plant(&project, &SETTINGS.replace("name: settings", &format!("name: settings, {marks}")));
    Type::Manifest.declare(&project, &[SETTINGS], "");
    converge(&project);
    assert!(config_map(&project, "settings").unwrap()["metadata"]["annotations"].is_null());
}

fn what_one_stack_forgets_another_adopts(project: Project, of: Type) {
    let labelled = SETTINGS.replace("settings", "settings, labels: {addonmanager.kubernetes.io/mode: EnsureExists}");
    of.declare(&project, &[&labelled], "");
    project.apply();
    let before = config_map(&project, "settings").unwrap();
    let other = project.checkout_elsewhere();
    other.write("egs.yaml", &project.read("egs.yaml").replacen(project.name(), "$NAME-next", 1));
    refused(&other).assert_stderr(&format!("the stack `{}`", project.name()));
    project.egs("state rm app").run().assert_success();
    assert_eq!(other.plan().actions(), ["adopt app"]);
    converge(&other);
    assert_eq!(uid(&config_map(&project, "settings").unwrap()), uid(&before));

    // A stack whose object was taken with `take_ownership` must not delete it later.
    of.declare(&project, &[&labelled], "take_ownership: true");
    converge(&project);
    other.destroy();
    assert!(stands(&project, &before));
}

#[test]
fn the_last_key_leaves_a_map_of_a_custom_resource() {
    let project = with_namespace();
    let widget =
        |spec| format!("{{apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {{name: w}}, spec: {spec}}}");
    Type::Manifest.declare(&project, &[WIDGET_CRD, &widget("{colour: ''}")], "");
    project.apply();
    Type::Manifest.declare(&project, &[WIDGET_CRD, &widget("{}")], "");
    converge(&project);
    assert_eq!(crate::truth::widget(&project)["spec"], json!({}));
}

fn a_key_leaves_an_adopted_object(project: Project, of: Type) {
    project.use_helm(HelmMajor::Four);
    let probed = DEPLOYMENT.replace("IMAGE", "web, livenessProbe: {httpGet: {port: 80}}");
    let both = SETTINGS.replace("level: high", "level: high, dropped: '2'");
    plant(&project, &probed);
    plant(&project, &SPARE.replace("spare", "settings"));
    let data = json!({"data": {"level": "high", "dropped": "2", "theirs": "3"}});
    project.cluster("hub").edit("kubectl-client-side-apply", &config_map(&project, "settings").unwrap(), data);
    of.declare(&project, &[&both, &probed], "");
    converge(&project);

    of.declare(&project, &[SETTINGS, &DEPLOYMENT.replace("IMAGE", "web")], "");
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.dropped\n- '2'\n");
    converge(&project);
    assert_eq!(config_map(&project, "settings").unwrap()["data"], json!({"level": "high", "theirs": "3"}));
    let web = own(&project, "apps/v1", "Deployment", "web").unwrap();
    assert!(web["spec"]["template"]["spec"]["containers"][0]["livenessProbe"].is_null());
}
