//! Tests how the projects, registrations and workers in an `egs-installer-config.yaml` are translated. That file is the
//! config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

use super::*;

/// Top-level keys that turn on the lookup of the agent's and the monitoring endpoints.
const FETCHING: &str = "
enable_autofetch_egsagent_endpoint_and_token: true
global_auto_fetch_endpoint: true
global_prometheus_namespace: mon
global_prometheus_service_name: prom
global_grafana_namespace: mon
global_grafana_service_name: graf
kubeslice_ui_egs: {}";

/// A worker's `inline_values` after the Bash installer has written its looked-up endpoints back into the config.
const REWRITTEN: &str = "    inline_values:
      egs: {prometheusEndpoint: 'http://old', grafanaDashboardBaseUrl: 'http://old/d', other: 1}
      egsAgent: {agentSecret: {endpoint: 'https://old', key: old-token}}
";

#[test]
fn fetched_values_replace_those_that_the_scripts_wrote_into_the_config() {
    let resources = resources(&format!("{FETCHING}{WORKER}{REWRITTEN}    local_grafana_service_name: own"));
    let with = &resources["worker[w]"]["with"];
    assert_eq!(with["values"], json!({"egs": {"other": 1}, "egsAgent": {"agentSecret": {}}}));
    assert_eq!(with["ui"], "${{ resources.ui }}");
    assert_eq!(with["prometheus_url"], resources["registration[w]"]["with"]["telemetry"]["endpoint"]);
    assert_eq!(resources["prometheus[w]"]["with"]["fallback"], "http://prom.mon.svc.cluster.local:9090");
    assert_eq!(resources["grafana[w]"]["with"]["name"], "own");
}

#[test]
fn written_values_are_kept_when_nothing_is_fetched() {
    for top_level in [String::new(), format!("enable_prepare_worker_values_file: false{FETCHING}")] {
        let config = config(&format!("{top_level}{WORKER}{REWRITTEN}"));
        let with = config.get("resources").get("worker[w]").get("with");
        let key = with.get("values").get("egsAgent").get("agentSecret").get("key");
        assert_eq!((key.as_str(), key.has_secret()), (Some("old-token"), true));
        assert!(with.get("ui").is_null() && with.get("prometheus_url").is_null());
    }
}

#[test]
fn without_the_ui_the_agents_endpoint_falls_back_to_what_is_written() {
    let resources = resources(&format!("enable_install_ui: false{FETCHING}{WORKER}{REWRITTEN}"));
    assert_eq!(resources["ui"]["skip"], true);
    assert_eq!(resources["ui-proxy[w]"]["with"]["fallback"], "https://old");
    assert_eq!(resources["worker[w]"]["with"]["ui"], "${{ resources['ui-proxy[w]'] }}");
}

#[test]
fn an_endpoint_override_wins_over_the_inline_one() {
    let inline = "    inline_values: {cluster: {name: w, endpoint: 'https://inline'}, controllerSecret: {token: ''}}\n";
    let with = |more: &str| resources(&format!("{WORKER}{inline}{more}"))["worker[w]"]["with"].clone();
    assert_eq!(
        with("")["values"],
        json!({"cluster": {"name": "w", "endpoint": "https://inline"}, "controllerSecret": {}})
    );
    let overridden = with("    worker_endpoint_override: https://override");
    assert_eq!(
        [&overridden["endpoint"], &overridden["values"]["cluster"]],
        [&json!("https://override"), &json!({"name": "w"})]
    );
    assert!(
        errors(&format!("{WORKER}    inline_values: {{cluster: {{name: other}}}}"))[0]
            .contains("not the worker's name")
    );
}

#[test]
fn a_switch_that_is_off_skips_and_does_not_remove() {
    let text = WORKER.replace("true", "false") + "enable_install_worker: false";
    let resources = resources(&text);
    assert_eq!(keys(&resources), ["project[p]", "registration[w]", "worker[w]"]);
    assert!(resources.as_object().unwrap().values().all(|resource| resource["skip"] == true));
}

#[test]
fn a_worker_without_a_registration_looks_for_one_that_exists() {
    let text = WORKER.replace("cluster_name: w", "cluster_name: other");
    assert_eq!(resources(&text)["registration[w]"]["skip"], true);
    assert!(warnings(&text)[0].contains("must be in the project `p` already"));
    assert!(
        errors(&text.replace("[{name: p, username: admin}]", "[]"))[0].contains("no entry of `cluster_registration`")
    );
}

#[test]
fn gateway_nodes_are_labelled_or_required_only_by_the_precheck() {
    let gateway = |top_level: &str| {
        let worker = resources(&format!("{top_level}{WORKER}"))["worker[w]"].clone();
        json!([worker["with"]["label_gateway_nodes"], worker["needs"]])
    };
    assert_eq!(gateway("kubeslice_precheck: true\nadd_node_label: true"), json!([true, null]));
    assert_eq!(gateway("kubeslice_precheck: true"), json!([false, ["gateway-nodes[w]"]]));
    assert_eq!(gateway("add_node_label: true"), json!([false, null]));
}

#[test]
fn a_worker_is_not_made_to_wait_for_whole_apps() {
    let apps = "
use_local_charts: true
additional_apps:
  - {namespace: mon, release: prom, chart: kube-prometheus-stack}
  - {namespace: mon, release: far, chart: kube-prometheus-stack, kubecontext: far}
  - {namespace: gpu, release: gpu, chart: gpu-operator}";
    let resources = resources(&format!("{apps}{FETCHING}{WORKER}"));
    assert_eq!(resources["worker[w]"]["needs"], Json::Null);
    assert_eq!(resources["prometheus[w]"]["needs"], json!(null));
}

#[test]
fn the_kserve_model_job_namespace_is_a_hook_namespace_of_the_worker() {
    let namespaces = |local_model: &str| {
        let text = format!("{WORKER}    inline_values: {{kserve: {{localmodel: {{{local_model}}}}}}}");
        resources(&text)["worker[w]"]["with"]["hook_namespaces"].clone()
    };
    assert_eq!(namespaces("enabled: true"), json!(["kserve-localmodel-jobs"]));
    assert_eq!(namespaces("enabled: true, jobNamespace: models"), json!(["models"]));
    assert_eq!(namespaces("enabled: false, jobNamespace: models"), Json::Null);
}
