//! Renders the modules `gpu_operator`, `prometheus` and `postgres` with the real charts.

use serde_json::{Value, json};

use super::checkout::Checkout;
use crate::support::Project;
use crate::teams::documents;
use crate::types::{decoded, resources};

/// Renders a module with a chart from beside the vendor's checkout, or from within it.
fn render(module: &str, chart: &std::path::Path, inputs: &str) -> Vec<Value> {
    let project = Project::new();
    resources(&project, "", &[&format!("it: {{type: {module}, with: {{chart: {chart:?}, {inputs}}}}}")]);
    project.egs("validate").run().assert_success().assert_never_shows("warning");
    documents(&project.egs("render it/release --reveal").run().assert_success().stdout)
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn gpu_operator_renders_alike_with_nvidias_chart_and_the_vendors_copy() {
    let checkout = Checkout::take();
    let everything = "platform: gke, time_slicing: {replicas: 4}, mig: {profiles: {none: []}}, \
                      upgrade_policy: {max_unavailable: 2, gpu_pod_deletion: {delete_empty_dir: true}}";
    let [old, new] = ["v25.3.4", "v26.7.0"].map(|it| checkout.path.with_file_name(format!("gpu-operator-{it}")));
    for inputs in ["", everything] {
        let [nvidias, vendors] = [&old, &checkout.path.join("charts/gpu-operator")].map(|chart| {
            let text = json!(render("gpu_operator", chart, inputs)).to_string();
            // NVIDIA's release process fills in these versions.
            text.replace("v1.0.0-devel", "v25.3.4").replace("devel-ubi8", "v25.3.4")
        });
        assert!(nvidias == vendors, "with {inputs}");
    }
    for chart in [old, new] {
        let objects = render("gpu_operator", &chart, everything);
        let spec = &find(&objects, "ClusterPolicy", "cluster-policy")["spec"];
        let policy = &spec["driver"]["upgradePolicy"];
        let found = json!([spec["dcgm"]["enabled"], policy["maxUnavailable"], policy["podDeletion"]["deleteEmptyDir"]]);
        assert_eq!(found, json!([true, 2, true]));
        for (part, key) in [("devicePlugin", "any"), ("migManager", "config.yaml")] {
            let config = find(&objects, "ConfigMap", spec[part]["config"]["name"].as_str().unwrap());
            assert_eq!(documents(config["data"][key].as_str().unwrap())[0]["version"], "v1");
        }
    }
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn prometheus_and_postgres_have_the_names_that_their_outputs_give_under_any_release_name() {
    let charts = Checkout::take().path.join("charts");
    let objects = render("prometheus", &charts.join("kube-prometheus-stack"), "release: a-long-name-for-metrics");
    assert_eq!(find(&objects, "Service", "prometheus-kube-prometheus-prometheus")["spec"]["ports"][0]["port"], 9090);
    assert_eq!(find(&objects, "Service", "a-long-name-for-metrics-grafana")["spec"]["ports"][0]["port"], 80);
    assert_eq!(
        decoded(&find(&objects, "Secret", "a-long-name-for-metrics-grafana")["data"]["admin-password"]).len(),
        40
    );
    assert!(json!(objects).to_string().contains("Oxed_c6Wz"));

    let inputs =
        "release: db, database: {user: tally, password: our-own}, image: {registry: a.invalid, repository: b, tag: c}";
    let objects = render("postgres", &charts.join("postgresql"), inputs);
    assert_eq!(find(&objects, "Service", "db")["spec"]["ports"][0]["port"], 5432);
    assert_eq!(decoded(&find(&objects, "Secret", "db")["data"]["password"]), "our-own");
    assert_eq!(
        find(&objects, "StatefulSet", "db")["spec"]["template"]["spec"]["containers"][0]["image"],
        "a.invalid/b:c"
    );
}
