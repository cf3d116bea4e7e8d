//! Tests of the commands that replace the vendor's helper scripts, on the vendor's charts and files. The vendor is
//! Avesha, and EGS is its GPU platform.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;

use super::checkout::{CONFIG, Checkout};
use super::{destroy, install, release_counts};
use crate::installer::platform::{EgsCluster, assert_hidden};
use crate::support::{Project, files};

/// Returns the fenced blocks of the guide.
fn steps() -> Vec<&'static str> {
    let guide = include_str!("../../../../docs/guides/from-scripts.md");
    guide.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1).collect()
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_manual_leads_from_the_sample_to_a_fleet_an_upgrade_a_comment_and_a_destroy() {
    let checkout = Checkout::take();
    let mut project = checkout.copy_into(Project::with_own_sandbox());
    project.put_on_path(Path::new(env!("CARGO_BIN_EXE_egs")));
    for variable in ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"] {
        project.set_env(variable, "test");
    }
    project.git("init --quiet");
    project.commit();
    let run = |block: &str| {
        let line = |line: &str| {
            project.program("bash", &format!("-c {}", shell_words::quote(line))).run().assert_success().stdout
        };
        String::from_iter(block.lines().map(line))
    };
    let [convert, clusters, resources, install, upgrade, rest] = steps()[..] else {
        panic!("the guide has other steps")
    };

    let text = project.read(CONFIG);
    let (before, after) = text.split_once("appname: nvidia-driver-installer").unwrap();
    let after = after.replacen("skip_installation: false", "skip_installation: true", 1);
    project.write(CONFIG, &format!("{before}appname: nvidia-driver-installer{after}"));
    run(convert);
    project.replace("egs.yaml", "\nclusters:\n", &format!("\n{clusters}"));
    project.replace("egs.yaml", "\nresources:\n", &format!("\n{resources}"));
    let status = run(install);
    assert!(status.contains("it has no licence") && status.contains("is not healthy: 1 of"), "{status}");
    assert_eq!(release_counts(&project, ["global", "east", "west"]), [7, 3, 3]);
    project.replace("egs.yaml", resources, &format!("{resources}{upgrade}"));
    let shown = run(rest);
    assert!(shown.contains(": 2 updated.") && shown.contains("Destroy complete"), "{shown}");
    assert!(project.read("comment.md").contains("worker-operator-ent-egs:1.17.3"));
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn what_init_writes_installs_the_vendors_charts() {
    let checkout = Checkout::take();
    let project = checkout.copy_into(Project::with_own_sandbox());
    fs::remove_file(project.path(CONFIG)).unwrap();
    project.egs("init --hub hub --workers west --set charts=./charts").run().assert_success();
    project.egs("validate").run().assert_success().assert_never_shows("warning");
    project.apply();
    project.plan().assert_empty();
    assert_eq!(release_counts(&project, ["hub", "west"]), [4, 4]);
    let password = |namespace, name, key: &str| {
        project.cluster("hub").get("v1", "Secret", Some(namespace), name).unwrap()["data"][key].take()
    };
    let generated = password("kt-postgresql", "kt-postgresql", "postgres-password");
    assert_eq!(password("kubeslice-controller", "kubetally-db-credentials", "postgresPassword"), generated);
    assert!(!project.stored_text().contains(&crate::types::decoded(&generated)));
    project.destroy();
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_sample_installs_from_a_mirror_with_its_other_files_and_converts_to_an_empty_plan() {
    let checkout = Checkout::take();
    let project = checkout.project(Some(&|config| {
        config["mirror"] = json!("mirror.invalid/egs");
        config["namespaces_file"] = json!(checkout.path.join("namespace-input.yaml"));
    }));
    let listed = project.egs("images --push mirror.invalid/egs --dry-run").run().assert_success().stdout;
    for image in [
        "alpine-k8s:1.22.9",
        "gateway-certs-generator",
        "cmd-nsc-init",
        "dcgm-exporter",
        "prometheus-config-reloader",
        "kserve-agent",
    ] {
        assert!(listed.contains(image), "{image} is not in {listed}");
    }
    install(&project);
    let (hub, copies) = (
        EgsCluster::of(&project, "hub"),
        BTreeSet::from_iter(listed.lines().filter_map(|line| line.rsplit(' ').next())),
    );
    let pods = hub.list("v1", "Pod", None);
    let containers =
        pods.iter().flat_map(|pod| ["containers", "initContainers"].map(|key| pod["spec"][key].as_array())).flatten();
    containers.flatten().for_each(|it| assert!(copies.contains(it["image"].as_str().unwrap()), "{}", it["image"]));
    let stored = |release: &serde_json::Value| {
        let get = |part| format!("get {part} {} --namespace {}", release["name"], release["namespace"]);
        ["manifest", "hooks"].map(|part| project.cluster("hub").helm(&get(part)).run().assert_success().stdout).concat()
    };
    let text = String::from_iter(hub.release_list().iter().map(stored));
    let hosts = ["harbor.", "nvcr.io/", "quay.io/", "registry.k8s.io/"];
    // A record of the setting; a Python class, before which the chart puts its registry; what the idle Kata manager would fetch.
    let never_pulled = ["-registry: ", "{{.Labels.modelClass}}", "/kata-gpu-artifacts:"];
    let strays = text.lines().filter(|line| {
        let has_any = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
        has_any(&hosts) && !has_any(&never_pulled) && !line.trim_start().starts_with('#')
    });
    let strays = Vec::from_iter(strays);
    assert_eq!(
        hub.get("v1", "Namespace", None, "kubeslice-avesha").unwrap()["metadata"]["labels"]["application"],
        "egs"
    );

    let status = project.egs("status").run().assert_stdout("UI: https://");
    status.assert_stdout("it has no licence").assert_stdout("is not healthy: 1 of");
    project.egs("troubleshoot --skip-logs").run().assert_success();
    project.program("tar", "-xzf egs-troubleshoot.tar.gz").run().assert_success();
    let archived = files(&project.path("egs-troubleshoot"))
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect::<String>();
    assert_hidden(&hub.tokens("avesha"), &archived);

    project.egs("convert").run().assert_success();
    project.egs("plan --detailed-exitcode").run().assert_success();
    let prices = checkout.path.join("custom-pricing-data.yaml");
    project.write("prices.yaml", &json!({"version": 1, "name": "prices", "clusters": {"hub": {}}, "resources": {"prices": {"type": "pricing", "with": {"file": prices}}}}).to_string());
    project.egs("validate -f prices.yaml").run().assert_success();
    destroy(&project, &["hub"]);
    assert_eq!(strays, [""; 0]);
}
