//! Measures OpenTofu and its Helm provider on the releases of the EGS vendor's sample config. The vendor is Avesha, and
//! EGS is its GPU platform.

use std::fs;

use serde_json::{Map, Value, json};

use crate::results::{Results, Tool, Work};
use crate::sample::{self, HUB, Release};
use crate::workspace::{KUBECONFIG, Workspace};
use crate::{Bench, Result, meter};

pub fn measure(bench: &Bench, releases: &[Release], results: &mut Results) -> Result {
    let workspace = sample::workspace(bench, &[])?;
    write(&workspace, releases)?;
    meter::run(workspace.command("tofu", "init -input=false -plugin-dir").arg(bench.tools.join("plugins")))?;
    let tofu = |arguments: &str| workspace.time(workspace.command("tofu", arguments).arg("-input=false"));
    let install = tofu("apply -auto-approve")?;
    sample::check_installed(&workspace, &[])?;
    results.add(Work::Install, Tool::OpenTofu, install);
    results.repeat(Work::NoChange, Tool::OpenTofu, || tofu("plan -detailed-exitcode"))?;
    let destroy = tofu("destroy -auto-approve")?;
    sample::check_releases(&workspace, HUB, 0).map(|()| results.add(Work::DestroyKeeping, Tool::OpenTofu, destroy))
}

fn write(workspace: &Workspace, releases: &[Release]) -> Result {
    let mut resources = Map::new();
    for release in releases {
        let file = format!("{}.yaml", release.name);
        workspace.write(&file, &release.values)?;
        let resource = json!({
            "name": release.name,
            "namespace": release.namespace,
            "create_namespace": true,
            "chart": release.chart,
            "wait": release.waits,
            "values": [format!("${{file(\"{file}\")}}")],
            "depends_on": Vec::from_iter(release.needs.iter().map(|name| format!("helm_release.{name}"))),
        });
        resources.insert(release.name.clone(), resource);
    }
    let config: Value = json!({
        "terraform": {"required_providers": {"helm": {"source": provider_source(workspace)?}}},
        "provider": {"helm": {"kubernetes": {"config_path": KUBECONFIG, "config_context": HUB}}},
        "resource": {"helm_release": resources},
    });
    workspace.write("main.tf.json", &config)
}

/// Finds the provider's source address, which the conda package uses as its folder name.
fn provider_source(workspace: &Workspace) -> Result<String> {
    let hosts = fs::read_dir(workspace.bench.tools.join("plugins"))?.flatten();
    let host = hosts.into_iter().find(|host| host.path().join("hashicorp/helm").is_dir());
    Ok(format!("{}/hashicorp/helm", host.ok_or("the tools lack terraform-provider-helm")?.file_name().display()))
}
