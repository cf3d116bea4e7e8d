//! Tests of the parts of a chart that egs must read as Helm does: `.helmignore`, and `kubeVersion` in `Chart.yaml`.

use serde_json::json;

use super::with_namespace;
use crate::support::{Fault, Project};
use crate::truth::{WEB, app, chart, converge, on_each_helm};

on_each_helm!(
    a_version_with_a_vendors_suffix_is_judged_as_the_install_would,
    an_offline_render_uses_a_version_that_the_chart_allows
);

#[test]
fn a_file_that_helm_ignores_is_no_change() {
    let project = with_namespace();
    chart(&project, &[WEB]);
    project.write("chart/.helmignore", "*.bak\nscratch/\n");
    app(&project, "");
    project.egs("plan --out saved").run().assert_success();
    project.write("chart/notes.bak", "a");
    project.egs("apply saved").run().assert_success();
    ["notes.bak", "scratch/a.yaml", "templates/.all.yaml.swp"]
        .iter()
        .for_each(|file| project.write(&format!("chart/{file}"), "b"));
    project.plan().assert_empty();
    project.write("chart/notes.txt", "a");
    assert_eq!(project.plan().actions(), ["update app"]);
}

fn require(project: &Project, constraint: &str) {
    project.write(
        "chart/Chart.yaml",
        &format!("apiVersion: v2\nname: chart\nversion: 1.0.0\nkubeVersion: '{constraint}'"),
    );
}

fn a_version_with_a_vendors_suffix_is_judged_as_the_install_would(mut project: Project) {
    let [hub, _west] = project.behind_proxies();
    let version = json!({"major": "1", "minor": "30+", "gitVersion": "v1.30.4-eks-a737599"}).to_string();
    hub.rule(move |it| it.path.starts_with("/version").then(|| Fault::Respond(200, version.clone())));
    chart(&project, &[WEB]);
    // A value that is known only after apply makes the plan a preview.
    let first = "first: {type: command, run: [echo, a]}";
    super::resources(&project, "", &[first, &crate::truth::app_with("values: {a: '${{ resources.first.stdout }}'}")]);
    for constraint in [">=1.25.0", ">=1.31.0-0", ">=1.25.0-0"] {
        require(&project, constraint);
        let helm = project.program("helm", "install probe ./chart -n $NAME --kube-context hub --dry-run=server").run();
        let plan = project.egs("plan").run().assert_code(helm.code.unwrap());
        assert_eq!(plan.stderr.contains("must end in `-0`"), helm.code != Some(0), "{constraint}: {}", plan.stderr);
    }
    converge(&project);
}

fn an_offline_render_uses_a_version_that_the_chart_allows(project: Project) {
    chart(&project, &[WEB]);
    app(&project, "");
    for constraint in ["<1.30.0-0", ">= 1.20.0 < 1.22.0", ">=1.99.0-0"] {
        require(&project, constraint);
        project.egs("images").run().assert_success().assert_stdout("web");
    }
}
