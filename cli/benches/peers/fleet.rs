//! Measures egs on a hub with five worker clusters and then with twenty, using the EGS vendor's charts. Each cluster
//! has its own API server. The vendor is Avesha, and EGS is its GPU platform.

use serde_json::{Map, Value, json};

use crate::installs::plan_without_helm;
use crate::results::{Change, Results, Tool, Work};
use crate::sample::{self, HUB, Release};
use crate::workspace::Workspace;
use crate::{Bench, Result, helmfile, log_progress};

pub const SIZES: [usize; 2] = [5, 20];
/// The smaller fleet keeps this many steps busy. It is also the most for an install, since all twenty-one control
/// planes share this machine.
pub const LOW_PARALLELISM: usize = 3;
pub const DEFAULT_PARALLELISM: usize = 10;
const CHART: &str = "./charts/kubeslice-worker-egs";

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    let mut workspace = Workspace::new(bench)?;
    // Only plans are measured here, so the installs need not wait for pods.
    workspace.pod_delay = "100ms";
    workspace.copy_from_upstream(&["charts"])?;
    let names = Vec::from_iter((1..=SIZES[1]).map(|number| format!("worker-{number}")));
    let mut clusters = Map::from_iter([(HUB.to_owned(), json!({"context": HUB}))]);
    let resources = json!({
        "controller": {"type": "controller", "cluster": HUB, "with": {"chart": "./charts/kubeslice-controller-egs"}},
        "ui": {"type": "ui", "cluster": HUB, "with": {"chart": "./charts/kubeslice-ui-egs"}},
        "project": {"type": "project", "cluster": HUB, "needs": ["controller"], "with": {"name": "fleet"}},
        "registration": {
            "type": "registration",
            "for_each": "${{ clusters | labelled(role='worker') }}",
            "cluster": HUB,
            "with": {"name": "${{ each.key }}", "project": "${{ resources.project }}"},
        },
        "worker": {
            "type": "worker",
            "for_each": "${{ clusters | labelled(role='worker') }}",
            "cluster": "${{ each.key }}",
            "with": {
                "chart": CHART,
                "registration": "${{ resources.registration[each.key] }}",
                "ui": "${{ resources.ui }}",
                "prometheus_url": "http://prometheus.invalid:9090",
                "grafana_url": "http://grafana.invalid/d/gpus",
                "values": {"monitoring": {"podMonitor": {"enabled": false}}},
            },
        },
    });
    for batch in names.chunks(SIZES[0]) {
        clusters
            .extend(batch.iter().map(|name| (name.clone(), json!({"context": name, "labels": {"role": "worker"}}))));
        workspace
            .write("egs.yaml", &json!({"version": 1, "name": "fleet", "clusters": clusters, "resources": resources}))?;
        workspace.start()?;
        let workers = &names[..clusters.len() - 1];
        if SIZES.contains(&workers.len()) {
            log_progress(&format!("Installing a hub and {} workers", workers.len()));
            workspace.time(&mut workspace.egs(&format!("apply --auto-approve --parallelism {LOW_PARALLELISM}")))?;
            workers.iter().try_for_each(|name| sample::check_releases(&workspace, name, 1))?;
            plan_a_new_image(&workspace, workers.len(), LOW_PARALLELISM, results)?;
        }
    }
    plan_a_new_image(&workspace, names.len(), DEFAULT_PARALLELISM, results)?;
    let releases = names.iter().map(|name| edited_release(&workspace, name)).collect::<Result<Vec<_>>>()?;
    for _ in 0..bench.repeats.get() {
        let work = Work::FleetChanged { workers: names.len(), parallelism: DEFAULT_PARALLELISM };
        results.add(work, Tool::HelmfileTemplate, helmfile::template(&workspace, &releases, names.len())?);
        results.repeat(Work::FleetNoChange, Tool::Egs, || plan_without_helm(&workspace))?;
    }
    Ok(())
}

fn plan_a_new_image(workspace: &Workspace, workers: usize, parallelism: usize, results: &mut Results) -> Result {
    let (installed, mut config) = (workspace.read("egs.yaml")?, workspace.read("egs.yaml")?);
    Change::Worker.edit_values(&mut config["resources"]["worker"]["with"]["values"]);
    workspace.write("egs.yaml", &config)?;
    for _ in 0..workspace.bench.repeats.get() {
        let (sample, plan) =
            workspace.measure(&mut workspace.egs(&format!("plan --format json --parallelism {parallelism}")))?;
        let plan: Value = serde_json::from_str(&plan)?;
        let changes = plan["changes"].as_array().into_iter().flatten();
        let is_exact =
            |change: &&Value| change["deferred"] == false && change["objects"].to_string().contains(":edited");
        if changes.filter(is_exact).count() != workers {
            return Err(format!("the plan does not show the new image on {workers} workers").into());
        }
        results.add(Work::FleetChanged { workers, parallelism }, Tool::Egs, sample);
    }
    workspace.write("egs.yaml", &installed)
}

/// Returns a worker's release, with the new image in its values.
fn edited_release(workspace: &Workspace, cluster: &str) -> Result<Release> {
    let listed = sample::helm(workspace, cluster, "list --all-namespaces --output json")?;
    let [name, namespace] = ["name", "namespace"].map(|key| listed[0][key].as_str().unwrap_or_default().to_owned());
    let mut values = sample::helm(workspace, cluster, &format!("get values {name} --namespace {namespace} -o json"))?;
    Change::Worker.edit_values(&mut values);
    Ok(Release {
        cluster: cluster.to_owned(),
        name,
        namespace,
        chart: CHART.to_owned(),
        waits: true,
        values,
        needs: &[],
    })
}
