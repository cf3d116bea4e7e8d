//! Tests on the EGS vendor's real config and charts. They run only with `--ignored`, and with `EGS_UPSTREAM` set to a
//! checkout of `kubeslice-ent/egs-installation`. The comparisons with the vendor's scripts also need bash, helm,
//! kubectl, jq and the Go yq on `PATH`. The vendor is Avesha, and EGS is its GPU platform.

mod checkout;
mod comments;
mod gpu_tables;
mod helmfile;
mod plans;
mod platforms;
mod prerequisites;
mod snapshot;
mod sources;
mod toolbox;

use serde_json::{Value, json};

use crate::installer::platform::{self, EgsCluster};
use crate::support::Project;
use checkout::{CONFIG, Checkout};
use snapshot::Snapshot;

const FLEET: [&str; 3] = ["hub", "east", "west"];
const REGISTRY_PASSWORD: &str = "a-registry-password";

fn with_credentials(config: &mut Value) {
    config["global_image_pull_secret"]["username"] = json!("robot");
    config["global_image_pull_secret"]["password"] = json!(REGISTRY_PASSWORD);
}

/// Adds a worker on each of `clusters`, with the Prometheus and Envoy Gateway that it needs.
fn with_workers_on(config: &mut Value, clusters: &[&str]) {
    for cluster in clusters {
        let mut copy = |list: &str, name: &str, changes: Value| {
            let entries = config[list].as_array_mut().unwrap();
            let mut entry =
                entries.iter().find(|entry| entry["name"] == name || entry["cluster_name"] == name).unwrap().clone();
            entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            entries.push(entry);
        };
        let cluster_access =
            json!({"use_global_kubeconfig": false, "kubeconfig": "kubeconfig", "kubecontext": cluster});
        let mut worker = cluster_access.clone();
        worker["name"] = json!(cluster);
        copy("kubeslice_worker_egs", "worker-1", worker);
        copy("cluster_registration", "worker-1", json!({"cluster_name": cluster}));
        copy("additional_apps", "prometheus", cluster_access.clone());
        copy("additional_apps", "envoy-gateway", cluster_access);
    }
}

/// Applies with the config's own kubeconfig. Asserts that the next plan is empty, that no secret leaks, and that the
/// config is unchanged.
fn install(project: &Project) {
    let written = project.read(CONFIG);
    let applied = project.egs("apply --auto-approve").run().assert_success();
    project.egs("plan --detailed-exitcode").run().assert_success();
    let mut secrets = EgsCluster::of(project, "hub").tokens("avesha");
    secrets.extend([REGISTRY_PASSWORD.to_owned()]);
    platform::assert_hidden(&secrets, &(applied.stdout + &applied.stderr + &project.stored_text()));
    assert_eq!(project.read(CONFIG), written);
}

fn destroy(project: &Project, clusters: &[&str]) {
    project.egs("destroy --auto-approve").run().assert_success();
    for cluster in clusters {
        let egs_cluster = EgsCluster::of(project, cluster);
        assert_eq!(egs_cluster.releases(), json!({}), "on {cluster}");
        let names =
            |objects: Vec<Value>| Vec::from_iter(objects.iter().map(|object| object["metadata"]["name"].to_string()));
        let mut terminating = egs_cluster.list("v1", "Namespace", None);
        terminating.retain(|namespace| namespace["status"]["phase"] != "Active");
        let webhooks = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
        let webhooks = webhooks.map(|kind| egs_cluster.list("admissionregistration.k8s.io/v1", kind, None)).concat();
        assert_eq!((names(webhooks), names(terminating)), (vec![], vec![]), "on {cluster}");
    }
}

