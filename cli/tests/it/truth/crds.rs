//! Checks that plans show changes to the CRDs in a chart's `crds/` folder, and that applies upgrade them.

use serde_json::{Value, json};

use super::{SETTINGS, WIDGET, WIDGET_CRD, app, chart, converge, widget};
use crate::support::Project;
use crate::types::with_namespace;

on_each_helm!(
    the_crds_folder_is_diffed_and_upgraded,
    an_object_moves_to_a_new_version,
    a_crd_that_was_saved_from_helm_template_is_created
);

fn crd(project: &Project, plural: &str) -> Option<Value> {
    let name = format!("{plural}.{}.example.com", project.name());
    project.cluster("hub").get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name)
}

fn a_crd_that_was_saved_from_helm_template_is_created(project: Project) {
    chart(&project, &[WIDGET]);
    project.write("chart/crds/widgets.yaml", &format!("---\n# Source: other/templates/crd.yaml{WIDGET_CRD}"));
    app(&project, "");
    converge(&project);
    assert!(crd(&project, "widgets").is_some() && widget(&project)["spec"]["size"] == 1);
}

fn the_crds_folder_is_diffed_and_upgraded(project: Project) {
    let named = |plural: &str| format!("CustomResourceDefinition {plural}.{}.example.com", project.name());
    chart(&project, &[WIDGET]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "");
    converge(&project);
    app(&project, "values: {size: 15}");
    project.egs("plan").run().assert_failure().assert_stderr("spec.size");

    project.write("chart/crds/widgets.yaml", &WIDGET_CRD.replace("maximum: 10", "maximum: 20"));
    project.write("chart/crds/gadgets.yaml", &WIDGET_CRD.replace("idget", "adget").replace("wad", "gad"));
    let plan = project.plan();
    let expected = [format!("create {}", named("gadgets")), format!("update {}", named("widgets"))];
    assert_eq!(plan.objects("app"), [&expected[0], &expected[1], "update Widget w"]);
    let path = "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.size.maximum";
    assert_eq!(plan.diff("app", &named("widgets")), format!("{path}\n- 10\n+ 20\n"));
    converge(&project);
    assert!(crd(&project, "gadgets").is_some() && widget(&project)["spec"]["size"] == 15);

    let mut versions = crd(&project, "widgets").unwrap()["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"]["maximum"] = json!(30);
    project.cluster("hub").edit("someone", &crd(&project, "widgets").unwrap(), json!({"spec": {"versions": versions}}));
    assert_eq!(project.plan().diff("app", &named("widgets")), format!("{path}\n- 30\n+ 20\n"));
    converge(&project);

    chart(&project, &[SETTINGS]);
    project.write("chart/crds/widgets.yaml", &WIDGET_CRD.replace("name: v1", "name: v2"));
    let refused = project.egs("apply --auto-approve --allow-data-loss").run().assert_failure();
    refused.assert_stderr("would drop the version v1, which is still stored");
    assert_eq!(widget(&project)["spec"]["size"], 15);
}

#[test]
fn crds_create_leaves_an_existing_crd_unchanged() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "crds: create");
    project.apply();
    project.write("chart/crds/widgets.yaml", &WIDGET_CRD.replace("maximum: 10", "maximum: 20"));
    assert!(project.plan().objects("app").is_empty());
    converge(&project);
    assert_eq!(crd(&project, "widgets").unwrap()["metadata"]["generation"], 1);

    app(&project, "");
    assert_eq!(project.plan().objects("app").len(), 1);
    converge(&project);
    assert_eq!(crd(&project, "widgets").unwrap()["metadata"]["generation"], 2);
}

fn an_object_moves_to_a_new_version(project: Project) {
    chart(&project, &[WIDGET]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "");
    project.apply();
    let second = WIDGET_CRD
        .split_once("  versions:\n")
        .unwrap()
        .1
        .replace("v1", "v2")
        .replace("storage: true", "storage: false");
    chart(&project, &[&WIDGET.replace("/v1", "/v2")]);
    app(&project, "values: {size: 2}");
    project.write("chart/crds/widgets.yaml", &(WIDGET_CRD.replace("served: true", "served: false") + &second));
    project.egs("plan").run().assert_failure().assert_stderr("the CRD would stop serving");

    project.write("chart/crds/widgets.yaml", &(WIDGET_CRD.replace(", colour: {type: string}", "") + &second));
    let plan = project.plan();
    assert!(plan.diff("app", "Widget w").ends_with("spec.size\n- 1\n+ 2\n"));
    assert!(plan.json["warnings"].to_string().contains("drops spec.colour, so its objects lose"), "{:#}", plan.json);
    project.write("chart/crds/widgets.yaml", &(WIDGET_CRD.to_owned() + &second));
    converge(&project);
    assert_eq!(widget(&project)["spec"]["size"], 2);
}
