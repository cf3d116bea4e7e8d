//! Tests of egs's optimisations, by counts of requests and by order of events. The benchmark measures times.

mod early_hooks;
mod removals;
mod renders;
mod timings;

use std::sync::{Arc, Mutex};

use crate::support::{Project, Proxy};
use crate::truth::{app, chart, converge, on_each_helm};
use crate::types::{WIDGET_CRD, decoded, live_object, resources};

on_each_helm!(
    rendering_runs_discovery_a_few_times_and_fetches_no_openapi_schema,
    generated_keys_have_the_type_that_the_chart_asks_for
);

/// Starts to record the path of each GET request through the proxy.
fn log_reads(proxy: &Proxy) -> Arc<Mutex<Vec<String>>> {
    let log = Arc::<Mutex<Vec<String>>>::default();
    let reads = log.clone();
    proxy.rule(move |seen| {
        reads.lock().unwrap().extend((seen.method == "GET").then(|| seen.path.to_owned()));
        None
    });
    log
}

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{k: v}}}}")
}

#[test]
fn resources_share_their_reads_and_drift_is_still_found() {
    let mut project = crate::types::with_namespace();
    let [hub, _west] = project.behind_proxies();
    let manifest = |name| format!("{name}: {{type: manifest, namespace: $NAME, objects: [{}]}}", config_map(name));
    let lines = ["a", "b", "c", "d", "e"].map(manifest);
    resources(&project, "", &lines.each_ref().map(String::as_str));
    project.apply();

    let log = log_reads(&hub);
    project.plan().assert_empty();
    let mut reads = log.lock().unwrap().clone();
    let of_config_maps = Vec::from_iter(reads.iter().filter(|path| path.contains("/configmaps")));
    assert_eq!(of_config_maps, [&format!("/api/v1/namespaces/{}/configmaps", project.name())]);
    reads.sort();
    assert!(reads.windows(2).all(|pair| pair[0] != pair[1]), "{reads:#?}");

    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "c");
    assert_eq!(project.plan().actions(), ["update c"]);
    converge(&project);
}

#[test]
fn many_crds_are_read_with_one_list() {
    let mut project = crate::types::with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[&config_map("plain")]);
    for letter in 'a'..='h' {
        let crd =
            WIDGET_CRD.replace("widget", &format!("widget{letter}")).replace("Widget", &format!("Widget{letter}"));
        project.write(&format!("chart/crds/{letter}.yaml"), &crd);
    }
    app(&project, "");

    let log = log_reads(&hub);
    converge(&project);
    let reads = log.lock().unwrap().clone();
    assert!(reads.iter().any(|path| path.ends_with("/customresourcedefinitions")), "{reads:#?}");
    assert!(!reads.iter().any(|path| path.contains("/customresourcedefinitions/")), "{reads:#?}");
    project.destroy();
}

#[test]
fn the_open_file_limit_is_raised_to_the_hard_limit() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["limit: {type: command, run: [/bin/sh, -c, 'ulimit -Sn >limit']}"]);
    let script = "ulimit -Sn 64; ulimit -Hn 900; exec \"$0\" apply --auto-approve";
    let arguments = shell_words::join(["-c", script, env!("CARGO_BIN_EXE_egs")]);
    project.program("/bin/sh", &arguments).run().assert_success();
    assert_eq!(project.read("limit"), "900\n");
}

fn rendering_runs_discovery_a_few_times_and_fetches_no_openapi_schema(mut project: Project) {
    const OBJECTS: usize = 60;
    let [hub, _west] = project.behind_proxies();
    let hook = |name| config_map(&format!("{name}, annotations: {{helm.sh/hook: pre-install}}"));
    let asks = config_map("asks").replace("k: v", "k: '{{ .Capabilities.APIVersions.Has \"batch/v1/Job\" }}'");
    let objects = (0..OBJECTS).map(|number| config_map(&format!("map-{number}")));
    let templates = Vec::from_iter(objects.chain([hook("first"), hook("second"), asks]));
    chart(&project, &Vec::from_iter(templates.iter().map(String::as_str)));
    app(&project, "");

    let log = log_reads(&hub);
    project.apply();
    let count = |start: &str| log.lock().unwrap().iter().filter(|path| path.starts_with(start)).count();
    assert!((1..OBJECTS / 2).contains(&count("/apis?")), "{:#?}", log.lock().unwrap());
    assert_eq!(count("/openapi/"), 0);
    assert_eq!(
        live_object(&project, "v1", "ConfigMap", "asks").unwrap()["data"]["k"],
        "true",
        "templates see every group"
    );
}

const CERTIFICATE: &str = r#"
{{- $ca := genCA "ca" 1 }}
{{- $pair := genSignedCert (required "give a host" .Values.host) nil nil 1 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {key: {{ $pair.Key | b64enc }}}"#;

fn generated_keys_have_the_type_that_the_chart_asks_for(project: Project) {
    chart(&project, &[CERTIFICATE]);
    app(&project, "");
    project.egs("plan").run().assert_failure().assert_stderr("all.yaml:3:28").assert_stderr("give a host");

    app(&project, "values: {host: a}");
    converge(&project);
    assert!(
        decoded(&live_object(&project, "v1", "Secret", "tls").unwrap()["data"]["key"])
            .contains("BEGIN RSA PRIVATE KEY")
    );
    app(&project, "values: {host: b}");
    assert_eq!(project.plan().effects("app"), ["rotation Secret tls"]);
}
