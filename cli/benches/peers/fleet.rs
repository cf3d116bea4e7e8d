//! Measures egs on a hub and twenty worker clusters, each with its own API server, using the EGS vendor's charts. The
//! vendor is Avesha, and EGS is its GPU platform.

use serde_json::{Map, Value, json};

use crate::installs::plan_without_helm;
use crate::results::{Change, Results, Sample, Tool, Work};
use crate::sample::{self, HUB};
use crate::workspace::Workspace;
use crate::{Bench, Result, log_progress};

const WORKERS: usize = 20;
/// All twenty-one control planes share this machine, so a higher parallelism would only cause timeouts.
const PARALLELISM: &str = "3";

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    let mut workspace = Workspace::new(bench)?;
    workspace.copy_from_upstream(&["charts"])?;
    let names = Vec::from_iter((1..=WORKERS).map(|number| format!("worker-{number}")));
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
                "chart": "./charts/kubeslice-worker-egs",
                "registration": "${{ resources.registration[each.key] }}",
                "ui": "${{ resources.ui }}",
                "prometheus_url": "http://prometheus.invalid:9090",
                "grafana_url": "http://grafana.invalid/d/gpus",
                "values": {"monitoring": {"podMonitor": {"enabled": false}}},
            },
        },
    });
    for batch in names.chunks(4) {
        clusters
            .extend(batch.iter().map(|name| (name.clone(), json!({"context": name, "labels": {"role": "worker"}}))));
        workspace
            .write("egs.yaml", &json!({"version": 1, "name": "fleet", "clusters": clusters, "resources": resources}))?;
        workspace.start()?;
    }
    log_progress("Installing a hub and 20 workers");
    let install = workspace.time(workspace.egs("apply --auto-approve --parallelism").arg(PARALLELISM))?;
    names.iter().try_for_each(|name| sample::check_releases(&workspace, name, 1))?;
    results.add(Work::FleetInstall, Tool::Egs, install);
    for _ in 0..bench.repeats.get() {
        results.repeat(Work::FleetNoChange, Tool::Egs, || plan_without_helm(&workspace))?;
    }
    plan_a_new_image(&workspace).map(|sample| results.add(Work::FleetChanged, Tool::Egs, sample))
}

fn plan_a_new_image(workspace: &Workspace) -> Result<Sample> {
    let mut config = workspace.read("egs.yaml")?;
    Change::Worker.edit_values(&mut config["resources"]["worker"]["with"]["values"]);
    workspace.write("egs.yaml", &config)?;
    let (sample, plan) = workspace.measure(&mut workspace.egs("plan --format json"))?;
    let changes = serde_json::from_str::<Value>(&plan)?["changes"].as_array().map_or(0, Vec::len);
    if changes == WORKERS { Ok(sample) } else { Err(format!("the plan has {changes} changes, not {WORKERS}").into()) }
}
