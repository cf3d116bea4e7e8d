//! The EGS vendor's sample config, and its seven Helm releases in the form that the other tools need. The vendor is
//! Avesha, and EGS is its GPU platform.

use serde_json::{Value, json};

use crate::results::Change;
use crate::workspace::{KUBECONFIG, Workspace};
use crate::{Bench, Result, meter};

pub const CONFIG: &str = "egs-installer-config.yaml";
pub const SCRIPTS: [&str; 2] = ["egs-install-prerequisites.sh", "egs-installer.sh"];
pub const HUB: &str = "hub";
const FOR_EACH_WORKER: [&str; 2] = ["prometheus", "envoy-gateway"];

/// A Helm release of the sample config.
pub struct Release {
    pub cluster: String,
    pub name: String,
    pub namespace: String,
    pub chart: String,
    pub waits: bool,
    /// The values that egs passed to Helm, including the tokens and addresses that it looked up.
    pub values: Value,
    /// The releases that must be installed first, because they provide CRDs or those tokens and addresses.
    pub needs: &'static [&'static str],
}

/// Creates a workspace with the sample config, and starts the hub and a cluster for each of `workers`.
pub fn workspace<'a>(bench: &'a Bench, workers: &[&str]) -> Result<Workspace<'a>> {
    let mut workspace = Workspace::new(bench)?;
    workspace.copy_from_upstream(&[&["charts", CONFIG], &SCRIPTS[..]].concat())?;
    let mut config = workspace.read(CONFIG)?;
    (config["global_kubeconfig"], config["global_kubecontext"]) = (KUBECONFIG.into(), HUB.into());
    let is_remote = |entry: &Value| entry["manifest"].as_str().is_some_and(|url| url.starts_with("http"));
    list(&mut config, "manifests")?.retain(|entry| !is_remote(entry));
    for cluster in workers {
        let cluster_access = json!({"use_global_kubeconfig": false, "kubeconfig": KUBECONFIG, "kubecontext": cluster});
        copy(&mut config, "kubeslice_worker_egs", "worker-1", &cluster_access)?["name"] = json!(cluster);
        copy(&mut config, "cluster_registration", "worker-1", &json!({"cluster_name": cluster}))?;
        for app in FOR_EACH_WORKER {
            copy(&mut config, "additional_apps", app, &cluster_access)?;
        }
    }
    std::fs::write(workspace.path(CONFIG), serde_yaml::to_string(&config)?)?;
    workspace.start().map(|()| workspace)
}

fn list<'a>(config: &'a mut Value, key: &str) -> Result<&'a mut Vec<Value>> {
    Ok(config[key].as_array_mut().ok_or(format!("the sample has no list `{key}`"))?)
}

fn copy<'a>(config: &'a mut Value, key: &str, name: &str, changes: &Value) -> Result<&'a mut Value> {
    let entries = list(config, key)?;
    let original = entries.iter().find(|entry| entry["name"] == name || entry["cluster_name"] == name);
    let mut entry = original.ok_or(format!("the sample has no `{name}` in `{key}`"))?.clone();
    changes.as_object().into_iter().flatten().for_each(|(key, value)| entry[key] = value.clone());
    Ok(entries.push_mut(entry))
}

/// Reads the releases from a workspace in which egs has installed the sample.
pub fn releases(workspace: &Workspace) -> Result<Vec<Release>> {
    let mut config = workspace.read(CONFIG)?;
    let mut entries = vec![config["kubeslice_controller_egs"].take(), config["kubeslice_ui_egs"].take()];
    for key in ["kubeslice_worker_egs", "additional_apps"] {
        entries.append(list(&mut config, key)?);
    }
    let release = |entry: &Value| {
        let [name, namespace, chart, flags] = ["release", "namespace", "chart", "helm_flags"]
            .map(|key| entry[key].as_str().unwrap_or_default().to_owned());
        let values = helm(workspace, HUB, &format!("get values {name} --namespace {namespace} --output json"))?;
        let needs: &[&str] = match &*name {
            "egs-controller" => &["prometheus"],
            "egs-worker" => &["egs-controller", "egs-ui", "prometheus", "eg"],
            _ => &[],
        };
        Ok(Release {
            cluster: HUB.to_owned(),
            name,
            namespace,
            chart: format!("./charts/{chart}"),
            waits: flags.contains("--wait"),
            values,
            needs,
        })
    };
    entries.iter().map(release).collect()
}

pub fn helm(workspace: &Workspace, context: &str, arguments: &str) -> Result<Value> {
    let (_, json) = meter::run(workspace.command("helm", arguments).args(["--kube-context", context]))?;
    Ok(serde_json::from_str(&json)?)
}

/// Checks that a cluster has exactly `expected` releases, all deployed. A time counts only if the tool did its work.
pub fn check_releases(workspace: &Workspace, context: &str, expected: usize) -> Result {
    let listed = helm(workspace, context, "list --all --all-namespaces --output json")?;
    let statuses = Vec::from_iter(listed.as_array().into_iter().flatten().map(|release| &release["status"]));
    if statuses.len() != expected || statuses.iter().any(|status| *status != "deployed") {
        return Err(format!("{context} should have {expected} deployed releases, and has {listed}").into());
    }
    Ok(())
}

pub fn check_installed(workspace: &Workspace, workers: &[&str]) -> Result {
    check_releases(workspace, HUB, 7)?;
    workers.iter().try_for_each(|worker| check_releases(workspace, worker, 1 + FOR_EACH_WORKER.len()))
}

/// Checks that exactly `expected` Deployments on the hub have the image tag that a [`Change`] sets.
pub fn check_upgraded(workspace: &Workspace, expected: usize) -> Result {
    let listing = format!("--context {HUB} get deployments --all-namespaces --output wide");
    let (_, deployments) = meter::run(&mut workspace.command("kubectl", &listing))?;
    match deployments.lines().filter(|line| line.contains(":edited")).count() {
        found if found == expected => Ok(()),
        found => Err(format!("{found} Deployments have the new image, not {expected}").into()),
    }
}

impl Change {
    pub fn release(self) -> &'static str {
        match self {
            Change::Controller => "egs-controller",
            Change::Worker => "egs-worker",
        }
    }

    /// Changes an image tag, which updates exactly one Deployment.
    pub fn edit_values(self, values: &mut Value) {
        self.set_tag(values, "edited");
    }

    pub fn set_tag(self, values: &mut Value, tag: &str) {
        match self {
            Change::Controller => values["kubeslice"]["controller"]["tag"] = tag.into(),
            Change::Worker => values["operator"]["tag"] = tag.into(),
        }
    }

    pub fn edit_config(self, config: &mut Value) {
        let entry = match self {
            Change::Controller => &mut config["kubeslice_controller_egs"],
            Change::Worker => &mut config["kubeslice_worker_egs"][0],
        };
        self.edit_values(&mut entry["inline_values"]);
    }
}