fn release_counts<const N: usize>(project: &Project, clusters: [&str; N]) -> [usize; N] {
    clusters.map(|cluster| EgsCluster::of(project, cluster).releases().as_object().unwrap().len())
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_shipped_configs_are_valid_with_one_warning() {
    let checkout = Checkout::take();
    let project = checkout.copy_into(Project::new());
    for file in [CONFIG, "egs-only-config.yaml"] {
        let outcome =
            project.egs(&format!("validate -f {file}")).run().assert_success().assert_never_shows("unknown key");
        assert_eq!(outcome.stderr.matches("no effect").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_sample_installs_with_registry_credentials() {
    let checkout = Checkout::take();
    let project = checkout.project(Some(&with_credentials));
    install(&project);
    assert_eq!(release_counts(&project, ["hub"]), [7]);
    assert!(
        EgsCluster::of(&project, "hub").get("v1", "Secret", Some("spire"), "kubeslice-image-pull-secret").is_some()
    );
    destroy(&project, &["hub"]);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_sample_installs_with_workers_on_two_more_clusters() {
    let checkout = Checkout::take();
    let project = checkout.project(Some(&|config| with_workers_on(config, &FLEET[1..])));
    install(&project);
    assert_eq!(release_counts(&project, FLEET), [7, 3, 3]);
    destroy(&project, &FLEET);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_sample_install_matches_the_vendor_scripts() {
    let checkout = Checkout::take();
    let (by_scripts, rewritten) = {
        let project = checkout.project(None);
        checkout::run_scripts(&project);
        (Snapshot::of(&project, &["hub"]), project.read(CONFIG))
    };
    let project = checkout.project(None);
    install(&project);
    assert_eq!(release_counts(&project, ["hub"]), [7]);
    Snapshot::of(&project, &["hub"]).assert_same_as(&by_scripts);

    // The scripts wrote the first sandbox's token and addresses into their config.
    assert_ne!(rewritten, project.read(CONFIG));
    project.write(CONFIG, &rewritten);
    project.egs("plan --detailed-exitcode").run().assert_success();
    destroy(&project, &["hub"]);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn an_install_with_credentials_a_values_file_and_two_clusters_matches_the_vendor_scripts() {
    let checkout = Checkout::take();
    let clusters = &FLEET[..2];
    let prepared = || {
        let project = checkout.project(Some(&|config| {
            with_credentials(config);
            with_workers_on(config, &clusters[1..]);
            config["kubeslice_ui_egs"]["values_file"] = json!("ui.yaml");
            config["kubeslice_ui_egs"]["imagePullSecrets"] = json!({"email": "ui@example.invalid"});
            config["kubeslice_worker_egs"][1]["worker_endpoint_override"] = json!("https://east.invalid:6443");
        }));
        project.write("ui.yaml", "global: {imageRegistry: mirror.invalid}\n");
        project
    };
    let by_scripts = {
        let project = prepared();
        // The scripts cannot install a worker with credentials until these exist.
        for (cluster, name) in
            clusters.iter().flat_map(|cluster| [(cluster, "spire"), (cluster, "kubeslice-nsm-webhook-system")])
        {
            project
                .cluster(cluster)
                .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        }
        checkout::run_scripts(&project);
        Snapshot::of(&project, clusters)
    };
    let project = prepared();
    install(&project);
    Snapshot::of(&project, clusters).assert_same_as(&by_scripts);
}

/// Returns what an upgrade or a restart would change: each release's revision, each workload's generation, and each
/// pod.
fn restart_indicators(hub: &EgsCluster) -> Value {
    let kinds = [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("v1", "Pod")];
    let objects = kinds.into_iter().flat_map(|(api_version, kind)| hub.list(api_version, kind, None));
    let signs = objects.map(|object| json!(["name", "uid", "generation"].map(|key| &object["metadata"][key])));
    json!([hub.releases(), Vec::from_iter(signs)])
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn an_install_by_the_vendor_scripts_is_adopted_unchanged_and_then_destroyed() {
    let checkout = Checkout::take();
    let project = checkout.project(None);
    checkout::run_scripts(&project);
    let hub = EgsCluster::of(&project, "hub");
    let before = restart_indicators(&hub);
    assert_eq!(release_counts(&project, ["hub"]), [7]);

    let plan = project.egs("plan --format json").run().assert_success().json();
    let charts = plan["changes"].as_array().unwrap().iter().filter(|change| change["type"] == "chart");
    let verdicts =
        Vec::from_iter(charts.map(|change| json!([change["action"], change["deferred"], change["effects"]])));
    assert_eq!(verdicts, vec![json!(["adopt", false, []]); 7], "{plan:#}");
    install(&project);
    assert_eq!(restart_indicators(&hub), before);

    let slice = json!({"name": "red", "namespace": "kubeslice-avesha"});
    let spec = json!({"sliceSubnet": "10.1.0.0/16", "maxClusters": 16, "namespaceIsolationProfile": {"applicationNamespaces": [{"namespace": "a"}]}});
    project
        .cluster("hub")
        .apply(json!({"apiVersion": platform::API, "kind": "SliceConfig", "metadata": slice, "spec": spec}));
    project.egs("plan --destroy -v").run().assert_success().assert_stdout("SliceConfig kubeslice-avesha/red");
    destroy(&project, &["hub"]);
}
