use serde_json::{Value, json};

use super::{SETTINGS, WIDGET, WIDGET_CRD, app, chart, converge, widget};
use crate::support::Project;
use crate::types::with_namespace;

on_each_helm!(the_crds_folder_is_diffed_and_upgraded);

fn crd(project: &Project, plural: &str) -> Option<Value> {
    let name = format!("{plural}.{}.example.com", project.name());
    project.cluster("hub").get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name)
}

/// P7, P12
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
fn with_create_a_crd_that_exists_is_left_as_it_is() {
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
