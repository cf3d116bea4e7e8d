//! Checks that egs does not downgrade or delete CRDs that others have installed.

use serde_json::{Value, json};

use super::{SETTINGS, SPARE, Type, failed_plan, for_each_type, still_exists};
use crate::support::Project;
use crate::survival::{GADGET_CRD, create_unmanaged, gadget_yaml};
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

fn adoption_does_not_change_a_crd_that_someone_has_installed(project: Project, resource_type: Type) {
    install_newer(&project);
    resource_type.declare(&project, &[&older()], "");
    failed_plan(&project).assert_stderr("belongs to the field manager `test`, and yours differs");
    resource_type.declare(&project, &[WIDGET_CRD], "");
    assert_eq!(project.plan().change("app")["objects"][0]["action"], json!("adopt"));
}

#[test]
fn a_crd_that_helm_installed_survives_a_destroy_and_is_not_downgraded() {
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
    assert!(still_exists(&project, &theirs));

    project.write("chart/crds/widgets.yaml", &older());
    converge(&project);
    assert!(is_newer(&project));
    Type::Manifest.declare(&project, &[&older()], "");
    failed_plan(&project).assert_stderr("lacks some of its versions or fields");
}

#[test]
fn a_crd_is_kept_while_a_remaining_namespace_has_its_objects() {
    let project = Project::on_shared_clusters();
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    Type::Chart.declare(&project, &[SPARE], "");
    project.apply();
    let theirs = create_unmanaged(&project, &gadget_yaml("name: theirs"));
    create_unmanaged(&project, SETTINGS);
    project.destroy().assert_stdout("CRDs that others use stay");
    assert!(still_exists(&project, &theirs));
}
