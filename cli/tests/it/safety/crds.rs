//! Checks that egs does not downgrade or delete CRDs that others have installed.

use serde_json::{Value, json};

use super::{SETTINGS, SPARE, Type, for_each_type, refused, stands};
use crate::support::Project;
use crate::survival::{GADGET_CRD, gadget_yaml, plant};
use crate::truth::converge;
use crate::types::{WIDGET_CRD, with_namespace};

for_each_type!(adoption_does_not_change_a_crd_that_someone_has_installed);

fn older() -> String {
    WIDGET_CRD.replace(", colour: {type: string}", "")
}

fn install_newer(project: &Project) -> Value {
    project.cluster("hub").apply(serde_yaml::from_str(&WIDGET_CRD.replace("$NAME", project.name())).unwrap())
}

fn crd(project: &Project) -> Option<Value> {
    let name = format!("widgets.{}.example.com", project.name());
    project.cluster("hub").get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name)
}

fn is_newer(project: &Project) -> bool {
    crd(project).unwrap()["spec"]["versions"].to_string().contains("colour")
}

#[test]
fn a_crd_of_a_crds_folder_is_left_to_whoever_installed_it() {
    let project = with_namespace();
    install_newer(&project);
    project.write("chart/crds/widgets.yaml", &older());
    Type::Chart.declare(&project, &[SPARE], "");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["create ConfigMap spare"]);
    assert!(plan.change("app")["notes"].to_string().contains("(the field manager `test`)"));
    converge(&project);
    assert!(is_newer(&project));

    Type::Chart.declare(&project, &[SPARE], "take_ownership: true");
    converge(&project);
    assert!(!is_newer(&project));

    // If the other owner installs its CRD again, egs does not treat that as drift and downgrade it.
    Type::Chart.declare(&project, &[SPARE], "");
    install_newer(&project);
    let plan = project.plan();
    assert!(plan.actions().is_empty() && plan.json["warnings"].to_string().contains("left to their owners"));
}

fn adoption_does_not_change_a_crd_that_someone_has_installed(project: Project, of: Type) {
    install_newer(&project);
    of.declare(&project, &[&older()], "");
    refused(&project).assert_stderr("belongs to the field manager `test`, and yours differs");
    of.declare(&project, &[WIDGET_CRD], "");
    assert_eq!(project.plan().change("app")["objects"][0]["action"], json!("adopt"));
}

#[test]
fn a_crd_that_helm_made_outlasts_an_adopted_release_and_is_not_downgraded_by_a_new_one() {
    let project = with_namespace();
    let named = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}}";
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    Type::Chart.declare(&project, &[named], "");
    for release in ["first", "app"] {
        project.cluster("hub").helm(&format!("install {release} ./chart -n $NAME")).run().assert_success();
    }
    let theirs = crd(&project).unwrap();
    converge(&project);
    assert_eq!(project.plan_with("--destroy --sweep").objects("app").len(), 2);
    project.destroy().assert_stdout("may have made for another release");
    assert!(stands(&project, &theirs));

    project.write("chart/crds/widgets.yaml", &older());
    converge(&project);
    assert!(is_newer(&project));
    Type::Manifest.declare(&project, &[&older()], "");
    refused(&project).assert_stderr("lacks some of its versions or fields");
}

#[test]
fn an_object_in_a_namespace_that_stays_keeps_its_crd() {
    let project = Project::on_shared_clusters();
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    Type::Chart.declare(&project, &[SPARE], "");
    project.apply();
    let theirs = plant(&project, &gadget_yaml("name: theirs"));
    plant(&project, SETTINGS);
    project.destroy().assert_stdout("CRDs that others use stay");
    assert!(stands(&project, &theirs));
}
